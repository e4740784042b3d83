"""The settings that a cell's ensemble is chosen among, and what each part adds to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gsp_tune.cluster.messages import HELD_OUT
from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.portfolio import TRAINING_KEYS
from gsp_tune.config.trial import Config
from gsp_tune.inference.weighing import MOST_MEMBERS, Weighing
from gsp_tune.record.documents import PORTFOLIO, Benefit, Choice
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.held_out import read_held_out
from gsp_tune.record.selection import eligible
from gsp_tune.record.trials import TrialRecord
from gsp_tune.search.cells import Cell
from gsp_tune.storage import digest

Searches = Mapping[Cell, Sequence[TrialRecord]]
"""The trials of a cell's portfolio, if it has one, and then those of the cell itself."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A setting that may become a member. Its `source` and `number` are as a `Member`'s."""

    source: Any
    number: int | None
    config: Config
    score: float | None = None
    scores: np.ndarray | None = None
    """Its kept scores. It has none where there was no label to validate on."""

    @property
    def kind(self) -> str:
        """What it shares with its near copies, which differ only in a prompt or in some numbers."""
        values = self.config.values
        if values.get("spreading") == 1:  # The labels alone decide, whatever the head says.
            return digest(values.get("spread_by"), values["diffusion"])
        keys = values.keys() - {*TRAINING_KEYS, "hops", "prompt_init", "prompt_space"}
        shape = {k: bool(values[k]) if isinstance(values[k], float) else values[k] for k in keys}
        return digest(self.config.method if self.config.baseline else shape)


def validated_candidates(
    folder: SweepFolder, searches: Searches, choice: Choice, winner: Config
) -> list[Candidate]:
    """Returns the portfolio's settings, the trials and the baselines whose scores were kept."""
    candidates = []
    for cell, trials in searches.items():
        kept = read_held_out(folder, cell.name)
        source = PORTFOLIO if cell.role else "trial"
        for trial in sorted(eligible(trials, 0), key=lambda trial: trial.number):
            if trial.number in kept:
                config, scores = cell.config(cell.drawn_in(trial.values)), kept[trial.number][0]
                candidates.append(
                    Candidate(source, trial.number, config, trial.outcome.score, scores)
                )
    for role in BASELINES:
        evaluation = folder.evaluation(choice.roles[role]) if role in choice.roles else None
        if evaluation and HELD_OUT in evaluation.arrays:
            config, scores = winner.changed({"method": role}), evaluation.arrays[HELD_OUT][0]
            candidates.append(Candidate("control", None, config, evaluation.outcome.score, scores))
    return candidates


def unvalidated_candidates(searches: Searches, choice: Choice, winner: Config) -> list[Candidate]:
    """Returns the first settings that learn from labels, and then all that need none.

    The portfolio's come before the default one and the baselines.
    """
    candidates = [
        Candidate(PORTFOLIO, number, cell.config(point))
        for cell in searches
        if cell.role
        for number, point in enumerate(cell.points or ())
    ]
    baselines = [winner.changed({"method": role}) for role in BASELINES if role in choice.roles]
    controls = [Candidate("control", None, config) for config in baselines]
    candidates += [Candidate("trial", None, winner), *controls]
    from_labels = [each for each in candidates if not each.config.knows]
    from_knowledge = [each for each in candidates if each.config.knows]
    return from_labels[:MOST_MEMBERS] + from_knowledge


def benefits_of(
    candidates: Sequence[Candidate], weighing: Weighing, features_are_degrees: bool
) -> dict[Any, Benefit]:
    """Compares the ensemble with one that is weighed in the same way, but without each part."""
    has_part: dict[str, Callable[[Config], bool]] = {
        "graph": lambda config: features_are_degrees or config.reads_edges,
        "pretraining": lambda config: bool(config.pretraining or config.origin.checkpoint),
        "prompt": lambda config: config.method_class.has_prompt,
    }
    benefits = {}
    for part, has_it in has_part.items():
        lacks_it = [not has_it(candidate.config) for candidate in candidates]
        if any(lacks_it) and not all(lacks_it):
            repeats = weighing.repeats, weighing.among(lacks_it).repeats
            mean, low, high = weighing.questions.difference(weighing.metric, *repeats)
            benefits[part] = Benefit(mean=mean, low=low, high=high)
    return benefits
