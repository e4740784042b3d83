"""The plots of the labelling loop: a map of the items, and the estimate round by round."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.report.results import CellResult, Results

MOST_COLOURED, LONGEST_NAME = 18, 30


def item_map(results: Results, cell: CellResult) -> Figure | None:
    """The commonest predicted classes have a colour each, and any others are grey."""
    if not (portrait := cell.portrait) or not portrait.points:
        return None
    x, y, answers, is_labelled = map(np.array, zip(*portrait.points, strict=True))
    paired = matplotlib.colormaps["tab20"]
    palette = [paired(i) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i not in (14, 15)]
    commonest = np.argsort(-np.array(portrait.counts), kind="stable")[:MOST_COLOURED].tolist()
    colours = dict(zip(sorted(commonest), palette, strict=False))
    of_points = np.array([colours.get(answer, paired(15)) for answer in answers.tolist()])
    figure = Figure((9, 5))
    ax = figure.add_subplot()
    ax.set_axis_off()
    ax.scatter(
        x[~is_labelled], y[~is_labelled], 14, of_points[~is_labelled], alpha=0.7, linewidths=0
    )
    ax.scatter(x[is_labelled], y[is_labelled], 40, of_points[is_labelled], edgecolors="black")
    handles = [ax.scatter([], [], 30, color=colour) for colour in colours.values()]
    names = [portrait.classes[label][:LONGEST_NAME] for label in colours]
    if is_labelled.any():
        handles.append(ax.scatter([], [], 40, color="white", edgecolors="black"))
        names.append("labelled")
    ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def estimate_by_labels(results: Results) -> Figure | None:
    """It takes two rounds that have an estimate."""
    points = [(each.n_labels, each.estimate) for each in results.rounds if each.estimate]
    if len(points) < 2:
        return None
    counts = [count for count, _ in points]
    figure = Figure((6, 3))
    ax = figure.add_subplot(
        xlabel="labels", ylabel=f"expected {METRIC_WORDS[results.manifest.metric]}"
    )
    lows, highs = [each.low for _, each in points], [each.high for _, each in points]
    ax.fill_between(counts, lows, highs, alpha=0.2)
    ax.plot(counts, [estimate.value for _, estimate in points], "o-")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure
