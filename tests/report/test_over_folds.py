"""From the cells of `fold: each` to the report, with workers that always answer one class."""

from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np

from gsp_tune.cluster.messages import Result
from gsp_tune.data.graph import PARTS
from gsp_tune.data.order import item_order
from gsp_tune.record.documents import Rule
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.outcome import Outcome
from gsp_tune.report.comparison import Comparison
from gsp_tune.report.results import Results, mean_over
from gsp_tune.report.statistics import paired_difference
from gsp_tune.report.text_tables import datasets_tables
from gsp_tune.search.decision import Decision
from gsp_tune.search.finals import Finals
from tests.search.test_plan import plan

# Fold 1 tests the only node of class 0, and so numbers that class last.
Y = np.array([0, 1, 2, 2, 1, 2, 1, 2, 1, 1, 1, 2])
PART = np.array([np.arange(12) // 4, 2 - np.arange(12) // 4])


def test_each_fold_is_tested_on_its_own_items_and_the_report_averages_them():
    masks = {f"{name}_mask": part == PART for part, name in enumerate(PARTS)}
    np.savez("g.npz", y=Y, edges=[[0, 1], [1, 2], [2, 3]], **masks)
    keys = {"method": "propagate", "splits": 1, "controls": ["majority"], "checkpoints": False}
    planned, folder = plan(keys, dataset="g.npz", fold="each"), SweepFolder(Path("sweep"))
    planned.manifest(None).write(folder.manifest_path)
    finals, selection = Finals(folder, planned.inputs, planned.space), folder.selection()
    for cell in planned.cells:
        answers = np.full((1, 4), planned.inputs.labelled(cell.default).classes.index("1"))
        (task,) = finals.conclude(
            Decision(cell.name, cell.default, Rule(select="best")),
            None,
            partial(selection.cells.__setitem__, cell.name),
        )
        task(Mock()).on_end({0: Result(Outcome(), {"predictions": answers})})
    selection.write(folder.selection_path)

    results, order = Results.read(folder), item_order(planned.inputs.dataset(cell.default.dataset))
    for cell, parts in zip(results.cells, PART, strict=True):
        classes = np.array(results.manifest.classes_of(cell.entry), int)
        for role in ("winner", "majority"):
            tested = classes[cell.roles[role].arrays["test_labels"]]
            assert tested.tolist() == Y[order][parts[order] == 2].tolist()
    credits = [cell.winner.credit() for cell in results.cells]
    assert [own.mean() for own in credits] == [0.75, 0.25]
    assert mean_over(list(zip(results.cells, credits, strict=True))) == paired_difference([credits])
    assert datasets_tables(results)[0].rows[0][1].startswith("50.0 [")
    assert Comparison([results]).accuracy_table().rows[0][:2] == ["propagate", "50.0 ± 25.0"]
