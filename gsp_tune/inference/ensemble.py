"""From its members' fits to an ensemble that predicts: in a sweep, and in a refit."""

from collections.abc import Sequence

from gsp_tune.config.trial import DatasetSpec
from gsp_tune.data.graph import Dataset
from gsp_tune.inference.average import Average
from gsp_tune.inference.fitting import Material
from gsp_tune.inference.luck import Luck
from gsp_tune.inference.weighing import Weighing, heaviest_first, unvalidated_weights
from gsp_tune.training.fit import Fit

Fitted = Sequence[tuple[Material, Fit]]


def ensemble_of(members: Fitted, weighing: Weighing | None, luck: Luck) -> Average:
    """Puts together the members that `weighing` chose, from the heaviest.

    Without it, nothing could be validated. `luck` is that of the whole choice.
    """
    models = [material.model(fit, None) for material, fit in members]
    if weighing is None:
        splits, fits = members[0][0].splits, [fit for _, fit in members]
        return Average(models, unvalidated_weights(fits, splits.labels[splits.pool]))
    blend = weighing.blend
    ensemble = Average(models, blend.weights[heaviest_first(blend.weights)].tolist())
    # A given validation set may have classes that the trials did not know, and the model does.
    ensemble.tilt[: len(blend.tilt)] = blend.tilt
    ensemble.temperature = weighing.at_face_value.temperature
    ensemble.assessment = weighing.assessed(luck)
    return ensemble


def weighed_on_folds(fitted: Fitted, earlier_luck: Luck, metric: str) -> tuple[Average, list[int]]:
    """Chooses the weights anew, on the folds that were held out of the fits.

    `earlier_luck` is that of having come so far. Returns the ensemble and its members' places.
    """
    scores = [fit.fold_scores for _, fit in fitted if fit.fold_scores is not None]
    if not scores:
        return ensemble_of(fitted, None, earlier_luck), list(range(len(fitted)))
    material, kinds = fitted[0][0], list(map(str, range(len(fitted))))
    folds, counts = material.held_out_folds(), material.splits.label_counts
    needed = [each.knows_further_classes for each, _ in fitted]
    weighing = Weighing(scores, kinds, folds, counts, metric, needed)
    luck = max(weighing.luck, earlier_luck, key=lambda luck: luck.figure)
    places = heaviest_first(weighing.blend.weights)
    return ensemble_of([fitted[place] for place in places], weighing, luck), places


def refitted_ensemble(
    ensemble: Average, data: Dataset, spec: DatasetSpec, metric: str
) -> tuple[Average, str]:
    """Trains and weighs the members on the labels of `data`, which `spec` names.

    Returns the new ensemble, and the warnings about its training or nothing.
    """
    materials = [Material.for_refit(member, data, spec) for member in ensemble.members]
    fitted = [(material, material.fit(metric)) for material in materials]
    luck = materials[0].luck_left_of(ensemble.assessment) if ensemble.assessment else Luck()
    return weighed_on_folds(fitted, luck, metric)[0], warnings_of(fitted)


def warnings_of(fitted: Fitted) -> str:
    """Returns what went less than well in the fits, each thing once."""
    return " ".join(dict.fromkeys(fit.warning for _, fit in fitted if fit.warning))
