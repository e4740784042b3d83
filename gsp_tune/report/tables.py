"""The tables of one sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gsp_tune.config.baselines import BASELINES
from gsp_tune.estimate import Estimate
from gsp_tune.metrics import METRIC_WORDS, column
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.report.formats import TextTable, percent
from gsp_tune.report.path import AXES
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.verdict import RIVALS, mean_over, pretrained_on, pretraining_of, settings_of

TESTED = ("test_accuracy", "test_accuracy_std", "test_balanced_accuracy", "test_macro_f1")
CALIBRATION = ("val_calibration_error", "test_calibration_error")
COUNTS = ("n_train", "n_val", "n_test")
DIFFERENCE = ("winner_minus_this", "winner_minus_this_low", "winner_minus_this_high")
ESTIMATE = ("estimate", "estimate_low", "estimate_high")
EXPECTED = "Expected [95%]"
MOST_NAMED_FEATURES = MOST_NAMED_CLASSES = 50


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
            gain = vars(cell.gains[role]).values() if role in cell.gains else ()
            row |= dict(zip(DIFFERENCE, gain, strict=False)) | evaluation.metrics
            row |= estimate_metrics(cell.choice.estimates.get(role))
            row["tuned"] = cell.is_tuned(role) if role in RIVALS else None
            row["pretrained_on"] = pretrained_on(evaluation.values)
            row["test_reads"] = len(cell.choice.earlier) + 1 if evaluation.is_tested else 0
            rows.append(row | {count: getattr(cell.entry, count) for count in COUNTS})
    last = [*TESTED, "sparsity", *COUNTS, *DIFFERENCE, "pretrained_on", "test_reads"]
    last += CALIBRATION
    if results.manifest.metric == "roc-auc":
        last.append("test_roc_auc")
    last += [*ESTIMATE, "tuned"]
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


def classes_table(cell: CellResult) -> TextTable | None:
    """Each class's recall under the roles that can predict, the winner's worst class first."""
    part = "test" if cell.roles["winner"].is_tested else "val"
    roles = [role for role in ("winner", *BASELINES) if role in cell.roles]
    recalls = {r: cell.roles[r].recalls[part] for r in roles if part in cell.roles[r].recalls}
    if "winner" not in recalls:
        return None
    n_shown = min(np.isfinite(recalls["winner"]).sum(), MOST_NAMED_CLASSES)
    worst = np.argsort(recalls["winner"])[:n_shown]
    rows = [[cell.classes[i], *(percent(recall[i]) for recall in recalls.values())] for i in worst]
    words = "the test set" if part == "test" else "validation"
    title = f"The share of each class that is recognised on {words} (recall), lowest first"
    return TextTable(title, ["Class", *recalls], rows)


def lambda_frame(results: Results) -> pd.DataFrame:
    """`lambda.csv`: a row for each complete trial that has a λ or `nonzeros`."""
    score = column("val", results.manifest.metric)
    keys = dict.fromkeys(["dataset", "method", *AXES, *results.manifest.varied])
    measured = [score, f"{score}_se", "below_best", "below_best_se", "sparsity", "stability"]
    last = ["stability_by_chance", "best", "one_se", "chosen"]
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
    if not named or len(names) != touched.shape[1]:  # `features: degree` replaces the columns.
        names = [f"{'feature' if named else 'latent'} {i}" for i in range(touched.shape[1])]
    table = pd.DataFrame({"cell": cell.name, "feature": names, "splits_selected": touched.sum(0)})
    table = table.assign(frequency=touched.mean(0), chance=touched.mean())
    table["mean_magnitude"] = ((prompts.astype(float) ** 2).sum(-1) ** 0.5).mean(0)
    return table.sort_values(["frequency", "mean_magnitude"], ascending=False, kind="stable")


def features_table(selected: pd.DataFrame) -> TextTable:
    """The columns that the prompt selected most often, from `selected_features`."""
    top = (chosen := selected[selected["frequency"] > 0]).head(MOST_NAMED_FEATURES)
    title = (
        f"The first {len(top)} of the {len(chosen)} columns that the prompt selected. By chance, "
        f"a column would be selected in {percent(selected['chance'].iloc[0])} of the splits"
    )
    rows = [[r.feature, percent(r.frequency), f"{r.mean_magnitude:.2g}"] for r in top.itertuples()]
    headers = ["Column", "Share of splits", "Mean magnitude"]
    return TextTable(title, headers, rows)


def roles_table(cell: CellResult) -> TextTable:
    """A cell's winner beside its controls."""
    rows = [
        {
            "Role": role,
            EXPECTED: _expected(cell.choice.estimates.get(role)),
            **_measurements(evaluation),
        }
        | {"Winner minus this [95%]": str(cell.gains.get(role, ""))}
        for role, evaluation in cell.roles.items()
    ]
    return TextTable.of(
        f"The winner ({pretraining_of([cell])}) and the controls that it is compared with", rows
    )


def cells_table(results: Results) -> TextTable:
    """A row for each cell."""
    rows = []
    for cell in results.cells:
        row = {"Cell": cell.name.replace(",", ", "), "Trials": str(len(cell.trials))}
        row["Winner"] = "no winner"
        if winner := cell.winner:
            row["Winner"] = settings_of(winner.values, cell.entry.searched)
            row |= {EXPECTED: _expected(cell.estimate), **_measurements(winner)}
            row["Pre-trained on"] = pretrained_on(winner.values)
        counts = " / ".join(str(getattr(cell.entry, count)) for count in COUNTS)
        rows.append(row | {"Labels: train / validation / test": counts})
    return TextTable.of("Each cell's winner", rows)


def datasets_tables(results: Results) -> list[TextTable]:
    """The winner beside the baselines, where cells differ in nothing but dataset, seed and fold."""
    cells = [cell for cell in results.cells if cell.winner and cell.winner.is_tested]
    if not cells or any(set(cell.entry.keys) - {"dataset", "seed", "fold"} for cell in cells):
        return []
    groups = {cell.dataset: [c for c in cells if c.dataset == cell.dataset] for cell in cells}
    named = list(groups.items())
    if len(groups) > 1:
        named.append(("Mean", cells))
    baselines = [r for r in (*BASELINES, "majority") if all(r in cell.roles for cell in cells)]

    def row(name: str, group: list[CellResult], metric: str) -> dict[str, str]:
        credits = [(cell, cell.roles["winner"].credit(metric)) for cell in group]
        won = mean_over(credits)
        interval = f"[{100 * max(won.low, 0):.1f}, {100 * won.high:.1f}]"
        texts = {"Dataset": name, "Winner": f"{100 * won.mean:.1f} {interval}"}
        for role in baselines:
            gain = mean_over([(c, credit - c.roles[role].credit(metric)) for c, credit in credits])
            texts[role] = f"{100 * (won.mean - gain.mean):.1f}"
            texts[f"Winner minus {role}"] = str(gain)
        return texts

    folds = ", folds" if any("fold" in cell.entry.keys for cell in cells) else ""
    how = f"in %, over seeds{folds} and splits, with 95% intervals; {pretraining_of(cells)}"
    return [
        TextTable.of(
            f"Test {METRIC_WORDS[metric]} {how}",
            [row(name, group, metric) for name, group in named],
        )
        for metric in dict.fromkeys(["accuracy", cells[0].roles["winner"].compared_in])
    ]


def _expected(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{percent(estimate.value)} [{100 * estimate.low:.1f}, {100 * estimate.high:.1f}]"


def _measurements(evaluation: Evaluation) -> dict[str, str]:
    metrics, words = evaluation.metrics, METRIC_WORDS[metric := evaluation.outcome.metric]
    if accuracy := percent(metrics.get("test_accuracy")):
        accuracy += f" ± {100 * metrics['test_accuracy_std']:.1f}"
    texts = {"Validation": percent(evaluation.outcome.score), "Test": accuracy}
    if metric != "accuracy":
        texts = {f"Validation {words}": texts["Validation"], "Test accuracy": accuracy}
        texts[f"Test {words}"] = percent(metrics.get(column("test", metric)))
    error = metrics.get("test_calibration_error")
    texts["Calibration error"] = "" if error is None else f"{100 * error:.1f}"
    return texts | {"Sparsity": percent(metrics.get("sparsity"))}


def _shared_columns(results: Results) -> list[str]:
    validated = (column("val", metric) for metric in ("accuracy", results.manifest.metric))
    return list(dict.fromkeys(["dataset", "method", "lam", *results.manifest.varied, *validated]))


def _frame(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame([list(map(row.get, columns)) for row in rows], columns=columns)
    # A whole number stays whole where other rows leave it empty.
    whole = [n for n in columns if {type(row.get(n)) for row in rows} == {int, type(None)}]
    return frame.astype(dict.fromkeys(whole, "Int64"))
