"""A weighted average of fitted models, which predicts as one model does."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Self

import numpy as np
from scipy.linalg import polar

from gsp_tune.data.features import unit_rows
from gsp_tune.data.graph import Dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.estimate import Estimate
from gsp_tune.inference.assessment import Assessment, calibrated
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.inference.input_form import InputForm
from gsp_tune.inference.predictor import Predictor, read_trusted
from gsp_tune.inference.prepared import Prepared
from gsp_tune.inference.stored import members_of
from gsp_tune.inference.tilt import tilted
from gsp_tune.storage import Bundle, prefixed

# A cosine is then off by about 0.06, which is one over the root of this.
EMBEDDING_WIDTH = 256


class Average(Predictor):
    """A model whose scores are the weighted mean of other models' scores.

    A sweep's ensemble is one. An average that you make yourself has no `estimate`, since no label
    was held out from your choice of its members.

    Args:
        members: Models from `fit` or `load` that have the same classes and read the same columns.
        weights: How much each member counts. By default all count alike.

    >>> import gsp_tune
    >>> members = [gsp_tune.fit(dataset="digits", method=m) for m in ("propagate", "logistic")]
    >>> Average(members, weights=[1, 3]).predict().shape
    (1797, 14)
    """

    def __init__(
        self, members: Sequence[FittedModel], weights: Sequence[float] | None = None
    ) -> None:
        if not members or not all(isinstance(member, FittedModel) for member in members):
            raise GspTuneError("An average needs a list of one or more models from fit or load.")
        self.members = list(members)
        # A member that reads no label may know further classes, which come last.
        narrowest = min(members, key=lambda member: len(member.classes))
        widest = max(members, key=lambda member: len(member.classes))
        are_alike = (
            member.classes == (widest.classes if member.config.knows else narrowest.classes)
            and member.form.matches(widest.form)
            for member in members
        )
        if not all(are_alike) or widest.classes[: len(narrowest.classes)] != narrowest.classes:
            raise GspTuneError(
                "These models cannot be averaged: they differ in their classes, or in how they "
                "read the data. Fit them on the same data."
            )
        shares = np.ones(len(members)) if weights is None else np.array(weights, float)
        is_usable = (shares >= 0).all() and 0 < shares.sum() < np.inf
        if shares.shape != (len(members),) or not is_usable:
            raise GspTuneError(
                "weights needs a number for each model: none below 0, and not all 0."
            )
        self.weights: list[float] = (shares / shares.sum()).tolist()
        self.classes = widest.classes
        self.tilt = np.zeros(len(narrowest.classes), np.float32)
        """What is added to the logarithm of each class's mean score, for a rare class's sake."""
        self.temperature = 1.0
        """What calibrates the mean, which is usually less sure of itself than it should be."""
        self.assessment: Assessment | None = None

    @property
    def estimate(self) -> Estimate | None:
        """What to expect of it on other items, if a sweep made it and could hold labels out."""
        return self.assessment.estimate if self.assessment else None

    @property
    def form(self) -> InputForm:
        return self.members[0].form

    def scores_of(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        prepared = Prepared(data)
        scores = [member.scores_in(prepared, items) for member in self.members]
        n_common = len(self.tilt)
        if n_common == len(self.classes):
            return self._mean_of(scores)
        # The members that know the further classes say how likely those are. All share the rest.
        knowing = [place for place, member in enumerate(self.members) if member.config.knows]
        weights = np.array(self.weights)[knowing].clip(np.finfo(float).tiny)
        further = np.average([scores[place][:, n_common:] for place in knowing], 0, weights)
        common = [s[:, :n_common].clip(np.finfo(np.float32).tiny) for s in scores]
        common_mean = self._mean_of([s / s.sum(1, keepdims=True) for s in common])
        return np.c_[common_mean * (1 - further.sum(1))[:, None], further].astype(np.float32)

    def _mean_of(self, scores: list[np.ndarray]) -> np.ndarray:
        mean = np.average(scores, axis=0, weights=self.weights).astype(np.float32)
        return calibrated(tilted(mean, self.tilt), self.temperature, self.assessment)

    def embeddings_of(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        """A dot product is close to the weighted mean of the cosines that the members see.

        Each member's vectors are turned by a fixed random map, and then all are added. So the axes
        are the same on any data, and their number does not grow with the members'.
        """
        prepared, total = Prepared(data), np.zeros((len(items), EMBEDDING_WIDTH), np.float32)
        for index, (member, weight) in enumerate(zip(self.members, self.weights, strict=True)):
            vectors = unit_rows(member.embeddings_in(prepared, items))
            total += vectors @ (weight**0.5 * _rotation(vectors.shape[1], seed=index))
        return total

    def notes_on(self, data: Dataset) -> list[str]:
        return list(dict.fromkeys(note for model in self.members for note in model.notes_on(data)))

    def bundle(self) -> Bundle:
        bundles = [member.bundle() for member in self.members]
        arrays = {"tilt": self.tilt}
        sources: dict[str, str] = {}
        for index, member in enumerate(bundles):
            arrays |= prefixed(f"member{index}.", member.arrays)
            sources |= member.meta["sources"]
        meta = {"members": [member.meta for member in bundles], "weights": self.weights}
        assessment = self.assessment and asdict(self.assessment)
        calibration = {"temperature": self.temperature, "assessment": assessment}
        return Bundle("model", arrays, meta | calibration | {"sources": sources})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta = bundle.meta
        average = cls(list(map(FittedModel.from_bundle, members_of(bundle))), meta["weights"])
        average.tilt, average.temperature = bundle.arrays["tilt"], meta["temperature"]
        average.assessment = meta["assessment"] and Assessment.from_stored(meta["assessment"])
        return average

    def _described(self) -> dict[str, str]:
        pairs = zip(self.members, self.weights, strict=True)
        return {"Members": " + ".join(f"{weight:.0%} {m.config.method}" for m, weight in pairs)}


def _rotation(width: int, seed: int) -> np.ndarray:
    """A random map to `EMBEDDING_WIDTH` that keeps lengths, on average if it has to narrow."""
    # These are `RandomState`'s numbers, since NumPy promises never to change those.
    drawn = np.random.RandomState(seed).standard_normal((width, EMBEDDING_WIDTH))
    return (polar(drawn)[0] * max(1, width / EMBEDDING_WIDTH) ** 0.5).astype(np.float32)


def load_predictor(path: Path, trust_code: bool = False) -> Predictor:
    """Opens a model's file, whichever kind of model it holds."""
    bundle = read_trusted(path, trust_code)
    return (Average if "members" in bundle.meta else FittedModel).from_bundle(bundle)
