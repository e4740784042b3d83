"""The layout that the UI opens with: the newest sweep, its figures in columns, and charts."""

import json
from typing import Any

from gsp_tune.metrics import column

LAYOUT = "gsp-tune"
LAYOUT_TAG = f"mlflow.sharedViewState.{LAYOUT}"
NAME = "attributes.`Run Name`"
SECTIONS = {"lambda": ("λ", 2), "progress": ("Progress", 3)}
"""Each one's title and charts to a row."""


def saved_layout(search_filter: str, manifest: dict[str, Any], unfolded: list[str]) -> str:
    """In the form in which the UI's own Share button stores it. `unfolded` are runs' ids."""
    metric, several = manifest["identity"].get("search.metric", "accuracy"), manifest["cells"][1:]
    score = column("val", metric)
    dial, axis = ("nonzeros",) * 2 if "nonzeros" in manifest["varied"] else ("lam", "log10_lam")
    metrics = ["estimate", score, column("test", metric), "sparsity", dial]
    metrics += [f"best_{score}", "trials_finished"]
    columns = [f"metrics.`{name}`" for name in metrics] + ["params.`method`", "tags.`winner`"]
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
            "metricSectionId": "progress",
            "metricKey": name,
            "xAxisKey": "step",
            "lineSmoothness": 0,
            "runsCountToCompare": 100,
        }
        for name in (f"best_{score}", "train_loss", "train_sparsity")
    ]
    layout = {
        "selectedColumns": columns,
        "columnOrder": [NAME, "runDateAndNestInfo", "duration", *columns],
        "columnWidths": {NAME: 380} | {key: 9 * len(key) - 40 for key in columns if len(key) > 18},
        "searchFilter": search_filter,
        # The UI nests runs only when it sorts by start, and the cells' runs start first.
        "orderByKey": "attributes.start_time" if several else f"metrics.`{score}`",
        "orderByAsc": bool(several),
        "runsExpanded": dict.fromkeys(unfolded, True),
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": key, "name": name, "columns": across, "display": True, "isReordered": False}
            for key, (name, across) in SECTIONS.items()
        ],
        "isAccordionReordered": True,
    }
    return json.dumps(layout)
