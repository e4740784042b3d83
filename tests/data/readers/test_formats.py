import gzip
import lzma
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from gsp_tune.data.readers import formats
from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import load
from tests.data.readers.sample import EDGES, NODES, assert_clean, read


def zipped(content):
    with zipfile.ZipFile("one.zip", "w") as archive:
        archive.writestr("inner.csv", content)
    return Path("one.zip").read_bytes()


@pytest.mark.parametrize(
    ("suffix", "packed"), [("gz", gzip.compress), ("xz", lzma.compress), ("zip", zipped)]
)
def test_compressed_tables_are_read_and_damaged_ones_named(suffix, packed):
    Path("g").mkdir()
    for name, text in (("nodes", NODES), ("Edges", EDGES)):
        (path := Path(f"g/{name}.csv.{suffix}")).write_bytes(packed(text.encode()))
    assert_clean(load("g"))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(GspTuneError, match=rf"Edges.csv.{suffix} cannot be read"):
        load("g")


def frames():
    read()
    options = {"dtype": {"id": str, "source": str, "target": str}}
    return {name: pd.read_csv(f"g/{name}.csv", **options) for name in ("nodes", "edges")}


def test_excel_is_read_from_a_workbook_for_each_table_or_one_for_all():
    with pd.ExcelWriter("all.xlsx") as book:
        pd.DataFrame({"Made in March": []}).to_excel(book, sheet_name="About")
        for name, frame in frames().items():
            frame.to_excel(book, sheet_name=name.title(), index=False, startrow=2, startcol=1)
            frame.to_excel(f"{name}.xlsx", index=False)
    with pd.ExcelWriter("edges.xlsx", mode="a") as book:
        pd.DataFrame({"About": ["Made in March"]}).to_excel(book, sheet_name="Notes", index=False)
    assert_clean(load({"nodes": "nodes.xlsx", "edges": "edges.xlsx"}))
    assert_clean(dataset := load("all.xlsx"))
    assert dataset.reading.remarks == ["Not read in all.xlsx: 'About'."]


def test_a_parquet_files_index_is_a_column():
    nodes = pd.DataFrame({"id": range(5, 9), "label": list("abab")})
    edges = pd.DataFrame({"source": [5.0], "target": [8.0]})
    for indexed in (nodes.set_index("id"), nodes.set_index("id").rename_axis(None)):
        indexed.to_parquet("n.parquet")
        dataset = load({"nodes": "n.parquet", "edges": edges})
        assert dataset.ids == list("5678") and dataset.graph.adjacency[3, 0] == 1


def test_a_file_past_the_limit_is_refused_unread():
    read()
    with Path("g/edges.csv").open("wb") as file:
        file.truncate(formats.MOST_BYTES + 1)
    with pytest.raises(GspTuneError, match="the limit is 4 GB"):
        load("g")


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(formats, "MOST_BYTES", 1000)
    read()
    Path("e.gz").write_bytes(gzip.compress((EDGES + "7,c\n" * 1000).encode()))
    with pytest.raises(GspTuneError, match=r"e.gz is too large"):
        load({"nodes": "g/nodes.csv", "edges": "e.gz"})
