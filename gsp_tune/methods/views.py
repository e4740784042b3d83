"""Several views of each item, mixed into one centred embedding. Transductive; not in the paper."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import Config
from gsp_tune.data.graph import Graph
from gsp_tune.data.summaries import graph_means, size_statistics, smoothed
from gsp_tune.methods.prototypes import SHARPNESS
from gsp_tune.models.layers import GCN, ROWS_AT_ONCE
from gsp_tune.models.matrix import Matrix

# Beside another view the raw one is the noisier, and validated best at half its weight.
WEIGHTS = {"raw": 0.5, "smoothed": 1.0, "encoded": 1.0, "size": 1.0}
# Added to each axis's share of the largest variance, so that whitening blows up no empty axis.
VARIANCE_FLOOR = 1e-3
# A spread this small beside the mean is rounding, and scaling it up would make it a feature.
CONSTANT = 1e-5

Added = Callable[[slice], Tensor | float]
"""What the prompt adds to the features of a range of the items, after the adapter."""


class Views(nn.Module):
    """The views of one graph, and the map that mixes them. No label goes into either, so all
    splits share one."""

    centre: Tensor
    axes: Tensor

    def __init__(
        self, config: Config, graph: Graph, adapter: Tensor, encoded_width: int, n_classes: int
    ) -> None:
        super().__init__()
        self.names, self.whitening, device = config.view_names, config.whitening, adapter.device
        self.of_nodes = graph.offsets is None
        self.filled = max(1, int(adapter.any(0).sum()))
        """The adapter's columns before its zero padding, which is neither stored nor smoothed."""
        self._padding = adapter.shape[1] - self.filled
        x = Matrix([graph.features], device) @ adapter[:, : self.filled]
        self.fixed = {"raw": x}
        if "smoothed" in self.names:
            operator = Matrix(GCN.operators(graph.adjacency), device)
            self.fixed["smoothed"] = F.normalize(smoothed(operator, F.normalize(x), config.hops))
        self.counts = None
        if graph.offsets is not None:
            means = Matrix([graph_means(graph.offsets)], device)
            self.fixed = {name: means @ rows for name, rows in self.fixed.items()}
            if config.pooling == "sum":
                self.counts = torch.tensor(np.diff(graph.offsets)[:, None], device=device)
        widths = {"encoded": encoded_width}
        if "size" in self.names:
            self.fixed["size"] = torch.tensor(size_statistics(graph), device=device)
            widths["size"] = self.fixed["size"].shape[1]
        self.widths = [widths.get(name, adapter.shape[1]) for name in self.names]
        total = sum(self.widths)
        self.width = min(max(config.components, 2 * n_classes), total)
        self.register_buffer("centre", torch.zeros(total, device=device))
        self.register_buffer("axes", torch.zeros(total, self.width, device=device))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Views":
        """A stack of splits shares it too."""
        return self

    def forward(self, items: Tensor, added: Added, encoded: Tensor | None) -> Tensor:
        """Rows of length `SHARPNESS`."""
        mixed = ((rows - self.centre) @ self.axes for rows in self._chunks(items, added, encoded))
        return torch.cat([SHARPNESS * F.normalize(rows, dim=-1) for rows in mixed], -2)

    def unprompted(self, name: str, items: Tensor) -> Tensor:
        """The items' `raw` or `smoothed` rows, at the adapter's width."""
        return F.pad(self.fixed[name][items], (0, self._padding))

    def fit(self, encoded: Tensor | None) -> None:
        """From every item without a prompt: centre, give each view its weight, keep the leading
        principal axes, and scale each by its variance to the power −whitening / 2."""
        everything = torch.arange(len(self.fixed["raw"]), device=self.centre.device)
        chunks = partial(self._chunks, everything, lambda _: 0.0, encoded)
        centre = torch.stack([rows.sum(0, dtype=torch.double) for rows in chunks()]).sum(0)
        self.centre.copy_(centre / len(everything))
        centred = (rows - self.centre for rows in chunks())
        scatter = torch.stack([rows.T @ rows for rows in centred]).sum(0, dtype=torch.double)
        covariance = scatter / len(everything)
        scale = self._scale(covariance.diagonal())
        variances, axes = torch.linalg.eigh(scale[:, None] * covariance * scale)
        shares = variances.clamp_min(0) / variances[-1].clamp_min(1e-30) + VARIANCE_FLOOR
        self.axes.copy_((scale[:, None] * axes * shares ** (-self.whitening / 2))[:, -self.width :])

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
            if self.of_nodes:  # A node's length mostly reflects its degree.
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
