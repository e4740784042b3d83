"""From its members' fits to an ensemble that predicts: in a sweep, and in a refit."""

from collections.abc import Sequence

import numpy as np

from gsp_tune.config.trial import DatasetSpec
from gsp_tune.data.graph import Dataset
from gsp_tune.inference.assessment import Assessment
from gsp_tune.inference.average import Average
from gsp_tune.inference.fitting import Material
from gsp_tune.inference.luck import Luck
from gsp_tune.inference.tilt import fit_tilt
from gsp_tune.inference.weighing import averaged
from gsp_tune.training.fit import Fit


def ensemble_of(
    fitted: Sequence[tuple[Material, Fit]],
    weights: Sequence[float],
    luck: Luck,
    metric: str,
    tilt: np.ndarray | None = None,
) -> Average:
    """Puts the members together, and calibrates and assesses their mean on its held-out folds.

    `luck` is that of the choice of the members and their weights. Without a `tilt` from that
    choice, one is fitted on the folds.
    """
    ensemble = Average([material.model(fit, None) for material, fit in fitted], weights)
    if fold_scores := [fit.fold_scores for _, fit in fitted if fit.fold_scores is not None]:
        material, scores = fitted[0][0], averaged(fold_scores, weights)
        folds, counts = material.held_out_folds(), material.splits.label_counts
        ensemble.tilt = fit_tilt(scores, folds.labels, counts, metric) if tilt is None else tilt
        scores = scores + ensemble.tilt
        ensemble.temperature = folds.at_face_value(metric, scores).temperature
        ensemble.assessment = Assessment.of(scores, folds, luck, counts, metric)
    return ensemble


def refitted_ensemble(
    ensemble: Average, data: Dataset, spec: DatasetSpec, metric: str
) -> tuple[Average, str]:
    """Trains each member on the labels of `data`, which `spec` names. The weights stay.

    Returns the new ensemble, and the warnings about its training or nothing.
    """
    materials = [Material.for_refit(member, data, spec) for member in ensemble.members]
    fitted = [(material, material.fit(metric)) for material in materials]
    luck = materials[0].luck_left_of(ensemble.assessment) if ensemble.assessment else Luck()
    warnings = dict.fromkeys(fit.warning for _, fit in fitted if fit.warning)
    return ensemble_of(fitted, ensemble.weights, luck, metric), " ".join(warnings)
