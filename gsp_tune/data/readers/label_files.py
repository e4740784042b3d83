"""Labels that come apart from the nodes or graphs, in the files that `dataset.labels` names."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.data.graph import TRAIN, UNLABELLED, Dataset
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.given_splits import UNUSED, GivenSplits, splits_of_table
from gsp_tune.data.readers.ids import GRAPH_IDS, NODE_IDS, Ids, without_missing_ids
from gsp_tune.data.readers.labels import MOST_CLASSES, means_unlabelled, read_labels, under_split
from gsp_tune.data.readers.open_tables import OpenTables
from gsp_tune.data.readers.tables import (
    Table,
    composed,
    first_true,
    folded,
    positions,
    text_array,
    without_point_zero,
)
from gsp_tune.data.reading_log import LEFT_OUT, Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted, listed

ORIGIN, CHOSEN, RANDOM = "origin", "chosen", "random"
"""The column in which `suggest` says how each item came to be labelled, and its two values."""


@dataclass(frozen=True)
class LabelColumn:
    """A column of labels, and for each of its rows the item that it labels."""

    table: Table
    column: int
    items: np.ndarray
    origin: int | None = None
    """The table's column `ORIGIN`, if it has one."""

    @property
    def cells(self) -> pa.Array:
        """The labels, as the user spelt them."""
        return self.table.cells[self.column]

    @property
    def where(self) -> str:
        """What a message calls it."""
        return f"'{self.table.title(self.column)}' of {self.table.name}"

    def labelled_as(self, *origins: str) -> np.ndarray:
        """The items whose rows have one of those origins, and are not blank."""
        if self.origin is None:
            return self.items[:0]
        has_origin = positions(pc.utf8_lower(self.table.cells[self.origin]), text_array(origins))
        return self.items[(has_origin >= 0) & np.asarray(pc.not_equal(self.cells, ""))]


def with_label_files(dataset: Dataset, keys: DatasetKeys, model: ForModel) -> Dataset:
    """Adds the labels of `dataset.labels` to data that was not read from tables."""
    if not keys.labels:
        return dataset
    reading, source = dataset.reading, dataset.folds or dataset
    own_labels = np.array([*source.classes, ""], object)[source.labels]
    cells = [text_array(dataset.item_ids), text_array(own_labels)]
    items, tables = (
        Ids(Table(dataset.name, ["id", "label"], cells), 0),
        OpenTables(keys, model, reading),
    )
    columns = [LabelColumn(items.table, 1, np.arange(len(items.table)))]
    columns += [open_label_file(tables, file, items) for file in keys.labels]
    unlabelled, objection = tables.lasting_keys.get("unlabelled"), reading.objection
    merged = merged_labels(columns, items, unlabelled)
    reading.label_file = " and ".join(column.table.name for column in columns[1:])
    labels, classes = read_labels(merged, unlabelled, reading.label_file, True, reading)
    reading.objection = objection or reading.objection
    given = GivenSplits(dataset.parts, dataset.folds.parts if dataset.folds else None)
    splits = training_on_suggested(given, columns)
    folds = splits.folds(labels, classes, Reading())
    labels, classes = under_split(labels, classes, splits.parts, reading)
    chosen = chosen_items(columns, labels, dataset.chosen)
    return replace(
        dataset, labels=labels, classes=classes, parts=splits.parts, folds=folds, chosen=chosen
    )


def chosen_items(
    columns: list[LabelColumn], labels: np.ndarray, before: np.ndarray | None = None
) -> np.ndarray | None:
    """Whether each item was chosen to be labelled, now or `before`. None if no item was."""
    chosen = np.zeros(len(labels), bool) if before is None else before.copy()
    for column in columns:
        chosen[column.labelled_as(CHOSEN)] = True
    chosen &= labels != UNLABELLED
    return chosen if chosen.any() else None


def training_on_suggested(splits: GivenSplits, columns: list[LabelColumn]) -> GivenSplits:
    """Gives the suggested items to training, where the splits have them in no part."""
    if splits.parts is None or not columns:
        return splits
    is_suggested = np.zeros(len(splits.parts), bool)
    for column in columns:
        is_suggested[column.labelled_as(CHOSEN, RANDOM)] = True
    return GivenSplits(
        *(
            None if parts is None else np.where(is_suggested & (parts == UNUSED), TRAIN, parts)
            for parts in (splits.parts, splits.others)
        )
    )


def open_label_file(tables: OpenTables, source: Any, items: Ids) -> LabelColumn:
    """Reads one table of ids and labels. Its other columns are noted as left out."""
    own_names = items.table.headers[items.column], tables.lasting_keys.get("id", "")
    id_names = _headers(*own_names, *NODE_IDS, *GRAPH_IDS)
    label_names = _headers(tables.lasting_keys.get("label", ""), "label")
    table = tables.read(source, "labels", lambda row: not {*row}.isdisjoint(id_names))
    ids, labels = _first_found(table, id_names), _first_found(table, label_names)
    if ids is not None and labels is None and len(table.headers) == 2:
        labels = 1 - ids
    if ids is None or labels is None:
        raise GspTuneError(
            f"{table.name} needs a header with the columns 'id' and 'label'. It has "
            f"{listed(table.headers)}."
        )
    _refuse_predictions(table, labels)
    if tables.keys.missing_ids == "drop" and len(table):
        table = without_missing_ids(table, ids, tables.reading)

    tables.open[table_key := f"labels {len(tables.open)}"] = table
    tables.take(table_key, ids, "id", "its name")
    tables.take(table_key, labels, "label", "dataset.labels")
    if (origin := _origin_column(table)) is not None:
        tables.take(table_key, origin, ORIGIN, "it says which items were chosen to be labelled")
    others = tables.free(table_key)
    # Without its split, the file's test labels would be trained on.
    # A file from `suggest` repeats the items' own columns, which are none.
    copies = [c for c in others if origin is not None and table.headers[c] in items.table.headers]
    if splits := splits_of_table(table, None, others, copies, tables.model, Reading())[1]:
        raise GspTuneError(
            f"'{table.title(splits[0])}' in {table.name} is a split. Move it to "
            f"{items.table.name}, or list it in dataset.ignore."
        )
    for column in others:
        tables.take(table_key, column, LEFT_OUT, "only ids and labels are read from it")
    return LabelColumn(table, labels, _items_named(table, ids, items, tables.reading), origin)


def merged_labels(columns: list[LabelColumn], items: Ids, unlabelled: list[str] | None) -> pa.Array:
    """A cell for each item. Raises where an item is given two different labels."""
    cells = pa.concat_arrays([column.cells for column in columns])
    item_of_cell = np.concatenate([column.items for column in columns])
    plain = without_point_zero(composed(cells))
    known = ~means_unlabelled(plain, unlabelled)
    # An item gets its first label. Failing that it gets a marker such as `?`, which is then noted.
    by_rank = np.lexsort((np.asarray(pc.equal(cells, "")), ~known))
    labelled, firsts = np.unique(item_of_cell[by_rank], return_index=True)
    chosen = np.full(len(items.table), -1)
    chosen[labelled] = by_rank[firsts]
    differs = known & np.asarray(pc.not_equal(plain, plain.take(chosen[item_of_cell])))
    if (cell := first_true(differs)) is not None:
        item = item_of_cell[cell]
        (table, row), (other, other_row) = _place(columns, cell), _place(columns, chosen[item])
        raise table.error(
            row,
            f"'{items.values[item]}' is labelled '{cells[cell]}' here, and '{cells[chosen[item]]}' "
            f"in row {other.line_of(other_row)} of {other.name}. Keep one of the labels.",
        )
    return cells.take(pa.array(chosen, mask=chosen < 0)).fill_null(text_array([""])[0])


def _refuse_predictions(table: Table, labels: int) -> None:
    scores = [f"score_{name}" for name in table.cells[labels].unique()[:MOST_CLASSES].tolist()]
    if (column := _first_found(table, ["known_label", *scores])) is not None:
        raise GspTuneError(
            f"{table.name} holds predictions, which a model must not learn from: it has the column "
            f"'{table.title(column)}'. Keep only the ids, and the labels that you know to be right."
        )


def _origin_column(table: Table) -> int | None:
    """A user's own column of that name, such as a country of origin, has other values."""
    if (column := table.find(ORIGIN)) is None:
        return None
    values = set(pc.utf8_lower(table.cells[column]).unique().tolist())
    return column if values & {CHOSEN, RANDOM} else None


def _headers(*names: str) -> list[str]:
    """Those that name a column. A number counts the columns of another table."""
    return [folded(name) for name in names if name and not name.isdecimal()]


def _first_found(table: Table, names: list[str]) -> int | None:
    return next((column for name in names if (column := table.find(name)) is not None), None)


def _items_named(table: Table, column: int, items: Ids, reading: Reading) -> np.ndarray:
    """The item that each row names. A spreadsheet saves `007` as `7`, so that matches too."""
    rows = items.locate(table, column)
    if (rows < 0).any():  # An apostrophe may have kept a spreadsheet from changing the id.
        plain = pc.replace_substring_regex(table.cells[column], "^'", "")
        rows = np.where(rows < 0, positions(composed(plain), composed(items.values)), rows)
    if (rows < 0).any():
        ours, theirs = (without_leading_zeros(ids) for ids in (items.values, table.cells[column]))
        if len(ours.unique()) == len(ours):
            unpadded = np.where(rows < 0, positions(theirs, ours), rows)
            if count := np.count_nonzero(unpadded != rows):
                ids = counted(count, "id")
                reading.notes.append(f"Matched {ids} of {table.short_name} without leading zeros.")
            rows = unpadded
    if (row := first_true(rows < 0)) is not None:
        raise table.error(row, f"{items.lacks(table, column, row)} Correct it, or delete this row.")
    return rows


def without_leading_zeros(ids: pa.Array) -> pa.Array:
    """The ids as a spreadsheet saves those that look like whole numbers."""
    return pc.replace_substring_regex(without_point_zero(ids), r"^0+(\d+)$", r"\1")


def _place(columns: list[LabelColumn], cell: int) -> tuple[Table, int]:
    """The table and row of a cell that is counted through all the columns."""
    starts = np.cumsum([0, *(len(column.table) for column in columns)])
    index = int(np.searchsorted(starts, cell, side="right")) - 1
    return columns[index].table, int(cell - starts[index])
