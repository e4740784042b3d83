"""Quicker imports of large libraries, for the processes that gsp-tune owns."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_libraries() -> Iterator[None]:
    """Pauses garbage collection, which takes a fifth of an import and finds nothing to free.

    Whatever exists at the end is left out of later collections too, so do not use it in a user's
    own process.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # At the exit, Triton prints pages about "leaked" objects if its own are still frozen.
        atexit.register(gc.unfreeze)
        if was_enabled:
            gc.enable()
