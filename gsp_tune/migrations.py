"""From each version of a bundle to the next. They change what was read, not the file."""

from typing import Any

import numpy as np

Meta = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _schema_1(meta: Meta) -> None:
    """Version 1 named every column, set or not, and knew only numbers and categories."""
    if schema := meta["schema"]:
        schema["keys"] = {key: name for key, name in schema.pop("headers").items() if name != key}
        for step in schema["features"].get("columns", ()):
            step["role"] = "category" if "categories" in step else "number"


def _dataset_1(meta: Meta, arrays: Arrays) -> None:
    _schema_1(meta)
    meta["reading"] = {"notes": meta.pop("notes")}


def _model_1(meta: Meta, arrays: Arrays) -> None:
    """Version 1 gave `propagate` arrays of its own, with count columns before the others."""
    _schema_1(meta)
    if meta["config"]["method"] != "propagate":
        return
    old = {name.removeprefix("learned."): arrays.pop(name) for name in list(arrays)}
    hops, refinements = old["choice"]
    meta["scaling"] = "rarity"
    arrays |= {name: old[name] for name in ("counts", "idf", "mean", "scale")} | {
        "projection": old["axes"][np.argsort(np.argsort(~old["counts"], kind="stable"))],
        "learned.preset": np.array(2 * (2, 10, 0, -1).index(hops) + bool(refinements)),
        "learned.views.offset": old["centre"].astype(np.float32),
        "learned.views.centre": old["view_mean"].astype(np.float32),
        "learned.views.axes": np.diag(old["view_scale"]).astype(np.float32),
        "learned.method.head": old["prototypes"].T.astype(np.float32),
    }


def _model_3(meta: Meta, arrays: Arrays) -> None:
    """Version 3 did not say which methods have weights for single nodes. Only its code can tell
    for a user's own, and that must not run here."""
    own_code = "".join(meta["sources"].values())
    meta["has_node_weights"] = meta["config"]["method"] == "uniprompt" or "see_graph" in own_code


MIGRATIONS = {("dataset", 1): _dataset_1, ("model", 1): _model_1, ("model", 3): _model_3}
