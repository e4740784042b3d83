"""Which kind of feature a column is, or why it is left out."""

import pyarrow as pa

from gsp_tune.data.readers.column_encoders import ENCODERS
from gsp_tune.data.readers.column_profile import LEAST_ROWS_FOR_IDS, ColumnProfile
from gsp_tune.data.readers.tables import without_point_zero
from gsp_tune.data.reading import LEFT_OUT


def role_of(column: ColumnProfile, ids: pa.Array) -> tuple[str, str]:
    """The column's name in `ENCODERS`, or `LEFT_OUT`; and the reason. `ids` are its rows' ids."""
    if not column.header or column.header.startswith("Unnamed: "):
        # These are mostly row numbers that pandas wrote, and row order can give the label away.
        return LEFT_OUT, "it has no name"
    if not len(column.filled):
        return LEFT_OUT, "it is empty"
    for role, encoder in reversed(ENCODERS.items()):
        if column.declared and column.declared != encoder.declared_by:
            continue
        if why := encoder.recognise(column):
            if role == "number" and not column.declared and _repeats_ids(column.cells, ids):
                return LEFT_OUT, "it repeats the id; dataset.numeric keeps it"
            return role, why
    if column.sign_of_a_code:
        remedy = "dataset.numeric or dataset.categorical keeps it"
        return LEFT_OUT, f"an identifier, by {column.sign_of_a_code}; {remedy}"
    return LEFT_OUT, f"{column.why_not_text}; dataset.text or dataset.categorical keeps it"


def _repeats_ids(cells: pa.Array, ids: pa.Array) -> bool:
    """Whether a column holds each row's id again, as Cytoscape's SUID does."""
    if len(cells) < LEAST_ROWS_FOR_IDS:
        return False
    first = slice(LEAST_ROWS_FOR_IDS)  # These rows rule out most columns, at no cost.
    if without_point_zero(cells[first]) != without_point_zero(ids[first]):
        return False
    return without_point_zero(cells) == without_point_zero(ids)
