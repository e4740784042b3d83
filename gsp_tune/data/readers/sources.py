"""From a folder, file or graph object to the reader for it."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gsp_tune.config.datasets import TABLE_KEYS, DatasetKeys
from gsp_tune.data.graph import Dataset
from gsp_tune.data.readers import array_files, arrays, matrix_market, tu
from gsp_tune.data.readers.feature_files import MATRICES
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.formats import TABLES, sheets_in, stem_and_suffix
from gsp_tune.data.readers.from_tables import read_tables
from gsp_tune.data.readers.given_splits import part_named
from gsp_tune.data.readers.label_files import with_label_files
from gsp_tune.data.readers.tables import folded
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import listed

ARRAY_FILES = (".npz", ".mat")
WHOLE_BY_RANK = ((".graphml", ".gml", ".npz", ".xlsx"), (".gexf", ".mat"), (".json",))
"""Formats in which one file holds a dataset. A folder stands for its one file of the first rank
that it has, since JSON and MATLAB files beside a graph hold all manner of things."""
WHOLE = tuple(suffix for rank in WHOLE_BY_RANK for suffix in rank)
SUFFIXES_OF_TABLES = dict.fromkeys(TABLE_KEYS, TABLES) | {
    "edges": (*TABLES, matrix_market.SUFFIX),
    "features": (*TABLES, *MATRICES, ".json"),
}
# Such a file may lie beside a model's own data, and must not replace it or stand in its way.
_UNREAD_BY_OLD_RULES = re.compile(r"(?i)\.(mtx|mat|gexf|gzip|snappy|zstd|brotli|lz4)\b")
NAME_FILES = "dataset: {nodes: PATH, edges: PATH}"


def read_users_data(
    name: str, keys: DatasetKeys, model: ForModel, with_table: bool = False
) -> Dataset:
    """Reads the folder, files or objects that `keys` name, as the `model` needs them."""
    reading, source = Reading(), keys.data
    if isinstance(source, str | Path) and Path(source).is_dir():
        source = _in_folder(Path(source), keys, model, reading)
    if isinstance(source, str | Path):
        path, (_, suffix) = Path(source), stem_and_suffix(Path(source))
        if not path.exists():
            raise GspTuneError(f"{path} does not exist. Check the path.")
        if suffix not in WHOLE:
            raise GspTuneError(
                f"{path} does not hold a whole graph, as a {', '.join(WHOLE)} file does. Name the "
                f"folder of nodes.csv and edges.csv, or both files: {NAME_FILES}."
            )
        if suffix in ARRAY_FILES:
            dataset = array_files.from_file(path, name, keys, model)
            dataset.reading.notes += reading.notes
            return with_label_files(dataset, keys, model)
        if suffix == ".xlsx":
            source = _in_workbook(path, keys, reading)
        else:
            from gsp_tune.data.readers.networkx_graphs import read_graph_file

            source = read_graph_file(path, keys.encoding, model.old_rules, reading.notes)
    if _is_networkx(source):
        from gsp_tune.data.readers.networkx_graphs import tables_of

        lone = model.task == "graph" and not isinstance(source, Sequence)
        tables, both_ways = tables_of([source] if lone else source, name)
        keys = keys.model_copy(update=tables)
        return read_tables(
            name, keys, model, reading, both_ways=both_ways, from_graph=True, with_table=with_table
        )
    if not isinstance(source, dict | None):
        return with_label_files(arrays.from_pyg(source, name, keys, model), keys, model)
    return read_tables(name, keys.model_copy(update=source), model, reading, with_table=with_table)


def _is_networkx(source: Any) -> bool:
    graphs = source if isinstance(source, Sequence) and source else [source]
    networkx = sys.modules.get("networkx")  # Whoever has such a graph has imported it.
    return networkx is not None and all(isinstance(graph, networkx.Graph) for graph in graphs)


def _in_workbook(path: Path, keys: DatasetKeys, reading: Reading) -> dict[str, Path]:
    sheets = sheets_in(path)
    sheet_of_table = {folded(sheet): sheet for sheet in sheets if folded(sheet) in TABLE_KEYS}
    sheet_of_table |= keys.sheets
    if not {"nodes", "edges"} <= sheet_of_table.keys():
        raise GspTuneError(
            f"{path} needs the sheets nodes and edges, and has {listed(sheets)}. Name yours with "
            "dataset.nodes_sheet and dataset.edges_sheet."
        )
    used = set(map(folded, sheet_of_table.values()))
    _note_unread(path, {name: name for name in sheets if folded(name) not in used}, reading)
    return dict.fromkeys(sheet_of_table, path)


def _in_folder(
    folder: Path, keys: DatasetKeys, model: ForModel, reading: Reading
) -> dict[str, Any] | Path:
    """The folder's tables by their keys, or the one file in it that holds the whole graph."""
    tables: dict[str, Path] = {}
    others: dict[Path, tuple[str, str]] = {}
    paths = sorted(folder.glob("[!.~]*"))
    if model.old_rules:
        paths = [path for path in paths if not _UNREAD_BY_OLD_RULES.search(path.name)] or paths
    for path in paths:
        table_key, suffix = stem_and_suffix(path)
        if suffix not in (*TABLES, *MATRICES, *WHOLE, ".xls", ".ods", ".pt", ".pkl"):
            continue
        if suffix in SUFFIXES_OF_TABLES.get(table_key, ()):
            if (other := tables.setdefault(table_key, path)) != path:
                raise GspTuneError(f"{folder} has both {other.name} and {path.name}. Keep one.")
        elif table_key in TABLE_KEYS and (suffix not in WHOLE or suffix == ".json"):
            raise GspTuneError(
                f"{path} is in a format that is not read. Save it as CSV or Parquet."
            )
        else:
            others[path] = table_key, suffix
    ranked = ([path for path in others if others[path][1] in rank] for rank in WHOLE_BY_RANK)
    whole = next(filter(None, ranked), list[Path]())
    in_tu_format = [*folder.glob("*_A.txt"), *folder.glob("raw/*_A.txt")]
    if not tables and len(in_tu_format) == 1:
        return tu.tables_of(in_tu_format[0], keys, reading)
    if not tables and len(whole) == 1:
        del others[whole[0]]
    elif missing := [table_key for table_key in ("nodes", "edges") if table_key not in tables]:
        held = f" It has {listed(path.name for path in others)}." if others else ""
        remedy = "Name one of them, or" if whole[1:] else "Name"
        raise GspTuneError(
            f"{folder} has no {missing[0]}.csv or other table of that name.{held} {remedy} your "
            f"files: {NAME_FILES}."
        )
    _note_unread(folder, {path.name: stem for path, (stem, _) in others.items()}, reading)
    return tables or whole[0]


def _note_unread(where: Path, stems: dict[str, str], reading: Reading) -> None:
    """Notes the files or sheets that go unread. Raises if one is named as a split is."""
    for name, stem in stems.items():
        if part_named(stem) is not None or folded(stem) in ("split", "splits", "masks"):
            raise GspTuneError(
                f"'{name}' in {where} seems to be a split, which would go unread. Put it in a "
                f"column 'split' beside the labels, or name only the files to read: {NAME_FILES}."
            )
    if stems:
        reading.notes.append(f"Not read in {where.name}: {listed(stems)}.")
