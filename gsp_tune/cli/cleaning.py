"""`gsp-tune clean`."""

from gsp_tune.cli.terminal import print_rows, say
from gsp_tune.config.durations import in_seconds
from gsp_tune.errors import GspTuneError
from gsp_tune.housekeeping import removable, size_in_words, size_of
from gsp_tune.workspace import Workspace


def clean_workspace(workspace: Workspace, older_than: str | None, is_confirmed: bool) -> None:
    """Lists what can go, and removes it only if that `is_confirmed`."""
    try:
        seconds = in_seconds(older_than)
    except ValueError:
        seconds = older_than
    if isinstance(seconds, str):  # A bare 30 may be meant as days, and would remove nearly all.
        raise GspTuneError(f"--older-than takes a time with its unit, such as 30d, not {seconds}.")
    if not (removals := removable(workspace, seconds)):
        return say("There is nothing to remove.")
    sizes = [size_of(removal.path) for removal in removals]
    pairs = zip(removals, sizes, strict=True)
    print_rows(
        ["Path", "What it is", "Size"], ([str(r.path), r.why, size_in_words(n)] for r, n in pairs)
    )
    if not is_confirmed:
        return say(f"That is {size_in_words(sum(sizes))}. Nothing is removed until you add --yes.")
    for removal in removals:
        removal.carry_out()
    return say(f"Removed {size_in_words(sum(sizes))}.")
