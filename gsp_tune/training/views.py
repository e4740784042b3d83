"""Several views of each item, mixed into one centred embedding. Transductive; not in the paper."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import trial
from gsp_tune.data.graph import Graph, symmetrised
from gsp_tune.data.subgraphs import graph_means
from gsp_tune.models.layers import GCN, ROWS_AT_ONCE
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.prototypes import SHARPNESS

# Beside another view the raw one is the noisier, and validated best at half its weight.
WEIGHTS = {"raw": 0.5, "smoothed": 1.0, "encoded": 1.0, "size": 1.0, "propagated": 1.0}
RESTART = 0.1
# Added to each axis's share of the largest variance, so that whitening blows up no empty axis.
VARIANCE_FLOOR = 1e-3
# A spread this small beside the mean is rounding, and scaling it up would make it a feature.
CONSTANT = 1e-5

Added = Callable[[slice], Tensor | float]
"""What the prompt adds to the features of a range of the items, after the adapter."""


class Mixer(nn.Module):
    """The views of one graph, and the map that mixes them. No label goes into either, so all
    splits share one."""

    centre: Tensor
    axes: Tensor
    offset: Tensor

    def __init__(
        self, views: trial.Views, graph: Graph, adapter: Tensor, encoded_width: int, n_classes: int
    ) -> None:
        super().__init__()
        self.views, self.names, self.graph, device = views, views.names, graph, adapter.device
        self.filled = max(1, int(adapter.any(0).sum()))
        """The adapter's columns before its zero padding, which is neither stored nor smoothed."""
        self._adapter, self._padding = adapter[:, : self.filled], adapter.shape[1] - self.filled
        self.counts = None
        if graph.offsets is not None and views.pooling == "sum":
            self.counts = torch.tensor(np.diff(graph.offsets)[:, None], device=device)
        widths = {"encoded": encoded_width, "size": 3}
        self.widths = [widths.get(name, adapter.shape[1]) for name in self.names]
        self.width = min(max(views.components, 2 * n_classes), total := sum(self.widths))
        self.register_buffer("centre", torch.zeros(total, device=device))
        self.register_buffer("axes", torch.zeros(total, self.width, device=device))
        if "propagated" in self.names:
            mean = np.ones(graph.n_nodes, np.float32) @ graph.features / graph.n_nodes
            self.register_buffer("offset", torch.tensor(mean, device=device) @ adapter)

    @cached_property
    def fixed(self) -> dict[str, Tensor]:
        """items × width for each view that needs no encoder, before any prompt."""
        graph, device = self.graph, self.centre.device
        x = Matrix([graph.features], device) @ self._adapter
        found = {"raw": x}
        if "smoothed" in self.names:
            found["smoothed"] = F.normalize(self._smoothed(x))
        if "propagated" in self.names:
            found["propagated"] = self._smoothed(x - self.offset[: self.filled])
        if graph.offsets is not None:
            means = Matrix([graph_means(graph.offsets)], device)
            found = {name: means @ rows for name, rows in found.items()}
        if graph.offsets is not None and "size" in self.names:
            nodes = np.diff(graph.offsets)
            edges = np.add.reduceat(symmetrised(graph.adjacency).sum(axis=1), graph.offsets[:-1])
            sizes = np.c_[np.log(nodes), np.log1p(edges), edges / nodes]
            found["size"] = torch.tensor(sizes, dtype=torch.float32, device=device)
        return found

    def _smoothed(self, x: Tensor) -> Tensor:
        """From unit rows z₀: z ← 0.9·Âz + 0.1·z₀, `hops` times."""
        operator = Matrix(GCN.operators(self.graph.adjacency), x.device)
        restart = RESTART * (z := F.normalize(x))
        for _ in range(self.views.hops or 0):
            z = (operator @ z).mul_(1 - RESTART).add_(restart)
        return z

    def __deepcopy__(self, memo: dict[int, Any]) -> "Mixer":
        """A stack of splits shares it too."""
        return self

    def forward(self, items: Tensor, added: Added, encoded: Tensor | None) -> Tensor:
        """items × `width`, in rows of length `SHARPNESS`. `encoded` is items × embedding."""
        mixed = ((rows - self.centre) @ self.axes for rows in self._chunks(items, added, encoded))
        return torch.cat([SHARPNESS * F.normalize(rows, dim=-1) for rows in mixed], -2)

    def unprompted(self, name: str, items: Tensor) -> Tensor:
        """items × the adapter's width, of one view."""
        return F.pad(self.fixed[name][items], (0, self._padding))

    def fit(self, encoded: Tensor | None) -> None:
        """From every item without a prompt: centre, give each view its weight, keep the leading
        principal axes, and scale each by its variance to the power −whitening / 2."""
        everything = torch.arange(self.graph.n_items, device=self.centre.device)
        chunks = partial(self._chunks, everything, lambda _: 0.0, encoded)
        centre = torch.stack([rows.sum(0, dtype=torch.double) for rows in chunks()]).sum(0)
        self.centre.copy_(centre / len(everything))
        centred = (rows - self.centre for rows in chunks())
        scatter = torch.stack([rows.T @ rows for rows in centred]).sum(0, dtype=torch.double)
        covariance = scatter / len(everything)
        scale = self._scale(covariance.diagonal())
        variances, axes = torch.linalg.eigh(scale[:, None] * covariance * scale)
        shares = variances.clamp_min(0) / variances[-1].clamp_min(1e-30) + VARIANCE_FLOOR
        self.axes.copy_(
            (scale[:, None] * axes * shares ** (-self.views.whitening / 2))[:, -self.width :]
        )

    def _chunks(self, items: Tensor, added: Added, encoded: Tensor | None) -> Iterator[Tensor]:
        """The views side by side, a few rows at a time: for all of a large graph they take GB."""
        for start in range(0, items.shape[-1], ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            own = None if encoded is None else encoded[..., rows, :]
            yield self._joined(items[..., rows], added(rows), own)

    def _joined(self, items: Tensor, added: Tensor | float, encoded: Tensor | None) -> Tensor:
        views = []
        for name in self.names:
            if name == "size":
                views.append(self.fixed[name][items])
                continue
            rows = encoded if name == "encoded" else self.unprompted(name, items) + added
            assert rows is not None
            if self.graph.offsets is None and name != "propagated":
                # A node's length mostly reflects its degree.
                rows = F.normalize(rows, dim=-1)
            views.append(rows if self.counts is None else rows * self.counts[items])
        return torch.cat(views, -1)

    def _scale(self, variances: Tensor) -> Tensor:
        """For each column, what brings its view's root mean square length to the view's weight."""
        scales = []
        parts = (part.split(self.widths) for part in (variances, self.centre.square()))
        for name, variance, square in zip(self.names, *parts, strict=True):
            if name != "size":  # Its columns alone have units of their own.
                variance, square = (v.mean().expand_as(v) for v in (variance, square))
            scale = WEIGHTS[name] * (len(variance) * variance).rsqrt()
            scales.append(torch.where(variance > CONSTANT**2 * square, scale, 0))
        return torch.cat(scales)
