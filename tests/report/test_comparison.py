from pathlib import Path

import pytest

import gsp_tune
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.comparison import Comparison
from gsp_tune.report.results import Results
from tests.helpers import run_here
from tests.search.test_sweeps import sweep, sweep_again
from tests.tracking.sample import sweep_folder


def compared(*sweeps):
    return Comparison([Results.read(SweepFolder(result.folder)) for result in sweeps])


def test_a_sweep_without_a_tested_cell_has_nothing_to_compare(tmp_path):
    folder = sweep_folder(tmp_path / "sweep")
    folder.selection_path.unlink()
    with pytest.raises(gsp_tune.GspTuneError, match="no cell has a test result"):
        Comparison([Results.read(folder)]).difference_table("method=gsmfp")


def test_sweeps_merge_into_one_table_against_a_baseline(graph_folder, without_ray):
    ours = sweep(graph_folder, lam={"grid": [0, 0.01, 1]})
    theirs = sweep(graph_folder, method={"each": ["propagate", "finetune"]}, lr=1e-7)
    scores = {
        row.method: 100 * row.test_accuracy
        for s in (ours, theirs)
        for row in s.results.itertuples()
    }
    comparison = compared(ours, theirs)
    rows = {row[0]: row[1:] for row in comparison.accuracy_table().rows}
    assert all(rows[method][0].startswith(f"{score:.1f} ±") for method, score in scores.items())
    assert sorted(rows, key=lambda m: rows[m][1]) == sorted(scores, key=scores.get, reverse=True)
    assert [rows[method][2] for method in ("gsfp", "finetune")] == ["3", "1"]
    gains = dict(comparison.difference_table("method=gsfp").rows)
    assert gains["finetune"].startswith(f"{scores['finetune'] - scores['gsfp']:+.1f} [")

    done = run_here("report", ours.folder, theirs.folder, "--baseline", "method=gsfp")
    assert done.returncode == 0, done.stderr
    assert all(
        gains["finetune"][:4] in Path(f"comparison.{kind}").read_text() for kind in ("md", "tex")
    )
    with pytest.raises(gsp_tune.GspTuneError, match="No cell with a test result has method=gpf"):
        comparison.difference_table("method=gpf")
    with pytest.raises(gsp_tune.GspTuneError, match="nothing to compare with method=gsfp"):
        compared(ours).difference_table("method=gsfp")

    other_rate = sweep_again(graph_folder, lam={"grid": [0, 0.01, 1]}, lr=0.1)
    assert [row[:2] for row in compared(ours, other_rate).accuracy_table().rows] == [
        ["gsfp", "0.01"],
        ["gsfp", "0.1"],
    ]
    rows = compared(ours, other_rate, theirs).difference_table("method=propagate").rows
    each = {row[1]: float(row[2].split()[0]) for row in rows if row[0] == "gsfp"}
    assert each["all"] == pytest.approx((each["0.01"] + each["0.1"]) / 2, abs=0.11)
    with pytest.raises(gsp_tune.GspTuneError, match="split tiny differently: seed 0 against 1"):
        compared(ours, sweep_again(graph_folder, seed=1))
