"""`pretrain.dataset` as a list."""

from dataclasses import replace

import pytest
import torch

import gsp_tune
from gsp_tune.data.features import svd_projection
from gsp_tune.data.order import in_id_order
from gsp_tune.errors import GspTuneError
from gsp_tune.pretrain.graphmae import GraphMAE
from tests.helpers import SMALL, graph_dataset, node_dataset, tables_of, write_graph
from tests.search.test_plan import plan


def test_the_graphs_take_turns_each_through_its_own_svd(graph_folder, monkeypatch):
    seen, loss = [], GraphMAE.loss
    monkeypatch.setattr(GraphMAE, "loss", lambda *given: seen.append(given[2].x) or loss(*given))
    other, several = tables_of(node_dataset(30, 1)), graph_dataset()
    other["nodes"] = other["nodes"].iloc[:, :7]
    corpus = ["target", other, tables_of(several)]
    model = gsp_tune.fit(SMALL | {"epochs": 1}, {"pretrain.dataset": corpus}, dataset=graph_folder)
    assert [len(x) for x in seen] == [90, 30, several.graph.n_nodes] * SMALL["pretrain.epochs"]
    x = in_id_order(replace(node_dataset(30, 1), ids=other["nodes"]["id"].tolist()))
    x = x.graph.features[:, :5]
    torch.testing.assert_close(seen[1], torch.tensor(x @ svd_projection(x, 100)))
    model.save("m.safetensors")
    assert gsp_tune.load("m.safetensors").predict().equals(model.predict())


def test_a_list_is_one_value_and_stands_for_its_graphs_content(graph_folder, tmp_path):
    other = str(write_graph(tmp_path / "other", node_dataset(seed=1)))

    def planned(corpus):
        made = plan({"pretrain.dataset": corpus}, dataset=str(graph_folder))
        return made.fingerprint, *(made.inputs.encoder_key(own) for own in made.encoders())

    assert planned([other]) == planned(other)
    before, alone = planned(["target", other]), planned("target")
    assert planned({"choice": [["target", other], "target"]})[1:] == (before[1], alone[1])
    write_graph(tmp_path / "other", node_dataset(seed=2))
    assert not {*planned(["target", other])} & {*before, *alone}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pretrain.dataset": []}, "one or more graphs"),
        ({"pretrain.dataset": ["Cora", "cora"]}, "each of them once"),
        ({"pretrain.dataset": ["Cora", "Phot"]}, "'Phot' is no benchmark"),
        ({"pretrain.dataset": ["Cora", "CS"], "pretrain.dataset.id": "x"}, "inside each"),
    ],
)
def test_a_list_that_cannot_be_meant_is_refused(keys, message):
    with pytest.raises(GspTuneError, match=message):
        plan(keys, dataset="Cora")
