"""A private local Ray, or a cluster that is joined, and how many trials it has room for."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gsp_tune.cluster.environment import RAY, environment
from gsp_tune.cluster.private_ray import QUIET, private_ray, without_uv_upload
from gsp_tune.config.settings import Resources
from gsp_tune.errors import GspTuneError, one_line

# Those that run in a worker. Ray itself refuses a node with another Ray or Python.
WORKER_PACKAGES = ("gsp-tune", "torch", "numpy", "scipy", "scikit-learn", "pydantic")
GPU_SHARE = 0.25
REFRESH_SECONDS = 1.0


class Cluster:
    """A running Ray, and what each job asks of it. Raises if no node could run one."""

    def __init__(self, resources: Resources, joined: bool) -> None:
        self.resources = resources
        self._checked: set[str] | None = set() if joined else None
        self._slots, self._counted = 0, 0.0
        self._shared: dict[int, tuple[Any, Any]] = {}
        self.gpus = resources.gpus if resources.gpus != "auto" else self._automatic_gpus()
        self.request = {"CPU": resources.cpus, "GPU": self.gpus}
        self.threads = max(1, int(resources.cpus))
        if not self._count() and not resources.wait:
            largest = {
                kind: max((node["Resources"].get(kind, 0) for node in _nodes()), default=0)
                for kind in ("CPU", "GPU")
            }
            raise GspTuneError(
                f"No node can run a trial that needs {resources.cpus:g} CPUs and {self.gpus:g} "
                f"GPUs: the most on one node is {largest['CPU']:g} CPUs and {largest['GPU']:g} "
                "GPUs. Lower resources.cpus or resources.gpus, or set resources.wait=true to wait "
                "for an autoscaler."
            )

    @property
    def slots(self) -> int:
        """How many jobs to keep in flight. It follows nodes as they join and leave."""
        if time.monotonic() - self._counted > REFRESH_SECONDS:
            self._slots, self._counted = self._count(), time.monotonic()
        workers = self.resources.workers
        # Requests that no node can meet yet are what makes an autoscaler add nodes.
        if workers and self.resources.wait:
            return workers
        return max(1, min(self._slots, workers or self._slots))

    def share(self, value: Any) -> Any:
        """A reference to `value` in the object store, made once."""
        if id(value) not in self._shared:
            self._shared[id(value)] = value, ray.put(value)
        return self._shared[id(value)][1]

    def _automatic_gpus(self) -> float:
        has_gpus = any(node["Resources"].get("GPU") for node in _nodes())
        # A driver's own build says nothing of a cluster's, where a head node often has no GPU.
        usable = self._checked is not None or not version("torch").endswith("+cpu")
        return GPU_SHARE if has_gpus and usable else 0.0

    def _count(self) -> int:
        nodes = _nodes()
        if self._checked is not None:
            new = [node for node in nodes if node["NodeID"] not in self._checked]
            _check_versions([node for node in new if self._room(node)])
            self._checked |= {node["NodeID"] for node in new}
        return sum(map(self._room, nodes))

    def _room(self, node: dict[str, Any]) -> int:
        has = node["Resources"]
        room = has.get("CPU", 0) / self.resources.cpus
        if self.gpus:
            # A fraction cannot straddle two cards.
            per_card = int(1 / self.gpus + 1e-9) if self.gpus < 1 else 1 / self.gpus
            room = min(room, has.get("GPU", 0) * per_card)
        return int(room + 1e-9)


@contextmanager
def connect(address: str | None, resources: Resources) -> Iterator[Cluster]:
    """Join `address` or `RAY_ADDRESS`, else start a Ray that ends with the block.

    A Ray that the caller has already initialised is used as it is, and left running.
    """
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    with environment(**RAY), ExitStack() as stack:
        if ray.is_initialized():
            yield Cluster(resources, joined=True)
            return
        stack.enter_context(without_uv_upload)
        on_terminate = signal.getsignal(signal.SIGTERM)
        if address == "local":
            stack.enter_context(private_ray())
        else:
            stack.callback(ray.shutdown)
            _join(address)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray replaces it with a bare exit.
        yield Cluster(resources, joined=address != "local")


def _join(address: str) -> None:
    if "://" in address:
        raise GspTuneError(
            f"Cannot use {address}: the driver has to run on a node of the cluster. Start it there "
            "with --address auto or HOST:PORT, or submit it with `ray job submit`."
        )
    try:
        if address != "auto":
            # Left to itself, Ray retries an address that nothing listens on for minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, **QUIET)
    except Exception as error:
        raise GspTuneError(
            f"Could not join the Ray cluster at {address} ({one_line(error)}). Check that its head "
            "is up at that HOST:PORT, and that this machine has its Ray, Python and token."
        ) from error


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _check_versions(nodes: list[dict[str, Any]]) -> None:
    # Nested, so that it travels by value to a node that lacks gsp-tune.
    def installed(names: tuple[str, ...]) -> dict[str, str]:
        from importlib.metadata import distributions

        def release(name: str) -> str:
            found = next(iter(distributions(name=name)), None)
            return found.version.partition("+")[0] if found else "not installed"

        return {name: release(name) for name in names}

    if not nodes:
        return
    ours, probe = installed(WORKER_PACKAGES), ray.remote(num_cpus=0, max_retries=0)(installed)
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [probe.options(scheduling_strategy=p).remote(WORKER_PACKAGES) for p in places]
    for node, answer in zip(nodes, answers, strict=True):
        try:
            theirs = ray.get(answer, timeout=60)
        except ray.exceptions.RayError:
            continue  # It has left again, and will get no work.
        if other := [f"{n} {theirs[n]} (here {ours[n]})" for n in ours if theirs[n] != ours[n]]:
            raise GspTuneError(
                f"Node {node['NodeManagerHostname']} has {', '.join(other)}. "
                "Install the same versions on every node."
            )
