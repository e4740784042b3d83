"""The one training on every label outside the test set, which a fitted model is made from."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from gsp_tune.config.trial import Config
from gsp_tune.metrics import sparsity_of
from gsp_tune.storage import prefixed, under
from gsp_tune.training.calibration import tempered, with_held_out_folds
from gsp_tune.training.learner import Learner, Problem, best_candidate


@dataclass(frozen=True)
class Fit:
    """What that training gives."""

    weights: dict[str, np.ndarray]
    sparsity: float | None
    warning: str
    temperature: float
    unseeded_temperature: float | None = None
    """Where labels spread, the temperature for data that has none to spread."""
    fold_scores: np.ndarray | None = None
    """The kept scores of the folds of `with_held_out_folds`; None if no label could be spared."""
    candidate: int = 0
    """Which of the configuration's `candidates` was trained."""
    candidate_scores: np.ndarray | None = None
    """Where validation chose among them, the kept scores of each, from the best."""
    label_scores: np.ndarray | None = None
    """Where it read no label and none could be held out, its scores for the labelled items."""

    @classmethod
    def of(cls, config: Config, problem: Problem) -> Self:
        """Trains on every label outside the test set, beside some folds that calibrate it."""
        chosen, candidate_scores = best_candidate(config, problem)
        splits = with_held_out_folds(problem.splits, config.seed)
        learner = Learner(chosen, replace(problem, splits=splits)).train_until(chosen.epochs)
        untouched, held_out = learner.untouched(), learner.held_out()
        spreads = chosen.views and chosen.views.spreading
        candidates = [each.values for each in config.candidates(problem.cutter.graph.task)]
        label_scores = None
        if chosen.knows and not held_out and len(splits.pool):
            label_scores = tempered(learner.probabilities(splits.pool)[0], learner.temperature())
        return cls(
            weights=learner.weights(0),
            sparsity=None if untouched is None else sparsity_of(untouched[0, 0]),
            warning=learner.warning,
            temperature=learner.temperature(),
            unseeded_temperature=learner.temperature(seeded=False) if spreads else None,
            fold_scores=held_out[0].kept() if held_out else None,
            candidate=candidates.index(chosen.values),
            candidate_scores=np.stack(candidate_scores) if candidate_scores else None,
            label_scores=label_scores,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns all of it but its sparsity and warning, by name."""
        arrays = prefixed("weights.", self.weights)
        for name in _OTHER_ARRAYS:
            if (value := getattr(self, name)) is not None:
                arrays[name] = np.asarray(value)
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: dict[str, np.ndarray], sparsity: float | None, warning: str
    ) -> Self:
        """Reverses `arrays`."""
        others: dict[str, Any] = {
            name: array if array.ndim else array.item()
            for name, array in arrays.items()
            if name in _OTHER_ARRAYS
        }
        return cls(under("weights.", arrays), sparsity, warning, **others)


_OTHER_ARRAYS = [f.name for f in fields(Fit) if f.name not in ("weights", "sparsity", "warning")]
