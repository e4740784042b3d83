from pathlib import Path

import pandas as pd

from gsp_tune.report.formats import TextTable, write_csv


def test_formulas_stay_text_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=head": ["=1+1", "@x", "+a", "-2+3", "-1", "007", "-"], "n": -0.5})
    write_csv(frame, Path("t.csv"))
    read = pd.read_csv("t.csv", dtype=str)
    assert list(read["'=head"]) == ["'=1+1", "'@x", "'+a", "'-2+3", "-1", "007", "-"]
    assert set(read["n"]) == {"-0.5"}


def test_markup_is_escaped():
    table = TextTable("t", ["a|b"], [["50%_&"], ["<script>"], [r"\input{x}"]])
    assert r"50\%\_\& \\" in table.latex() and r"\textbackslash{}input\{x\}" in table.latex()
    assert r"| a\|b |" in table.markdown() and r"\<script\>" in table.markdown()
