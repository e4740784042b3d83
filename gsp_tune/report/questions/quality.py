"""How good the model will be, how sure that is, and what the test set shows."""

from collections.abc import Sequence

from gsp_tune.config.baselines import BASELINES
from gsp_tune.estimate import ONLY_CHOSEN
from gsp_tune.metrics import METRIC_WORDS, column
from gsp_tune.report.formats import percent
from gsp_tune.report.naming import cell_in_words, role_in_words
from gsp_tune.report.questions.answer import Answer, against, in_words
from gsp_tune.report.results import YARDSTICKS, CellResult, mean_gain, mean_over
from gsp_tune.wording import counted

QUESTION = "How good will it be, and how sure is that?"
NOTHING_HELD_OUT = "There is no accuracy to report, because every label was needed for training."
NO_LABELS = (
    "Its accuracy is unknown, and may be no better than chance: names work only where the classes "
    "are topics, and a source only where it is like this data. To find out, label at least two "
    "items of each class, chosen at random, and run the sweep again."
)
NO_MODEL = (
    "There is no estimate of accuracy on other data, because no model was kept. "
    "To get one, set checkpoints=true."
)
NO_SCORES_KEPT = (
    "There is no estimate of accuracy on other data, and the validation result can be far too "
    "high. An estimate needs the trials' validation predictions, which releases before 0.5 did not "
    "keep, so run the sweep with --fresh."
)


def of_cell(cell: CellResult) -> Answer:
    """The estimate with its first caveat, and the test result if there is one."""
    brief, details = _expectation(cell), []
    if cell.estimate and cell.complete[1:]:
        details.append(
            "The best of many trials is partly lucky, so validation results tend to be too high. "
            f"Go by the expected {METRIC_WORDS[cell.estimate.metric]}, which allows for that."
        )
    if cell.roles["winner"].is_tested:
        # The report's table has the other comparisons.
        brief.append(" ".join([_test_result(cell), *_comparisons([cell])[:1]]))
        details += _about_the_test(cell)
    return Answer(QUESTION, brief, details)


def of_cells(cells: Sequence[CellResult]) -> Answer:
    """The range of the estimates, and the mean test result."""
    brief, details = [], []
    estimated = [(cell.estimate, cell) for cell in cells if cell.estimate]
    estimated.sort(key=lambda pair: pair[0].value)
    ends = [f"{estimate} for {cell_in_words(cell)}" for estimate, cell in estimated]
    if ends:
        brief.append(f"Expect from {ends[0]} to {ends[-1]}." if ends[1:] else f"Expect {ends[0]}.")
    if tested := [cell for cell in cells if cell.roles["winner"].is_tested]:
        comparisons = _comparisons(tested)
        brief.append(" ".join([_mean_test_result(tested), *comparisons[:1]]))
        details = comparisons[1:]
    return Answer(QUESTION, brief or _expectation(cells[0]), details)


def further_caveats(cell: CellResult) -> list[str]:
    """The estimate's caveats for which the verdict has no room. They are given as warnings."""
    caveats = cell.estimate.sentences(cell.task)[2:] if cell.estimate else []
    return [f"About the estimate: {caveat}" for caveat in caveats]


def _expectation(cell: CellResult) -> list[str]:
    """The estimate for the model that predicts, or why there is none."""
    if cell.estimate:
        return cell.estimate.sentences(cell.task)[:2]
    if cell.entry.n_test:
        return []
    if cell.entry.n_chosen and cell.choice.models:
        return [ONLY_CHOSEN]
    if cell.choice.trial is None:
        return [NOTHING_HELD_OUT if cell.entry.n_train else NO_LABELS]
    return [NO_SCORES_KEPT if cell.choice.models or not cell.choice.basis else NO_MODEL]


def _test_result(cell: CellResult) -> str:
    """The test figure of the model that predicts, and then the winner's."""
    role, metric = cell.predicting_role, cell.roles["winner"].outcome.metric
    ours, winners = (cell.roles[name].metrics[column("test", metric)] for name in (role, "winner"))
    sentence = f"On a test set of {counted(cell.entry.n_test, 'label')}"
    if cell.trains_on_few:
        sentence += f", after training on only {cell.entry.n_train:,}"
    sentence += f", {role_in_words(role)} scores {percent(ours)} {METRIC_WORDS[metric]}"
    return sentence + ("." if role == "winner" else f" and the winner {percent(winners)}.")


def _mean_test_result(cells: Sequence[CellResult]) -> str:
    metric = cells[0].roles["winner"].compared_in
    ours = mean_over([(cell, cell.roles[cell.predicting_role].credit(metric)) for cell in cells])
    figure = f"{percent(ours.mean)} {METRIC_WORDS[metric]}"
    opening = f"On the test sets of {counted(len(cells), 'cell')}"
    if all(cell.predicting_role == "winner" for cell in cells):
        return f"{opening}, the winners average {figure}."
    winners = mean_over([(cell, cell.roles["winner"].credit(metric)) for cell in cells])
    return (
        f"{opening}, the models that predict average {figure} and the winners "
        f"{percent(winners.mean)}."
    )


def _comparisons(cells: Sequence[CellResult]) -> list[str]:
    """The ensemble and then the winner against the simple models, the strongest of them first."""

    def strength(role: str) -> tuple[bool, float]:
        scores = [cell.roles[role].outcome.score or 0 for cell in cells if role in cell.roles]
        return role in BASELINES, round(sum(scores), 12)

    simple = sorted(YARDSTICKS, key=strength, reverse=True)
    pairs = [("ensemble", other) for other in ("winner", *simple)]
    pairs += [("winner", other) for other in simple]
    lines, metric = [], cells[0].roles["winner"].compared_in
    for role, other in pairs:
        if having := [cell for cell in cells if {role, other} <= cell.roles.keys()]:
            opening = against(role, other, metric)
            if len(having) < len(cells):
                opening += f", in {counted(len(having), 'cell')}"
            lines.append(f"{opening}: {in_words(mean_gain(having, role, other))}.")
    return lines


def _about_the_test(cell: CellResult) -> list[str]:
    if not cell.estimate or not cell.trains_on_few:
        return []
    return [
        f"The model that predicts is trained on all {sum(cell.estimate.label_counts):,} labels "
        f"outside the test set, and the expected {METRIC_WORDS[cell.estimate.metric]} is for that "
        "model. So it can be well above the test result."
    ]
