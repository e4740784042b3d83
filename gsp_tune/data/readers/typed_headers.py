"""Headers that end in a type, such as `weight:float` and `:START_ID`, as Neo4j's files have."""

import re
from collections import Counter
from dataclasses import replace

from gsp_tune.data.readers.tables import Table, folded

_VALUE_TYPES = (
    "int|integer|long|short|byte|float|double|bool|boolean|char|string|point|duration"
    "|date|(?:local)?(?:date)?time"
)
_STRUCTURE = ("id", "start_id", "end_id")
# Their headers stay as they are. Neo4j's :LABEL is a node's kind, and need not be its class.
_UNCHANGED = ("ignore", "label", "type")
_TYPED = re.compile(
    rf"(?P<name>.*?)\s*:\s*(?P<type>{'|'.join((*_STRUCTURE, *_UNCHANGED, _VALUE_TYPES))})"
    r"(\[\])?(\(.*\))?(\{.*\})?",
    re.IGNORECASE,
)


def without_types(table: Table) -> Table:
    """The table with plain headers. Keys may still name a column as the file does."""
    parsed = {column: _TYPED.fullmatch(header) for column, header in enumerate(table.headers)}
    # Beside `leg:bent`, `leg:short` names no type.
    untyped = (table.headers[column] for column, parts in parsed.items() if parts is None)
    prefixes = {header.rpartition(":")[0] for header in untyped if ":" in header[1:]}
    typed = {i: parts for i, parts in parsed.items() if parts and parts["name"] not in prefixes}
    headers, aliases = list(table.headers), dict[str, int]()
    for column, parts in typed.items():
        name, kind = parts["name"], parts["type"].casefold()
        aliases |= {folded(alias): column for alias in (name, headers[column]) if alias}
        if kind in _STRUCTURE:
            headers[column] = kind
        elif name and kind not in _UNCHANGED:
            headers[column] = name
    # Columns that would share a name keep their endings, except for the ids.
    uses = Counter(map(folded, headers))
    for column, parts in typed.items():
        if uses[folded(headers[column])] > 1 and parts["type"].casefold() != "id":
            headers[column] = table.headers[column]
    return replace(table, headers=headers, aliases=aliases)


def marked_ignore(table: Table) -> set[int]:
    """The columns whose header ends in `:IGNORE`."""
    return {i for i, header in enumerate(table.headers) if folded(header).endswith(":ignore")}
