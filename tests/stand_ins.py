"""Stand-ins that spare a test the seconds in which a Ray worker or MLflow's writer starts."""

import os
import pickle
import uuid
from contextlib import nullcontext
from dataclasses import replace

from gsp_tune.cluster.in_process import InProcess
from gsp_tune.tracking.store import import_mlflow, tracking_uri


def as_ray_delivers(value):
    """A copy made by pickling, whose arrays are read-only."""
    buffers = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(pickled, buffers=[buffer.raw().tobytes() for buffer in buffers])


class PicklingRunner(InProcess):
    """Runs jobs in this process, but copies all that Ray would send to a worker and back."""

    def __init__(self, resources):
        super().__init__(resources)
        self._copies = {}

    def share(self, value):
        if id(value) not in self._copies:  # The original is kept, so that its id is not reused.
            self._copies[id(value)] = value, as_ray_delivers(value)
        return super().share(self._copies[id(value)][1])

    def run(self, next_task):
        def next_copy():
            if task := next_task():
                task.job = replace(task.job, configs=as_ray_delivers(task.job.configs))
            return task

        super().run(next_copy)

    def send(self, report):
        super().send(as_ray_delivers(report))


def connect_here(address, resources, job_bytes, note):
    """Takes the place of `cluster.connection.connect`."""
    return nullcontext(PicklingRunner(resources))


class SharedWriter:
    """Takes the place of `WriterProcess`. The real writer runs in a process that outlives it."""

    def __init__(self, pool, workspace, manifest):
        self._pool, self._opening = pool, (uuid.uuid4(), workspace, manifest)
        self._uri = tracking_uri(workspace)

    def start(self):
        pass

    def send(self, steps):
        return self._pool.submit(_write, self._uri, *self._opening, steps).result()

    def close(self):
        pass


_connections = {}


def _write(uri, writer_id, workspace, manifest, steps):
    os.environ["MLFLOW_TRACKING_URI"] = uri
    import_mlflow()
    from gsp_tune.tracking.writer import Connection

    return _connections.setdefault(writer_id, Connection(workspace, manifest)).write(steps)
