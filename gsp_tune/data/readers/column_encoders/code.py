"""A column of whole numbers that name things, such as postcodes."""

from gsp_tune.data.readers.column_encoders.one_hot import Items, OneHotEncoder
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.tables import without_point_zero


class CodeEncoder(OneHotEncoder):
    """A feature for each code. Unlike in a category, `7.0` is `7`."""

    declared_by = "categorical"

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        if column.declared:
            return "dataset.categorical"
        codes = column.whole_numbers
        if codes is None or not column.sign_of_a_code or not column.are_few(len(codes)):
            return None
        return f"a code, by {column.sign_of_a_code}; dataset.numeric makes it a quantity"

    def read(self, column: int) -> Items:
        texts, rows = Items.one_per_cell(self.context.table.cells[column])
        return Items(without_point_zero(texts), rows)
