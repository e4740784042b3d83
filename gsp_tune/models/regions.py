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
    """Their weights."""
    used: list[Tensor]
    """For each block, 3 × its entries: their places among the edges, their sources and targets."""

    def normalised(self, weight: Tensor) -> list[Tensor]:
        """For each block, as PyG's layer weighs them. Attention does so later, for itself."""
        weight = torch.cat([weight, self.loops]) if len(self.loops) else weight
        found = [weight.index_select(0, places) for places, _, _ in self.used]
        if self.layer is GCN:
            scale = totals(weight, self.target, self.n_rows).rsqrt()
            return [
                own * scale.index_select(0, source) * scale.index_select(0, target)
                for own, (_, source, target) in zip(found, self.used, strict=True)
            ]
        if self.layer is SAGE:
            return [shares(w, own[2], self.n_rows) for w, own in zip(found, self.used, strict=True)]
        return found


@dataclass(frozen=True, eq=False)
class Region:
    """All that some rows' embeddings depend on. A method only hands it to `encode`."""

    field: Field
    wiring: _Wiring | None = None
    kept: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    """What does not change from step to step."""

    def edge_weights(self, weight: Tensor | None) -> list[Tensor]:
        """For each block of a rewired graph, from the weight of each of its edges."""
        given = None if weight is None else tuple(weight.shape)
        wanted = self.wiring and (len(self.wiring.target) - len(self.wiring.loops),)
        if given != wanted:
            raise GspTuneError(
                f"encode got weights of shape {given}, and this region takes {wanted}: one for "
                "each edge if it is from site.rewired, and none otherwise."
            )
        return self.wiring.normalised(weight) if self.wiring and weight is not None else []


class Encode(Protocol):
    """Adapter, prompt and encoder, of one split."""

    def __call__(self, region: Region, weight: Tensor | None = None) -> Tensor:
        """The region's rows × the encoder's width. A rewired one takes a weight for each edge."""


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
            parts = (cut.means.data, np.arange(len(self.nodes)), cut.means.indptr)
            self.means = items.matrix([sp.csr_array(parts)])

    def tensor(self, array: np.ndarray) -> Tensor:
        """Puts `array` on the encoder's device, as 64-bit integers or single-precision floats."""
        kind = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.tensor(array, dtype=kind, device=self.device)

    def within(self, hops: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes within `hops` of each of `nodes`, itself included, and at `most` so many each.

        Returns two arrays of equal length: `owner`, a position in `nodes`, and `members`, a node
        near that one. Where there are too many, they are sampled as for an ego subgraph.
        """
        rule = EgoRule(hops, 1, most)
        found = [self._cutter.ego(node, rule) for node in self.nodes.tolist()]
        return np.repeat(np.arange(len(found)), list(map(len, found))), np.concatenate(found)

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
        loops = np.arange(n_rows if layer in (GCN, GAT, GIN) else 0)
        loops = loops if layer is GIN else np.setdiff1d(loops, target[source == target])
        source, target = np.r_[source, loops], np.r_[target, loops]
        # Each entry holds its edge's place, so that cutting tells which edges a block has.
        by_target = selection(target, n_rows).T.tocsr()
        parts = (by_target.indices, source[by_target.indices], by_target.indptr)
        places = sp.csr_array(parts, shape=(n_rows, n_rows))
        operators, readout = [places, identity(places)], selection(rows, n_rows)
        cut = cut_around(rows, operators, readout, architecture.depth)
        used = [np.stack([e.data, source[e.data], target[e.data]]) for e, _ in cut.blocks]
        blocks: list[Operators] = [[_pattern(edges), own] for edges, own in cut.blocks]
        cut = replace(cut, nodes=copied[cut.nodes], blocks=blocks)
        ones = torch.ones(len(loops), device=self.device)
        wiring = _Wiring(layer, n_rows, self.tensor(target), ones, list(map(self.tensor, used)))
        return Region(Field(self.graph, [cut], self._encoder, self.device), wiring)


def _pattern(matrix: sp.csr_array) -> sp.csr_array:
    parts = (np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr)
    return sp.csr_array(parts, shape=matrix.shape)
