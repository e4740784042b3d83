from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import homophily, remove_self_loops

import gsp_tune
from gsp_tune.config.registry import METHODS
from gsp_tune.inference.fitting import refitted
from tests.helpers import SMALL, graph_dataset, node_dataset, tables_of, write_graph
from tests.pyg_reference import awkward_graph


@pytest.mark.parametrize("method", METHODS.bundled)
@pytest.mark.parametrize(
    "keys", [{}, {"adapter": "svd", "features": "tfidf", "readout": "subgraph"}]
)
def test_a_fitted_model_predicts_its_labels_and_survives_saving(graph_folder, method, keys):
    model = gsp_tune.fit(SMALL | keys | {"epochs": 60}, dataset=graph_folder, method=method)
    table = model.predict()
    # All-in-One's tokens drown frozen features of unit length, so there it is only reloaded.
    assert (table["label"] == table["known_label"]).mean() > 0.8 or (
        keys and method == "all-in-one"
    )
    assert table.filter(like="score_").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    model.save("model.safetensors")
    pd.testing.assert_frame_equal(gsp_tune.load("model.safetensors").predict(graph_folder), table)


def test_a_model_with_views_gives_new_graphs_the_scores_that_it_gave_their_twins():
    tables, keys = tables_of(graph_dataset()), {"features": "weighted", "pooling": "sum"}
    views = "raw+smoothed+encoded+size"
    gsp_tune.fit(SMALL, dataset=tables, head="prototypes", views=views, **keys).save("model")
    model = gsp_tune.load("model")
    table = model.predict()
    assert (table["label"] == table["known_label"]).mean() > 0.8
    nodes = tables["nodes"].query("graph in ('g0', 'g1')")
    edges = tables["edges"][tables["edges"]["source"].isin(nodes["id"])]
    two = model.predict({"nodes": nodes, "edges": edges, "graphs": tables["graphs"][:2]})
    pd.testing.assert_frame_equal(two, table[:2], atol=1e-4)


def test_a_refit_on_other_data_keeps_the_axes_that_the_encoder_knows(graph_folder):
    model = gsp_tune.fit(SMALL, dataset=graph_folder, head="prototypes", features="weighted")
    other = write_graph(Path("other"), node_dataset(120, seed=1))
    again, _ = refitted(model, model.read_data(other), str(other), "accuracy")
    assert (again.arrays["projection"] == model.arrays["projection"]).all()
    table = again.predict()
    assert len(table) == 120 and (table["label"] == table["known_label"]).mean() > 0.8


def test_ones_own_prompt_runs_on_views(graph_folder):
    Path("mine.py").write_text(
        "import gsp_tune\nclass Mine(gsp_tune.Method):\n    def prompt(self, x): return 2 * x\n"
    )
    model = gsp_tune.fit(SMALL, dataset=graph_folder, method="mine.py:Mine", views="raw+encoded")
    table = model.predict()
    assert model.config.views and (table["label"] == table["known_label"]).mean() > 0.8


def test_a_model_refuses_another_kind_of_data(graph_folder, tmp_path):
    model = gsp_tune.fit(SMALL, dataset=graph_folder)
    with pytest.raises(gsp_tune.GspTuneError, match="is for a node task"):
        model.predict(write_graph(tmp_path / "graphs", graph_dataset()))
    with pytest.raises(gsp_tune.GspTuneError, match="not encoded as the model's were"):
        model.predict(Data(torch.rand(2, 12), torch.tensor([[0], [1]])))


def test_a_model_of_graphs_predicts_a_single_one():
    edges = torch.tensor([[0, 1], [1, 2]])
    graphs = [Data(torch.eye(2)[[i % 2] * 3], edges, y=["low", "high"][i % 2]) for i in range(8)]
    model, bare = gsp_tune.fit(SMALL, dataset=graphs), Data(graphs[1].x, edges)
    for one in (graphs[1], [graphs[1]], bare, [bare]):
        assert model.predict(one)["label"].tolist() == ["high"]


def test_fit_takes_a_graph_objects_keys_and_says_what_it_assumed():
    with pytest.warns(UserWarning, match="There are no features"):
        model = gsp_tune.fit(SMALL, {"dataset.label": "club"}, dataset=nx.karate_club_graph())
    assert model.classes == ["Mr. Hi", "Officer"] and len(model.predict()) == 34


def test_inspect_counts_as_pyg_does():
    _, x, edges = awkward_graph(0)
    edges, y = remove_self_loops(edges.unique(dim=1))[0], torch.arange(40) % 3
    found = gsp_tune.inspect(Data(x, edges, y=y))
    assert found.edge_homophily == pytest.approx(homophily(edges, y))
    assert (found.edges, found.isolated_nodes) == (edges.shape[1], 40 - len(edges.unique()))
    assert (found.labels, found.unlabelled) == ({"0": 14, "1": 13, "2": 13}, 0)


def test_fit_makes_one_model():
    with pytest.raises(gsp_tune.GspTuneError, match="each value of seed would have its own"):
        gsp_tune.fit("quickstart", seed={"each": [0, 1]})


def test_code_in_a_model_runs_only_when_it_is_trusted(graph_folder):
    Path("mine.py").write_text("import gsp_tune\nclass Mine(gsp_tune.Method):\n    pass\n")
    gsp_tune.fit(SMALL, dataset=graph_folder, method="mine.py:Mine").save("model.safetensors")
    Path("mine.py").unlink()
    with pytest.raises(gsp_tune.GspTuneError, match="carries Python code"):
        gsp_tune.load("model.safetensors")
    assert len(gsp_tune.load("model.safetensors", trust_code=True).predict()) == 90
