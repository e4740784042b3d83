"""A model takes text for a path from a user's Python alone, even if MLflow's signs have moved."""

import json
from concurrent.futures import ThreadPoolExecutor

import mlflow
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server

from gsp_tune.tracking.private_mlflow import is_serving
from gsp_tune.tracking.pyfunc import save_model
from tests.cluster.harness import ROOT

EXAMPLE = ROOT / "docs/example"
FILES = {name: str(EXAMPLE / f"{name}.csv") for name in ("nodes", "edges")}
PATHS = [str(EXAMPLE), FILES, {"data": str(EXAMPLE)}, {"data": FILES}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted = min((ROOT / "tests/released/format-1/models").iterdir())
    saved = save_model(fitted, None, tmp_path_factory.mktemp("model"), "run", "m-1", False)
    return mlflow.pyfunc.load_model(saved)


@pytest.mark.parametrize("dataset", [*PATHS[:3], EXAMPLE])
def test_python_names_data_by_its_path(model, dataset):
    assert len(model.predict(dataset)) == 150


@pytest.mark.parametrize("dataset", PATHS)
def test_a_server_that_gives_no_sign_reads_no_path(model, dataset):
    def answer(inputs):
        body, schema = json.dumps({"inputs": inputs}), model.metadata.get_input_schema()
        return scoring_server.invocations(body, "application/json", model, schema)

    assert not is_serving() and answer(model.input_example).status == 200
    with pytest.raises(MlflowException, match="cannot name a file"):
        answer(dataset)


def test_a_library_has_to_give_a_path_object(model):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(MlflowException, match=r"pathlib\.Path"):
            pool.submit(model.predict, str(EXAMPLE)).result()
        assert len(pool.submit(model.predict, EXAMPLE).result()) == 150
