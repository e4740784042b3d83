"""Several views of each item, mixed into one centred embedding. Transductive; not in the paper."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import trial
from gsp_tune.data.graph import Graph
from gsp_tune.models.layers import ROWS_AT_ONCE
from gsp_tune.models.prototypes import SHARPNESS
from gsp_tune.training.fixed_views import COUNTED, FixedViews
from gsp_tune.training.heads import LANDMARKS, SOLVED_COMPONENTS, Kernel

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
    measured: Tensor

    def __init__(
        self, config: trial.Config, graph: Graph, adapter: Tensor, encoded_width: int, classes: int
    ) -> None:
        super().__init__()
        views = config.views
        assert views is not None
        self.views, self.names, self.graph, device = views, views.names, graph, adapter.device
        self.filled = max(1, int(adapter.any(0).sum()))
        """The adapter's columns before its zero padding, which is neither stored nor smoothed."""
        self._adapter, self._padding = adapter[:, : self.filled], adapter.shape[1] - self.filled
        self.counts = None
        if graph.offsets is not None and views.pooling == "sum":
            self.counts = torch.tensor(np.diff(graph.offsets)[:, None], device=device)
        widths = {"encoded": encoded_width} | COUNTED
        self.widths = [widths.get(name, adapter.shape[1]) for name in self.names]
        wanted = max(views.components or SOLVED_COMPONENTS, 2 * classes)
        kept = min(wanted, total := sum(self.widths))
        self.register_buffer("centre", torch.zeros(total, device=device))
        self.register_buffer("axes", torch.zeros(total, kept, device=device))
        if "propagated" in self.names:
            mean = np.ones(graph.n_nodes, np.float32) @ graph.features / graph.n_nodes
            self.register_buffer("offset", torch.tensor(mean, device=device) @ adapter)
        self._standardised = config.features == "standardised"
        if self._standardised:  # Stored, since a few new nodes might not show it.
            self.register_buffer("measured", torch.tensor(_differ_in_length(graph)))
        self._has_degrees = not {"structure", "direction"}.isdisjoint(self.names)
        self._has_height = self._standardised or self._has_degrees
        self.kernel = Kernel(kept, device) if views.head == "kernel" else None
        self.width = kept + self._has_height + LANDMARKS * bool(self.kernel)

    @cached_property
    def _has_unit_rows(self) -> bool:
        """In a bag of words a node's length mostly reflects its degree, and is dropped."""
        return not (self._standardised and self.measured)

    @cached_property
    def fixed(self) -> dict[str, Tensor]:
        """items × width for each view that needs no encoder, before any prompt."""
        made = FixedViews(self.graph, self._adapter, self.views.hops or 0, self._has_unit_rows)
        names = {"raw", *self.names} - {"encoded", "propagated"}
        found = {name: made.view(name) for name in names}
        if "propagated" in self.names:
            found["propagated"] = made.propagated(self.offset[: self.filled])
        return found

    def __deepcopy__(self, memo: dict[int, Any]) -> "Mixer":
        """A stack of splits shares it too."""
        return self

    def forward(self, items: Tensor, added: Added, encoded: Tensor | None) -> Tensor:
        """items × `width`, in rows of length `SHARPNESS`. `encoded` is items × embedding."""
        return torch.cat([self._embedded(rows) for rows in self._chunks(items, added, encoded)], -2)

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
        axes = scale[:, None] * axes * shares ** (-self.views.whitening / 2)
        axes = axes[:, -self.axes.shape[1] :]
        if self._keeps_lengths:
            axes = axes / (axes * (covariance @ axes)).sum().sqrt().clamp_min(1e-30)
        self.axes.copy_(axes)
        if self.kernel:
            self.kernel.fit(self._invented_points(axes.T @ covariance @ axes))

    def _invented_points(self, covariance: Tensor) -> Tensor:
        """Landmarks that are spread as the mixed rows are. A model stores its landmarks, so real
        rows in their place would give the user's data away."""
        draws = np.random.default_rng(0).normal(size=(LANDMARKS, len(covariance)))
        # The axes are principal ones, so the rows vary along each independently.
        points = covariance.new_tensor(draws) * covariance.diagonal().clamp_min(0).sqrt()
        return points.float() if self._keeps_lengths else F.normalize(points.float(), dim=-1)

    @property
    def _keeps_lengths(self) -> bool:
        return not self._has_unit_rows or self._has_degrees

    def _mixed(self, rows: Tensor) -> Tensor:
        """Rows whose mean square length is one."""
        mixed = (rows - self.centre) @ self.axes
        return mixed if self._keeps_lengths else F.normalize(mixed, dim=-1)

    def _embedded(self, rows: Tensor) -> Tensor:
        z = mixed = self._mixed(rows)
        if self._has_height:
            # Seen from a point above them, rows of any length differ in direction, and a straight
            # boundary stays straight.
            z = F.normalize(F.pad(mixed, (0, 1), value=float(self._keeps_lengths)), dim=-1)
        if self.kernel:
            z = F.normalize(torch.cat([z, self.kernel(mixed)], -1), dim=-1)
        return SHARPNESS * z

    def _chunks(self, items: Tensor, added: Added, encoded: Tensor | None) -> Iterator[Tensor]:
        """The views side by side, a few rows at a time: for all of a large graph they take GB."""
        for start in range(0, items.shape[-1], ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            own = None if encoded is None else encoded[..., rows, :]
            yield self._joined(items[..., rows], added(rows), own)

    def _joined(self, items: Tensor, added: Tensor | float, encoded: Tensor | None) -> Tensor:
        views = []
        for name in self.names:
            if name in COUNTED:
                views.append(self.fixed[name][items])
                continue
            rows = encoded if name == "encoded" else self.unprompted(name, items) + added
            assert rows is not None
            if self.graph.offsets is None and name != "propagated" and self._has_unit_rows:
                rows = F.normalize(rows, dim=-1)
            views.append(rows if self.counts is None else rows * self.counts[items])
        return torch.cat(views, -1)

    def _scale(self, variances: Tensor) -> Tensor:
        """For each column, what brings its view's root mean square length to the view's weight."""
        # The raw view is the noisiest. And three columns of structure with the weight of a hundred
        # features would be the leading axes, whatever they say of the classes.
        of_degrees = min(1.0, 3 / self.filled**0.5)
        scales, weights = [], {"raw": 0.5, "structure": of_degrees, "direction": of_degrees}
        parts = (part.split(self.widths) for part in (variances, self.centre.square()))
        for name, variance, square in zip(self.names, *parts, strict=True):
            if name not in COUNTED:  # Their columns alone have units of their own.
                variance, square = (v.mean().expand_as(v) for v in (variance, square))
            scale = weights.get(name, 1.0) * (len(variance) * variance).rsqrt()
            scales.append(torch.where(variance > CONSTANT**2 * square, scale, 0))
        return torch.cat(scales)


def _differ_in_length(graph: Graph) -> bool:
    """Whether any row of features is neither empty nor of length one."""
    squares = (graph.features * graph.features).sum(axis=1)
    return bool((np.minimum(squares, abs(squares - 1)) > 1e-3).any())
