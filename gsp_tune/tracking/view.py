"""The saved view that the UI opens with: the newest sweep, best run first, and λ charts."""

import json

VIEW = "gsp-tune"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"
SECTION = "lambda"


def saved_view(search_filter: str) -> str:
    """In the form in which the UI's own Share button stores a view."""
    columns = [f"metrics.`{name}`" for name in ("val_accuracy", "test_accuracy", "sparsity", "lam")]
    columns += ["params.`method`", "tags.`winner`"]
    charts = [
        {
            "type": "SCATTER",
            "uuid": metric,
            "metricSectionId": SECTION,
            "xaxis": {"key": "log10_lam", "type": "METRIC"},
            "yaxis": {"key": metric, "type": "METRIC"},
            "runsCountToCompare": 100,
        }
        for metric in ("val_accuracy", "sparsity")
    ]
    view = {
        "selectedColumns": columns,
        "searchFilter": search_filter,
        # Ordered by a metric, the UI lists child runs instead of folding them under their parent.
        "orderByKey": "metrics.`val_accuracy`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": SECTION, "name": "λ", "display": True, "isReordered": False}
        ],
    }
    return json.dumps(view)
