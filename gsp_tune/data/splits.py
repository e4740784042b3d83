"""The sealed test set, and training and validation splits of the labels outside it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gsp_tune.data.graph import TEST, TRAIN, UNLABELLED, VAL, Dataset
from gsp_tune.data.sealing import sealed_by_id, sealed_by_position
from gsp_tune.errors import GspTuneError
from gsp_tune.storage import digest
from gsp_tune.wording import listed

FOLDS = 5
MOST_OF_THE_POOL = 0.7


@dataclass(frozen=True, eq=False)
class Splits:
    """All that a worker is told of the labels. Those of `test` are not among them."""

    labels: np.ndarray
    n_classes: int
    """How many classes can be trained on. A given split may have more in its other parts."""
    train: list[np.ndarray]
    val: list[np.ndarray]
    test: np.ndarray
    chosen: np.ndarray | None = None
    """Whether each item was picked to be labelled, if any was."""

    @property
    def pool(self) -> np.ndarray:
        """The labelled items outside the test set."""
        return np.flatnonzero(self.labels != UNLABELLED)

    @property
    def can_validate(self) -> bool:
        """Whether any label is left to validate on."""
        return len(self.val[0]) > 0

    @property
    def trains_on_most(self) -> bool:
        """Whether each split has nearly as many labels as a model that is fitted on all."""
        return min(map(len, self.train)) >= MOST_OF_THE_POOL * len(self.pool)

    @property
    def label_counts(self) -> np.ndarray:
        """How many labels each class has in the pool."""
        return np.bincount(self.labels[self.pool])

    @property
    def n_chosen(self) -> int:
        """How many labels of the pool were picked to be labelled."""
        return 0 if self.chosen is None else int(self.chosen[self.pool].sum())

    @property
    def counts(self) -> dict[str, int]:
        """How many labels a split trains, validates and tests on, on average."""
        return {
            "n_train": round(np.mean([len(items) for items in self.train])),
            "n_val": round(np.mean([len(items) for items in self.val])),
            "n_test": len(self.test),
        }

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the labels and of every split."""
        return digest(self.labels, self.test, *self.train, *self.val)

    def for_refit(self) -> "Splits":
        """One split that trains on every label outside the test set."""
        n_classes = max(int(self.labels.max()) + 1, self.n_classes)
        return replace(self, n_classes=n_classes, train=[self.pool], val=[self.pool[:0]])


def make_splits(
    dataset: Dataset,
    shots: int | str,
    count: int,
    seed: int,
    most_shots: int | None = None,
    by_id: bool = False,
) -> Splits:
    """Seal a test set, then draw `count` splits from the remaining pool.

    The test set depends on `most_shots`, the largest `shots` of the space, and not on `shots` or
    `count`, so that all cells of a dataset and seed are tested on the same items. With `by_id` it
    also stays sealed when the data grows.
    """
    if dataset.reading.objection:
        raise GspTuneError(dataset.reading.objection)
    _require_two_classes(dataset, dataset.labels, "")
    n_shots = shots if isinstance(shots, int) else None
    test = _sealed(dataset, most_shots or n_shots, seed, by_id)
    labels = dataset.labels.copy()
    labels[test] = UNLABELLED
    pool = np.flatnonzero(labels != UNLABELLED)
    given_val = pool[:0] if dataset.parts is None else pool[dataset.parts[pool] == VAL]
    trainable = np.setdiff1d(pool, given_val)
    _require_two_classes(dataset, labels[trainable], " among its training rows")
    members = [trainable[labels[trainable] == c] for c in range(labels[trainable].max() + 1)]
    _require(dataset, members, n_shots or 1, "to train on")

    if n_shots:
        train = [_shots(members, n_shots, [seed, 1, split]) for split in range(count)]
    elif len(given_val):
        train = [trainable] * count
    else:
        train = [np.setdiff1d(pool, fold) for fold in folds_of(members, count, seed)]
    val = [given_val if len(given_val) else np.setdiff1d(pool, items) for items in train]
    return Splits(labels, len(members), train, val, test, dataset.chosen)


def without_training(dataset: Dataset, count: int, n_classes: int) -> Splits:
    """The splits of data that has no label, except perhaps in a test set of its own."""
    if dataset.reading.objection:
        raise GspTuneError(dataset.reading.objection)
    test = np.flatnonzero(dataset.labels != UNLABELLED)
    none = [test[:0]] * count
    return Splits(np.full_like(dataset.labels, UNLABELLED), n_classes, none, none, test)


def with_nothing_to_seal(dataset: Dataset) -> Dataset:
    """The dataset for a fit that nothing will test. Only a test set of its own stays sealed."""
    if dataset.parts is not None:
        return dataset
    return replace(dataset, parts=np.full(dataset.graph.n_items, TRAIN))


def _sealed(dataset: Dataset, shots: int | None, seed: int, by_id: bool) -> np.ndarray:
    if dataset.parts is not None:
        return np.flatnonzero((dataset.labels != UNLABELLED) & (dataset.parts == TEST))
    if shots:
        members = [np.flatnonzero(dataset.labels == c) for c in range(len(dataset.classes))]
        _require(dataset, members, shots, "in all")
    return (sealed_by_id if by_id else sealed_by_position)(dataset, shots, seed)


def _require_two_classes(dataset: Dataset, labels: np.ndarray, where: str) -> None:
    if len(classes := np.unique(labels[labels != UNLABELLED])) > 1:
        return
    has = f"only the class '{dataset.classes[classes[0]]}'" if len(classes) else "no labels"
    remedy = "Label items of at least two classes."
    if not dataset.reading.named("label"):
        unused = [column.name for column in dataset.reading.columns if column.role != "id"]
        remedy = (
            f"Name the column that holds them with dataset.label. There are {listed(unused)}. If "
            "they are in a file of their own, name it with dataset.labels."
        )
    elif dataset.classes == ["1"]:
        remedy += " If -1 is a class, set dataset.unlabelled=[]"
    if not len(classes):
        remedy += (
            " To predict without labels, set dataset.classes and dataset.text_model, or name a "
            "labelled graph that has the same columns with pretrain.dataset. To learn which items "
            "are worth labelling, run `gsp-tune suggest`."
        )
    raise GspTuneError(f"{dataset.reading.label_file or dataset.name} has {has}{where}. {remedy}")


def _require(dataset: Dataset, members: list[np.ndarray], shots: int, where: str) -> None:
    size, name = min(zip(map(len, members), dataset.classes, strict=False))
    if size < shots:
        remedy = f"Lower shots to {size} or fewer" if size else "Mark one of its rows as train"
        raise GspTuneError(
            f"Class '{name}' of {dataset.name} has {size} labels {where}, "
            f"too few for {shots} shots. {remedy}."
        )


def _shots(members: list[np.ndarray], shots: int, seed: list[int]) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.sort(np.concatenate([rng.permutation(items)[:shots] for items in members]))


def folds_of(members: list[np.ndarray], count: int, seed: int) -> list[np.ndarray]:
    """Validation sets of repeated stratified cross-validation. A class's only label is in none."""
    spare = [items for items in members if len(items) > 1]
    if not spare:
        return [members[0][:0]] * count
    n_folds = min(FOLDS, count if count > 1 else FOLDS, sum(map(len, spare)))
    rng = np.random.default_rng([seed, 2])
    folds: list[np.ndarray] = []
    while len(folds) < count:
        dealt = np.concatenate([rng.permutation(items) for items in spare])
        folds += [dealt[fold::n_folds] for fold in range(n_folds)]
    return folds[:count]
