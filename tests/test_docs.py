"""The manual and the docstrings say what the code does."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import gsp_tune
from gsp_tune.cli.listing import listing
from tests.cluster.harness import ROOT
from tests.helpers import SMALL
from tests.tutorial import first_missing

NAMES = [module.name for module in pkgutil.walk_packages(gsp_tune.__path__, "gsp_tune.")]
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
            if not value.__doc__:
                missing.append(name)
            for member, _, function in public(value, module) if inspect.isclass(value) else ():
                inherited = any(hasattr(base, member) for base in value.__mro__[1:])
                if not function.__doc__ and not inherited:
                    missing.append(f"{name}.{member}")
    assert not missing


def arguments_of(public):
    if inspect.isclass(public) and issubclass(public, Exception):
        return []
    parameters = inspect.signature(public).parameters.values()
    # A pydantic model's `**data` stands for its fields, which are listed one by one.
    is_model = hasattr(public, "model_fields")
    names = [p.name for p in parameters if not (is_model and p.kind is p.VAR_KEYWORD)]
    return [name for name in names if not name.startswith("_")]


@pytest.mark.parametrize("name", gsp_tune.__all__)
def test_a_public_name_explains_every_argument_and_has_an_example(name):
    public = getattr(gsp_tune, name)
    prose, prompt, _ = inspect.cleandoc(public.__doc__).partition(">>>")
    explained = re.findall(r"^ +\*{0,2}(\w+): \S", prose, re.M)
    assert [argument for argument in arguments_of(public) if argument not in explained] == []
    assert prompt, "it has no example"


@pytest.mark.parametrize(("name", "key"), [("Site", "method"), ("Objective", "pretrain.objective")])
def test_the_class_in_an_example_trains(name, key, graph_folder):
    examples = doctest.DocTestParser().get_examples(getattr(gsp_tune, name).__doc__)
    source = "import gsp_tune\n" + "".join(example.source for example in examples)
    Path("example.py").write_text(source)
    (class_name,) = re.findall(r"^class (\w+)", source, re.M)
    model = gsp_tune.fit(SMALL, {key: f"example.py:{class_name}"}, dataset=graph_folder, splits=1)
    table = model.predict()
    assert (table["label"] == table["known_label"]).mean() > 0.7


@pytest.mark.packaging
@pytest.mark.parametrize("name", ["sweep", "select", "retrain", "trainable"])
def test_the_examples_that_need_ray_run(name, local_ray):
    text = getattr(gsp_tune, name).__doc__.replace("# doctest: +SKIP", "")
    test = doctest.DocTestParser().get_doctest(text, {"gsp_tune": gsp_tune}, name, None, 0)
    failed, run = doctest.DocTestRunner().run(test)
    assert run and not failed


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


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")}
    assert pages - set(re.findall(r"\]\(([^)#]+)", index)) == {"README.md"}


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ("Expect 7.5% of 1,200\n…\nWrote …", None),
        ("Await 86.0% of 60", "Await 86.0% of 60"),
        ("Wrote a file\nExpect 86.0% of 60", "Expect 86.0% of 60"),
        ("Wrote", "Wrote"),
    ],
)
def test_a_tutorials_output_may_differ_in_numbers_but_not_in_words_or_order(shown, missing):
    assert first_missing(shown, "Expect  86.0% of 60\nMore\nWrote a file") == missing
