import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from gsp_tune.metrics import score


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=30))
def test_each_metric_is_scikit_learns(pairs):
    labels, predictions = np.transpose(pairs)
    expected = {
        "accuracy": metrics.accuracy_score(labels, predictions),
        "balanced-accuracy": metrics.balanced_accuracy_score(labels, predictions),
        "macro-f1": metrics.f1_score(labels, predictions, average="macro"),
    }
    assert {name: score(name, labels, predictions) for name in expected} == pytest.approx(expected)
