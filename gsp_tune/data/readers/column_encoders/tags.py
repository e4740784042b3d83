"""A column whose cells hold several tags, as `['a', 'b']` or `a|b`."""

import pyarrow.compute as pc

from gsp_tune.data.readers.column_encoders.one_hot import Items, OneHotEncoder
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.tables import composed, without_point_zero
from gsp_tune.data.readers.tags import Tags, separator_in


class TagsEncoder(OneHotEncoder):
    """A feature for each tag, whatever its case."""

    declared_by = "categorical"
    is_multivalued = True

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        return "lists of tags, each of which is a feature" if column.tag_mark else None

    def read(self, column: int) -> Items:
        cells = self.context.table.cells[column]
        if self.context.fitting:  # The separator is learned here, since parsing needs it.
            self.step["separator"] = separator_in(cells)
        tags = Tags.of(cells, self.step["separator"])
        return Items(without_point_zero(pc.utf8_lower(composed(tags.items))), tags.rows)
