"""The layout that the UI opens with: the newest sweep, best run first, and λ charts."""

import json

from gsp_tune.metrics import column

LAYOUT = "gsp-tune"
LAYOUT_TAG = f"mlflow.sharedViewState.{LAYOUT}"
SECTION = "lambda"


def saved_layout(search_filter: str, metric: str) -> str:
    """In the form in which the UI's own Share button stores it."""
    score = column("val", metric)
    columns = [f"metrics.`{name}`" for name in (score, column("test", metric), "sparsity", "lam")]
    columns += ["params.`method`", "tags.`winner`"]
    charts = [
        {
            "type": "SCATTER",
            "uuid": name,
            "metricSectionId": SECTION,
            "xaxis": {"key": "log10_lam", "type": "METRIC"},
            "yaxis": {"key": name, "type": "METRIC"},
            "runsCountToCompare": 100,
        }
        for name in (score, "sparsity")
    ]
    layout = {
        "selectedColumns": columns,
        "searchFilter": search_filter,
        # Ordered by a metric, the UI lists child runs instead of folding them under their parent.
        "orderByKey": f"metrics.`{score}`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": SECTION, "name": "λ", "display": True, "isReordered": False}
        ],
    }
    return json.dumps(layout)
