"""The layout that the UI opens with: the newest sweep, its figures in columns, and charts."""

import json
from typing import Any

from gsp_tune.metrics import column

LAYOUT = "gsp-tune"
LAYOUT_TAG = f"mlflow.sharedViewState.{LAYOUT}"
NAME = "attributes.`Run Name`"
PROGRESS = "tags.`progress`"
SECTIONS = {"lambda": ("λ", 2), "progress": ("Progress", 1), "training": ("Training", 2)}
"""Each one's title and charts to a row. A legend has two lines, so the cells' needs a whole row."""


def saved_layout(
    search_filter: str, manifest: dict[str, Any], unfolded: list[str], is_shared: bool
) -> str:
    """In the form in which the UI's own Share button stores it.

    `unfolded` are runs' ids, of which the first is the sweep's own. `is_shared` says that the
    layout is opened by a link to a tracking server, and not by `gsp-tune ui`.
    """
    metric, several = manifest["identity"].get("search.metric", "accuracy"), manifest["cells"][1:]
    score = column("val", metric)
    dial, axis = ("nonzeros",) * 2 if "nonzeros" in manifest["varied"] else ("lam", "log10_lam")
    metrics = ["estimate", score, column("test", metric), "sparsity", dial]
    metrics.append(f"best_{score}")
    columns = [f"metrics.`{name}`" for name in metrics] + ["params.`method`", "tags.`winner`"]
    curves = {f"best_{score}": "progress", "train_loss": "training", "train_sparsity": "training"}
    charts: list[dict[str, Any]] = [
        {
            "type": "SCATTER",
            "uuid": name,
            "metricSectionId": "lambda",
            "xaxis": {"key": axis, "type": "METRIC"},
            "yaxis": {"key": name, "type": "METRIC"},
            "runsCountToCompare": 100,
        }
        for name in (score, "sparsity")
    ]
    charts += [
        {
            "type": "LINE",
            "uuid": name,
            "metricSectionId": section,
            "metricKey": name,
            "xAxisKey": "step",
            "lineSmoothness": 0,
            "runsCountToCompare": 100,
        }
        for name, section in curves.items()
    ]
    if several:  # The UI nests runs only when it sorts by start, and the cells' runs start first.
        order = "attributes.start_time"
    elif is_shared:  # A shared view pins nothing. Only the sweep's run has this tag, so it leads.
        order = PROGRESS
    else:
        order = f"metrics.`{score}`"
    widths = {NAME: 500 if several else 380, PROGRESS: 150}
    widths |= {key: 9 * len(key) - 40 for key in columns if len(key) > 18}
    layout = {
        "selectedColumns": [PROGRESS, *columns],
        "columnOrder": [NAME, PROGRESS, "runDateAndNestInfo", "duration", *columns],
        "columnWidths": widths,
        "searchFilter": search_filter,
        "orderByKey": order,
        "orderByAsc": bool(several),
        "runsExpanded": dict.fromkeys(unfolded, True),
        # Sorted by a score, the sweep's run would come last, and beyond the 100 that are loaded.
        "runsPinned": unfolded[:1],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": key, "name": name, "columns": across, "display": True, "isReordered": False}
            for key, (name, across) in SECTIONS.items()
        ],
        "isAccordionReordered": True,
    }
    return json.dumps(layout)
