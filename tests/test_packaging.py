"""The installed package, outside the checkout, doing what the manual's pages say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.cluster.harness import ROOT
from tests.tutorial import first_missing, follow

pytestmark = pytest.mark.packaging
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def installed(requirement, target):
    """The environment in which `gsp-tune` is that installation, on this one's dependencies."""
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, requirement], check=True)
    path = os.pathsep.join(
        [str(target / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    environment = {"PYTHONPATH": str(target), "PATH": path}
    code = "import gsp_tune; print(gsp_tune.__file__)"
    found = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | environment, cwd=target / "bin"
    )
    assert found.startswith(bytes(target))
    return environment


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return installed(*folder.glob("*.whl"), folder / "site")


def shell(harness, script, **environment):
    return harness.finish(harness.start(["bash", "-ec", script], **environment))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_the_quickstart_runs_from_a_git_url(harness, tmp_path):
    environment = installed(f"git+{ROOT.as_uri()}", tmp_path / "site")
    assert "The model that predicts is" in shell(
        harness, "gsp-tune sweep quickstart", **environment
    )


def test_the_page_on_methods_runs_on_a_node_that_lacks_the_file(harness, from_wheel):
    harness.environment |= from_wheel
    _, address = harness.node(None, "--num-cpus", 2, hidden=[harness.home])
    (harness.home / "my_prompt.py").write_text(*blocks("docs/guides/extending.md", "python"))
    shell(harness, *blocks("docs/guides/extending.md", "bash"), RAY_ADDRESS=address)
    trials = pd.read_csv(harness.home / "gate/trials.csv")
    assert list(trials["state"]) == ["complete"] * 4 and set(trials["strength"]) == {1, 4}
    assert re.search(r"SparseGate \| [+-]\d+\.\d \[", (harness.home / "comparison.md").read_text())
    (stored,) = harness.home.glob("workspace/artifacts/*/artifacts/code/my_prompt.py")
    assert stored.read_text() == (harness.home / "my_prompt.py").read_text()

    with (harness.home / "my_prompt.py").open("a") as file:
        file.write("# edited\n")
    again = harness.start(
        ["bash", "-ec", *blocks("docs/guides/extending.md", "bash")], RAY_ADDRESS=address
    )
    assert "method: was my_prompt.py:SparseGate" in harness.finish(again, status=2)


def test_the_tutorial_on_ones_own_graph_runs(harness, from_wheel):
    harness.environment |= from_wheel
    shutil.copytree(ROOT / "docs/example", harness.home / "docs/example")
    printed = follow("docs/tutorials/own-graph.md", harness)
    unknown = pd.read_csv(harness.home / "shops.csv")[60:]
    assert (unknown["label"] == ["bakery", "bar", "books"] * 30).mean() > 0.7
    (shown_in_readme,) = blocks("README.md", "text")
    assert first_missing(shown_in_readme, printed) is None


def test_the_tutorial_from_no_labels_runs(harness, from_wheel):
    harness.environment |= from_wheel
    shutil.copytree(ROOT / "docs/example", harness.home / "docs/example")
    follow("docs/tutorials/labelling.md", harness)
    predicted = pd.read_csv(harness.home / "shops.csv")
    assert predicted["known_label"].count() == 39
    assert (predicted["label"] == ["bakery", "bar", "books"] * 50).mean() > 0.75


def test_the_guide_to_ray_tune_and_optuna_runs(harness, from_wheel):
    harness.environment |= from_wheel
    follow("docs/guides/own-search.md", harness)
    front = pd.read_csv(harness.home / "front/lambda.csv")
    (chosen,) = front[front["chosen"]].itertuples()
    assert chosen.on_front and chosen.sparsity >= 0.5
    assert len(pd.read_csv(harness.home / "wider/trials.csv")) == 8


def test_the_tutorial_on_a_cluster_runs(harness, from_wheel):
    harness.environment |= from_wheel
    shutil.copytree(ROOT / "launch", harness.home / "launch")
    printed = follow("docs/tutorials/cluster.md", harness)
    path = pd.read_csv(harness.home / "digits-sweep/lambda.csv")
    (chosen,) = path[path["chosen"]].itertuples()
    assert chosen.sparsity >= 0.8
    # The page's last step reads the winner from MLflow.
    assert printed.endswith(f"λ = {chosen.lam:.3g}, sparsity {chosen.sparsity:.1%}\n")
