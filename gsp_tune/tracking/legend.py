"""What tells cells apart in the UI's charts: a short label and a colour for each."""

import colorsys
from collections.abc import Sequence

from gsp_tune.record.documents import CellEntry

SWEEP_COLOUR = "#444444"
SELF_EXPLAINING_KEYS = ("dataset", "method", "backbone")
# Steps of this share of the colour wheel keep any number of hues about evenly apart.
HUE_STEP, FIRST_HUE = 0.381966, 0.58
LIGHTNESSES = (0.42, 0.6, 0.28)


def cell_labels(cells: Sequence[CellEntry]) -> dict[str, str]:
    """Returns each cell's label by its name, such as 'Cora, gsfp, shots=1'.

    The UI cuts names off after a few words, so a label leaves out the keys that its values imply.
    """
    labels = {cell.name: _label(cell) for cell in cells}
    if len(set(labels.values())) < len(cells):
        return {name: name for name in labels}
    return labels


def cell_colours(cells: Sequence[CellEntry]) -> dict[str, str]:
    """Returns each cell's colour by its name. Left to itself, the UI draws one for each run."""
    return {cell.name: _colour(position) for position, cell in enumerate(cells)}


def _label(cell: CellEntry) -> str:
    parts = [
        str(value) if key in SELF_EXPLAINING_KEYS else f"{key}={value}"
        for key, value in cell.keys.items()
    ]
    return ", ".join(parts) or cell.name


def _colour(position: int) -> str:
    hue = (FIRST_HUE + position * HUE_STEP) % 1
    # Every fifth hue comes close to an earlier one, so each round of five has its own lightness.
    lightness = LIGHTNESSES[position // 5 % len(LIGHTNESSES)]
    channels = colorsys.hls_to_rgb(hue, lightness, 0.75)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
