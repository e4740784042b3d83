"""What the driver asks a node before it sends it work.

The questions are nested functions, so that they travel by value to a node that lacks gsp-tune.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gsp_tune.errors import GspTuneError

# Those that run in a worker. Ray itself refuses a node with another Ray or Python.
WORKER_PACKAGES = ("gsp-tune", "torch", "numpy", "scipy", "scikit-learn", "pydantic")

Node = dict[str, Any]
T = TypeVar("T")


def check_versions(nodes: list[Node]) -> None:
    """Raises unless each has the driver's."""

    def installed() -> dict[str, str]:
        from importlib.metadata import distributions

        def release(name: str) -> str:
            found = next(iter(distributions(name=name)), None)
            return found.version.partition("+")[0] if found else "not installed"

        return {name: release(name) for name in WORKER_PACKAGES}

    for node, theirs in _answers(nodes, installed):
        ours = installed()
        if other := [f"{n} {theirs[n]} (here {ours[n]})" for n in ours if theirs[n] != ours[n]]:
            raise GspTuneError(
                f"Node {node['NodeManagerHostname']} has {', '.join(other)}. "
                "Install the same versions on every node."
            )


def card_bytes(nodes: list[Node]) -> list[int]:
    """The memory of each of their cards, as far as NVIDIA's driver tells it."""

    def mebibytes() -> list[int]:
        import subprocess

        query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        return list(map(int, subprocess.check_output(query, timeout=30).split()))

    return [2**20 * card for _, cards in _answers(nodes, mebibytes) for card in cards]


def _answers(nodes: list[Node], question: Callable[[], T]) -> Iterator[tuple[Node, T]]:
    """Of those that have one. A node may have left again."""
    probe = ray.remote(num_cpus=0, max_retries=0)(question)
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    asked = [probe.options(scheduling_strategy=place).remote() for place in places]
    for node, answer in zip(nodes, asked, strict=True):
        with suppress(ray.exceptions.RayError):
            yield node, ray.get(answer, timeout=60)
