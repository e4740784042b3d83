"""A sweep's stage before pre-training: embedding the texts that are not cached yet."""

from collections.abc import Callable, Iterator

import numpy as np

from gsp_tune.data.language.cache import Chunks, Embedder
from gsp_tune.data.language.model import LanguageModel
from gsp_tune.record.events import Listener
from gsp_tune.search.plan import Plan

# Starting Ray's workers takes about as long as a core needs for one or two chunks.
LEAST_CHUNKS_TO_SPREAD = 8


def embed_missing(plan: Plan, on_cluster: Callable[[], Embedder], display: Listener) -> None:
    """`on_cluster` may start Ray, so it is called only for many new texts."""

    def embedder(model: LanguageModel, chunks: Chunks) -> Iterator[np.ndarray]:
        is_large = len(chunks) >= LEAST_CHUNKS_TO_SPREAD
        embedded = on_cluster()(model, chunks) if is_large else map(model.embed, chunks)
        display.stage("Embedding texts", sum(map(len, chunks)))
        for vectors in embedded:
            display.texts_embedded(len(vectors))
            yield vectors

    for spec in plan.datasets():
        if plan.inputs.dataset(spec).graph.texts and (
            texts := plan.inputs.ordered(spec).graph.texts
        ):
            texts.vectors(embedder)
