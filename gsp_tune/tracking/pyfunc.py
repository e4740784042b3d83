"""A fitted model as an MLflow model: safetensors and source code, and no pickle."""

import shutil
import zipfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gsp_tune
from gsp_tune.data.graph import Dataset
from gsp_tune.data.language.model import LanguageModel, other_folders
from gsp_tune.errors import GspTuneError
from gsp_tune.inference import MODEL_FILE
from gsp_tune.inference.request import FORM, Request, example_for, features_by_name
from gsp_tune.inference.seeds import with_seeds
from gsp_tune.inference.stored import members_of
from gsp_tune.storage import Bundle
from gsp_tune.tracking import gsp_tune_loader
from gsp_tune.tracking.paths import is_called_by_the_user, may_name_a_path
from gsp_tune.tracking.private_mlflow import is_serving, left_to_the_model

if TYPE_CHECKING:
    import pandas as pd
    from mlflow.models import ModelSignature

GRAPH_FILE, TEXT_MODEL_FOLDER = "graph.safetensors", "text_model"
TEXT_REQUIREMENTS = ("huggingface-hub", "sentence-transformers", "transformers")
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
    "tqdm",
)


class _Predictor:
    def __init__(self, path: Path) -> None:
        # Here, because whoever only saves a model has no use for PyTorch.
        from gsp_tune.inference.answers import Answers
        from gsp_tune.inference.average import load_predictor

        # To load an MLflow model is already to run the code in it.
        self.model, graph = load_predictor(path, trust_code=True), path.with_name(GRAPH_FILE)
        if (folder := path.with_name(TEXT_MODEL_FOLDER)).is_dir():
            text_model = LanguageModel.of_schema(self.model.form.schema)
            assert text_model
            other_folders[text_model.revision] = folder
        held = Dataset.from_bundle(Bundle.read(graph, "dataset")) if graph.exists() else None
        self._answers = Answers(self.model, held)
        if is_serving():
            self._answers.prepare()

    def predict(self, model_input: Any, params: Any = None) -> "pd.DataFrame":
        """`model_input` is a request; or, in Python alone, anything that names a dataset."""
        from mlflow.exceptions import MlflowException

        is_dataset = not is_serving() and not Request.is_meant_by(model_input)
        if is_dataset and may_name_a_path(model_input) and not is_called_by_the_user():
            raise MlflowException.invalid_parameter_value(
                f"{FORM} Python code in an installed package names data with a pathlib.Path."
            )
        if is_dataset:
            return self.model.predict(model_input)
        try:
            return self._answers.to(Request.of(model_input))
        except GspTuneError as error:
            if is_serving():  # Of any other error, the server tells the client only the type.
                raise MlflowException.invalid_parameter_value(str(error)) from error
            raise


def _load_pyfunc(data_path: str) -> _Predictor:
    """Also the entry point that the first release's models name."""
    return _Predictor(Path(data_path))


def save_model(
    fitted: Path, data: Dataset | None, scratch: Path, run_id: str, model_id: str, to_register: bool
) -> Path:
    """With the graph of `data`, if there is one, and of its labels those that the model spreads.

    The package travels inside the model, so that it loads where gsp-tune is not installed. So
    does a text model from a folder, if the model is one `to_register`.
    """
    import mlflow.pyfunc

    # The members of an average read data alike, and those that spread labels spread the same.
    members = members_of(Bundle.read(fitted, "model"))
    model = next((each for each in members if each.meta["config"].get("spreading")), members[0])
    meta, saved = model.meta, scratch / "model"
    described = (meta["task"], meta["schema"], meta["n_features"])
    text_model = LanguageModel.of_schema(meta["schema"])
    needed = (*REQUIREMENTS, *(TEXT_REQUIREMENTS if text_model else ()))
    mlflow.pyfunc.save_model(
        saved,
        loader_module=Path(gsp_tune_loader.__file__).stem,
        data_path=shutil.copyfile(fitted, scratch / MODEL_FILE),
        code_paths=[gsp_tune_loader.__file__, _archived(scratch / gsp_tune_loader.ARCHIVE)],
        mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
        signature=_signature(meta["task"], meta["schema"], meta["classes"]),
        input_example=example_for(*described),
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needed],
    )
    if data:
        held, texts = with_seeds(data, meta, model.arrays), data.graph.texts
        graph = replace(held.graph, texts=texts and texts.without_strings())
        replace(held, graph=graph).bundle().write(saved / "data" / GRAPH_FILE)
    if to_register and text_model and text_model.is_in_a_folder:
        text_model.copy_to(saved / "data" / TEXT_MODEL_FOLDER)
    return saved


def _archived(target: Path) -> str:
    package = Path(gsp_tune.__file__).parent
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(package.rglob("*")):
            if "__pycache__" not in path.parts[-2:]:
                archive.write(path, path.relative_to(package.parent))
    return str(target)


def _signature(task: str, schema: dict[str, Any] | None, classes: list[str]) -> "ModelSignature":
    """A `Request`, and the table that answers it."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Map, Object, Property, Schema

    text = DataType.string
    features = Map(AnyType()) if features_by_name(schema) else Array(DataType.double)
    node = [Property("id", text), Property("features", features, required=False)]
    if task == "graph":
        node.append(Property("graph", text))
    weight = Property("weight", DataType.double, required=False)
    edge = Object([Property("source", text), Property("target", text), weight])
    inputs: dict[str, Any] = {"ids": Array(text), "nodes": Array(Object(node))}
    inputs |= {"edges": Array(edge), "alone": DataType.boolean}
    outputs: list[Any] = [ColSpec(text, "id"), ColSpec(text, "label")]
    outputs += [ColSpec(DataType.float, f"score_{name}") for name in classes]
    outputs.append(ColSpec(DataType.float, "confidence"))
    outputs += [ColSpec(text, name, required=False) for name in ("known_label", "note")]
    takes = Schema([ColSpec(kind, name, required=False) for name, kind in inputs.items()])
    return left_to_the_model(ModelSignature(takes, Schema(outputs)))
