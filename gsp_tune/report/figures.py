"""The report's plots. Each function returns None where the sweep has nothing to draw."""

import io
import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.record.selection import mean_and_error
from gsp_tune.report.effects import effects, is_scale
from gsp_tune.report.formats import number
from gsp_tune.report.label_figures import estimate_by_labels, item_map
from gsp_tune.report.path import AXES
from gsp_tune.report.questions.reasons import why_no_columns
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
    "lambda": "Validation {} and the prompt's sparsity in each trial. Bars are standard "
    "errors over the splits. The marks show the best trial, and the sparsest within one standard "
    "error of it (one-se).",
    "shots": "Test accuracy against the number of training labels per class.",
    "rounds": "The expected {} against the number of labels, with its 95% interval.",
    "map": "A sample of the items, in the colours of their predicted classes. Those whose vectors "
    "are alike lie close together (t-SNE). Distances between groups mean little.",
    "front": "Each trial's validation {} and sparsity. The line joins the trials that no other "
    "beats on both, and the star is the winner.",
    "loss": "How training went at each epoch, averaged over the splits.",
    "prompt": "Above, the prompt that the first split learned. Below, what it adds to the "
    "features of the first few nodes. White is zero.",
    "selected": "The share of the splits in which the prompt changed each column.",
    "effects": "Each trial's validation {} against each searched key. The percentage is how much "
    "of the variation between trials that key explains by itself. Keys that the search changed "
    "together can explain the same variation.",
}
LEAST_ACCURACY_SPAN = 0.05
MOST_PANELS = 16
MOST_FEATURES = 30
LEAST_TRIALS_FOR_EFFECTS = 10
MOST_KEYS = 9
MOST_LINES = 6
LEGEND_CHARACTERS = 120
_STAR: dict[str, Any] = {"marker": "*", "s": 170, "edgecolors": "black", "zorder": 5}
_RING: dict[str, Any] = {"color": "none", "edgecolors": "black", "zorder": 6}
_MARKS = {
    "best": _STAR,
    "one-se": _RING | {"marker": "D", "s": 110},
    "chosen": _RING | {"marker": "o", "s": 170},
}


@dataclass(frozen=True)
class Picture:
    """A plot as a PNG image, with its name and caption."""

    name: str
    caption: str
    png: bytes


def sweep_pictures(results: Results) -> list[Picture]:
    """The plots that show all cells together."""
    paths = partial(_paths, cells=results.cells)
    return _drawn(
        results, {"lambda": paths, "shots": _accuracy_by_shots, "rounds": estimate_by_labels}
    )


def cell_pictures(results: Results, cell: CellResult) -> list[Picture]:
    """The plots of one cell. If it is the only cell, `sweep_pictures` draws its path of λ."""
    makers = {
        "map": item_map,
        "front": _front,
        "effects": _effects,
        "loss": _loss_curves,
        "prompt": _heat_maps,
        "selected": _selection_frequency,
    }
    path = {"lambda": partial(_paths, cells=[cell])} if results.cells[1:] else {}
    return _drawn(results, path | {name: partial(make, cell=cell) for name, make in makers.items()})


def _drawn(results: Results, makers: Mapping[str, Callable[[Results], Any]]) -> list[Picture]:
    pictures = []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, make in makers.items():
            if (figure := make(results)) is not None:
                figure.savefig(png := io.BytesIO(), format="png", dpi=130)
                caption = CAPTIONS[name].format(METRIC_WORDS[results.manifest.metric])
                pictures.append(Picture(name, caption, png.getvalue()))
    return pictures


def _paths(results: Results, cells: Sequence[CellResult]) -> Figure | None:
    panels: dict[tuple[str, str], list[CellResult]] = defaultdict(list)
    for cell in cells:
        for key in (key for key in AXES if any(key in t.values for t in cell.path.points)):
            panels[cell.dataset, key].append(cell)
    points = {
        (dataset, key): [t for cell in in_panel for t in cell.path.points if key in t.values]
        for (dataset, key), in_panel in panels.items()
    }
    # A single point is no path.
    shown = [(panel, panels[panel]) for panel in panels if points[panel][1:]][:MOST_PANELS]
    if not shown:
        return None
    # A user's own method may have a λ and report no sparsity.
    has_sparsity = any(t.outcome.sparsity is not None for panel, _ in shown for t in points[panel])
    figure = Figure((9, 2.6 * len(shown) + 0.7))
    colours: dict[str, str] = {}
    rows = figure.subplots(len(shown), 2 if has_sparsity else 1, squeeze=False)
    for ((dataset, key), in_panel), axes in zip(shown, rows, strict=True):
        for cell in in_panel:
            _draw_path(cell, key, axes, colours)
        values = [trial.values[key] for trial in points[dataset, key]]
        for ax, title in zip(axes, (_validation(results), "sparsity"), strict=False):
            _lambda_axis(ax, values)
            ax.set(title=f"{dataset}: {title}", xlabel=AXES[key])
            ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        _widen(axes[0])
        if has_sparsity:
            axes[1].set_ylim(-0.06, 1.08)
    for name, style in _MARKS.items():
        if any(c.get_label() == name for ax in figure.axes for c in ax.collections):
            marker = {"marker": style["marker"], "markersize": style["s"] ** 0.5 * 0.8}
            axes[0].plot([], [], "k", linestyle="", fillstyle="none", label=name, **marker)
    _legend(figure)
    return figure


def _draw_path(cell: CellResult, key: str, axes: Sequence[Axes], colours: dict[str, str]) -> None:
    path, lines = cell.path, defaultdict(list)
    points = [trial for trial in path.points if key in trial.values]
    others = [str([trial.values.get(other) for other in path.others]) for trial in points]
    # Points are joined only where nothing but λ differs between them, and few such lines cross.
    joined = len(set(others)) <= max(1, min(MOST_LINES, len(points) // 2))
    differing = [k for k in path.others if len({str(t.values.get(k)) for t in points}) > 1]
    for trial, rest in zip(points, others, strict=True):
        lines[rest if joined else trial.values["method"]].append(trial)
    marks: dict[int | None, list[str]] = defaultdict(list)
    for rule, selected in path.marks.items():
        marks[selected.number].append(rule)
    marks[cell.choice.trial] = marks[cell.choice.trial] or ["chosen"]
    for trials in lines.values():
        values = trials[0].values
        apart = [f"{k} = {number(values[k])}" for k in differing if k in values and k != "method"]
        label = ", ".join(
            [values["method"], *_named(cell, "method", key), *(apart if joined else [])]
        )
        colour = colours.setdefault(label, f"C{len(colours) % 10}")
        x, style = [trial.values[key] for trial in trials], "o-" if joined else "o"
        scores, errors = np.transpose([mean_and_error(trial.outcome.val) for trial in trials])
        axes[0].errorbar(x, scores, errors, fmt="none", ecolor=colour, alpha=0.35)
        sparsities = np.array([trial.outcome.sparsity for trial in trials], float)
        for ax, y in zip(axes, (scores, sparsities), strict=False):
            ax.plot(x, y, style, color=colour, markersize=4, label=label)
            for index, trial in enumerate(trials):
                for name in marks[trial.number]:
                    mark: dict[str, Any] = {"color": colour, "label": name} | _MARKS[name]
                    ax.scatter(x[index], y[index], **mark)


def _lambda_axis(ax: Axes, lams: Sequence[float]) -> None:
    positive = [lam for lam in lams if lam > 0]
    if not positive:
        return
    if 0 not in lams and max(positive) < 3 * min(positive):
        ax.xaxis.set_major_locator(MaxNLocator(5))  # So narrow a range needs no logarithm.
        return
    least = 10 ** math.floor(math.log10(min(positive)))
    if 0 in lams:
        ax.set_xscale("symlog", linthresh=least, linscale=0.5)
        ax.set_xlim(-least / 4, max(positive) * 1.5)
    else:
        ax.set_xlim(min(positive) / 1.5, max(positive) * 1.5)
        ax.set_xscale("log")
        if max(positive) < 30 * min(positive):  # So short an axis may hold no power of ten.
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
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
    unbeaten = [(t.outcome.sparsity or 0, t.outcome.score or 0) for t in cell.path.front]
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


def _loss_curves(results: Results, cell: CellResult) -> Figure | None:
    recorded = {role: evaluation.outcome.curves for role, evaluation in cell.roles.items()}
    # A line needs two epochs.
    curves = {role: curve for role, curve in recorded.items() if curve.get("epoch", [])[1:]}
    names = [name for name in ("loss", "sparsity") if any(name in c for c in curves.values())]
    if not names:
        return None
    figure = Figure((9, 3.2))
    for ax, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for index, (role, curve) in enumerate(curves.items()):
            if name in curve:
                style = "-" if role == "winner" else "--"
                ax.plot(curve["epoch"], curve[name], style, color=f"C{index}", label=role)
        ax.set(xlabel="epoch", title=name)
    _legend(figure)
    return figure


def _heat_maps(results: Results, cell: CellResult) -> Figure | None:
    arrays = cell.winner.arrays if cell.winner else {}
    # Only the first split is drawn, and its prompt can be empty where another's is not.
    if "prompts" not in arrays or not (arrays["prompts"][0].any() and arrays["added"].any()):
        return None
    figure = Figure((9, 3.8))
    maps = (
        ("the prompt", "prompt vector", arrays["prompts"][0].T),
        ("what it adds", "node", arrays["added"]),
    )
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
    table = None if why_no_columns(cell) else selected_features(results, cell)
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


def _effects(results: Results, cell: CellResult) -> Figure | None:
    enough = len(cell.entry.searched) > 1 and len(cell.complete) >= LEAST_TRIALS_FOR_EFFECTS
    if not enough or not (shares := effects(cell.complete, cell.entry.searched)):
        return None
    columns = min(3, len(shown := list(shares.items())[:MOST_KEYS]))
    figure = Figure((9, 2.3 * math.ceil(len(shown) / columns)))
    axes = figure.subplots(math.ceil(len(shown) / columns), columns, sharey=True, squeeze=False)
    for ax, (key, share) in zip(axes.flat, shown, strict=False):
        points = [(t.values[key], t.outcome.score) for t in cell.complete if key in t.values]
        x, scores = zip(*sorted(points, key=lambda p: (isinstance(p[0], str), p)), strict=True)
        ax.plot(x if is_scale(x) else [number(v)[:20] for v in x], scores, "o", alpha=0.6, ms=4)
        if not is_scale(x):
            ax.set_xmargin(0.15)
            ax.tick_params("x", rotation=20, rotation_mode="xtick")
        elif x[0] > 0 and x[-1] > 10 * x[0]:
            _lambda_axis(ax, x)
        ax.set(title=f"{key}: {share:.0%}")
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for ax in axes.flat[len(shown) :]:
        ax.remove()
    _widen(axes[0, 0])
    return figure


def _named(cell: CellResult, *drawn: str) -> list[str]:
    """The values of the cell's `each` keys, except those that the plot shows in another way."""
    return [
        str(v) for k, v in cell.entry.keys.items() if k not in ("dataset", "seed", "fold", *drawn)
    ]


def _validation(results: Results) -> str:
    return f"validation {METRIC_WORDS[results.manifest.metric]}"


def _widen(ax: Axes) -> None:
    """Widens the y axis, so that a tenth of a point does not look like a finding."""
    low, high = ax.get_ylim()
    margin = max(LEAST_ACCURACY_SPAN - (high - low), 0.1 * (high - low)) / 2
    ax.set_ylim(low - margin, high + margin)
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _legend(figure: Figure) -> None:
    lines = {str(line.get_label()): line for ax in figure.axes for line in ax.get_lines()}
    if 0 < len(lines) <= 15:
        fitting = LEGEND_CHARACTERS // (max(map(len, lines)) + 8)  # A sample is 8 characters wide.
        labels = [textwrap.fill(label, LEGEND_CHARACTERS) for label in lines]
        columns = max(1, min(5, len(lines), fitting))
        figure.legend(lines.values(), labels, loc="outside lower center", ncols=columns)
