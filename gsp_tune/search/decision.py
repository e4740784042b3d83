"""What a cell's search hands on to its test and its models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gsp_tune.config.trial import Config
from gsp_tune.record.documents import Rule
from gsp_tune.record.trials import TrialRecord


@dataclass(frozen=True, eq=False)
class Decision:
    """The winner of a cell's search, with the trials and the rule that it was chosen by."""

    cell: str
    winner: Config
    rule: Rule
    trial: int | None = None
    """The winner's number; None where there was no label to validate on."""
    trials: Sequence[TrialRecord] = ()
    rivals: Mapping[str, Config] = field(default_factory=dict)
    """By role, the winners of the controls that had a search of their own."""
