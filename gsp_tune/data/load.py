"""Loading the dataset that a space or a caller names under `dataset`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.datasets import (
    NO_WEIGHT,
    DatasetKeys,
    benchmark_meant,
    dataset_name,
    sources_in,
)
from gsp_tune.config.trial import DatasetSpec
from gsp_tune.data.benchmarks import load_benchmark
from gsp_tune.data.graph import Dataset
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.formats import from_frame
from gsp_tune.data.readers.label_files import with_label_files
from gsp_tune.data.readers.labels import with_labels_spelling
from gsp_tune.data.readers.sources import read_users_data
from gsp_tune.data.weight_unit import unit_of
from gsp_tune.errors import GspTuneError
from gsp_tune.storage import Bundle, digest, write_file
from gsp_tune.workspace import Workspace


def load_dataset(
    given: Any,
    workspace: Workspace,
    schema: dict[str, Any] | None = None,
    task: str | None = None,
    weighted: bool | None = None,
    with_table: bool = False,
) -> Dataset:
    """Loads a benchmark's name, a path, a mapping of `DatasetKeys`, or graph objects.

    `schema` and `task` are a fitted model's, whose encoding of the columns is then used again.
    `weighted` is whether it was fitted with edge weights: if not, none are read. `with_table` keeps
    the items' own columns, where they came from a table.
    """
    # A space or a model stores a benchmark by its exact name, and a folder by its whole path, so
    # the exact name is the benchmark in any working directory.
    benchmark = benchmark_named(given)
    if benchmark and (given == benchmark.name or benchmark_meant(given)):
        return load_benchmark(benchmark, workspace)
    keys = DatasetKeys.of(given if isinstance(given, dict) else {"data": given})
    if isinstance(keys.data, str | Path) and str(keys.data).endswith(".safetensors"):
        keys.allow_only((), "data that has been read already")
        saved = Dataset.from_bundle(Bundle.read(Path(keys.data), "dataset"))
        return _with_classes(with_label_files(saved, keys, ForModel(schema, task)), keys)
    name = "data" if _in_memory(given) else dataset_name(given)
    dataset = read_users_data(name, keys, ForModel(schema, task, weighted), with_table)
    if weighted and not dataset.graph.weighted and keys.weight != NO_WEIGHT:
        raise GspTuneError(
            f"The model was fitted with edge weights, and {name} has none. Name them with "
            "dataset.weight, or give every edge the model's mean weight: dataset.weight=none."
        )
    return _with_classes(dataset, keys)


def _with_classes(dataset: Dataset, keys: DatasetKeys) -> Dataset:
    if not keys.classes:
        return dataset
    named = with_labels_spelling(keys.classes, dataset.classes, dataset.reading)
    return replace(dataset, named_classes=named)


def as_meant(given: Any) -> Any:
    """What a caller typed; but a whole path, if it names both a benchmark and a folder of data."""
    if benchmark_named(given) and not benchmark_meant(given):
        return str(Path(given).resolve())
    return given


def load_as_fitted(spec: DatasetSpec, model: Bundle, workspace: Workspace) -> Dataset:
    """Loads a dataset as it was read for a stored model, under that model's rules of reading."""
    weighted = unit_of(model.arrays) is not None
    return load_dataset(spec, workspace, model.meta["schema"], model.meta["task"], weighted)


def as_spec(dataset: Any, workspace: Workspace) -> Any:
    """What the Python API was given, as a space would name it.

    Objects in memory are saved in the workspace, so that their sweeps resume like any other.
    """
    if not _in_memory(dataset):
        return dataset if isinstance(dataset, dict) else str(dataset)
    converted = load_dataset(dataset, workspace)
    folds = [converted.folds.fingerprint] if converted.folds else []
    key = digest(converted.fingerprint, converted.encoding, *folds)
    converted.bundle().write(path := workspace.downloads / "given" / f"data-{key}.safetensors")
    return str(path)


def as_file_of_labels(labels: str | Path | pd.DataFrame, workspace: Workspace) -> str:
    """A file's path. A DataFrame is saved in the workspace, where its model can read it again."""
    if not isinstance(labels, pd.DataFrame):
        return str(labels)
    table = from_frame("the labels", labels, "labels")
    text = pd.DataFrame([cells.tolist() for cells in table.cells], table.headers).T.to_csv(
        index=False
    )
    write_file(path := workspace.downloads / "given" / f"labels-{digest(text)}.csv", text)
    return str(path)


def where_it_is_now(spec: DatasetSpec, workspace: Workspace) -> DatasetSpec:
    """The spec, with the new path of a file that `as_spec` saved if its workspace has moved.

    Such a file is named by its content, so one of the same name is the same data.
    """
    if isinstance(spec, str) and missing_file(spec):
        moved = workspace.downloads / "given" / Path(spec).name
        return str(moved) if moved.exists() else spec
    return spec


def as_corpus(given: Any, workspace: Workspace) -> Any:
    """`as_spec` for `pretrain.dataset`. A list of only graph objects is one set of graphs."""
    if isinstance(given, list) and any(isinstance(source, str | Path | dict) for source in given):
        return [as_spec(source, workspace) for source in given]
    return as_spec(given, workspace)


def missing_file(spec: DatasetSpec) -> str | None:
    """A path that the spec names and that does not exist."""
    paths = sources_in(spec) if isinstance(spec, dict) else [spec]
    gone = (path for path in paths if path and not Path(path).exists())
    return None if benchmark_named(spec) else next(gone, None)


def _in_memory(given: Any) -> bool:
    sources = sources_in(given) if isinstance(given, dict) else [given]
    return not all(isinstance(source, str | Path | None) for source in sources)
