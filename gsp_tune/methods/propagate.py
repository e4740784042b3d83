"""A baseline with no encoder and no gradient: prototypes of smoothed features. Transductive."""

from gsp_tune.methods.base import Method

_ALWAYS = {"features": "rarity", "undirected": True, "adapter": "svd", "readout": None, "epochs": 0}
_ALWAYS |= {"head": "prototypes", "components": 100, "whitening": 0.0, "pooling": "mean"}
_VIEWS = [("propagated", 2), ("propagated", 10), ("propagated", 0), ("size", None)]


class Propagate(Method):
    """No encoder and no training: nearest class prototype on smoothed features."""

    presets = tuple(
        _ALWAYS | {"views": v, "hops": k, "refinements": r} for v, k in _VIEWS for r in (0, 10)
    )
    pretrained = False
    has_prompt = False
    stackable = True
