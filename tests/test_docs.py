"""The manual and the docstrings say what the code does."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import gsp_tune
from gsp_tune.cli.listing import listing
from tests.cluster.harness import ROOT

NAMES = [own.name for own in pkgutil.walk_packages(gsp_tune.__path__, "gsp_tune.")]
MODULES = [import_module(name) for name in NAMES if not name.endswith("__main__")]


def test_the_table_of_keys_is_that_of_their_declarations():
    rows = [
        f"| `{name}` | {default} | {meaning} | {applies} |"
        for name, default, meaning, applies in listing("keys")[1:]
    ]
    table = "\n".join(rows)
    assert table in (ROOT / "docs/reference/keys.md").read_text(), (
        f"docs/reference/keys.md should hold:\n{table}"
    )


@pytest.mark.parametrize("module", [m for m in MODULES if ">>>" in inspect.getsource(m)], ids=str)
def test_the_examples_run(module):
    failed, run = doctest.testmod(module, extraglobs={"gsp_tune": gsp_tune})
    assert run and not failed


def test_every_public_name_has_a_docstring_or_overrides_one():
    def public(owner, module):
        for name, value in vars(owner).items():
            function = getattr(value, "fget", None) or getattr(value, "func", value)
            function = getattr(function, "__func__", function)
            defined = inspect.isclass(function) or inspect.isfunction(function)
            defined = defined and function.__name__ != "<lambda>"
            if defined and not name.startswith("_") and function.__module__ == module.__name__:
                yield name, value, function

    missing = []
    for module in MODULES:
        for name, value, _ in public(module, module):
            missing += [name] * (not value.__doc__)
            for own, _, function in public(value, module) if inspect.isclass(value) else ():
                inherited = any(hasattr(base, own) for base in value.__mro__[1:])
                missing += [f"{name}.{own}"] * (not function.__doc__ and not inherited)
    assert not missing


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
