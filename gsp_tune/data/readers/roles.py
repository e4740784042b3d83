"""Which kind of feature a column is, or why it is left out."""

from gsp_tune.data.readers.column_encoders import ENCODERS
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.reading_log import LEFT_OUT


def role_of(column: ColumnProfile) -> tuple[str, str]:
    """The name in `ENCODERS` of the column's kind, or `LEFT_OUT`; and the reason."""
    if not column.header or column.header.startswith("Unnamed: "):
        # These are mostly row numbers that pandas wrote, and row order can give the label away.
        return LEFT_OUT, "it has no name"
    if not len(column.filled):
        return LEFT_OUT, "it is empty"
    for role, encoder in reversed(ENCODERS.items()):
        if column.declared and column.declared != encoder.declared_by:
            continue
        if why := encoder.recognise(column):
            return role, why
    if column.sign_of_a_code:
        remedy = "dataset.numeric or dataset.categorical keeps it"
        return LEFT_OUT, f"an identifier, by {column.sign_of_a_code}; {remedy}"
    if column.holds_numbers and column.repeats_ids:
        return LEFT_OUT, "it repeats the id; dataset.numeric keeps it"
    return LEFT_OUT, f"{column.why_not_text}; dataset.text or dataset.categorical keeps it"
