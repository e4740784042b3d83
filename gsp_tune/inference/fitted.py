"""One configuration, fitted on all labels outside the test set."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from gsp_tune.config.dimensions import shown
from gsp_tune.config.trial import Config
from gsp_tune.data.features import LEARNED, Preprocessing
from gsp_tune.data.graph import Dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.estimate import Estimate
from gsp_tune.inference.assessment import Assessment, calibrated
from gsp_tune.inference.input_form import InputForm
from gsp_tune.inference.predictor import Predictor
from gsp_tune.inference.prepared import Prepared
from gsp_tune.inference.seeds import notes_on, strength_of, with_seeds
from gsp_tune.models.encoder import Encoder, load_weights
from gsp_tune.models.field import Cutter
from gsp_tune.storage import Bundle, under
from gsp_tune.training.model import Model
from gsp_tune.training.scoring import Scorer
from gsp_tune.training.spreading import Seeds


@dataclass(frozen=True, repr=False, eq=False)
class FittedModel(Predictor):
    """A model of one configuration. Its `estimate` says how it will do on other items.

    >>> model = gsp_tune.fit(dataset="digits", method="propagate")
    >>> model.predict().columns[:3].tolist()
    ['id', 'label', 'known_label']
    """

    config: Config
    arrays: dict[str, np.ndarray]
    """What preprocessing learned, the `projection`, the weights under `encoder.` and `learned.`,
    and where labels spread, their `label_density` and perhaps the mask of those `sealed`."""
    architecture: dict[str, Any] | None
    scaling: str
    ego: dict[str, int]
    task: str
    n_features: int
    classes: list[str]
    schema: dict[str, Any] | None
    sparsity: float | None
    candidate: dict[str, Any] | None = None
    """For a baseline, the keys of the configuration that validation picked."""
    temperature: float | None = None
    """What calibrates its scores. The first releases did not calibrate."""
    unseeded_temperature: float | None = None
    """Where labels spread, the temperature for data that has none to spread."""
    fitted_on: str | None = None
    """Where labels spread, the fingerprint of the graph whose nodes the array `sealed` marks."""
    sealing: dict[str, Any] | None = None
    """In place of that, the `shots` and `seed` from which an id tells whether it is sealed."""
    by_id: bool = False
    """Whether it takes items in the order of their ids, as it was fitted, and not of their rows."""
    label_counts: list[int] | None = None
    """How many labels of each class it was fitted on. An earlier release did not record them."""
    has_node_weights: bool = False
    """Whether its method learns weights for single nodes or edges."""
    may_hold_rows: list[str] | None = None
    """The user's own head and views that store something, which may be rows of the data."""
    assessment: Assessment | None = None

    def bundle(self) -> Bundle:
        meta = {field.name: getattr(self, field.name) for field in fields(self)}
        meta |= {"config": self.config.values, "sources": self.config.sources}
        meta["assessment"] = self.assessment and asdict(self.assessment)
        return Bundle("model", meta.pop("arrays"), meta)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta = dict(bundle.meta)
        if assessment := meta.get("assessment"):
            meta["assessment"] = Assessment.from_stored(assessment)
        return cls(Config.of(meta.pop("config"), meta.pop("sources")), bundle.arrays, **meta)

    @cached_property
    def form(self) -> InputForm:
        return InputForm(self.config.dataset, self.task, self.n_features, self.schema, self.arrays)

    @property
    def estimate(self) -> Estimate | None:
        """What to expect of it on other items: `value`, and `low` and `high` of a 95% interval.

        It is None if no label could be held out, or if an earlier release fitted the model.
        """
        return self.assessment.estimate if self.assessment else None

    @property
    def preprocessing(self) -> Preprocessing:
        """How it scales the features and the edges."""
        learned = {name: self.arrays[name] for name in LEARNED if name in self.arrays}
        return Preprocessing(self.scaling, self.config.undirected, learned)

    @property
    def spreads(self) -> bool:
        """Whether it spreads the data's known labels over the edges."""
        return bool(self.config.views and self.config.views.spreading)

    @property
    def encoder(self) -> Bundle | None:
        """Its encoder as it was before any fine-tuning, if it has one."""
        if not self.config.has_encoder:
            return None
        weights = under("encoder.", self.arrays)
        return Bundle("encoder", weights, {"architecture": self.architecture})

    def with_seeds(self, data: Dataset) -> Dataset:
        """Returns the data with only the labels that this model spreads."""
        return with_seeds(data, vars(self) | {"config": self.config.values}, self.arrays)

    def notes_on(self, data: Dataset) -> list[str]:
        if not self.spreads:
            return []
        seeded = self.with_seeds(data)
        return notes_on(seeded, self._seeds(seeded.labels).strength)

    def scores_of(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        return self.scores_in(Prepared(data), items)

    def scores_in(self, prepared: Prepared, items: np.ndarray) -> np.ndarray:
        """Returns what `scores_of` does, for data that other models may have prepared already."""
        order = prepared.order(self.by_id)
        seeds = self._seeds(self.with_seeds(prepared.data).labels[order])
        ((scores,),) = self._scorer(prepared).probabilities(np.argsort(order)[items], seeds)
        if not np.isfinite(scores).all():
            raise GspTuneError("The scores are not finite: a feature is too large.")
        return self._calibrated(scores, seeds.strength)

    def embeddings_of(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        return self.embeddings_in(Prepared(data), items)

    def embeddings_in(self, prepared: Prepared, items: np.ndarray) -> np.ndarray:
        """Returns what `embeddings_of` does, for data that other models may have prepared."""
        places = np.argsort(prepared.order(self.by_id))[items]
        (embeddings,) = self._scorer(prepared).embeddings(places)
        return embeddings.numpy()

    def _scorer(self, prepared: Prepared) -> Scorer:
        config = self.config.changed(self.candidate) if self.candidate else self.config
        graph = prepared.graph(self.by_id, self.preprocessing, self.ego)
        encoder = Encoder.from_bundle(self.encoder, config.sources) if self.encoder else None
        parts = (graph, encoder, self.arrays.get("projection"), len(self.classes))
        (model,) = Model.for_splits(1, config, *parts)
        load_weights(model, under("learned.", self.arrays))
        return Scorer(config, [model], Cutter(graph))

    def _seeds(self, labels: np.ndarray) -> Seeds:
        density = self.arrays.get("label_density")
        strength = strength_of(labels, density) if self.spreads else 0.0
        return Seeds([labels], strength, None if density is None else density / density.sum())

    def _calibrated(self, scores: np.ndarray, seed_strength: float) -> np.ndarray:
        if self.temperature is None:
            return scores
        unseeded = self.unseeded_temperature or self.temperature
        temperature = self.temperature**seed_strength * unseeded ** (1 - seed_strength)
        return calibrated(scores, temperature, self.assessment)

    def _described(self) -> dict[str, str]:
        described = {"Method": self.config.method}
        keys = (self.config.values | (self.candidate or {})).items()
        settings = ((key, shown(key, value)) for key, value in keys if key != "method")
        described["Settings"] = ", ".join(
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in settings
        )
        if self.sparsity is not None:
            described["Sparsity"] = f"The prompt leaves {self.sparsity:.0%} of the features alone."
        return described
