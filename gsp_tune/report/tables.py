"""A sweep's CSV files, as DataFrames. Users' programs rely on their columns."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import pandas as pd

from gsp_tune.estimate import Estimate
from gsp_tune.metrics import column
from gsp_tune.report.members import differing_keys
from gsp_tune.report.naming import pretrained_on
from gsp_tune.report.path import AXES
from gsp_tune.report.results import RIVALS, CellResult, Results

TESTED = ("test_accuracy", "test_accuracy_std", "test_balanced_accuracy", "test_macro_f1")
CALIBRATION = ("val_calibration_error", "test_calibration_error")
COUNTS = ("n_train", "n_val", "n_test")
DIFFERENCE = ("winner_minus_this", "winner_minus_this_low", "winner_minus_this_high")
ENSEMBLE_DIFFERENCE = ("ensemble_minus_this", "ensemble_minus_this_low", "ensemble_minus_this_high")
ESTIMATE = ("estimate", "estimate_low", "estimate_high")


def trials_frame(results: Results, run_ids: Mapping[tuple[str, int], str]) -> pd.DataFrame:
    """The rows of `trials.csv`. `run_ids` are MLflow's, by cell and trial."""
    rows = []
    for trial in (trial for cell in results.cells for trial in cell.trials):
        outcome, run_id = trial.outcome, run_ids.get((trial.cell, trial.number))
        row = {"cell": trial.cell, "trial": trial.number, "state": trial.state} | outcome.measured
        row |= {"seconds": round(outcome.seconds, 3), "error": outcome.error}
        rows.append(trial.values | row | {"mlflow_run_id": run_id})
    last = ["sparsity", "seconds", "error", "mlflow_run_id"]
    return _frame(rows, ["cell", "trial", "state", *_shared_columns(results), *last])


def results_frame(results: Results) -> pd.DataFrame:
    """`results.csv`: a row for each cell and role."""
    rows = []
    for cell in results.cells:
        for role, evaluation in cell.roles.items():
            row = evaluation.values | {"cell": cell.name, "role": role}
            if gain := cell.gains.get(role):
                row |= zip(DIFFERENCE, astuple(gain), strict=True)
            if gain := cell.ensemble_gains.get(role):
                row |= zip(ENSEMBLE_DIFFERENCE, astuple(gain), strict=True)
            row |= evaluation.metrics | estimate_metrics(cell.choice.estimates.get(role))
            row["tuned"] = cell.is_tuned(role) if role in RIVALS else None
            row["pretrained_on"] = pretrained_on(evaluation.values)
            row["test_reads"] = len(cell.choice.earlier) + 1 if evaluation.is_tested else 0
            rows.append(row | {count: getattr(cell.entry, count) for count in COUNTS})
    last = [*TESTED, "sparsity", *COUNTS, *DIFFERENCE, "pretrained_on", "test_reads"]
    last += CALIBRATION
    if results.manifest.metric == "roc-auc":
        last.append("test_roc_auc")
    last += [*ESTIMATE, "tuned"]
    if any("ensemble" in cell.roles for cell in results.cells):
        last += ENSEMBLE_DIFFERENCE
    return _frame(rows, ["cell", "role", *_shared_columns(results), *last])


def estimate_metrics(estimate: Estimate | None) -> dict[str, float]:
    """The estimate and its interval, by their names in `results.csv` and in MLflow."""
    if estimate is None:
        return {}
    return dict(zip(ESTIMATE, (estimate.value, estimate.low, estimate.high), strict=True))


def classes_frame(results: Results) -> pd.DataFrame:
    """`classes.csv`: a row for each cell, role and class."""
    rows = [
        {"cell": cell.name, "role": role, "class": name}
        | {f"{part}_recall": each[i] for part, each in evaluation.recalls.items() if i < len(each)}
        for cell in results.cells
        for role, evaluation in cell.roles.items()
        for i, name in enumerate(cell.classes if evaluation.recalls else ())
    ]
    return _frame(rows, ["cell", "role", "class", "val_recall", "test_recall"])


def confusion_frame(results: Results) -> pd.DataFrame:
    """`confusion.csv`: a row for each cell, class and answer that the model gave to that class."""
    rows = [
        {"cell": cell.name, "role": cell.predicting_role} | row
        for cell in results.cells
        if cell.winner and cell.confusion
        for row in cell.confusion.rows()
    ]
    return _frame(rows, ["cell", "role", "class", "predicted", "count"])


def ensemble_frame(results: Results) -> pd.DataFrame:
    """`ensemble.csv`: a row for each member of each cell's ensemble."""
    score, rows = column("val", results.manifest.metric), []
    keys = ["dataset", "method"]
    for cell in results.cells:
        keys += differing_keys(cell.choice.members)
        for member in cell.choice.members:
            row = member.values | {"cell": cell.name, "dataset": cell.dataset, score: member.score}
            rows.append(row | member.model_dump(include={"source", "number", "weight"}))
    return _frame(rows, ["cell", "source", "number", "weight", score, *dict.fromkeys(keys)])


def features_frame(results: Results) -> pd.DataFrame:
    """`selected_features.csv`: the `selected_features` of every cell."""
    selected = (selected_features(results, cell) for cell in results.cells)
    frames = [frame for frame in selected if frame is not None]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def lambda_frame(results: Results) -> pd.DataFrame:
    """`lambda.csv`: a row for each complete trial that has a λ or `nonzeros`."""
    score = column("val", results.manifest.metric)
    keys = dict.fromkeys(["dataset", "method", *AXES, *results.manifest.varied])
    measured = [score, f"{score}_se", "below_best", "below_best_se", "sparsity", "stability"]
    last = ["stability_by_chance", "best", "one_se", "chosen", "on_front"]
    rows = [row for cell in results.cells for row in cell.path.rows()]
    return _frame(rows, ["cell", "trial", *keys, *measured, *last])


def selected_features(results: Results, cell: CellResult) -> pd.DataFrame | None:
    """How many of the splits' prompts touch each feature, most often first."""
    winner = cell.winner
    if winner is None or "prompts" not in winner.arrays or winner.values["method"] == "no-prompt":
        return None
    touched = ((prompts := winner.arrays["prompts"]) != 0).any(-1)
    named = winner.values.get("prompt_space") == "attributes" or winner.values["adapter"] == "none"
    names = results.manifest.datasets[cell.dataset].columns or []
    if named and names and (columns := winner.arrays.get("columns")) is not None:
        names = [names[column] if column >= 0 else "(only in the source)" for column in columns]
        names += [f"text model[{i}]" for i in range(touched.shape[1] - len(names))]
    if not named or len(names) != touched.shape[1]:  # `features: degree` replaces the columns.
        names = [f"{'feature' if named else 'latent'} {i}" for i in range(touched.shape[1])]
    table = pd.DataFrame({"cell": cell.name, "feature": names, "splits_selected": touched.sum(0)})
    table = table.assign(frequency=touched.mean(0), chance=touched.mean())
    table["mean_magnitude"] = ((prompts.astype(float) ** 2).sum(-1) ** 0.5).mean(0)
    return table.sort_values(["frequency", "mean_magnitude"], ascending=False, kind="stable")


def _shared_columns(results: Results) -> list[str]:
    validated = (column("val", metric) for metric in ("accuracy", results.manifest.metric))
    return list(dict.fromkeys(["dataset", "method", "lam", *results.manifest.varied, *validated]))


def _frame(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame([list(map(row.get, columns)) for row in rows], columns=columns)
    # A whole number stays whole where other rows leave it empty.
    whole = [n for n in columns if {type(row.get(n)) for row in rows} == {int, type(None)}]
    return frame.astype(dict.fromkeys(whole, "Int64"))
