"""Devices, and process-wide numerical settings for the length of a computation."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from gsp_tune.errors import one_line

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def card_failure() -> str:
    """Tries a kernel on the GPU. Returns why it failed, or an empty string if it ran.

    `torch.cuda.is_available` is not enough. It also says yes to a card that this build has no
    kernels for, and after a fatal error.
    """
    try:
        torch.ones(2, device=CUDA).sum().item()
    except (AssertionError, RuntimeError) as error:  # A build without CUDA raises the first.
        return one_line(error, 200)
    return ""


def keep_freed_memory() -> None:
    """Tells glibc to keep freed memory, for the rest of this process.

    It would otherwise hand a pack's activations back to the kernel after each step, and faulting
    them in again can take a third of the step's time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        trim_threshold, mmap_threshold = -1, -3  # The numbers of these options in malloc.h.
        mallopt(trim_threshold, 128 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """Computes on a fixed number of threads, which fixes the order of sums and so the result."""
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
    """Seeds PyTorch's CPU generator, and gives the caller's state back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        yield
