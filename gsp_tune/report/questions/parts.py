"""Whether the graph, pre-training and the prompt each helped.

Held-out labels answer that for the model that predicts, and a test set's controls for the winner.
"""

from collections.abc import Mapping, Sequence

from gsp_tune.report.formats import TextTable
from gsp_tune.report.naming import in_listed_order
from gsp_tune.report.questions.answer import Answer, against, in_metric, in_words, interval, joined
from gsp_tune.report.results import RIVALS, YARDSTICKS, CellResult, mean_gain
from gsp_tune.report.statistics import Difference
from gsp_tune.wording import counted

QUESTION = "Did the graph, pre-training and the prompt help?"
PARTS = {"graph": "the graph", "pretraining": "pre-training", "prompt": "the prompt"}
# The candidates without a prompt are mostly untrained too, so a gain over them may be the head's.
ON_HELD_OUT = PARTS | {"prompt": "the prompt or the training that comes with it"}
CONTROLS = {"pretraining": "random-encoder", "prompt": "no-prompt"}
"""By part, the control that is the winner without it."""


def of_cell(cell: CellResult) -> Answer:
    """What held-out labels show, and then what the test set shows."""
    held_out, details = [], []
    if cell.benefits:
        metric = in_metric(cell.roles["winner"].outcome.metric)
        held_out.append(f"On held-out labels{metric}, {_findings(cell.benefits, ON_HELD_OUT)}.")
        details.append(
            "On held-out labels, the model that predicts is compared with one that is chosen in "
            "the same way, but only among settings that lack the part. Those without a prompt are "
            "mostly untrained too."
        )
    # How the rivals were tuned takes words. The table of controls is enough for the others.
    details += [_gain(role, gain, [cell]) for role, gain in cell.gains.items() if role in RIVALS]
    return Answer(QUESTION, _brief(held_out, [cell]), details)


def of_cells(cells: Sequence[CellResult]) -> Answer:
    """In how many cells each part helps on held-out labels, and the controls' mean results."""
    tallies: list[str] = []
    for part, words in ON_HELD_OUT.items():
        if benefits := [cell.benefits[part] for cell in cells if part in cell.benefits]:
            helped = sum(benefit.low > 0 for benefit in benefits)
            verb = "" if tallies else " measurably helps"
            tallies.append(f"{words}{verb} in {helped} of {counted(len(benefits), 'cell')}")
    held_out = [f"On held-out labels, {joined(tallies)}."] if tallies else []
    details = []
    for role in in_listed_order(role for cell in cells for role in cell.gains):
        if role not in YARDSTICKS:
            having = _with_control(cells, role)
            averaged = f", on average over {counted(len(having), 'cell')}"
            details.append(_gain(role, mean_gain(having, "winner", role), having, averaged))
    return Answer(QUESTION, _brief(held_out, cells), details)


def parts_table(cell: CellResult) -> TextTable | None:
    """A row for each part, and a column for each kind of evidence that the cell has."""
    tested = {part: cell.gains[role] for part, role in CONTROLS.items() if role in cell.gains}
    columns = {
        "On held-out labels, for the model that predicts": _in_words_by_part(cell.benefits),
        "On the test set, for the winner": _in_words_by_part(tested),
    }
    if "prompt" in tested and _is_unfair("no-prompt", tested["prompt"], [cell]):
        columns["On the test set, for the winner"]["prompt"] = "a gain is not shown"
    if not (columns := {header: texts for header, texts in columns.items() if texts}):
        return None
    rows = [
        [words.capitalize(), *(texts.get(part, "not measured") for texts in columns.values())]
        for part, words in PARTS.items()
    ]
    return TextTable("With each part against without it", ["Part", *columns], rows)


def _in_words_by_part(differences: Mapping[str, Difference]) -> dict[str, str]:
    return {part: in_words(difference) for part, difference in differences.items()}


def _brief(held_out: list[str], cells: Sequence[CellResult]) -> list[str]:
    """Adds what the test shows to the `held_out` entry, and names the parts that neither covers."""
    tested, unfair = {}, False
    for part, role in CONTROLS.items():
        if having := _with_control(cells, role):
            tested[part] = mean_gain(having, "winner", role) if cells[1:] else cells[0].gains[role]
            unfair = _is_unfair(role, tested[part], having)
    entries = list(held_out)
    if tested:
        opening = (
            "For the winners on their test sets" if cells[1:] else "For the winner on the test set"
        )
        metric = in_metric(cells[0].roles["winner"].compared_in)
        entries.append(f"{opening}{metric}, {_findings(tested, PARTS, unfair)}.")
    known = {*tested, *(part for cell in cells for part in cell.benefits)}
    if unknown := [words for part, words in PARTS.items() if part not in known]:
        sentence = f"This sweep cannot tell whether {joined(unknown, 'or')} helps."
        entries.append(f"{entries.pop()} {sentence}" if entries else sentence)
    return entries


def _findings(
    differences: Mapping[str, Difference], causes: Mapping[str, str], is_prompt_unfair: bool = False
) -> str:
    """What the parts add, as in 'the graph adds 2.0 points (…), and the prompt makes no …'.

    `causes` has the words for each part where it makes a difference.
    """
    clauses, level = [], []
    for part in (part for part in PARTS if part in differences):
        difference = differences[part]
        if part == "prompt" and is_prompt_unfair:
            clauses.append("the prompt's gain is not shown, as its control was not equally tuned")
        elif difference.measurable:
            verb = "adds" if difference.mean > 0 else "costs"
            points = f"{abs(100 * difference.mean):.1f} points"
            clauses.append(f"{causes[part]} {verb} {points} ({interval(difference)})")
        else:
            level.append(PARTS[part])
    if level:
        clauses.append(
            f"{joined(level)} {'make' if level[1:] else 'makes'} no measurable difference"
        )
    return "; ".join(clauses)


def _with_control(cells: Sequence[CellResult], role: str) -> list[CellResult]:
    return [cell for cell in cells if role in cell.gains]


def _is_unfair(role: str, gain: Difference, cells: Sequence[CellResult]) -> bool:
    """Whether the winner seems to beat a rival that was not tuned equally, which proves nothing."""
    return role in RIVALS and gain.low > 0 and not all(cell.is_tuned(role) for cell in cells)


def _gain(role: str, gain: Difference, cells: Sequence[CellResult], averaged: str = "") -> str:
    """Compares the cells' winners with a control."""
    opening = against("winner", role, cells[0].roles["winner"].compared_in)
    if all(cell.is_tuned(role) for cell in cells):
        opening += ", equally tuned"
    opening += averaged
    if not _is_unfair(role, gain, cells):
        return f"{opening}: {in_words(gain)}."
    return (
        f"{opening}: a gain is not shown. The winner's settings score "
        f"{100 * gain.mean:.1f} points less {RIVALS[role]} ({interval(gain)}), but they were not "
        "tuned for that. For a fair comparison, run the sweep again with "
        f"'search.rivals=[{', '.join(RIVALS)}]'."
    )
