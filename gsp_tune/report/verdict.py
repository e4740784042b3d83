"""A sweep's findings in at most eight entries, and its warnings. The report has the details."""

from collections import defaultdict

from gsp_tune.report.naming import role_in_words
from gsp_tune.report.questions import cell_answers, sweep_answers
from gsp_tune.report.questions.quality import further_caveats
from gsp_tune.report.results import CellResult, Results
from gsp_tune.wording import counted

MOST_FINDINGS, MOST_WARNINGS = 8, 10


def findings(results: Results) -> list[str]:
    """The brief answer to each of the report's questions, in its order."""
    entries = [entry for answer in sweep_answers(results).values() for entry in answer.brief]
    advice = [data.advice for data in results.manifest.datasets.values() if data.advice]
    if advice and results.ok:
        if len(entries) < MOST_FINDINGS:
            entries.append(advice[0])
        else:
            entries[-1] += f" {advice[0]}"
    return entries


def overall(results: Results) -> list[str]:
    """A sweep's findings and then its warnings, for a place that shows a single list."""
    return findings(results) + warnings_of(results)


def verdict(cell: CellResult) -> list[str]:
    """The same for one cell."""
    entries = [entry for answer in cell_answers(cell).values() for entry in answer.brief]
    return entries + cell_warnings(cell)


def warnings_of(results: Results, most: int | None = MOST_WARNINGS) -> list[str]:
    """What failed, and what a user must know before relying on the findings.

    Of several cells' warnings, the `most` are given, and the rest are counted.
    """
    cells = results.cells
    if len(cells) == 1:
        return cell_warnings(cells[0])
    # Cells often share a warning, which is then given once. Those without a winner come first.
    names: dict[str, list[str]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: bool(cell.winner)):
        if not cell.winner:
            names[f"There is no winner, because {cell.failure}"].append(cell.name)
        elif cell.estimate and not cell.estimate.beats_chance:
            names["The labels do not show that the model beats chance."].append(cell.name)
        for text in cell_warnings(cell):
            names[text].append(cell.name)
    lines = []
    for text, (first, *others) in names.items():
        more = f" and {counted(len(others), 'other cell')}" if others else ""
        lines.append(f"{first}{more}: {text}")
    if most and lines[most:]:
        return [*lines[:most], f"The report has {counted(len(lines) - most, 'more warning')}."]
    return lines


def cell_warnings(cell: CellResult) -> list[str]:
    """One cell's warnings. If it has no winner, its only finding says why."""
    if not cell.winner:
        return []
    lines, choice = cell.troubles, cell.choice
    if failed := sum(trial.state == "failed" for trial in cell.trials):
        lines.append(f"{failed} of {len(cell.trials)} trials failed; trials.csv says why.")
    lines += further_caveats(cell)
    if cell.entry.n_chosen and cell.entry.n_val:
        lines.append(
            f"The validation figures, the confusion table and the scores' calibration also rest on "
            f"{counted(cell.entry.n_chosen, 'chosen label')}, which may be easier or harder than "
            f"other {cell.task}s. `gsp-tune score` measures all three on a random sample."
        )
    if not cell.entry.n_val:
        lines.append(
            "Do not read the class scores as probabilities: no label was left to calibrate them."
        )
    if choice.earlier and cell.winner.is_tested:
        lines.append(
            f"The test set has now scored {len(choice.earlier) + 1} winners: trials "
            f"{', '.join(map(str, choice.earlier))} and {choice.trial}. If an earlier test result "
            "guided this choice, the new result is likely to be too high."
        )
    if (choice.rule or choice.earlier) and cell.predicting_role != "winner":
        lines.append(
            f"The winner was chosen again, but {role_in_words(cell.predicting_role)} is what "
            "predicts by default. To predict with the winner, add --role winner."
        )
    return lines
