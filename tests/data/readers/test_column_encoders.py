"""A new kind of column is one class and one line, and then works wherever the others do."""

import json
import re

import numpy as np
import pytest

from gsp_tune.data import graph
from gsp_tune.data.inspection import Inspection
from gsp_tune.data.readers.column_encoders import ENCODERS
from gsp_tune.data.readers.column_encoders.base import ColumnEncoder, Transformed
from gsp_tune.data.readers.tables import matches
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.new_nodes import features_of
from gsp_tune.inference.request import Request, example_for
from tests.data.readers.reading import dense, roles, with_columns

COLOUR = "^#[0-9a-f]{6}$"
COLOURS = ["#ff0000", "#0000ff", "#ff0000", "#0000ff", ""]


class ColourEncoder(ColumnEncoder):
    """`#ff0000` as its red, green and blue. A missing colour is the mean colour."""

    is_multivalued = True

    @classmethod
    def recognise(cls, column):
        return "colours, as #rrggbb" if matches(column.filled, COLOUR).all() else None

    def read(self, column):
        values = np.full((len(self.context.table), 3), np.nan, np.float32)
        for row, cell in enumerate(self.context.table.cells[column].tolist()):
            if re.match(COLOUR, cell):
                values[row] = np.array(list(bytes.fromhex(cell[1:]))) / 255
        return values

    def fit(self, values):
        self.step["mean"] = np.nanmean(values, axis=0).tolist()

    def transform(self, values):
        missing = np.isnan(values)
        features = np.where(missing, np.float32(self.step["mean"]), values)
        return Transformed(features, "has no colour" if missing.all() else "")

    def feature_names(self):
        return [f"{self.name}.{part}" for part in ("red", "green", "blue")]

    @classmethod
    def example(cls, step):
        return "#00ff00"


@pytest.fixture
def colours(monkeypatch):
    monkeypatch.setitem(ENCODERS, "colour", ColourEncoder)


def stored_schema():
    return json.loads(json.dumps(with_columns(paint=COLOURS).schema))


def test_a_new_kind_takes_its_columns_and_leaves_the_others(monkeypatch):
    assert roles(with_columns(paint=COLOURS))["paint"] == "category"
    monkeypatch.setitem(ENCODERS, "colour", ColourEncoder)
    dataset = with_columns(paint=COLOURS, size=[0.5] * 5)
    assert dataset.columns == ["paint.red", "paint.green", "paint.blue", "size"]
    assert dense(dataset)[[0, 1, 4], :3].tolist() == [[1, 0, 0], [0, 0, 1], [0.5, 0, 0.5]]
    inspection = repr(Inspection.of(dataset))
    assert "Features: number 'size'; colour 'paint'." in inspection
    assert "colours, as #rrggbb" in inspection


def test_a_key_overrules_a_kind_that_it_does_not_declare(colours):
    assert roles(with_columns({"categorical": ["paint"]}, paint=COLOURS))["paint"] == "code"


def test_a_new_kind_is_not_fitted_again_on_new_data(colours):
    new = with_columns(schema=stored_schema(), paint=["#00ff00", ""])
    assert dense(new).tolist() == [[0, 1, 0], [0.5, 0, 0.5]]


def test_a_new_kinds_problem_stops_many_rows_and_is_noted_for_few(colours):
    schema = stored_schema()
    with pytest.raises(GspTuneError, match="'paint' has no colour"):
        with_columns(schema=schema, paint=["red"] * 20)
    notes = with_columns(schema=schema, paint=["red"] * 19).reading.notes
    assert "'paint' has no colour, and is taken as missing." in notes


def test_a_new_kind_is_served(colours):
    schema = stored_schema()
    request = Request.of(example_for("node", schema, 3))
    assert graph.dense(features_of(request.nodes, schema, 3, [])).tolist() == [[0, 1, 0]] * 2


def test_a_new_kinds_features_are_checked_for_the_label(colours):
    paint = [f"#{'ff' if row % 2 else '00'}{row + 1:02x}01" for row in range(60)]
    dataset = with_columns(paint=paint, label=["cold", "warm"] * 30)
    assert "'paint' repeats the label" in dataset.reading.objection


def test_a_model_with_a_kind_that_this_version_lacks_stops(colours, monkeypatch):
    schema = stored_schema()
    monkeypatch.delitem(ENCODERS, "colour")
    with pytest.raises(GspTuneError, match="'paint' as 'colour', which this version"):
        with_columns(schema=schema, paint=COLOURS)
