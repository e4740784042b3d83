"""A model's expected accuracy, and the sentences that go with it wherever it is shown."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.wording import counted

# Where a class has no more labels than this, the draw could as well have missed it.
FEW_LABELS = 2
# With this many times the labels of another class, a class hides that one's mistakes.
UNEVEN = 4
BY_SHARES = ("accuracy", "macro-f1")
"""The metrics that change with how common each class is."""
LEAST_SAMPLED = 10
"""Beside chosen labels, an estimate needs this many that were not chosen."""
ONLY_CHOSEN = (
    "There is no estimate of accuracy, because the labels were chosen to teach the model. They are "
    "no random sample, so validation figures on them can be far too high or too low. For an "
    "estimate, also label 20 or more at random: `gsp-tune suggest DIR -n 20 --random 20`."
)


class Acceptable(NamedTuple):
    """Predictions with at least this `confidence` are right at least `precision` of the time."""

    precision: float
    confidence: float
    share: float
    """The share of the held-out items that were as confident."""

    def sentence(self, task: str, count: int | None = None) -> str:
        """Says which predictions to accept. `count` is how many those are, if that is known."""
        which = f"about {self.share:.0%} of the {task}s" if count is None else counted(count, task)
        return (
            f"For {self.precision:.0%} precision, accept {which}: those with a confidence of "
            f"{self.confidence:.3g} or more."
        )


@dataclass(frozen=True, repr=False)
class Estimate:
    """What a model is expected to score on other nodes or graphs, as a fraction.

    >>> Estimate(0.71, 0.52, 0.85, "accuracy", chance=0.25, label_counts=[6, 6, 6, 6])
    71.0% accuracy (95% interval 52.0% to 85.0%)
    """

    value: float
    low: float
    high: float
    """`low` and `high` are the ends of the 95% interval."""
    metric: str
    chance: float
    """What guessing scores. In accuracy, that is always answering the commonest class."""
    label_counts: list[int]
    """How many labels of each class the model was fitted on."""
    n_sampled: int | None = None
    """Where some labels were chosen, how many others there are. Only those judge the model."""
    acceptable: tuple[Acceptable, ...] = ()
    """The predictions that reach 90% and 95% precision, as far as the labels can show that."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Estimate":
        """Rebuilds an estimate from the JSON of its fields."""
        acceptable = tuple(Acceptable(*entry) for entry in stored.get("acceptable", ()))
        return replace(cls(**stored), acceptable=acceptable)

    @property
    def beats_chance(self) -> bool:
        """Whether the whole interval is above `chance`."""
        return self.low > self.chance

    def sentences(self, task: str) -> list[str]:
        """States the estimate, and then what it assumes. `task` is `node` or `graph`."""
        counts = np.array(self.label_counts)
        judges = counted(counts.sum(), "label")
        if self.n_sampled is not None:
            judges = f"{self.n_sampled:,} labels that were not chosen"
        opening = [f"Expect {self} on other {task}s, judging by {judges}."]
        lines = [" ".join(opening + [each.sentence(task) for each in self.acceptable])]
        if not self.beats_chance:
            guess = "always answering the commonest class"
            guess = guess if self.metric == "accuracy" else "guessing"
            remedy = "More labels would show whether the model does better."
            if self.metric == "accuracy" and counts.max() > UNEVEN * counts.min():
                remedy = "Accuracy barely sees a rare class: try search.metric=balanced-accuracy."
            lines.append(
                f"As far as these labels show, that is no better than chance: {guess} scores "
                f"{self.chance:.1%}. {remedy}"
            )
        assuming = "This figure and the scores" if self.metric in BY_SHARES else "The scores"
        if counts.min() == counts.max() and self.n_sampled is None:
            lines.append(
                "Every class has the same number of labels, so the run cannot know how common each "
                f"is. {assuming} assume that they are equally common: a rare class scores too high."
            )
        elif self.metric in BY_SHARES and self.n_sampled is None:
            lines.append(
                f"{assuming} assume that each class is as common among other {task}s as it is "
                "among the labelled ones."
            )
        if scarce := np.count_nonzero(counts <= FEW_LABELS):
            lines.append(
                f"Of the {len(counts)} classes, {scarce} {'has' if scarce == 1 else 'have'} only "
                "one or two labels. So the data may hold further classes that have no label at "
                "all, and the model cannot predict those."
            )
        return lines

    def __repr__(self) -> str:
        interval = f"95% interval {self.low:.1%} to {self.high:.1%}"
        return f"{self.value:.1%} {METRIC_WORDS[self.metric]} ({interval})"
