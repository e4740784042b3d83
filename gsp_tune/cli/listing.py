"""`gsp-tune list`: what is bundled, and what the workspace holds."""

from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.catalog import BENCHMARKS
from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.config.help import trial_keys, where_it_applies
from gsp_tune.config.registry import HEADS, METHODS, OBJECTIVES, VIEWS
from gsp_tune.config.space import SETTING_KEYS
from gsp_tune.config.spacefile import bundled_spaces
from gsp_tune.workspace import Workspace


def listing(what: str) -> list[list[str]]:
    """Returns the headers and rows for one of the words that `gsp-tune list` takes."""
    if what == "spaces":
        first = {n: path.read_text("utf-8").split("\n")[0] for n, path in bundled_spaces().items()}
        return [["Space", "Purpose"], *([name, line.lstrip("# ")] for name, line in first.items())]
    if what in ("sweeps", "encoders"):
        from gsp_tune import housekeeping

        rows_of = housekeeping.sweep_rows if what == "sweeps" else housekeeping.encoder_rows
        return [housekeeping.HEADERS[what], *rows_of(Workspace.from_environment())]
    if what == "datasets":
        from gsp_tune.data.benchmarks import is_on_disk

        rows = [["Dataset", "Task", "Data"]]
        for benchmark in BENCHMARKS.values():
            where = "here" if is_on_disk(benchmark, Workspace.from_environment()) else "to download"
            rows.append([benchmark.name, "node" if benchmark.ego else "graph", where])
        return rows
    if what == "keys":
        rows = [["Key", "Default", "Meaning", "Applies"]]
        for name, key in (trial_keys() | SETTING_KEYS).items():
            applies = where_it_applies(name, key)
            rows.append([name, key.default_text, key.field.description or "", applies])
        for name, field in DatasetKeys.model_fields.items():
            default = field.default or ""
            rows.append([f"dataset.{name}", default, field.description or "", "to your own data"])
        return rows
    registry = {"methods": METHODS, "views": VIEWS, "heads": HEADS, "objectives": OBJECTIVES}[what]
    rows = [[registry.kind.capitalize(), "Definition", "Own keys"]]
    for name, listed in registry.classes().items():
        definition = listed.__doc__.split("\n")[0]
        if registry is METHODS and name in BASELINES:
            definition = BASELINES[name].description
        rows.append([name, definition, ", ".join(listed.Options.model_fields)])
    return rows
