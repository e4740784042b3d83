"""A fitted model as an MLflow model: safetensors and source code, and no pickle."""

import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import gsp_tune
from gsp_tune.inference.fitted import MODEL_FILE, FittedModel

REQUIREMENTS = (
    "filelock",
    "networkx",
    "numpy",
    "openpyxl",
    "pandas",
    "pyarrow",
    "pydantic",
    "safetensors",
    "scikit-learn",
    "scipy",
    "threadpoolctl",
    "torch",
    "torch_geometric",
)


class _Predictor:
    def __init__(self, model: FittedModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """`model_input` is a dataset: a folder, a mapping of files or DataFrames, or PyG data."""
        return self.model.predict(model_input)


def _load_pyfunc(data_path: str) -> _Predictor:
    """MLflow's entry point. To load an MLflow model is already to run the code in it."""
    return _Predictor(FittedModel.read(Path(data_path), trust_code=True))


def save_model(fitted: Path, scratch: Path) -> Path:
    """The package travels inside the model, so that it loads where gsp-tune is not installed."""
    import mlflow.pyfunc

    mlflow.pyfunc.save_model(
        scratch / "model",
        loader_module=__name__,
        data_path=shutil.copyfile(fitted, scratch / MODEL_FILE),
        code_paths=[str(Path(gsp_tune.__file__).parent)],
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
    )
    return scratch / "model"
