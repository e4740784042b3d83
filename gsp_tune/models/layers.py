"""GCN, GraphSAGE and GAT layers on rectangular blocks.

They compute what PyG's `GCNConv`, `SAGEConv` and `GATConv` do with default arguments. Each
aggregates first and transforms second, because a block writes fewer rows than it reads. Inputs and
parameters may carry a leading axis of stacked splits.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.data.features import scale_rows
from gsp_tune.data.receptive import Operators
from gsp_tune.models.matrix import Matrix

ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Block:
    """One layer's operators on a device, each rows written × rows read."""

    operators: list[Matrix]
    readout: Matrix | None = None
    """Applied after the operators, where it could not be folded into them."""


def glorot(rows: int, columns: int) -> nn.Parameter:
    """rows × columns, drawn as PyG draws its weights."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))


class Layer(nn.Module):
    """[O₁x, O₂x, …] W + b, for the backbone's operators O."""

    n_operators: ClassVar[int] = 1
    linear: ClassVar[bool] = True
    """Whether the operators are constants, and so commute with adapter, prompt and readout."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = glorot(self.n_operators * inputs, outputs)
        self.bias = nn.Parameter(torch.zeros(1, outputs))

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        """Each nodes × nodes, normalised on the whole graph."""
        raise NotImplementedError

    def forward(self, x: Tensor, block: Block) -> Tensor:
        """rows read × inputs, to rows written × outputs."""
        operators, rows = block.operators, block.operators[0].shape[0]
        if torch.is_grad_enabled() or operators[0].stack or rows <= ROWS_AT_ONCE:
            return self.transform([operator @ x for operator in operators])
        # On a whole large graph the aggregates would take several times the output's memory.
        out = x.new_empty(rows, self.weight.shape[-1])
        for start in range(0, rows, ROWS_AT_ONCE):
            stop = start + ROWS_AT_ONCE
            out[start:stop] = self.transform([op.rows_times(start, stop, x) for op in operators])
        return out

    def transform(self, products: list[Tensor]) -> Tensor:
        """[O₁x, O₂x, …] W + b, given the products."""
        joined = torch.cat(products, -1) if len(products) > 1 else products[0]
        return (joined @ self.weight).add_(self.bias)


class GCN(Layer):
    """D^-½ (A + I) D^-½ x W + b."""

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        looped = with_self_loops(adjacency)
        scale = looped.sum(axis=1) ** -0.5
        looped.data *= np.repeat(scale, np.diff(looped.indptr)) * scale[looped.indices]
        return [looped]


class SAGE(Layer):
    """[mean of the neighbours, the node itself] W + b."""

    n_operators = 2

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        return [scale_rows(adjacency, adjacency.sum(axis=1)), _identity(adjacency)]


class GAT(Layer):
    """Σⱼ αᵢⱼ xⱼ W + b, with αᵢ = softmaxⱼ LeakyReLU(xⱼ W a_source + xᵢ W a_target). One head."""

    linear = False

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.attention = glorot(outputs, 2)

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        return [with_self_loops(adjacency), _identity(adjacency)]

    def forward(self, x: Tensor, block: Block) -> Tensor:
        edges, own = block.operators
        targets, (_, sources, counts) = edges.entry_rows, edges.rows
        as_source, as_target = (x @ (self.weight @ self.attention)).split(1, -1)
        as_target = (own @ as_target).flatten()
        scores = as_source.flatten().index_select(0, sources) + as_target.index_select(0, targets)
        scores = F.leaky_relu(scores, 0.2)
        zeros = torch.zeros_like(as_target)
        peak = zeros.scatter_reduce(0, targets, scores.detach(), "amax", include_self=False)
        weights = counts * (scores - peak.index_select(0, targets)).exp()
        weights = weights / zeros.index_add(0, targets, weights).index_select(0, targets)
        mixed = edges.reweighted(weights, x)
        return self.transform([mixed if block.readout is None else block.readout @ mixed])


BACKBONES: dict[str, type[Layer]] = {"gcn": GCN, "gat": GAT, "sage": SAGE}


def with_self_loops(adjacency: sp.csr_array) -> sp.csr_array:
    """Exactly one loop on each node, however many it had."""
    return sp.csr_array(adjacency + sp.diags_array(1 - adjacency.diagonal(), format="csr"))


def _identity(adjacency: sp.csr_array) -> sp.csr_array:
    return sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
