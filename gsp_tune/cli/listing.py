"""`gsp-tune list`: what is bundled."""

from gsp_tune.config.catalog import BENCHMARKS
from gsp_tune.config.keys import keys_of
from gsp_tune.config.registry import METHODS, OBJECTIVES
from gsp_tune.config.space import SETTING_KEYS
from gsp_tune.config.spacefile import bundled_spaces
from gsp_tune.config.trial import CORE_KEYS
from gsp_tune.workspace import Workspace


def listing(what: str) -> list[list[str]]:
    """The headers and rows of `spaces`, `datasets`, `methods`, `objectives` or `keys`."""
    if what == "spaces":
        first = {n: path.read_text("utf-8").split("\n")[0] for n, path in bundled_spaces().items()}
        return [["Space", "Purpose"], *([name, line.lstrip("# ")] for name, line in first.items())]
    if what == "datasets":
        from gsp_tune.data.benchmarks import is_on_disk

        rows = [["Dataset", "Task", "Data"]]
        for own in BENCHMARKS.values():
            where = "here" if is_on_disk(own, Workspace.from_environment()) else "to download"
            rows.append([own.name, "node" if own.ego else "graph", where])
        return rows
    if what == "keys":
        keys = dict(CORE_KEYS)
        for registry, prefix in ((METHODS, ""), (OBJECTIVES, "pretrain.")):
            for own in registry.classes().values():  # The first to declare a key describes it.
                declared = keys_of(own.Options, prefix=prefix)
                keys |= {name: key for name, key in declared.items() if name not in keys}
        rows = [["Key", "Default", "Meaning", "Applies"]]
        for name, key in (keys | SETTING_KEYS).items():
            rows.append([name, key.default_text, key.field.description or "", key.when.words])
        return rows
    registry = METHODS if what == "methods" else OBJECTIVES
    rows = [[registry.kind.capitalize(), "Definition", "Own keys"]]
    for name, own in registry.classes().items():
        rows.append([name, own.__doc__.split("\n")[0], ", ".join(own.Options.model_fields)])
    return rows
