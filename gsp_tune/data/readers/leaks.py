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
from gsp_tune.data.reading import listed

NEARLY_ALL = 0.95
LEAST_ROWS = 10
MOST_ROWS, MOST_ENTRIES = 20_000, 1_000_000
OVERPROMISING = "so validation would promise more than predictions keep"
# How often the labels may be so few that some column matches them by luck, and still be judged.
CHANCE = 1e-3


class KnownLabels:
    """A sample of the rows whose label may be looked at.

    `labels` and `parts` are the items', and `owner` gives each row's item.
    """

    def __init__(
        self, labels: np.ndarray, classes: list[str], parts: np.ndarray | None, owner: np.ndarray
    ) -> None:
        if parts is not None:
            labels = np.where(parts == TEST, UNLABELLED, labels)
        items = np.bincount(labels[labels != UNLABELLED], minlength=len(classes))
        self.classes, self.n_classes = classes, int(np.count_nonzero(items))
        orders = gammaln(items.sum() + 1) - gammaln(items + 1).sum()
        self._log_groupings = orders - gammaln(self.n_classes + 1)
        labels = labels[owner]
        rows = np.flatnonzero(labels != UNLABELLED)
        self.rows = np.random.default_rng(0).permutation(rows)[:MOST_ROWS]
        self.labels = labels[self.rows]

    def beyond_chance(self, n_tried: int) -> bool:
        """Whether the labels are too many for one of that many features to match them by luck."""
        return bool(self._log_groupings > np.log(max(n_tried, 1) / CHANCE))

    def given_away(self, n_marked: int) -> bool:
        """Whether marking that many classes tells every label. All but one tell the last too."""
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
    columns: Mapping[int, str],
    blocks: Mapping[int, Features],
    vouched: Collection[int],
    sample: KnownLabels,
    unlabelled: np.ndarray,
) -> str:
    """Why some of the `columns` must not be features; empty if all may be.

    They come with their roles. One of text or lists has its rows × features in `blocks`. The user
    has declared the `vouched` columns to be features. `unlabelled` marks the rows to be predicted.
    """
    rows, known, classes, n_classes = sample.rows, sample.labels, sample.classes, sample.n_classes
    if n_classes < 2:
        return ""
    sizes = np.bincount(known, minlength=len(classes))
    tried = len(columns) + sum(block.shape[1] for block in blocks.values())
    beyond_chance = sample.beyond_chance(tried)
    marking: dict[int, int] = {}
    for column in columns:
        filled = np.asarray(present(table.cells[column]).is_valid())
        blank = ~filled[unlabelled]
        blank_when_needed = len(blank) >= LEAST_ROWS and blank.mean() >= NEARLY_ALL
        if blank_when_needed and filled[rows].mean() >= NEARLY_ALL:
            return _objection(table, [column], "is filled only where the label is known", "")
        if column in vouched:
            continue
        coded = pc.utf8_lower(table.cells[column].take(rows)).dictionary_encode()
        marks = _marks(coded.indices.to_numpy(), known, sizes)
        same_words = all(
            coded.dictionary[value].as_py() == folded(classes[own]) and classes[own][:1].isalpha()
            for own, value in marks.items()
        )
        if beyond_chance or (same_words and len(marks) == n_classes):
            marked = marks | _marks(filled[rows].astype(int), known, sizes)
            marking |= {own: column for own in marked if own not in marking}
        told: list[int] = []
        if columns[column] == "text" and len(rows) >= LEAST_ROWS:
            named = _named_in(table.cells[column].take(rows), known, classes)
            told += named if len(named) == n_classes else []
        if column in blocks and beyond_chance:
            told += _marking_features(blocks[column], sample)
        marking |= {label: column for label in told if label not in marking}
    if not sample.given_away(len(marking)):
        return ""
    text = all(columns[column] == "text" for column in marking.values())
    keys = "dataset.text" if text else "dataset.categorical or dataset.numeric"
    keep = f" If it is known before the label is, list it in {keys}."
    return _objection(table, sorted(set(marking.values())), "repeats the label", keep)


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
    """For each class that has one, a feature that nearly all of its rows and no others have: at
    all, as a word, or with one value, as a class's number."""
    per_row = features.size / features.shape[0]  # Of a sparse matrix, `size` counts the entries.
    n_rows = max(SAMPLED_ROWS, int(MOST_ENTRIES / max(per_row, 1)))
    entries, labels = sp.coo_array(features[known.rows[:n_rows]]), known.labels[:n_rows]
    entries.eliminate_zeros()
    sizes = np.bincount(labels, minlength=len(known.classes))
    columns = entries.col.astype(np.int64) << 32
    marking: dict[int, int] = {}
    for keys in (columns, columns | entries.data.astype(np.float32).view(np.uint32)):
        distinct, codes = np.unique(keys, return_inverse=True)
        for label, code in _marks(codes, labels[entries.row], sizes).items():
            # Any measurement singles out a class of one row.
            if sizes[label] > 1:
                marking.setdefault(label, int(distinct[code] >> 32))
    return marking


def _named_in(cells: pa.Array, labels: np.ndarray, classes: list[str]) -> list[int]:
    """The classes whose name is in nearly all of their rows' texts, and in few of the others'."""
    cells, found = pc.utf8_lower(cells), []
    for own in np.unique(labels).tolist():
        has = np.asarray(pc.match_substring(cells, classes[own].lower()))
        if has[labels == own].mean() < NEARLY_ALL or has[labels != own].mean() > 0.5:
            break  # It takes all of them.
        found.append(own)
    return found


def _objection(table: Table, columns: list[int], problem: str, remedy: str) -> str:
    names = [table.title(column) for column in columns]
    return (
        f"In {table.name}, {listed(names)} {problem}, {OVERPROMISING}. "
        f'Leave it out with "dataset.ignore={names[:20]}".{remedy}'
    )
