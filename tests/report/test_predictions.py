import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from gsp_tune.errors import GspTuneError
from gsp_tune.report.predictions import PredictionFile

IDS = ["@shop", "=1+1", "007", "-2+3", "1e3", "12345678901234567890", "NA", "#N/A"]
TABLE = pd.DataFrame(
    {"id": IDS, "label": "=b", "known_label": "", "score_=b": 0.75, "score_a": 0.25}
)
READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}, na_filter=False),
    "parquet": pd.read_parquet,
    "xlsx": lambda path: pd.read_excel(path, dtype={"id": str}, na_filter=False),
}


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_ids_come_back_exactly_and_as_text(workspace, suffix):
    path = Path(f"p.{suffix}")
    assert PredictionFile(path, workspace, "predictions").write(TABLE) == ""
    pd.testing.assert_frame_equal(READERS[suffix](path), TABLE)
    if suffix == "xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}


def test_a_csv_says_when_it_had_to_escape_an_id(workspace):
    file = PredictionFile(Path("p.csv"), workspace, "predictions")
    said = file.write(TABLE)
    assert "3 ids, such as @shop" in said and ".parquet or .xlsx" in said
    assert file.write(TABLE[2:3]) == ""


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("with_receipt", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.assign(notes="call them"),
        lambda table: table.assign(label="a"),
        lambda table: pd.concat([table, table[:1].assign(score_a=3.0)]),
    ],
    ids=["a column", "a correction", "a row"],
)
def test_predictions_are_replaced_only_as_they_were_written(workspace, suffix, with_receipt, edit):
    file = PredictionFile(path := Path(f"p.{suffix}"), workspace, "predictions")
    for _ in range(2):
        file.write(TABLE)
        if not with_receipt:
            shutil.rmtree(workspace.root / "cache")
    edited = edit(READERS[suffix](path))
    getattr(edited, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    before = path.read_bytes()
    with pytest.raises(GspTuneError, match="may hold work"):
        file.write(TABLE)
    assert path.read_bytes() == before


@pytest.mark.parametrize("with_receipt", [True, False])
def test_a_known_label_that_the_user_filled_in_is_kept(workspace, with_receipt):
    (file := PredictionFile(path := Path("p.csv"), workspace, "predictions")).write(TABLE)
    path.write_text(path.read_text().replace(",,", ",a,", 1))
    if not with_receipt:
        shutil.rmtree(workspace.receipts)
    with pytest.raises(GspTuneError, match="may hold work"):
        file.write(TABLE)


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(("unknown", "dtype"), [("", "str"), (None, "str"), (None, object)])
@pytest.mark.parametrize("known", [[], ["=b"]])
def test_an_unknown_label_is_an_empty_cell(workspace, suffix, unknown, dtype, known):
    labels = pd.Series(known + [unknown] * (len(IDS) - len(known)), dtype=dtype)
    table, path = TABLE.assign(known_label=labels), Path(f"p.{suffix}")
    PredictionFile(path, workspace, "predictions").write(table)
    assert set(READERS[suffix](path)["known_label"][1:].fillna("")) == {""}

    shutil.rmtree(workspace.receipts)
    PredictionFile(path, workspace, "predictions").write(
        table.assign(**{"score_=b": 0.5, "score_a": 0.5})
    )
    assert set(READERS[suffix](path)["score_a"]) == {0.5}


def test_what_a_format_cannot_hold_is_refused(workspace):
    with pytest.raises(GspTuneError, match=r"not p\.json"):
        PredictionFile(Path("p.json"), workspace, "predictions").write(TABLE)
    with pytest.raises(GspTuneError, match=r"as \.parquet"):
        PredictionFile(Path("p.xlsx"), workspace, "predictions").write(TABLE.assign(id="a\x01"))
    assert not list(Path().glob("*p.*"))
