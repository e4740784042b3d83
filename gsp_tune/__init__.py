"""Graph Sparse Prompting: adapt a frozen, pre-trained GNN from one label per class."""

from importlib import import_module
from typing import Any

__version__ = "0.9.0"

# Imported on first use, so that `gsp-tune --help` does not wait for PyTorch, Ray and MLflow.
_PUBLIC = {
    "sweep": "gsp_tune.api",
    "select": "gsp_tune.api",
    "retrain": "gsp_tune.api",
    "suggest": "gsp_tune.labelling_api",
    "score": "gsp_tune.labelling_api",
    "explain": "gsp_tune.labelling_api",
    "evaluate": "gsp_tune.tuning_api",
    "trainable": "gsp_tune.tuning_api",
    "fit": "gsp_tune.api",
    "load": "gsp_tune.api",
    "Average": "gsp_tune.inference.average",
    "inspect": "gsp_tune.inspecting",
    "save_encoder": "gsp_tune.models.pyg_import",
    "load_encoder": "gsp_tune.api",
    "Method": "gsp_tune.methods.base",
    "View": "gsp_tune.views.base",
    "Head": "gsp_tune.heads.base",
    "Edges": "gsp_tune.models.edges",
    "Site": "gsp_tune.models.regions",
    "L1": "gsp_tune.methods.sparsity",
    "L21": "gsp_tune.methods.sparsity",
    "AtMost": "gsp_tune.methods.sparsity",
    "SparseOptions": "gsp_tune.config.options",
    "Objective": "gsp_tune.pretrain.base",
    "Options": "gsp_tune.config.keys",
    "GspTuneError": "gsp_tune.errors",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'gsp_tune' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
