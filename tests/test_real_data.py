"""On the real benchmarks in GSP_TUNE_DATA."""

import numpy as np
import pytest

import gsp_tune
from gsp_tune.config.catalog import benchmark_named
from gsp_tune.data.benchmarks import is_on_disk
from gsp_tune.data.load import load_dataset
from tests.helpers import tables_of, write_graph

pytestmark = pytest.mark.real_data
# The paper's Table I: items, features (none where the dataset has none of its own), classes.
PUBLISHED = {
    "Cora": (2708, 1433, 7),
    "CiteSeer": (3327, 3703, 6),
    "PubMed": (19717, 500, 3),
    "Photo": (7650, 745, 8),
    "Computers": (13752, 767, 10),
    "CS": (18333, 6805, 15),
    "Physics": (34493, 8415, 5),
    "Wisconsin": (251, 1703, 5),
    "Cornell": (183, 1703, 5),
    "Chameleon": (2277, 2325, 5),
    "MUTAG": (188, 7, 2),
    "COX2": (467, None, 2),
    "IMDB-BINARY": (1000, None, 2),
    "IMDB-MULTI": (1500, None, 3),
}


def loaded(name, workspace):
    if not is_on_disk(benchmark_named(name), workspace):
        pytest.skip(f"{name} is not in GSP_TUNE_DATA")
    return load_dataset(name, workspace)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_benchmark_has_its_published_size(name, real_data):
    dataset, (items, features, classes) = loaded(name, real_data), PUBLISHED[name]
    assert (dataset.graph.n_items, len(dataset.classes)) == (items, classes)
    assert features in (None, dataset.graph.n_features)


@pytest.mark.usefixtures("local_ray")
def test_the_lambda_path_on_cora_runs_from_dense_to_empty(real_data):
    for name in ("Cora", "Photo"):
        loaded(name, real_data)
    result = gsp_tune.sweep("lambda-path", controls=["propagate"], checkpoints=False)
    path = result.trials.sort_values("lam")["sparsity"].to_numpy()
    assert path[0] <= 0.1 and path[-1] == 1 and len({s for s in path if 0.5 <= s <= 0.995}) >= 5
    assert (np.diff(path) > -0.02).all()
    winner, propagate = result.results["test_accuracy"]
    assert propagate > winner > 2 / 7  # Twice chance.


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("name", ["Cora", "MUTAG"])
def test_a_benchmark_exported_to_csv_scores_as_the_benchmark_does(name, real_data, tmp_path):
    tables = tables_of(loaded(name, real_data))
    folder = write_graph(
        tmp_path / "exported",
        tables={k: t.sample(frac=1, random_state=0) for k, t in tables.items()},
    )
    space = {"dataset": {"each": [name, str(folder)]}, "shots": 1, "splits": 10, "epochs": 100}
    results = gsp_tune.sweep(space, pretrain={"epochs": 10}, controls=[], checkpoints=False).results
    print(results[["dataset", "test_accuracy", "test_accuracy_std"]])
    assert abs(results["test_accuracy"].diff()[1]) < results["test_accuracy_std"].max()
