"""What to expect of each model of a cell, with the choice among its trials allowed for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gsp_tune.inference.luck import Entrants, Judgement, Luck, Questions, without_luck
from gsp_tune.record.documents import Rule
from gsp_tune.record.selection import LUCKY_ITEMS, eligible, gap, select
from gsp_tune.record.trials import TrialRecord


@dataclass(frozen=True, eq=False)
class Contest:
    """The trials and baselines among which a cell chose the model that predicts."""

    questions: Questions
    metric: str
    groups: dict[str, Entrants]
    """By role: the trials under `winner`, and each baseline's candidates."""
    chosen: dict[str, np.ndarray]
    """By role, the kept scores of what it chose."""

    def luck_of(self, role: str, predicts: bool) -> tuple[Luck, Judgement]:
        """Returns a role's luck, and how the role does without it.

        The role that `predicts` was also picked over the other roles, which adds to its luck.
        """
        groups = list(self.groups.values()) if predicts else [self.groups[role]]
        fair = without_luck(groups, self.questions, self.metric)
        seeming = self.questions.at_face_value(self.metric, self.chosen[role])
        return Luck.between(seeming, fair), fair


def trials_as_entrants(
    trials: Sequence[TrialRecord], scores: Mapping[int, np.ndarray], rule: Rule
) -> Entrants | None:
    """Enters the trials under the `rule` that selects among them.

    Returns None if the held-out scores of any trial were not kept.
    """
    trials = eligible(trials, rule.min_sparsity)
    if any(trial.number not in scores for trial in trials):
        return None
    # A baseline's trial enters with each of its candidates.
    entries = [(trial, kept) for trial in trials for kept in scores[trial.number]]
    owners, kept_scores = zip(*entries, strict=True)
    best = select(trials, "best")
    assert best
    if rule.select == "likeliest":
        return Entrants(kept_scores, tolerance=LUCKY_ITEMS / best.outcome.held_out)
    sparsities = np.array([trial.outcome.sparsity or 0 for trial in owners])
    if rule.select == "one-se":
        errors = np.nan_to_num([gap(best, trial)[1] for trial in owners])
        return Entrants(kept_scores, tolerance=errors, preference=sparsities)
    return Entrants(kept_scores, tolerance=0.0, preference=sparsities)
