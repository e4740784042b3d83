"""A cell's end: its winner and controls on the sealed test set, and its fitted models.

Workers return predictions. Only the driver, here, stores them beside the test labels.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import Result
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.keys import Mark
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config
from gsp_tune.config.trial_keys import marked
from gsp_tune.data.splits import Splits
from gsp_tune.metrics import validation_scores
from gsp_tune.record.documents import Choice
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.outcome import Outcome
from gsp_tune.search.controls import controls_of
from gsp_tune.search.decision import Decision
from gsp_tune.search.keeping import ModelKeeper
from gsp_tune.storage import digest, under
from gsp_tune.training.inputs import Inputs


@dataclass(frozen=True)
class _Work:
    """What one job has to store. Roles that ask for equal work share the job."""

    kind: Literal["evaluate", "refit"]
    key: str
    """The digest of the configuration, which names the file."""
    keeps_weights: bool


class Finals:
    """Tests each cell's winner and controls, and refits those that may predict.

    Files are named after their configuration, so equal roles are computed once, in any cell and any
    run of the sweep.
    """

    def __init__(self, folder: SweepFolder, inputs: Inputs, space: Space) -> None:
        self._folder, self._inputs = folder, inputs
        self._settings, self._shown = space.settings, space.shown
        self.keeper = ModelKeeper(folder, inputs, space.settings.search.metric)
        self._waiting: dict[_Work, list[Callable[[str], None]]] = {}
        """For each job in flight, whom to call with its error, which is empty after a success."""

    def conclude(
        self, decision: Decision, before: Choice | None, on_end: Callable[[Choice], None]
    ) -> list[Callable[[Jobs], Task]]:
        """Returns a maker for each task that the cell still needs.

        `on_end` gets the cell's choice after the last task, or at once if all is stored already.
        `before` is the cell's choice in an earlier run of the sweep.
        """
        configs = self._configs_by_role(decision)
        needed = self._work_needed(configs)
        unfinished = set(needed)
        errors: dict[str, str] = {}

        def ended(name: str, error: str) -> None:
            if error:
                errors[name] = error
            unfinished.remove(name)
            if not unfinished:
                choice = self._choice(decision, configs, errors)
                on_end(self.keeper.completed(choice, configs, decision, before))

        tasks: list[Callable[[Jobs], Task]] = []
        for name, (work, config) in needed.items():
            if self._is_stored(work):
                ended(name, "")
                continue
            if work not in self._waiting:
                tasks.append(partial(self._task, work, config))
            self._waiting.setdefault(work, []).append(partial(ended, name))
        return tasks

    def _configs_by_role(self, decision: Decision) -> dict[str, Config]:
        """Returns the winner and its controls. A rival's own winner replaces the ablation."""
        configs = {"winner": decision.winner}
        for role, control in controls_of(decision.winner, self._controls(decision)).items():
            configs[role] = decision.rivals.get(role, control)
        return configs

    def _controls(self, decision: Decision) -> tuple[str, ...]:
        """Every control learns from labels, so without any there is none."""
        return self._settings.controls if len(self._inputs.splits(decision.winner).pool) else ()

    def _roles_with_models(self, configs: dict[str, Config]) -> list[str]:
        if not self._settings.checkpoints:
            return []
        return [role for role in configs if role == "winner" or role in BASELINES]

    def _work_needed(self, configs: dict[str, Config]) -> dict[str, tuple[_Work, Config]]:
        """Returns each evaluation and refit, under the name that an error of it is recorded by."""

        def work_for(kind: Literal["evaluate", "refit"], role: str) -> tuple[_Work, Config]:
            keeps_weights = role == "winner" and self._settings.checkpoints
            return _Work(kind, self.key(configs[role].values), keeps_weights), configs[role]

        needed = {role: work_for("evaluate", role) for role in configs}
        for role in self._roles_with_models(configs):
            needed[f"{role} model"] = work_for("refit", role)
        return needed

    def _choice(
        self, decision: Decision, configs: dict[str, Config], errors: dict[str, str]
    ) -> Choice:
        """Returns the choice that names every evaluation and fit which succeeded."""
        keys = {role: self.key(config.values) for role, config in configs.items()}
        tested = {role: key for role, key in keys.items() if role not in errors}
        if "majority" in self._controls(decision):
            tested["majority"] = self._evaluate_majority(decision.winner)
        refitted = self._roles_with_models(configs)
        return Choice(
            trial=decision.trial,
            config=decision.winner.values,
            roles=tested,
            models={role: keys[role] for role in refitted if f"{role} model" not in errors},
            errors=errors,
            rivals={role: config.values for role, config in decision.rivals.items()},
        )

    def key(self, values: dict[str, Any]) -> str:
        """Returns the name of the files of the configuration with those values."""
        return digest(self._shown(values))

    def _is_stored(self, work: _Work) -> bool:
        if work.kind == "refit":
            return self.keeper.has_fit(work.key)
        evaluation = self._folder.evaluation(work.key)
        if evaluation is None:
            return False
        # It may have been evaluated as a control, whose weights are not kept.
        return not work.keeps_weights or bool(under("split0.", evaluation.arrays))

    def _task(self, work: _Work, config: Config, jobs: Jobs) -> Task:
        def store(results: dict[int, Result]) -> None:
            (result,) = results.values()
            error = result.outcome.error
            if not error and work.kind == "refit":
                self.keeper.store_fit(work.key, result)
            elif not error and not self._is_stored(work):
                encoder = self._inputs.encoder_key(config)
                self.write(work.key, config, config.values, encoder, result)
            for waiter in self._waiting.pop(work):
                waiter(error)

        return Task(jobs.job(work.kind, config, work.keeps_weights), store)

    def _evaluate_majority(self, winner: Config) -> str:
        """Stores the evaluation of always answering the commonest class, and returns its key."""
        # It depends only on the keys that decide the splits, so cells can share it.
        values = keys_of_the_splits(winner) | {"method": "majority"}
        key = self.key(values)
        if self._folder.evaluation(key) is None:
            result = _majority_result(self._inputs.splits(winner), self._settings.search.metric)
            self.write(key, winner, values, encoder="", result=result)
        return key

    def write(
        self, key: str, config: Config, values: dict[str, Any], encoder: str, result: Result
    ) -> None:
        """Stores a result for the splits of `config` as an evaluation, with the test labels."""
        labels = self._inputs.labelled(config).labels[self._inputs.splits(config).test]
        arrays = result.arrays | {"test_labels": labels.astype(np.int32)}
        if "prompts" in arrays and (columns := self._inputs.columns_read(config)) is not None:
            arrays["columns"] = columns
        evaluation = Evaluation(self._shown(values), result.outcome, encoder, time.time(), arrays)
        evaluation.write(self._folder.file("evaluations", key))


def keys_of_the_splits(config: Config) -> dict[str, Any]:
    """Returns those of its values that decide the data and its splits."""
    return {key: config.values[key] for key in marked(Mark.SEALED) if key in config.values}


def _majority_result(splits: Splits, metric: str) -> Result:
    """Returns what a worker would, for a model that always answers the pool's commonest class."""
    commonest = int(np.bincount(splits.labels[splits.pool]).argmax())
    one_hot = np.eye(commonest + 1, dtype=np.float32)[commonest]
    answers = [np.tile(one_hot, (len(items), 1)) for items in splits.val]
    scores = validation_scores(metric, splits, answers) if splits.can_validate else {}
    arrays: dict[str, np.ndarray] = {}
    if len(splits.test):
        shape = (len(splits.train), len(splits.test))
        arrays["predictions"] = np.full(shape, commonest, np.int32)
        if metric == "roc-auc":
            arrays["scores"] = np.tile(one_hot, (*shape, 1))
    return Result(Outcome.of(scores, metric), arrays)
