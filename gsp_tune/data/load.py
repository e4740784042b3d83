"""From what a space says under `dataset` to a dataset."""

from pathlib import Path
from typing import Any

import pandas as pd

from gsp_tune.config import DatasetSpec
from gsp_tune.data.benchmarks import load_benchmark
from gsp_tune.data.catalog import benchmark_named
from gsp_tune.data.files import read_files
from gsp_tune.data.graph import Dataset
from gsp_tune.data.pyg import from_pyg
from gsp_tune.storage import Bundle
from gsp_tune.workspace import Workspace


def load_dataset(
    spec: DatasetSpec, workspace: Workspace, schema: dict[str, Any] | None = None
) -> Dataset:
    """`schema` encodes the columns of a user's files as those of an earlier dataset were."""
    if benchmark := benchmark_named(spec):
        return load_benchmark(benchmark, workspace)
    if isinstance(spec, str) and spec.endswith(".safetensors"):
        return Dataset.from_bundle(Bundle.read(Path(spec), "dataset"))
    return read_files(spec, schema)


def as_dataset(given: Any, workspace: Workspace, schema: dict[str, Any] | None = None) -> Dataset:
    """From anything that the Python API takes for a dataset."""
    if isinstance(given, str | Path | dict):
        return load_dataset(str(given) if isinstance(given, Path) else given, workspace, schema)
    return from_pyg(given)


def as_spec(dataset: Any, workspace: Workspace) -> Any:
    """What the Python API was given, as a space would name it.

    Objects in memory are saved in the workspace, so that their sweeps resume like any other.
    """
    if isinstance(dataset, str | Path):
        return str(dataset)
    if isinstance(dataset, dict) and not any(isinstance(v, pd.DataFrame) for v in dataset.values()):
        return {key: str(v) if isinstance(v, Path) else v for key, v in dataset.items()}
    converted = as_dataset(dataset, workspace)
    path = workspace.downloads / "given" / f"data-{converted.fingerprint}.safetensors"
    converted.bundle().write(path)
    return str(path)
