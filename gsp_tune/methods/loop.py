"""The one training loop: every method with an encoder, on node and graph tasks alike."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from gsp_tune.config import Config
from gsp_tune.data.graph import UNLABELLED, dense
from gsp_tune.data.receptive import Cut
from gsp_tune.errors import GspTuneError
from gsp_tune.methods.learner import Learner, Problem
from gsp_tune.methods.model import Model, stack, unstack, views_of
from gsp_tune.methods.prototypes import class_means
from gsp_tune.models.encoder import Encoder, weights_of
from gsp_tune.models.field import Field, Reader
from gsp_tune.models.optimizer import Optimizer
from gsp_tune.models.runtime import seeded

CURVE_POINTS = 50
PICTURED_NODES = 20
# Splits train as one batch while its padded rows stay below this. Past it, on CPU, padding and
# cache misses cost more than the calls saved; on a GPU the limit only bounds memory.
STACK_ROWS = {"cpu": 2048, "cuda": 500_000}
# With more chunks than this, their activations are computed twice instead of kept.
CHUNKS_KEPT = 16


class _Group:
    """Splits that take their steps together."""

    def __init__(
        self, config: Config, models: Sequence[Model], fields: list[Field], labels: list[Tensor]
    ) -> None:
        self.model, self.fields, self.members = stack(models), fields, models
        self.labels = pad_sequence(labels, True, UNLABELLED) if len(labels) > 1 else labels[0]
        with torch.no_grad():
            method, z = self.model.method, self.embed()
            if config.head == "prototypes":
                means = class_means(z, self.labels, method.sizes.classes)
                method.head.copy_(F.normalize(means, dim=-1).mT)
            method.before_training(z, self.labels)
        unstack(self.model, models)
        self.optimizer = Optimizer(
            self.model.parameters(), config.optimizer, config.lr, config.weight_decay
        )

    def embed(self) -> Tensor:
        if len(self.fields) == 1:
            return self.model(self.fields[0])
        if len(self.fields) <= CHUNKS_KEPT or not torch.is_grad_enabled():
            return torch.cat([self.model(field) for field in self.fields])
        return torch.cat([checkpoint(self.model, f, use_reentrant=False) for f in self.fields])

    def step(self, epoch: int) -> Tensor:
        """Returns the splits' summed loss. Nothing here waits for the device."""
        method = self.model.method
        loss = method.loss(self.embed(), self.labels).sum()
        self.optimizer.step(loss, method.resting(epoch))
        with torch.no_grad():
            method.after_step()
        return loss.detach()


class GradientLearner(Learner):
    def __init__(self, config: Config, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.encoder is not None
        self.config, self.epoch = config, 0
        graph, splits, device = problem.reader.graph, problem.splits, problem.device
        encoder = Encoder.from_bundle(problem.encoder)
        architecture = encoder.architecture
        shared = (splits.n_classes, problem.projection)
        views = views_of(config, graph, encoder, *shared, device)
        self.models = [
            Model.for_split(split, config, encoder, graph.n_features, *shared, views).to(device)
            for split in range(len(splits.train))
        ]

        readout = readout_of(config)
        if views:
            views.fit(self._unprompted() if "encoded" in views.names else None)
        cuts = [list(problem.reader.cuts(own, readout, architecture)) for own in splits.train]
        self.groups = []
        for members in _grouped(cuts, self.models[0].can_stack, STACK_ROWS[device.type]):
            chunks = zip(*(cuts[split] for split in members), strict=True)
            fields = [Field(graph, chunk, architecture, device) for chunk in chunks]
            labels = [torch.tensor(splits.labels[splits.train[s]], device=device) for s in members]
            self.groups.append(_Group(config, [self.models[s] for s in members], fields, labels))

    @torch.no_grad()
    def _unprompted(self) -> Tensor:
        """The encoder's output for every item."""
        model, reader = self.models[0], self.problem.reader
        fields = fields_for(model, reader, np.arange(reader.graph.n_items), readout_of(self.config))
        return torch.cat([model.encoder(f.features @ model.adapter, f.blocks) for f in fields])

    def train_until(self, epoch: int) -> None:
        last = self.config.epochs
        marks = set(np.linspace(1, last, CURVE_POINTS).round().astype(int).tolist()) | {epoch}
        epochs = range(self.epoch + 1, epoch + 1)
        if not epochs:
            return
        losses, sparsities = [], []
        for index, group in enumerate(self.groups):
            group.model.train()
            with seeded(self.config.seed, 3, index, self.epoch):
                for current in epochs:
                    loss = group.step(current - 1)
                    if current in marks:
                        losses.append(loss)
                        if (sparsity := group.model.sparsity()) is not None:
                            sparsities.append(sparsity * len(group.members))
            with torch.no_grad():
                group.model.method.after_training(group.embed(), group.labels)
            unstack(group.model, group.members)
        self.epoch = epoch
        self.curves.setdefault("epoch", []).extend(e for e in epochs if e in marks)
        for name, points in (("loss", losses), ("sparsity", sparsities)):
            if points:
                means = torch.stack(points).view(len(self.groups), -1).sum(0) / len(self.models)
                self.curves.setdefault(name, []).extend(means.tolist())
        if not np.isfinite(self.curves["loss"]).all():
            raise GspTuneError("Training diverged: the loss is NaN or infinite. Lower lr.")

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        return predict(self.models, self.problem.reader, items, readout_of(self.config))

    def weights(self, split: int) -> dict[str, np.ndarray]:
        model = self.models[split]
        frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
        # A frozen adapter and encoder are stored apart, once for all splits.
        apart = {name for name in frozen if not name.startswith("method.")}
        return {name: array for name, array in weights_of(model).items() if name not in apart}

    def sparsity(self) -> float | None:
        shares = [float(s) for model in self.models if (s := model.sparsity()) is not None]
        return round(float(np.mean(shares)), 12) if shares else None

    @torch.no_grad()
    def prompt_arrays(self) -> dict[str, np.ndarray]:
        prompts = [p for model in self.models if (p := model.prompt_matrix()) is not None]
        if not prompts:
            return {}
        first, features = self.models[0], self.problem.reader.graph.features[:PICTURED_NODES]
        x = torch.tensor(dense(features), device=self.problem.device)
        x = x if first.in_attributes else x @ first.adapter
        added = (first.method.prompt(x) - x)[:, : first.n_prompted]
        return {"prompts": torch.stack(prompts).cpu().numpy(), "added": added.cpu().numpy()}


def readout_of(config: Config) -> str:
    return config.method_class.readout or config.readout


def fields_for(model: Model, reader: Reader, items: np.ndarray, readout: str) -> Iterator[Field]:
    architecture = model.encoder.architecture
    for cut in reader.cuts(items, readout, architecture):
        yield Field(reader.graph, [cut], architecture, model.adapter.device)


@torch.no_grad()
def predict(models: Sequence[Model], reader: Reader, items: np.ndarray, readout: str) -> np.ndarray:
    """Class probabilities as models × items × classes. Each chunk is cut once for all models."""
    chunks = [
        torch.stack([m.method.logits(m.eval()(field)).softmax(-1) for m in models])
        for field in fields_for(models[0], reader, items, readout)
    ]
    probabilities = torch.cat(chunks, 1).cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise GspTuneError("Training diverged: the predictions are NaN. Lower lr.")
    return probabilities


def _grouped(cuts: list[list[Cut]], stackable: bool, most_rows: int) -> list[list[int]]:
    """Splits in groups of similar size, so that little of a stack is padding."""
    if not stackable or any(len(chunks) > 1 for chunks in cuts):
        return [[split] for split in range(len(cuts))]
    rows = [chunks[0].blocks[0][0].shape[0] for chunks in cuts]
    groups: list[list[int]] = []
    for split in np.argsort(rows, kind="stable").tolist():
        if groups and (len(groups[-1]) + 1) * rows[split] <= most_rows:
            groups[-1].append(split)
        else:
            groups.append([split])
    return groups
