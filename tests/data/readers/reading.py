"""Writing a few files, and reading them as a dataset."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from gsp_tune.data import graph
from gsp_tune.data.load import load_dataset
from gsp_tune.workspace import Workspace

FILES = ("nodes", "edges", "features", "graphs", "test")


def load(given, schema=None, task=None):
    return load_dataset(given, Workspace.from_environment(), schema, task)


def read(schema=None, **given):
    """The keywords of `FILES` are CSV files' contents, and the others are keys of the dataset."""
    shutil.rmtree("g", ignore_errors=True)
    Path("g").mkdir()
    for name in given.keys() & FILES:
        content = given.pop(name)
        Path(f"g/{name}.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return load({"data": "g", **given}, schema)


def with_columns(keys=None, schema=None, **columns):
    """A chain of nodes that have these columns."""
    nodes = pd.DataFrame(columns)
    nodes.insert(0, "id", [f"n{i}" for i in range(len(nodes))])
    edges = "".join(f"n{i},n{i + 1}\n" for i in range(len(nodes) - 1))
    return read(schema, nodes=nodes.to_csv(index=False), edges=edges, **keys or {})


def dense(dataset):
    return np.asarray(graph.dense(dataset.graph.features))


def roles(dataset):
    return {column.name: column.role for column in dataset.reading.columns}


def under_old_rules(schema):
    """As a model stores it whose schema names no rules of reading."""
    return {field: schema[field] for field in ("keys", "features")}
