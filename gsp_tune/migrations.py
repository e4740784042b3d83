"""From each version of a bundle to the next. They change what was read, not the file.

From version 5 a model may be an average, whose `members` each have the meta of a model.
"""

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


def _model_4(meta: Meta, arrays: Arrays) -> None:
    """Version 4 stored temperatures, the sealed mask and a baseline's choice as weights."""
    _move_head(arrays, "learned.")
    for name in ("temperature", "unseeded_temperature"):
        if f"learned.{name}" in arrays:
            meta[name] = arrays.pop(f"learned.{name}").item()
    if "learned.sealed" in arrays:
        arrays["sealed"] = arrays.pop("learned.sealed")
    if "learned.preset" in arrays:
        meta["candidate"] = _preset_keys(
            meta["config"]["method"], arrays.pop("learned.preset").item()
        )


def _model_5(meta: Meta, arrays: Arrays) -> None:
    """Version 5 did not calibrate or assess an average."""
    if "members" in meta:
        meta |= {"temperature": 1.0, "assessment": None}
        arrays["tilt"] = np.zeros(len(meta["members"][0]["classes"]), np.float32)


def _preset_keys(method: str, preset: int) -> Meta:
    """What a baseline's numbered presets were. Today's candidates are free to differ from them."""
    keys: Meta = {"method": "no-prompt", "epochs": 0}
    if method == "logistic":
        views = ("smoothed", "raw", "raw+neighbours+structure")[preset]
        return keys | {"features": "standardised", "head": "logistic", "views": views, "hops": 2}
    keys |= {"features": "rarity", "head": "prototypes", "components": 100}
    keys |= {"views": "size" if preset >= 6 else "propagated", "hops": (2, 10, 0, 0)[preset // 2]}
    return keys | {"refinements": 10 if preset % 2 else 0}


def _fit_1(meta: Meta, arrays: Arrays) -> None:
    """Version 1 did as version 4 of a model did."""
    _move_head(arrays, "weights.")
    renamed = {f"weights.{name}": name for name in ("temperature", "unseeded_temperature")}
    _rename(arrays, renamed | {"weights.preset": "candidate", "preset_scores": "candidate_scores"})


def _evaluation_4(meta: Meta, arrays: Arrays) -> None:
    for split in {name.partition(".")[0] for name in arrays if name.startswith("split")}:
        _move_head(arrays, f"{split}.")


def _move_head(arrays: Arrays, prefix: str) -> None:
    """The head on the views used to be part of the method, and no view had weights of its own."""
    if f"{prefix}views.centre" in arrays:
        moved = {"method.head": "head.weight", "method.head_bias": "head.bias"}
        moved["views.offset"] = "views.views.0.mean"
        _rename(arrays, {prefix + old: prefix + new for old, new in moved.items()})


def _rename(arrays: Arrays, new_names: dict[str, str]) -> None:
    for old_name in arrays.keys() & new_names.keys():
        arrays[new_names[old_name]] = arrays.pop(old_name)


MIGRATIONS = {
    ("dataset", 1): _dataset_1,
    ("model", 1): _model_1,
    ("model", 3): _model_3,
    ("model", 4): _model_4,
    ("model", 5): _model_5,
    ("fit", 1): _fit_1,
    ("evaluation", 4): _evaluation_4,
}
