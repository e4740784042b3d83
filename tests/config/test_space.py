import subprocess
import sys
from pathlib import Path

import pytest

from gsp_tune.config.space import load_space
from gsp_tune.config.spacefile import bundled_spaces, parse_overrides
from gsp_tune.errors import GspTuneError

YAML = """dataset: Cora
method: gsfp
lam: {loguniform: [0.00001, 0.01]}
lr: 0.001
search:
  trials: 5
"""


def overriding(*texts, space="quickstart"):
    return load_space(space, parse_overrides(texts))


def from_text(content):
    Path("space.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_space("space.yaml")


@pytest.mark.parametrize("name", bundled_spaces())
def test_every_bundled_space_is_valid(name):
    assert load_space(name, {"dataset": "digits"}).settings.name == name


def test_overrides_are_dotted_keys_with_yaml_values():
    space = overriding(
        "search.trials=50",
        "k={choice: [5, 10]}",
        "lam=1e-3",
        "tracking.tags.team=a",
        "pretrain={epochs: 2}",
        space="cora",
    )
    assert (space.settings.search.trials, space.settings.tracking.tags) == (50, {"team": "a"})
    assert (space.dimensions["k"].values, space.fixed["lam"]) == ([5, 10], 0.001)
    assert (space.fixed["pretrain.epochs"], space.fixed["pretrain.dataset"]) == (2, "Photo")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("lamm=1", "lamm: is not a key. Did you mean 'lam'"),
        ("trials=3", "Did you mean 'search.trials'"),
        ("search=3", "is a section"),
        ("tokens=0", "tokens: got 0"),
        ("pretrain.mask_rate=2", "less than 1"),
        ("readout=ego", "Choose from node, subgraph"),
        ("lam=-1", "lam: got -1, expected greater than or equal to 0"),
        ("lam=.nan", "finite"),
        ("lam=0,001", "got '0,001'"),
        ("lam=[1, 2]", "a list needs a form"),
        ("lam={loguniform: [0, 1]}", "above zero"),
        ("lam={uniform: [2, 1]}", "the lower first"),
        ("lam={logunifrom: [1, 2]}", "Did you mean 'loguniform'"),
        ("lam={grid: [1, 1.0]}", "twice"),
        ("lam={grid: []}", "not empty"),
        ("k={uniform: [1, 5]}", "Use int or choice"),
        ("lr={choice: [0.1, 0.2]}", "a grid does not mix"),
        ("epochs=true", "cannot be true"),
        ("dataset=Coraa", "Did you mean 'Cora'"),
        ("dataset={nodes: x.csv}", "needs both nodes and edges"),
        ("dataset=null", "dataset: is missing"),
        ("method=gsfpp", "Did you mean 'gsfp'"),
        ("backbone=gcnn", "Did you mean 'gcn'"),
        ("seed={choice: [1, 2]}", "sealed labels"),
        ("shots={grid: [1, 2]}", "sealed labels"),
        ("shots=0", "greater than 0"),
        ("pretrain.lr={uniform: [0.1, 0.2]}", "changes the encoder"),
        ("resources.gpus=1.5", "fraction of one GPU"),
        ("name=../x", "name: got"),
        ("tracking.alias=best", "needs tracking.register_as"),
        ("method=nowhere.py:A", "nowhere.py does not exist"),
        ("lam", "not KEY=VALUE"),
        ("lam={grid: [1", "not valid YAML"),
    ],
)
def test_a_bad_space_gets_the_cause_and_the_remedy(override, message):
    with pytest.raises(GspTuneError, match=message):
        overriding("lam={grid: [0, 1]}", override)


def test_all_errors_come_at_once_and_without_pytorch():
    code = (
        "import sys; from gsp_tune.cli.commands import main\n"
        "sys.argv[1:] = ['sweep', 'cora', 'lam=-1', 'epocs=3', 'dataset=Coraa']\n"
        "try: main()\n"
        "finally: print(sorted({'torch', 'ray', 'mlflow', 'pandas'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "[]\n")
    assert {line.split(":")[0].strip() for line in done.stderr.splitlines()} == {
        "Error",
        "lam",
        "epocs",
        "dataset",
    }


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + YAML.replace("\n", "\r\n"),
        YAML.encode("utf-16"),
        "---\n# λ\n\n" + YAML,
        YAML.replace("0.001", "1e-3").replace("0.00001", "1E-5"),
        YAML.replace("Cora", "CORA").replace("gsfp", "GSFP"),
        YAML.replace("5", "'5'"),
        YAML.replace("search:\n  ", "search."),
    ],
)
def test_yaml_as_people_save_it_gives_the_same_space(content):
    assert from_text(content) == from_text(YAML)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (YAML + "lr: 1\n", "line 7 is not valid YAML: 'lr' is set twice"),
        (YAML.replace("  trials", "\ttrials"), "line 6 is not valid YAML"),
        (("# é\n" + YAML).encode("cp1252"), "Save it as UTF-8"),
        ("", "must hold keys and values"),
    ],
)
def test_unreadable_yaml_is_explained(content, message):
    with pytest.raises(GspTuneError, match=message):
        from_text(content)


def doubling(form):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {form(i)}\n" for i in range(15))


@pytest.mark.parametrize(
    "content",
    [
        doubling(lambda i: f"[*a{i}, *a{i}, *a{i}]"),
        doubling(lambda i: f"{{<<: [*a{i}, *a{i}, *a{i}]}}"),
        "lam: &again [*again]",
        "tracking: &t {tags: *t}",
        "lam: " + "[" * 5000 + "]" * 5000,
    ],
    ids=["lists", "merges", "own list", "own mapping", "depth"],
)
def test_yaml_that_would_never_end_is_refused_in_a_line(content):
    with pytest.raises(GspTuneError, match=r"^space.yaml.{0,200}nested too deeply.{0,200}$"):
        from_text(content)


def test_an_ordinary_alias_is_read():
    space = from_text("dataset: Cora\nlam: &rates {choice: [0.1, 0.2]}\nlr: *rates")
    assert space.dimensions["lr"].values == [0.1, 0.2]


def test_a_leading_zero_does_not_make_a_number_octal():
    assert overriding("epochs=010").fixed["epochs"] == 10


def test_paths_in_a_file_start_at_its_folder():
    Path("project/data").mkdir(parents=True)
    Path("project/s.yaml").write_text("dataset: data")
    assert load_space("project/s.yaml").fixed["dataset"] == str(Path("project/data").resolve())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef (:\n", r"mine.py, line 2: SyntaxError"),
        (
            "\n\nimport nothing_here\n",
            r"mine.py, line 3 \(import nothing_here\): ModuleNotFoundError",
        ),
        ("class Mine: pass\n", "no class Mine that extends gsp_tune.Method"),
        (
            "import gsp_tune as g\nclass Mine(g.Method):\n"
            " class Options(g.Options):\n  lr: float = 1\n",
            "declares 'lr'",
        ),
    ],
)
def test_an_error_in_a_users_file_names_its_line(source, message):
    Path("mine.py").write_text(source)
    with pytest.raises(GspTuneError, match=message) as raised:
        overriding("method=mine.py:Mine", "its_own_key=1")
    assert "its_own_key" not in str(raised.value)
