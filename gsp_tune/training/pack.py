"""Trials that differ only in numbers, trained and validated as one batch. One alone is a pack."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from gsp_tune.config.trial import Config
from gsp_tune.data.splits import Splits
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.prototypes import refined
from gsp_tune.models.runtime import CPU, seeded
from gsp_tune.storage import Bundle
from gsp_tune.training.calibration import HeldOut
from gsp_tune.training.heads import NOT_CONVERGED
from gsp_tune.training.loop import STACK_ROWS, Stack, stacked
from gsp_tune.training.model import Model
from gsp_tune.training.spreading import spread, training_labels

CURVE_POINTS = 50
# In a refinement, what a label counts for against its class's unlabelled items, which count 1
# together. With many labels the trained head so stays nearly as it is. A preset trains none.
TRUST_PER_LABEL, PRESET_TRUST = 0.25, 0.5


@dataclass(frozen=True)
class Problem:
    """All that training needs beside a configuration. It holds no test label."""

    cutter: Cutter
    splits: Splits
    encoder: Bundle | None = None
    projection: np.ndarray | None = None
    device: torch.device = CPU
    metric: str = "accuracy"


class Pack:
    """Not yet trained. Its members, the `configs`, differ at most in `packing.NUMBERS`."""

    def __init__(self, configs: Sequence[Config], problem: Problem) -> None:
        self.configs, self.config, self.problem, self.epoch = configs, configs[0], problem, 0
        self.errors: dict[int, str] = {}
        """By member, for those that have diverged. They do not touch the others."""
        self.passed_over: list[np.ndarray] = []
        """The kept scores of the presets that validation chose this configuration over."""
        self._held_out: dict[bool, list[HeldOut]] = {}
        self._points: dict[int, dict[str, Tensor]] = {}
        self._refined: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        graph, splits, device = problem.cutter.graph, problem.splits, problem.device
        encoder = (
            Encoder.from_bundle(problem.encoder, self.config.sources) if problem.encoder else None
        )
        parts = (graph, encoder, problem.projection, splits.n_classes, device)
        first, *_ = self.models = Model.for_splits(len(splits.train), self.config, *parts)
        """One for each split. With several members, its parameters have a leading axis of them."""
        if first.views:
            with torch.no_grad():
                fields = fields_for(first, problem.cutter, np.arange(graph.n_items))
                encoded = (first.encoder(f.features @ first.adapter, f.blocks) for f in fields)
                first.views.fit(torch.cat(list(encoded)) if encoder else None)
        rows = STACK_ROWS["cuda"] if device.type == "cuda" else None
        cuts = [
            list(problem.cutter.cuts(t, first.readout, first.encoder, rows)) for t in splits.train
        ]
        self.stacks = []
        for members in stacked(cuts, first.can_stack, device):
            chunks = zip(*(cuts[split] for split in members), strict=True)
            own = [Field(graph, chunk, encoder, device, len(configs)) for chunk in chunks]
            labels = [torch.tensor(splits.labels[splits.train[s]], device=device) for s in members]
            self.stacks.append(Stack(configs, [self.models[s] for s in members], own, labels))

    @property
    def warning(self) -> str:
        """Empty unless a solver has not converged."""
        return "" if all(stack.converged for stack in self.stacks) else NOT_CONVERGED

    def train_until(self, epoch: int, on_point: Callable[[], None] = lambda: None) -> Self:
        """Go on from where training stands. Pausing changes no result. `on_point` is called
        whenever the curves have grown."""
        self._held_out.clear()
        if epoch > self.epoch:
            self._train(epoch, on_point)
        if self.config.views and self.config.views.refinements:
            self._refine(self.config.views.refinements)
        return self

    def _train(self, last: int, on_point: Callable[[], None]) -> None:
        marks = np.linspace(1, self.config.epochs, CURVE_POINTS).round().astype(int).tolist()
        # The stacks take turns, so that curves grow as they train. Each has its own random numbers.
        states = []
        for index, stack in enumerate(self.stacks):
            stack.model.train()
            with seeded(self.config.seed, 3, index, self.epoch):
                states.append(torch.get_rng_state())
        with torch.random.fork_rng(devices=[]):
            for mark in sorted({last, *(m for m in marks if self.epoch < m < last)}):
                point = self._points[mark] = {}
                for index, stack in enumerate(self.stacks):
                    torch.set_rng_state(states[index])
                    for _ in range(self.epoch, mark):
                        loss = stack.step()
                    states[index] = torch.get_rng_state()
                    found = {"loss": loss.reshape(stack.copies, -1).sum(1)}
                    if (untouched := stack.model.untouched()) is not None:
                        share = untouched.reshape(stack.copies, -1).double().mean(1)
                        found["sparsity"] = share * len(stack.members)
                    point |= {name: point.get(name, 0) + own for name, own in found.items()}
                self.epoch = mark
                on_point()
        for stack in self.stacks:
            stack.pause()
        losses = torch.stack([point["loss"] for point in self._points.values()])
        self._note_diverged(losses.isfinite().all(0).tolist(), "the loss is NaN or infinite")

    def _note_diverged(self, finite: Sequence[bool], sign: str) -> None:
        for member in (member for member, own in enumerate(finite) if not own):
            self.errors.setdefault(member, f"Training diverged: {sign}. Lower lr.")
        if len(self.errors) == len(self.configs) == 1:
            raise GspTuneError(self.errors[0])

    def all_curves(self) -> list[dict[str, list[float]]]:
        """For each member: `epoch`, and `loss` and `sparsity` there as means over the splits."""
        points = list(self._points.values())
        found: list[dict[str, list[float]]] = []
        means = {
            name: (torch.stack([p[name] for p in points], 1) / len(self.models)).tolist()
            for name in (points[0] if points else ())
        }
        for member in range(len(self.configs)):
            own = {name: curves[member] for name, curves in means.items()}
            found.append({"epoch": list(self._points), **own} if own else {})
        return found

    @torch.no_grad()
    def _refine(self, rounds: int) -> None:
        """Keeps each split's embeddings, refined heads and biases, by member, off its model."""
        first, cutter, splits = self.models[0], self.problem.cutter, self.problem.splits
        distinct = self.models if first.prompts else [first]  # Else all embed alike.
        fields = fields_for(first, cutter, np.arange(cutter.graph.n_items), len(self.configs))
        chunks = [[model.eval()(field) for model in distinct] for field in fields]
        embeddings = [self._by_member(torch.cat(own, -2)) for own in zip(*chunks, strict=True)]
        self._refined = []
        for split, model in enumerate(self.models):
            z = embeddings[split % len(embeddings)]
            heads, biases = map(self._by_member, (model.method.head, model.method.head_bias))
            labels = np.bincount(splits.labels[splits.train[split]]).astype(np.float32)[:, None]
            trust = TRUST_PER_LABEL * labels if self.config.preset is None else PRESET_TRUST
            members = zip(z, heads, biases, strict=True)
            with np.errstate(all="ignore"):  # A member that has diverged is NaN throughout.
                new = [refined(own, w.T, trust, rounds, b.T).T for own, w, b in members]
            self._refined.append((z, np.stack(new), biases))

    def _by_member(self, matrices: Tensor) -> np.ndarray:
        return matrices.detach().expand(len(self.configs), -1, -1).cpu().numpy()

    def all_probabilities(self, items: np.ndarray, labelled: bool = True) -> np.ndarray:
        """members × splits × items × classes, not yet calibrated. Unless `labelled`, no label
        spreads."""
        views, graph, splits = self.config.views, self.problem.cutter.graph, self.problem.splits
        if not (views and views.diffusion):
            return self._of_head(items)
        seeds = [training_labels(splits, split) for split in range(len(splits.train) * labelled)]
        members = self._of_head(np.arange(graph.n_items))
        with np.errstate(all="ignore"):
            return np.stack([spread(own, seeds, graph, views)[:, items] for own in members])

    def _of_head(self, items: np.ndarray) -> np.ndarray:
        if self._refined:
            with np.errstate(all="ignore"):
                found = softmax(np.stack([z[:, items] @ w + b for z, w, b in self._refined], 1), -1)
        else:
            found = scores(self.models, self.problem.cutter, items, len(self.configs))
        self._note_diverged(np.isfinite(found).all((1, 2, 3)).tolist(), "the predictions are NaN")
        return found

    def held_out(self, labelled: bool = True) -> list[HeldOut]:
        """Each member's predictions for the validation items. Empty if there are none."""
        splits = self.problem.splits
        if not len(items := np.unique(np.concatenate(splits.val))):
            return []
        if labelled not in self._held_out:
            places = [np.searchsorted(items, val) for val in splits.val]
            self._held_out[labelled] = [
                HeldOut(splits, [row[own] for row, own in zip(member, places, strict=True)])
                for member in self.all_probabilities(items, labelled)
            ]
        return self._held_out[labelled]

    def untouched(self) -> np.ndarray | None:
        """members × splits × features: what each prompt leaves as it is. None without a matrix."""
        masks = [mask for model in self.models if (mask := model.untouched()) is not None]
        by_member = [mask.reshape(len(self.configs), -1) for mask in masks]
        return torch.stack(by_member, 1).cpu().numpy() if masks else None


def fields_for(model: Model, cutter: Cutter, items: np.ndarray, copies: int = 1) -> Iterator[Field]:
    """Fields of bounded size whose items, one after another, are `items`."""
    for cut in cutter.cuts(items, model.readout, model.encoder):
        yield Field(cutter.graph, [cut], model.encoder, model.adapter.device, copies)


@torch.no_grad()
def scores(models: Sequence[Model], cutter: Cutter, items: np.ndarray, copies: int) -> np.ndarray:
    """Class probabilities as copies × models × items × classes. A field is cut once for all."""
    chunks = [
        torch.stack([m.method.logits(m.eval()(field)).softmax(-1) for m in models], -3)
        for field in fields_for(models[0], cutter, items, copies)
    ]
    return torch.cat(chunks, -2).expand(copies, -1, -1, -1).cpu().numpy()
