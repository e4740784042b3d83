"""The figure to expect of a model, and the words that go with it wherever it is shown."""

from dataclasses import dataclass

import numpy as np

from gsp_tune.data.reading import counted
from gsp_tune.metrics import METRIC_WORDS

# Where a class has no more labels than this, the draw could as well have missed it.
FEW_LABELS = 2
BY_SHARES = ("accuracy", "macro-f1")
"""The metrics that change with how common each class is."""


@dataclass(frozen=True, repr=False)
class Estimate:
    """The figure to expect of a model on other nodes or graphs, as a fraction.

    >>> Estimate(0.71, 0.52, 0.85, "accuracy", chance=0.25, label_counts=[6, 6, 6, 6])
    71.0% accuracy (95% interval 52.0% to 85.0%)
    """

    value: float
    low: float
    high: float
    """With `low`, the ends of its 95% interval."""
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
        """The figure, and then what it rests on. `task` is `node` or `graph`."""
        counts = np.array(self.label_counts)
        lines = [f"Expect {self} on other {task}s, judging by {counted(counts.sum(), 'label')}."]
        if not self.beats_chance:
            guess = "always answering the commonest class"
            guess = guess if self.metric == "accuracy" else "guessing"
            lines.append(
                f"As far as these labels show, that is no better than chance: {guess} scores "
                f"{self.chance:.1%}. More labels would tell."
            )
        if self.metric in BY_SHARES and counts.min() == counts.max():
            lines.append(
                "Each class has equally many labels, so the figure assumes that the classes are "
                "equally common. If they are not, it is the mean of their separate figures."
            )
        elif self.metric in BY_SHARES:
            lines.append(
                f"The figure assumes that each class is as common among other {task}s as among "
                "the labels."
            )
        if scarce := np.count_nonzero(counts <= FEW_LABELS):
            lines.append(
                f"{counted(scarce, 'class')} of {len(counts)} {'has' if scarce == 1 else 'have'} "
                "only one or two labels. Other classes may have none, and the model cannot "
                "predict those."
            )
        return lines

    def __repr__(self) -> str:
        interval = f"95% interval {self.low:.1%} to {self.high:.1%}"
        return f"{self.value:.1%} {METRIC_WORDS[self.metric]} ({interval})"
