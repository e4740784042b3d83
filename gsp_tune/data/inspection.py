"""What was read from a dataset, for a person to check before trusting a result."""

from dataclasses import asdict, dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from gsp_tune.data.graph import PARTS, TEST, UNLABELLED, Dataset
from gsp_tune.data.readers.column_encoders import ENCODERS
from gsp_tune.data.reading_log import Column
from gsp_tune.data.weight_unit import fit_unit, unit_of
from gsp_tune.wording import counted, listed

MOST_CLASSES_IN_BRIEF = 8


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `gsp_tune.inspect` returns. Print it, or take `as_dict()` for JSON."""

    name: str
    task: str
    """`node` or `graph`: what has the labels."""
    nodes: int
    edges: int
    isolated_nodes: int
    graphs: int | None
    edge_ends: list[str]
    """The columns of source and target, or the one array of both."""
    features: int
    columns: list[Column]
    labels: dict[str, int]
    """How many labels each class has."""
    unlabelled: int
    split: dict[str, int] | None
    """The labels in each part, where the data has a split of its own."""
    folds: int
    """How many splits of its own it has, for `fold` to choose from."""
    edge_homophily: float | None
    """Of the edges between labelled nodes outside a given test set, the share within a class."""
    weighted_homophily: float | None
    """The same share of their weight, where edges have weights."""
    mean_weight: float | None
    """The mean of the edge weights, by which they are all divided."""
    notes: list[str]

    @classmethod
    def of(cls, dataset: Dataset) -> "Inspection":
        """Inspects a dataset that has been read."""
        graph, reading = dataset.graph, dataset.reading
        labels, parts = dataset.labels, dataset.parts
        known, edges = labels != UNLABELLED, graph.adjacency.tocoo()
        apart = edges.row != edges.col
        linked = np.zeros(graph.n_nodes, bool)
        linked[edges.row[apart]] = linked[edges.col[apart]] = True
        homophily = by_weight = split = None
        if parts is not None:
            split = {name: int((known & (parts == i)).sum()) for i, name in enumerate(PARTS)}
        if graph.task == "node":
            visible = known if parts is None else known & (parts != TEST)
            if (both := apart & visible[edges.row] & visible[edges.col]).any():
                alike = labels[edges.row[both]] == labels[edges.col[both]]
                homophily = float(alike.mean())
                if graph.weighted:
                    by_weight = float(np.average(alike, weights=edges.data[both]))
        sizes = np.bincount(labels[known], minlength=len(dataset.classes)).tolist()
        return cls(
            name=dataset.name,
            task=graph.task,
            nodes=graph.n_nodes,
            edges=int(edges.data.sum(dtype=np.int64)) if reading.edges is None else reading.edges,
            isolated_nodes=int((~linked).sum()),
            graphs=None if graph.task == "node" else graph.n_items,
            edge_ends=reading.named("source", "target", "edges"),
            features=graph.n_features,
            columns=reading.columns,
            labels=dict(zip(dataset.classes, sizes, strict=True)),
            unlabelled=int((~known).sum()),
            split=split,
            folds=dataset.n_folds,
            edge_homophily=homophily,
            weighted_homophily=by_weight,
            mean_weight=unit_of(fit_unit(graph.adjacency)),
            notes=[*reading.remarks, *filter(None, [reading.advice])],
        )

    def as_dict(self) -> dict[str, Any]:
        """The same facts as plain values, for JSON."""
        return asdict(self) | {"columns": [column._asdict() for column in self.columns]}

    def brief(self) -> list[str]:
        """The few lines that a sweep and `predict` print first."""
        graphs = f"{counted(self.graphs, 'graph')}, " if self.graphs else ""
        ends = f" ({' → '.join(self.edge_ends)})" if len(self.edge_ends) == 2 else ""
        classes = ", ".join(f"{name[:30]} {count:,}" for name, count in self.labels.items())
        if len(self.labels) > MOST_CLASSES_IN_BRIEF:
            classes = f"{sum(self.labels.values()):,} in {len(self.labels)} classes"
        lines = [
            f"{self.name}: {graphs}{counted(self.nodes, 'node')} ({self.isolated_nodes:,} isolated)"
            f", {counted(self.edges, 'edge')}{ends}, {counted(self.features, 'feature')}. "
            f"Labels: {classes or 'none (see dataset.label)'}; {self.unlabelled:,} unlabelled."
        ]
        kinds = [f"{role} {listed(names)}" for role in ENCODERS if (names := self._named(role))]
        if kinds:
            lines.append(f"Features: {'; '.join(kinds)}.")
        if self.mean_weight is not None:
            source = listed(self._named("weight"))
            lines.append(f"Edge weights, from {source}: their mean is {self.mean_weight:.3g}.")
        if self.split:
            sizes = ", ".join(f"{count:,} {part}" for part, count in self.split.items())
            source = listed(self._named("split"))
            lines.append(f"Split, from {source}: {sizes}.")
        return lines + self.notes

    def _named(self, role: str) -> list[str]:
        return [column.name for column in self.columns if column.role == role]

    def __repr__(self) -> str:
        lines = self._sentences()
        for rows in self._tables():
            lines += ["", *_aligned(rows)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        parts = [f"<p>{escape(line)}</p>" for line in self._sentences()]
        for headers, *rows in self._tables():
            parts.append(pd.DataFrame(rows, columns=headers).to_html(index=False, escape=True))
        return "\n".join(parts)

    def _sentences(self) -> list[str]:
        lines = self.brief()
        if not self.split and self.folds:
            public = counted(self.folds, "public split")
            lines.append(f"It has {public}. Unless fold is set, a sweep draws its own.")
        elif not self.split:
            lines.append("There is no split, so a sweep draws its own.")
        if self.edge_homophily is not None:
            share = self.weighted_homophily
            by_weight = "" if share is None else f" ({share:.2f} by weight)"
            lines.append(
                f"Edge homophily: {self.edge_homophily:.2f} of the edges between labelled nodes "
                f"join nodes of the same class{by_weight}."
            )
        return lines

    def _tables(self) -> list[list[Any]]:
        """The tables of classes and of columns, each with its headers as the first row."""
        tables: list[list[Any]] = []
        if len(self.labels) > MOST_CLASSES_IN_BRIEF:
            tables.append([("Class", "Labels"), *self.labels.items()])
        if self.columns:
            tables.append([("Table", "Column", "Read as", "Why"), *self.columns])
        return tables


def _aligned(rows: list[Any]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
