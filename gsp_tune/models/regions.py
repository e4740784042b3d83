"""Parts of a graph, as it is or rewired, on which a method runs the encoder as it likes."""

import dataclasses
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gsp_tune.config.catalog import EgoRule
from gsp_tune.data.receptive import Operators, cut_around, selection
from gsp_tune.data.subgraphs import union_of
from gsp_tune.errors import GspTuneError
from gsp_tune.models.edges import shares, totals
from gsp_tune.models.field import Field, SourcedCut
from gsp_tune.models.layers import GAT, GCN, GIN, SAGE, Layer, identity
from gsp_tune.models.matrix import Matrix


@dataclass(frozen=True)
class _Wiring:
    """A rewired graph's edges, and after them the loops that its kind of layer adds."""

    layer: type[Layer]
    n_rows: int
    target: Tensor
    loops: Tensor
    """The weights of the added loops."""
    entries: list[Tensor]
    """For each block, 3 × its entries: their places among the edges, their sources and targets."""

    def normalised(self, weight: Tensor) -> list[Tensor]:
        """Returns each block's edge weights, normalised as PyG's layer would.

        A layer with attention normalises them later, together with its attention.
        """
        if len(self.loops):
            weight = torch.cat([weight, self.loops])
        by_block = [weight.index_select(0, places) for places, _, _ in self.entries]
        if self.layer is GCN:
            scale = totals(weight, self.target, self.n_rows).rsqrt()
            return [
                weights * scale.index_select(0, source) * scale.index_select(0, target)
                for weights, (_, source, target) in zip(by_block, self.entries, strict=True)
            ]
        if self.layer is SAGE:
            return [
                shares(weights, entries[2], self.n_rows)
                for weights, entries in zip(by_block, self.entries, strict=True)
            ]
        return by_block


@dataclass(frozen=True, eq=False)
class Region:
    """All that some rows' embeddings depend on. A method only hands it to `encode`."""

    field: Field
    wiring: _Wiring | None = None
    kept: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    """What does not change from step to step."""

    def edge_weights(self, weight: Tensor | None) -> list[Tensor]:
        """Returns each block's edge weights, given a `weight` for each edge of a rewired graph."""
        given = None if weight is None else tuple(weight.shape)
        wanted = self.wiring and (len(self.wiring.target) - len(self.wiring.loops),)
        if given != wanted:
            raise GspTuneError(
                f"encode got weights of shape {given}, and this region takes {wanted}. Pass one "
                "weight for each edge of a region from site.rewired, and none for any other."
            )
        return self.wiring.normalised(weight) if self.wiring and weight is not None else []


class Encode(Protocol):
    """Runs one split's adapter, prompt and encoder on a region."""

    def __call__(self, region: Region, weight: Tensor | None = None) -> Tensor:
        """Returns the region's rows × the encoder's width. A rewired one needs edge weights."""


class Site:
    """The nodes to embed and the graph around them, as `Method.lay_out` receives them.

    A method uses it to name the regions on which it will run the encoder. It holds no labels.

    Args:
        items: The receptive field of the items to embed. gsp-tune passes it, not a method.

    Attributes:
        nodes: The numbers of the nodes to embed.
        graph: The whole graph, with `features` and a SciPy `adjacency` of targets × sources.

    This method embeds each node as the sum over the nodes within one hop of it:

    >>> class NeighbourSum(gsp_tune.Method):
    ...     tasks, readout = ("node",), "node"
    ...
    ...     def lay_out(self, site):
    ...         owner, members = site.within(hops=1, most=20)
    ...         return site.region(members), site.tensor(owner), len(site.nodes)
    ...
    ...     def embed_nodes(self, layout, encode):
    ...         region, owner, n_nodes = layout
    ...         z = encode(region)
    ...         return z.new_zeros(n_nodes, z.shape[1]).index_add(0, owner, z)
    """

    def __init__(self, items: Field) -> None:
        (cut,), encoder = items.cuts, items.encoder
        assert isinstance(cut, SourcedCut) and encoder
        self.graph, self.nodes, self.device = items.graph, cut.means.indices, items.device
        self._cutter, self._encoder = cut.cutter, encoder
        self.means: Matrix | None = None
        """items × `nodes`, unless each item is one node."""
        if len(self.nodes) > len(cut.items):
            columns = np.arange(len(self.nodes))
            self.means = items.matrix([sp.csr_array((cut.means.data, columns, cut.means.indptr))])

    def tensor(self, array: np.ndarray) -> Tensor:
        """Puts `array` on the encoder's device, as 64-bit integers or single-precision floats."""
        kind = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.tensor(array, dtype=kind, device=self.device)

    def within(self, hops: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes within `hops` of each of `nodes`, itself included, and at `most` so many each.

        Returns two arrays of equal length: `owner`, a position in `nodes`, and `members`, a node
        near that one. Where there are too many, they are sampled as for an ego subgraph.
        """
        rule = EgoRule(hops=hops, least=1, most=most)
        egos = [self._cutter.ego(node, rule) for node in self.nodes.tolist()]
        owner = np.repeat(np.arange(len(egos)), [len(ego) for ego in egos])
        return owner, np.concatenate(egos)

    def induced(self, owner: np.ndarray, members: np.ndarray) -> sp.coo_array:
        """The edges among the `members` of each `owner`, for two arrays as `within` returns them.

        In the result, `row` is an edge's target and `col` its source, as positions in `members`.
        """
        groups = np.split(members, np.flatnonzero(np.diff(owner)) + 1)
        return union_of(self.graph.adjacency, groups).adjacency.tocoo()

    def region(self, nodes: np.ndarray) -> Region:
        """The region from which `encode` embeds `nodes`, in the graph as it is."""
        cut = self._cutter.around(nodes, selection(nodes, self.graph.n_nodes), self._encoder)
        return Region(Field(self.graph, [cut], self._encoder, self.device))

    def rewired(
        self,
        rows: np.ndarray,
        source: np.ndarray,
        target: np.ndarray,
        copied: np.ndarray | None = None,
    ) -> Region:
        """The region from which `encode` embeds `rows`, in a graph with other edges.

        That graph has only the edges from `source` to `target`, which may repeat. Its rows are the
        original nodes or, with `copied`, one copy of each node that is listed there.
        """
        architecture = self._encoder.architecture
        if not architecture.exposed:
            raise GspTuneError("A method that calls site.rewired has to set rewires = True.")
        copied = np.arange(self.graph.n_nodes) if copied is None else copied
        layer, n_rows = architecture.layer, len(copied)
        loops = _loops_to_add(layer, source, target, n_rows)
        source, target = np.r_[source, loops], np.r_[target, loops]
        # Each entry holds its edge's place, so that cutting tells which edges a block has.
        places = _matrix_of_places(source, target, n_rows)
        operators, readout = [places, identity(places)], selection(rows, n_rows)
        cut = cut_around(rows, operators, readout, architecture.depth)
        entries = [
            self.tensor(np.stack([edges.data, source[edges.data], target[edges.data]]))
            for edges, _ in cut.blocks
        ]
        blocks: list[Operators] = [
            [_pattern(edges), keep_targets] for edges, keep_targets in cut.blocks
        ]
        cut = replace(cut, nodes=copied[cut.nodes], blocks=blocks)
        wiring = _Wiring(
            layer=layer,
            n_rows=n_rows,
            target=self.tensor(target),
            loops=torch.ones(len(loops), device=self.device),
            entries=entries,
        )
        return Region(Field(self.graph, [cut], self._encoder, self.device), wiring)


def _loops_to_add(
    layer: type[Layer], source: np.ndarray, target: np.ndarray, n_rows: int
) -> np.ndarray:
    """Returns the rows to which PyG's layer of that kind adds a self-loop."""
    if layer is GIN:
        return np.arange(n_rows)
    if layer in (GCN, GAT):
        return np.setdiff1d(np.arange(n_rows), target[source == target])
    return np.arange(0)


def _matrix_of_places(source: np.ndarray, target: np.ndarray, n_rows: int) -> sp.csr_array:
    """Returns targets × sources, with an entry for each edge that holds its place in the list."""
    # It is built from its arrays, since SciPy's other constructors would add up repeated edges.
    by_target = selection(target, n_rows).T.tocsr()
    places = by_target.indices
    return sp.csr_array((places, source[places], by_target.indptr), shape=(n_rows, n_rows))


def _pattern(matrix: sp.csr_array) -> sp.csr_array:
    """Returns the matrix with a one in place of each stored entry."""
    ones = np.ones(matrix.nnz, np.float32)
    return sp.csr_array((ones, matrix.indices, matrix.indptr), shape=matrix.shape)
