"""Which items to label next, and why each."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from gsp_tune.data.features import unit_rows
from gsp_tune.data.graph import TRAIN, UNLABELLED, Dataset
from gsp_tune.data.order import in_id_order, item_order
from gsp_tune.data.readers.given_splits import UNUSED
from gsp_tune.data.readers.label_files import CHOSEN, RANDOM
from gsp_tune.data.sealing import LEAST_LABELS_TO_SEAL
from gsp_tune.errors import GspTuneError
from gsp_tune.heads.prototypes import Prototypes
from gsp_tune.inference.predictor import Predictor
from gsp_tune.labelling.covering import cover
from gsp_tune.labelling.landscape import landscape_of
from gsp_tune.models.prototypes import SHARPNESS
from gsp_tune.wording import counted

MOST_SUGGESTED = 2000
# The items are chosen among a random sample, which shows well enough where the others lie.
LEAST_SAMPLE, SAMPLE_PER_PICK, MOST_LABELS_SEEN = 5000, 10, 5000
# An item of which the model is sure still counts this much, since the model may be wrong.
LEAST_DOUBT = 0.05
# A reason mentions a doubt above this, and a distance from the labels above this quantile.
WAVERING, REMOTE = 0.5, 0.75


class Suggestion(NamedTuple):
    """An item to label. `item` is its row in the data."""

    item: int
    guess: str
    origin: str
    reason: str


@dataclass(frozen=True, eq=False)
class _Opinion:
    """What a model makes of the sample."""

    classes: list[str]
    scores: np.ndarray
    """items × classes."""

    @classmethod
    def by_nearest_class(cls, rows: np.ndarray, labelled: np.ndarray, names: np.ndarray) -> Self:
        """Stands in for a model, given the `labelled` rows and the `names` of their classes."""
        classes = sorted(set(names))
        means = unit_rows(np.stack([labelled[names == name].mean(0) for name in classes]))
        return cls(classes, softmax(rows @ means.T * SHARPNESS / Prototypes.usual_temperature, 1))

    @property
    def doubt(self) -> np.ndarray:
        """For each item, 1 less the lead of its likeliest class over the next."""
        second, first = np.partition(self.scores, -2, axis=1)[:, -2:].T
        return 1 - (first - second)

    def ranked(self, place: int) -> list[str]:
        return [self.classes[index] for index in np.argsort(-self.scores[place])]


def suggestions_for(
    data: Dataset, count: int, n_random: int, model: Predictor | None, seed: int
) -> list[Suggestion]:
    """Returns `count` items, of which the last `n_random` are drawn at random.

    The order of the data's rows has no effect on which they are.
    """
    is_free, is_taught = data.labels == UNLABELLED, data.labels != UNLABELLED
    if data.parts is not None:
        is_free &= np.isin(data.parts, (TRAIN, UNUSED))
        is_taught &= data.parts == TRAIN
    _require_enough(data, count, n_random, int(is_free.sum()))
    order, rng = item_order(data), np.random.default_rng([seed, is_taught.sum()])
    drawn, others = np.split(rng.permutation(order[is_free[order]]), [n_random])
    chosen = []
    if count > n_random:
        taught = rng.permutation(order[is_taught[order]])
        chosen = _chosen(data, order, others, taught, count - n_random, model, rng)
    # These get no guess, which would sway whoever labels them in the model's favour.
    reason = "Drawn at random, to measure the model's accuracy."
    return chosen + [Suggestion(int(item), "", RANDOM, reason) for item in drawn]


def _chosen(
    data: Dataset,
    order: np.ndarray,
    free: np.ndarray,
    taught: np.ndarray,
    count: int,
    model: Predictor | None,
    rng: np.random.Generator,
) -> list[Suggestion]:
    """`order` is the data's `item_order`. The `free` and `taught` items are in a random order."""
    sample, seen = free[: max(LEAST_SAMPLE, SAMPLE_PER_PICK * count)], taught[:MOST_LABELS_SEEN]
    places = np.argsort(order)[np.r_[sample, seen]]
    landscape = landscape_of(in_id_order(data, order).graph, places)
    rows, labelled = np.split(landscape, [len(sample)])
    names, opinion = np.array(data.classes, object)[data.labels[taught]], None
    if model:
        opinion = _Opinion(model.classes, model.scores_of(data, sample))
    elif len(set(names[: len(seen)])) > 1 and not _may_be_sealed(data):
        opinion = _Opinion.by_nearest_class(rows, labelled, names[: len(seen)])

    suggestions, is_left = [], np.ones(len(sample), bool)
    # A model may know a class that has no label: by its name, or from a source graph.
    for name in [name for name in opinion.classes if name not in names][:count] if opinion else ():
        assert opinion
        place = np.where(is_left, opinion.scores[:, opinion.classes.index(name)], -1).argmax()
        reason = f"The likeliest to be '{name}', which has no label yet."
        suggestions.append(Suggestion(int(sample[place]), name, CHOSEN, reason))
        is_left[place] = False
    if len(suggestions) == count:
        return suggestions

    left, covered = np.flatnonzero(is_left), np.r_[labelled, rows[~is_left]]
    doubt = opinion.doubt if opinion else np.zeros(len(sample))
    picked = cover(rows[left], covered, count - len(suggestions), doubt[left] + LEAST_DOUBT, rng)
    for place, share, remoteness in zip(left[picked.picks], *picked[1:], strict=True):
        reason = f"Stands for about {counted(max(1, round(share * len(free))), data.graph.task)}."
        if len(taught) and remoteness >= REMOTE:
            reason += " No labelled one is like it, so it may be of a new class."
        guess, runner_up, *_ = opinion.ranked(place) if opinion else ("", "")
        if doubt[place] > WAVERING:
            reason += f" The model wavers between '{guess}' and '{runner_up}'."
        suggestions.append(Suggestion(int(sample[place]), guess, CHOSEN, reason))
    return suggestions


def _may_be_sealed(data: Dataset) -> bool:
    """Whether a sweep would set some labels aside for its test. Those must not guide the choice."""
    return data.parts is None and data.is_sample.sum() >= LEAST_LABELS_TO_SEAL


def _require_enough(data: Dataset, count: int, n_random: int, n_free: int) -> None:
    if not 0 < count <= MOST_SUGGESTED or not 0 <= n_random <= count:
        raise GspTuneError(
            f"Ask for 1 to {MOST_SUGGESTED:,} suggestions, and for no more random ones than that. "
            f"Got {count}, of which {n_random} at random."
        )
    if count > n_free:
        where = "" if data.parts is None else " outside its validation and test sets"
        raise GspTuneError(
            f"{data.name} has {counted(n_free, f'unlabelled {data.graph.task}')}{where}, so "
            f"{count:,} cannot be suggested."
        )
