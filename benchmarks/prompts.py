"""Prints the tables of docs/results/benchmark.md: python -m benchmarks.prompts SWEEP_FOLDER."""

import sys
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.formats import TextTable
from gsp_tune.report.results import CellResult, Results, mean_over

DATASETS = ("Cora", "CiteSeer", "PubMed", "Wisconsin", "Cornell")
# Accuracy in % on those datasets, by shots and method. The page names the sources.
PUBLISHED = {
    (1, "no-prompt"): (50.1, 48.1, 58.6, 31.7, 34.9),
    (1, "supervised"): (29.8, 27.6, 51.5, 20.2, 24.0),
    (1, "finetune"): (30.5, 31.4, 49.9, 20.1, 24.5),
    (1, "gpf"): (35.2, 32.8, 48.1, 24.1, 24.4),
    (1, "gpf-plus"): (34.1, 31.1, 48.5, 27.0, 24.6),
    (1, "gsfp"): (38.6, 34.6, 50.7, 25.1, 25.1),
    (1, "gsmfp"): (39.3, 33.6, 50.7, 27.1, 25.3),
    (1, "all-in-one"): (12.5, 20.7, 39.8, 24.1, 20.6),
    (1, "gppt"): (20.1, 26.1, 59.9, 23.2, 23.0),
    (1, "graphprompt"): (34.9, 25.7, 46.0, 21.5, 25.0),
    (1, "spiking-gpf"): (51.8, 40.8, 62.6, 27.3, 25.2),
    (1, "uniprompt"): (47.1, 49.3, 57.5, 61.4, 51.3),
    (5, "edgeprompt"): (58.6, 43.3, 67.8, None, None),
    (5, "edgeprompt-plus"): (62.9, 46.2, 67.4, None, None),
    (5, "graphtop"): (63.4, None, 68.3, None, None),
    (5, "pronog"): (60.0, None, 68.2, None, None),
}

Rows = dict[str, list[CellResult]]
"""For each method, its cell on each dataset."""


def _interval(cell: CellResult) -> str:
    found = mean_over([(cell, cell.winner.credit())])
    return (
        f"{100 * found.mean:.1f} ± {100 * max(found.high - found.mean, found.mean - found.low):.1f}"
    )


def _gain(cells: list[CellResult], baseline: list[CellResult]) -> str:
    pairs = zip(cells, baseline, strict=True)
    gaps = [(ours, ours.winner.credit() - theirs.winner.credit()) for ours, theirs in pairs]
    return "" if cells is baseline else str(mean_over(gaps))


def accuracies(shots: int, rows: Rows) -> TextTable:
    means = np.array([[cell.winner.credit().mean() for cell in own] for own in rows.values()])
    ranks = rankdata(-means.round(12), axis=0).mean(1)
    lines = [
        [
            method,
            *map(_interval, rows[method]),
            f"{rank:.1f}",
            *(_gain(rows[method], rows[name]) for name in ("no-prompt", "propagate")),
            f"{fmean(t.outcome.seconds for cell in rows[method] for t in cell.trials):.1f}",
        ]
        for rank, method in sorted(zip(ranks, rows, strict=True))
    ]
    headers = ["Method", *DATASETS, "Rank", "− no-prompt", "− propagate", "Seconds"]
    return TextTable(f"Shots: {shots}", headers, lines)


def _beside(cell: CellResult, published: float | None) -> str:
    if published is None:
        return ""
    ours = 100 * cell.winner.credit().mean(1)
    below = ", below" * bool(ours.mean() + ours.std() < published)
    return f"{ours.mean():.1f} ± {ours.std():.1f} ({published}){below}"


def main(path: str) -> None:
    cells = {
        tuple(cell.entry.fixed[key] for key in ("shots", "method", "dataset")): cell
        for cell in Results.read(SweepFolder.existing(path)).cells
    }
    by_shots: dict[int, Rows] = {}
    for shots, method, _ in cells:
        by_shots.setdefault(shots, {})[method] = [cells[shots, method, name] for name in DATASETS]
    for shots, rows in by_shots.items():
        print(accuracies(shots, rows).markdown())
    lines = [
        [str(shots), method, *map(_beside, by_shots[shots][method], figures)]
        for (shots, method), figures in PUBLISHED.items()
    ]
    print(TextTable("Beside the published", ["Shots", "Method", *DATASETS], lines).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
