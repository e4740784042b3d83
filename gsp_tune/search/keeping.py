"""A cell's fitted models, each stored with the figure to expect of it.

A fit depends only on its configuration, and is kept under `fits/`. Its estimate and calibration
also depend on what it was chosen among, so a model is made from it anew when that changes.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gsp_tune.cluster.messages import HELD_OUT, Result
from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.trial import Config
from gsp_tune.inference.assessment import Assessment
from gsp_tune.inference.fitting import Material
from gsp_tune.inference.luck import Entrants, Luck, Questions
from gsp_tune.record.documents import Choice
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.held_out import read_held_out
from gsp_tune.record.selection import predicting_role
from gsp_tune.search.assessing import Contest, trials_as_entrants
from gsp_tune.search.decision import Decision
from gsp_tune.storage import Bundle, digest
from gsp_tune.training.fit import Fit
from gsp_tune.training.inputs import Inputs


class ModelKeeper:
    """Of one sweep's folder."""

    def __init__(self, folder: SweepFolder, inputs: Inputs, metric: str) -> None:
        self._folder, self._inputs, self._metric = folder, inputs, metric

    def has_fit(self, key: str) -> bool:
        """Whether that configuration need not be fitted. An earlier release kept only its model."""
        return bool(self._fit(key) or Bundle.cached(self._folder.file("models", key), "model"))

    def store_fit(self, key: str, result: Result) -> None:
        """From the worker that made it."""
        meta = {"sparsity": result.outcome.sparsity, "warning": result.outcome.warning}
        Bundle("fit", result.arrays, meta).write(self._folder.file("fits", key))

    def completed(
        self,
        choice: Choice,
        configs: Mapping[str, Config],
        decision: Decision,
        before: Choice | None,
    ) -> Choice:
        """With its estimates, and with the keys of its models in place of those of their fits."""
        roles = [role for role in ("winner", *BASELINES) if role in choice.roles]
        entered = {role: (choice.roles[role], role in choice.models) for role in roles}
        numbers = [trial.number for trial in decision.trials]
        basis = digest(decision.cell, numbers, decision.rule.model_dump(), entered)
        if before and before.basis == basis and self._find_models(before.models, configs):
            unchanged = ("basis", "models", "estimates", "recalls", "warnings")
            return choice.model_copy(update={name: getattr(before, name) for name in unchanged})

        choice = choice.model_copy(update={"basis": basis}, deep=True)
        evaluations = {r: e for r in roles if (e := self._folder.evaluation(choice.roles[r]))}
        scores = {role: evaluation.outcome.score for role, evaluation in evaluations.items()}
        predicts = predicting_role(scores, choice.models)
        contest = self._contest(choice, decision, evaluations)
        for role in dict.fromkeys([*evaluations, *choice.models]):
            material, assessment = Material.of(configs[role], self._inputs), None
            fit = self._fit(choice.models[role]) if role in choice.models else None
            if contest and role in contest.groups:
                luck, fair = contest.luck_of(role, role == predicts)
                assessment = self._assessed(material, fit, contest, role, luck)
                if role == predicts:
                    choice.recalls = [None if np.isnan(r) else float(r) for r in fair.recalls]
            if assessment:
                choice.estimates[role] = assessment.estimate
            if fit:
                if assessment:
                    choice.models[role] = digest(choice.models[role], basis)
                material.model(fit, assessment).save(
                    self._folder.file("models", choice.models[role])
                )
            if fit and fit.warning:
                choice.warnings[f"{role} model"] = fit.warning
        self._find_models(choice.models, configs)
        return choice

    def _assessed(
        self, material: Material, fit: Fit | None, contest: Contest, role: str, luck: Luck
    ) -> Assessment | None:
        if material.splits.trains_on_most:
            counts = material.splits.label_counts
            return Assessment.of(
                contest.chosen[role], contest.questions, luck, counts, self._metric
            )
        # Trials from a few shots say little of a model that has many more labels.
        return material.assessed(fit, luck, self._metric) if fit else None

    def _contest(
        self,
        choice: Choice,
        decision: Decision,
        evaluations: Mapping[str, Evaluation],
    ) -> Contest | None:
        """None where nothing was validated, or an earlier release kept no scores."""
        if decision.trial is None or "winner" not in evaluations:
            return None
        scores = read_held_out(self._folder, decision.cell)
        if (entrants := trials_as_entrants(decision.trials, scores, decision.rule)) is None:
            return None
        groups, chosen = {"winner": entrants}, {"winner": scores[decision.trial][0]}
        for role in (role for role in BASELINES if role in evaluations and role in choice.models):
            if (candidates := evaluations[role].arrays.get(HELD_OUT)) is None:
                return None
            groups[role] = Entrants.of_baseline(BASELINES[role], list(candidates))
            chosen[role] = candidates[0]
        questions = Questions.of(self._inputs.splits(decision.winner))
        return Contest(questions, self._metric, groups, chosen)

    def _fit(self, key: str) -> Fit | None:
        bundle = Bundle.cached(self._folder.file("fits", key), "fit")
        return Fit.from_arrays(bundle.arrays, **bundle.meta) if bundle else None

    def _find_models(self, keys: Mapping[str, str], configs: Mapping[str, Config]) -> bool:
        """Whether all are stored. A model knows where its data is, and the sweep may just have
        found it somewhere else, so each is told."""
        for role, key in keys.items():
            if not (model := Bundle.cached(path := self._folder.file("models", key), "model")):
                return False
            if model.meta["config"] != configs[role].values:
                replace(model, meta=model.meta | {"config": configs[role].values}).write(path)
        return True
