"""A graph of short titles, and a stand-in for a text model that knows their topics."""

import zlib

import numpy as np
import pandas as pd
import torch

from tests.helpers import node_dataset, tables_of

TOPICS = ["animals", "cooking", "sport"]
WIDTH = 16


class TopicNetwork:
    """To it, words that start with the same three letters mean much the same."""

    device = torch.device("cpu")

    def __init__(self):
        self.seen, self.noise = [], 0.0

    def to(self, device):
        return self

    def encode(self, texts, **options):
        self.seen += texts
        rows = np.array([sum(map(self._of_word, text.split() or ["-"])) for text in texts])
        rows += self.noise * np.random.default_rng(0).normal(size=rows.shape)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def _of_word(self, word):
        stem, whole = (
            np.random.default_rng(zlib.crc32(part.encode())) for part in (word[:3], word)
        )
        return stem.normal(size=WIDTH) + 0.7 * whole.normal(size=WIDTH)


def titled(labels_per_class=2, n=90, seed=0):
    """Tables whose words recur only by chance, and whose edges say nothing. Also the truth."""
    rng, truth = np.random.default_rng(seed), np.array(TOPICS)[np.arange(n) % 3]

    def word(start):
        return start + "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 5))

    fillers = [word("") for _ in range(12)]
    titles = [f"{word(topic[:3])} {word(topic[:3])} {rng.choice(fillers)}" for topic in truth]
    ids = tables_of(node_dataset(n))["nodes"]["id"]
    labels = np.where(np.arange(n) < 3 * labels_per_class, truth, "")
    edges = pd.DataFrame({end: rng.choice(ids, n // 3) for end in ("source", "target")})
    return {
        "nodes": pd.DataFrame({"id": ids, "title": titles, "label": labels}),
        "edges": edges,
    }, truth
