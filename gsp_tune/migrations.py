"""From each stored format's version to the next. They change what was read, not the file."""

from typing import Any

Content = dict[str, Any]


def _schema_1(content: Content) -> None:
    """Version 1 named every column, set or not, and knew only numbers and categories."""
    if schema := content["schema"]:
        schema["keys"] = {key: name for key, name in schema.pop("headers").items() if name != key}
        for step in schema["features"].get("columns", ()):
            step["role"] = "category" if "categories" in step else "number"


def _dataset_1(content: Content) -> None:
    _schema_1(content)
    content["reading"] = {"notes": content.pop("notes")}


def _sweep_1(content: Content) -> None:
    """Version 1 left how columns were encoded to its models: see `SweepFolder.differences`."""
    content |= {"encodings": None, "lapsed": []}


MIGRATIONS = {("dataset", 1): _dataset_1, ("model", 1): _schema_1, ("sweep", 1): _sweep_1}
