"""A dataset under one of its own splits, which `fold` numbers from 0."""

from dataclasses import replace

from gsp_tune.data.graph import Dataset
from gsp_tune.data.readers.labels import under_split
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError


def in_fold(dataset: Dataset, fold: int | None) -> Dataset:
    """The dataset with that split's parts and labels.

    Classes that the split cannot train on come last, so their order may differ between folds.
    """
    if fold is None:
        return dataset
    require_fold(dataset.name, dataset.n_folds, fold)
    if (folds := dataset.folds) is None:
        return dataset
    labels, classes = under_split(folds.labels, folds.classes, folds.parts[fold], Reading())
    return replace(dataset, labels=labels, classes=classes, parts=folds.parts[fold])


def require_fold(name: str, n_folds: int, fold: int) -> None:
    """Raises unless a dataset with that many splits has this one."""
    if not n_folds:
        raise GspTuneError(f"{name} has no split of its own. Remove fold, and one is drawn.")
    if fold >= n_folds:
        has = f"the folds 0 to {n_folds - 1}" if n_folds > 1 else "one split, which is fold 0"
        raise GspTuneError(f"There is no fold {fold}: {name} has {has}. Name one, or fold: each.")
