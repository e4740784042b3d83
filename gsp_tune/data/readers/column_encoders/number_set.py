"""A column whose cells list the numbers of the features that a node has, as `[3, 17, 250]`."""

from gsp_tune.data.readers.column_encoders.one_hot import Items, OneHotEncoder
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.lists import Lists


class NumberSetEncoder(OneHotEncoder):
    """A feature for each number."""

    declared_by = "categorical"
    is_multivalued = True

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        if not column.holds_lists:
            return None
        if column.declared:
            return "dataset.categorical"
        if Lists.of(column.table, column.index).are_sets:
            return "lists of the features that a node has; dataset.numeric makes vectors"
        return None

    def read(self, column: int) -> Items:
        lists = Lists.of(self.context.table, column)
        return Items(lists.items, lists.rows)
