"""A space and keys as Python callers give them, in the form in which a file could have them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gsp_tune.config.dimensions import DATASET_KEYS
from gsp_tune.config.spacefile import flattened, overridden, owner_of
from gsp_tune.data.load import as_corpus, as_spec
from gsp_tune.workspace import Workspace

SpaceLike = str | Path | Mapping[str, Any] | None


def as_stored(
    space: SpaceLike, overrides: Mapping[str, Any], workspace: Workspace
) -> tuple[str | Path | dict[str, Any], dict[str, Any]]:
    """Returns the arguments of `load_space`."""
    named = space if isinstance(space, str | Path) else with_specs(space or {}, workspace)
    return named, with_specs(overrides, workspace)


def with_specs(keys: Mapping[str, Any], workspace: Workspace) -> dict[str, Any]:
    """Returns the keys in dotted form. Data in memory is saved, and is then named by its path."""
    flat = {k: str(v) if isinstance(v, Path) else v for k, v in flattened(keys).items()}
    for name in (name for name in DATASET_KEYS if flat.get(name) is not None):
        # An object is read here, so its keys, such as dataset.label, are needed now.
        its_keys = {key: flat.pop(key) for key in list(flat) if owner_of(key) == name}
        convert = as_spec if name == "dataset" else as_corpus
        flat[name] = convert(overridden({}, its_keys)[name], workspace)
    return flat
