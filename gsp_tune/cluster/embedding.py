"""Embeds many texts on a Ray cluster, with one copy of the text model for each worker."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError
from ray.util import ActorPool

from gsp_tune.cluster.connection import Cluster
from gsp_tune.data.language.cache import Chunks
from gsp_tune.data.language.model import LanguageModel, network_of, vectors_from
from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.models.runtime import card_failure, computing

RETRIES = 3


class _Worker:
    def __init__(self, network: Any, threads: int) -> None:
        has_card = ray.get_gpu_ids() and not card_failure()
        self._network, self._threads = network.to("cuda" if has_card else "cpu"), threads

    def embed(self, texts: list[str]) -> np.ndarray:
        with computing(self._threads):
            return vectors_from(self._network, texts)


def embedded_on(cluster: Cluster, model: LanguageModel, chunks: Chunks) -> Iterator[np.ndarray]:
    """Yields each chunk's vectors, in order.

    The model goes through Ray's object store, so a worker needs no network and no shared disk.
    """
    network, resources = ray.put(network_of(model, "cpu")), cluster.resources
    needs: dict[str, Any] = {"num_cpus": resources.cpus, "num_gpus": cluster.gpus}
    remote: Any = ray.remote(**needs, max_restarts=RETRIES, max_task_retries=RETRIES)(_Worker)
    count = min(cluster.slots, len(chunks))
    workers = [remote.remote(network, resources.threads) for _ in range(count)]
    pool: Any = ActorPool(workers)
    try:
        yield from pool.map(lambda worker, texts: worker.embed.remote(texts), list(chunks))
    except RayError as error:
        raise GspTuneError(
            f"A worker could not embed the texts ({one_line(error, 300)}). Every node needs the "
            "extra gsp-tune[text]. What was embedded is kept."
        ) from error
    finally:
        for worker in workers:
            ray.kill(worker)
