"""Which classes the model that predicts confuses."""

from collections.abc import Sequence

import numpy as np

from gsp_tune.report.confusion import Confusion
from gsp_tune.report.formats import percent
from gsp_tune.report.naming import cell_in_words
from gsp_tune.report.questions.answer import Answer, quoted
from gsp_tune.report.results import CellResult
from gsp_tune.wording import counted

QUESTION = "Which classes does it confuse?"
CANNOT_TELL = "This sweep cannot tell which classes the model confuses."


def of_cell(cell: CellResult) -> Answer:
    """The commonest mistake, and the class that is missed most."""
    confusion, details = cell.confusion, []
    recalls, where = _recalls(cell)
    sentences = [_commonest_mistake(confusion, cell.task)] if confusion else []
    if hardest := _hardest_class(cell):
        sentences.append(f"The hardest class is {hardest[1]}.")
    elif recalls.size and not confusion:
        sentences.append(f"On {where}, every {cell.task} is recognised.")
    if sentences and cell.trains_on_few:
        details.append(
            f"These mistakes were made after training on {counted(cell.entry.n_train, 'label')}. "
            "The model that predicts has more labels, and is likely to make fewer mistakes."
        )
    if confusion and not np.allclose(confusion.counts, confusion.counts.round()):
        details.append(
            f"A {cell.task} that was predicted several times is shared among its answers, so "
            "counts can be fractions. confusion.csv has them all."
        )
    return Answer(QUESTION, [" ".join(sentences) or CANNOT_TELL], details)


def of_cells(cells: Sequence[CellResult]) -> Answer:
    """The class that is missed most in any cell."""
    hardest = [(*worst, cell_in_words(cell)) for cell in cells if (worst := _hardest_class(cell))]
    if not hardest:
        is_measured = any(_recalls(cell)[0].size for cell in cells)
        return Answer(QUESTION, ["No model made a mistake." if is_measured else CANNOT_TELL])
    _, description, name = min(hardest)
    brief = f"The hardest class of any cell is in {name}. It is {description}."
    return Answer(QUESTION, [brief], ["Each cell's section below has its own classes."])


def _commonest_mistake(confusion: Confusion, task: str) -> str:
    if (mistake := confusion.commonest_mistake()) is None:
        return f"It gets every held-out {task} right."
    actual, answer = (quoted(confusion.classes[index]) for index in mistake)
    total = confusion.counts[mistake[0]].sum()
    return (
        f"Its commonest mistake is to label {actual} as {answer}, which happens to "
        f"{confusion.counts[mistake] / total:.0%} of that class's held-out {task}s."
    )


def _hardest_class(cell: CellResult) -> tuple[float, str] | None:
    """The lowest recall, and its class in words. None if no mistake is known."""
    recalls, where = _recalls(cell)
    if not (recalls < 1).any():
        return None
    worst = int(np.nanargmin(recalls))
    return recalls[worst], (
        f"{quoted(cell.classes[worst])}: on {where}, {percent(recalls[worst])} of its "
        f"{cell.task}s are recognised"
    )


def _recalls(cell: CellResult) -> tuple[np.ndarray, str]:
    """Each class's recall under the model that predicts, and where it was measured."""
    if cell.confusion:  # These come first, so that the words agree with the table of counts.
        return cell.confusion.recalls, "held-out labels"
    measured = cell.roles[cell.predicting_role].recalls
    if "test" in measured:
        return measured["test"], "the test set"
    return np.array(cell.choice.recalls or measured.get("val", []), float), "validation"
