"""The members of a cell's ensemble, each described by what sets it apart from the others."""

from collections.abc import Sequence

from gsp_tune.record.documents import Member
from gsp_tune.report.formats import TextTable, number, percent
from gsp_tune.report.naming import key_in_words

TELLING_KEYS = (
    "method",
    "lam",
    "nonzeros",
    "text",
    "views",
    "head",
    "diffusion",
    "spreading",
    "spread_by",
)
"""The keys that say most about what kind of model a member is."""


def differing_keys(members: Sequence[Member]) -> list[str]:
    """The keys in which any two members differ, the `TELLING_KEYS` first."""
    keys = dict.fromkeys([*TELLING_KEYS, *(key for member in members for key in member.values)])
    return [key for key in keys if _kinds(members, [key]) > 1]


def members_table(members: Sequence[Member]) -> TextTable:
    """A row for each member. A key that is not telling is shown only to tell two members apart."""
    keys: list[str] = []
    for key in differing_keys(members):
        if key in TELLING_KEYS or _kinds(members, [*keys, key]) > _kinds(members, keys):
            keys.append(key)
    rows = [
        {"Member": _name(member), "Weight": f"{member.weight:.0%}"}
        | {"Validation": percent(member.score)}
        | {key_in_words(key): number(member.values.get(key)) for key in keys}
        for member in members
    ]
    return TextTable.of("The ensemble's members, and the main settings in which they differ", rows)


def _kinds(members: Sequence[Member], keys: Sequence[str]) -> int:
    """How many different members there are, if only these keys count."""
    return len({str([member.values.get(key) for key in keys]) for member in members})


def _name(member: Member) -> str:
    if member.source == "control":
        return "baseline"
    return "default settings" if member.number is None else f"{member.source} {member.number}"
