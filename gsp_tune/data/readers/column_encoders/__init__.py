"""The kinds of feature column, one to a file.

To add a kind, write a subclass of `ColumnEncoder` in a file of its own, and add it to `ENCODERS`.
"""

from gsp_tune.data.readers.column_encoders.base import ColumnEncoder, Step
from gsp_tune.data.readers.column_encoders.category import CategoryEncoder
from gsp_tune.data.readers.column_encoders.code import CodeEncoder
from gsp_tune.data.readers.column_encoders.date import DateEncoder
from gsp_tune.data.readers.column_encoders.number import NumberEncoder
from gsp_tune.data.readers.column_encoders.number_set import NumberSetEncoder
from gsp_tune.data.readers.column_encoders.tags import TagsEncoder
from gsp_tune.data.readers.column_encoders.text import TextEncoder
from gsp_tune.data.readers.column_encoders.vector import VectorEncoder
from gsp_tune.errors import GspTuneError

ENCODERS: dict[str, type[ColumnEncoder]] = {
    "number": NumberEncoder,
    "category": CategoryEncoder,
    "code": CodeEncoder,
    "vector": VectorEncoder,
    "set": NumberSetEncoder,
    "tags": TagsEncoder,
    "text": TextEncoder,
    "date": DateEncoder,
}
"""Each kind by its name, which `inspect` shows, and which models store as a column's `role`.

Where several kinds recognise a column, the last of them gets it, so special kinds go below general
ones.
"""


def encoder_class(step: Step) -> type[ColumnEncoder]:
    """The encoder for one column of a schema."""
    if step["role"] not in ENCODERS:
        raise GspTuneError(
            f"The model reads the column '{step['name']}' as '{step['role']}', which this version "
            "of gsp-tune does not know. Install the version that fitted the model."
        )
    return ENCODERS[step["role"]]
