"""The tables of one sweep."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gsp_tune.report.formats import TextTable
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.verdict import number, percent, settings_of

METRICS = ("val_accuracy", "test_accuracy", "test_accuracy_std", "test_macro_f1", "sparsity")
COUNTS = ("n_train", "n_val", "n_test")
DIFFERENCE = ("winner_minus_this", "winner_minus_this_low", "winner_minus_this_high")


def trials_frame(results: Results, run_ids: Mapping[tuple[str, int], str]) -> pd.DataFrame:
    keys = _keys(results)
    rows = [
        [
            *(cell.name, trial.number, trial.state, *map(trial.values.get, keys)),
            *(trial.outcome.val_accuracy, trial.outcome.sparsity, round(trial.outcome.seconds, 3)),
            *(trial.outcome.error, run_ids.get((cell.name, trial.number))),
        ]
        for cell in results.cells
        for trial in cell.trials
    ]
    measured = ["val_accuracy", "sparsity", "seconds", "error", "mlflow_run_id"]
    return _frame(rows, ["cell", "trial", "state", *keys, *measured])


def results_frame(results: Results) -> pd.DataFrame:
    keys, rows = _keys(results), []
    for cell in results.cells:
        for role, scored in cell.roles.items():
            gain = cell.gains.get(role)
            rows.append(
                [
                    *(cell.name, role, *map(scored.values.get, keys)),
                    *map(scored.metrics.get, METRICS),
                    *map(cell.described.get, COUNTS),
                    *((gain.mean, gain.low, gain.high) if gain else (None,) * 3),
                ]
            )
    return _frame(rows, ["cell", "role", *keys, *METRICS, *COUNTS, *DIFFERENCE])


def selected_features(results: Results, cell: CellResult) -> pd.DataFrame | None:
    """How many of the splits' prompts touch each feature, most often first."""
    winner = cell.winner
    if winner is None or winner.prompts is None or winner.values["method"] == "no-prompt":
        return None
    touched = (winner.prompts != 0).any(-1)
    if winner.values.get("prompt_space") == "attributes" or winner.values["adapter"] == "none":
        columns = results.manifest["datasets"][cell.dataset]["columns"]
        names = columns or [f"feature {i}" for i in range(touched.shape[1])]
    else:
        names = [f"latent {i}" for i in range(touched.shape[1])]
    if len(names) != touched.shape[1]:  # `features: degree` replaces the columns.
        names = [f"feature {i}" for i in range(touched.shape[1])]
    table = {
        "cell": cell.name,
        "feature": names,
        "splits_selected": touched.sum(0),
        "frequency": touched.mean(0),
        "chance": touched.mean(),
        "mean_magnitude": ((winner.prompts.astype(float) ** 2).sum(-1) ** 0.5).mean(0),
    }
    order = ["frequency", "mean_magnitude"]
    return pd.DataFrame(table).sort_values(order, ascending=False, kind="stable")


def roles_table(cell: CellResult) -> TextTable:
    rows = [
        [
            role,
            percent(scored.metrics.get("val_accuracy")),
            _test(scored.metrics),
            percent(scored.metrics.get("sparsity")),
            str(cell.gains.get(role, "")),
        ]
        for role, scored in cell.roles.items()
    ]
    headers = ["Role", "Validation", "Test", "Sparsity", "Winner minus this [95%]"]
    return _without_empty_columns("The winner and its controls", headers, rows)


def cells_table(results: Results) -> TextTable:
    rows = []
    for cell in results.cells:
        metrics = cell.winner.metrics if cell.winner else {}
        chosen = cell.winner and settings_of(cell.winner.values, cell.described["searched"])
        rows.append(
            [
                *(cell.name.replace(",", ", "), number(len(cell.trials)), chosen or "no winner"),
                *(percent(metrics.get("sparsity")), percent(metrics.get("val_accuracy"))),
                *(_test(metrics), " / ".join(str(cell.described[n]) for n in COUNTS)),
            ]
        )
    labels = "Labels: train / validation / test"
    headers = ["Cell", "Trials", "Winner", "Sparsity", "Validation", "Test", labels]
    return _without_empty_columns("Each cell's winner", headers, rows)


def _test(metrics: Mapping[str, float]) -> str:
    if "test_accuracy" not in metrics:
        return ""
    return f"{percent(metrics['test_accuracy'])} ± {100 * metrics['test_accuracy_std']:.1f}"


def _without_empty_columns(title: str, headers: list[str], rows: list[list[str]]) -> TextTable:
    kept = [i for i in range(len(headers)) if any(row[i] for row in rows)]
    return TextTable(title, [headers[i] for i in kept], [[row[i] for i in kept] for row in rows])


def _keys(results: Results) -> list[str]:
    return list(dict.fromkeys(["dataset", "method", "lam", *results.manifest["varied"]]))


def _frame(rows: list[list[Any]], columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=columns)
    for index, name in enumerate(columns):
        # A whole number stays whole where other rows leave it empty.
        if {type(row[index]) for row in rows} == {int, type(None)}:
            frame[name] = frame[name].astype("Int64")
    return frame
