"""A cell's last step: its ensemble is weighed on held-out scores, tested and fitted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import Kind, Result
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config
from gsp_tune.data.features import STRUCTURAL_COLUMNS
from gsp_tune.inference.ensemble import Fitted, ensemble_of, warnings_of, weighed_on_folds
from gsp_tune.inference.fitting import Material
from gsp_tune.inference.luck import Luck, Questions
from gsp_tune.inference.tilt import tilted
from gsp_tune.inference.weighing import Weighing, heaviest_first, unvalidated_weights
from gsp_tune.record.documents import ENSEMBLE, PORTFOLIO, Choice, Member
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.outcome import Outcome
from gsp_tune.search.candidates import (
    Candidate,
    Searches,
    benefits_of,
    unvalidated_candidates,
    validated_candidates,
)
from gsp_tune.search.finals import Finals, keys_of_the_splits
from gsp_tune.storage import digest
from gsp_tune.training.calibration import HeldOut, answers_for_test
from gsp_tune.training.inputs import Inputs

NO_SCORES = "An earlier release kept no held-out scores to weigh by. Run the sweep with --fresh."


@dataclass(eq=False)
class _Draft:
    """An ensemble whose members are chosen, and what their jobs have returned so far."""

    key: str
    candidates: list[Candidate]
    weighing: Weighing | None
    """None where there was no label to validate on."""
    members: list[Candidate]
    weights: list[float]
    results: dict[tuple[Kind, int], Result] = field(default_factory=dict)
    """By the kind of job and the member's place."""

    @property
    def config(self) -> Config:
        """A member's configuration, for the data and the splits that all of them share."""
        return self.members[0].config

    @property
    def is_weighed_by_fits(self) -> bool:
        """Without validation, members that read no label are checked on the labels once fitted."""
        return self.weighing is None and any(member.config.knows for member in self.members)


class Ensembles:
    """Adds the role `ensemble` to the choices of one sweep's cells."""

    def __init__(self, folder: SweepFolder, inputs: Inputs, space: Space, finals: Finals) -> None:
        self._folder, self._inputs, self._finals = folder, inputs, finals
        self._settings, self._shown = space.settings, space.shown
        self._metric = space.settings.search.metric

    def add(
        self,
        choice: Choice,
        winner: Config,
        searches: Searches,
        before: Choice | None,
        on_end: Callable[[Choice], None],
    ) -> list[Callable[[Jobs], Task]]:
        """Returns a maker for each task that the ensemble still needs.

        `on_end` gets the choice with its ensemble after the last task, or at once if there is none.
        `before` is the cell's choice in an earlier run of the sweep.
        """
        choice = choice.model_copy(deep=True)
        choice.warnings |= _failures_in_portfolio(searches)
        if (draft := self._drafted(choice, winner, searches)) is None:
            choice.errors[ENSEMBLE] = NO_SCORES
        elif before and self._is_stored(draft, before):
            choice = choice.with_ensemble_of(before)
        elif needed := self._jobs_needed(draft):

            def store(job: tuple[Kind, int], results: dict[int, Result]) -> None:
                (draft.results[job],) = results.values()
                if len(draft.results) == len(needed):
                    on_end(self._completed(choice, draft))

            def task(job: tuple[Kind, int], jobs: Jobs) -> Task:
                kind, place = job
                return Task(jobs.job(kind, draft.members[place].config), partial(store, job))

            return [partial(task, job) for job in needed]
        else:
            choice = self._completed(choice, draft)
        on_end(choice)
        return []

    def _drafted(self, choice: Choice, winner: Config, searches: Searches) -> _Draft | None:
        splits, weighing = self._inputs.splits(winner), None
        if splits.can_validate:
            candidates = validated_candidates(self._folder, searches, choice, winner)
            if not any(candidate.source == "trial" for candidate in candidates):
                return None
            scores = [each.scores for each in candidates if each.scores is not None]
            kinds = [candidate.kind for candidate in candidates]
            trained_on = splits.pool if splits.trains_on_most else splits.train[0]
            counts = np.bincount(splits.labels[trained_on])
            n_named = len(self._inputs.labelled(winner).named_classes or ())
            needed = [n_named > len(counts) and bool(each.config.knows) for each in candidates]
            weighing = Weighing(scores, kinds, Questions.of(splits), counts, self._metric, needed)
            weights = weighing.blend.weights
        else:
            candidates = unvalidated_candidates(searches, choice, winner)
            weights = np.full(len(candidates), 1 / len(candidates))
        places = heaviest_first(weights)
        # The estimate depends on all that the members were chosen among, and so does the key.
        key = digest(ENSEMBLE, [self._finals.key(each.config.values) for each in candidates])
        members = [candidates[place] for place in places]
        return _Draft(key, candidates, weighing, members, weights[places].tolist())

    def _is_stored(self, draft: _Draft, before: Choice) -> bool:
        if before.roles.get(ENSEMBLE) != draft.key or not self._folder.evaluation(draft.key):
            return False
        if not self._settings.checkpoints:
            return ENSEMBLE not in before.models
        by_origin = {
            (each.source, each.number, each.config.method): each for each in draft.candidates
        }
        configs = [by_origin[m.source, m.number, m.values["method"]].config for m in before.members]
        return ENSEMBLE in before.models and self._finals.keeper.find_model(draft.key, configs)

    def _jobs_needed(self, draft: _Draft) -> list[tuple[Kind, int]]:
        is_tested = len(self._inputs.splits(draft.config).test) > 0
        needed: list[tuple[Kind, int]] = []
        for place, member in enumerate(draft.members):
            if is_tested:
                needed.append(("score", place))
            if self._needs_fits(draft) and not self._finals.keeper.fit(self._key(member)):
                needed.append(("refit", place))
        return needed

    def _needs_fits(self, draft: _Draft) -> bool:
        return self._settings.checkpoints or draft.is_weighed_by_fits

    def _key(self, member: Candidate) -> str:
        return self._finals.key(member.config.values)

    def _completed(self, choice: Choice, draft: _Draft) -> Choice:
        """Stores the evaluation and the model, and enters the ensemble in the choice."""
        for (kind, place), result in draft.results.items():
            if result.outcome.error:
                choice.errors[ENSEMBLE] = f"In member {place + 1}: {result.outcome.error}"
            elif kind == "refit":
                self._finals.keeper.store_fit(self._key(draft.members[place]), result)
        if ENSEMBLE in choice.errors:
            return choice
        if draft.is_weighed_by_fits:
            splits, fits = (
                self._inputs.splits(draft.config),
                [f for _, f in self._fitted(draft.members)],
            )
            draft.weights = unvalidated_weights(fits, splits.labels[splits.pool])
        self._evaluate(draft)
        choice.roles[ENSEMBLE], choice.compared = draft.key, len(draft.candidates)
        choice.members = self._listed(draft.members, draft.weights)
        if draft.weighing:
            self._judge(choice, draft, draft.weighing)
        if self._settings.checkpoints:
            self._save_model(choice, draft)
        return choice

    def _listed(self, members: list[Candidate], weights: list[float]) -> list[Member]:
        return [
            Member(
                source=member.source,
                number=member.number,
                values=self._shown(member.config.values),
                weight=weight,
                score=member.score,
            )
            for member, weight in zip(members, weights, strict=True)
        ]

    def _evaluate(self, draft: _Draft) -> None:
        splits, outcome = self._inputs.splits(draft.config), Outcome(metric=self._metric)
        arrays, temperature, tilt = {}, 1.0, np.zeros(splits.n_classes, np.float32)
        if weighing := draft.weighing:
            tilt = weighing.blend.tilt
            held_out = HeldOut.of_kept(splits, weighing.blend.scores)
            (temperature, log_loss), arrays = held_out.calibration, held_out.arrays()
            scores = held_out.scores(self._metric)
            outcome = Outcome.of(
                scores, self._metric, log_loss=log_loss, held_out=held_out.distinct
            )
        if len(splits.test):
            results = (draft.results["score", place] for place in range(len(draft.members)))
            weighted = zip(results, draft.weights, strict=True)
            mean = sum(weight * result.arrays["scores"] for result, weight in weighted)
            arrays |= answers_for_test(tilted(np.asarray(mean), tilt), temperature, self._metric)
        seconds = sum(result.outcome.seconds for result in draft.results.values())
        values = keys_of_the_splits(draft.config) | {"method": ENSEMBLE}
        result = Result(replace(outcome, seconds=seconds), arrays)
        self._finals.write(draft.key, draft.config, values, encoder="", result=result)

    def _judge(self, choice: Choice, draft: _Draft, weighing: Weighing) -> None:
        """Enters what the held-out scores show."""
        choice.note_answers(weighing.without_luck.recalls, weighing.without_luck.confusion)
        features_are_degrees = self._inputs.labelled(draft.config).columns == STRUCTURAL_COLUMNS
        choice.benefits = benefits_of(draft.candidates, weighing, features_are_degrees)
        trains_on_most = self._inputs.splits(draft.config).trains_on_most
        if trains_on_most and (assessment := weighing.assessed(weighing.luck)):
            choice.estimates[ENSEMBLE] = assessment.estimate

    def _save_model(self, choice: Choice, draft: _Draft) -> None:
        luck = draft.weighing.luck if draft.weighing else Luck()
        if draft.weighing is None or self._inputs.splits(draft.config).trains_on_most:
            fitted = self._fitted(draft.members)
            model = ensemble_of(fitted, draft.weighing, luck)
        else:
            # What is best with a few shots is seldom best with all the labels. So the members are
            # weighed again, beside the winner and the baselines, which have been fitted anyway.
            others = (each for each in draft.candidates if each not in draft.members)
            entered = draft.members + [each for each in others if _has_a_model(each, choice)]
            fitted = self._fitted(entered)
            model, places = weighed_on_folds(fitted, luck, self._metric)
            choice.members = self._listed([entered[place] for place in places], model.weights)
        model.save(self._folder.file("models", draft.key))
        choice.models[ENSEMBLE] = draft.key
        if model.estimate:
            choice.estimates[ENSEMBLE] = model.estimate
        if warning := warnings_of(fitted):
            choice.warnings[f"{ENSEMBLE} model"] = warning

    def _fitted(self, candidates: list[Candidate]) -> Fitted:
        fits = (self._finals.keeper.fit(self._key(candidate)) for candidate in candidates)
        materials = (Material.of(candidate.config, self._inputs) for candidate in candidates)
        return list(zip(materials, filter(None, fits), strict=True))


def _has_a_model(candidate: Candidate, choice: Choice) -> bool:
    if candidate.source == "trial":
        return candidate.number == choice.trial and "winner" in choice.models
    return candidate.config.method in choice.models


def _failures_in_portfolio(searches: Searches) -> dict[str, str]:
    """Returns a warning, since a portfolio's settings are in no table of trials."""
    trials = [trial for cell in searches if cell.role for trial in searches[cell]]
    errors = [trial.outcome.error for trial in trials if trial.outcome.error]
    if not errors:
        return {}
    return {PORTFOLIO: f"{len(errors)} of its {len(trials)} settings failed: {errors[0]}"}
