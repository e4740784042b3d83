"""What a stored model can tell of single nodes or graphs. Its README says so, word for word."""

from collections.abc import Mapping
from typing import Any

from gsp_tune.wording import listed

OLD_KERNEL = (
    "An earlier release fitted its `kernel` head, which holds the features of up to 128 of the "
    "nodes or graphs in a form that can be turned back into their values."
)
PER_NODE = (
    "Its method has weights for single nodes or edges. They can tell which nodes are alike, and "
    "where there are few columns, the nodes' values."
)
FOREST = (
    "Its forest stores ranges of the features, and the classes' shares among the labelled items in "
    "each. No range has fewer than three of them."
)


def rows_held(meta: Mapping[str, Any]) -> str:
    """Says which of the data's rows a model with that `meta` holds. It is empty if none."""
    if "members" in meta:
        return " ".join(dict.fromkeys(filter(None, map(rows_held, meta["members"]))))
    if meta.get("has_node_weights"):
        return PER_NODE
    if own_classes := meta.get("may_hold_rows"):
        return f"What {listed(own_classes)} learned is stored in it, and may be rows of the data."
    is_old = meta.get("label_counts") is None
    return OLD_KERNEL if is_old and meta["config"].get("head") == "kernel" else ""


def small_groups(meta: Mapping[str, Any]) -> str:
    """Warns of a forest, which tells more of few items than weights do. It is empty if none."""
    has_forest = any(m["config"].get("head") == "forest" for m in meta.get("members", [meta]))
    return FOREST if has_forest else ""


def single_labels(meta: Mapping[str, Any]) -> str:
    """Warns of classes with one label, whose weights come from that item. It is empty if none."""
    meta = meta["members"][0] if "members" in meta else meta  # All have the same labels.
    counts = zip(meta["classes"], meta.get("label_counts") or (), strict=False)
    if not (alone := [name for name, count in counts if count == 1]):
        return ""
    return (
        f"It has a single label for {listed(alone)}. The weights of such a class come from that "
        "one item, and can tell roughly what its features are."
    )
