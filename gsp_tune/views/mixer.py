"""Several views of each item, mixed into one centred embedding. Transductive; not in the paper."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config.keys import built
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.data.subgraphs import graph_means
from gsp_tune.errors import GspTuneError
from gsp_tune.models.layers import ROWS_AT_ONCE
from gsp_tune.models.prototypes import SHARPNESS
from gsp_tune.models.runtime import moved
from gsp_tune.views.base import View
from gsp_tune.views.data import ViewData
from gsp_tune.views.features import Raw
from gsp_tune.views.kernel import LANDMARKS, Kernel, invented_landmarks

# Added to each axis's share of the largest variance, so that whitening blows up no empty axis.
VARIANCE_FLOOR = 1e-3
# A spread this small beside the mean is rounding, and scaling it up would make it a feature.
CONSTANT = 1e-5
# A view with at most this many numbers is remembered for the graph's next trial.
MOST_FLOATS_REMEMBERED = 2**24

Added = Callable[[slice], Tensor | float]
"""What the prompt adds to the features of a range of the items, after the adapter."""
Then = Callable[[Tensor], Tensor]
"""Takes the embeddings of a few items at a time, so that those of all are never held at once."""


class Mixer(nn.Module):
    """The views of one graph, and the map that mixes them.

    No label goes into either, so all splits share one mixer.
    """

    views: Any
    centre: Tensor
    axes: Tensor
    measured: Tensor

    def __init__(
        self, config: Config, graph: Graph, adapter: Tensor, encoded_width: int, n_classes: int
    ) -> None:
        super().__init__()
        assert config.views is not None
        self.settings, self.graph, device = config.views, graph, adapter.device
        self.filled = max(1, int(adapter.any(0).sum()))
        """The adapter's columns before its zero padding, which is neither stored nor smoothed."""
        self._adapter, self._padding = adapter[:, : self.filled], adapter.shape[1] - self.filled

        self.views = nn.ModuleList(
            kind(built(kind.Options, config.own)) for kind in config.view_classes
        )
        for view in self.views:
            view.fit(graph, self._adapter)
        moved(self.views.requires_grad_(False), device)
        self.widths = [
            encoded_width if view.needs_encoder else view.width or adapter.shape[1]
            for view in self.views
        ]
        self._node_counts = None
        if graph.offsets is not None and self.settings.pooling == "sum":
            self._node_counts = torch.tensor(np.diff(graph.offsets)[:, None], device=device)

        head = config.head_class
        n_columns = sum(self.widths)
        wanted_axes = head.components or self.settings.components or 0
        self._keeps_columns, self._goes_by_direction = head.keeps_columns, bool(head.knows)
        n_axes = (
            n_columns if head.keeps_columns else min(max(wanted_axes, 2 * n_classes), n_columns)
        )
        self.register_buffer("centre", torch.zeros(n_columns, device=device))
        self.register_buffer("axes", torch.zeros(n_columns, n_axes, device=device))
        self._standardised = config.features == "standardised"
        if self._standardised:  # It is stored, since a few new nodes might not show it.
            self.register_buffer("measured", torch.tensor(_differ_in_length(graph)))
        self._view_keeps_lengths = any(view.keeps_lengths for view in self.views)
        may_keep_lengths = self._standardised or self._view_keeps_lengths
        self._has_height = may_keep_lengths and not head.keeps_columns
        self.kernel = Kernel(n_axes, device) if head.kernel_columns else None
        self.width = n_axes + int(self._has_height) + (LANDMARKS if self.kernel else 0)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Mixer":
        """A stack of splits shares it too."""
        return self

    def forward(
        self, items: Tensor, added: Added, encoded: Tensor | None, then: Then | None = None
    ) -> Tensor:
        """Returns items × `width`, in rows of length `SHARPNESS`, given the encoder's output."""
        chunks = map(self.embedded, self._chunks(items, added, encoded))
        return torch.cat(list(map(then, chunks) if then else chunks), -2)

    def features(self, items: Tensor) -> Tensor:
        """Returns the items' own features after the adapter, which is what a prompt reads."""
        return self._padded(self._computed_views[0][items])

    @property
    def unprompted(self) -> list[Tensor | None]:
        """Each view's items × columns before any prompt, or None for the encoder's output."""
        return self._computed_views[1]

    def unprompted_chunks(self, encoded: Tensor | None) -> Iterator[Tensor]:
        """Yields all items' views side by side, before any prompt, a few rows at a time."""
        everything = torch.arange(self.graph.n_items, device=self.centre.device)
        return self._chunks(everything, lambda _: 0.0, encoded)

    def fit(self, encoded: Tensor | None) -> None:
        """Learns the map from every item, without a prompt.

        The map centres the views, gives each its weight, keeps the leading principal axes, and
        scales each axis by its variance to the power −whitening / 2.
        """
        chunks, n_items = partial(self.unprompted_chunks, encoded), self.graph.n_items
        total = torch.stack([rows.sum(0, dtype=torch.double) for rows in chunks()]).sum(0)
        self.centre.copy_(total / n_items)
        centred = (rows - self.centre for rows in chunks())
        scatter = torch.stack([rows.T @ rows for rows in centred]).sum(0, dtype=torch.double)
        covariance = scatter / n_items

        if self._keeps_columns:
            self.axes.copy_(
                torch.diag(_inverse_deviations(covariance.diagonal(), self.centre.square()))
            )
            return
        scale = self._column_scales(covariance.diagonal())
        variances, axes = torch.linalg.eigh(scale[:, None] * covariance * scale)
        shares = variances.clamp_min(0) / variances[-1].clamp_min(1e-30) + VARIANCE_FLOOR
        axes = scale[:, None] * axes * shares ** (-(self.settings.whitening or 0) / 2)
        axes = axes[:, -self.axes.shape[1] :]
        if self._keeps_lengths:
            axes = axes / (axes * (covariance @ axes)).sum().sqrt().clamp_min(1e-30)
        self.axes.copy_(axes)
        if self.kernel:
            # The axes are principal ones, so the mixed rows vary along each independently.
            along_axes = (axes.T @ covariance @ axes).diagonal()
            self.kernel.fit(invented_landmarks(along_axes, unit_rows=not self._keeps_lengths))

    # These wait for their first use, because a stored model loads its buffers after it is built.

    @cached_property
    def _has_unit_rows(self) -> bool:
        """In a bag of words a node's length mostly reflects its degree, and is dropped."""
        return not (self._standardised and self.measured)

    @cached_property
    def _computed_views(self) -> tuple[Tensor, list[Tensor | None]]:
        """The items' own features, and the views. What was needed to make them is not kept."""
        data = ViewData(self.graph, self._adapter, self.settings.hops or 0, self._has_unit_rows)
        views = [None if view.needs_encoder else self._rows_of(view, data) for view in self.views]
        return self._rows_of(Raw(None), data), views

    @property
    def _keeps_lengths(self) -> bool:
        return not self._has_unit_rows or self._view_keeps_lengths

    def _rows_of(self, view: View, data: ViewData) -> Tensor:
        """Returns the view's items × columns, from an earlier trial if that is safe and cheap."""
        compute = partial(self._checked_rows, view, data)
        if view.state_dict() or self.graph.n_items * self.filled > MOST_FLOATS_REMEMBERED:
            return compute()
        hops = self.settings.hops if view.reads_hops else None
        name: Any = (type(view), repr(dict(view.options or ())), hops, self._adapter.device)
        return data.remembered(name, compute)

    def _checked_rows(self, view: View, data: ViewData) -> Tensor:
        graph = self.graph
        with torch.no_grad():
            rows = view.rows(data)
        rows = torch.as_tensor(rows, dtype=torch.float32, device=self._adapter.device)
        n_rows = graph.n_items if view.describes_graphs else graph.n_nodes
        if rows.shape != (expected := (n_rows, view.width or self.filled)):
            raise GspTuneError(
                f"The view {type(view).__name__} returned the shape {tuple(rows.shape)}, and not "
                f"{expected}. If it has other columns than the features, set its width."
            )
        if rows.isnan().any():
            raise GspTuneError(f"The view {type(view).__name__} returned NaN for some rows.")
        if graph.offsets is None or view.describes_graphs:
            return rows
        return data.product(graph_means(graph.offsets), rows)

    def _padded(self, rows: Tensor) -> Tensor:
        return F.pad(rows, (0, self._padding))

    def _chunks(self, items: Tensor, added: Added, encoded: Tensor | None) -> Iterator[Tensor]:
        """Yields the views side by side, a few rows at a time, since all at once can take GB."""
        for start in range(0, items.shape[-1], ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            encoded_rows = None if encoded is None else encoded[..., rows, :]
            yield self._joined(items[..., rows], added(rows), encoded_rows)

    def _joined(self, items: Tensor, added: Tensor | float, encoded: Any) -> Tensor:
        parts = []
        for view, unprompted in zip(self.views, self.unprompted, strict=True):
            rows = encoded if unprompted is None else unprompted[items]
            if view.width is None:
                if unprompted is not None:
                    rows = self._padded(rows) + added
                scales = self.graph.offsets is None and view.scaled_after_prompt
                if self._goes_by_direction or (scales and self._has_unit_rows):
                    rows = F.normalize(rows, dim=-1)
                if self._node_counts is not None:
                    rows = rows * self._node_counts[items]
            parts.append(rows)
        return torch.cat(parts, -1)

    def _mixed(self, rows: Tensor) -> Tensor:
        """Returns rows whose mean square length is one."""
        mixed = (rows - self.centre) @ self.axes
        return mixed if self._keeps_lengths else F.normalize(mixed, dim=-1)

    def embedded(self, rows: Tensor) -> Tensor:
        """Maps the views side by side to what the head reads."""
        if self._keeps_columns:
            return (rows - self.centre) * self.axes.diagonal()
        z = mixed = self._mixed(rows)
        if self._has_height:
            # Seen from a point above them, rows of any length differ in direction, and a straight
            # boundary stays straight.
            z = F.normalize(F.pad(mixed, (0, 1), value=float(self._keeps_lengths)), dim=-1)
        if self.kernel:
            z = F.normalize(torch.cat([z, self.kernel(mixed)], -1), dim=-1)
        return SHARPNESS * z

    def _column_scales(self, variances: Tensor) -> Tensor:
        """Returns the factors that bring each view's root mean square length to its weight."""
        scales = []
        by_view = (part.split(self.widths) for part in (variances, self.centre.square()))
        for view, variance, square in zip(self.views, *by_view, strict=True):
            if view.width is None:  # Its columns share a unit, so they keep their proportions.
                variance, square = (v.mean().expand_as(v) for v in (variance, square))
            per_column = view.weight(self.filled) / len(variance) ** 0.5
            scales.append(per_column * _inverse_deviations(variance, square))
        return torch.cat(scales)


def _inverse_deviations(variances: Tensor, squared_means: Tensor) -> Tensor:
    """Returns the factors that standardise the columns. That of a constant one is zero."""
    return torch.where(variances > CONSTANT**2 * squared_means, variances.rsqrt(), 0)


def _differ_in_length(graph: Graph) -> bool:
    """Whether any row of features is neither empty nor of length one."""
    squares = (graph.features * graph.features).sum(axis=1)
    return bool((np.minimum(squares, abs(squares - 1)) > 1e-3).any())
