"""The evidence for a cell's λ or `nonzeros`. It uses validation results only."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import fdtrc

from gsp_tune.metrics import METRIC_WORDS, column
from gsp_tune.record.selection import gap, mean_and_error, select, within_one_se
from gsp_tune.record.trials import TrialRecord
from gsp_tune.report.formats import TextTable, number, percent

AXES = {"lam": "λ", "nonzeros": "nonzeros"}
RULES = ("best", "one-se")
MOST_ROWS = 40
MOST_KEY_COLUMNS = 3


@dataclass(frozen=True)
class LambdaPath:
    """A cell's complete `trials`, the keys that it `searched`, and the `chosen` trial."""

    trials: Sequence[TrialRecord]
    searched: Sequence[str]
    chosen: int | None

    @cached_property
    def points(self) -> list[TrialRecord]:
        """The trials that have a λ or `nonzeros`, from the densest setting to the sparsest."""
        trials = [t for t in self.trials if t.values.keys() & AXES]
        return sorted(trials, key=lambda t: (t.values.get("lam", 0), -t.values.get("nonzeros", 0)))

    @cached_property
    def marks(self) -> dict[str, TrialRecord]:
        """The trial that each rule selects."""
        return {rule: trial for rule in RULES if (trial := select(self.trials, rule))}

    @cached_property
    def front(self) -> list[TrialRecord]:
        """The trials that no other beats on both validation and sparsity, from the sparsest."""
        measured = [trial for trial in self.trials if trial.outcome.sparsity is not None]
        front: list[TrialRecord] = []
        for trial in sorted(
            measured, key=lambda t: (t.outcome.sparsity, t.outcome.score), reverse=True
        ):
            if not front or (trial.outcome.score or 0) > (front[-1].outcome.score or 0):
                front.append(trial)
        return front

    @property
    def others(self) -> list[str]:
        """The keys that were searched beside λ or `nonzeros`."""
        return [key for key in self.searched if key not in AXES]

    @property
    def is_whole_search(self) -> bool:
        """Whether several values of λ or `nonzeros` were tried, and nothing else was."""
        return len(self.points) > 1 and not self.others

    def rows(self) -> list[dict[str, Any]]:
        """The cell's rows of `lambda.csv`."""
        rows = []
        for trial in self.points:
            outcome, name = trial.outcome, column("val", trial.outcome.metric)
            row = trial.values | {"cell": trial.cell, "trial": trial.number}
            row[name], row[f"{name}_se"] = mean_and_error(outcome.val)
            row["below_best"], row["below_best_se"] = gap(self.marks["best"], trial)
            row["stability"], row["stability_by_chance"] = stability_of(trial) or (None, None)
            row |= {rule.replace("-", "_"): best is trial for rule, best in self.marks.items()}
            row["on_front"] = any(trial is other for other in self.front)
            rows.append(row | {"sparsity": outcome.sparsity, "chosen": trial.number == self.chosen})
        return rows

    def table(self) -> TextTable:
        """A row for each point. A long path keeps those that a rule selects, and the best."""
        ranked = sorted(self.points, key=lambda t: (not self._marked(t), -(t.outcome.score or 0)))
        kept = {trial.number for trial in ranked[:MOST_ROWS]}
        rows = []
        for trial in (trial for trial in self.points if trial.number in kept):
            row = {"Trial": str(trial.number)}
            row |= {name: number(trial.values.get(key)) for key, name in AXES.items()}
            score, error = mean_and_error(trial.outcome.val)
            row["Validation"] = percent(score)
            row["Standard error"] = "" if np.isnan(error) else f"{100 * error:.1f}"
            row["Sparsity"] = percent(trial.outcome.sparsity)
            overlap = stability_of(trial)
            row["Stability (by chance)"] = "{:.0%} ({:.0%})".format(*overlap) if overlap else ""
            row["Selected by"] = ", ".join(self._marked(trial))
            rows.append(row | self._other_columns(trial))
        axes = [name for key, name in AXES.items() if any(key in t.values for t in self.points)]
        title = f"Validation results at each {' or '.join(axes)}"
        if len(kept) < len(self.points):
            title += f": the best {len(kept)} of {len(self.points)} trials"
        return TextTable.of(title, rows)

    def sentences(self) -> list[str]:
        """Says which λ was chosen, how sure that choice is, and what a sparser prompt would cost.

        It is empty where there is no path.
        """
        chosen = next((trial for trial in self.points if trial.number == self.chosen), None)
        if chosen is None or len(self.points) < 2 or chosen.outcome.sparsity is None:
            return []
        score, error = mean_and_error(chosen.outcome.val)
        choice = (
            f"With {_named(chosen)} the winner's prompt {leaves_untouched(chosen.outcome.sparsity)}"
            f", and {_validation(chosen)} is {percent(score)}{_standard_error(error)}."
        )
        return list(filter(None, [choice, self._sureness(), self._cost_of_sparser(chosen)]))

    def _other_columns(self, trial: TrialRecord) -> dict[str, str]:
        """The trial's other keys. Many of them share one column, so that the table fits a page."""
        if len(self.others) <= MOST_KEY_COLUMNS:
            return {key: number(trial.values.get(key)) for key in self.others}
        winner = next((t.values for t in self.trials if t.number == self.chosen), {})
        changed = [
            f"{key} = {number(trial.values[key])}"
            for key in self.others
            if key in trial.values and trial.values[key] != winner.get(key)
        ]
        return {"Where its settings differ from the winner's": ", ".join(changed)}

    def _marked(self, trial: TrialRecord) -> list[str]:
        marks = [rule for rule, selected in self.marks.items() if selected is trial]
        return [*marks, "chosen"] if trial.number == self.chosen else marks

    def _sureness(self) -> str:
        scores = np.array([trial.outcome.val for trial in self.points])
        tried = f"the {len(scores)} {'trials' if self.others else 'values tried'}"
        close = sum(within_one_se(self.marks["best"], trial) for trial in self.points)
        if scores.shape[1] < 2:
            sureness = f"With only one split, validation cannot tell {tried} apart"
        elif chance_of_no_difference(scores) > 0.05:
            low, high = map(percent, (scores.mean(1).min(), scores.mean(1).max()))
            sureness = f"The differences between {tried} ({low} to {high}) could be chance"
        elif close == 1:
            sureness = f"The best of {tried} leads all others by more than one standard error"
        else:
            sureness = f"Of {tried}, {close} are within one standard error of the best"
        return sureness + ("; those trials differ in other settings too." if self.others else ".")

    def _cost_of_sparser(self, chosen: TrialRecord) -> str:
        sparsity = chosen.outcome.sparsity or 0
        if sparsity == 1:
            return ""
        unknown = "The cost of a much sparser prompt is not known, because no trial"
        # Between trials that differ in other keys too, a difference need not be due to sparsity.
        alike = [trial for trial in self.points if _other_keys(trial) == _other_keys(chosen)]
        if len(alike) == 1:
            return f"{unknown} differs from the winner in sparsity alone."
        if (sparser := select(alike, "best", (1 + sparsity) / 2 - 1e-9)) is None:
            return f"{unknown} like the winner changes half as many features or fewer."
        if sparser.outcome.sparsity == 1:
            change = f"Removing the prompt ({_named(sparser)})"
        else:
            change = (
                f"A prompt on half as many features or fewer ({_named(sparser)}, sparsity "
                f"{percent(sparser.outcome.sparsity)})"
            )
        loss, error = gap(chosen, sparser)
        points = f"{abs(100 * loss):.1f} points{_standard_error(error)}"
        if points in ("0.0 points", "0.0 points (standard error 0.0)"):
            return f"{change} would not change {_validation(chosen)}."
        direction = "raise" if loss < -1e-12 else "lower"
        return f"{change} would {direction} {_validation(chosen)} by {points}."


def leaves_untouched(sparsity: float) -> str:
    """Says what a prompt of that sparsity does, as the end of a sentence about it."""
    if sparsity == 1:
        return "changes no feature"
    if sparsity == 0:
        return "changes every feature"
    return f"leaves {percent(sparsity)} of the features untouched"


def stability_of(trial: TrialRecord) -> Sequence[float] | None:
    """How far the trial's splits select the same features, and how far they would by chance.

    It is None where that means nothing: a dense prompt selects every feature, and a learned adapter
    has different coordinates in each split.
    """
    values = trial.values
    is_latent = values.get("adapter") == "learned" and values.get("prompt_space") != "attributes"
    return None if is_latent or not trial.outcome.sparsity else trial.outcome.overlap


def chance_of_no_difference(scores: np.ndarray) -> float:
    """The p-value for all trials being equally good. `scores` is trials, in path order, × splits.

    Three tests look for the shapes that a path usually has, and an ANOVA looks for any other. The
    least of the four p-values is multiplied by four (Bonferroni).
    """
    place = np.linspace(-1, 1, len(scores))
    # A slope, a bend, and a fall over the last third, where the prompt empties.
    shapes = np.stack([place, place**2, np.where(place > 0.33, place - 2 / 3, 0)])
    trends = (shapes - shapes.mean(1, keepdims=True)) @ scores
    chances = [*(_anova(trend[None]) for trend in trends), _anova(scores - scores.mean(0))]
    return min(1.0, len(chances) * min(chances))


def _anova(contrasts: np.ndarray) -> float:
    """The p-value for the means of all rows being zero; for one row, that of Student's t. Rows that
    move together have less freedom, by Greenhouse and Geisser's factor."""
    means, splits = contrasts.mean(1, keepdims=True), contrasts.shape[1]
    products = (residuals := contrasts - means).T @ residuals
    between, within = float(np.square(means).sum()), float(products.trace())
    if within < 1e-20:
        return float(between < 1e-20)
    freedom = within**2 / np.square(products).sum()
    return float(fdtrc(freedom, freedom * (splits - 1), splits * (splits - 1) * between / within))


def _other_keys(trial: TrialRecord) -> dict[str, Any]:
    return {key: value for key, value in trial.values.items() if key not in AXES}


def _named(trial: TrialRecord) -> str:
    key = next(key for key in AXES if key in trial.values)
    return f"{AXES[key]} = {number(trial.values[key])}"


def _validation(trial: TrialRecord) -> str:
    return f"validation {METRIC_WORDS[trial.outcome.metric]}"


def _standard_error(error: float) -> str:
    """In words, because ± stands for a standard deviation wherever results are shown."""
    return "" if np.isnan(error) else f" (standard error {100 * error:.1f})"
