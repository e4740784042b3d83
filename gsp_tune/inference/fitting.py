"""From a training on all labels to a fitted model: in a sweep, in `fit`, and in a refit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.registry import is_plugin
from gsp_tune.config.trial import Config, DatasetSpec
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.folds import in_fold
from gsp_tune.data.graph import Dataset, Graph
from gsp_tune.data.order import in_id_order
from gsp_tune.data.splits import Splits, make_splits, with_nothing_to_seal
from gsp_tune.inference.assessment import Assessment
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.inference.luck import Entrants, Luck, Questions, without_luck
from gsp_tune.models.field import Cutter
from gsp_tune.models.runtime import CPU
from gsp_tune.storage import Bundle, prefixed, under
from gsp_tune.training.calibration import with_held_out_folds
from gsp_tune.training.fit import Fit
from gsp_tune.training.inputs import Inputs, kept_columns, projection_width
from gsp_tune.training.knowledge import KnownClasses
from gsp_tune.training.pack import Problem


@dataclass(frozen=True, eq=False)
class Material:
    """All that a model is fitted from."""

    config: Config
    data: Dataset
    preprocessing: Preprocessing
    graph: Graph
    """The data's graph after that preprocessing."""
    splits: Splits
    """The splits that the configuration's trials have."""
    encoder: Bundle | None
    projection: np.ndarray | None
    by_id: bool
    """Whether `data` is in the order of its ids, and was sealed by them."""
    most_shots: int | None = None
    known: KnownClasses | None = None

    @classmethod
    def of(cls, config: Config, inputs: Inputs) -> "Material":
        """Prepares it as a sweep does."""
        return cls(
            config,
            inputs.labelled(config),
            inputs.preprocessing(config),
            inputs.graph(config),
            **inputs.parts(config),
            by_id=inputs.goes_by_id(config.dataset),
            most_shots=inputs.most_shots,
        )

    @classmethod
    def for_refit(cls, model: FittedModel, data: Dataset, spec: DatasetSpec) -> "Material":
        """Prepares a model's settings and encoder with all labels of `data`, which `spec` names."""
        config = model.config.changed({"dataset": spec, "shots": "all"})
        if by_id := not benchmark_named(spec):
            data = in_id_order(data)
        data = with_nothing_to_seal(in_fold(data, config.fold) if data.folds else data)
        preprocessing = model.preprocessing
        if "columns" not in model.arrays:  # Otherwise the projection is for just those columns.
            preprocessing = Preprocessing.fit(
                data.graph, model.scaling, config.undirected, config.text
            )
        graph = preprocessing(data.graph)
        # The new data's own SVD would hand the encoder other axes than it knows.
        projection = None if config.baseline else model.arrays.get("projection")
        if projection is None and (width := projection_width(config, graph, model.encoder)):
            projection = kept_columns(config, graph, width)
            projection = svd_projection(graph.features, width) if projection is None else projection
        splits = make_splits(data, "all", config.splits, config.seed)
        known = None
        if config.knows:
            stored = KnownClasses(
                model.classes, model.arrays["known.weight"], model.arrays["known.bias"]
            )
            known = stored.for_classes(
                list(dict.fromkeys([*data.learnable_classes, *model.classes]))
            )
        parts = (preprocessing, graph, splits, model.encoder, projection)
        return cls(config, data, *parts, by_id, known=known)

    @property
    def knows_further_classes(self) -> bool:
        """Whether its model can answer with a class that has no label."""
        return bool(self.known and self.known.classes != self.data.learnable_classes)

    def fit_here(
        self, metric: str, device: torch.device = CPU, earlier_luck: Luck | None = None
    ) -> tuple[FittedModel, str]:
        """Trains in this process. Returns the model, and a warning about its training or nothing.

        `earlier_luck` is that of the choice of its settings, if these labels had a part in it.
        """
        fit = self.fit(metric, device)
        luck = self._luck_of_candidates(fit, metric)
        if earlier_luck and earlier_luck.figure > luck.figure:
            luck = earlier_luck
        return self.model(fit, self.assessed(fit, luck, metric)), fit.warning

    def fit(self, metric: str, device: torch.device = CPU) -> Fit:
        """Trains on all labels outside the test set, in this process."""
        parts = (self.splits, self.encoder, self.projection)
        return Fit.of(self.config, Problem(Cutter(self.graph), *parts, device, metric, self.known))

    def held_out_folds(self) -> Questions:
        """Returns the predictions that a fit's `fold_scores` are for."""
        return Questions.of(with_held_out_folds(self.splits, self.config.seed))

    def luck_left_of(self, before: Assessment) -> Luck:
        """Returns an earlier model's luck, taking the labels that chose it to be among these."""
        old_share = min(1.0, sum(before.estimate.label_counts) / len(self.splits.pool))
        return before.luck.diluted(old_share)

    def assessed(self, fit: Fit, luck: Luck, metric: str) -> Assessment | None:
        """Judges by the folds that were held out of the `fit`. None if no label could be spared."""
        if fit.fold_scores is None:
            return None
        folds, counts = self.held_out_folds(), self.splits.label_counts
        return Assessment.of(fit.fold_scores, folds, luck, counts, metric)

    def model(self, fit: Fit, assessment: Assessment | None) -> FittedModel:
        """Puts the model together from what was learned in the `fit`."""
        config, graph = self.config, self.data.graph
        arrays = self.preprocessing.learned | prefixed("learned.", fit.weights)
        if self.encoder:
            arrays |= prefixed("encoder.", self.encoder.arrays)
        if config.adapter == "svd" and self.projection is not None:
            arrays["projection"] = self.projection
        if self.known:
            arrays |= {"known.weight": self.known.weight, "known.bias": self.known.bias}
        sealing = fitted_on = None
        if config.views and config.views.spreading:
            arrays["label_density"] = self.splits.label_counts / graph.n_items
            test = self.splits.test
            if not self.by_id:
                arrays["sealed"] = np.bincount(test, minlength=graph.n_items) > 0
                fitted_on = graph.fingerprint
            elif len(test) and self.data.parts is None:
                shots = None if config.shots == "all" else self.most_shots or config.shots
                sealing = {"shots": shots, "seed": config.seed}
        return FittedModel(
            config=config,
            arrays=arrays,
            architecture=self.encoder.meta["architecture"] if self.encoder else None,
            scaling=self.preprocessing.scaling,
            ego=vars(graph.ego),
            task=graph.task,
            n_features=graph.n_features,
            classes=self.known.classes if self.known else self.data.learnable_classes,
            schema=self.data.schema,
            sparsity=fit.sparsity,
            candidate=self._candidate_keys(fit),
            temperature=fit.temperature,
            unseeded_temperature=fit.unseeded_temperature,
            fitted_on=fitted_on,
            sealing=sealing,
            by_id=self.by_id,
            label_counts=self.splits.label_counts.tolist(),
            has_node_weights="nodes" in config.method_class.acts_on,
            may_hold_rows=self._classes_that_may_hold_rows(fit),
            assessment=assessment,
        )

    def _luck_of_candidates(self, fit: Fit, metric: str) -> Luck:
        if fit.candidate_scores is None or not self.config.baseline:
            return Luck()
        questions, scores = Questions.of(self.splits), list(fit.candidate_scores)
        fair = without_luck([Entrants.of_baseline(self.config.baseline, scores)], questions, metric)
        return Luck.between(questions.at_face_value(metric, scores[0]), fair)

    def _candidate_keys(self, fit: Fit) -> dict[str, Any] | None:
        """Returns the keys in which a baseline's chosen candidate differs from the baseline."""
        if not self.config.baseline:
            return None
        chosen = self.config.candidates(self.graph.task)[fit.candidate].values
        return {key: value for key, value in chosen.items() if self.config.values.get(key) != value}

    def _classes_that_may_hold_rows(self, fit: Fit) -> list[str]:
        if not (views := self.config.views):
            return []
        names = [
            name
            for index, name in enumerate(views.names)
            if is_plugin(name) and under(f"views.views.{index}.", fit.weights)
        ]
        return [*names, views.head] if self.config.head_class.holds_rows else names


def refitted(
    model: FittedModel, data: Dataset, spec: DatasetSpec, metric: str
) -> tuple[FittedModel, str]:
    """Trains a model's settings and encoder on the labels of `data`, which `spec` names.

    Returns the new model, and a warning about its training or nothing.
    """
    material, before = Material.for_refit(model, data, spec), model.assessment
    earlier_luck = material.luck_left_of(before) if before else None
    new_model, warning = material.fit_here(metric, earlier_luck=earlier_luck)
    labels_chose_settings = not model.config.baseline and set(model.label_counts or ()) != {1}
    if labels_chose_settings and not before:
        # An earlier release kept no record of how lucky that choice was, so no figure is honest.
        new_model = replace(new_model, assessment=None)
    return new_model, warning
