"""A model's expected accuracy, and the sentences that go with it wherever it is shown."""

from dataclasses import dataclass

import numpy as np

from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.wording import counted

# Where a class has no more labels than this, the draw could as well have missed it.
FEW_LABELS = 2
# With this many times the labels of another class, a class hides that one's mistakes.
UNEVEN = 4
BY_SHARES = ("accuracy", "macro-f1")
"""The metrics that change with how common each class is."""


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

    @property
    def beats_chance(self) -> bool:
        """Whether the whole interval is above `chance`."""
        return self.low > self.chance

    def sentences(self, task: str) -> list[str]:
        """States the estimate, and then what it assumes. `task` is `node` or `graph`."""
        counts = np.array(self.label_counts)
        lines = [f"Expect {self} on other {task}s, judging by {counted(counts.sum(), 'label')}."]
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
        if counts.min() == counts.max():
            lines.append(
                "Every class has the same number of labels, so the run cannot know how common each "
                f"is. {assuming} assume that they are equally common: a rare class scores too high."
            )
        elif self.metric in BY_SHARES:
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
