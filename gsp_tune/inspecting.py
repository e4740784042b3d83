"""`gsp_tune.inspect`. Apart from `api`, so that reading tables waits for no PyTorch."""

from typing import Any

from gsp_tune.config.spacefile import overridden
from gsp_tune.data.inspection import Inspection
from gsp_tune.data.load import as_meant, load_dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.workspace import Workspace


def inspect(dataset: Any, **keys: Any) -> Inspection:
    """What a sweep would read from `dataset`; it raises what would stop a sweep from reading it.

    `keys` are those of a dataset's mapping, such as `label="club"`.

    >>> inspect("digits").nodes
    1797
    """
    entries = {f"dataset.{key}": value for key, value in keys.items()}
    given = overridden({"dataset": dataset}, entries)["dataset"]
    read = load_dataset(as_meant(given), Workspace.from_environment())
    if read.reading.objection:
        raise GspTuneError(read.reading.objection)
    return Inspection.of(read)
