"""A running Ray as a `Runner`: what each job asks of it, and how many jobs it has room for."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import ray

from gsp_tune.cluster.probes import card_bytes, check_versions
from gsp_tune.cluster.runner import run_tasks
from gsp_tune.cluster.session import ray_session
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.settings import Resources
from gsp_tune.errors import GspTuneError

# While one prepares or reports a pack, the others keep the card busy.
WORKERS_PER_CARD = 4
REFRESH_SECONDS = 1.0


class Cluster:
    """A running Ray, and what each job asks of it. Raises if no node could run one.

    A job is likely to take `job_bytes`. `note` tells the user what they should know.
    """

    def __init__(
        self, resources: Resources, joined: bool, job_bytes: int, note: Callable[[str], None]
    ) -> None:
        self.resources, self._note = resources, cache(note)
        self._checked: set[str] | None = set() if joined else None
        self._slots, self._spare_slots, self._counted = 0, 0, 0.0
        self._shared: dict[int, tuple[Any, Any]] = {}
        self.gpus = resources.gpus if resources.gpus != "auto" else self._automatic_gpus(job_bytes)
        self.request: dict[str, float] = {"CPU": resources.cpus, "GPU": self.gpus}
        able_nodes = [node for node in _nodes() if self._room(node)]
        by_cores = min(sum(map(self._room, able_nodes)), resources.workers or math.inf)
        # It is an estimate, so it never refuses a job: the largest node always has room for one.
        most_memory = max(
            (node["Resources"].get("memory", 0) for node in able_nodes), default=job_bytes
        )
        self.request["memory"] = int(min(job_bytes, most_memory))
        if (by_memory := sum(map(self._room, able_nodes))) < by_cores:
            note(
                f"A worker may take {job_bytes / 2**30:.1f} GB, so memory allows {by_memory} at a "
                f"time, and not {by_cores}."
            )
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

    @property
    def spare_slots(self) -> int:
        """How many small jobs can run on cores that the cards' workers leave free."""
        if self.resources.gpus != "auto" or not self.gpus or self.resources.workers:
            return 0
        return self._spare_slots if self.slots else 0  # Reading `slots` counts both anew.

    def share(self, value: Any) -> Any:
        """A reference to `value` in the object store, made once."""
        if id(value) not in self._shared:
            self._shared[id(value)] = value, ray.put(value)
        return self._shared[id(value)][1]

    def run(self, next_task: Callable[[], Task | None]) -> None:
        """Runs tasks as one Ray Tune experiment, until `next_task` has none and none is running."""
        run_tasks(next_task, self)

    def card_unusable(self, why: str) -> None:
        """A worker's card has failed its first kernel. Raises if GPUs were asked for by number."""
        if self.resources.gpus != "auto":
            raise GspTuneError(f"{why} Repair it, or set resources.gpus to 0 or auto.")
        self._note(f"{why} Its trials run on its CPU.")

    def _automatic_gpus(self, job_bytes: int) -> float:
        nodes = [node for node in _nodes() if node["Resources"].get("GPU")]
        # A driver's own build says nothing of a cluster's, where a head node often has no GPU.
        if not nodes or (self._checked is None and version("torch").endswith("+cpu")):
            return 0.0
        fitting = [card // max(job_bytes, 1) for card in card_bytes(nodes)]
        return math.floor(100 / max(1, min([WORKERS_PER_CARD, *fitting]))) / 100

    def _count(self) -> int:
        nodes = _nodes()
        if self._checked is not None:
            new = [node for node in nodes if node["NodeID"] not in self._checked]
            check_versions([node for node in new if self._room(node)])
            self._checked |= {node["NodeID"] for node in new}
        with_cards = [node for node in nodes if self._room(node)]
        slots = sum(map(self._room, with_cards))
        # Only these nodes' versions have been checked.
        self._spare_slots = sum(self._room(node, needs_card=False) for node in with_cards) - slots
        return slots

    def _room(self, node: dict[str, Any], needs_card: bool = True) -> int:
        offered = node["Resources"]
        room = offered.get("CPU", 0) / self.resources.cpus
        if memory := self.request.get("memory"):
            room = min(room, offered.get("memory", 0) / memory)
        if self.gpus and needs_card:
            # A fraction cannot straddle two cards.
            per_card = int(1 / self.gpus + 1e-9) if self.gpus < 1 else 1 / self.gpus
            room = min(room, offered.get("GPU", 0) * per_card)
        return int(room + 1e-9)


@contextmanager
def connect(
    address: str | None,
    resources: Resources,
    job_bytes: int = 0,
    note: Callable[[str], None] = lambda text: None,
) -> Iterator[Cluster]:
    """The cluster at `address`, or a private one, for the length of the block."""
    with ray_session(address, job_bytes) as is_private:
        yield Cluster(resources, not is_private, job_bytes, note)


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]
