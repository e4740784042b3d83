"""An ensemble's members in words, for the descriptions of its run and its model."""

from collections.abc import Sequence

from gsp_tune.record.documents import Member
from gsp_tune.report.formats import markdown_text, percent
from gsp_tune.report.naming import settings_of
from gsp_tune.wording import counted

MEMBERS_FILE = "members.json"
# A model version's description holds 5,000 characters, and has the estimate and classes too.
LONGEST_LIST = 3500


def member_lines(members: Sequence[Member]) -> list[str]:
    """Returns a line for each member, with its weight. Those that do not fit share the last."""
    keys, lines, length = _differing_keys(members), list[str](), 0
    for member in members:
        source = member.source if member.number is None else f"{member.source} {member.number}"
        line = f"{percent(member.weight)} is {source}: {settings_of(member.values, keys)}."
        length += len(markdown_text(line))
        if length > LONGEST_LIST:
            break
        lines.append(line)
    if others := members[len(lines) :]:
        weight = percent(sum(member.weight for member in others))
        lines.append(f"{weight} is {counted(len(others), 'other model')}: see {MEMBERS_FILE}.")
    return lines


def _differing_keys(members: Sequence[Member]) -> list[str]:
    """The keys in which members differ. A portfolio also varies keys that no trial searches."""
    values_by_key: dict[str, set[str]] = {}
    for member in members:
        for key, value in member.values.items():
            values_by_key.setdefault(key, set()).add(str(value))
    return [key for key, values in values_by_key.items() if len(values) > 1]
