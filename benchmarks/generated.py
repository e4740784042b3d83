"""Random graphs of any size, with classes that show in their features and their edges."""

from pathlib import Path

import numpy as np
import pandas as pd

from gsp_tune.data.graph import Dataset, Graph, adjacency_of


def planted(n_nodes: int, n_edges: int, n_features: int, n_classes: int) -> Dataset:
    rng = np.random.default_rng(0)
    labels = np.arange(n_nodes) % n_classes
    sources, targets = rng.integers(n_nodes, size=(2, n_edges))
    alike = rng.random(n_edges) < 0.7
    targets[alike] = (targets - targets % n_classes + labels[sources])[alike] % n_nodes
    x = rng.normal(size=(n_classes, n_features))[labels] + 3 * rng.normal(
        size=(n_nodes, n_features)
    )
    graph = Graph(x.astype(np.float32), adjacency_of(sources, targets, n_nodes))
    return Dataset("planted", graph, labels, [f"c{i}" for i in range(n_classes)])


def write_files(dataset: Dataset, folder: Path, n_labels: int) -> None:
    folder.mkdir(parents=True)
    ids = "n" + pd.Series(range(dataset.graph.n_nodes)).astype(str)
    labels = pd.Series(np.array(dataset.classes)[dataset.labels[:n_labels]])
    nodes = (
        pd.DataFrame(dataset.graph.features.round(3)).add_prefix("x").assign(id=ids, label=labels)
    )
    nodes.to_csv(folder / "nodes.csv", index=False)
    targets, sources = dataset.graph.adjacency.nonzero()
    edges = pd.DataFrame({"source": ids.array[sources], "target": ids.array[targets]})
    edges.to_csv(folder / "edges.csv", index=False)
