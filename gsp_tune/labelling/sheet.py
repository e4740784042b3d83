"""Suggestions as a table for a person to fill in, with enough of each item to judge it by."""

import re

import numpy as np
import pandas as pd

from gsp_tune.data.features import STRUCTURAL_COLUMNS
from gsp_tune.data.graph import Dataset, dense
from gsp_tune.data.readers.label_files import ORIGIN, without_leading_zeros
from gsp_tune.data.readers.tables import folded, text_array
from gsp_tune.data.subgraphs import graph_means
from gsp_tune.labelling.suggestions import Suggestion

MOST_COLUMNS, MOST_CHARACTERS, MOST_LISTED = 20, 500, 8
# A spreadsheet rounds longer numbers when it saves them as text.
_WHOLE_NUMBER, _MAY_BE_A_NUMBER = re.compile(r"\d{1,11}"), re.compile(r"[\d.,(+-]")


def sheet_of(data: Dataset, suggestions: list[Suggestion]) -> pd.DataFrame:
    """Returns `id`, an empty `label`, `guess`, `origin`, `reason`, and the items' own columns."""
    items, guesses, origins, reasons = map(list, zip(*suggestions, strict=True))
    columns = {"id": [data.item_ids[item] for item in items], "label": [""] * len(items)}
    columns |= {"guess": guesses, ORIGIN: origins, "reason": reasons}
    own = _own_columns(data, items) or _strongest_features(data, items)
    for header, cells in [*own.items(), *_surroundings(data, items).items()]:
        # The file is read back as labels, which such a header would confuse.
        while folded(header) in {*map(folded, columns), "known_label"} or header[:6] == "score_":
            header = f"its {header}"
        columns[header] = cells
    return pd.DataFrame(columns, dtype="str")


def guarded_ids(ids: list[str], all_ids: list[str]) -> list[str]:
    """Puts an apostrophe before each id that a spreadsheet could save as another one.

    It reads `1.10` as 1.1, and `3-4` as a date. `007` becomes 7, which is harmless unless the
    data has both.
    """
    unpadded = without_leading_zeros(text_array(all_ids))
    zeros_matter = len(unpadded.unique()) < len(unpadded)

    def is_safe(name: str) -> bool:
        if _WHOLE_NUMBER.fullmatch(name):
            return not zeros_matter
        return not _MAY_BE_A_NUMBER.match(name)

    return [name if is_safe(name) else f"'{name}" for name in ids]


def _own_columns(data: Dataset, items: list[int]) -> dict[str, list[str]]:
    if data.table is None:
        return {}
    # Of a wide table, the columns with the most to read say most to a person.
    cells = {header: column.iloc[items].tolist() for header, column in data.table.items()}
    by_length = sorted(cells, key=lambda header: -sum(map(len, cells[header])))
    return {
        str(header): [_shortened(cell) for cell in column]
        for header, column in cells.items()
        if header in by_length[:MOST_COLUMNS]
    }


def _strongest_features(data: Dataset, items: list[int]) -> dict[str, list[str]]:
    if data.columns in (None, STRUCTURAL_COLUMNS):
        return {}
    names, cells, graph = data.columns or [], [], data.graph
    if graph.offsets is None:
        rows = graph.features[items]
    else:
        rows = graph_means(graph.offsets)[items] @ graph.features
    for row in dense(rows):
        strongest = np.argsort(-abs(row), kind="stable")[: min(MOST_LISTED, np.count_nonzero(row))]
        cells.append(", ".join(names[column] for column in strongest))
    return {"strongest features": cells}


def _surroundings(data: Dataset, items: list[int]) -> dict[str, list[str]]:
    graph = data.graph
    if graph.offsets is not None:
        return {"size": [f"{size:,} nodes" for size in np.diff(graph.offsets)[items]]}
    cells = []
    for linked in graph.neighbours_of(items):
        names = sorted(data.item_ids[node] for node in linked)
        more = f" and {len(names) - MOST_LISTED:,} more" if names[MOST_LISTED:] else ""
        cells.append(_shortened(" | ".join(names[:MOST_LISTED])) + more)
    return {"neighbours": cells}


def _shortened(text: str) -> str:
    text = " ".join(
        "".join(c if c.isprintable() else " " for c in text[: 2 * MOST_CHARACTERS]).split()
    )
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…"
