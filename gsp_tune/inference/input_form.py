"""The data that a model takes, and reading other data in the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gsp_tune.config.trial import DatasetSpec
from gsp_tune.data.graph import Dataset, encoding_of
from gsp_tune.data.language.model import LanguageModel
from gsp_tune.data.load import as_meant, load_dataset, missing_file, where_it_is_now
from gsp_tune.data.weight_unit import check_unit, unit_of
from gsp_tune.errors import GspTuneError
from gsp_tune.workspace import Workspace


@dataclass(frozen=True, eq=False)
class InputForm:
    """What a model knows of the data that it was fitted on."""

    dataset: DatasetSpec
    task: str
    n_features: int
    schema: dict[str, Any] | None
    """How the user's columns became features."""
    units: dict[str, np.ndarray]
    """The model's arrays, among which is what `weight_unit.fit_unit` learned, if anything."""

    @property
    def weight_unit(self) -> float | None:
        """The edge weight that counts as 1. None if the model was fitted without weights."""
        return unit_of(self.units)

    def matches(self, other: "InputForm") -> bool:
        """Whether data that was read for one of them is also right for the other."""
        ours, theirs = (
            (form.task, form.n_features, form.schema, form.weight_unit) for form in (self, other)
        )
        return ours == theirs

    def read(self, dataset: Any = None, with_table: bool = False) -> Dataset:
        """Reads a dataset, by default the model's own, and encodes it as the model's was."""
        dataset, workspace = as_meant(dataset), Workspace.from_environment()
        if dataset is None:
            dataset = where_it_is_now(self.dataset, workspace)
            if gone := missing_file(dataset):
                raise GspTuneError(
                    f"The data that the model was fitted on is no longer at {gone}. Name it where "
                    "it is now."
                )
        weighted = self.weight_unit is not None
        data = load_dataset(dataset, workspace, self.schema, self.task, weighted, with_table)
        check_unit(data.graph.adjacency, self.units, data.name)
        if (data.graph.task, data.graph.n_features) != (self.task, self.n_features):
            raise GspTuneError(
                f"The model is for a {self.task} task with {self.n_features} features, but "
                f"{data.name} is a {data.graph.task} task with {data.graph.n_features}."
            )
        needed, texts = LanguageModel.of_schema(self.schema), data.graph.texts
        lacks_text = needed and not (texts and texts.model.revision == needed.revision)
        if lacks_text or data.encoding != encoding_of(self.schema):
            raise GspTuneError(
                f"The features of {data.name} are not encoded as the model's were. Give the data "
                "in the form that the model was fitted on: tables, or a matrix of features."
            )
        return data
