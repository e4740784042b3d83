"""A cell's end: its winner and controls on the sealed test set, and its fitted models.

Workers return predictions. Only the driver, here, stores them beside the test labels.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import Result
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.keys import Mark
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config
from gsp_tune.config.trial_keys import marked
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


class Finals:
    """Files are named after their configuration, so equal roles, in any cell and any run of the
    sweep, are computed once."""

    def __init__(self, folder: SweepFolder, inputs: Inputs, space: Space) -> None:
        self._folder, self._inputs = folder, inputs
        self._settings, self._shown = space.settings, space.shown
        self._keeper = ModelKeeper(folder, inputs, space.settings.search.metric)
        self._waiting: dict[tuple[str, str, bool], list[Callable[[str], None]]] = {}
        """For each job in flight, whom to call with its error, which is empty after a success."""

    def conclude(
        self, decision: Decision, before: Choice | None, on_end: Callable[[Choice], None]
    ) -> list[Callable[[Jobs], Task]]:
        """The tasks still needed. After the last, `on_end` gets the cell's choice. `before` is its
        choice in an earlier run."""
        winner = decision.winner
        controls = controls_of(winner, self._settings.controls)
        roles = {"winner": winner} | {r: decision.rivals.get(r, c) for r, c in controls.items()}
        keys = {role: digest(self._shown(config.values)) for role, config in roles.items()}
        kept = [r for r in roles if r in ("winner", *BASELINES) and self._settings.checkpoints]
        left = {f"{role} model": ("refit", role) for role in kept}
        left, errors = {role: ("evaluate", role) for role in roles} | left, {}

        def ended(name: str, error: str) -> None:
            errors.update({name: error} if error else {})
            del left[name]
            if left:
                return
            tested = {role: keys[role] for role in roles if role not in errors}
            if "majority" in self._settings.controls:
                tested["majority"] = self._majority(winner)
            choice = Choice(
                trial=decision.trial,
                config=winner.values,
                roles=tested,
                models={role: keys[role] for role in kept if f"{role} model" not in errors},
                errors=errors,
                rivals={role: config.values for role, config in decision.rivals.items()},
            )
            on_end(self._keeper.completed(choice, roles, decision, before))

        tasks: list[Callable[[Jobs], Task]] = []
        for name, (kind, role) in list(left.items()):
            job = (kind, keys[role], role == "winner" and self._settings.checkpoints)
            if self._is_stored(*job):
                ended(name, "")
                continue
            if job not in self._waiting:
                tasks.append(partial(self._task, *job, roles[role]))
            self._waiting.setdefault(job, []).append(partial(ended, name))
        return tasks

    def _is_stored(self, kind: str, key: str, weights: bool) -> bool:
        if kind == "refit":
            return self._keeper.has_fit(key)
        stored = self._folder.evaluation(key)
        return stored is not None and (not weights or bool(under("split0.", stored.arrays)))

    def _task(self, kind: Any, key: str, weights: bool, config: Config, jobs: Jobs) -> Task:
        def store(results: dict[int, Result]) -> None:
            (result,) = results.values()
            error = result.outcome.error
            if not error and kind == "refit":
                self._keeper.store_fit(key, result)
            elif not error and not self._is_stored(kind, key, weights):
                self._write(key, config, config.values, self._inputs.encoder_key(config), result)
            for waiter in self._waiting.pop((kind, key, weights)):
                waiter(error)

        return Task(jobs.job(kind, config, weights), store)

    def _majority(self, winner: Config) -> str:
        splits, metric = self._inputs.splits(winner), self._settings.search.metric
        values = {key: winner.values[key] for key in marked(Mark.SEALED) if key in winner.values}
        key = digest(self._shown(values := values | {"method": "majority"}))
        if self._folder.evaluation(key) is None:
            commonest = int(np.bincount(splits.labels[splits.pool]).argmax())
            certain = np.eye(commonest + 1, dtype=np.float32)[commonest]
            answers = [np.tile(certain, (len(items), 1)) for items in splits.val]
            scores = validation_scores(metric, splits, answers) if splits.can_validate else {}
            shape = (len(splits.train), len(splits.test))
            arrays = {"predictions": np.full(shape, commonest, np.int32)} if shape[1] else {}
            if arrays and metric == "roc-auc":
                arrays["scores"] = np.tile(certain, (*shape, 1))
            self._write(key, winner, values, "", Result(Outcome.of(scores, metric), arrays))
        return key

    def _write(
        self, key: str, config: Config, values: dict[str, Any], encoder: str, result: Result
    ) -> None:
        labels = self._inputs.labelled(config).labels[self._inputs.splits(config).test]
        arrays = result.arrays | {"test_labels": labels.astype(np.int32)}
        evaluation = Evaluation(self._shown(values), result.outcome, encoder, time.time(), arrays)
        evaluation.write(self._folder.file("evaluations", key))
