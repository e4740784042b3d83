"""`lam: auto`: where a prompt thins and empties, learned from the sparsity of a cell's own trials.

Sparsity comes from the training labels alone, so no validation figure moves a λ. Every trial is a
measurement, and none is spent on finding the range.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit

from gsp_tune.record.trials import TrialRecord
from gsp_tune.search.cells import ROUND, Cell
from gsp_tune.storage import digest

# The first round, in `_unit`s. Adam moves each coordinate by about the rate, so its prompt empties
# near that. Under the others λ is held against the gradient, of whose size little is known.
FIRST = {"adam": (0.03, 0.2, 0.7, 2.0), "other": (1e-4, 1e-3, 1e-2, 1e-1)}
DENSE, EMPTY = 0.1, 0.995
# Sparsity can jump. Two values of λ with a ratio this near to 1 are not worth parting further.
NARROW = 0.01
# A search draws λ for sparsities between these, as the latest trials of its kind predict them.
DRAWN, REMEMBERED = (0.05, 0.98), 100


class Lambdas:
    """Turns the position that a cell's trial is drawn with into its λ."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._seen: dict[str, dict[float, tuple[float, float]]] = defaultdict(dict)
        """For each kind of trial, by position: λ in units, and its sparsity or NaN."""
        self._curves: dict[str, tuple[float, float]] = {}

    def learn(self, drawn: Mapping[str, Any], trial: TrialRecord) -> None:
        """Notes the λ and the sparsity of a trial that has ended."""
        if self.is_auto(drawn):
            sparsity = trial.outcome.sparsity
            point = (
                trial.values["lam"] / _unit(trial.values),
                np.nan if sparsity is None else sparsity,
            )
            self._seen[kind := self._kind(drawn)][drawn["lam"]] = point
            self._curves.pop(kind, None)

    def can_place(self, drawn: Mapping[str, Any]) -> bool:
        """A round of a path waits for the last, so the path is the same on any cluster."""
        if not (self.is_auto(drawn) and self._cell.is_grid):
            return True
        seen = self._seen[self._kind(drawn)]
        return all(step in seen for step in range(drawn["lam"] // ROUND * ROUND))

    def placed(self, drawn: Mapping[str, Any]) -> float:
        """The λ at the position that was drawn as `lam`."""
        values, seen = self._cell.config(drawn).values, self._seen[kind := self._kind(drawn)]
        first, unit = FIRST.get(values["optimizer"], FIRST["other"]), _unit(values)
        if not self._cell.is_grid:
            if kind not in self._curves:
                self._curves[kind] = fitted_curve([*seen.values()][-REMEMBERED:], first)
            centre, spread = self._curves[kind]
            wanted = np.interp(drawn["lam"], (0, 1), DRAWN)
            return float(f"{unit * np.exp(centre + spread * logit(wanted)):.3g}")
        rounds_done, step = divmod(drawn["lam"], ROUND)
        earlier = [seen[position] for position in range(rounds_done * ROUND)]
        new = unit * np.array(next_round(earlier) if earlier else first)
        # The values are rounded as far as they can be without two becoming one.
        every = [*new, *(unit * lam for lam, _ in earlier)]
        digits = next(
            (n for n in range(3, 9) if len({f"{v:.{n}g}" for v in every}) == len(every)), 9
        )
        return float(f"{new[step]:.{digits}g}")

    def is_auto(self, drawn: Mapping[str, Any]) -> bool:
        """Whether the `lam` that was drawn is a position, whose λ is still to be `placed`."""
        return self._cell.finds_lambda and "lam" in drawn

    def _kind(self, drawn: Mapping[str, Any]) -> str:
        """Each point of a grid has its own path. A search pools what `_unit` makes alike."""
        keys = drawn.keys() - {"lam"} if self._cell.is_grid else ("method", "optimizer")
        return digest({key: drawn.get(key) for key in keys})


def next_round(points: list[tuple[float, float]]) -> list[float]:
    """More values of λ, given each earlier one and its sparsity: beyond an end of the path that is
    not yet dense or empty, and otherwise into the gaps over which sparsity moves most."""
    lams, measured = np.array(sorted(points)).T
    logs, known = np.log(lams), ~np.isnan(measured)
    if not known.any():  # A method need not report any. Its path stays within the first round.
        known, measured = ~known, np.linspace(0, 1, len(logs))
    sparsity = np.interp(logs, logs[known], measured[known])
    below = above = 0
    if sparsity[0] >= EMPTY:
        below = ROUND
    elif sparsity[-1] <= DENSE:
        above = ROUND
    else:
        # Features that no labelled item sees stay zero at any λ, so a path may never be dense.
        if 1 - sparsity[1] < 0.95 * (1 - sparsity[0]):
            below = int(sparsity[0] > DENSE) + int(sparsity[0] > 0.8)
        above = int(sparsity[-1] < EMPTY) + int(sparsity[-1] < 0.8)
    # From 90 to 99% a prompt loses nine tenths of its features, so the sparse end counts for more.
    stretched = sparsity + sparsity**2 - np.log10(1.02 - sparsity)
    widths = np.diff(logs)
    weights = np.abs(np.diff(stretched)) * np.minimum(widths / NARROW, 1) + 1e-3 * widths
    shares = np.zeros(len(widths), int)
    for _ in range(ROUND - below - above):
        shares[np.argmax(weights / (shares + 1))] += 1
    inside = [np.linspace(logs[i], logs[i + 1], n + 2)[1:-1] for i, n in enumerate(shares)]
    outside = [logs[0] - 2 * np.arange(1, below + 1), logs[-1] + 1.5 * np.arange(1, above + 1)]
    return np.exp(np.sort(np.concatenate(inside + outside))).tolist()


def fitted_curve(
    points: list[tuple[float, float]], first: tuple[float, ...]
) -> tuple[float, float]:
    """The centre and spread of sparsity ≈ σ((log λ − centre) / spread), from λ and sparsity.
    With few points it stays near the range of `first`, and where they all miss that it leaves."""
    logs = np.log(first)
    guess, usual = np.median(logs), np.ptp(logs) / 6
    lams, sparsity = np.array([p for p in points if not np.isnan(p[1])]).reshape(-1, 2).T
    centres = guess + usual * np.linspace(-30, 30, 241)[:, None, None]
    spreads = usual * np.geomspace(0.25, 2, 7)[:, None]
    z = (np.log(lams) - centres) / spreads
    misfit = np.square(expit(z) - sparsity).sum(-1, keepdims=True)
    prior = 2e-4 * np.abs(centres - guess) / usual + 0.02 * np.log(spreads / usual) ** 2
    centre, spread, _ = np.unravel_index(np.argmin(misfit + prior), misfit.shape)
    return centres[centre].item(), spreads[spread].item()


def _unit(values: Mapping[str, Any]) -> float:
    """What the range of λ scales with, as far as that is known beforehand."""
    if values["optimizer"] == "prox-adam":
        return 1.0
    return values["lr"] * (values.get("k", 1) ** 0.5 if values["optimizer"] == "adam" else 1)
