"""Which λ was chosen, and how sparse it makes the prompt."""

from collections.abc import Callable, Sequence

from gsp_tune.report.formats import number, percent
from gsp_tune.report.path import leaves_untouched
from gsp_tune.report.questions.answer import Answer
from gsp_tune.report.results import CellResult

QUESTION = "Which λ, and how sparse is the prompt?"


def of_cell(cell: CellResult) -> Answer:
    """The winner's place on the path of λ. Without a path, just its sparsity."""
    if sentences := cell.path.sentences():
        return Answer(QUESTION, [" ".join(sentences[:2])], sentences[2:])
    if (sparsity := _sparsity(cell)) is not None:
        return Answer(QUESTION, [f"The winner's prompt {leaves_untouched(sparsity)}."])
    return Answer(QUESTION, ["The winner's method has no λ."] if cell.path.points else [])


def of_cells(cells: Sequence[CellResult]) -> Answer:
    """The ranges of the winners' λ and sparsity."""
    winners = [cell.roles["winner"].values for cell in cells]
    sentences = []
    if lams := [values["lam"] for values in winners if "lam" in values]:
        sentences.append(f"The winners' λ is {_span(lams, number)}.")
    if shares := [share for share in map(_sparsity, cells) if share is not None]:
        whose = "Their" if lams else "The winners'"
        sentences.append(
            f"{whose} prompts leave {_span(shares, percent)} of the features untouched."
        )
    return Answer(QUESTION, [" ".join(sentences)] if sentences else [])


def _sparsity(cell: CellResult) -> float | None:
    winner = cell.roles["winner"]
    return None if winner.values["method"] == "no-prompt" else winner.outcome.sparsity


def _span(values: Sequence[float], formatted: Callable[[float], str]) -> str:
    least, most = formatted(min(values)), formatted(max(values))
    return least if least == most else f"from {least} to {most}"
