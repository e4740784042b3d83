"""`gsp_tune.inspect`. It is apart from `api` so that reading tables does not import PyTorch."""

from typing import Any

from gsp_tune.config.spacefile import overridden
from gsp_tune.data.inspection import Inspection
from gsp_tune.data.load import as_meant, load_dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.workspace import Workspace


def inspect(dataset: Any, **keys: Any) -> Inspection:
    """Show what a sweep would read from a dataset, or raise the error that would stop it.

    Args:
        dataset: A benchmark's name, a folder or file, a mapping of files or DataFrames, a networkx
            graph, or PyG data.
        **keys: How to read it, such as `label="club"` or `ignore=["name"]`.

    Returns:
        The sizes, the labels, the split, and how each column is read. Print it, use its
        attributes, or take `as_dict()`.

    >>> digits = gsp_tune.inspect("digits")
    >>> digits.nodes, digits.features, len(digits.labels)
    (1797, 64, 10)
    """
    entries = {f"dataset.{key}": value for key, value in keys.items()}
    given = overridden({"dataset": dataset}, entries)["dataset"]
    read = load_dataset(as_meant(given), Workspace.from_environment())
    if read.reading.objection:
        raise GspTuneError(read.reading.objection)
    return Inspection.of(read)
