"""Each trial's held-out scores, from which a sweep estimates how its model will do."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gsp_tune.record.folder import SweepFolder, slug
from gsp_tune.storage import Bundle


def write_held_out(folder: SweepFolder, cell: str, scores: Mapping[int, np.ndarray]) -> None:
    """Writes a pack's scores, by trial number, as one file."""
    if scores:
        arrays = {str(number): array for number, array in scores.items()}
        Bundle("held-out", arrays, {}).write(
            _folder_of(folder, cell) / f"{min(scores)}.safetensors"
        )


def read_held_out(folder: SweepFolder, cell: str) -> dict[int, np.ndarray]:
    """By trial number: its own kept scores, then those of any candidates that it passed over."""
    paths = sorted(_folder_of(folder, cell).glob("[!.]*.safetensors"))
    bundles = filter(None, (Bundle.cached(path, "held-out") for path in paths))
    return {int(number): array for bundle in bundles for number, array in bundle.arrays.items()}


def _folder_of(folder: SweepFolder, cell: str) -> Path:
    return folder.path / "held-out" / slug(cell)
