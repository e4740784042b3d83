"""Tables from text files, compressed or not, and from Parquet, Excel and DataFrames."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.config.datasets import TABLE_KEYS, DatasetKeys
from gsp_tune.data.readers.delimited import IsHeader, read_delimited
from gsp_tune.data.readers.tables import Table, folded, text_array
from gsp_tune.errors import GspTuneError, one_line, suggestion
from gsp_tune.wording import listed

MOST_BYTES = 4 * 2**30
TEXT = (".csv", ".tsv", ".txt", ".edgelist")
TABLES = (*TEXT, ".parquet", ".xlsx")
# Parquet is compressed within, and its writers put the codec before or after the suffix.
_CODEC = r"(\.(gzip|gz|snappy|zstd|brotli|lz4))?"
_PARQUET = re.compile(rf"{_CODEC}\.parquet{_CODEC}$")


def _only_member(path: Path) -> IO[bytes]:
    archive = zipfile.ZipFile(path)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
    if len(names) != 1:
        raise GspTuneError(f"{path} holds {len(names)} files. Unpack it, and name the folder.")
    return archive.open(names[0])


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _only_member,
}


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """Both in lower case, and without the compression: `nodes` and `.csv` for `Nodes.csv.gz`."""
    plain = Path(_PARQUET.sub(".parquet", path.name.casefold()))
    if plain.suffix in COMPRESSIONS:
        plain = Path(plain.stem)
        return plain.stem, plain.suffix or ".csv"
    return plain.stem, plain.suffix


@contextmanager
def explaining_errors(path: Path, remedy: str = "Save it again.") -> Iterator[None]:
    """Refuses a file that is too large, and explains what a parser raises on a damaged one."""
    if not path.is_file():
        raise GspTuneError(f"{path} is not a file. Check the path.")
    try:
        _limit(path, path.stat().st_size)
        if path.suffix.casefold() in (".zip", ".xlsx", ".npz"):
            with zipfile.ZipFile(path) as archive:
                _limit(path, sum(member.file_size for member in archive.infolist()))
        yield
    except (GspTuneError, MemoryError):
        raise
    except Exception as error:  # Each format's library has errors of its own.
        raise GspTuneError(f"{path} cannot be read ({one_line(error, 200)}). {remedy}") from error


def content_of(path: Path) -> bytes:
    """The file's bytes, decompressed. Raises past `MOST_BYTES`."""
    opened = COMPRESSIONS.get(path.suffix.casefold(), lambda path: path.open("rb"))
    with opened(path) as file, io.BytesIO() as content:
        while content.write(file.read(2**24)):
            _limit(path, content.tell())
        return content.getvalue()


def text_of(path: Path, encoding: str | None, key: str = "encoding") -> str:
    """The file's text, decompressed and decoded. `key` is the one that sets its encoding."""
    try:
        return content_of(path).decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise GspTuneError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or set "
            f"dataset.{key}, such as cp1252 or utf-16."
        ) from error


def read_table(
    source: Any, table_key: str, keys: DatasetKeys, is_header: IsHeader, notes: list[str]
) -> Table:
    """Reads a path or a DataFrame that was given under `table_key`, such as `nodes`."""
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return from_frame(f"the {table_key} table", source, table_key)
    if not isinstance(source, str | Path):
        raise GspTuneError(
            f"dataset.{table_key} is a {type(source).__name__}. Give a path or DataFrame."
        )
    with explaining_errors(path := Path(source)):
        suffix = stem_and_suffix(path)[1]
        if table_key in keys.sheets and suffix != ".xlsx":
            raise GspTuneError(f"{path} is no workbook. Remove dataset.{table_key}_sheet.")
        if suffix == ".parquet":
            return from_frame(str(path), pd.read_parquet(path, dtype_backend="pyarrow"), table_key)
        if suffix == ".xlsx":
            name, text = _sheet(path, table_key, keys.sheets.get(table_key), notes)
            return replace(read_delimited(name, text, ",", is_header, notes), separator=None)
        key = "labels_encoding" if table_key == "labels" else "encoding"
        text = text_of(path, getattr(keys, key) or keys.encoding, key).encode()
        return read_delimited(str(path), text, keys.separator, is_header, notes)


def sheets_in(path: Path) -> list[str]:
    """The names of a workbook's sheets."""
    with explaining_errors(path), pd.ExcelFile(path, "openpyxl") as book:
        return book.sheet_names


def _sheet(path: Path, table_key: str, chosen: str | None, notes: list[str]) -> tuple[str, bytes]:
    """A sheet's name for messages, and its content as CSV, since it may have titles as text may.

    It is the `chosen` sheet, else the one called `table_key`, else the only one with a table.
    """
    names = sheets_in(path)
    named = [name for name in names if folded(name) == folded(chosen or table_key)]
    if chosen and not named:
        raise GspTuneError(f"{path} has no sheet '{chosen}'. {suggestion(chosen, names)}")
    sheets = pd.read_excel(path, named or None, header=None, dtype=object, na_filter=False)
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty} or sheets
    tables = {name: sheet for name, sheet in filled.items() if min(sheet.shape) > 1} or filled
    if len(tables) > 1:
        by_key = f", or name it with dataset.{table_key}_sheet" if table_key in TABLE_KEYS else ""
        raise GspTuneError(
            f"{path} has the sheets {listed(tables)}. Call one of them '{table_key}'{by_key}."
        )
    ((name, sheet),) = tables.items()
    if others := [other for other in filled if other != name]:
        notes.append(f"Not read in {path.name}: {listed(others)}.")
    text = sheet.replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False)
    return f"{path}, sheet {name}" if named else str(path), text.encode()


def from_frame(name: str, frame: pd.DataFrame, table_key: str) -> Table:
    """A DataFrame as a table. Its index is a column, unless it is just unused row numbers."""
    columns = [(str(header), column) for header, column in frame.items()]
    headers = {folded(header) for header, _ in columns}
    needs_ids = table_key != "edges" and "id" not in headers
    for level, header in reversed(list(enumerate(frame.index.names))):
        values = frame.index.get_level_values(level).to_series()
        if header is None and (needs_ids or not pd.api.types.is_integer_dtype(values)):
            columns.insert(0, ("", values))
        elif header is not None and folded(str(header)) not in headers:
            columns.insert(0, (str(header), values))
    return Table.of(name, [header for header, _ in columns], [_text(c) for _, c in columns])


def _text(column: pd.Series) -> pa.ChunkedArray:
    if column.dtype == object:
        return pa.chunked_array([text_array(map(cell_text, column))])
    values = pa.table({"values": pa.array(column, from_pandas=True)})["values"]
    if pa.types.is_nested(values.type):
        return pa.chunked_array([text_array(map(cell_text, values.to_pylist()))])
    if pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64()).to_numpy()
        values = pc.if_else(np.isnan(numbers), None, values)
        # Else a long id in a column of floats would be spelt with an exponent.
        if not (np.abs(numbers) > 2**53).any() and not (numbers % 1 > 0).any():
            values = values.cast(pa.int64())
    return values.cast(pa.large_string())


def cell_text(value: Any) -> str:
    """Any Python value as a cell; empty if it is missing."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return "" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)


def _limit(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise GspTuneError(
            f"{path} is too large: the limit is {MOST_BYTES / 2**30:g} GB a file, unpacked. "
            "Use a part of the graph, or a more compact form of its features."
        )
