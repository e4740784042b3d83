"""A fitted model: all that it takes to go from a dataset's files to class names."""

import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gsp_tune.config.catalog import EgoRule
from gsp_tune.config.trial import Config
from gsp_tune.data.edge_weights import check_unit, unit_of
from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import Dataset, encoding_of
from gsp_tune.data.load import as_meant, load_dataset, missing_file, where_it_is_now
from gsp_tune.data.order import in_id_order, item_order
from gsp_tune.data.reading import counted, listed
from gsp_tune.errors import GspTuneError
from gsp_tune.estimate import Estimate
from gsp_tune.inference import MODEL_FILE as MODEL_FILE
from gsp_tune.inference.assessment import Assessment
from gsp_tune.inference.seeds import notes_on, strength_of, with_seeds
from gsp_tune.models.encoder import Encoder, load_weights
from gsp_tune.models.field import Cutter
from gsp_tune.storage import Bundle, under
from gsp_tune.training.calibration import tempered
from gsp_tune.training.learner import predict
from gsp_tune.training.model import Model
from gsp_tune.training.spreading import spread
from gsp_tune.workspace import Workspace

NOT_WEIGHTS = ("preset", "temperature", "unseeded_temperature", "sealed")
"""What else is stored under `learned.`."""


@dataclass(frozen=True, repr=False, eq=False)
class FittedModel:
    """Trained on all labels outside the test set. Its `estimate` says how it will do on others.

    >>> model = gsp_tune.fit(dataset="digits", method="propagate")
    >>> model.predict().columns[:3].tolist()
    ['id', 'label', 'known_label']
    """

    config: Config
    arrays: dict[str, np.ndarray]
    """What preprocessing learned, the `projection`, and all under `encoder.` and `learned.`."""
    architecture: dict[str, Any] | None
    scaling: str
    ego: dict[str, int]
    task: str
    n_features: int
    classes: list[str]
    schema: dict[str, Any] | None
    sparsity: float | None
    fitted_on: str | None = None
    """Where labels spread, the fingerprint of the graph whose nodes `learned.sealed` marks."""
    sealing: dict[str, Any] | None = None
    """In place of that, the `shots` and `seed` from which an id tells whether it is sealed."""
    by_id: bool = False
    """Whether it takes items in the order of their ids, as it was fitted, and not of their rows."""
    label_counts: list[int] | None = None
    """Of each class, in fitting. An earlier release did not record them."""
    has_node_weights: bool = False
    """Whether its method learns weights for single nodes or edges."""
    assessment: Assessment | None = None

    @classmethod
    def read(cls, path: Path, trust_code: bool = False) -> "FittedModel":
        """From the file that `save` wrote."""
        bundle = Bundle.read(path, "model")
        if (sources := bundle.meta.pop("sources")) and not trust_code:
            raise GspTuneError(
                f"This model carries Python code ({', '.join(sources)}), which loading would run. "
                "If you trust it, pass trust_code=True, or --trust-code."
            )
        if assessment := bundle.meta.get("assessment"):
            bundle.meta["assessment"] = Assessment.from_stored(assessment)
        return cls(Config.of(bundle.meta.pop("config"), sources), bundle.arrays, **bundle.meta)

    def save(self, path: str | Path) -> None:
        """One safetensors file, which `gsp_tune.load` opens."""
        meta = vars(self) | {"config": self.config.values, "sources": self.config.sources}
        meta["assessment"] = self.assessment and asdict(self.assessment)
        Bundle("model", meta.pop("arrays"), meta).write(Path(path))

    @property
    def estimate(self) -> Estimate | None:
        """What to expect of it on other items: `value`, and `low` and `high` of a 95% interval.

        None if no label could be held out, or if an earlier release fitted it.
        """
        return self.assessment.estimate if self.assessment else None

    @property
    def spreads(self) -> bool:
        """Whether it spreads the data's known labels over the edges."""
        return bool(self.config.views and self.config.views.spreading)

    @property
    def encoder(self) -> Bundle | None:
        """As it was before any fine-tuning."""
        if not (self.config.network or self.config.origin.checkpoint):
            return None
        return Bundle(
            "encoder", under("encoder.", self.arrays), {"architecture": self.architecture}
        )

    @property
    def weight_unit(self) -> float | None:
        """The edge weight that counts as 1. None if it was fitted without weights."""
        return unit_of(self.arrays)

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
        dataset, workspace = as_meant(dataset), Workspace.from_environment()
        if dataset is None:
            dataset = where_it_is_now(self.config.dataset, workspace)
            if gone := missing_file(dataset):
                raise GspTuneError(
                    f"The data that the model was fitted on is no longer at {gone}. Name it where "
                    "it is now."
                )
        weighted = self.weight_unit is not None
        data = load_dataset(dataset, workspace, self.schema, self.task, weighted)
        check_unit(data.graph.adjacency, self.arrays, data.name)
        if (data.graph.task, data.graph.n_features) != (self.task, self.n_features):
            raise GspTuneError(
                f"The model is for a {self.task} task with {self.n_features} features, but "
                f"{data.name} is a {data.graph.task} task with {data.graph.n_features}."
            )
        if data.encoding != encoding_of(self.schema):
            raise GspTuneError(
                f"The features of {data.name} are not encoded as the model's were. Give the data "
                "in the form that the model was fitted on: tables, or a matrix of features."
            )
        if unknown := [name for name in data.learnable_classes if name not in self.classes]:
            data.reading.notes.append(
                f"The model was fitted without {listed(unknown)}, and never predicts "
                f"{'them' if unknown[1:] else 'it'}. To learn from these labels, use "
                "`gsp-tune predict --refit`."
            )
        if self.spreads:
            seeded = self.with_seeds(data)
            data.reading.notes += notes_on(seeded, self._strength(seeded.labels))
        return data

    def table_for(self, data: Dataset, items: np.ndarray | None = None) -> pd.DataFrame:
        """`predict`, for data that `read_data` gave: for all its items, or for those."""
        items = np.arange(data.graph.n_items) if items is None else items
        seeded, places = self.with_seeds(data), items
        if self.by_id:
            order = item_order(data)
            seeded, places = in_id_order(seeded, order), np.argsort(order)[items]
        scores = self._scores(seeded, places)
        known_labels = np.array([*data.classes, None], dtype=object)[data.labels[items]]
        table = {
            "id": [data.item_ids[item] for item in items],
            "label": np.array(self.classes, dtype=object)[scores.argmax(1)],
            "known_label": pd.array(known_labels, dtype="str"),
        }
        by_class = {f"score_{name}": scores[:, i] for i, name in enumerate(self.classes)}
        return pd.DataFrame(table | by_class)

    def with_seeds(self, data: Dataset) -> Dataset:
        """With only the labels that it spreads."""
        return with_seeds(data, vars(self) | {"config": self.config.values}, self.arrays)

    def _scores(self, seeded: Dataset, items: np.ndarray) -> np.ndarray:
        """items × classes, calibrated."""
        learned = under("learned.", self.arrays)
        beside = {name: learned.pop(name) for name in NOT_WEIGHTS if name in learned}
        config = Config.of(self.config.values, self.config.sources, int(beside.get("preset", 0)))
        prepared = Preprocessing(self.scaling, config.undirected, self.arrays)
        graph = prepared(replace(seeded.graph, ego=EgoRule(**self.ego)))
        encoder = Encoder.from_bundle(self.encoder, config.sources) if self.encoder else None
        parts = (graph, encoder, self.arrays.get("projection"), len(self.classes))
        models = Model.for_splits(1, config, *parts)
        load_weights(models[0], learned)
        strength, density = self._strength(seeded.labels), self.arrays.get("label_density")
        if (views := config.views) and views.diffusion:
            alone = predict(models, Cutter(graph), np.arange(graph.n_items))
            views = views.model_copy(update={"spreading": strength * (views.spreading or 0)})
            shares = None if density is None else density / density.sum()
            scores = spread(alone, [seeded.labels], graph, views, shares)[0, items]
        else:
            (scores,) = predict(models, Cutter(graph), items)
        if "temperature" not in beside:  # The first releases did not calibrate.
            return scores
        seeded_temperature = beside["temperature"].item()
        unseeded_temperature = beside.get("unseeded_temperature", beside["temperature"]).item()
        temperature = seeded_temperature**strength * unseeded_temperature ** (1 - strength)
        if not self.assessment:
            return tempered(scores, temperature)
        return self.assessment.with_doubt(
            tempered(scores, temperature * self.assessment.luck.sharpness)
        )

    def _strength(self, seeds: np.ndarray) -> float:
        return strength_of(seeds, self.arrays.get("label_density")) if self.spreads else 0.0

    def __repr__(self) -> str:
        expected = f"; expect {self.estimate}" if self.estimate else ""
        classes = f"{counted(len(self.classes), 'class')} of {self.task}s"
        return f"<FittedModel: {self.config.method}, for {classes}{expected}>"
