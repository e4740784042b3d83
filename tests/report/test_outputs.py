"""The rule for files outside a sweep's folder, as a comparison's two files meet it."""

import os
from pathlib import Path

import pytest

from gsp_tune.errors import GspTuneError
from gsp_tune.report.comparison import write_comparison
from gsp_tune.report.formats import TextTable


@pytest.fixture
def write(workspace):
    def written(title, stem="paper"):
        write_comparison([TextTable(title, ["method"], [["gsfp"]])], Path(stem), workspace)

    return written


def contents():
    return {path.name: path.read_text() for path in Path().glob("*paper*")}


@pytest.mark.parametrize("name", ["paper.md", "paper.tex"])
@pytest.mark.parametrize("is_edited_table", [False, True])
def test_a_file_of_the_users_stops_both(write, name, is_edited_table):
    if is_edited_table:
        write("First")
    with Path(name).open("a") as file:
        file.write("My own words")
    before = contents()
    with pytest.raises(GspTuneError, match=f"{name} exists.*another name"):
        write("Second")
    assert contents() == before


def test_empty_and_untouched_files_are_replaced(write):
    Path("paper.tex").touch()
    write("First")
    write("Second")
    assert ["Second" in text for text in contents().values()] == [True, True]


def test_the_same_content_needs_no_receipt(write, workspace):
    write("First")
    for receipt in workspace.receipts.iterdir():
        receipt.unlink()
    with pytest.raises(GspTuneError, match="exists"):
        write("Second")
    write("First")
    write("Second")
    assert "Second" in contents()["paper.md"]


def test_a_link_stays_a_link(write):
    Path("paper.tex").symlink_to("elsewhere/table.tex")
    write("First")
    assert Path("paper.tex").is_symlink() and "First" in Path("elsewhere/table.tex").read_text()


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_only_a_plain_file_is_replaced(write, make):
    make("paper.tex")
    with pytest.raises(GspTuneError, match="a folder or a device"):
        write("First")
    assert not Path("paper.md").exists()


@pytest.mark.parametrize(("stem", "cause"), [(".", "is a folder"), ("file/paper", "Cannot write")])
def test_a_place_that_takes_no_file_is_explained(write, stem, cause):
    Path("file").touch()
    with pytest.raises(GspTuneError, match=f"{cause}.*Give --to"):
        write("First", stem)
