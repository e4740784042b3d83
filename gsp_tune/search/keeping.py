"""A cell's fitted models, each stored with the figure to expect of it.

A fit depends only on its configuration, and is kept under `fits/`. Its estimate and calibration
also depend on what it was chosen among, so a model is made from it anew when that changes.
"""

from collections.abc import Mapping, Sequence

from gsp_tune.cluster.messages import HELD_OUT, Result
from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.trial import Config
from gsp_tune.inference.assessment import Assessment
from gsp_tune.inference.fitting import Material
from gsp_tune.inference.luck import Entrants, Luck, Questions
from gsp_tune.inference.stored import members_of
from gsp_tune.record.documents import ENSEMBLE, Choice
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
    """Stores the fits in one sweep's folder, and makes models of them."""

    def __init__(self, folder: SweepFolder, inputs: Inputs, metric: str) -> None:
        self._folder, self._inputs, self._metric = folder, inputs, metric

    def has_fit(self, key: str) -> bool:
        """Whether that configuration is fitted already. An earlier release kept only its model."""
        return bool(self.fit(key) or Bundle.cached(self._folder.file("models", key), "model"))

    def store_fit(self, key: str, result: Result) -> None:
        """Stores the fit that a worker has returned."""
        meta = {"sparsity": result.outcome.sparsity, "warning": result.outcome.warning}
        Bundle("fit", result.arrays, meta).write(self._folder.file("fits", key))

    def completed(
        self,
        choice: Choice,
        configs: Mapping[str, Config],
        decision: Decision,
        before: Choice | None,
    ) -> Choice:
        """Saves the cell's models, and returns the choice with their estimates.

        The `models` of the given choice are the keys of fits. Those of the returned one are the
        keys of models. `before` is the choice of an earlier run, whose models may still hold.
        """
        roles = [role for role in ("winner", *BASELINES) if role in choice.roles]
        basis = _basis_of(choice, roles, decision)
        if before and ENSEMBLE in before.roles:
            before = None  # Some of what it says is of its ensemble, which may not stay.
        if before and before.basis == basis and self._find_models(before.models, configs):
            unchanged = ("basis", "models", "estimates", "recalls", "confusion", "warnings")
            return choice.model_copy(update={name: getattr(before, name) for name in unchanged})

        choice = choice.model_copy(update={"basis": basis}, deep=True)
        evaluations = self._evaluations(choice, roles)
        scores = {role: evaluation.outcome.score for role, evaluation in evaluations.items()}
        predictor = predicting_role(scores, choice.models)
        contest = self._contest(choice, decision, evaluations)
        for role in dict.fromkeys([*evaluations, *choice.models]):
            self._complete_role(choice, role, configs[role], contest, predicts=role == predictor)
        self._find_models(choice.models, configs)
        return choice

    def _evaluations(self, choice: Choice, roles: list[str]) -> dict[str, Evaluation]:
        stored = {role: self._folder.evaluation(choice.roles[role]) for role in roles}
        return {role: evaluation for role, evaluation in stored.items() if evaluation}

    def _complete_role(
        self, choice: Choice, role: str, config: Config, contest: Contest | None, predicts: bool
    ) -> None:
        """Assesses one role, saves its model if it has a fit, and enters both in `choice`."""
        material = Material.of(config, self._inputs)
        fit = self.fit(choice.models[role]) if role in choice.models else None
        assessment = None
        if contest and role in contest.groups:
            luck, fair = contest.luck_of(role, predicts)
            assessment = self._assessed(material, fit, contest, role, luck)
            if predicts:
                choice.note_answers(fair.recalls, fair.confusion)
        if assessment:
            choice.estimates[role] = assessment.estimate
        if not fit:
            return
        if assessment:
            # The model holds its assessment, so its key depends on what it was chosen among.
            choice.models[role] = digest(choice.models[role], choice.basis)
        material.model(fit, assessment).save(self._folder.file("models", choice.models[role]))
        if fit.warning:
            choice.warnings[f"{role} model"] = fit.warning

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
        """Gathers the held-out scores of all that the cell chose among.

        Returns None where nothing was validated, or an earlier release kept no scores.
        """
        if decision.trial is None or "winner" not in evaluations:
            return None
        scores = read_held_out(self._folder, decision.cell)
        if (entrants := trials_as_entrants(decision.trials, scores, decision.rule)) is None:
            return None
        groups, chosen = {"winner": entrants}, {"winner": scores[decision.trial][0]}
        for role in BASELINES:
            if role not in evaluations or role not in choice.models:
                continue
            if (candidates := evaluations[role].arrays.get(HELD_OUT)) is None:
                return None
            groups[role] = Entrants.of_baseline(BASELINES[role], list(candidates))
            chosen[role] = candidates[0]
        questions = Questions.of(self._inputs.splits(decision.winner))
        return Contest(questions, self._metric, groups, chosen)

    def fit(self, key: str) -> Fit | None:
        """Returns the stored fit of that configuration, if there is one."""
        bundle = Bundle.cached(self._folder.file("fits", key), "fit")
        return Fit.from_arrays(bundle.arrays, **bundle.meta) if bundle else None

    def _find_models(self, keys: Mapping[str, str], configs: Mapping[str, Config]) -> bool:
        return all(self.find_model(key, [configs[role]]) for role, key in keys.items())

    def find_model(self, key: str, configs: Sequence[Config]) -> bool:
        """Returns whether the model is stored, and updates its configuration or its members'.

        A configuration says where the model's data is, and the data may have moved since.
        """
        path = self._folder.file("models", key)
        if not (model := Bundle.cached(path, "model")):
            return False
        metas = [member.meta for member in members_of(model)]
        if [meta["config"] for meta in metas] != [config.values for config in configs]:
            for meta, config in zip(metas, configs, strict=True):
                meta["config"] = config.values
            model.write(path)
        return True


def _basis_of(choice: Choice, roles: list[str], decision: Decision) -> str:
    """Returns a digest of what the cell's models were chosen among, and by which rule."""
    entered = {role: (choice.roles[role], role in choice.models) for role in roles}
    trial_numbers = [trial.number for trial in decision.trials]
    return digest(decision.cell, trial_numbers, decision.rule.model_dump(), entered)
