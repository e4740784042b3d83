"""Errors that the user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class GspTuneError(Exception):
    """Something the user can put right. The message names the cause and the remedy.

    >>> try:
    ...     gsp_tune.fit(dataset="digits", method="gspf")
    ... except gsp_tune.GspTuneError as error:
    ...     print("Did you mean" in str(error))
    True
    """


class CorruptFileError(GspTuneError):
    """A stored file cannot be read. A cache rebuilds it; anywhere else it is an error."""


def suggestion(word: str, valid: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest valid word, or all when none is near."""
    by_folded = {name.casefold(): name for name in valid}
    if near := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[near[0]]}'?"
    return f"Choose from {', '.join(by_folded.values())}."


def one_line(error: BaseException, limit: int = 400) -> str:
    """Returns an exception as one line that is short enough for a table."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:limit]
