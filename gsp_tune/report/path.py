"""The evidence for a cell's λ or budget. It holds no test figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import fdtrc

from gsp_tune.metrics import column
from gsp_tune.record.selection import gap, mean_and_error, select, within_one_se
from gsp_tune.record.trials import TrialRecord
from gsp_tune.report.formats import TextTable, number, percent

AXES = {"lam": "λ", "nonzeros": "nonzeros"}
RULES = ("best", "one-se")
MOST_ROWS = 40


@dataclass(frozen=True)
class LambdaPath:
    """A cell's complete `trials`, with the keys that it `searched` and the number it chose."""

    trials: Sequence[TrialRecord]
    searched: Sequence[str]
    chosen: int | None

    @cached_property
    def points(self) -> list[TrialRecord]:
        """The trials that have a λ or a budget, from the weakest penalty to the strongest."""
        found = [t for t in self.trials if t.values.keys() & AXES]
        return sorted(found, key=lambda t: (t.values.get("lam", 0), -t.values.get("nonzeros", 0)))

    @cached_property
    def marks(self) -> dict[str, TrialRecord]:
        """What each rule selects."""
        return {rule: own for rule in RULES if (own := select(self.trials, rule))}

    @property
    def others(self) -> list[str]:
        """The keys that were searched beside λ or the budget."""
        return [key for key in self.searched if key not in AXES]

    def rows(self) -> list[dict[str, Any]]:
        """Those of `lambda.csv`."""
        rows = []
        for trial in self.points:
            outcome, name = trial.outcome, column("val", trial.outcome.metric)
            row = trial.values | {"cell": trial.cell, "trial": trial.number}
            row[name], row[f"{name}_se"] = mean_and_error(outcome.val)
            row["below_best"], row["below_best_se"] = gap(self.marks["best"], trial)
            row["stability"], row["stability_by_chance"] = stability_of(trial) or (None, None)
            row |= {rule.replace("-", "_"): own is trial for rule, own in self.marks.items()}
            rows.append(row | {"sparsity": outcome.sparsity, "chosen": trial.number == self.chosen})
        return rows

    def table(self) -> TextTable:
        """Of many points, the marked ones and the best."""
        ranked = sorted(self.points, key=lambda t: (not self._marked(t), -(t.outcome.score or 0)))
        kept, rows = {trial.number for trial in ranked[:MOST_ROWS]}, []
        for trial in (trial for trial in self.points if trial.number in kept):
            row = {AXES.get(k, k): number(trial.values.get(k)) for k in (*AXES, *self.others)}
            row = {"Trial": str(trial.number)} | row | {"Validation": _with_error(trial)}
            row["Sparsity"], overlap = percent(trial.outcome.sparsity), stability_of(trial)
            row["Stability (by chance)"] = "{:.0%} ({:.0%})".format(*overlap) if overlap else ""
            rows.append(row | {"Selected by": ", ".join(self._marked(trial))})
        some = f": the best {len(kept)} of {len(self.points)}" * (len(kept) < len(self.points))
        return TextTable.of(f"Validation along the path, ± its standard error{some}", rows)

    def sentence(self) -> str:
        """Which λ, how sure that is, and what a sparser prompt costs. Empty without a path."""
        chosen = next((trial for trial in self.points if trial.number == self.chosen), None)
        if chosen is None or len(self.points) < 2 or chosen.outcome.sparsity is None:
            return ""
        which = f"{_named(chosen)} gives {_with_error(chosen)} on validation"
        which += f" at {percent(chosen.outcome.sparsity)} sparsity"
        return f"{which}; {self._sureness()}; {self._cost_of_sparser(chosen)}."

    def _marked(self, trial: TrialRecord) -> list[str]:
        marks = [rule for rule, own in self.marks.items() if own is trial]
        return marks + ["chosen"] * (trial.number == self.chosen)

    def _sureness(self) -> str:
        scores = np.array([trial.outcome.val for trial in self.points])
        what = f"the {len(scores)} " + ("values" if not self.others else "trials")
        what += ", which differ in other keys too," * bool(self.others)
        if scores.shape[1] < 2:
            return f"with one split, validation cannot tell {what} apart"
        if chance_of_no_difference(scores) > 0.05:
            low, high = map(percent, (scores.mean(1).min(), scores.mean(1).max()))
            return f"validation cannot tell {what} apart ({low} to {high})"
        close = sum(within_one_se(self.marks["best"], trial) for trial in self.points)
        verb = "is" if close == 1 else "are"
        return f"{close} of {what} {verb} within one standard error of the best"

    def _cost_of_sparser(self, chosen: TrialRecord) -> str:
        sparsity = chosen.outcome.sparsity or 0
        if sparsity == 1:
            return "no prompt is sparser"
        # Between trials that differ in other keys too, a difference need not be sparsity's.
        alike = [trial for trial in self.points if _other_keys(trial) == _other_keys(chosen)]
        if not alike[1:]:
            return "no trial differs from it in sparsity alone, so what that costs is not known"
        if (other := select(alike, "best", (1 + sparsity) / 2 - 1e-9)) is None:
            return "no trial like it prompts half as many features"
        mean, error = gap(chosen, other)
        cost = f"{'gains' if mean < -1e-12 else 'costs'} {abs(100 * mean):.1f}{_plus_minus(error)}"
        sparser = f"{_named(other)}, {percent(other.outcome.sparsity)}"
        return f"the best prompt of at most half its features ({sparser}) {cost} points"


def stability_of(trial: TrialRecord) -> Sequence[float] | None:
    """How far its splits select the same features, and how far they would by chance. None where
    that means nothing: a dense prompt selects all, and each split's learned adapter has
    coordinates of its own."""
    values = trial.values
    is_latent = values.get("adapter") == "learned" and values.get("prompt_space") != "attributes"
    return None if is_latent or not trial.outcome.sparsity else trial.outcome.overlap


def chance_of_no_difference(scores: np.ndarray) -> float:
    """A p-value, from trials in the order of their path × splits: the least of four tests, times
    four. Three look for the shapes that a path has, and an ANOVA for any other."""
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


def _with_error(trial: TrialRecord) -> str:
    mean, error = mean_and_error(trial.outcome.val)
    return percent(mean) + _plus_minus(error)


def _plus_minus(error: float) -> str:
    return "" if np.isnan(error) else f" ± {100 * error:.1f}"
