"""`pyproject.toml` declares what the package imports, and the newest of those work together."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def imported_modules():
    """The top-level name of every import in the package, also of those inside functions."""
    for path in (ROOT / "gsp_tune").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_each_imported_package_is_declared_and_each_declared_one_is_imported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *project["optional-dependencies"]["text"]]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    installed = packages_distributions()
    providers = {
        module: set(map(canonicalize_name, installed.get(module, ())))
        for module in set(imported_modules()) - sys.stdlib_module_names - {"gsp_tune"}
    }
    assert [module for module, names in providers.items() if not names & declared] == []
    assert declared - set().union(*providers.values()) == set()


WITHOUT_TORCHSCRIPT = """
import torch
from gsp_tune.pyg import make_pyg_importable

vars(torch.jit).pop("script", None)
make_pyg_importable()
from torch_geometric.nn import TopKPooling

kept = TopKPooling(3, ratio=0.5)(torch.rand(4, 3), torch.tensor([[0, 1], [1, 2]]))[0]
assert len(kept) == 2 and not hasattr(torch.jit, "script")
"""


@pytest.mark.slow
def test_pyg_works_under_a_pytorch_without_torchscript():
    subprocess.run([sys.executable, "-c", WITHOUT_TORCHSCRIPT], cwd=ROOT, check=True)
