"""Starts Ray for a new sweep before the command imports PyTorch and loads the data."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from gsp_tune.config.dimensions import PATH_KEYS, shown
from gsp_tune.config.space import Space
from gsp_tune.importing import importing_libraries
from gsp_tune.workspace import Workspace

MANIFEST = "sweep.json"


def early_ray(
    space: Space, workspace: Workspace, out: Path | None, address: str | None, fresh: bool
) -> AbstractContextManager[None]:
    """Does nothing for a sweep that may be resumed, since a finished one needs no Ray."""
    if not fresh and may_resume(space, workspace, out):
        return nullcontext()
    with importing_libraries():
        from gsp_tune.cluster.session import starting_early
    return starting_early(address, space.settings.resources)


def may_resume(space: Space, workspace: Workspace, out: Path | None) -> bool:
    """A guess, since a sweep's folder is named after its data. A wrong one costs only seconds."""
    if out:
        return (out.expanduser() / MANIFEST).exists()
    manifests = workspace.sweeps.glob(f"{space.settings.name}-*/{MANIFEST}")
    return any(_has_the_same_values(space, manifest) for manifest in manifests)


def _has_the_same_values(space: Space, manifest_path: Path) -> bool:
    """Compares the dataset's name, and the keys that the space sets to one number or word."""
    try:
        manifest = json.loads(manifest_path.read_bytes())
        identity, dataset_names = manifest["identity"], manifest["datasets"]
    except (OSError, ValueError, KeyError):
        return False
    if any(shown("dataset", spec) not in dataset_names for spec in space.values_of("dataset")):
        return False
    return all(
        identity.get(key, space.keys[key].field.default) == value
        for key, value in space.fixed.items()
        # The manifest knows files by their content, and not by their names.
        if isinstance(value, str | int | float)
        and key not in PATH_KEYS
        and value not in space.sources
    )
