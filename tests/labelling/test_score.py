"""A model's score on later labels, and the predictions that can be accepted."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix

import gsp_tune
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.acceptance import acceptable_by
from tests.helpers import searched
from tests.labelling.graphs import QUICK, filled, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ALL = filled(pd.DataFrame({"id": [f"n{i:03}" for i in range(90)]}))
WEAK = QUICK | {"views": "raw"}


def test_it_agrees_with_scikit_learn_on_the_labels_that_it_was_not_fitted_on():
    model = gsp_tune.fit(WEAK, dataset=written(range(9)))
    card = gsp_tune.score(model, ALL.assign(label=ALL["label"].str.upper()))
    truth, answers = ALL["label"][9:], model.predict()["label"][9:]
    assert card.n_labels == 81 and card.accuracy == accuracy_score(truth, answers) < 1
    assert card.balanced_accuracy == pytest.approx(balanced_accuracy_score(truth, answers))
    assert (card.confusion.counts == confusion_matrix(truth, answers)).all()
    interval = binomtest(round(81 * card.accuracy), 81).proportion_ci(method="wilson")
    assert (card.low, card.high) == pytest.approx(tuple(interval))
    assert "Left out 9 labels that the model was fitted on." in card.findings


def test_chosen_labels_are_left_out_and_an_unknown_class_is_a_mistake():
    model = gsp_tune.fit(QUICK, dataset=written(range(9)))
    later = ALL[9:19].assign(origin=["chosen"] * 6 + ["random"] * 4, label="<new>")
    card = gsp_tune.score(model, later)
    assert (card.n_labels, card.accuracy) == (4, 0) and "does not know '<new>'" in repr(card)
    assert "<new>" not in card._repr_html_()
    with pytest.raises(GspTuneError, match=r"no label to score\. Left out 6 labels that `suggest`"):
        gsp_tune.score(model, later[:6])


def test_labels_typed_into_the_data_since_do_not_help_the_model_that_they_score():
    spreading = WEAK | {"diffusion": 0.5, "spreading": 1, "controls": []}
    folder = searched(spreading, dataset=written(range(9))).folder.path
    before, model = gsp_tune.score(folder, ALL), gsp_tune.load(folder)
    written(range(90))
    assert gsp_tune.score(folder, ALL).metrics == before.metrics and before.accuracy < 1
    with pytest.raises(GspTuneError, match="has other labels than the model was fitted on"):
        gsp_tune.score(model, ALL)


@pytest.mark.parametrize(
    ("count", "reached"), [(28, []), (29, [0.9]), (58, [0.9]), (59, [0.9, 0.95])]
)
def test_a_precision_is_claimed_only_with_enough_labels(count, reached):
    acceptable = acceptable_by(np.linspace(0.6, 0.9, count), np.zeros(count))
    assert [each.precision for each in acceptable] == reached
    assert all(each.confidence == pytest.approx(0.6, abs=0.002) for each in acceptable)


def test_accepted_predictions_reach_their_precision_nine_times_in_ten():
    # Confidence is uniform from a half to one and calibrated, so precision has a closed form.
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        confidence = rng.uniform(0.5, 1, 600)
        acceptable = acceptable_by(confidence, rng.random(600) > confidence)
        held += [(1 + each.confidence) / 2 >= each.precision for each in acceptable]
    assert len(held) > 200 and np.mean(held) > 0.9
