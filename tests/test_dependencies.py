"""`pyproject.toml` declares what the package imports, and no package is there by luck."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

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
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    installed = packages_distributions()
    providers = {
        module: set(map(canonicalize_name, installed.get(module, ())))
        for module in set(imported_modules()) - sys.stdlib_module_names - {"gsp_tune"}
    }
    assert [module for module, names in providers.items() if not names & declared] == []
    assert declared - set().union(*providers.values()) == set()
