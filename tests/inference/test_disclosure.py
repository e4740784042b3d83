"""A model holds no rows of the user's, unless it says so."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import normalize

import gsp_tune
from gsp_tune.config.registry import METHODS
from gsp_tune.data.graph import dense
from gsp_tune.inference.disclosure import rows_held
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.results import Results
from gsp_tune.storage import Bundle
from gsp_tune.tracking.readmes import of_model
from gsp_tune.training.model import Model
from gsp_tune.views.mixer import Mixer
from tests.cluster.harness import ROOT
from tests.helpers import node_dataset, tables_of
from tests.inference.test_same_answer import BRIEF, ENCODER, HEADS, SPREADING, named

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EVERY = [
    *({"views": "raw", "head": head, "features": "standardised", **SPREADING} for head in HEADS),
    {"views": "smoothed", "head": "kernel"},
    *({"method": method, **ENCODER, "hidden": 32} for method in METHODS.bundled),
]


def people(n):
    data = node_dataset(n)
    x = np.random.default_rng(0).normal(size=(n, 12)) + np.eye(12)[data.labels]
    return tables_of(replace(data, graph=replace(data.graph, features=x.astype(np.float32))))


def nodes_found_in(model, dataset):
    """How many nodes have a stored vector along their features, or along any later form of them."""
    stages = [dense(model.read_data(dataset).graph.features)]

    def noted(step):
        def noting(*arguments):
            stages.append((rows := step(*arguments)).numpy())
            return rows

        return noting

    def noting_embedding(self, z, logits=Model.logits):
        stages.append(z.numpy())
        return logits(self, z)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Mixer, "_mixed", noted(Mixer._mixed))
        patch.setattr(Model, "logits", noting_embedding)
        model.predict(dataset)
    matrices = [a.reshape(-1, a.shape[-1]) for a in model.arrays.values() if a.ndim > 1]
    counts = [
        (normalize(stage) @ normalize(stored).T > 0.9999).any(1).sum()
        for stage in stages
        for matrix in matrices
        for stored in (matrix, matrix.T)
        if stored.shape[1] == stage.shape[1]
    ]
    return max(counts)


def stored_meta(model):
    model.save("model.safetensors")
    return Bundle.read(Path("model.safetensors"), "model").meta


@pytest.mark.parametrize("keys", EVERY, ids=named)
def test_no_node_is_among_the_weights_and_none_has_weights_of_its_own(keys):
    model, larger = (gsp_tune.fit(BRIEF | keys, dataset=people(n)) for n in (60, 90))
    assert nodes_found_in(model, people(60)) == 0
    grows = any(array.shape != larger.arrays[name].shape for name, array in model.arrays.items())
    assert (
        grows == bool(rows_held(meta := stored_meta(model))) == (keys.get("method") == "uniprompt")
    )
    assert ("holds no id, row or edge" in of_model("", "", False, meta)) != grows


def test_an_earlier_releases_kernel_holds_rows_and_says_so():
    folder = ROOT / "tests/released/format-4"
    model = gsp_tune.load(folder, role="winner")
    assert nodes_found_in(model, ROOT / "docs/example") >= 128
    path, _ = Results.read(SweepFolder(folder)).model(None, "winner")
    for meta in (Bundle.read(path, "model").meta, stored_meta(model)):
        note = of_model("", "", False, meta)
        assert "128 of the nodes" in note and "holds no id" not in note


def test_a_class_with_one_label_is_named():
    tables = people(60)
    tables["nodes"].loc[5:, "label"] = ""
    model = gsp_tune.fit(BRIEF, views="raw", head="prototypes", dataset=tables)
    note = of_model("", "", False, stored_meta(model))
    assert "a single label for 'c'." in note and "holds no id" not in note
