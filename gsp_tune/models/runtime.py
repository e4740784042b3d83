"""Process-wide numerical settings, set for the length of a computation."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

CPU = torch.device("cpu")


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """A fixed number of threads, which fixes the order of sums and so the result."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    # Weight decay drives the adapter's unused rows into denormal numbers, which are slow.
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@contextmanager
def seeded(*seed: int) -> Iterator[None]:
    """Seed PyTorch's CPU generator, and give the caller's state back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        yield
