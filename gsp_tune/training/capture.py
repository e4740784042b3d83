"""A training step as a CUDA graph: one launch in place of some hundred."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from gsp_tune.errors import one_line
from gsp_tune.models.runtime import random_state, set_random_state

# Real steps, which also fill the caches that a capture could not: it may not copy from the host.
WARM_UP_STEPS = 3
# The second shows a value that the capture has frozen, though it should change with each step.
CHECKED_REPLAYS = 2
# Sums on a card come in any order, and Adam magnifies that where a gradient is all but zero. So a
# tensor is compared as a whole, with how far the step moved it.
TOLERANCE, ROUNDING = 0.05, 1e-6

_failures: dict[Hashable, str] = {}
"""By kind of step, why this process no longer tries to capture it."""


class Captured:
    """Calls a step the first few times, and then replays it as a CUDA graph.

    The step must launch the same kernels on the same memory each time, and change only the tensors
    in `state`. If it cannot be captured, or a replay differs from a call, it goes on being called
    and `failure` says why. Steps of one `kind` fail alike.
    """

    def __init__(self, state: Sequence[Tensor], kind: Hashable) -> None:
        self._state, self._kind = [tensor.detach() for tensor in state], kind
        self._calls = 0
        self._stream = torch.cuda.Stream()
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        self.failure = _failures.get(kind, "")

    def __call__(self, step: Callable[[], Tensor]) -> Tensor:
        """Runs the step and returns its result, which the next call may overwrite.

        `step` is not kept, because a cycle with its owner would hold the card's memory until the
        next garbage collection.
        """
        self._calls += 1
        if self._calls <= WARM_UP_STEPS and not self.failure:
            return self._on_side_stream(step)
        if self._graph is None and not self.failure:
            try:
                self._on_side_stream(partial(self._capture, step))
            except torch.OutOfMemoryError as error:  # That may pass, so it is not remembered.
                self.failure = one_line(error)
            except RuntimeError as error:  # Capturing runs no kernel, so nothing has changed.
                self._give_up(one_line(error))
        if self._graph is None:
            return step()
        if self._calls <= WARM_UP_STEPS + CHECKED_REPLAYS:
            return self._checked(step)
        return self._replay()

    def _replay(self) -> Tensor:
        assert self._graph
        graph, result = self._graph
        graph.replay()
        return result

    def _checked(self, step: Callable[[], Tensor]) -> Tensor:
        """Replays the step, undoes that, and calls it. What the call gives is kept."""
        before, random = [tensor.clone() for tensor in self._state], random_state()
        replayed = [tensor.clone() for tensor in (self._replay(), *self._state)]
        for tensor, old in zip(self._state, before, strict=True):
            tensor.copy_(old)
        set_random_state(random)
        called = [result := step(), *self._state]
        for ours, theirs, old in zip(replayed, called, [0 * result, *before], strict=True):
            difference, moved, size = (
                t.nan_to_num(0, 0, 0).norm() for t in (ours - theirs, theirs - old, old)
            )
            if (
                difference > TOLERANCE * moved + ROUNDING * size
                or (ours.isnan() != theirs.isnan()).any()
            ):
                self._give_up("a replayed step gave other numbers than a plain one")
                break
        return result

    def _give_up(self, why: str) -> None:
        self._graph, self.failure = None, _failures.setdefault(self._kind, why)

    def _capture(self, step: Callable[[], Tensor]) -> Tensor:
        torch.cuda.empty_cache()  # The graph's own pool cannot use the blocks that are cached.
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            result = step()
        except BaseException:
            with suppress(RuntimeError):  # It would only say that an earlier error occurred.
                graph.capture_end()
            raise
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
