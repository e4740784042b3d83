"""The verdict's sentences, and how results show themselves in a terminal and in a notebook."""

from dataclasses import replace

import numpy as np
import pytest

import gsp_tune
from gsp_tune.api import SweepResult
from gsp_tune.report.naming import role_in_words
from gsp_tune.report.verdict import verdict
from tests.helpers import node_dataset, searched, tables_of, write_graph

MARKUP = "<img src=x onerror=alert(1)>"
QUICK = {"views": "raw", "epochs": 3, "lr": {"grid": [0.01, 0.1]}, "controls": []}


@pytest.mark.parametrize(
    ("keys", "sets", "said"),
    [
        ({}, None, "scored by 5-fold cross-validation on 90 labels."),
        ({"splits": 3}, None, "scored by 3-fold cross-validation on 90 labels."),
        ({"splits": 10}, None, "scored by repeated 5-fold cross-validation on 90 labels."),
        ({"splits": 1}, None, "A trial trains on 72 labels and validates on 18."),
        (
            {"splits": 2},
            ["train"] * 45 + ["val"] * 30 + ["test"] * 15,
            "A trial trains on 45 labels and validates on 30, in each of 2 splits.",
        ),
    ],
)
def test_it_says_how_the_labels_were_used(keys, sets, said, tmp_path):
    tables = tables_of(node_dataset())
    if sets:
        tables["nodes"]["split"] = sets
    data = write_graph(tmp_path / "data", tables=tables)
    (cell,) = searched(QUICK | keys, dataset=str(data)).cells
    assert verdict(cell)[0].endswith(said)
    assert ("On a test set of 15 labels" in " ".join(verdict(cell))) == bool(sets)


def test_a_view_of_any_name_can_be_left_out():
    assert role_in_words("no-Mine-view") == "itself without the Mine view"


@pytest.fixture
def data_with_markup(tmp_path):
    dataset = replace(node_dataset(), classes=[f"{MARKUP}{i}" for i in range(3)])
    tables = tables_of(dataset)
    tables["nodes"][f"{MARKUP} column"] = np.linspace(0, 1, 90) ** 2
    return write_graph(tmp_path / "data", tables=tables)


def test_a_result_shows_its_verdict_and_escapes_it_for_a_notebook(data_with_markup):
    results = searched(QUICK, dataset=str(data_with_markup), splits=2, out="<b>")
    result = SweepResult.of(results, {}, None)
    assert repr(result).splitlines() == [
        f"A sweep of 2 trials, in {result.folder}",
        *result.verdict,
    ]
    assert MARKUP in repr(result)
    page = result._repr_html_()
    assert "<td>winner</td>" in page and "&lt;img" in page
    assert "<img" not in page and "<b>" not in page


def test_an_inspection_escapes_names_for_a_notebook(data_with_markup):
    page = gsp_tune.inspect(data_with_markup)._repr_html_()
    assert "90 nodes" in page and "<td>&lt;img src=x onerror=alert(1)&gt; column</td>" in page
    assert "<img" not in page
