"""The ordinary way: PyG's layers on the whole graph, one split after another."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import to_torch_csr_tensor

from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.methods.sparsity import L1, L21
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture
from gsp_tune.training.learner import Problem

Step = Callable[[], object]


def _conv(backbone: str, inputs: int, outputs: int) -> nn.Module:
    if backbone == "gcn":
        return GCNConv(inputs, outputs, cached=True)
    return {"gat": GATConv, "sage": SAGEConv}[backbone](inputs, outputs)


class _Encoder(nn.ModuleList):
    def __init__(self, config: Config) -> None:
        super().__init__(
            _conv(config.network.backbone, *pair)
            for pair in pairwise(Architecture.of(config).widths)
        )

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        *inner, last = self
        for conv in inner:
            x = F.leaky_relu(conv(x, edges))
        return last(x, edges)


def _tensors(graph: Graph, sparse: bool, device: torch.device) -> tuple[Tensor, Tensor]:
    x = graph.features if isinstance(graph.features, np.ndarray) else graph.features.toarray()
    edges = torch.tensor(np.stack(graph.adjacency.nonzero())).long()
    edges = to_torch_csr_tensor(edges, size=graph.n_nodes) if sparse else edges.flip(0)
    return torch.tensor(x, device=device), edges.to(device)


def prompt_tuning(config: Config, problem: Problem, sparse: bool) -> tuple[Step, Step]:
    """A training step and a validation, for the first split."""
    device, splits = problem.device, problem.splits
    x, edges = _tensors(problem.cutter.graph, sparse, device)
    labels, train, val = (
        torch.tensor(a, device=device) for a in (splits.labels, splits.train[0], splits.val[0])
    )
    adapter: nn.Module = nn.Linear(x.shape[1], INPUT_WIDTH, bias=False)
    if config.adapter == "svd":
        x, adapter = x @ torch.tensor(problem.projection, device=device), nn.Identity()
    k = config.values.get("k", 1)
    encoder = _Encoder(config).requires_grad_(False).to(device)
    head, attention = (
        nn.Linear(config.network.hidden, splits.n_classes),
        nn.Linear(INPUT_WIDTH, k, bias=False),
    )
    prompt = torch.zeros(INPUT_WIDTH, k, device=device, requires_grad=True)
    trained = nn.ModuleList([adapter, head, attention]).to(device)
    optimizer = torch.optim.Adam(
        [prompt, *trained.parameters()], config.lr, weight_decay=config.weight_decay
    )
    rule = (L21 if config.method == "gsmfp" else L1)("prompt", config.values["lam"])

    def logits(items: Tensor) -> Tensor:
        h = adapter(x)
        h = h + (attention(h).softmax(1) @ prompt.T if config.method == "gsmfp" else prompt.T)
        return head(encoder(h, edges)[items])

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(logits(train), labels[train]).backward()
        optimizer.step()
        prompt.data = rule.prox(prompt.data)

    @torch.no_grad()
    def validate() -> float:
        return (logits(val).argmax(1) == labels[val]).float().mean().item()

    return step, validate


def graphmae(
    config: Config, graph: Graph, projection: np.ndarray, sparse: bool, device: torch.device
) -> Step:
    x, edges = _tensors(graph, sparse, device)
    x = x @ torch.tensor(projection, device=device)
    encoder = _Encoder(config).to(device)
    decoder = _conv(config.network.backbone, config.network.hidden, INPUT_WIDTH).to(device)
    token = torch.zeros(INPUT_WIDTH, device=device, requires_grad=True)
    optimizer = torch.optim.Adam([token, *encoder.parameters(), *decoder.parameters()])

    def step() -> None:
        masked = torch.randperm(len(x), device=device)[: len(x) // 2]
        z = encoder(x.index_put((masked,), token), edges).index_fill(0, masked, 0)
        optimizer.zero_grad()
        (1 - F.cosine_similarity(decoder(z, edges)[masked], x[masked])).square().mean().backward()
        optimizer.step()

    return step
