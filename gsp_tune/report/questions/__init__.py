"""A user's questions about a sweep, in a module each. The verdict and the report share the answers.

Each module has `of_cell`, for a cell with a winner, and `of_cells`, for all such cells together.
"""

from gsp_tune.report.questions import classes, model, parts, quality, sparsity
from gsp_tune.report.questions.answer import Answer
from gsp_tune.report.results import CellResult, Results

TOPICS = {
    "model": model,
    "quality": quality,
    "classes": classes,
    "parts": parts,
    "sparsity": sparsity,
}


def cell_answers(cell: CellResult) -> dict[str, Answer]:
    """By topic, in the order in which they are told. A topic may have nothing to say."""
    if not cell.winner:
        return _without_winner(f"No winner: {cell.failure}")
    answers = {topic: module.of_cell(cell) for topic, module in TOPICS.items()}
    return _as_told(answers, cell.path.is_whole_search)


def sweep_answers(results: Results) -> dict[str, Answer]:
    """The same for a whole sweep, of one cell or of several."""
    if len(results.cells) == 1:
        return cell_answers(results.cells[0])
    if not (won := [cell for cell in results.cells if cell.winner]):
        none = f"None of the sweep's {len(results.cells)} separate searches (cells) has a winner."
        return _without_winner(none)
    answers = {topic: module.of_cells(won) for topic, module in TOPICS.items()}
    with_lambda = [cell.path for cell in won if cell.path.points]
    is_only_paths = bool(with_lambda) and all(path.is_whole_search for path in with_lambda)
    return _as_told(answers, is_only_paths)


def _without_winner(why: str) -> dict[str, Answer]:
    """The question of λ stays, so that a report shows the trials that have ended."""
    return {"model": Answer(model.QUESTION, [why]), "sparsity": Answer(sparsity.QUESTION, [])}


def _as_told(answers: dict[str, Answer], opens_with_path: bool) -> dict[str, Answer]:
    if opens_with_path:
        return {"sparsity": answers["sparsity"]} | answers
    return answers
