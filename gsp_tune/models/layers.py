"""The bundled backbones' layers, on rectangular blocks.

They compute what PyG's layers of the same names do with default arguments. Each aggregates first
and transforms second, because a block writes fewer rows than it reads. Inputs and parameters may
carry a leading axis of stacked splits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.data.graph import Weighted, scale_rows
from gsp_tune.data.receptive import Operators
from gsp_tune.models.matrix import Matrix

ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Block:
    """One layer's operators on a device, each rows written × rows read."""

    operators: list[Matrix]
    readout: Matrix | None = None
    """Applied after the operators, where it could not be folded into them."""
    copied: Matrix | None = None
    """For a user's backbone, applied first: a node is in several subgraphs, and is read once."""

    def read_out(self, rows: Tensor) -> Tensor:
        """Returns the items' rows if this block has a readout, and else `rows` as they are."""
        return rows if self.readout is None else self.readout @ rows

    @cached_property
    def edge_index(self) -> Tensor:
        """The first operator's edges as PyG has them, each as often as it counts."""
        edges = self.operators[0]
        ends = torch.stack([edges.rows.columns.long(), edges.entry_rows])
        return ends if self._weighted else ends.repeat_interleave(edges.rows.values.long(), 1)

    @property
    def edge_weight(self) -> Tensor:
        """The weight of each edge of `edge_index`."""
        values = self.operators[0].rows.values
        return values if self._weighted else values.new_ones(self.edge_index.shape[1])

    @property
    def _weighted(self) -> bool:
        return isinstance(self.operators[0].parts[0], Weighted)


def linear_weight(inputs: int, outputs: int) -> nn.Parameter:
    """Returns inputs × outputs, drawn as `torch.nn.Linear` draws its weight."""
    return nn.Parameter(torch.empty(inputs, outputs).uniform_(-1, 1) / inputs**0.5)


def glorot(rows: int, columns: int) -> nn.Parameter:
    """Returns rows × columns, drawn as PyG draws its weights."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))


class Layer(nn.Module):
    """A layer that computes [O₁x, O₂x, …] W + b, where the O are the backbone's operators."""

    n_operators: ClassVar[int] = 1
    linear: ClassVar[bool] = True
    """Whether it does no more than that, so that it commutes with adapter, prompt and readout."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = glorot(self.n_operators * inputs, outputs)
        self.bias = nn.Parameter(torch.zeros(1, outputs))

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        """Returns the operators, each nodes × nodes and normalised on the whole graph."""
        raise NotImplementedError

    def forward(self, x: Tensor, block: Block) -> Tensor:
        """Maps rows read × inputs to rows written × outputs."""
        operators, rows = block.operators, block.operators[0].shape[0]
        if not self.linear:
            return self.finish(operators[0].reweighted(self.weights(x, block), x), x, block)
        if torch.is_grad_enabled() or operators[0].stack or rows <= ROWS_AT_ONCE:
            return self.transform([operator @ x for operator in operators])
        # On a whole large graph the aggregates would take several times the output's memory.
        out = x.new_empty(rows, self.weight.shape[-1])
        for start in range(0, rows, ROWS_AT_ONCE):
            stop = start + ROWS_AT_ONCE
            out[start:stop] = self.transform([op.rows_times(start, stop, x) for op in operators])
        return out

    def weights(self, x: Tensor, block: Block) -> Tensor | None:
        """Returns the attention for each edge of the first operator, or None without attention."""
        return None

    def finish(self, mixed: Tensor, x: Tensor, block: Block) -> Tensor:
        """Returns the layer's output, given `mixed`: the weighted sums of `x` over those edges."""
        products = [mixed, *(op @ x for op in block.operators[1 : self.n_operators])]
        return self.transform([block.read_out(product) for product in products])

    def transform(self, products: list[Tensor]) -> Tensor:
        """Returns [O₁x, O₂x, …] W + b, given the products Ox."""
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
        return [scale_rows(adjacency, adjacency.sum(axis=1)), identity(adjacency)]


class GAT(Layer):
    """Σⱼ αᵢⱼ xⱼ W + b, with αᵢ = softmaxⱼ LeakyReLU(xⱼ W a_source + xᵢ W a_target). One head."""

    linear = False

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.attention = glorot(outputs, 2)

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        return [with_self_loops(adjacency), identity(adjacency)]

    def weights(self, x: Tensor, block: Block) -> Tensor:
        edges, keep_targets, *_ = block.operators
        as_source, as_target = (x @ (self.weight @ self.attention)).split(1, -1)
        scores = as_source.flatten().index_select(0, edges.rows.columns)
        scores = scores + (keep_targets @ as_target).flatten().index_select(0, edges.entry_rows)
        return _softmax_by_row(F.leaky_relu(scores, 0.2), edges)


class GIN(Layer):
    """ReLU((x + Σⱼ xⱼ) W + b) W₂ + b₂."""

    linear = False

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.second = glorot(outputs, outputs)
        self.second_bias = nn.Parameter(torch.zeros(1, outputs))

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        return [sp.csr_array(adjacency + identity(adjacency))]

    def finish(self, mixed: Tensor, x: Tensor, block: Block) -> Tensor:
        return block.read_out(self.transform([mixed]).relu_()) @ self.second + self.second_bias


class Transformer(Layer):
    """[Σⱼ αᵢⱼ xⱼ, xᵢ] W + b + (Σⱼ αᵢⱼ) b_v, with αᵢ = softmaxⱼ (xᵢ Q + b_q)·(xⱼ K) / √width.

    One head. A bias on the keys would add the same to all of a node's scores, so there is none.
    """

    n_operators, linear = 2, False

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.query, self.key = glorot(inputs, outputs), glorot(inputs, outputs)
        self.query_bias = nn.Parameter(torch.zeros(1, outputs))
        self.value_bias = nn.Parameter(torch.zeros(1, outputs))

    @staticmethod
    def operators(adjacency: sp.csr_array) -> Operators:
        return [adjacency, identity(adjacency)]

    def weights(self, x: Tensor, block: Block) -> Tensor:
        edges, keep_targets, *_ = block.operators
        queries = ((keep_targets @ x) @ self.query + self.query_bias) / self.query.shape[-1] ** 0.5
        return _softmax_by_row(edges.sampled(queries @ self.key.mT, x), edges)

    def finish(self, mixed: Tensor, x: Tensor, block: Block) -> Tensor:
        has_neighbours = block.read_out(block.operators[0].row_sums.sign())
        return super().finish(mixed, x, block) + has_neighbours * self.value_bias


def _softmax_by_row(scores: Tensor, edges: Matrix) -> Tensor:
    """Returns the softmax over each target's edges, each counted by its weight or its repeats."""
    targets, zeros = edges.entry_rows, scores.new_zeros(len(edges.rows.pointers) - 1)
    peak = zeros.scatter_reduce(0, targets, scores.detach(), "amax", include_self=False)
    weights = edges.rows.values * (scores - peak.index_select(0, targets)).exp()
    return weights / zeros.index_add(0, targets, weights).index_select(0, targets)


def with_self_loops(adjacency: sp.csr_array) -> sp.csr_array:
    """Gives each node exactly one loop. As in PyG, a loop that has a weight keeps it."""
    loops = adjacency.diagonal()
    added = 1 - (np.sign(loops) if isinstance(adjacency, Weighted) else loops)
    return sp.csr_array(adjacency + sp.diags_array(added, format="csr"))


def identity(adjacency: sp.csr_array) -> sp.csr_array:
    """Returns the operator that gives each node its own row."""
    return sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
