"""A file of predictions. Even without a receipt, it is told from one that holds a user's work."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gsp_tune.report.formats import inert
from gsp_tune.report.table_file import SEPARATORS, TableFile

TEXT_COLUMNS = ["id", "label", "known_label"]


class PredictionFile(TableFile):
    """The file that `gsp-tune predict --to` names."""

    def _judge(self, replacement: pd.DataFrame | None) -> Callable[[Path], bool]:
        return partial(_holds_only_predictions, replacement=replacement)


def _suffix(path: Path) -> str:
    return path.suffix.casefold()


def _holds_only_predictions(path: Path, replacement: pd.DataFrame | None) -> bool:
    """Whether the file has just our columns, and labels that fit its scores.

    A user may have typed in a known label, so the `replacement` must have each of those too.
    """
    try:
        if _suffix(path) == ".parquet":
            table = pd.read_parquet(path)
        elif _suffix(path) == ".xlsx":
            (table,) = pd.read_excel(path, None, dtype=str, na_filter=False).values()
        else:
            table = pd.read_csv(path, sep=SEPARATORS[_suffix(path)], dtype=str, na_filter=False)
        confidence = table.pop("confidence").to_numpy(float) if "confidence" in table else None
        scores = table.iloc[:, 3:].to_numpy(float)
    except Exception:  # Whatever it is, it is not ours.
        return False
    names = [str(name) for name in table.columns[3:]]
    if list(table.columns[:3]) != TEXT_COLUMNS or not names:
        return False
    if not all(name.startswith("score_") for name in names):
        return False
    if confidence is not None and not np.allclose(confidence, scores.max(1)):
        return False
    if replacement is not None and not _known_labels(table) <= _known_labels(replacement):
        return False
    likeliest = np.array([name.removeprefix("score_") for name in names])[scores.argmax(1)]
    labels = zip(table["label"], likeliest.tolist(), strict=True)
    fitting = all(label in (best, inert(best)) for label, best in labels)
    return fitting and np.allclose(scores.sum(1), 1, atol=1e-3)


def _known_labels(table: pd.DataFrame) -> set[tuple[str, str]]:
    """Each id that has one, with its label. Both are escaped, as they would be in a CSV file."""
    pairs = zip(table["id"].tolist(), table["known_label"].tolist(), strict=True)
    return {(inert(name), inert(label)) for name, label in pairs if pd.notna(label) and label != ""}
