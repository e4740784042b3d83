"""A column of text that has few different values."""

from gsp_tune.data.readers.column_encoders.one_hot import Items, OneHotEncoder
from gsp_tune.data.readers.column_profile import ColumnProfile


class CategoryEncoder(OneHotEncoder):
    """A feature for each value, whatever its case."""

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        if column.holds_numbers or not column.has_few_texts:
            return None
        return f"text with {column.n_texts:,} different values"

    def read(self, column: int) -> Items:
        return Items.one_per_cell(self.context.table.cells[column])
