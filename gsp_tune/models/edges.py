"""One layer's edges, as a method that acts on them sees them."""

from dataclasses import dataclass

from torch import Tensor

from gsp_tune.models.matrix import Matrix

# Added to a node's total weight, which a method may have brought to zero.
LEAST_TOTAL = 1e-9


@dataclass(frozen=True)
class Edges:
    """The edges of one encoder layer, as `Method.prompt_edges` receives them.

    They include the self-loops that the layer adds. Only the edges that matter to the items at hand
    are here, so a row's number is not its node's id.

    Attributes:
        sources: The layer's input for the nodes that it reads, as sources × width.
        targets: The layer's input for the nodes that it writes, as targets × width.
        weight: The layer's weight for each edge: its normalised adjacency, or its attention.

    A method never builds one. Here one target takes the mean of two sources:

    >>> import scipy.sparse as sp, torch
    >>> x, mean = torch.tensor([[2.0], [4.0]]), Matrix([sp.csr_array([[0.5, 0.5]])], "cpu")
    >>> edges = Edges(x, x[:1], mean.rows.values, mean)
    >>> edges.sum(), edges.sum(torch.tensor([1.0, 0.0])), edges.total(x[edges.source] ** 2)
    (tensor([[3.]]), tensor([[2.]]), tensor([[10.]]))
    """

    sources: Tensor
    targets: Tensor
    weight: Tensor
    _matrix: Matrix

    @property
    def source(self) -> Tensor:
        """For each edge, its row of `sources`."""
        return self._matrix.rows.columns

    @property
    def target(self) -> Tensor:
        """For each edge, its row of `targets`."""
        return self._matrix.entry_rows

    def sum(self, weight: Tensor | None = None) -> Tensor:
        """Σⱼ wᵢⱼ xⱼ for each target, as targets × width, without a tensor of edges × width.

        `weight` has a number for each edge, to use in place of the layer's.
        """
        if weight is None:
            weight = self.weight
        if weight is self._matrix.rows.values:  # The matrix has these weights already.
            return self._matrix.reweighted(None, self.sources)
        return self._matrix.reweighted(weight, self.sources)

    def total(self, values: Tensor) -> Tensor:
        """Σⱼ wᵢⱼ vᵢⱼ for each target. `values` is edges × k, or 1 × k for all edges alike."""
        zeros = values.new_zeros(len(self.targets), values.shape[1])
        return zeros.index_add(0, self.target, self.weight[:, None] * values)


def totals(weight: Tensor, target: Tensor, n_targets: int) -> Tensor:
    """Returns the sum of the weights of each target's edges. It is safe to divide by."""
    return weight.new_full((n_targets,), LEAST_TOTAL).scatter_add(0, target, weight)


def shares(weight: Tensor, target: Tensor, n_targets: int) -> Tensor:
    """Returns each edge's weight as a share of its target's total."""
    return weight / totals(weight, target, n_targets).index_select(0, target)
