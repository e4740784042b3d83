"""The tables of results that people read, in the report, the terminal and a notebook."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gsp_tune.config.baselines import BASELINES
from gsp_tune.estimate import Estimate
from gsp_tune.metrics import METRIC_WORDS, column
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.report.formats import TextTable, percent
from gsp_tune.report.naming import (
    cell_in_words,
    pretrained_on,
    pretraining_of,
    role_in_words,
    settings_of,
)
from gsp_tune.report.questions.parts import PARTS
from gsp_tune.report.questions.reasons import why_no_columns
from gsp_tune.report.results import YARDSTICKS, CellResult, Results, mean_over
from gsp_tune.report.statistics import Difference
from gsp_tune.report.tables import selected_features

EXPECTED = "Expected [95%]"
WINNERS_GAIN = "Winner minus this [95%]"
PREDICTORS = ("ensemble", "winner", *BASELINES)
"""The roles that can have a fitted model."""
MOST_NAMED_FEATURES = MOST_NAMED_CLASSES = 50


def summary_table(results: Results) -> TextTable | None:
    """The one table that goes with the verdict, unless nothing was measured."""
    table = cells_table(results) if results.cells[1:] else _roles_table(results.cells[0])
    if table and any("±" in text for row in table.rows for text in row):
        return replace(table, title=f"{table.title}. ± is the standard deviation over the splits")
    return table


def _roles_table(cell: CellResult) -> TextTable | None:
    if not _is_measured(cell):
        return None
    rows = [
        {"Role": role, EXPECTED: expected(cell.choice.estimates.get(role))}
        | _scores(cell.roles[role])
        | {"Sparsity": percent(cell.roles[role].outcome.sparsity)}
        | {WINNERS_GAIN: str(cell.gains.get(role, ""))}
        for role in _predicting_first(cell, cell.roles)
    ]
    title = f"The winner ({pretraining_of([cell])}) and the models that it is compared with"
    return TextTable.of(title + _unit_of_gains(cell), rows)


def models_table(cell: CellResult) -> TextTable | None:
    """The models that could predict, and guessing."""
    if not _is_measured(cell):
        return None
    rows = []
    for role in _predicting_first(cell, (*PREDICTORS, "majority")):
        error = cell.roles[role].metrics.get("test_calibration_error")
        row = {"Model": "the commonest class" if role == "majority" else role}
        row[EXPECTED] = expected(cell.choice.estimates.get(role))
        row |= _scores(cell.roles[role])
        row["Test calibration error"] = "" if error is None else f"{100 * error:.1f}"
        row["Ensemble minus this [95%]"] = str(cell.ensemble_gains.get(role, ""))
        rows.append(row | {WINNERS_GAIN: str(cell.gains.get(role, ""))})
    return TextTable.of(
        "The model that predicts, and then the alternatives" + _unit_of_gains(cell), rows
    )


def controls_table(cell: CellResult) -> TextTable | None:
    """The winner beside the controls that each change one part of it."""
    controls = [role for role in cell.roles if role not in (*PREDICTORS, *YARDSTICKS)]
    if not controls or not _is_measured(cell):
        return None
    rows = [
        {"Role": role, "What it is": role_in_words(role)}
        | _scores(cell.roles[role])
        | {"Sparsity": percent(cell.roles[role].outcome.sparsity)}
        | {WINNERS_GAIN: str(cell.gains.get(role, ""))}
        for role in ("winner", *controls)
    ]
    return TextTable.of(
        "The winner, and the controls that each change one part of it" + _unit_of_gains(cell), rows
    )


def classes_table(cell: CellResult) -> TextTable | None:
    """Each class's recall under the roles that can predict, the first one's worst class first."""
    part = "test" if cell.roles["winner"].is_tested else "val"
    if part == "val" and cell.confusion:
        return None  # The table of counts has these labels' recall, with luck allowed for.
    roles = _predicting_first(cell, PREDICTORS)
    recalls = {r: cell.roles[r].recalls[part] for r in roles if part in cell.roles[r].recalls}
    if not recalls:
        return None
    first = next(iter(recalls.values()))
    worst = np.argsort(first)[: min(np.isfinite(first).sum(), MOST_NAMED_CLASSES)]
    rows = [[cell.classes[i], *(percent(recall[i]) for recall in recalls.values())] for i in worst]
    words = "the test set" if part == "test" else "validation"
    return TextTable(f"Each class's recall on {words}, lowest first", ["Class", *recalls], rows)


def features_table(results: Results, cell: CellResult) -> TextTable | None:
    """The data's own columns that the winner's prompt selected most often."""
    if why_no_columns(cell):
        return None
    selected = selected_features(results, cell)
    if selected is None or (chosen := selected[selected["frequency"] > 0]).empty:
        return None
    top = chosen.head(MOST_NAMED_FEATURES)
    title = (
        f"The first {len(top)} of the {len(chosen)} columns that the prompt selected. By chance, "
        f"a column would be selected in {percent(selected['chance'].iloc[0])} of the splits"
    )
    rows = [[r.feature, percent(r.frequency), f"{r.mean_magnitude:.2g}"] for r in top.itertuples()]
    return TextTable(title, ["Column", "Share of splits", "Mean magnitude"], rows)


def cells_table(results: Results) -> TextTable:
    """A row for each cell, about the model that predicts and then the winner."""
    rows = []
    for cell in results.cells:
        row = {"Cell": cell_in_words(cell), "Predicts": "no winner"}
        if winner := cell.winner:
            row |= {"Predicts": cell.predicting_role, EXPECTED: expected(cell.estimate)}
            row |= _scores(cell.roles[cell.predicting_role])
            row["Winner"] = settings_of(winner.values, [])
            row["Sparsity"] = percent(winner.outcome.sparsity)
        rows.append(row)
    return TextTable.of("The results of the model that predicts in each cell, and its winner", rows)


def winners_table(results: Results) -> TextTable:
    """A row for each cell, with its winner's settings and what they were chosen on."""
    parts = ["train", "validation"]
    if any(cell.entry.n_test for cell in results.cells):
        parts.append("test")
    rows = []
    for cell in results.cells:
        row = {"Cell": cell_in_words(cell), "Trials": str(len(cell.trials)), "Winner": "no winner"}
        if winner := cell.winner:
            row["Winner"] = settings_of(winner.values, cell.entry.searched)
            row |= _scores(winner)
            row["Pre-trained on"] = pretrained_on(winner.values)
        counts = (cell.entry.n_train, cell.entry.n_val, cell.entry.n_test)[: len(parts)]
        rows.append(row | {f"Labels: {' / '.join(parts)}": " / ".join(map(str, counts))})
    return TextTable.of("Each cell's winner, and its results", rows)


def benefits_table(results: Results) -> TextTable | None:
    """What each part adds in each cell, on held-out labels."""
    rows = [
        {"Cell": cell_in_words(cell)}
        | {words.capitalize(): str(cell.benefits.get(part, "")) for part, words in PARTS.items()}
        for cell in results.cells
        if cell.benefits
    ]
    title = "The points that each part adds on held-out labels, with 95% intervals"
    return TextTable.of(title, rows) if rows else None


def datasets_tables(results: Results) -> list[TextTable]:
    """The winner beside the baselines, where cells differ in nothing but dataset, seed and fold."""
    cells = [cell for cell in results.cells if cell.winner and cell.winner.is_tested]
    if not cells or any(set(cell.entry.keys) - {"dataset", "seed", "fold"} for cell in cells):
        return []
    groups = {cell.dataset: [c for c in cells if c.dataset == cell.dataset] for cell in cells}
    named = list(groups.items())
    if len(groups) > 1:
        named.append(("Mean", cells))
    baselines = [r for r in YARDSTICKS if all(r in cell.roles for cell in cells)]

    def row(name: str, group: list[CellResult], metric: str) -> dict[str, str]:
        credits = [(cell, cell.roles["winner"].credit(metric)) for cell in group]
        won = mean_over(credits)
        texts = {"Dataset": name, "Winner": _mean_with_interval(won)}
        for role in baselines:
            gain = mean_over([(c, credit - c.roles[role].credit(metric)) for c, credit in credits])
            texts[role] = f"{100 * (won.mean - gain.mean):.1f}"
            texts[f"Winner minus {role}"] = str(gain)
        if all("ensemble" in cell.roles for cell in cells):
            averaged = [(cell, cell.roles["ensemble"].credit(metric)) for cell in group]
            texts["Ensemble"] = _mean_with_interval(mean_over(averaged))
            gaps = [(c, c.roles["ensemble"].credit(metric) - credit) for c, credit in credits]
            texts["Ensemble minus winner"] = str(mean_over(gaps))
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


def _mean_with_interval(result: Difference) -> str:
    return f"{100 * result.mean:.1f} [{100 * max(result.low, 0):.1f}, {100 * result.high:.1f}]"


def _unit_of_gains(cell: CellResult) -> str:
    """Ends a title with the metric that differences are in, unless that is accuracy."""
    metric = cell.roles["winner"].compared_in
    if metric == "accuracy" or not cell.gains:
        return ""
    return f". Differences are in {METRIC_WORDS[metric]}"


def _is_measured(cell: CellResult) -> bool:
    return bool(cell.winner and (cell.winner.outcome.val or cell.winner.is_tested))


def _predicting_first(cell: CellResult, roles: Iterable[str]) -> list[str]:
    """Those of the roles that the cell has."""
    return [role for role in dict.fromkeys([cell.predicting_role, *roles]) if role in cell.roles]


def expected(estimate: Estimate | None) -> str:
    """An estimate with its interval, as tables give it."""
    if estimate is None:
        return ""
    return f"{percent(estimate.value)} [{100 * estimate.low:.1f}, {100 * estimate.high:.1f}]"


def _scores(evaluation: Evaluation) -> dict[str, str]:
    """A role's validation and test results, by their headers."""
    metrics, words = evaluation.metrics, METRIC_WORDS[metric := evaluation.outcome.metric]
    if accuracy := percent(metrics.get("test_accuracy")):
        accuracy += f" ± {100 * metrics['test_accuracy_std']:.1f}"
    if metric == "accuracy":
        return {"Validation": percent(evaluation.outcome.score), "Test": accuracy}
    return {
        f"Validation {words}": percent(evaluation.outcome.score),
        "Test accuracy": accuracy,
        f"Test {words}": percent(metrics.get(column("test", metric))),
    }
