"""Reading text for a text model, and its cache. The real one is in `tests/test_real_text.py`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import Dataset, dense
from gsp_tune.data.language import cache
from gsp_tune.data.language.model import FOR_ENGLISH, FOR_OTHER_LANGUAGES, LanguageModel
from gsp_tune.data.load import load_dataset
from gsp_tune.errors import GspTuneError
from tests.text_helpers import TOPICS, WIDTH, titled


@pytest.fixture
def read(text_model, workspace):
    def read(tables=None, **keys):
        given = (tables or titled()[0]) | {"text_model": text_model.folder} | keys
        return load_dataset(given, workspace)

    return read


def test_each_distinct_text_is_embedded_once_and_only_when_it_is_needed(text_model, read):
    tables, _ = titled()
    tables["nodes"].loc[1:2, "title"] = [tables["nodes"].title[0], ""]
    data = read(tables)
    assert not text_model.seen
    vectors = data.graph.texts.vectors()
    assert len(text_model.seen) == len(set(text_model.seen)) == 89
    expected = text_model.encode(tables["nodes"].title[3:].tolist())
    assert vectors[3:] == pytest.approx(expected, abs=1e-3)
    assert (vectors[0] == vectors[1]).all() and not vectors[2].any()

    text_model.seen.clear()
    tables["nodes"].loc[5, "title"] = "a new title"
    again = read(tables).graph.texts.vectors()
    assert text_model.seen == ["a new title"] and (again[6:] == vectors[6:]).all()


def test_an_interrupted_run_keeps_its_chunks_and_a_damaged_one_is_made_again(
    text_model, workspace, monkeypatch
):
    monkeypatch.setattr(cache, "CHARACTERS_PER_CHUNK", 200)
    model, texts = (
        LanguageModel.named(text_model.folder),
        np.array(titled()[0]["nodes"].title, object),
    )

    def interrupted(model, chunks):
        yield from map(model.embed, chunks[:2])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached_vectors(model, texts, interrupted)
    whole = cache.cached_vectors(model, texts)
    assert sorted(text_model.seen) == sorted(texts)
    next(workspace.embedded_texts(model.revision).iterdir()).write_bytes(b"damaged")
    assert (cache.cached_vectors(model, texts) == whole).all()


def test_other_rounding_changes_no_fingerprint_and_another_model_does(text_model, read, workspace):
    def fingerprints():
        graph = (data := read()).graph
        prepared = Preprocessing.fit(graph, "standardised", True, "model")(graph)
        return (data.fingerprint, data.encoding, prepared.fingerprint), prepared.features

    before, features = fingerprints()
    shutil.rmtree(workspace.root / "cache")
    text_model.noise = 0.01
    after, other_features = fingerprints()
    assert after == before and (features != other_features).any()
    Path(text_model.folder, "model.safetensors").write_text("other weights")
    assert fingerprints()[0][::2] != before[::2]


@pytest.mark.parametrize("text", ["words", "model", "both", None])
def test_the_key_text_chooses_the_features_and_other_columns_stay(read, text):
    tables, _ = titled()
    tables["nodes"]["size"] = np.random.default_rng(0).normal(size=90)
    graph = read(tables).graph
    x = dense(Preprocessing.fit(graph, "raw", True, text)(graph).features)
    n_kept = 1 if text == "model" else graph.n_features
    assert x[:, :n_kept] == pytest.approx(dense(graph.features)[:, :n_kept])
    assert x.shape[1] == n_kept + (0 if text == "words" else WIDTH)
    if text != "words":
        vectors = graph.texts.vectors().astype(float)
        centred = vectors - vectors.mean(0)
        unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
        assert x[:, n_kept:] == pytest.approx(unit, abs=1e-4)


def test_several_columns_are_one_text_with_the_shortest_first(read):
    tables, _ = titled()
    titles = tables["nodes"].title
    tables["nodes"]["about"] = titles + " and much more than that " + titles
    assert read(tables).graph.texts.strings[0] == f"{titles[0]}. {tables['nodes'].about[0]}"


def test_names_are_read_only_for_a_text_model_and_ids_never(read, workspace):
    tables, _ = titled()
    names = tables["nodes"].pop("title").str.split().str[0].str.title()
    tables["nodes"] = tables["nodes"].assign(name=names, key=[f"x{i}f{i}" for i in range(90)])
    assert read(tables).graph.texts.strings.tolist() == names.tolist()
    assert "name" in load_dataset(tables, workspace).reading.named("left out")
    with pytest.raises(GspTuneError, match=r"no column of text to read.*dataset\.text"):
        read(tables, ignore=["name"])


@pytest.mark.parametrize("embedded", [False, True])
def test_a_saved_dataset_keeps_its_texts_and_classes(read, embedded):
    data = read(classes=TOPICS)
    vectors = data.graph.texts.vectors()
    if embedded:
        data.graph.texts.strings = None
    loaded = Dataset.from_bundle(data.bundle())
    assert (
        loaded.fingerprint == data.fingerprint and (loaded.graph.texts.vectors() == vectors).all()
    )


def test_inspect_suggests_a_model_for_short_text_alone(text_model):
    tables, _ = titled()
    said = str(gsp_tune.inspect(tables))
    assert f"dataset.text_model={FOR_ENGLISH}" in said and FOR_OTHER_LANGUAGES in said
    assert "To try one" not in str(gsp_tune.inspect(tables, text_model=text_model.folder))
    tables["nodes"]["title"] = (tables["nodes"]["title"] + " ") * 12
    assert "To try one" not in str(gsp_tune.inspect(tables))
    assert not text_model.seen


def test_a_missing_extra_or_folder_is_one_line_before_any_table_is_read(monkeypatch, tmp_path):
    tables = {"nodes": pd.DataFrame(), "edges": pd.DataFrame()}
    (tmp_path / "empty").mkdir()
    for name, cause in (("./gone", "does not exist"), ("empty", "no sentence-transformers model")):
        with pytest.raises(GspTuneError, match=cause):
            gsp_tune.inspect(tables, text_model=name)
    monkeypatch.setattr("gsp_tune.data.language.model.find_spec", lambda name: None)
    with pytest.raises(GspTuneError, match=r"^[^\n]*pip install 'gsp-tune\[text\]'$"):
        gsp_tune.inspect(tables, text_model=FOR_ENGLISH)


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ("animals", "two or more classes"),
        (["sport", "Sport"], "lists a class twice"),
        ({"a": ["b"], "c": "d"}, "plain text"),
        (["animals", "cooking"], "lacks 'sport', which the labels have"),
    ],
)
def test_classes_that_cannot_be_meant_are_refused(classes, cause):
    with pytest.raises(GspTuneError, match=cause):
        gsp_tune.inspect(titled()[0], classes=classes)


def test_classes_take_the_labels_spelling(read):
    named = read(classes={"Animals": "pets", "COOKING": None, "sport": "", 4: "four"}).named_classes
    assert named == {"animals": "pets", "cooking": "COOKING", "sport": "sport", "4": "four"}
