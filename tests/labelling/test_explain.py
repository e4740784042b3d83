"""Explanations name what the model goes by, which is checked by editing the user's own table."""

import numpy as np
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.errors import GspTuneError
from gsp_tune.labelling.portraying import portrait_of
from tests.helpers import graph_dataset, node_dataset, run_here, tables_of
from tests.labelling.graphs import QUICK, hiding, truth_of, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def class_of_word(column):
    return "abc"[int(column[1:]) % 3]


@pytest.mark.parametrize("make", [node_dataset, graph_dataset])
@pytest.mark.parametrize("head", ["prototypes", "forest"])
def test_removing_what_it_names_lowers_the_score_as_it_says(make, head):
    tables = tables_of(hiding(make(), range(24)))
    model = gsp_tune.fit(QUICK | {"head": head, "features": "standardised"}, dataset=tables)
    name = model.predict()["id"][31]
    why = gsp_tune.explain(model, name)
    assert why.label == "b" == class_of_word(why.evidence.columns[0])
    assert [each.label for each in why.resembles] == ["b"] * 3

    def score_without(columns):
        nodes = tables["nodes"].assign(**dict.fromkeys(columns, 0.0))
        return model.predict(tables | {"nodes": nodes})["score_b"][31]

    assert score_without(why.evidence.columns) == pytest.approx(why.evidence.without, abs=1e-3)
    others = tables["nodes"].filter(like="w0").columns.difference(why.evidence.columns)
    for seed in range(3):
        drawn = np.random.default_rng(seed).permutation(others)[: len(why.evidence.columns)]
        assert score_without(drawn) > why.evidence.without


def test_it_counts_the_neighbours_and_names_no_column_that_the_model_ignores():
    tables = tables_of(hiding(node_dataset(), range(45)))
    model = gsp_tune.fit(QUICK | {"diffusion": 0.5, "spreading": 1}, dataset=tables)
    why, edges = gsp_tune.explain(model, "n050"), tables["edges"]
    linked = edges["target"][(edges["source"] == "n050") & (edges["target"] != "n050")]
    assert (
        why.neighbours == model.predict().set_index("id")["label"][linked].value_counts().to_dict()
    )
    assert (
        why.labelled_neighbours
        == pd.Series(truth_of(linked[linked < "n045"])).value_counts().to_dict()
    )
    assert why.evidence is None and "No columns stand out" in repr(why)
    with pytest.raises(GspTuneError, match=r"has no node 'n50'\. Did you mean"):
        gsp_tune.explain(model, "n50")


def test_a_portrait_has_each_classes_words_and_a_map_that_parts_the_classes():
    model = gsp_tune.fit(QUICK, dataset=written(range(12)))
    portrait = portrait_of(model, model.read_data())
    for name, found in zip(portrait.classes, portrait.findings, strict=True):
        assert {class_of_word(column) for column in found.columns[:3]} == {name}
    x, y, answers, is_labelled = map(np.array, zip(*portrait.points, strict=True))
    distances = np.hypot(x[:, None] - x, y[:, None] - y) + np.diag(np.full(90, np.inf))
    assert is_labelled.sum() == 12 and (answers[distances.argmin(1)] == answers).mean() > 0.9


def test_the_command_writes_the_vectors_that_python_gives():
    (model := gsp_tune.fit(QUICK, dataset=written(range(12)))).save("model.safetensors")
    assert run_here("embed", "model.safetensors", "--to", "v.parquet").returncode == 0
    table = pd.read_parquet("v.parquet").set_index("id")
    assert list(table.index) == list(model.predict()["id"])
    assert table.to_numpy() == pytest.approx(model.embed(), abs=1e-5)
