"""A fitted model: all that it takes to go from a dataset's files to class names."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gsp_tune.config import Config
from gsp_tune.data.catalog import EgoRule
from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import Dataset, encoding_of
from gsp_tune.data.load import load_dataset, missing_file
from gsp_tune.errors import GspTuneError
from gsp_tune.methods import propagate
from gsp_tune.methods.loop import predict, readout_of
from gsp_tune.methods.model import Model, views_of
from gsp_tune.models.encoder import Encoder, load_weights
from gsp_tune.models.field import Reader
from gsp_tune.storage import Bundle, prefixed
from gsp_tune.workspace import Workspace

MODEL_FILE = "model.safetensors"


@dataclass(frozen=True)
class FittedModel:
    """Trained on all labels outside the test set, so it claims no accuracy of its own.

    >>> model = gsp_tune.fit(dataset="digits", method="propagate")
    >>> model.predict().columns[:3].tolist()
    ['id', 'label', 'known_label']
    """

    bundle: Bundle

    @classmethod
    def assemble(
        cls,
        config: Config,
        dataset: Dataset,
        preprocessing: Preprocessing,
        encoder: Bundle | None,
        projection: np.ndarray | None,
        weights: dict[str, np.ndarray],
        sparsity: float | None,
    ) -> "FittedModel":
        arrays = prefixed("learned.", weights)
        if encoder is not None:
            arrays |= prefixed("encoder.", encoder.arrays)
        if config.adapter == "svd" and projection is not None:
            arrays["projection"] = projection
        arrays |= preprocessing.learned
        meta = {
            "config": config.values,
            "sources": config.sources,
            "architecture": encoder and encoder.meta["architecture"],
            "scaling": preprocessing.scaling,
            "ego": vars(dataset.graph.ego),
            "task": dataset.graph.task,
            "n_features": dataset.graph.n_features,
            "classes": dataset.learnable_classes,
            "schema": dataset.schema,
            "sparsity": sparsity,
        }
        return cls(Bundle("model", arrays, meta))

    @classmethod
    def read(cls, path: Path, trust_code: bool = False) -> "FittedModel":
        bundle = Bundle.read(path, "model")
        if bundle.meta["sources"] and not trust_code:
            raise GspTuneError(
                f"This model carries Python code ({', '.join(bundle.meta['sources'])}), which "
                "loading would run. If you trust it, pass trust_code=True, or --trust-code."
            )
        return cls(bundle)

    def save(self, path: str | Path) -> None:
        """One safetensors file, which `gsp_tune.load` opens."""
        self.bundle.write(Path(path))

    @property
    def config(self) -> Config:
        return Config.of(self.bundle.meta["config"], self.bundle.meta["sources"])

    @property
    def classes(self) -> list[str]:
        return self.bundle.meta["classes"]

    @property
    def sparsity(self) -> float | None:
        return self.bundle.meta["sparsity"]

    @property
    def encoder(self) -> Bundle | None:
        """As it was before any fine-tuning."""
        architecture = self.bundle.meta["architecture"]
        arrays = self.bundle.under("encoder.")
        return architecture and Bundle("encoder", arrays, {"architecture": architecture})

    def predict(self, dataset: Any = None) -> pd.DataFrame:
        """`id`, `label`, `known_label` and `score_CLASS` for every node, or every graph.

        `dataset` is anything that a space's `dataset` may be, or a graph object; by default, the
        one that the model was fitted on. What reading it left out comes as a warning.
        """
        data = self.read_data(dataset)
        if data.reading.remarks and dataset is not None:
            warnings.warn(" ".join(data.reading.remarks), stacklevel=2)
        return self.table_for(data)

    def read_data(self, dataset: Any = None) -> Dataset:
        """With its columns encoded as the model's own were."""
        meta = self.bundle.meta
        if dataset is None and (gone := missing_file(dataset := meta["config"]["dataset"])):
            raise GspTuneError(
                f"The data that the model was fitted on is no longer at {gone}. Name it where it "
                "is now."
            )
        return load_dataset(dataset, Workspace.from_environment(), meta["schema"], meta["task"])

    def table_for(self, data: Dataset) -> pd.DataFrame:
        scores = self._scores(data)
        known = np.array([*data.classes, ""], dtype=object)[data.labels]
        table = {
            "id": data.ids or np.arange(len(scores)).astype(str),
            "label": np.array(self.classes, dtype=object)[scores.argmax(1)],
            "known_label": known,
        }
        return pd.DataFrame(
            table | {f"score_{c}": scores[:, i] for i, c in enumerate(self.classes)}
        )

    def _scores(self, data: Dataset) -> np.ndarray:
        meta, config, learned = self.bundle.meta, self.config, self.bundle.under("learned.")
        graph = replace(data.graph, ego=EgoRule(**meta["ego"]))
        if (graph.task, graph.n_features) != (meta["task"], meta["n_features"]):
            raise GspTuneError(
                f"The model is for a {meta['task']} task with {meta['n_features']} features, but "
                f"{data.name} is a {graph.task} task with {graph.n_features}."
            )
        if data.encoding != encoding_of(meta["schema"]):
            raise GspTuneError(
                f"The features of {data.name} are not encoded as the model's were. Give the data "
                "in the form that the model was fitted on: tables, or a matrix of features."
            )
        if self.encoder is None:
            return propagate.apply(learned, graph)
        arrays = self.bundle.arrays
        graph = Preprocessing(meta["scaling"], config.undirected, arrays)(graph)
        encoder = Encoder.from_bundle(self.encoder)
        shared = (len(self.classes), arrays.get("projection"))
        views = views_of(config, graph, encoder, *shared)
        model = Model.for_split(0, config, encoder, graph.n_features, *shared, views)
        load_weights(model, learned)
        return predict([model], Reader(graph), np.arange(graph.n_items), readout_of(config))[0]
