"""The Python API: `sweep`, `select`, `fit`, `load` and `load_encoder`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.dimensions import DATASET_KEYS
from gsp_tune.config.registry import is_plugin, own_source
from gsp_tune.config.space import Space, load_space
from gsp_tune.config.spacefile import flattened, overridden, owner_of
from gsp_tune.data.load import as_corpus, as_spec
from gsp_tune.in_process import fit_here
from gsp_tune.inference import MODEL_FILE
from gsp_tune.inference.average import load_predictor
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.inference.predictor import Predictor
from gsp_tune.models.encoder import Encoder
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.progress import showing_progress
from gsp_tune.report.results import Results
from gsp_tune.report.tables import results_frame, trials_frame
from gsp_tune.report.verdict import overall
from gsp_tune.search.plan import Plan
from gsp_tune.tracking.store import locate
from gsp_tune.training.inputs import Inputs, read_checkpoint
from gsp_tune.workspace import Workspace

if TYPE_CHECKING:
    from gsp_tune.driver import Finished

SpaceLike = str | Path | Mapping[str, Any] | None


@dataclass(frozen=True)
class SweepResult:
    """What `sweep` and `select` return. `trials` and `results` are the CSV files of those names."""

    folder: Path
    ok: bool
    """Whether every cell has a winner."""
    verdict: list[str]
    trials: pd.DataFrame
    results: pd.DataFrame
    run_id: str | None
    """The parent run in MLflow."""


def sweep(
    space: SpaceLike = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    address: str | None = None,
    fresh: bool = False,
    progress: bool = True,
    **keys: Any,
) -> SweepResult:
    """Run or resume a sweep, as `gsp-tune sweep` does.

    `space` is a bundled space's name, a YAML file or a mapping. `overrides` (dotted keys) and
    `keys` change it: `sweep("cora", {"search.trials": 10}, dataset=data)`.
    """
    workspace = Workspace.from_environment()
    checked = _space(space, {**(overrides or {}), **keys}, workspace)
    from gsp_tune.driver import run_sweep  # Here, so that `fit` and `load` import no Ray.

    with showing_progress(progress) as display:
        finished = run_sweep(checked, workspace, display, out, address, fresh)
    return _result(finished)


def select(
    folder: str | Path,
    rule: str | None = None,
    *,
    min_sparsity: float = 0,
    cell: str | None = None,
    address: str | None = None,
    progress: bool = True,
) -> SweepResult:
    """Choose a finished sweep's winner again, as `gsp-tune select` does. No trial is repeated.

    `rule` is `best`, `one-se` or `likeliest`, by default the sweep's own. Only trials with a
    sparsity of at least `min_sparsity` count. The new winner is tested and refitted.
    """
    found, workspace = SweepFolder.existing(folder), Workspace.from_environment()
    from gsp_tune.selecting import reselect

    with showing_progress(progress) as display:
        finished = reselect(found, workspace, display, rule, min_sparsity, cell, address)
    return _result(finished)


def _result(finished: "Finished") -> SweepResult:
    if finished.tracking_error:
        warnings.warn(f"MLflow is incomplete ({finished.tracking_error}).", stacklevel=3)
    results = finished.results
    frames = trials_frame(results, finished.run_ids), results_frame(results)
    path, run_id = results.folder.path, finished.parent_run_id
    return SweepResult(path, results.ok, overall(results), *frames, run_id)


def fit(
    space: SpaceLike = None, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> FittedModel:
    """Fit a model in this process, without Ray or MLflow. It takes the space as `sweep` does.

    With one value for each key it fits that configuration. Otherwise it runs the search, and
    returns the model that would predict. It seals no test set, unless the data has one of its own
    or `shots` is a number.

    >>> fit(dataset="digits", views="smoothed", head="prototypes", epochs=5).predict().shape
    (1797, 13)
    """
    workspace = Workspace.from_environment()
    checked = _space(space, {**(overrides or {}), **keys}, workspace)
    # Of the controls, only those that can predict in the winner's place have a use here.
    controls = tuple(role for role in checked.settings.controls if role in BASELINES)
    settings = checked.settings.model_copy(update={"controls": controls, "checkpoints": True})
    finder = partial(locate, workspace=workspace)
    inputs = Inputs(workspace, checked.most_shots, finder, seals=False)
    (plan := Plan.of(replace(checked, settings=settings), inputs)).check()
    readings = (inputs.dataset(spec).reading for spec in plan.datasets())
    if remarks := [line for reading in readings for line in reading.remarks] + plan.remarks():
        warnings.warn(" ".join(remarks), stacklevel=2)
    return fit_here(plan)


def load(
    source: str | Path,
    *,
    cell: str | None = None,
    role: str | None = None,
    trust_code: bool = False,
) -> Predictor:
    """The fitted model of a sweep's folder, of a saved file, or behind an MLflow URI.

    From a folder it is the winner's, or that of a control which validated better; `role` chooses.
    """
    path = locate(str(source), Workspace.from_environment())
    if (path / "data" / MODEL_FILE).exists():
        path = path / "data" / MODEL_FILE
    elif not path.is_file():
        path, _ = Results.read(SweepFolder.existing(path)).model(cell, role)
    return load_predictor(path, trust_code)


def load_encoder(source: str | Path, backbone: str | None = None) -> Encoder:
    """An encoder checkpoint, from a file or an MLflow URI. `.embed(x, edge_index)` applies it.

    A checkpoint holds no code, so one of your own `backbone` needs its `file.py:Class`.
    """
    bundle = read_checkpoint(locate(str(source), Workspace.from_environment()))
    return Encoder.from_bundle(
        bundle, dict([own_source(backbone)]) if backbone and is_plugin(backbone) else {}
    )


def _space(space: SpaceLike, overrides: Mapping[str, Any], workspace: Workspace) -> Space:
    def with_specs(keys: Mapping[str, Any]) -> dict[str, Any]:
        flat = {k: str(v) if isinstance(v, Path) else v for k, v in flattened(keys).items()}
        for name in (name for name in DATASET_KEYS if flat.get(name) is not None):
            # An object is read here, so its keys, such as dataset.label, are needed now.
            own = {key: flat.pop(key) for key in list(flat) if owner_of(key) == name}
            convert = as_spec if name == "dataset" else as_corpus
            flat[name] = convert(overridden({}, own)[name], workspace)
        return flat

    named = space if isinstance(space, str | Path) else with_specs(space or {})
    return load_space(named, with_specs(overrides))
