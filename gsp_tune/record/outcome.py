"""What a worker reports of a training. Apart from `trials`, so that workers import no Optuna."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from gsp_tune.metrics import column


@dataclass(frozen=True)
class Outcome:
    """What a worker measured. No test figure is ever among it."""

    val: list[float] = field(default_factory=list)
    """Each split's validation figure, in `metric`."""
    sparsity: float | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)
    seconds: float = 0.0
    error: str = ""
    device: str = ""
    node: str = ""
    metric: str = "accuracy"
    accuracy: list[float] = field(default_factory=list)
    """Each split's validation accuracy, where `metric` is another."""
    overlap: Sequence[float] | None = None
    """How much of one split's selected features another selects too, and how much by chance."""
    log_loss: float | None = None
    """The log loss of all splits' validation predictions, once calibrated."""
    held_out: int = 0
    """How many different items those predictions are for."""
    warning: str = ""
    """What went less than well, though there is a result."""

    @classmethod
    def of(cls, scores: dict[str, list[float]], metric: str, **others: Any) -> "Outcome":
        """Makes one from each split's scores, by metric."""
        accuracy = [] if metric == "accuracy" else scores.get("accuracy", [])
        return cls(scores.get(metric, []), metric=metric, accuracy=accuracy, **others)

    @property
    def score(self) -> float | None:
        """What the search maximises."""
        return fmean(self.val) if self.val else None

    @property
    def measured(self) -> dict[str, float]:
        """The validation figures and the sparsity, as far as there are any."""
        splits = {"accuracy": self.accuracy, self.metric: self.val}
        figures = {column("val", name): fmean(scores) for name, scores in splits.items() if scores}
        if self.sparsity is not None:
            figures["sparsity"] = self.sparsity
        return figures
