"""A table that a command writes for the user, in the format that the file's name says."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gsp_tune.errors import GspTuneError
from gsp_tune.report.formats import inert, write_csv
from gsp_tune.report.outputs import Outputs
from gsp_tune.wording import counted
from gsp_tune.workspace import Workspace

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
EXCEL_ROWS, EXCEL_CHARACTERS = 1_048_575, 32_767


@dataclass(frozen=True)
class TableFile:
    """The file that `--to` names. It is replaced only as it was written."""

    path: Path
    workspace: Workspace
    title: str
    """What it holds, which is also the name of a workbook's sheet."""
    encoding: str = "utf-8"

    @property
    def is_text(self) -> bool:
        """Whether its cells have no types, so that a spreadsheet guesses them."""
        return self.path.suffix.casefold() in SEPARATORS

    def require_replaceable(self) -> None:
        """Raises now what `write` would, so that a command can stop before slow work."""
        self._outputs(None).require_replaceable()
        self._require_known_format()

    def write(self, table: pd.DataFrame) -> str:
        """Writes the table, and returns a note for the user if any id had to be escaped."""
        self._require_known_format()
        suffix, escaped = self.path.suffix.casefold(), []
        with self._outputs(table).drafts() as (draft,):
            if suffix == ".parquet":
                table.to_parquet(draft, index=False)
            elif suffix == ".xlsx":
                _write_workbook(table, self.title, draft)
            else:
                write_csv(table, draft, SEPARATORS[suffix], self.encoding)
                escaped = [name for name in table["id"].tolist() if inert(name) != name]
        if not escaped:
            return ""
        return (
            f"\nAn apostrophe was put before {counted(len(escaped), 'id')}, such as "
            f"{escaped[0][:60]}, that a spreadsheet would run as a formula. For exact ids, write "
            ".parquet or .xlsx."
        )

    def _judge(self, replacement: pd.DataFrame | None) -> Callable[[Path], bool] | None:
        """Returns what tells whether a file that has no receipt is one of ours, if anything can."""
        return None

    def _outputs(self, replacement: pd.DataFrame | None) -> Outputs:
        return Outputs([self.path], self.workspace, self._judge(replacement))

    def _require_known_format(self) -> None:
        if self.path.suffix.casefold() not in (*SEPARATORS, ".parquet", ".xlsx"):
            raise GspTuneError(
                f"--to takes a .csv, .tsv, .parquet or .xlsx file, not {self.path.name}."
            )


def _write_workbook(table: pd.DataFrame, title: str, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    text_columns = table.select_dtypes(exclude="number").astype(object).fillna("")
    texts = (text for _, column in text_columns.items() for text in column.unique())
    if len(table) > EXCEL_ROWS or any(
        len(text) > EXCEL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text) for text in texts
    ):
        raise GspTuneError(
            f"A sheet holds {EXCEL_ROWS:,} rows, and no control character or very long text. "
            f"Write these {title} as .parquet."
        )
    sheet = (book := Workbook(write_only=True)).create_sheet(title)

    def cell_of(value: str | float) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, value or None)
        cell.data_type, cell.number_format = "s", "@"  # Else =1+1 is a formula, and 007 turns 7.
        return cell

    filled = table.copy()
    filled[text_columns.columns] = text_columns
    for row in (table.columns, *filled.itertuples(index=False)):
        sheet.append(list(map(cell_of, row)))
    book.save(path)
