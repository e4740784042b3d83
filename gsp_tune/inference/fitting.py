"""From a training on all labels to a fitted model: in a sweep, in `fit`, and in a refit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.trial import Config, DatasetSpec
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.folds import in_fold
from gsp_tune.data.graph import Dataset
from gsp_tune.data.order import in_id_order
from gsp_tune.data.splits import Splits, make_splits, with_nothing_to_seal
from gsp_tune.inference.assessment import Assessment
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.inference.luck import Entrants, Luck, Questions, without_luck
from gsp_tune.models.field import Cutter
from gsp_tune.storage import prefixed
from gsp_tune.training.calibration import with_held_out_folds
from gsp_tune.training.inputs import Inputs, projection_width
from gsp_tune.training.learner import Fit, Problem, fitted, presets_go_by_loss


@dataclass(frozen=True, eq=False)
class Material:
    """All that a model is fitted from."""

    config: Config
    data: Dataset
    preprocessing: Preprocessing
    parts: dict[str, Any]
    """The `splits`, `encoder` and `projection` of its `Problem`."""
    by_id: bool
    """Whether `data` is in the order of its ids, and was sealed by them."""
    most_shots: int | None = None

    @classmethod
    def of(cls, config: Config, inputs: Inputs) -> "Material":
        """As a sweep prepares it."""
        prepared = inputs.labelled(config), inputs.preprocessing(config), inputs.parts(config)
        return cls(config, *prepared, inputs.goes_by_id(config.dataset), inputs.most_shots)

    @property
    def splits(self) -> Splits:
        """Those of its trials."""
        return self.parts["splits"]

    def assessed(self, fit: Fit, luck: Luck, metric: str) -> Assessment | None:
        """From the folds that were held out of the `fit`. None if no label could be spared."""
        if fit.fold_scores is None:
            return None
        folds = Questions.of(with_held_out_folds(self.splits, self.config.seed))
        return Assessment.of(fit.fold_scores, folds, luck, self.splits.label_counts, metric)

    def luck_of_presets(self, fit: Fit, metric: str) -> Luck:
        """In the choice among the method's presets, if the `fit` made one."""
        if fit.preset_scores is None:
            return Luck()
        questions, scores = Questions.of(self.splits), list(fit.preset_scores)
        presets = Entrants.of_presets(scores, presets_go_by_loss(self.config))
        fair = without_luck([presets], questions, metric)
        return Luck.between(questions.at_face_value(metric, scores[0]), fair)

    def model(self, fit: Fit, assessment: Assessment | None) -> FittedModel:
        """With what was learned in the `fit`."""
        config, graph, encoder = self.config, self.data.graph, self.parts["encoder"]
        arrays = self.preprocessing.learned | prefixed("learned.", fit.weights)
        if encoder:
            arrays |= prefixed("encoder.", encoder.arrays)
        if config.adapter == "svd":
            arrays["projection"] = self.parts["projection"]
        sealing = fitted_on = None
        if config.views and config.views.spreading:
            arrays["label_density"] = self.splits.label_counts / graph.n_items
            test = self.splits.test
            if not self.by_id:
                arrays["learned.sealed"] = np.bincount(test, minlength=graph.n_items) > 0
                fitted_on = graph.fingerprint
            elif len(test) and self.data.parts is None:
                shots = None if config.shots == "all" else self.most_shots or config.shots
                sealing = {"shots": shots, "seed": config.seed}
        return FittedModel(
            config=config,
            arrays=arrays,
            architecture=encoder and encoder.meta["architecture"],
            scaling=self.preprocessing.scaling,
            ego=vars(graph.ego),
            task=graph.task,
            n_features=graph.n_features,
            classes=self.data.learnable_classes,
            schema=self.data.schema,
            sparsity=fit.sparsity,
            fitted_on=fitted_on,
            sealing=sealing,
            by_id=self.by_id,
            label_counts=self.splits.label_counts.tolist(),
            has_node_weights=config.method_class.overrides("see_graph"),
            assessment=assessment,
        )


def refitted(
    model: FittedModel, data: Dataset, spec: DatasetSpec, metric: str
) -> tuple[FittedModel, str]:
    """A model's settings and encoder, trained on the labels of `data`, which `spec` names; and a
    warning about that training, if there is one."""
    config, by_id = (
        model.config.changed({"dataset": spec, "shots": "all"}),
        not benchmark_named(spec),
    )
    data = in_id_order(data) if by_id else data
    data = with_nothing_to_seal(in_fold(data, config.fold) if data.folds else data)
    prepared = Preprocessing.fit(data.graph, model.scaling, config.undirected)
    graph = prepared(data.graph)
    # The new data's own SVD would hand the encoder other axes than it knows.
    projection = model.arrays.get("projection") if config.preset is None else None
    if projection is None and (width := projection_width(config, graph, model.encoder)):
        projection = svd_projection(graph.features, width)
    splits = make_splits(data, "all", config.splits, config.seed)
    parts: dict[str, Any] = {"splits": splits, "encoder": model.encoder, "projection": projection}
    fit = fitted(config, Problem(Cutter(graph), **parts, metric=metric))
    material = Material(config, data, prepared, parts, by_id)
    luck = material.luck_of_presets(fit, metric)
    had_nothing_to_choose_by = set(model.label_counts or ()) == {1}
    if before := model.assessment:
        # The labels that chose these settings are taken to be among the new ones.
        old_share = min(1.0, sum(before.estimate.label_counts) / len(splits.pool))
        luck = max(luck, before.luck.diluted(old_share), key=lambda each: each.figure)
    elif config.preset is None and not had_nothing_to_choose_by:
        # Labels chose these settings, but an earlier release kept no record of how luckily.
        return material.model(fit, None), fit.warning
    return material.model(fit, material.assessed(fit, luck, metric)), fit.warning
