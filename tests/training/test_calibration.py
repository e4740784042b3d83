import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from gsp_tune.data.splits import make_splits
from gsp_tune.training.calibration import fit_temperature, tempered, with_held_out_folds
from tests.helpers import node_dataset


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_the_temperature_is_the_one_that_the_scores_were_sharpened_by(temperature):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(4000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    given = softmax(logits * temperature, 1).astype(np.float32)
    found, loss = fit_temperature(given, labels, 4000)
    assert found == pytest.approx(temperature, rel=0.06)
    assert loss == pytest.approx(log_loss(labels, tempered(given, found)), abs=5e-3)
    assert (tempered(given, found).argmax(1) == given.argmax(1)).all()


def test_a_few_right_answers_buy_no_certainty():
    given, labels = np.array([[0.99, 0.01], [0.01, 0.99]] * 200, np.float32), np.arange(400) % 2
    few, many = (tempered(given, fit_temperature(given[:n], labels[:n], n)[0]) for n in (6, 400))
    assert few.max() < 0.9 and many.max() > 0.97


def test_a_fitted_model_is_calibrated_on_folds_outside_the_test_set():
    splits = make_splits(node_dataset(600), 5, 5, 0)
    folded = with_held_out_folds(splits, 0)
    assert np.array_equal(folded.train[0], splits.pool) and not len(folded.val[0])
    assert np.array_equal(np.sort(np.concatenate(folded.val)), splits.pool)
    for train, val in zip(folded.train[1:], folded.val[1:], strict=True):
        assert np.array_equal(np.sort(np.r_[train, val]), splits.pool)
