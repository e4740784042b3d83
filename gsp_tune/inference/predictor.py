"""What every model that predicts can do, be it one configuration or an average of several."""

import html
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from gsp_tune.data.graph import Dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.estimate import Estimate
from gsp_tune.inference.input_form import InputForm
from gsp_tune.storage import Bundle
from gsp_tune.wording import counted, listed


class Predictor(ABC):
    """Goes from a dataset's files to class names. Each kind supplies the abstract methods."""

    classes: list[str]

    @property
    @abstractmethod
    def form(self) -> InputForm:
        """The data that it takes."""

    @abstractmethod
    def scores_of(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        """Returns calibrated items × classes, for data that `read_data` gave."""

    @abstractmethod
    def embeddings_of(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        """Returns items × columns, for data that `read_data` gave."""

    @abstractmethod
    def notes_on(self, data: Dataset) -> list[str]:
        """Returns what a user should know of how it will answer for that data."""

    @abstractmethod
    def bundle(self) -> Bundle:
        """Returns all that is stored of it. Under `sources`, its meta has any code of a user's."""

    @classmethod
    @abstractmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """Reverses `bundle`, and runs the code that it carries."""

    @abstractmethod
    def _described(self) -> dict[str, str]:
        """Returns a few headings with their text. The first says what kind of model it is."""

    @property
    def estimate(self) -> Estimate | None:
        """What to expect of it on other items, if that is known."""
        return None

    def predict(self, dataset: Any = None) -> pd.DataFrame:
        """Returns `id`, `label`, `known_label`, `score_CLASS` and `confidence` for every item.

        What reading the data left out comes as a warning.

        Args:
            dataset: Anything that a space's `dataset` may be, or a graph object. By default it is
                the data that the model was fitted on.
        """
        return self.table_for(self._read_with_warning(dataset))

    def scores(self, dataset: Any = None) -> np.ndarray:
        """Returns each item's probability for each of `classes`, in the rows of `predict`.

        Args:
            dataset: The data, as `predict` takes it.
        """
        data = self._read_with_warning(dataset)
        return self.scores_of(data, np.arange(data.graph.n_items))

    def embed(self, dataset: Any = None) -> np.ndarray:
        """Returns the vector by which each item is classified, in the rows of `predict`.

        Args:
            dataset: The data, as `predict` takes it.
        """
        data = self._read_with_warning(dataset)
        return self.embeddings_of(data, np.arange(data.graph.n_items))

    def save(self, path: str | Path) -> None:
        """Writes one safetensors file, which `gsp_tune.load` opens.

        Args:
            path: The file to write.
        """
        self.bundle().write(Path(path))

    @classmethod
    def load(cls, path: Path, trust_code: bool = False) -> Self:
        """Opens the file that `save` wrote for a model of this class."""
        return cls.from_bundle(read_trusted(path, trust_code))

    def read_data(self, dataset: Any = None, with_table: bool = False) -> Dataset:
        """Reads a dataset as the model's own was read, and notes what the model makes of it."""
        data = self.form.read(dataset, with_table)
        if unknown := [name for name in data.learnable_classes if name not in self.classes]:
            data.reading.notes.append(
                f"The model was fitted without {listed(unknown)}, and never predicts "
                f"{'them' if unknown[1:] else 'it'}. To learn from these labels, use "
                "`gsp-tune retrain`, or `gsp-tune predict --refit`."
            )
        data.reading.notes += self.notes_on(data)
        return data

    def table_for(self, data: Dataset, items: np.ndarray | None = None) -> pd.DataFrame:
        """Returns what `predict` does, for data that `read_data` gave, or for some of its items."""
        items = np.arange(data.graph.n_items) if items is None else items
        scores = self.scores_of(data, items)
        known_labels = np.array([*data.classes, None], dtype=object)[data.labels[items]]
        table = {
            "id": [data.item_ids[item] for item in items],
            "label": np.array(self.classes, dtype=object)[scores.argmax(1)],
            "known_label": pd.Series(known_labels, dtype="str"),
        }
        by_class = {f"score_{name}": scores[:, i] for i, name in enumerate(self.classes)}
        return pd.DataFrame(table | by_class | {"confidence": scores.max(1)})

    def _read_with_warning(self, dataset: Any) -> Dataset:
        data = self.read_data(dataset)
        if data.reading.remarks and dataset is not None:
            warnings.warn(" ".join(data.reading.remarks), stacklevel=3)
        return data

    def __repr__(self) -> str:
        kind = next(iter(self._described().values()))
        classes = f"{counted(len(self.classes), 'class')} of {self.form.task}s"
        expected = f"; expect {self.estimate}" if self.estimate else ""
        return f"<{type(self).__name__}: {kind}, for {classes}{expected}>"

    def _repr_html_(self) -> str:
        """A notebook shows this table in place of `repr`."""
        rows = self._described() | {"Classes": listed(self.classes)}
        if self.estimate:
            rows["What to expect"] = " ".join(self.estimate.sentences(self.form.task))
        cell = '<{0} style="text-align: left">{1}</{0}>'
        body = "".join(
            f"<tr>{cell.format('th', heading)}{cell.format('td', html.escape(text))}</tr>"
            for heading, text in rows.items()
        )
        return f"<table>{body}</table>"


def read_trusted(path: Path, trust_code: bool) -> Bundle:
    """Reads a model's file. Raises if it carries code that the user has not agreed to run."""
    bundle = Bundle.read(path, "model")
    if (sources := bundle.meta["sources"]) and not trust_code:
        raise GspTuneError(
            f"This model carries Python code ({', '.join(sources)}), which loading would run. "
            "If you trust it, pass trust_code=True, or --trust-code."
        )
    return bundle
