"""A cell's end: its winner and controls on the sealed test set, and its fitted models.

Workers return predictions. Only this module, on the driver, compares them with test labels.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gsp_tune.config import Config
from gsp_tune.methods.learner import validation_scores
from gsp_tune.search.controls import controls_of
from gsp_tune.search.folder import SweepFolder
from gsp_tune.search.inputs import Inputs
from gsp_tune.search.jobs import Jobs
from gsp_tune.search.outcome import Outcome
from gsp_tune.search.runner import Task
from gsp_tune.search.space import Space
from gsp_tune.search.trainables import Result
from gsp_tune.storage import Bundle, digest

Waiter = Callable[[str], None]
"""Called with the error, which is empty after a success."""


class Finals:
    """Files are named after their configuration, so equal roles, in any cell and any run of the
    sweep, are computed once."""

    def __init__(self, folder: SweepFolder, inputs: Inputs, space: Space) -> None:
        self._folder, self._inputs = folder, inputs
        self._settings, self._shown = space.settings, space.shown
        self._waiting: dict[tuple[str, str, bool], list[Waiter]] = {}

    def conclude(
        self, winner: Config, trial: int | None, on_end: Callable[[dict[str, Any]], None]
    ) -> list[Callable[[Jobs], Task]]:
        """The tasks still needed. After the last, `on_end` gets the cell's selection entry."""
        roles = {"winner": winner} | controls_of(winner, self._settings.controls)
        kept = ("winner", "propagate") if self._settings.checkpoints else ()
        entry: dict[str, Any] = {"trial": trial, "config": winner.values}
        entry |= {"roles": {}, "models": {}, "errors": {}}
        wanted = [("roles", role) for role in roles] + [("models", r) for r in roles if r in kept]
        left = set(wanted)

        def ended(part: str, role: str, error: str) -> None:
            if error:
                entry["errors"][role if part == "roles" else f"{role} model"] = error
            else:
                entry[part][role] = self._key(roles[role])
            left.remove((part, role))
            if not left:
                entry["roles"] = {r: entry["roles"][r] for r in roles if r in entry["roles"]}
                if "majority" in self._settings.controls:
                    entry["roles"]["majority"] = self._majority(winner)
                on_end(entry)

        return [
            task
            for part, role in wanted
            for task in self._require(part, role, roles[role], partial(ended, part, role))
        ]

    def _require(
        self, part: str, role: str, config: Config, waiter: Waiter
    ) -> Iterator[Callable[[Jobs], Task]]:
        key = self._key(config)
        weights = role == "winner" and self._settings.checkpoints
        if self._is_stored(part, key, weights):
            if part == "models":
                self._follow_files(key, config)
            waiter("")
            return
        if (part, key, weights) not in self._waiting:
            kind: Any = "refit" if part == "models" else "evaluate"
            on_end = partial(self._store, part, config, weights)
            yield lambda jobs: Task(jobs.final(kind, config, weights), on_end)
        self._waiting.setdefault((part, key, weights), []).append(waiter)

    def _is_stored(self, part: str, key: str, weights: bool) -> bool:
        if part == "models":
            return Bundle.cached(self._folder.model_path(key), "model") is not None
        stored = Bundle.cached(self._folder.evaluation_path(key), "evaluation")
        return stored is not None and (not weights or bool(stored.under("split0.")))

    def _store(self, part: str, config: Config, weights: bool, result: Result) -> None:
        key, outcome = self._key(config), result.outcome
        if not outcome.error and part == "models":
            model = self._inputs.fitted_model(config, result.arrays, outcome.sparsity)
            model.save(self._folder.model_path(key))
        elif not outcome.error and not self._is_stored(part, key, weights):
            self._write_evaluation(key, config, config.values, result)
        for waiter in self._waiting.pop((part, key, weights)):
            waiter(outcome.error)

    def _majority(self, winner: Config) -> str:
        splits = self._inputs.splits(winner)
        values = {key: winner.values[key] for key in ("dataset", "shots", "splits", "seed")}
        values["method"] = "majority"
        key = digest(self._shown(values))
        if not self._is_stored("roles", key, weights=False):
            commonest = np.bincount(splits.labels[splits.pool]).argmax()
            metric = self._settings.search.metric
            answers = [np.full_like(items, commonest) for items in splits.val]
            scores = validation_scores(metric, splits, answers) if splits.can_validate else {}
            shape = (len(splits.train), len(splits.test))
            arrays = {"predictions": np.full(shape, commonest, np.int32)} if shape[1] else {}
            self._write_evaluation(key, winner, values, Result(Outcome.of(scores, metric), arrays))
        return key

    def _write_evaluation(
        self, key: str, config: Config, values: dict[str, Any], result: Result
    ) -> None:
        labels = self._inputs.dataset(config.dataset).labels[self._inputs.splits(config).test]
        meta = {
            "values": self._shown(values),
            "outcome": vars(result.outcome),
            "encoder": self._inputs.encoder_key(config) if "adapter" in values else "",
            "ended": time.time(),
        }
        arrays = result.arrays | {"test_labels": labels.astype(np.int32)}
        Bundle("evaluation", arrays, meta).write(self._folder.evaluation_path(key))

    def _key(self, config: Config) -> str:
        return digest(self._shown(config.values))

    def _follow_files(self, key: str, config: Config) -> None:
        """A model knows where its data is, and the sweep has just found it somewhere else."""
        model = Bundle.read(path := self._folder.model_path(key), "model")
        if model.meta["config"] != config.values:
            replace(model, meta=model.meta | {"config": config.values}).write(path)
