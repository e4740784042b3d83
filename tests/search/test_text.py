"""Searches with a text model, with and without labels."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gsp_tune
from gsp_tune.config.space import load_space
from gsp_tune.driver import plan_of
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.answers import Answers
from gsp_tune.inference.ensemble import refitted_ensemble
from gsp_tune.inference.request import Request
from gsp_tune.report.tables import selected_features
from gsp_tune.report.verdict import findings
from tests.helpers import run_here, searched, write_graph
from tests.text_helpers import TOPICS, titled

pytestmark = pytest.mark.filterwarnings("ignore:The text model")
BRIEF = {
    "ensemble": True,
    "method": "gsfp",
    "epochs": 3,
    "features": "standardised",
    "views": "raw",
    "head": {"choice": ["prototypes", "names"]},
    "text": {"choice": ["words", "model"]},
    "controls": [],
    "search": {"trials": 1, "portfolio": [{"text": "words"}, {"text": "model"}, {"head": "names"}]},
}


@pytest.fixture
def spec(text_model):
    def spec(tables, **keys):
        folder = write_graph(Path("titles").resolve(), tables=tables)
        return {"data": str(folder), "text_model": text_model.folder, **keys}

    return spec


def accuracy(model, truth):
    return (model.predict()["label"] == truth).mean()


def test_the_ensemble_finds_the_text_model_where_words_say_nothing(spec):
    tables, truth = titled(3)
    tables["nodes"]["label"] = tables["nodes"]["label"].replace(
        dict(zip(TOPICS, "012", strict=True))
    )
    truth = np.searchsorted(TOPICS, truth).astype(str)
    model = gsp_tune.fit(BRIEF, dataset=(given := spec(tables)))
    assert accuracy(model, truth) > 0.9 and model.members[0].config.text == "model"
    assert not any(member.config.knows for member in model.members)  # Numbers name nothing.
    results = searched(BRIEF, dataset=given["data"])
    assert accuracy(gsp_tune.load("sweep"), truth) < 0.6 and not results.manifest.lapsed
    assert "dataset.text_model=" in findings(results)[-1] and len(findings(results)) <= 8


def test_recommended_is_the_space_that_it_was_for_data_without_text(graph_folder, workspace):
    plan = plan_of(load_space("recommended", {"dataset": str(graph_folder)}), workspace)
    assert not plan.identity.keys() & {"text", "pretrain.objective"} and not plan.lapsed
    assert plan.identity["search.portfolio"] == "24 settings (4b572c093eecc47b)"


def test_names_alone_sweep_predict_and_claim_no_accuracy(spec, without_ray):
    tables, truth = titled(0)
    given = spec(tables | {"nodes": tables["nodes"].drop(columns="label")})
    keys = [f"dataset.{key}={value}" for key, value in given.items()]
    swept = run_here("sweep", "recommended", *keys, f"dataset.classes={TOPICS}", "--out", "out")
    assert swept.returncode == 0, swept.stderr
    assert "goes by the classes' names alone" in swept.stdout and "Expect" not in swept.stdout
    predicted = run_here("predict", "out", "--to", "p.csv")
    for said in (swept.stdout, predicted.stdout):
        assert "accuracy is unknown" in said and "label at least two" in said
    model = gsp_tune.load("out")
    assert model.estimate is None and accuracy(model, truth) > 0.85


def test_a_test_set_scores_the_names_and_its_labels_change_no_answer(spec):
    tables, truth = titled(0)
    described = {name: name for name in TOPICS[::-1]}
    alone = gsp_tune.fit(dataset=spec(tables, classes=described), views="raw").scores()
    tables["nodes"] = tables["nodes"].assign(label=truth, split="test")
    (cell,) = searched({"views": "raw", "dataset": spec(tables, classes=described)}).cells
    model = gsp_tune.load("sweep")
    assert cell.winner.metrics["test_accuracy"] == pytest.approx(accuracy(model, truth))
    assert accuracy(model, truth) > 0.9 and (model.scores() == alone).all()


@pytest.mark.parametrize("count", [1, 4])
def test_a_named_class_without_a_label_is_predicted_also_after_a_refit(spec, count):
    tables, truth = titled(count)
    tables["nodes"]["label"] = tables["nodes"]["label"].replace("animals", "")
    with pytest.warns(UserWarning, match="no label for 'animals'.*no figure of accuracy covers"):
        model = gsp_tune.fit(BRIEF, dataset=(given := spec(tables, classes=TOPICS)))
    model.save("model")
    refitted, _ = refitted_ensemble(model, model.read_data(), given, "accuracy")
    for each in (gsp_tune.load("model"), refitted):
        assert each.classes == ["cooking", "sport", "animals"]
        assert each.scores().sum(1) == pytest.approx(1, abs=1e-5)
        assert (each.predict()["label"] == truth).groupby(truth).mean().min() > 0.7


@pytest.mark.parametrize("count", [1, 4])
def test_misleading_names_get_next_to_no_weight(spec, count):
    tables, truth = titled(count)
    wrong = dict(zip(TOPICS, np.roll(TOPICS, 1).tolist(), strict=True))
    model = gsp_tune.fit(BRIEF, dataset=spec(tables, classes=wrong))
    pairs = zip(model.members, model.weights, strict=True)
    assert sum(weight for member, weight in pairs if member.config.knows) < 0.05
    assert accuracy(model, truth) > 0.6


def test_a_request_gets_what_the_files_get_and_its_text_is_not_kept(spec, workspace):
    tables, _ = titled(3)
    nodes, edges = tables["nodes"], tables["edges"]
    known = {"nodes": nodes[:-1], "edges": edges[~edges.isin([nodes.id[89]]).any(axis=1)]}
    model = gsp_tune.fit(dataset=spec(known), views="smoothed", head="prototypes", epochs=2)
    answers, cached = Answers(model, model.read_data()), set(workspace.root.rglob("*"))
    new = {"id": nodes.id[89], "features": {"title": nodes.title[89]}}
    links = edges.drop(known["edges"].index).to_dict("records")
    answer = answers.to(Request.of({"nodes": [new], "edges": links})).filter(like="score")
    assert set(workspace.root.rglob("*")) == cached
    assert answer.to_numpy()[0] == pytest.approx(model.scores(tables)[-1], abs=1e-4)


def test_a_model_needs_the_text_model_that_it_was_fitted_with(spec, text_model):
    given = spec(titled(3)[0])
    model = gsp_tune.fit(dataset=given, views="raw", head="prototypes", epochs=2)
    other, moved = titled(3, seed=1)[0], shutil.move(text_model.folder, "moved")
    with pytest.raises(GspTuneError, match=r"has gone or changed.*dataset\.text_model"):
        model.predict(other)
    assert len(model.predict(other | {"text_model": moved})) == 90
    Path(moved, "model.safetensors").write_text("other weights")
    with pytest.raises(GspTuneError, match="was fitted with the text model topics"):
        model.predict(other | {"text_model": moved})


def test_a_prompt_on_the_attributes_names_the_text_models_features(spec):
    keys = {"views": "raw", "head": "prototypes", "prompt_space": "attributes", "epochs": 2}
    results = searched(keys | {"dataset": spec(titled(3)[0]), "controls": []})
    names = set(selected_features(results, results.cells[0])["feature"])
    assert "text model[15]" in names and any(name.startswith("title:") for name in names)


@pytest.mark.parametrize(
    ("keys", "classes", "cause"),
    [
        ({"text": "model"}, None, "text: model needs dataset.text_model"),
        ({"head": "names"}, None, "head: names needs dataset.text_model"),
        ({}, [*TOPICS, "law"], "lists 'law' without a label"),
    ],
)
def test_what_needs_a_text_model_says_so(keys, classes, cause):
    with pytest.raises(GspTuneError, match=cause):
        gsp_tune.fit(keys, dataset=titled()[0] | {"classes": classes})
