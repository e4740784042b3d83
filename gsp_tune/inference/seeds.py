"""The labels that a fitted model spreads. They come with the data, since a model holds none."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gsp_tune.data.folds import in_fold
from gsp_tune.data.graph import TEST, UNLABELLED, Dataset, relabelled
from gsp_tune.data.sealing import sealed_by_id
from gsp_tune.wording import counted, listed

NOTHING_TO_SPREAD = (
    "The model spreads known labels over the edges, and these nodes have none of its classes. "
    "It answers without them, and so less well than it validated."
)
# With a smaller share of the labels that it was fitted with, a model says that it has too few.
ENOUGH_STRENGTH = 0.5


def with_seeds(data: Dataset, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Dataset:
    """Returns the data with only those labels that a stored model may spread.

    `meta` and `arrays` are the model's. It may spread no label of a given test set, and none that
    its sweep sealed or would seal.
    """
    unlabelled = data.without_labels()
    if not meta["config"].get("spreading"):
        return unlabelled
    fold = meta["config"].get("fold")
    if data.folds and (fold or 0) < data.n_folds:
        data = in_fold(data, fold)
    labels = relabelled(data.labels, data.classes, meta["classes"])
    if data.parts is not None:
        labels[data.parts == TEST] = UNLABELLED
    elif sealing := meta.get("sealing"):
        labels[sealed_by_id(data, sealing["shots"], sealing["seed"])] = UNLABELLED
    # This record is by position, so it holds only for the very graph that the model was fitted on.
    sealed = arrays.get("sealed", ())
    if len(sealed) == len(labels) and data.graph.fingerprint == meta["fitted_on"]:
        labels[sealed] = UNLABELLED
    return replace(unlabelled, labels=labels, classes=meta["classes"])


def strength_of(seeds: np.ndarray, fitted_density: np.ndarray | None) -> float:
    """Returns how much of its `spreading` a model gives to these labels, from 0 to 1.

    `fitted_density` is each class's labels per node when it was fitted. No label may weigh more
    than one did then, and no class may gain on another, so the class that is shortest decides. A
    model that has no record of its density spreads whatever there is.
    """
    known = seeds[seeds != UNLABELLED]
    if fitted_density is None:
        return float(len(known) > 0)
    density = np.bincount(known, minlength=len(fitted_density)) / len(seeds)
    return min(1.0, float((density / fitted_density).min()))


def notes_on(seeded: Dataset, strength: float) -> list[str]:
    """Says if there are too few labels to spread. `seeded` has only those that may spread."""
    seeds = seeded.labels[seeded.labels != UNLABELLED]
    if not len(seeds):
        return [NOTHING_TO_SPREAD]
    if not strength:
        absent = [name for index, name in enumerate(seeded.classes) if index not in seeds]
        return [
            f"The model spreads known labels over the edges, but no node here is labelled "
            f"{listed(absent)}. The other classes' labels alone would mislead it, so it answers "
            "without any, and less well than it validated."
        ]
    if strength < ENOUGH_STRENGTH:
        return [
            f"The model spreads known labels over the edges. It has {counted(len(seeds), 'label')} "
            "here, fewer per node than it was fitted with, so it answers less well than it "
            "validated."
        ]
    return []
