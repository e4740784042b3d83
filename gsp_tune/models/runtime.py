"""Devices, and process-wide numerical settings for the length of a computation."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from gsp_tune.errors import one_line

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
M = TypeVar("M", bound=torch.nn.Module)


def card_failure() -> str:
    """Tries a kernel on the GPU. Returns why it failed, or an empty string if it ran.

    `torch.cuda.is_available` is not enough. It also says yes to a card that this build has no
    kernels for, and after a fatal error. A card that is only out of memory raises that.
    """
    try:
        torch.ones(2, device=CUDA).sum().item()
    except torch.OutOfMemoryError:
        raise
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
    """Seeds PyTorch's generators, and gives the caller's states back afterwards."""
    number = int(np.random.SeedSequence(seed).generate_state(1)[0])
    with keeping_random_state():
        torch.default_generator.manual_seed(number)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(number)
        yield


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Whatever is drawn inside, the generators end as they began."""
    before = random_state()
    try:
        yield
    finally:
        set_random_state(before)


def random_state() -> list[torch.Tensor]:
    """Returns the state of the CPU's generator, and of the card's if that is in use."""
    on_card = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_card]


def set_random_state(state: list[torch.Tensor]) -> None:
    """Reverses `random_state`."""
    torch.set_rng_state(state[0])
    for on_card in state[1:]:
        torch.cuda.set_rng_state(on_card)


def moved(module: M, device: torch.device) -> M:
    """Moves a module to the device, with any tensors that it holds as plain attributes."""
    for part in module.modules():
        for name, value in list(vars(part).items()):
            if isinstance(value, torch.Tensor):
                setattr(part, name, value.to(device))
    return module.to(device)
