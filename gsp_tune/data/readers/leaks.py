"""Feature columns that give the label away, so that validation would promise too much."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from scipy.special import gammaln

from gsp_tune.data.graph import TEST, UNLABELLED, Features
from gsp_tune.data.readers.numbers import present
from gsp_tune.data.readers.tables import SAMPLED_ROWS, Table, folded
from gsp_tune.wording import listed

NEARLY_ALL = 0.95
LEAST_ROWS = 10
MOST_ROWS, MOST_ENTRIES = 20_000, 1_000_000
OVERPROMISING = "so validation scores would be too good to be true"
# A match counts only if the chance that some column matches the labels by luck is below this.
CHANCE = 1e-3


class KnownLabels:
    """A sample of the rows whose label may be looked at.

    `labels` and `parts` have an entry for each item: a node, or a graph of several rows.
    """

    def __init__(
        self,
        labels: np.ndarray,
        classes: list[str],
        parts: np.ndarray | None,
        item_of_row: np.ndarray,
    ) -> None:
        if parts is not None:
            labels = np.where(parts == TEST, UNLABELLED, labels)
        sizes = np.bincount(labels[labels != UNLABELLED], minlength=len(classes))
        self.classes, self.n_classes = classes, int(np.count_nonzero(sizes))
        # The logarithm of the number of ways to divide the items into groups of these sizes.
        log_orders = gammaln(sizes.sum() + 1) - gammaln(sizes + 1).sum()
        self._log_groupings = log_orders - gammaln(self.n_classes + 1)
        labels = labels[item_of_row]
        rows = np.flatnonzero(labels != UNLABELLED)
        self.rows = np.random.default_rng(0).permutation(rows)[:MOST_ROWS]
        self.labels = labels[self.rows]

    def beyond_chance(self, n_tried: int) -> bool:
        """Whether the labels are too many for one of that many features to match them by luck."""
        return bool(self._log_groupings > np.log(max(n_tried, 1) / CHANCE))

    def given_away(self, n_marked: int) -> bool:
        """Whether marking that many classes tells every label, as marking all but one does."""
        return self.n_classes > 1 and n_marked >= self.n_classes - 1


def leak_in_matrix(
    features: Features, names: list[str] | None, known: KnownLabels, where: str, key_value: str
) -> str:
    """Why the matrix must not be the features; empty if it may be.

    `key_value` is what `dataset.numeric` lists to say that it may be.
    """
    if known.n_classes < 2 or not known.beyond_chance(features.shape[1]):
        return ""
    marking = _marking_features(features, known)
    if not known.given_away(len(marking)):
        return ""
    columns = sorted(set(marking.values()))
    shown = listed(names[i] if names else f"column {i + 1}" for i in columns)
    return (
        f"In {where}, {shown} repeats the label, {OVERPROMISING}. Remove it. If it is known before "
        f"the label is, set dataset.numeric={key_value}."
    )


def leak_in(
    table: Table,
    is_text: Mapping[int, bool],
    blocks: Mapping[int, Features],
    vouched: Collection[int],
    known: KnownLabels,
    unlabelled: np.ndarray,
) -> str:
    """Why some of the table's feature columns must not be features; empty if all may be.

    `is_text` has every feature column, and says whether it is free text. A column of text or lists
    has its rows × features in `blocks`. The user has declared the `vouched` columns to be features.
    `unlabelled` marks the rows that are to be predicted.
    """
    if known.n_classes < 2:
        return ""
    n_tried = len(is_text) + sum(block.shape[1] for block in blocks.values())
    beyond_chance = known.beyond_chance(n_tried)
    column_by_class: dict[int, int] = {}
    for column in is_text:
        filled = np.asarray(present(table.cells[column]).is_valid())
        blank = ~filled[unlabelled]
        blank_when_needed = len(blank) >= LEAST_ROWS and blank.mean() >= NEARLY_ALL
        if blank_when_needed and filled[known.rows].mean() >= NEARLY_ALL:
            return _objection(table, [column], "is filled only where the label is known", "")
        if column in vouched:
            continue
        cells = table.cells[column].take(known.rows)
        marked = _marked_by_value(cells, filled[known.rows], known, beyond_chance)
        if is_text[column] and len(cells) >= LEAST_ROWS and _names_every_class(cells, known):
            marked += np.unique(known.labels).tolist()
        if column in blocks and beyond_chance:
            marked += _marking_features(blocks[column], known)
        for label in marked:
            column_by_class.setdefault(label, column)
    if not known.given_away(len(column_by_class)):
        return ""
    columns = sorted(set(column_by_class.values()))
    if all(is_text[column] for column in columns):
        keys = "dataset.text"
    else:
        keys = "dataset.categorical or dataset.numeric"
    remedy = f" If it is known before the label is, list it in {keys}."
    return _objection(table, columns, "repeats the label", remedy)


def _marked_by_value(
    cells: pa.Array, filled: np.ndarray, known: KnownLabels, beyond_chance: bool
) -> list[int]:
    """The classes that a column marks, by one of its values or by being filled.

    Where the labels are so few that this may be luck, it counts only if the values are the
    classes' own names.
    """
    sizes = np.bincount(known.labels, minlength=len(known.classes))
    coded = pc.utf8_lower(cells).dictionary_encode()
    marks = _marks(coded.indices.to_numpy(), known.labels, sizes)
    are_class_names = len(marks) == known.n_classes and all(
        coded.dictionary[value].as_py() == folded(known.classes[label])
        and known.classes[label][:1].isalpha()
        for label, value in marks.items()
    )
    if not beyond_chance and not are_class_names:
        return []
    return [*marks, *_marks(filled.astype(int), known.labels, sizes)]


def _marks(values: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> dict[int, int]:
    """For each class that has one, the value that nearly all of its rows and no others have."""
    pairs, both = np.unique(values.astype(np.int64) * len(sizes) + labels, return_counts=True)
    value, label = np.divmod(pairs, len(sizes))
    others = np.bincount(values)[value] - both
    alike = both >= NEARLY_ALL * (sizes[label] + others)
    # A class that has nearly all rows shares any common value with them, which tells nothing.
    alike &= others <= (sizes.sum() - sizes[label]) / 2
    return dict(zip(label[alike].tolist(), value[alike].tolist(), strict=True))


def _marking_features(features: Features, known: KnownLabels) -> dict[int, int]:
    """For each class that has one, a feature that marks nearly all of its rows and no others.

    It may mark them by being nonzero, as a word does, or by one value, as a class's number does.
    """
    per_row = features.size / features.shape[0]  # Of a sparse matrix, `size` counts the entries.
    n_rows = max(SAMPLED_ROWS, int(MOST_ENTRIES / max(per_row, 1)))
    entries, labels = sp.coo_array(features[known.rows[:n_rows]]), known.labels[:n_rows]
    entries.eliminate_zeros()
    sizes = np.bincount(labels, minlength=len(known.classes))
    # A key has the feature in its upper half, and the bits of the value, or zeros, in its lower.
    columns = entries.col.astype(np.int64) << 32
    marking: dict[int, int] = {}
    for keys in (columns, columns | entries.data.astype(np.float32).view(np.uint32)):
        distinct, codes = np.unique(keys, return_inverse=True)
        for label, code in _marks(codes, labels[entries.row], sizes).items():
            # Any measurement singles out a class of one row.
            if sizes[label] > 1:
                marking.setdefault(label, int(distinct[code] >> 32))
    return marking


def _names_every_class(texts: pa.Array, known: KnownLabels) -> bool:
    """Whether each class's name is in nearly all of its rows' texts, and in few of the others'."""
    texts = pc.utf8_lower(texts)
    for label in np.unique(known.labels).tolist():
        has_name = np.asarray(pc.match_substring(texts, known.classes[label].lower()))
        in_class = known.labels == label
        if has_name[in_class].mean() < NEARLY_ALL or has_name[~in_class].mean() > 0.5:
            return False
    return True


def _objection(table: Table, columns: list[int], problem: str, remedy: str) -> str:
    names = [table.title(column) for column in columns]
    return (
        f"In {table.name}, {listed(names)} {problem}, {OVERPROMISING}. "
        f'Leave it out with "dataset.ignore={names[:20]}".{remedy}'
    )
