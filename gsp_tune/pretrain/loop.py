"""The pre-training loop."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch

from gsp_tune.config.keys import built
from gsp_tune.config.registry import OBJECTIVES
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import Architecture, Encoder
from gsp_tune.models.optimizer import Optimizer
from gsp_tune.models.runtime import CPU, seeded
from gsp_tune.pretrain.batches import Batches
from gsp_tune.storage import Bundle


def untrained_encoder(architecture: Architecture, seed: int) -> Encoder:
    """The encoder that pre-training with this seed starts from."""
    with seeded(seed):
        return Encoder(architecture)


def pretrain(
    config: Config,
    graph: Graph,
    projection: np.ndarray,
    device: torch.device = CPU,
    on_epoch: Callable[[list[float]], None] = lambda losses: None,
) -> Bundle:
    """Train an encoder on `graph`, whose features reach it through the frozen `projection`."""
    started = time.time()
    settings, architecture = config.pretraining, Architecture.of(config)
    assert settings is not None and config.origin.objective is not None
    kind = OBJECTIVES.resolve(config.origin.objective, config.sources)
    encoder = untrained_encoder(architecture, config.seed).to(device)
    x = torch.tensor(graph.features @ projection, device=device)
    losses = []
    with seeded(config.seed, 1):
        objective = kind(built(kind.Options, config.own, "pretrain."), architecture).to(device)
        parameters = [*encoder.parameters(), *objective.parameters()]
        optimizer = Optimizer(parameters, "adam", settings.lr, settings.weight_decay)
        batches = Batches(graph, x, architecture, objective.pooled, config.seed)
        for epoch in range(1, settings.epochs + 1):
            steps = []
            for batch in batches:
                loss = objective.loss(encoder, batch)
                optimizer.step(loss)
                steps.append(loss.detach())
            losses.append(torch.stack(steps).mean().item())
            if not math.isfinite(losses[-1]):
                raise GspTuneError(f"Pre-training diverged at epoch {epoch}. Lower pretrain.lr.")
            on_epoch(losses)
    return encoder.bundle(losses=losses, started=started, ended=time.time())
