"""The classes that a model can answer, some of which may have no label in the target."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gsp_tune.data.graph import UNLABELLED, Dataset, relabelled
from gsp_tune.data.overlap import labelled_in_both
from gsp_tune.data.readers.tables import loosely
from gsp_tune.errors import GspTuneError
from gsp_tune.pretrain.supervised import SourceLabels


def described_classes(data: Dataset) -> dict[str, str]:
    """Returns what `dataset.classes` gives; or else the labels themselves, if they are words."""
    if data.named_classes:
        return data.named_classes
    classes = data.learnable_classes
    n_words = sum(bool(re.search(r"[^\W\d_]{3}|[^\x00-\u2e7f]", name)) for name in classes)
    are_numbered = len({re.sub(r"\d", "", name) for name in classes}) < len(classes) / 2 + 1
    return {} if n_words <= len(classes) / 2 or are_numbered else {name: name for name in classes}


def answerable_classes(data: Dataset, of_source: Sequence[str]) -> list[str]:
    """Returns the labelled classes, and then those that are only named.

    A source's other classes count only where nothing says which classes the target has.
    """
    labelled = data.learnable_classes
    others = data.named_classes or ([] if labelled else of_source)
    return [*labelled, *(name for name in others if name not in labelled)]


def in_classes(data: Dataset, classes: list[str]) -> Dataset:
    """Returns the data with those classes first. Any other is one that only its test set has."""
    spelled = {loosely(name): name for name in classes}
    own = [spelled.get(loosely(name), name) for name in data.classes]
    classes = list(dict.fromkeys([*classes, *own]))
    return replace(data, classes=classes, labels=relabelled(data.labels, own, classes))


def source_labels(sources: Sequence[Dataset], target: Dataset | None) -> tuple[SourceLabels, int]:
    """Returns the labels to pre-train on, and how many were left out for being the target's."""
    kept, n_left_out = [], 0
    for source in sources:
        if source is target:
            kept.append(np.full_like(source.labels, UNLABELLED))
            continue
        if source.reading.objection:
            raise GspTuneError(f"In pretrain.dataset: {source.reading.objection}")
        is_shared = (source.labels != UNLABELLED) & (
            labelled_in_both(source, target) if target else False
        )
        kept.append(np.where(is_shared, UNLABELLED, source.labels))
        n_left_out += int(is_shared.sum())
    pairs = list(zip(sources, kept, strict=True))
    present = (s.classes[index] for s, labels in pairs for index in np.unique(labels[labels >= 0]))
    classes = sorted(set(present))
    by_graph = tuple(relabelled(labels, source.classes, classes) for source, labels in pairs)
    return SourceLabels(by_graph, classes), n_left_out
