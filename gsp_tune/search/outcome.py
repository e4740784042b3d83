"""What a worker reports of a training. Apart from `records`, so that workers import no Optuna."""

from dataclasses import dataclass, field
from statistics import fmean


@dataclass(frozen=True)
class Outcome:
    """What a worker measured. No test figure is ever among it."""

    val: list[float] = field(default_factory=list)
    """The validation accuracy of each split."""
    sparsity: float | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)
    seconds: float = 0.0
    error: str = ""
    device: str = ""
    node: str = ""

    @property
    def val_accuracy(self) -> float | None:
        return fmean(self.val) if self.val else None
