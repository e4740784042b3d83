"""Adds a score on labels that arrived later to a model's finished run."""

import time
from collections.abc import Mapping

from gsp_tune.errors import one_line
from gsp_tune.storage import digest
from gsp_tune.tracking import store
from gsp_tune.tracking.run_state import milliseconds
from gsp_tune.workspace import Workspace


def log_score(workspace: Workspace, run_id: str, metrics: Mapping[str, float], page: str) -> str:
    """Logs the figures and their page, and returns why that failed, or nothing.

    Each scoring is a further point of the same metrics, so a run shows them over time.
    """
    try:
        with store.restoring_settings():
            client = store.open_client(workspace)
            from mlflow.entities import Metric

            step, now = len(client.get_metric_history(run_id, next(iter(metrics)))), time.time()
            points = [
                Metric(name, value, milliseconds(now), step) for name, value in metrics.items()
            ]
            client.log_batch(run_id, points)
            client.log_text(run_id, page, f"later/{step}-{digest(page)[:6]}.md")
    except Exception as error:  # Whatever the store raises. The score itself must not be lost.
        return one_line(error, 200)
    return ""
