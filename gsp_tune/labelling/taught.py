"""The labels that a model was fitted on. Its data may have gained others since."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gsp_tune.data.folds import in_fold
from gsp_tune.data.graph import TEST, UNLABELLED, Dataset
from gsp_tune.data.splits import with_nothing_to_seal
from gsp_tune.inference.average import Average
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.inference.predictor import Predictor


def with_taught_labels(model: Predictor, data: Dataset, ids: list[str] | None) -> Dataset:
    """Returns the model's own data with no labels but those, and with nothing left to seal.

    `ids` are the items that were labelled, as a sweep's folder records them. Without that record,
    only the labels that the model is known not to have seen are removed.
    """
    members = _members_of(model)
    data = in_fold(data, members[0].config.fold) if data.folds else data
    if ids is not None:
        is_taught = pd.Index(data.item_ids).isin(ids)
    elif spreading := [member for member in members if member.spreads]:
        is_taught = spreading[0].with_seeds(data).labels != UNLABELLED
    else:
        is_taught = np.ones(len(data.labels), bool) if data.parts is None else data.parts != TEST
    labels = np.where(is_taught, data.labels, UNLABELLED)
    return with_nothing_to_seal(replace(data, labels=labels, parts=None, folds=None))


def has_just_its_labels(model: Predictor, data: Dataset) -> bool:
    """Whether the data has as many labels as the model was fitted on, as far as that is known."""
    counts = _members_of(model)[0].label_counts
    return counts is not None and sum(counts) == np.count_nonzero(data.labels != UNLABELLED)


def _members_of(model: Predictor) -> list[FittedModel]:
    if isinstance(model, Average):
        return model.members
    assert isinstance(model, FittedModel)
    return [model]
