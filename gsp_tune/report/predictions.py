"""A file of predictions, in the format that its name says. It never replaces a user's work."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gsp_tune.errors import GspTuneError
from gsp_tune.report.formats import inert, write_csv
from gsp_tune.report.outputs import Outputs
from gsp_tune.wording import counted
from gsp_tune.workspace import Workspace

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
TEXT_COLUMNS = ["id", "label", "known_label"]
EXCEL_ROWS, EXCEL_CHARACTERS = 1_048_575, 32_767


@dataclass(frozen=True)
class PredictionFile:
    """The file that `gsp-tune predict --to` names."""

    path: Path
    workspace: Workspace

    def require_replaceable(self) -> None:
        """Predictions are replaced only as they were written, with nothing added or corrected."""
        self._outputs().require_replaceable()
        self._require_known_format()

    def write(self, table: pd.DataFrame) -> str:
        """Writes the table, and returns a note for the user if any id had to be escaped."""
        self._require_known_format()
        suffix, escaped = _suffix(self.path), []
        with self._outputs(table).drafts() as (draft,):
            if suffix == ".parquet":
                table.to_parquet(draft, index=False)
            elif suffix == ".xlsx":
                _write_workbook(table, draft)
            else:
                write_csv(table, draft, SEPARATORS[suffix])
                escaped = [name for name in table["id"].tolist() if inert(name) != name]
        if not escaped:
            return ""
        return (
            f"\nAn apostrophe was put before {counted(len(escaped), 'id')}, such as "
            f"{escaped[0][:60]}, that a spreadsheet would run as a formula. For exact ids, write "
            ".parquet or .xlsx."
        )

    def _outputs(self, replacement: pd.DataFrame | None = None) -> Outputs:
        looks_unchanged = partial(_holds_only_predictions, replacement=replacement)
        return Outputs([self.path], self.workspace, looks_unchanged)

    def _require_known_format(self) -> None:
        if _suffix(self.path) not in (*SEPARATORS, ".parquet", ".xlsx"):
            raise GspTuneError(
                f"--to takes a .csv, .tsv, .parquet or .xlsx file, not {self.path.name}."
            )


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
        scores = table.iloc[:, 3:].to_numpy(float)
    except Exception:  # Whatever it is, it is not ours.
        return False
    names = [str(name) for name in table.columns[3:]]
    if list(table.columns[:3]) != TEXT_COLUMNS or not names:
        return False
    if not all(name.startswith("score_") for name in names):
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


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    table = table.assign(known_label=table["known_label"].astype(object).fillna(""))
    texts = (text for name in TEXT_COLUMNS for text in table[name].unique())
    if len(table) > EXCEL_ROWS or any(
        len(text) > EXCEL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text) for text in texts
    ):
        raise GspTuneError(
            f"A sheet holds {EXCEL_ROWS:,} rows, and no control character or very long text. "
            "Write these predictions as .parquet."
        )
    sheet = (book := Workbook(write_only=True)).create_sheet("predictions")

    def as_text(value: str) -> WriteOnlyCell:
        cell = WriteOnlyCell(sheet, value or None)
        cell.data_type, cell.number_format = "s", "@"  # Else =1+1 is a formula, and 007 turns 7.
        return cell

    sheet.append(list(map(as_text, table.columns)))
    for row in table.itertuples(index=False):
        sheet.append([*map(as_text, row[:3]), *row[3:]])
    book.save(path)
