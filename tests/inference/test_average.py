"""An average of models is a predictor like any other."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import normalize

import gsp_tune
from gsp_tune.inference.answers import Answers
from gsp_tune.inference.request import Request
from tests.helpers import SMALL, node_dataset, tables_of

SPREADING = {"views": "raw", "head": "prototypes", "diffusion": 0.5, "spreading": 0.5, "epochs": 2}


@pytest.fixture
def members(graph_folder):
    return [
        gsp_tune.fit(keys, dataset=graph_folder)
        for keys in ({"method": "logistic"}, SMALL, SPREADING)
    ]


def test_it_predicts_saves_and_answers_by_the_weighted_mean(members):
    average = gsp_tune.Average(members, [1, 2, 5])
    expected = sum(w * member.scores() for w, member in zip([1, 2, 5], members, strict=True)) / 8
    table = average.predict()
    assert table.filter(like="score_").to_numpy() == pytest.approx(expected, abs=1e-6)
    assert list(table["label"]) == [average.classes[index] for index in expected.argmax(1)]

    average.save("average.safetensors")
    loaded = gsp_tune.load("average.safetensors")
    pd.testing.assert_frame_equal(loaded.predict(), table)
    assert repr(loaded) == "<Average: 12% logistic + 25% gsfp + 62% gsfp, for 3 classes of nodes>"

    answers = Answers(loaded, loaded.read_data())
    answers.prepare()
    answer = answers.to(Request.of({"ids": ["n007"]}))
    assert answer.filter(like="score_").to_numpy()[0] == pytest.approx(expected[7], abs=1e-6)

    units = [normalize(member.embed()) for member in members]
    cosines = sum(w * z @ z.T for w, z in zip(average.weights, units, strict=True))
    vectors = average.embed()
    assert vectors.shape == (90, 256) and (vectors == loaded.embed()).all()
    assert abs(vectors @ vectors.T - cosines).mean() < 0.06 < abs(cosines).mean()


def test_an_embedding_is_what_the_head_classifies(graph_folder):
    model = gsp_tune.fit(SMALL, dataset=graph_folder)
    logits = model.embed() @ model.arrays["learned.method.head"]
    logits += model.arrays["learned.method.head_bias"]
    assert np.array_equal(logits.argmax(1), model.scores().argmax(1))


def test_what_cannot_be_averaged_is_refused(graph_folder):
    model, tables = gsp_tune.fit(dataset=graph_folder, method="logistic"), tables_of(node_dataset())
    tables["nodes"] = tables["nodes"].drop(columns="w0003")
    with pytest.raises(gsp_tune.GspTuneError, match="cannot be averaged"):
        gsp_tune.Average([model, gsp_tune.fit(dataset=tables, method="logistic")])
    with pytest.raises(gsp_tune.GspTuneError, match="one or more models"):
        gsp_tune.Average([])
    for weights in ([1], [1, -1], [0, 0], [1, np.nan], [1, np.inf]):
        with pytest.raises(gsp_tune.GspTuneError, match="a number for each model"):
            gsp_tune.Average([model, model], weights)


def test_a_notebook_shows_class_names_as_text():
    tables = tables_of(node_dataset())
    tables["nodes"]["label"] = tables["nodes"]["label"].replace("a", "<b>a</b>")
    shown = gsp_tune.fit(dataset=tables, method="propagate")._repr_html_()
    assert "&lt;b&gt;a" in shown and "<b>" not in shown
    assert "views=propagated" in shown and "95% interval" in shown
