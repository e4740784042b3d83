"""One write to one run, in MLflow's own terms, and making it through MLflow's client."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from gsp_tune.tracking.steps import DatasetInput

if TYPE_CHECKING:
    from mlflow import MlflowClient

CONTEXT_TAG = "mlflow.data.context"
# A path would say nothing on another machine, and a user may not want it known there.
DATASET_SOURCE = ("code", json.dumps({"tags": {"mlflow.source.name": "gsp-tune"}}))
NO_END = 0
"""MLflow has no call that removes an end time, but its UI takes this one as none."""


class Point(NamedTuple):
    """One value of a metric, at a step and at a time in milliseconds."""

    key: str
    value: float
    timestamp: int
    step: int


@dataclass
class Change:
    """What is None or empty stays as it is. Times are in milliseconds."""

    run_id: str = ""
    """Empty for a new run, until it is written."""
    name: str | None = None
    started: int | None = None
    ended: int | None = None
    status: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    untag: list[str] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    datasets: tuple[DatasetInput, ...] = ()

    @property
    def is_empty(self) -> bool:
        """Whether writing it would change nothing."""
        return bool(self.run_id) and self == Change(self.run_id)


def write_by_client(client: "MlflowClient", experiment_id: str, change: Change) -> None:
    """The marks of a whole run, its status and the tags that it loses, are written last."""
    from mlflow import entities

    name, status, tags = change.name, change.status, change.tags
    if not change.run_id:
        change.run_id = client.create_run(experiment_id, change.started, tags, name).info.run_id
        name, status, tags = None, None if status == "RUNNING" else status, {}
    client.log_batch(
        change.run_id,
        [entities.Metric(*point) for point in change.points],
        [entities.Param(*pair) for pair in change.params.items()],
        [entities.RunTag(*pair) for pair in tags.items()],
    )
    inputs = [
        entities.DatasetInput(
            entities.Dataset(
                dataset.name, dataset.digest, *DATASET_SOURCE, profile=dataset.profile
            ),
            [entities.InputTag(CONTEXT_TAG, dataset.context)],
        )
        for dataset in change.datasets
    ]
    if inputs:
        client.log_inputs(change.run_id, inputs)
    if change.ended is not None:
        client.set_terminated(change.run_id, status, change.ended)
        status = None
    if name or status:
        client.update_run(change.run_id, status, name)
    for key in change.untag:
        client.delete_tag(change.run_id, key)
