"""Trials that differ only in numbers, trained and validated as one batch. One alone is a pack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gsp_tune.config.trial import Config
from gsp_tune.data.splits import Splits
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.runtime import (
    CPU,
    keeping_random_state,
    random_state,
    seeded,
    set_random_state,
)
from gsp_tune.storage import Bundle
from gsp_tune.training.calibration import HeldOut
from gsp_tune.training.knowledge import KnownClasses, start_heads
from gsp_tune.training.loop import STACK_ROWS, Stack, stacked
from gsp_tune.training.model import Model
from gsp_tune.training.scoring import Scorer, fields_for
from gsp_tune.training.spreading import Seeds

CURVE_POINTS = 50


@dataclass(frozen=True)
class Problem:
    """All that training needs beside a configuration. It holds no test label."""

    cutter: Cutter
    splits: Splits
    encoder: Bundle | None = None
    projection: np.ndarray | None = None
    device: torch.device = CPU
    metric: str = "accuracy"
    known: KnownClasses | None = None
    """What a head that reads no label starts from."""


class Pack:
    """Models that are ready to train. Its members, the `configs`, differ only in numbers."""

    def __init__(self, configs: Sequence[Config], problem: Problem) -> None:
        self.configs, self.config, self.problem, self.epoch = configs, configs[0], problem, 0
        self.errors: dict[int, str] = {}
        """By member, for those that have diverged. They do not touch the others."""
        self.passed_over: list[np.ndarray] = []
        """For a baseline, the kept scores of the candidates that validation did not pick."""
        self._held_out: dict[bool, list[HeldOut]] = {}
        self._curve_points: dict[int, dict[str, Tensor]] = {}
        self.models = self._new_models()
        """One for each split. With several members, its parameters have a leading axis of them."""
        self.stacks = self._new_stacks() if len(problem.splits.pool) else []
        self.scorer = Scorer(self.config, self.models, problem.cutter, len(configs))

    def _new_models(self) -> list[Model]:
        config, problem = self.config, self.problem
        graph, splits = problem.cutter.graph, problem.splits
        encoder = Encoder.from_bundle(problem.encoder, config.sources) if problem.encoder else None
        parts = (graph, encoder, problem.projection, splits.n_classes, problem.device)
        models = Model.for_splits(len(splits.train), config, *parts)
        if views := (first := models[0]).views:
            with torch.no_grad():
                fields = fields_for(first, problem.cutter, np.arange(graph.n_items))
                encoded = torch.cat(list(map(first.unprompted, fields))) if encoder else None
                views.fit(encoded)
            if problem.known:
                start_heads(models, problem.known, encoded)
        return models

    def _new_stacks(self) -> list[Stack]:
        cutter, splits, device = self.problem.cutter, self.problem.splits, self.problem.device
        first, copies = self.models[0], len(self.configs)
        most_rows = STACK_ROWS["cuda"] if device.type == "cuda" else None
        cuts = [
            list(cutter.cuts(items, first.readout, first.encoder, most_rows))
            for items in splits.train
        ]
        stacks = []
        for group in stacked(cuts, first.can_stack, device):
            chunks = zip(*(cuts[split] for split in group), strict=True)
            fields = [Field(cutter.graph, chunk, first.encoder, device, copies) for chunk in chunks]
            labels = [torch.tensor(splits.labels[splits.train[s]], device=device) for s in group]
            stacks.append(Stack(self.configs, [self.models[s] for s in group], fields, labels))
        return stacks

    @property
    def warning(self) -> str:
        """What the heads and the card have to tell the user, each once. It is usually empty."""
        warnings = [model.head.warning for model in self.models if model.head]
        warnings += [
            f"The GPU ran each step kernel by kernel, which is slower: {stack.captured.failure}."
            for stack in self.stacks
            if stack.captured and stack.captured.failure
        ]
        return " ".join(dict.fromkeys(filter(None, warnings)))

    def train_until(self, epoch: int, on_point: Callable[[], None] = lambda: None) -> Self:
        """Goes on from where training stands. Pausing changes no result.

        `on_point` is called whenever the curves have grown.
        """
        self._held_out.clear()
        if epoch > self.epoch:
            self._train(epoch, on_point)
        splits = self.problem.splits
        self.scorer = self.scorer.refining([np.bincount(splits.labels[t]) for t in splits.train])
        return self

    def _train(self, last: int, on_point: Callable[[], None]) -> None:
        marks = np.linspace(1, self.config.epochs, CURVE_POINTS).round().astype(int).tolist()
        # The stacks take turns, so that curves grow as they train. Each has its own random numbers.
        random_states = []
        for index, stack in enumerate(self.stacks):
            stack.model.train()
            with seeded(self.config.seed, 3, index, self.epoch):
                random_states.append(random_state())
        with keeping_random_state():
            for mark in sorted({last, *(m for m in marks if self.epoch < m < last)}):
                point = self._curve_points[mark] = {}
                for index, stack in enumerate(self.stacks):
                    set_random_state(random_states[index])
                    for _ in range(self.epoch, mark):
                        loss = stack.step()
                    random_states[index] = random_state()
                    for name, total in stack.totals(loss).items():
                        point[name] = point[name] + total if name in point else total
                self.epoch = mark
                on_point()
        for stack in self.stacks:
            stack.pause()
        losses = torch.stack([point["loss"] for point in self._curve_points.values()])
        self._note_diverged(losses.isfinite().all(0).tolist(), "the loss is NaN or infinite")

    def _note_diverged(self, is_finite: Sequence[bool], symptom: str) -> None:
        for member in range(len(self.configs)):
            if not is_finite[member]:
                self.errors.setdefault(member, f"Training diverged: {symptom}. Lower lr.")
        if len(self.errors) == len(self.configs) == 1:
            raise GspTuneError(self.errors[0])

    def all_curves(self) -> list[dict[str, list[float]]]:
        """Returns each member's `epoch`, and its `loss` and `sparsity` as means over the splits."""
        epochs: list[float] = list(self._curve_points)
        points = list(self._curve_points.values())
        if not points:
            return [{} for _ in self.configs]
        means = {
            name: (torch.stack([point[name] for point in points], 1) / len(self.models)).tolist()
            for name in points[0]
        }
        return [
            {"epoch": epochs, **{name: curves[member] for name, curves in means.items()}}
            for member in range(len(self.configs))
        ]

    def all_probabilities(self, items: np.ndarray, seeded: bool = True) -> np.ndarray:
        """Returns members × splits × items × classes, not yet calibrated.

        Unless they are `seeded`, no label spreads.
        """
        spreads = seeded and self.config.views and self.config.views.spreading
        seeds = Seeds.of_training(self.problem.splits) if spreads else None
        probabilities = self.scorer.probabilities(items, seeds)
        is_finite = np.isfinite(probabilities).all((1, 2, 3))
        self._note_diverged(is_finite.tolist(), "the predictions are NaN")
        return probabilities

    def held_out(self, seeded: bool = True) -> list[HeldOut]:
        """Returns each member's predictions for the validation items, or nothing without any."""
        splits = self.problem.splits
        if not len(items := np.unique(np.concatenate(splits.val))):
            return []
        if seeded not in self._held_out:
            places = [np.searchsorted(items, val) for val in splits.val]
            self._held_out[seeded] = [
                HeldOut(splits, [rows[where] for rows, where in zip(member, places, strict=True)])
                for member in self.all_probabilities(items, seeded)
            ]
        return self._held_out[seeded]

    def untouched(self) -> np.ndarray | None:
        """Returns members × splits × features: what each prompt leaves as it is.

        It is None for a method without a prompt matrix.
        """
        copies = len(self.configs)
        masks = [mask for model in self.models if (mask := model.untouched(copies)) is not None]
        return torch.stack(masks, 1).cpu().numpy() if masks else None
