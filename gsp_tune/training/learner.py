"""A configuration's models, one for each split: training, validating and predicting with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import softmax

from gsp_tune.config.trial import Config
from gsp_tune.data.graph import dense
from gsp_tune.data.splits import Splits
from gsp_tune.errors import GspTuneError
from gsp_tune.metrics import validation_scores
from gsp_tune.models.encoder import Encoder, weights_of
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.prototypes import refined
from gsp_tune.models.runtime import CPU, seeded
from gsp_tune.storage import Bundle
from gsp_tune.training.loop import Stack, stacked
from gsp_tune.training.model import Model

CURVE_POINTS = 50
PICTURED_NODES = 20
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


class Learner:
    """Not yet trained. Where the method has presets, `best_preset` chooses the configuration."""

    def __init__(self, config: Config, problem: Problem) -> None:
        self.config, self.problem, self.epoch = config, problem, 0
        self.curves: dict[str, list[float]] = {}
        """`epoch`, and `loss` and `sparsity` at those epochs as means over the splits."""
        self._refined: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        graph, splits, device = problem.cutter.graph, problem.splits, problem.device
        encoder = Encoder.from_bundle(problem.encoder) if problem.encoder else None
        parts = (graph, encoder, problem.projection, splits.n_classes, device)
        first, *_ = self.models = Model.for_splits(len(splits.train), config, *parts)
        if first.views:
            with torch.no_grad():
                fields = fields_for(first, problem.cutter, np.arange(graph.n_items))
                encoded = (first.encoder(f.features @ first.adapter, f.blocks) for f in fields)
                first.views.fit(torch.cat(list(encoded)) if encoder else None)
        cuts = [list(problem.cutter.cuts(own, first.readout, encoder)) for own in splits.train]
        self.stacks = []
        for members in stacked(cuts, first.can_stack, device):
            chunks = zip(*(cuts[split] for split in members), strict=True)
            own = [Field(graph, chunk, encoder, device) for chunk in chunks]
            labels = [torch.tensor(splits.labels[splits.train[s]], device=device) for s in members]
            self.stacks.append(Stack(config, [self.models[s] for s in members], own, labels))

    def train_until(self, epoch: int) -> "Learner":
        """Go on from where training stands. Pausing changes no result."""
        if epochs := range(self.epoch + 1, epoch + 1):
            self._train(epochs)
            self.epoch = epoch
        if self.config.views and self.config.views.refinements:
            self._refine(self.config.views.refinements)
        return self

    def _train(self, epochs: range) -> None:
        marks = {*np.linspace(1, self.config.epochs, CURVE_POINTS).round().tolist(), epochs[-1]}
        losses, sparsities = [], []
        for index, stack in enumerate(self.stacks):
            stack.model.train()
            with seeded(self.config.seed, 3, index, self.epoch):
                for current in epochs:
                    loss = stack.step(current - 1)
                    if current in marks:
                        losses.append(loss)
                        if (sparsity := stack.model.sparsity()) is not None:
                            sparsities.append(sparsity * len(stack.members))
            stack.pause()
        self.curves.setdefault("epoch", []).extend(e for e in epochs if e in marks)
        for name, points in (("loss", losses), ("sparsity", sparsities)):
            if points:
                means = torch.stack(points).view(len(self.stacks), -1).sum(0) / len(self.models)
                self.curves.setdefault(name, []).extend(means.tolist())
        if not np.isfinite(self.curves["loss"]).all():
            raise GspTuneError("Training diverged: the loss is NaN or infinite. Lower lr.")

    @torch.no_grad()
    def _refine(self, rounds: int) -> None:
        """Keeps each split's embeddings, refined head and bias apart from its model."""
        first, cutter, splits = self.models[0], self.problem.cutter, self.problem.splits
        distinct = self.models if first.prompts else [first]  # Else all embed alike.
        fields = fields_for(first, cutter, np.arange(cutter.graph.n_items))
        chunks = [[model.eval()(field) for model in distinct] for field in fields]
        embeddings = [torch.cat(own).cpu().numpy() for own in zip(*chunks, strict=True)]
        self._refined = []
        for split, model in enumerate(self.models):
            z = embeddings[split % len(embeddings)]
            head, bias = (p.cpu().numpy() for p in (model.method.head, model.method.head_bias))
            labels = np.bincount(splits.labels[splits.train[split]]).astype(np.float32)[:, None]
            trust = TRUST_PER_LABEL * labels if self.config.preset is None else PRESET_TRUST
            self._refined.append((z, refined(z, head.T, trust, rounds, bias.T).T, bias))

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        """splits × items × classes."""
        if not self._refined:
            return predict(self.models, self.problem.cutter, items)
        return softmax(np.stack([z[items] @ head + bias for z, head, bias in self._refined]), -1)

    def validate(self) -> dict[str, list[float]]:
        """Accuracy and the problem's metric, each for every split; none without validation."""
        splits = self.problem.splits
        if not splits.can_validate:
            return {}
        items = np.unique(np.concatenate(splits.val))
        pairs = zip(self.probabilities(items).argmax(-1), splits.val, strict=True)
        answers = [row[np.searchsorted(items, val)] for row, val in pairs]
        return validation_scores(self.problem.metric, splits, answers)

    def weights(self, split: int) -> dict[str, np.ndarray]:
        """What the split learned. A frozen adapter and encoder are stored apart, once for all."""
        model = self.models[split]
        frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
        apart = {name for name in frozen if not name.startswith("method.")}
        found = {name: array for name, array in weights_of(model).items() if name not in apart}
        found |= {"method.head": self._refined[split][1].copy()} if self._refined else {}
        return found | (
            {} if self.config.preset is None else {"preset": np.array(self.config.preset)}
        )

    def sparsity(self) -> float | None:
        """The mean over the splits; None for a method without a prompt matrix."""
        shares = [float(s) for model in self.models if (s := model.sparsity()) is not None]
        return round(float(np.mean(shares)), 12) if shares else None

    @torch.no_grad()
    def prompt_arrays(self) -> dict[str, np.ndarray]:
        """`prompts`, splits × features × k, and `added`, what the first adds to a few nodes."""
        prompts = [p for model in self.models if (p := model.prompt_matrix()) is not None]
        if not prompts:
            return {}
        first, features = self.models[0], self.problem.cutter.graph.features[:PICTURED_NODES]
        x = torch.tensor(dense(features), device=self.problem.device)
        x = x if first.in_attributes else x @ first.adapter
        added = (first.method.prompt(x) - x)[:, : first.n_prompted]
        return {"prompts": torch.stack(prompts).cpu().numpy(), "added": added.cpu().numpy()}


def best_preset(config: Config, problem: Problem) -> Config:
    """The configuration under the method's preset that validates best; itself without presets."""
    if config.preset is None or not problem.splits.can_validate:
        return config
    numbers = range(len(config.method_class.presets))
    options = [Config.of(config.values, config.sources, number) for number in numbers]
    if problem.cutter.graph.task == "node":
        options = [own for own in options if not (own.views and "size" in own.views.names)]

    def score(own: Config) -> float:
        return float(np.mean(Learner(own, problem).train_until(0).validate()[problem.metric]))

    return max(options, key=score)


def trained(config: Config, problem: Problem, on_all: bool = False) -> Learner:
    """For all its epochs. `on_all` makes it one split, of every label outside the test set."""
    splits = problem.splits.for_refit() if on_all else problem.splits
    learner = Learner(best_preset(config, problem), replace(problem, splits=splits))
    return learner.train_until(config.epochs)


def fields_for(model: Model, cutter: Cutter, items: np.ndarray) -> Iterator[Field]:
    """Fields of bounded size whose items, one after another, are `items`."""
    for cut in cutter.cuts(items, model.readout, model.encoder):
        yield Field(cutter.graph, [cut], model.encoder, model.adapter.device)


@torch.no_grad()
def predict(models: Sequence[Model], cutter: Cutter, items: np.ndarray) -> np.ndarray:
    """Class probabilities as models × items × classes. Each field is cut once for all models."""
    chunks = [
        torch.stack([m.method.logits(m.eval()(field)).softmax(-1) for m in models])
        for field in fields_for(models[0], cutter, items)
    ]
    probabilities = torch.cat(chunks, 1).cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise GspTuneError("Training diverged: the predictions are NaN. Lower lr.")
    return probabilities
