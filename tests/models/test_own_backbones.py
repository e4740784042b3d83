"""A user's own module as the backbone."""

import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.utils import subgraph

import gsp_tune
from gsp_tune.config.registry import BACKBONES, OBJECTIVES, own_source
from gsp_tune.data.subgraphs import ego_nodes
from gsp_tune.models.field import Cutter, Field
from gsp_tune.storage import under
from gsp_tune.tracking.store import tracking_uri
from tests.helpers import SMALL, graph_dataset, searched, write_graph
from tests.pyg_reference import awkward_graph
from tests.search.test_plan import plan
from tests.test_packaging import blocks

(MANUAL, _) = blocks("docs/guides/backbones.md", "python")
OTHERS = """
from torch_geometric import nn
class Normalised(nn.GCN):
    pass
class FarSighted(nn.GCN):
    def forward(self, x, edge_index):
        return nn.APPNP(10, 0.1)(super().forward(x, edge_index), edge_index)
class Global(nn.GCN):
    def forward(self, x, edge_index):
        return super().forward(x - x.mean(0), edge_index)
class Narrow(nn.GCN):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index)[:, :1]
"""
KEYS = SMALL | {"shots": 5, "layers": 2, "backbone": "net.py:Net"}


@pytest.fixture(autouse=True)
def file(workspace):
    Path("net.py").write_text(MANUAL + OTHERS)


def saved(name, width=7):
    torch.manual_seed(0)
    net = BACKBONES.resolve(backbone := f"net.py:{name}", dict([own_source(backbone)]))(width, 8, 2)
    net(torch.randn(20, width), torch.randint(20, (2, 50)))  # Moves a batch norm's statistics.
    keys = {"backbone": backbone, "widths": [width, 8, 8]}
    path = gsp_tune.save_encoder(net.state_dict(), "mine.safetensors", **keys)
    return net.eval(), gsp_tune.load_encoder(path, backbone)


def embedded(encoder, graph, x, items, readout):
    cuts = list(Cutter(graph).cuts(items, readout, encoder.train()))
    fields = (Field(graph, [cut], encoder, torch.device("cpu")) for cut in cuts)
    return cuts, torch.cat([encoder(x[own.cuts[0].nodes], own.blocks) for own in fields])


@pytest.mark.parametrize(
    ("name", "is_local"),
    [("Net", True), ("Normalised", True), ("FarSighted", False), ("Global", False)],
)
def test_it_runs_on_a_subgraph_only_where_that_gives_the_whole_graphs_result(name, is_local):
    (net, encoder), (graph, x, edges) = saved(name), awkward_graph(0, n=400)
    (cut,), found = embedded(encoder, graph, x, items := np.array([9, 0, 2, 5, 30]), "node")
    assert_close(found, net(x, edges)[items], rtol=1e-4, atol=1e-5)
    assert (len(cut.nodes) < 200) == is_local


@pytest.mark.parametrize(("name", "n_cuts"), [("Net", 1), ("Global", 3)])
def test_subgraphs_run_side_by_side_only_where_they_do_not_touch(name, n_cuts):
    (net, encoder), (graph, x, edges) = saved(name), awkward_graph(0)
    cuts, found = embedded(encoder, graph, x, items := np.array([9, 5, 30]), "subgraph")
    egos = [torch.tensor(ego_nodes(graph.adjacency, i, graph.ego)).long() for i in items]
    expected = [net(x[e], subgraph(e, edges, None, True, 40)[0]).mean(0) for e in egos]
    assert_close(found, torch.stack(expected), rtol=1e-4, atol=1e-5)
    assert len(cuts) == n_cuts


@pytest.mark.parametrize("objective", OBJECTIVES.bundled)
def test_it_works_with_every_objective(objective, graph_folder):
    keys = {"pretrain.objective": objective} | (
        {"pretrain.epochs": None} if objective == "none" else {}
    )
    if objective == "supervised":
        keys["pretrain.dataset"] = "digits-clean"
    model = gsp_tune.fit(KEYS | keys, dataset=graph_folder)
    table = model.predict()
    assert (table["label"] == table["known_label"]).mean() > 0.6
    steps = [a for n, a in model.encoder.arrays.items() if n.endswith("num_batches_tracked")]
    assert steps and all((own > 0) == (objective != "none") for own in steps)


@pytest.mark.parametrize("method", ["gsmfp", "all-in-one", "finetune"])
def test_frozen_means_its_batch_norms_too(method, tmp_path):
    model = gsp_tune.fit(KEYS, dataset=write_graph(tmp_path / "g", graph_dataset()), method=method)
    before, after = model.encoder.arrays, under("learned.encoder.", model.arrays)
    running = [name for name in before if "running" in name]
    assert running and all(np.array_equal(before[n], after[n]) for n in running) == (
        method != "finetune"
    )
    pd.testing.assert_frame_equal(model.predict(), model.predict())


def test_a_checkpoint_gives_its_weights_and_never_its_code(graph_folder):
    net, _ = saved("Net", 12)
    keys = {"dataset": graph_folder, "pretrain.checkpoint": "mine.safetensors", "epochs": 2}
    with pytest.raises(gsp_tune.GspTuneError, match=r"Name that file too: backbone=net\.py:Net"):
        gsp_tune.fit(keys)
    model = gsp_tune.fit(keys, backbone="net.py:Net", adapter="none")
    for name, weight in net.state_dict().items():
        assert np.array_equal(model.encoder.arrays[f"layers.0.net.{name}"], weight)
    model.save("model.safetensors")
    with pytest.raises(gsp_tune.GspTuneError, match="carries Python code"):
        gsp_tune.load("model.safetensors")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"backbone": "net.py:Narrow"}, "Narrow fails on a small test graph.*returned the shape"),
        ({"backbone": "net.py:Missing"}, r"no class Missing that extends torch\.nn\.Module"),
        ({"method": "edgeprompt"}, "out of its reach"),
        ({"backbone": "gim"}, "Did you mean 'gin'"),
    ],
)
def test_a_mistake_is_named_before_anything_trains(keys, said, graph_folder):
    with pytest.raises(gsp_tune.GspTuneError, match=said):
        plan(KEYS | keys, dataset=str(graph_folder)).check()


@pytest.mark.xdist_group("ray")
@pytest.mark.slow
def test_the_manuals_gin_goes_from_pre_training_to_a_registered_model(
    graph_folder, workspace, local_ray
):
    keys = {"backbone": {"grid": ["gcn", "net.py:Net"]}, "lr": {"grid": [0.01, 0.02]}}
    keys |= {"dataset": str(graph_folder), "controls": [], "checkpoints": False}
    (mixed,) = searched(KEYS | keys).cells
    assert [trial.state for trial in mixed.trials] == ["complete"] * 4
    shutil.rmtree(workspace.root / "cache")  # So that a worker has to pre-train the encoder.
    keys = {"controls": ["random-encoder"], "tracking.register_as": "mine", "resources.workers": 1}
    swept = gsp_tune.sweep(KEYS | keys, dataset=graph_folder, progress=False)
    Path("net.py").unlink()
    expected = gsp_tune.load(swept.folder, trust_code=True).predict()
    uri = tracking_uri(workspace)
    source = mlflow.MlflowClient(uri, uri).get_model_version_download_uri("mine", "1")
    pd.testing.assert_frame_equal(
        mlflow.pyfunc.load_model(source).predict(str(graph_folder)), expected
    )
    assert (expected["label"] == expected["known_label"]).mean() > 0.6
