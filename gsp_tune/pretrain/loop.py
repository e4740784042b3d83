"""The pre-training loop."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import torch

from gsp_tune.config.keys import built
from gsp_tune.config.registry import OBJECTIVES
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import UNLABELLED, Graph
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import CLASSIFIER, Architecture, Encoder
from gsp_tune.models.optimizer import Optimizer
from gsp_tune.models.runtime import CPU, moved, seeded
from gsp_tune.pretrain.batches import Batch, Batches
from gsp_tune.pretrain.supervised import SourceLabels
from gsp_tune.storage import Bundle, prefixed


def untrained_encoder(architecture: Architecture, seed: int) -> Encoder:
    """Returns the encoder that pre-training with this seed starts from."""
    with seeded(seed):
        return Encoder(architecture)


def pretrain(
    config: Config,
    graph: Graph | tuple[Graph, ...],
    projection: np.ndarray | tuple[np.ndarray, ...],
    device: torch.device = CPU,
    on_epoch: Callable[[list[float]], None] = lambda losses: None,
    labels: SourceLabels | None = None,
) -> Bundle:
    """Trains an encoder on `graph`, whose features reach it through the frozen `projection`.

    Several graphs have a projection each, and take turns, batch by batch. `labels` are for
    the objective `supervised`.
    """
    started = time.time()
    settings, architecture = config.pretraining, Architecture.of(config)
    assert settings is not None and config.origin.objective is not None
    objective_class = OBJECTIVES.resolve(config.origin.objective, config.sources)
    encoder = moved(untrained_encoder(architecture, config.seed), device)
    sources: Iterable[tuple[Graph, Any]] = (
        [(graph, projection)] if isinstance(graph, Graph) else zip(graph, projection, strict=True)
    )
    projected = [
        (source, torch.tensor(source.features @ axes, device=device)) for source, axes in sources
    ]
    losses = []
    with seeded(config.seed, 1):
        options = built(objective_class.Options, config.own, "pretrain.")
        sizes = (architecture, len(labels.classes)) if labels else (architecture,)
        objective = moved(objective_class(options, *sizes), device)
        parameters = [*encoder.parameters(), *objective.parameters()]
        optimizer = Optimizer(parameters, "adam", settings.lr, settings.weight_decay)

        def batches_with(by_graph: Sequence[np.ndarray | None]) -> list[Batches]:
            # Each graph has its own stream of random numbers, far from that of any other seed.
            return [
                Batches(source, x, architecture, objective.pooled, config.seed + (place << 32), y)
                for place, ((source, x), y) in enumerate(zip(projected, by_graph, strict=True))
                if y is None or (y != UNLABELLED).any()
            ]

        trained_on, held_out = labels.divided(config.seed) if labels else ((), ())
        batches = batches_with(trained_on if labels else [None for _ in projected])
        for epoch in range(1, settings.epochs + 1):
            batch_losses = []
            for batch in _taking_turns(batches, settings.batches):
                loss = objective.loss(encoder, batch)
                optimizer.step(loss)
                batch_losses.append(loss.detach())
            losses.append(torch.stack(batch_losses).mean().item())
            if not math.isfinite(losses[-1]):
                raise GspTuneError(f"Pre-training diverged at epoch {epoch}. Lower pretrain.lr.")
            on_epoch(losses)
    bundle = encoder.bundle(losses=losses, started=started, ended=time.time())
    if labels:
        arrays, figures = objective.classifier(encoder, list(chain(*batches_with(held_out))))
        bundle.arrays.update(prefixed(CLASSIFIER, arrays))
        bundle.meta["classifier"] = {"classes": labels.classes, **figures}
    return bundle


def _taking_turns(sources: list[Batches], most: int | None) -> Iterator[Batch]:
    """Yields a batch of each source in turn, until the longest has run out or given `most`."""
    return filter(None, chain.from_iterable(islice(zip_longest(*sources), most)))
