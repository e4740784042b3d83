"""What the model that predicts goes by, for each class, and what the winner's prompt selects."""

from gsp_tune.record.portrait import Portrait
from gsp_tune.report.formats import TextTable, percent
from gsp_tune.report.questions.answer import Answer
from gsp_tune.report.results import CellResult

QUESTION = "What does it go by?"
# Splits must share this much more of their selected features than random choices would.
LEAST_STABILITY = 0.05


def of_cell(cell: CellResult) -> Answer:
    """It has no entry in the verdict."""
    if cell.predicting_role not in cell.choice.models:
        return Answer(QUESTION, [])
    lines = [f"`gsp-tune explain DIR ID` says why one {cell.task} got its label."]
    if cell.portrait is None:
        lines.append("Without an id, it adds a table of all classes and a map to the next report.")
    return Answer(QUESTION, [], lines)


def why_no_columns(cell: CellResult) -> str:
    """Why the features that the winner's prompt selected are not worth listing, if they are not."""
    if cell.winner is None:
        return "There is no winner."
    values, overlap = cell.winner.values, cell.winner.outcome.overlap
    is_named = values.get("prompt_space") == "attributes" or values.get("adapter") == "none"
    # Under a learned adapter, the splits' features are not the same ones.
    can_compare = is_named or values.get("adapter") != "learned"
    if can_compare and overlap and overlap[0] < overlap[1] + LEAST_STABILITY:
        return (
            "The features that the prompt selects are no more stable than chance: two splits share "
            f"{overlap[0]:.0%} of them, and two random choices would share {overlap[1]:.0%}. So "
            "they are not listed."
        )
    if not is_named:
        return (
            "The prompt acts on mixtures of the data's columns, which have no names. For a prompt "
            "that selects columns, set prompt_space=attributes."
        )
    return ""


def classes_table(portrait: Portrait, task: str) -> TextTable:
    """A row for each class, with the columns that speak for it."""
    rows = []
    for name, count, found in zip(
        portrait.classes, portrait.counts, portrait.findings, strict=True
    ):
        row = [name, f"{count:,}", "No columns stand out." if count else "", "", "", ""]
        if found:
            scores = (found.score, found.without, found.without_others)
            row[2:] = [", ".join(found.columns), *map(percent, scores)]
        rows.append(row)
    title = (
        f"What speaks for each class, and its {task}s' mean score once that is removed from them"
    )
    headers = ["Class", "Predicted", "Columns", "Score", "Without them", "Without as many others"]
    return TextTable(title, headers, rows)
