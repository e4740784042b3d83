"""The answer to one question, and the phrases that several answers share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gsp_tune.metrics import METRIC_WORDS
from gsp_tune.report.naming import role_in_words
from gsp_tune.report.statistics import Difference

LONGEST_CLASS_NAME = 60


@dataclass(frozen=True)
class Answer:
    """A question, with its answer in words."""

    question: str
    brief: list[str]
    """Its entries in the verdict, of one or two sentences each."""
    details: list[str] = field(default_factory=list)
    """What the report adds to them."""


def in_words(difference: Difference) -> str:
    """Describes a difference, as in '2.0 points better (95% interval +1.0 to +3.0)'."""
    if not difference.measurable:
        points = f"{100 * difference.mean:+.1f} points"
        return f"no measurable difference ({points}, {interval(difference)})"
    direction = "better" if difference.mean > 0 else "worse"
    return f"{abs(100 * difference.mean):.1f} points {direction} ({interval(difference)})"


def interval(difference: Difference) -> str:
    """A difference's interval, in points."""
    return f"95% interval {100 * difference.low:+.1f} to {100 * difference.high:+.1f}"


def against(role: str, other: str, metric: str) -> str:
    """Opens a comparison of two roles, as in 'The winner against no prompt, in ROC AUC'."""
    return f"The {role} against {role_in_words(other)}{in_metric(metric)}"


def in_metric(metric: str) -> str:
    """Names the metric that points are in, unless that is accuracy."""
    return "" if metric == "accuracy" else f", in {METRIC_WORDS[metric]}"


def joined(phrases: Sequence[str], conjunction: str = "and") -> str:
    """The phrases as a sentence lists them: 'a, b and c'."""
    *others, last = phrases
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def quoted(class_name: str) -> str:
    """A class's name within a sentence."""
    if len(class_name) > LONGEST_CLASS_NAME:
        class_name = f"{class_name[:LONGEST_CLASS_NAME]}…"
    return f"'{class_name}'"
