"""A training step as a CUDA graph: one launch in place of some hundred."""

from collections.abc import Callable

import torch
from torch import Tensor

# Real steps, which also fill the caches that a capture could not: it may not copy from the host.
WARM_UP_STEPS = 3


class Captured:
    """Calls `step`, or replays it. `step` must launch the same kernels on the same memory each
    time. Where it cannot be captured it goes on being called, and `failure` says why."""

    def __init__(self, step: Callable[[], Tensor]) -> None:
        self._step, self._calls = step, 0
        self._stream = torch.cuda.Stream()
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        self.failure: RuntimeError | None = None

    def __call__(self) -> Tensor:
        """The step's result, which the next call may overwrite."""
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            return self._aside(self._step)
        if self._graph is None and self.failure is None:
            try:
                self._aside(self._capture)
            except RuntimeError as error:  # Capturing runs no kernel, so nothing has changed.
                self.failure = error.with_traceback(None)
        if self._graph is None:
            return self._step()
        self._graph[0].replay()
        return self._graph[1]

    def _capture(self) -> Tensor:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            result = self._step()
        finally:
            graph.capture_end()
        self._graph = graph, result
        return result

    def _aside(self, work: Callable[[], Tensor]) -> Tensor:
        """The default stream cannot be captured, and warming up has to be on the same one."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            result = work()
        torch.cuda.synchronize()
        return result
