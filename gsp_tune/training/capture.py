"""A training step as a CUDA graph: one launch in place of some hundred."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gsp_tune.errors import one_line

# Real steps, which also fill the caches that a capture could not: it may not copy from the host.
WARM_UP_STEPS = 3


class Captured:
    """Calls a step the first few times, and then replays it as a CUDA graph.

    The step must launch the same kernels on the same memory each time. If it cannot be captured it
    goes on being called, and `failure` says why.
    """

    def __init__(self) -> None:
        self._calls = 0
        self._stream = torch.cuda.Stream()
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        self.failure = ""

    def __call__(self, step: Callable[[], Tensor]) -> Tensor:
        """Runs the step and returns its result, which the next call may overwrite.

        `step` is not kept, because a cycle with its owner would hold the card's memory until the
        next garbage collection.
        """
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            return self._on_side_stream(step)
        if self._graph is None and not self.failure:
            try:
                self._on_side_stream(partial(self._capture, step))
            except RuntimeError as error:  # Capturing runs no kernel, so nothing has changed.
                self.failure = one_line(error)
        if self._graph is None:
            return step()
        graph, result = self._graph
        graph.replay()
        return result

    def _capture(self, step: Callable[[], Tensor]) -> Tensor:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            result = step()
        finally:
            graph.capture_end()
        self._graph = graph, result
        return result

    def _on_side_stream(self, work: Callable[[], Tensor]) -> Tensor:
        """Runs `work` off the default stream, which cannot be captured. Warm-up runs here too."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            result = work()
        torch.cuda.synchronize()
        return result
