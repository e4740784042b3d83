"""What a cell found, in words. The terminal, the page and MLflow all say the same."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gsp_tune.config.registry import VIEWS
from gsp_tune.data.splits import MOST_OF_THE_POOL
from gsp_tune.metrics import METRIC_WORDS, column
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.report.formats import number, percent
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.statistics import Difference, over_cells

SUBJECTS = {
    "dense": "Sparsity (against λ = 0)",
    "no-prompt": "The prompt (against none)",
    "random-encoder": "Pre-training (against a random encoder)",
    "no-weighting": "Feature weighting (against raw features)",
    "linear-head": "The head (against a linear one from a random start)",
    "no-refinement": "Refining the prototypes",
    "no-whitening": "Whitening (against 0)",
    **{f"no-{view}-view": f"The {view} view" for view in VIEWS.bundled},
    "no-diffusion": "Smoothing the predictions",
    "no-spreading": "Spreading the labels",
    "mean-pooling": "Sum pooling (against the mean)",
    "one-layer": "The encoder's depth (against one layer)",
    "propagate": "The winner against propagate, which needs no training",
    "logistic": "The winner against logistic regression",
    "majority": "The winner against always answering the commonest class",
}
RIVALS = {"no-prompt": "without a prompt", "dense": "with λ = 0"}
"""The controls against which a gain is claimed only if they were tuned as hard as the winner."""
NOTHING_HELD_OUT = "There is no accuracy to report, since no label could be held out."
NO_MODEL = "There is no figure to expect, since no model was fitted. Set checkpoints=true."
NO_SCORES_KEPT = (
    "There is no figure to expect, since the trials' held-out scores are not in this folder; "
    "releases before 0.5 kept none. Validation chose the winner, so its figure can be far too "
    "high. For an estimate, run the sweep with --fresh."
)


def settings_of(values: dict[str, Any], searched: Sequence[str]) -> str:
    """Such as 'gsfp with λ = 0.0003, lr = 0.001'."""
    keys = [
        key
        for key in dict.fromkeys(["lam", "nonzeros", *searched])
        if key in values and key != "method"
    ]
    listed = ", ".join(f"{'λ' if key == 'lam' else key} = {number(values[key])}" for key in keys)
    return values["method"] + (f" with {listed}" if listed else "")


def pretrained_on(values: dict[str, Any]) -> str:
    """The graph that a configuration's encoder was pre-trained on; empty if there was none."""
    if values.get("pretrain.objective") == "none":
        return ""
    if checkpoint := values.get("pretrain.checkpoint"):
        return f"the data of checkpoint {checkpoint}"
    source = values.get("pretrain.dataset", "")
    return f"{values['dataset']} itself" if source == "target" else source


def pretraining_of(cells: Iterable[CellResult]) -> str:
    """Such as 'pre-trained on Photo', for the winners of several cells."""
    winners = [cell.winner.values for cell in cells if cell.winner]
    sources = dict.fromkeys(filter(None, map(pretrained_on, winners)))
    own = all(values.get("pretrain.dataset", "target") == "target" for values in winners)
    if len(sources) > 1 and own:
        return "pre-trained on each dataset itself"
    return f"pre-trained on {' or '.join(sources)}" if sources else "with no pre-trained encoder"


def in_words(difference: Difference) -> str:
    """Such as '2.0 points better (95% interval +1.0 to +3.0)'."""
    interval = f"95% interval {100 * difference.low:+.1f} to {100 * difference.high:+.1f}"
    if not difference.measurable:
        return f"no measurable difference ({100 * difference.mean:+.1f} points, {interval})"
    direction = "better" if difference.mean > 0 else "worse"
    return f"{abs(100 * difference.mean):.1f} points {direction} ({interval})"


def verdict(cell: CellResult) -> list[str]:
    """What to expect of the model, how it was chosen, and what each control shows."""
    if (winner := cell.winner) is None:
        return [f"No winner: {cell.failure}"]
    lines = expectation(cell) + _choice(cell, winner) + _test(cell, winner)
    lines += _trustworthiness(cell, winner)
    lines += [_gain(role, gain, cell.is_tuned(role)) for role, gain in cell.gains.items()]
    return lines + cell.troubles


def expectation(cell: CellResult) -> list[str]:
    """The estimate for the model that predicts, or why there is none."""
    if not cell.winner:
        return []
    lines = cell.estimate.sentences(cell.task) if cell.estimate else []
    if not lines and cell.choice.trial is not None and not cell.entry.n_test:
        lines.append(NO_SCORES_KEPT if cell.choice.models or not cell.choice.basis else NO_MODEL)
    if (role := cell.predicting_role) != "winner":
        lines.append(f"{role} validated better than the winner, so it predicts by default.")
    return lines


def _choice(cell: CellResult, winner: Evaluation) -> list[str]:
    chosen, metric = settings_of(winner.values, cell.entry.searched), winner.outcome.metric
    if cell.choice.trial is None:
        lines = [f"No search was possible: no label is left to validate on. Fitted {chosen}."]
    else:
        named = "" if metric == "accuracy" else f" {METRIC_WORDS[metric]}"
        trial = next((t for t in cell.trials if t.number == cell.choice.trial), winner)
        score, again = percent(trial.outcome.score), percent(winner.outcome.score)
        lines = [
            f"Chosen on validation ({score}{named}): {chosen}, "
            f"trial {cell.choice.trial} of {len(cell.trials)}."
        ]
        if cell.estimate and cell.complete[1:] and not winner.is_tested:
            lines.append(
                "The best of many validation figures is partly luck, so go by the figure to expect."
            )
        if again != score:
            lines.append(
                f"Trained again for the test, it validates at {again}: a pack or a GPU rounds "
                "otherwise, and this training amplifies that."
            )
        if rule := cell.choice.rule:
            among = f", from a sparsity of {percent(rule.min_sparsity)}" * bool(rule.min_sparsity)
            lines.append(f"It was selected after the sweep, by the rule {rule.select}{among}.")
        lines += filter(None, [cell.path.sentence()])
    if source := pretrained_on(winner.values):
        lines.append(f"Its encoder was pre-trained on {source}.")
    sparsity = winner.outcome.sparsity
    if sparsity is not None and winner.values["method"] != "no-prompt":
        some = f"Sparsity: the prompt leaves {percent(sparsity)} of the features untouched."
        empty = "The winning prompt is entirely zero: it changes no feature."
        lines.append(empty if sparsity == 1 else some)
    return lines


def _test(cell: CellResult, winner: Evaluation) -> list[str]:
    n_train, n_val, n_test = cell.entry.n_train, cell.entry.n_val, cell.entry.n_test
    test = f"{n_test} are sealed for the test" if n_test else "none is held out for a test"
    lines = [f"Each split trains on {n_train} labels and validates on {n_val}; {test}."]
    if not winner.is_tested:
        return lines if n_val else [*lines, NOTHING_HELD_OUT]
    metrics, metric = winner.metrics, winner.outcome.metric
    accuracy, spread = percent(metrics["test_accuracy"]), 100 * metrics["test_accuracy_std"]
    lines.append(f"Test accuracy: {accuracy} ± {spread:.1f} over the splits.")
    if metric != "accuracy":
        figure = percent(metrics[column("test", metric)])
        lines.append(f"Test {METRIC_WORDS[metric]}: {figure}. {_compared_in(winner)}")
    if cell.estimate and n_train < MOST_OF_THE_POOL * (fitted := sum(cell.estimate.label_counts)):
        lines.append(
            f"That is the winner's, from {n_train} labels. The figure to expect is for the model "
            f"that predicts, which is fitted on all {fitted} outside the test set."
        )
    if earlier := cell.choice.earlier:
        lines.append(
            f"The test set has been read {len(earlier) + 1} times, for trials "
            f"{', '.join(map(str, earlier))} and now {cell.choice.trial}. If an earlier "
            "reading guided this choice, its test figures flatter it."
        )
    return lines


def _gain(role: str, gain: Difference, is_tuned: bool, where: str = "") -> str:
    """The winner against a control. A rival that only has the winner's settings proves no gain."""
    if role not in RIVALS or is_tuned or gain.low <= 0:
        tuned = ", tuned as hard" if role in RIVALS and is_tuned else ""
        return f"{SUBJECTS[role].replace(')', tuned + ')')}{where}: {in_words(gain)}."
    return (
        f"{SUBJECTS[role]}{where}: not shown. The winner's own settings lose {gain} points "
        f"{RIVALS[role]}, but they were chosen to suit it. For a fair answer, run the sweep again "
        f"with 'search.rivals=[{', '.join(RIVALS)}]'."
    )


def _compared_in(winner: Evaluation) -> str:
    return f"The differences below are in {METRIC_WORDS[winner.compared_in]}."


def _trustworthiness(cell: CellResult, winner: Evaluation) -> list[str]:
    """What an accuracy hides: how far its scores are from chances, and the class that it misses."""
    lines, recalls, where = [], np.array(cell.choice.recalls, float), "validation"
    if not cell.entry.n_val:
        lines.append("With no label to validate on, its scores are not calibrated to this data.")
    if winner.is_tested:
        recalls, where = winner.recalls["test"], "the test set"
    if (error := winner.metrics.get("test_calibration_error")) is not None:
        lines.append(f"Calibration error on the test set: {100 * error:.1f} points.")
    if len(recalls):
        name = cell.classes[worst := int(np.nanargmin(recalls))][:60]
        lines.append(f"The lowest recall on {where} is {percent(recalls[worst])}, for '{name}'.")
    return lines


def overall(results: Results) -> list[str]:
    """The verdict of a sweep: its one cell's, or the controls' averaged over all its cells."""
    if len(results.cells) == 1:
        return verdict(results.cells[0])
    won = [cell for cell in results.cells if cell.winner]
    lines = [f"{len(won)} of {len(results.cells)} cells have a winner, {pretraining_of(won)}."]
    if results.manifest.metric != "accuracy" and any(cell.gains for cell in won):
        lines.append(_compared_in(won[0].roles["winner"]))
    for role in SUBJECTS:
        if cells := [cell for cell in won if role in cell.gains]:
            gain = mean_over([(cell, cell.gaps(role)) for cell in cells])
            is_tuned = all(cell.is_tuned(role) for cell in cells)
            lines.append(_gain(role, gain, is_tuned, f", on average over {len(cells)} cells"))
    lost = [cell for cell in results.cells if not cell.winner]
    lines += [f"{cell.name}: {trouble}" for cell in won for trouble in cell.troubles][:5]
    return lines + [f"{cell.name} has no winner: {cell.failure}" for cell in lost[:5]]


def mean_over(pairs: Sequence[tuple[CellResult, np.ndarray]]) -> Difference:
    """The mean over datasets of each cell's array of splits × test items, with its interval."""
    return over_cells((cell.entry.fixed, array) for cell, array in pairs)
