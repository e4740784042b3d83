"""A file of predictions, in the format that its name says. It never replaces a user's work."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gsp_tune.data.reading import counted
from gsp_tune.errors import GspTuneError
from gsp_tune.report.formats import inert, write_csv
from gsp_tune.storage import digest, replacing, write_file
from gsp_tune.workspace import Workspace

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
TEXT_COLUMNS = ["id", "label", "known_label"]
EXCEL_ROWS, EXCEL_CHARACTERS = 1_048_575, 32_767


@dataclass(frozen=True)
class PredictionFile:
    """Where `--to` points. The workspace remembers what was written there."""

    path: Path
    workspace: Workspace

    def require_replaceable(self) -> None:
        """Predictions are replaced only as they were written, with nothing added or corrected."""
        path = self.path
        if path.is_dir():
            raise GspTuneError(f"{path} is a folder. Give --to a file name.")
        if self._suffix not in (*SEPARATORS, ".parquet", ".xlsx"):
            raise GspTuneError(f"--to takes a .csv, .tsv, .parquet or .xlsx file, not {path.name}.")
        if not path.exists() or not path.stat().st_size:
            return
        if self._receipt.exists() and self._receipt.read_text() == digest(path):
            return
        if self._receipt.exists() or not self._holds_only_predictions():
            raise GspTuneError(
                f"{path} exists and does not hold predictions alone, as they were written. "
                "Give --to another name, or delete it."
            )

    def write(self, table: pd.DataFrame) -> str:
        """Returns what the user should know of how ids were written, if anything."""
        self.require_replaceable()  # Again, since a refit takes time.
        escaped = []
        if self._suffix in SEPARATORS:
            write_csv(table, self.path, SEPARATORS[self._suffix])
            escaped = [name for name in table["id"].tolist() if inert(name) != name]
        else:
            with replacing(self.path) as temporary:
                if self._suffix == ".parquet":
                    table.to_parquet(temporary, index=False)
                else:
                    _write_workbook(table, temporary)
        write_file(self._receipt, digest(self.path))
        if not escaped:
            return ""
        return (
            f"\nAn apostrophe now leads {counted(len(escaped), 'id')}, such as {escaped[0][:60]}, "
            "which a spreadsheet would run as a formula. For exact ids, write .parquet or .xlsx."
        )

    @property
    def _suffix(self) -> str:
        return self.path.suffix.casefold()

    @property
    def _receipt(self) -> Path:
        """Holds the digest of what was last written to this path."""
        return self.workspace.root / "cache" / "predictions" / digest(str(self.path.resolve()))

    def _holds_only_predictions(self) -> bool:
        """For a file with no receipt: it has just our columns, and its labels fit its scores."""
        try:
            if self._suffix == ".parquet":
                table = pd.read_parquet(self.path)
            elif self._suffix == ".xlsx":
                (table,) = pd.read_excel(self.path, None, dtype=str, na_filter=False).values()
            else:
                separator = SEPARATORS[self._suffix]
                table = pd.read_csv(self.path, sep=separator, dtype=str, na_filter=False)
            scores = table.iloc[:, 3:].to_numpy(float)
        except Exception:  # Whatever it is, it is not ours.
            return False
        names = [str(name) for name in table.columns[3:]]
        if list(table.columns[:3]) != TEXT_COLUMNS or not names:
            return False
        if not all(name.startswith("score_") for name in names):
            return False
        likeliest = np.array([name.removeprefix("score_") for name in names])[scores.argmax(1)]
        labels = zip(table["label"], likeliest.tolist(), strict=True)
        fitting = all(label in (best, inert(best)) for label, best in labels)
        return fitting and np.allclose(scores.sum(1), 1, atol=1e-3)


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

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
