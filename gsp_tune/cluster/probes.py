"""What the driver asks a node before it sends it work.

The questions are nested functions, so that they travel by value to a node that lacks gsp-tune.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gsp_tune.errors import GspTuneError

# A worker computes with these. Ray itself refuses a node with another Ray or Python.
WORKER_PACKAGES = ("gsp-tune", "torch", "numpy", "scipy", "scikit-learn", "pydantic")

Node = dict[str, Any]
T = TypeVar("T")


def check_versions(nodes: list[Node]) -> None:
    """Raises unless each node has the driver's versions of `WORKER_PACKAGES`."""

    def installed() -> dict[str, str]:
        from importlib.metadata import distributions

        def release(name: str) -> str:
            package = next(iter(distributions(name=name)), None)
            return package.version.partition("+")[0] if package else "not installed"

        return {name: release(name) for name in WORKER_PACKAGES}

    for node, theirs in _answers(nodes, installed):
        ours = installed()
        if other := [f"{n} {theirs[n]} (here {ours[n]})" for n in ours if theirs[n] != ours[n]]:
            raise GspTuneError(
                f"Node {node['NodeManagerHostname']} has {', '.join(other)}. "
                "Install the same versions on every node."
            )


def card_bytes(nodes: list[Node]) -> list[int]:
    """Returns the memory of each GPU on the nodes, as far as NVIDIA's driver tells it."""

    def mebibytes() -> list[int]:
        import subprocess

        query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        return list(map(int, subprocess.check_output(query, timeout=30).split()))

    return [2**20 * card for _, cards in _answers(nodes, mebibytes) for card in cards]


def _answers(nodes: list[Node], question: Callable[[], T]) -> Iterator[tuple[Node, T]]:
    """Yields each node with its answer, and skips those that fail or have left the cluster."""
    probe = ray.remote(num_cpus=0, max_retries=0)(question)
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    asked = [probe.options(scheduling_strategy=place).remote() for place in places]
    for node, answer in zip(nodes, asked, strict=True):
        with suppress(ray.exceptions.RayError):
            yield node, ray.get(answer, timeout=60)
