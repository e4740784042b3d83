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


def _has_the_same_values(space: Space, manifest: Path) -> bool:
    """Compares the keys that the space sets to one number or name."""
    try:
        identity = json.loads(manifest.read_bytes())["identity"]
    except (OSError, ValueError, KeyError):
        return False
    for key, value in space.fixed.items():
        if not isinstance(value, str | int | float):
            continue
        recorded = identity.get(key, space.keys[key].field.default)
        if isinstance(recorded, str) and (key in PATH_KEYS or value in space.sources):
            name, _, digest = recorded.rpartition(" (")
            recorded = name if digest.endswith(")") else shown(key, value)  # Format 1 has no name.
        if recorded != shown(key, value):
            return False
    return True
