"""The report's figures. Each function returns None where the sweep has nothing to draw."""

import io
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.tables import selected_features

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
}
CAPTIONS = {
    "lambda": "Validation {} and sparsity against λ. A star marks the choice.",
    "shots": "Test accuracy against labels per class.",
    "front": "Each trial's validation {} and sparsity, and those that none beats on both.",
    "loss": "Training loss and sparsity, as means over the splits.",
    "prompt": "The first split's prompt, and what it adds to the first nodes. White is zero.",
    "selected": "How often the splits' prompts selected a feature. The latent coordinates of a "
    "learned adapter differ from split to split.",
    "importance": "How much each searched key mattered to validation {} (PED-ANOVA).",
}
LEAST_ACCURACY_SPAN = 0.05
MOST_PANELS = 16
MOST_FEATURES = 30
LEAST_TRIALS_FOR_IMPORTANCE = 10
_STAR: dict[str, Any] = {"marker": "*", "s": 170, "edgecolors": "black", "zorder": 5}


@dataclass(frozen=True)
class Picture:
    """A figure, drawn."""

    name: str
    caption: str
    png: bytes


def pictures(results: Results, cell: CellResult) -> Iterator[Picture]:
    """Those of the whole sweep, then those of `cell`."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn = {
            "lambda": _lambda_paths(results),
            "shots": _accuracy_by_shots(results),
            "front": _front(results, cell),
            "loss": _loss_curves(cell),
            "prompt": _heat_maps(cell),
            "selected": _selection_frequency(results, cell),
        }
        for name, figure in drawn.items():
            if figure is not None:
                figure.savefig(png := io.BytesIO(), format="png", dpi=130)
                caption = CAPTIONS[name].format(METRIC_WORDS[results.manifest.metric])
                yield Picture(name, caption, png.getvalue())


def _lambda_paths(results: Results) -> Figure | None:
    panels: dict[str, list[CellResult]] = defaultdict(list)
    for cell in results.cells:
        if any("lam" in trial.values for trial in cell.complete):
            panels[cell.dataset].append(cell)
    if not panels:
        return None
    shown = list(panels.items())[:MOST_PANELS]
    figure = Figure((9, 2.6 * len(shown) + 0.7))
    colours: dict[str, str] = {}
    rows = figure.subplots(len(shown), 2, squeeze=False)
    for (dataset, cells), axes in zip(shown, rows, strict=True):
        for cell in cells:
            _draw_path(cell, axes, colours)
        lams = [t.values["lam"] for cell in cells for t in cell.complete if "lam" in t.values]
        for ax, title in zip(axes, (_validation(results), "sparsity"), strict=True):
            _lambda_axis(ax, lams)
            ax.set(title=f"{dataset}: {title}", xlabel="λ")
            ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        _widen(axes[0])
        axes[1].set_ylim(-0.06, 1.08)
    _legend(figure)
    return figure


def _draw_path(cell: CellResult, axes: Sequence[Axes], colours: dict[str, str]) -> None:
    trials = sorted((t for t in cell.complete if "lam" in t.values), key=lambda t: t.values["lam"])
    others = _named(cell, "method", "lam")
    # Points are joined only where nothing but λ differs between them.
    line = "-" if set(cell.entry.searched) <= {"lam", "method"} else ""
    for method in dict.fromkeys(trial.values["method"] for trial in trials):
        label = ", ".join([method, *others])
        colour = colours.setdefault(label, f"C{len(colours) % 10}")
        own = [trial for trial in trials if trial.values["method"] == method]
        lams = [trial.values["lam"] for trial in own]
        for ax, measure in zip(axes, ("score", "sparsity"), strict=True):
            values = np.array([getattr(trial.outcome, measure) for trial in own], float)
            ax.plot(lams, values, f"o{line}", color=colour, markersize=4, label=label)
            for trial, value in zip(own, values, strict=True):
                if trial.number == cell.choice.trial:
                    ax.scatter(trial.values["lam"], value, color=colour, **_STAR)


def _lambda_axis(ax: Axes, lams: Sequence[float]) -> None:
    positive = [lam for lam in lams if lam > 0]
    if not positive:
        return
    least = 10 ** math.floor(math.log10(min(positive)))
    if 0 in lams:
        ax.set_xscale("symlog", linthresh=least, linscale=0.5)
        ax.set_xlim(-least / 4, max(positive) * 1.5)
    else:
        ax.set_xlim(min(positive) / 1.5, max(positive) * 1.5)
        ax.set_xscale("log")
    # The default labels are mathtext, which is off so that users' names stay text.
    ax.xaxis.set_major_formatter(lambda x, _: f"{x:g}")
    ax.xaxis.set_minor_formatter("")


def _accuracy_by_shots(results: Results) -> Figure | None:
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for cell in results.cells:
        n, winner = cell.entry.keys.get("shots"), cell.winner
        if isinstance(n, int) and winner and winner.is_tested:
            line = panels[cell.dataset][", ".join(_named(cell, "shots")) or "winner"]
            line[n].append(winner.metrics["test_accuracy"])
    if not panels:
        return None
    shown = list(panels.items())[:MOST_PANELS]
    figure = Figure((9, 3 * math.ceil(len(shown) / 2) + 0.5))
    colours: dict[str, str] = {}
    for index, (dataset, lines) in enumerate(shown):
        ax = figure.add_subplot(math.ceil(len(shown) / 2), min(2, len(shown)), index + 1)
        for label, points in lines.items():
            shots, colour = sorted(points), colours.setdefault(label, f"C{len(colours) % 10}")
            ax.plot(shots, [np.mean(points[n]) for n in shots], "o-", color=colour, label=label)
        ax.set(title=dataset, xlabel="shots", ylabel="test accuracy")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _legend(figure)
    return figure


def _front(results: Results, cell: CellResult) -> Figure | None:
    trials = [trial for trial in cell.complete if trial.outcome.sparsity is not None]
    if len(trials) < 2:
        return None
    points = [(t.outcome.sparsity or 0, t.outcome.score or 0) for t in trials]
    unbeaten: list[tuple[float, float]] = []
    for point in sorted(points, reverse=True):
        if not unbeaten or point[1] > unbeaten[-1][1]:
            unbeaten.append(point)
    figure = Figure((9, 3))
    ax = figure.add_subplot(xlabel="sparsity", ylabel=_validation(results), xlim=(-0.03, 1.03))
    ax.plot(*np.transpose(points), "o", markersize=4, color="0.6")
    ax.plot(*np.transpose(unbeaten), "o-", drawstyle="steps-post", markersize=4)
    for trial, point in zip(trials, points, strict=True):
        if trial.number == cell.choice.trial:
            ax.scatter(point[0], point[1], **_STAR)
    _widen(ax)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def _loss_curves(cell: CellResult) -> Figure | None:
    curves = {role: s.outcome.curves for role, s in cell.roles.items() if s.outcome.curves}
    if not curves:
        return None
    figure = Figure((9, 3.2))
    for ax, name in zip(figure.subplots(1, 2), ("loss", "sparsity"), strict=True):
        for index, (role, own) in enumerate(curves.items()):
            if name in own:
                style = "-" if role == "winner" else "--"
                ax.plot(own["epoch"], own[name], style, color=f"C{index}", label=role)
        ax.set(xlabel="epoch", title=name)
    _legend(figure)
    return figure


def _heat_maps(cell: CellResult) -> Figure | None:
    arrays = cell.winner.arrays if cell.winner else {}
    if not np.any(arrays.get("prompts", 0)):
        return None
    figure = Figure((9, 3.8))
    maps = (("Pᵀ", "prompt vector", arrays["prompts"][0].T), ("SPᵀ", "node", arrays["added"]))
    colours = matplotlib.colormaps["coolwarm"].with_extremes(bad="white")
    for ax, (title, rows, values) in zip(figure.subplots(2, 1, sharex=True), maps, strict=True):
        limit = float(np.abs(values).max()) or 1
        shown, scale = np.ma.masked_equal(values, 0), Normalize(-limit, limit)
        image = ax.imshow(shown, colours, scale, aspect="auto", interpolation="none")
        ax.set(title=title, ylabel=rows, yticks=[])
        figure.colorbar(image, ax=ax, format="%.2g")
    ax.set_xlabel("feature")
    return figure


def _selection_frequency(results: Results, cell: CellResult) -> Figure | None:
    table = selected_features(results, cell)
    if table is None or not 0 < (chance := table["chance"].iloc[0]) < 1:
        return None
    top = table.head(MOST_FEATURES)
    figure = Figure((9, 3.4))
    ax = figure.add_subplot(ylabel="share of splits", title=f"{len(top)} of {len(table)} features")
    ax.bar(range(len(top)), top["frequency"])
    ax.set_xticks(range(len(top)), [name[:28] for name in top["feature"]], rotation=60, ha="right")
    ax.axhline(chance, color="black", linestyle="--", label="chance")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _named(cell: CellResult, *drawn: str) -> list[str]:
    """The values of its `each` keys, but for those that panels, means and `drawn` axes show."""
    return [str(v) for k, v in cell.entry.keys.items() if k not in ("dataset", "seed", *drawn)]


def _validation(results: Results) -> str:
    return f"validation {METRIC_WORDS[results.manifest.metric]}"


def _widen(ax: Axes) -> None:
    """So that a tenth of a point does not fill the axis and look like a finding."""
    low, high = ax.get_ylim()
    margin = max(LEAST_ACCURACY_SPAN - (high - low), 0.1 * (high - low)) / 2
    ax.set_ylim(low - margin, high + margin)
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _legend(figure: Figure) -> None:
    lines = {str(line.get_label()): line for ax in figure.axes for line in ax.get_lines()}
    if len(lines) <= 12:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=min(4, len(lines)))
