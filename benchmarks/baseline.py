"""The ordinary way: PyG's layers on the whole graph, one split after another."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import MLP, GATConv, GCNConv, GINConv, SAGEConv, TransformerConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.methods.sparsity import L1, L21
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture, Encoder
from gsp_tune.models.pyg_import import BIASES, LINEARS
from gsp_tune.training.learner import Problem

Step = Callable[[], object]


def _conv(backbone: str, inputs: int, outputs: int) -> nn.Module:
    if backbone == "gcn":
        return GCNConv(inputs, outputs, cached=True)
    if backbone == "gin":
        return GINConv(MLP([inputs, outputs, outputs], norm=None))
    kinds = {"gat": GATConv, "sage": SAGEConv, "transformer": TransformerConv}
    return kinds[backbone](inputs, outputs)


class _EdgePrompted(GCNConv):
    """With one anchor it is EdgePrompt's layer, and with more EdgePrompt+'s."""

    def __init__(self, inputs: int, outputs: int, anchors: int) -> None:
        super().__init__(inputs, outputs, cached=True)
        self.requires_grad_(False)
        self.anchors, self.scorer = (
            nn.Linear(anchors, inputs, bias=False),
            nn.Linear(2 * inputs, anchors),
        )
        self.normalised: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        self.normalised = self.normalised or gcn_norm(edges, num_nodes=len(x))
        return (
            self.lin(self.propagate(self.normalised[0], x=x, edge_weight=self.normalised[1]))
            + self.bias
        )

    def message(self, x_i: Tensor, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        shares = x_j.new_ones(1, 1)
        if self.anchors.in_features > 1:
            shares = F.leaky_relu(self.scorer(torch.cat([x_j, x_i], 1))).softmax(1)
        return edge_weight[:, None] * (x_j + self.anchors(shares))


def _fire(a: Tensor, threshold: float) -> Tensor:
    ramp = (a / threshold).clamp(0, 1)
    return ramp + ((4 * ramp).floor() / 4 - ramp).detach()


class _Encoder(nn.ModuleList):
    def __init__(self, config: Config) -> None:
        pairs = pairwise(Architecture.of(config).widths)
        if config.method.startswith("edgeprompt"):
            super().__init__(_EdgePrompted(*pair, config.own.get("anchors", 1)) for pair in pairs)
        else:
            super().__init__(_conv(config.network.backbone, *pair) for pair in pairs)
            self.requires_grad_(False)

    def take_weights(self, ours: Encoder) -> None:
        """For a GCN, a GAT or a GraphSAGE."""
        backbone = ours.architecture.backbone
        for conv, layer in zip(self, ours.layers, strict=True):
            names = LINEARS.get(backbone, ("lin",))
            weights = zip(names, layer.weight.chunk(len(names)), strict=True)
            state = {f"{name}.weight": weight.T for name, weight in weights}
            state[BIASES.get(backbone, "bias")] = layer.bias.flatten()
            if backbone == "gat":
                state["att_src"], state["att_dst"] = layer.attention.T[:, None, None]
            conv.load_state_dict(state)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        *inner, last = self
        for conv in inner:
            x = F.leaky_relu(conv(x, edges))
        return last(x, edges)


def tensors(graph: Graph, sparse: bool, device: torch.device) -> tuple[Tensor, Tensor]:
    x = graph.features if isinstance(graph.features, np.ndarray) else graph.features.toarray()
    edges = torch.tensor(np.stack(graph.adjacency.nonzero())).long()
    edges = to_torch_csr_tensor(edges, size=graph.n_nodes) if sparse else edges.flip(0)
    return torch.tensor(x, device=device), edges.to(device)


def prompt_tuning(
    config: Config, problem: Problem, sparse: bool, pretrained: bool = False
) -> tuple[Step, Step]:
    """A training step and a validation, for the first split. Its encoder is random by default."""
    device, splits = problem.device, problem.splits
    x, edges = tensors(problem.cutter.graph, sparse, device)
    labels, train, val = (
        torch.tensor(a, device=device) for a in (splits.labels, splits.train[0], splits.val[0])
    )
    adapter: nn.Module = nn.Linear(x.shape[1], INPUT_WIDTH, bias=False)
    if config.adapter == "svd":
        x, adapter = x @ torch.tensor(problem.projection, device=device), nn.Identity()
    k = config.own.get("k") or config.own.get("atoms", 1)
    encoder = _Encoder(config).to(device)
    if pretrained:
        encoder.take_weights(Encoder.from_bundle(problem.encoder, {}))
    head, attention = (
        nn.Linear(config.network.hidden, splits.n_classes),
        nn.Linear(INPUT_WIDTH, k, bias=False),
    )
    prompt = torch.zeros(INPUT_WIDTH, k, device=device, requires_grad=True)
    trained = nn.ModuleList([adapter, head, attention, encoder]).to(device)
    optimizer = torch.optim.Adam(
        [prompt, *trained.parameters()], config.lr, weight_decay=config.weight_decay
    )
    rule = (L21 if config.method == "gsmfp" else L1)("prompt", config.values["lam"])

    def logits(items: Tensor) -> Tensor:
        h = adapter(x)
        if config.method == "spiking-gpf":
            u = _fire(attention(h), 0.1).softmax(1) @ prompt.T
            h = h + u.sign() * _fire(u.abs(), 0.3)
        elif config.method in ("gsfp", "gsmfp"):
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
    x, edges = tensors(graph, sparse, device)
    x = x @ torch.tensor(projection, device=device)
    encoder = _Encoder(config).requires_grad_().to(device)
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
