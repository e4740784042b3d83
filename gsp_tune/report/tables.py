"""The tables of one sweep."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gsp_tune.metrics import METRIC_WORDS, column
from gsp_tune.report.formats import TextTable
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.verdict import (
    mean_over,
    number,
    percent,
    pretrained_on,
    pretraining_of,
    settings_of,
)

TESTED = ("test_accuracy", "test_accuracy_std", "test_balanced_accuracy", "test_macro_f1")
BASELINES = ("propagate", "majority")
COUNTS = ("n_train", "n_val", "n_test")
DIFFERENCE = ("winner_minus_this", "winner_minus_this_low", "winner_minus_this_high")


def trials_frame(results: Results, run_ids: Mapping[tuple[str, int], str]) -> pd.DataFrame:
    keys, measured = _keys(results), [*_validated(results), "sparsity"]
    rows = [
        [
            *(cell.entry.name, trial.number, trial.state, *map(trial.values.get, keys)),
            *(*map(trial.outcome.measured.get, measured), round(trial.outcome.seconds, 3)),
            *(trial.outcome.error, run_ids.get((cell.entry.name, trial.number))),
        ]
        for cell in results.cells
        for trial in cell.trials
    ]
    others = ["seconds", "error", "mlflow_run_id"]
    return _frame(rows, ["cell", "trial", "state", *keys, *measured, *others])


def results_frame(results: Results) -> pd.DataFrame:
    keys, rows, metrics = _keys(results), [], [*_validated(results), *TESTED, "sparsity"]
    for cell in results.cells:
        for role, scored in cell.roles.items():
            gain = cell.gains.get(role)
            rows.append(
                [
                    *(cell.entry.name, role, *map(scored.values.get, keys)),
                    *map(scored.metrics.get, metrics),
                    *(getattr(cell.entry, count) for count in COUNTS),
                    *((gain.mean, gain.low, gain.high) if gain else (None,) * 3),
                    pretrained_on(scored.values),
                ]
            )
    return _frame(rows, ["cell", "role", *keys, *metrics, *COUNTS, *DIFFERENCE, "pretrained_on"])


def selected_features(results: Results, cell: CellResult) -> pd.DataFrame | None:
    """How many of the splits' prompts touch each feature, most often first."""
    winner = cell.winner
    if winner is None or "prompts" not in winner.arrays or winner.values["method"] == "no-prompt":
        return None
    touched = ((prompts := winner.arrays["prompts"]) != 0).any(-1)
    named = winner.values.get("prompt_space") == "attributes" or winner.values["adapter"] == "none"
    names = results.manifest.datasets[cell.dataset].columns or []
    if not named or len(names) != touched.shape[1]:  # `features: degree` replaces the columns.
        names = [f"{'feature' if named else 'latent'} {i}" for i in range(touched.shape[1])]
    table = {
        "cell": cell.entry.name,
        "feature": names,
        "splits_selected": touched.sum(0),
        "frequency": touched.mean(0),
        "chance": touched.mean(),
        "mean_magnitude": ((prompts.astype(float) ** 2).sum(-1) ** 0.5).mean(0),
    }
    order = ["frequency", "mean_magnitude"]
    return pd.DataFrame(table).sort_values(order, ascending=False, kind="stable")


def roles_table(cell: CellResult) -> TextTable:
    metric = cell.roles["winner"].outcome.metric
    rows = [
        [
            role,
            *_figures(scored.metrics, metric),
            percent(scored.metrics.get("sparsity")),
            str(cell.gains.get(role, "")),
        ]
        for role, scored in cell.roles.items()
    ]
    headers = ["Role", *_figure_headers(metric), "Sparsity", "Winner minus this [95%]"]
    return _without_empty_columns(
        f"The winner, {pretraining_of([cell])}, and its controls", headers, rows
    )


def cells_table(results: Results) -> TextTable:
    rows = []
    for cell in results.cells:
        metrics = cell.winner.metrics if cell.winner else {}
        chosen = cell.winner and settings_of(cell.winner.values, cell.entry.searched)
        rows.append(
            [
                *(
                    cell.entry.name.replace(",", ", "),
                    number(len(cell.trials)),
                    chosen or "no winner",
                ),
                *(percent(metrics.get("sparsity")), *_figures(metrics, results.manifest.metric)),
                " / ".join(str(getattr(cell.entry, n)) for n in COUNTS),
                pretrained_on(cell.winner.values) if cell.winner else "",
            ]
        )
    labels = "Labels: train / validation / test"
    headers = [
        "Cell",
        "Trials",
        "Winner",
        "Sparsity",
        *_figure_headers(results.manifest.metric),
        labels,
    ]
    return _without_empty_columns("Each cell's winner", [*headers, "Pre-trained on"], rows)


def datasets_tables(results: Results) -> list[TextTable]:
    """The winner beside the baselines, where cells differ in nothing but dataset and seed."""
    cells = [cell for cell in results.cells if cell.winner and cell.winner.is_tested]
    if not cells or any(set(cell.entry.keys) - {"dataset", "seed"} for cell in cells):
        return []
    groups = {cell.dataset: [c for c in cells if c.dataset == cell.dataset] for cell in cells}
    named = [*groups.items(), *[("Mean", cells)] * (len(groups) > 1)]
    baselines = [role for role in BASELINES if all(role in cell.roles for cell in cells)]
    headers = ["Dataset", "Winner", *(h for r in baselines for h in (r, f"Winner minus {r}"))]
    return [
        TextTable(
            f"Test {METRIC_WORDS[metric]} in %, over seeds and splits, with 95% intervals; "
            + pretraining_of(cells),
            headers,
            [[name, *_beside(baselines, group, metric)] for name, group in named],
        )
        for metric in dict.fromkeys(["accuracy", cells[0].roles["winner"].compared_in])
    ]


def _beside(baselines: list[str], cells: list[CellResult], metric: str) -> list[str]:
    ours = [(cell, cell.roles["winner"].credit(metric)) for cell in cells]
    won = mean_over(ours)
    row = [f"{100 * won.mean:.1f} [{100 * max(won.low, 0):.1f}, {100 * won.high:.1f}]"]
    for role in baselines:
        gain = mean_over([(cell, own - cell.roles[role].credit(metric)) for cell, own in ours])
        row += [f"{100 * (won.mean - gain.mean):.1f}", str(gain)]
    return row


def _validated(results: Results) -> list[str]:
    return [
        column("val", metric) for metric in dict.fromkeys(["accuracy", results.manifest.metric])
    ]


def _figure_headers(metric: str) -> list[str]:
    if metric == "accuracy":
        return ["Validation", "Test"]
    return [f"Validation {METRIC_WORDS[metric]}", "Test accuracy", f"Test {METRIC_WORDS[metric]}"]


def _figures(metrics: Mapping[str, float], metric: str) -> list[str]:
    accuracy = percent(metrics.get("test_accuracy"))
    figures = [
        percent(metrics.get(column("val", metric))),
        accuracy and f"{accuracy} ± {100 * metrics['test_accuracy_std']:.1f}",
    ]
    return figures + [percent(metrics.get(column("test", metric)))] * (metric != "accuracy")


def _without_empty_columns(title: str, headers: list[str], rows: list[list[str]]) -> TextTable:
    kept = [i for i in range(len(headers)) if any(row[i] for row in rows)]
    return TextTable(title, [headers[i] for i in kept], [[row[i] for i in kept] for row in rows])


def _keys(results: Results) -> list[str]:
    return list(dict.fromkeys(["dataset", "method", "lam", *results.manifest.varied]))


def _frame(rows: list[list[Any]], columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=columns)
    for index, name in enumerate(columns):
        # A whole number stays whole where other rows leave it empty.
        if {type(row[index]) for row in rows} == {int, type(None)}:
            frame[name] = frame[name].astype("Int64")
    return frame
