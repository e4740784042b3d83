"""What every kind of feature column provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.data.graph import Features
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.numbers import Numbers
from gsp_tune.data.readers.tables import Table

Step = dict[str, Any]
"""One column's entry in a schema: its `name`, its `role`, and what its encoder has learned."""
Values = TypeVar("Values")
IS_EMPTY = "is empty"


@dataclass(frozen=True)
class Context:
    """What the encoders of one table's columns share."""

    table: Table
    keys: DatasetKeys
    model: ForModel
    notes: list[str]
    """Sentences for the user. An encoder adds one for anything that it drops or changes."""
    fitting: bool
    """True if the encoders learn from this table, and False if it is new data for a model."""

    @cached_property
    def numbers(self) -> Numbers:
        """The reader of the table's numbers, which settles the decimal mark once for all."""
        return Numbers(self.table, self.keys.decimal)


class Transformed(NamedTuple):
    """The features that one column became."""

    features: Features
    """rows × features, in single precision."""
    problem: str = ""
    """What makes the whole column useless to the model, in words that follow its name: "is empty".
    Reading then stops, unless the rows are too few to judge by."""
    problem_is_noted: bool = False
    """Whether the encoder has already put the problem in the notes."""


class ColumnEncoder(ABC, Generic[Values]):
    """Turns one kind of column into features.

    `read` parses a column's cells into `Values` of the kind's own choosing. `fit` learns from
    those, and `transform` makes features of them. On new data, be it a file or a request, `fit` is
    skipped, and `self.step` holds what it learned from the model's own data.
    """

    declared_by: ClassVar[str | None] = None
    """Which of `dataset.numeric`, `dataset.categorical` and `dataset.text` a user may list such a
    column in. A column that one of them lists is offered only to the kinds that name that key."""
    is_multivalued: ClassVar[bool] = False
    """Whether a cell holds several things, such as words or coordinates. Each feature is then
    checked for giving the label away, and not only the cell as a whole."""
    is_tfidf: ClassVar[bool] = False
    """Whether its features are weighted by rarity already, so that no scaling does that again."""

    def __init__(self, step: Step, context: Context) -> None:
        self.step, self.context = step, context

    @property
    def name(self) -> str:
        """The column's header."""
        return self.step["name"]

    @classmethod
    @abstractmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        """Why the column is of this kind, as `inspect` will say it; None if it is not."""

    @abstractmethod
    def read(self, column: int) -> Values:
        """Parses that column of `self.context.table`. Raises at a cell that is of another kind."""

    @abstractmethod
    def fit(self, values: Values) -> None:
        """Adds to `self.step` all that `transform` needs, as values that JSON can hold."""

    @abstractmethod
    def transform(self, values: Values) -> Transformed:
        """The features of every row, also of those whose cell is missing."""

    @abstractmethod
    def feature_names(self) -> list[str]:
        """A name for each feature that `transform` gives."""

    @classmethod
    @abstractmethod
    def example(cls, step: Step) -> Any:
        """A value for this column in a model's example request."""
