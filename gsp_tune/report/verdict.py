"""A sweep's results in words. The terminal, the report and MLflow all print these sentences."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gsp_tune.data.splits import FOLDS, MOST_OF_THE_POOL
from gsp_tune.metrics import METRIC_WORDS, column
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.report.formats import number, percent
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.statistics import Difference, over_cells
from gsp_tune.wording import counted

ANY_VIEW = "no-*-view"
CONTROL_WORDS = {
    "dense": "a prompt on all features (λ = 0)",
    "no-prompt": "no prompt",
    "random-encoder": "an encoder that is not pre-trained",
    "no-weighting": "unscaled features",
    "linear-head": "a linear classifier as its head",
    "no-refinement": "prototypes that the unlabelled items do not refine",
    "no-whitening": "no whitening",
    ANY_VIEW: "itself without the {} view",
    "no-diffusion": "predictions that are not smoothed over the graph",
    "no-spreading": "no label spreading",
    "mean-pooling": "mean pooling in place of the sum",
    "one-layer": "an encoder of one layer",
    "propagate": "propagate, a baseline that needs no training",
    "logistic": "logistic regression",
    "majority": "always answering the commonest class",
}
"""What the winner is compared with under each role, in the order in which they are listed."""
RIVALS = {"no-prompt": "without a prompt", "dense": "with λ = 0"}
"""The controls against which a gain is claimed only if they were tuned equally."""
RULE_WORDS = {
    "best": "the trial that validated best",
    "one-se": "the sparsest trial within one standard error of the best",
    "likeliest": "the trial with the least log loss among those close to the best",
}
NOTHING_HELD_OUT = "There is no accuracy to report, because every label was needed for training."
NO_MODEL = (
    "There is no estimate of accuracy on other data, because no model was kept. "
    "To get one, set checkpoints=true."
)
NO_SCORES_KEPT = (
    "There is no estimate of accuracy on other data. It needs the trials' validation predictions, "
    "which this folder lacks; releases before 0.5 did not keep them. The winner's validation "
    "result is no substitute, as it can be far too high. For an estimate, run the sweep with "
    "--fresh."
)


def settings_of(values: dict[str, Any], searched: Sequence[str]) -> str:
    """Names a configuration by its searched keys, as in 'gsfp with λ = 0.0003, lr = 0.001'."""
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
    """Says how the cells' winners were pre-trained, as in 'pre-trained on Photo'."""
    winners = [cell.winner.values for cell in cells if cell.winner]
    sources = dict.fromkeys(filter(None, map(pretrained_on, winners)))
    all_on_target = all(values.get("pretrain.dataset", "target") == "target" for values in winners)
    if len(sources) > 1 and all_on_target:
        return "pre-trained on each dataset itself"
    return f"pre-trained on {' or '.join(sources)}" if sources else "with no pre-trained encoder"


def in_words(difference: Difference) -> str:
    """Describes a difference, as in '2.0 points better (95% interval +1.0 to +3.0)'."""
    interval = _interval(difference)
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
        lines.append(
            f"The simple baseline {role} validated better than the search's winner, so "
            "predictions come from it by default."
        )
    return lines


def _choice(cell: CellResult, winner: Evaluation) -> list[str]:
    """Which settings won, and by what rule."""
    settings = settings_of(winner.values, cell.entry.searched)
    if cell.choice.trial is None:
        lines = [
            "No search was possible, because no label is left to validate on. "
            f"The default settings were fitted: {settings}."
        ]
    else:
        trial = next((t for t in cell.trials if t.number == cell.choice.trial), winner)
        searched, retrained = percent(trial.outcome.score), percent(winner.outcome.score)
        metric = METRIC_WORDS[winner.outcome.metric]
        lines = [
            f"Chosen on validation ({searched} {metric}) from "
            f"{counted(len(cell.trials), 'trial')}: trial {cell.choice.trial}, {settings}."
        ]
        if cell.estimate and cell.complete[1:] and not winner.is_tested:
            lines.append(
                f"The best of many trials is partly lucky, so go by the expected {metric} above, "
                "which allows for that."
            )
        if retrained != searched:
            lines.append(
                f"When it was trained again on its own, the winner scored {retrained} on "
                "validation. Training in a batch of trials or on a GPU rounds numbers "
                "differently, and such differences can grow."
            )
        if rule := cell.choice.rule:
            line = f"It was selected after the sweep by the rule {rule.select}, which takes "
            line += f"{RULE_WORDS[rule.select]}."
            if rule.min_sparsity:
                line += f" Only trials of {percent(rule.min_sparsity)} sparsity or more counted."
            lines.append(line)
        if about_lambda := cell.path.sentence():
            lines.append(about_lambda)
    if source := pretrained_on(winner.values):
        lines.append(f"The winner's encoder was pre-trained on {source}.")
    sparsity = winner.outcome.sparsity
    if sparsity is not None and winner.values["method"] != "no-prompt":
        if sparsity == 1:
            lines.append("The winner's prompt is entirely zero: it changes no feature.")
        else:
            lines.append(
                f"The winner's prompt leaves {percent(sparsity)} of the features untouched."
            )
    return lines


def _use_of_labels(cell: CellResult, winner: Evaluation) -> str:
    """How the labels were divided between training, validation and the test."""
    entry, n_validated = cell.entry, winner.outcome.held_out
    if entry.n_test:
        test = f"The test set has another {counted(entry.n_test, 'label')}, unseen by the search"
    else:
        test = "There is no test set"
    if not entry.n_val:
        return f"The winner was trained on {counted(entry.n_train, 'label')}. {test}."
    n_splits = entry.fixed["splits"]
    # The splits of a dataset with its own validation set all validate on the same items.
    if cell.estimate and entry.fixed["shots"] == "all" and n_validated > entry.n_val:
        n_folds, n_labels = min(FOLDS, n_splits, n_validated), sum(cell.estimate.label_counts)
        repeated = "repeated " if n_splits > n_folds else ""
        return (
            f"Each trial was scored by {repeated}{n_folds}-fold cross-validation on "
            f"{counted(n_labels, 'label')}. {test}."
        )
    repeats = f", in each of {n_splits} splits" if n_splits > 1 else ""
    return (
        f"A trial trains on {counted(entry.n_train, 'label')} and validates on "
        f"{entry.n_val:,}{repeats}. {test}."
    )


def _test(cell: CellResult, winner: Evaluation) -> list[str]:
    """How the labels were used, and what the winner scored on the test set if there is one."""
    lines = [_use_of_labels(cell, winner)]
    if not winner.is_tested:
        return lines if cell.entry.n_val else [*lines, NOTHING_HELD_OUT]
    metrics, metric = winner.metrics, winner.outcome.metric
    accuracy, spread = percent(metrics["test_accuracy"]), 100 * metrics["test_accuracy_std"]
    lines.append(f"Test accuracy: {accuracy} ± {spread:.1f} (standard deviation over the splits).")
    if metric != "accuracy":
        tested = percent(metrics[column("test", metric)])
        lines.append(f"Test {METRIC_WORDS[metric]}: {tested}. {_compared_in(winner)}")
    n_fitted = sum(cell.estimate.label_counts) if cell.estimate else 0
    if cell.entry.n_train < MOST_OF_THE_POOL * n_fitted:
        lines.append(
            f"That test is of the winner as trained on {cell.entry.n_train:,} labels. The model "
            f"that predicts is trained on all {n_fitted:,} labels outside the test set, and the "
            f"expected {METRIC_WORDS[metric]} above is for that model."
        )
    if earlier := cell.choice.earlier:
        lines.append(
            f"The test set has now scored {len(earlier) + 1} winners: trials "
            f"{', '.join(map(str, earlier))} and {cell.choice.trial}. If an earlier test result "
            "guided this choice, the new result is likely to be too high."
        )
    return lines


def _gain(role: str, gain: Difference, is_tuned: bool, averaged: str = "") -> str:
    """Compares the winner with a control. A rival that was not tuned equally proves no gain."""
    opening = f"The winner against {_control_in_words(role)}"
    if role in RIVALS and is_tuned:
        opening += ", equally tuned"
    if role not in RIVALS or is_tuned or gain.low <= 0:
        return f"{opening}{averaged}: {in_words(gain)}."
    return (
        f"{opening}{averaged}: a gain is not shown. The winner's settings score "
        f"{100 * gain.mean:.1f} points less {RIVALS[role]} ({_interval(gain)}), but they were not "
        "tuned for that. For a fair comparison, run the sweep again with "
        f"'search.rivals=[{', '.join(RIVALS)}]'."
    )


def _kind_of_control(role: str) -> str:
    """The role's entry in `CONTROL_WORDS`. All roles that leave out a view share one."""
    return ANY_VIEW if role.endswith("-view") else role


def _control_in_words(role: str) -> str:
    view = role.removeprefix("no-").removesuffix("-view")
    return CONTROL_WORDS[_kind_of_control(role)].format(view)


def _interval(difference: Difference) -> str:
    return f"95% interval {100 * difference.low:+.1f} to {100 * difference.high:+.1f}"


def _compared_in(winner: Evaluation) -> str:
    return f"The differences below are in {METRIC_WORDS[winner.compared_in]}."


def _trustworthiness(cell: CellResult, winner: Evaluation) -> list[str]:
    """What an accuracy hides: how well the scores are calibrated, and the class missed most."""
    lines, recalls, where = [], np.array(cell.choice.recalls, float), "validation"
    if not cell.entry.n_val:
        lines.append(
            "Do not read the class scores as probabilities: no label was left to calibrate them."
        )
    if winner.is_tested:
        recalls, where = winner.recalls["test"], "the test set"
    if (error := winner.metrics.get("test_calibration_error")) is not None:
        lines.append(
            f"Calibration error on the test set: the winner's confidence is {100 * error:.1f} "
            "points from how often it is right, on average."
        )
    if len(recalls):
        worst = int(np.nanargmin(recalls))
        lines.append(
            f"The hardest class is '{cell.classes[worst][:60]}': on {where}, "
            f"{percent(recalls[worst])} of its {cell.task}s are recognised."
        )
    return lines


def overall(results: Results) -> list[str]:
    """The verdict of a sweep. With several cells, each control's result is their average."""
    if len(results.cells) == 1:
        return verdict(results.cells[0])
    won = [cell for cell in results.cells if cell.winner]
    lines = [
        f"The sweep has {len(results.cells)} separate searches (cells). {len(won)} of them "
        f"found a winner, {pretraining_of(won)}."
    ]
    if results.manifest.metric != "accuracy" and any(cell.gains for cell in won):
        lines.append(_compared_in(won[0].roles["winner"]))
    roles, order = dict.fromkeys(role for cell in won for role in cell.gains), list(CONTROL_WORDS)
    for role in sorted(roles, key=lambda role: order.index(_kind_of_control(role))):
        cells = [cell for cell in won if role in cell.gains]
        gain = mean_over([(cell, cell.gaps(role)) for cell in cells])
        is_tuned = all(cell.is_tuned(role) for cell in cells)
        averaged = f", on average over {counted(len(cells), 'cell')}"
        lines.append(_gain(role, gain, is_tuned, averaged))
    lost = [cell for cell in results.cells if not cell.winner]
    lines += [f"{cell.name}: {trouble}" for cell in won for trouble in cell.troubles][:5]
    return lines + [f"{cell.name} has no winner: {cell.failure}" for cell in lost[:5]]


def mean_over(pairs: Sequence[tuple[CellResult, np.ndarray]]) -> Difference:
    """The mean over datasets of each cell's array of splits × test items, with its interval."""
    return over_cells((cell.entry.fixed, array) for cell, array in pairs)
