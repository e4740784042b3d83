"""The Python API: `sweep`, `select`, `retrain`, `fit`, `load` and `load_encoder`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.registry import is_plugin, own_source
from gsp_tune.config.space import load_space
from gsp_tune.data.load import as_file_of_labels
from gsp_tune.given_keys import SpaceLike, as_stored, with_specs
from gsp_tune.in_process import fit_here
from gsp_tune.inference.predictor import Predictor
from gsp_tune.inference.pretrained import PretrainedEncoder
from gsp_tune.opened import Opened
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.formats import TextTable
from gsp_tune.report.progress import showing_progress
from gsp_tune.report.results import Results
from gsp_tune.report.tables import results_frame, trials_frame
from gsp_tune.report.text_tables import summary_table
from gsp_tune.report.verdict import overall
from gsp_tune.search.plan import Plan
from gsp_tune.tracking.store import locate
from gsp_tune.training.inputs import Inputs, read_checkpoint
from gsp_tune.wording import counted
from gsp_tune.workspace import Workspace

if TYPE_CHECKING:
    from gsp_tune.driver import Finished


@dataclass(frozen=True, repr=False)
class SweepResult:
    """What `sweep`, `select` and `retrain` return. Printed, it gives the verdict."""

    folder: Path
    """The sweep's folder, which holds `report.html` and the fitted models."""
    ok: bool
    """Whether every cell has a winner."""
    verdict: list[str]
    """The sweep's findings in at most eight lines, and then any failures and warnings."""
    trials: pd.DataFrame
    """A row for each trial, as in `trials.csv`."""
    results: pd.DataFrame
    """A row for each winner, ensemble and control, as in `results.csv`."""
    run_id: str | None
    """The id of the sweep's run in MLflow."""
    _summary: TextTable | None

    @classmethod
    def of(
        cls, results: Results, run_ids: Mapping[tuple[str, int], str], run_id: str | None
    ) -> "SweepResult":
        """Summarises a sweep's record. `run_ids` are the MLflow runs of its trials."""
        summary = summary_table(results)
        frames = trials_frame(results, run_ids), results_frame(results)
        return cls(results.folder.path, results.ok, overall(results), *frames, run_id, summary)

    def __repr__(self) -> str:
        return "\n".join([self._heading(), *self.verdict])

    def _repr_html_(self) -> str:
        findings = "".join(f"<li>{escape(line)}</li>" for line in self.verdict)
        table = self._summary.html() if self._summary else ""
        return f"<p>{escape(self._heading())}</p><ul>{findings}</ul>{table}"

    def _heading(self) -> str:
        return f"A sweep of {counted(len(self.trials), 'trial')}, in {self.folder}"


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
    """Run or resume a search on Ray Tune and record it in MLflow, as `gsp-tune sweep` does.

    Args:
        space: The search space: a bundled one's name, a YAML file, or a mapping of keys.
        overrides: Keys that replace the space's. They may be dotted, as in `search.trials`.
        out: The sweep's folder. By default it is in the workspace, and named after the space.
        address: The Ray cluster to join, as `HOST:PORT` or `auto`. By default it is the Ray that
            this process has initialised, or else `RAY_ADDRESS`, or else a private local one.
        fresh: Whether to start another sweep instead of resuming an existing one.
        progress: Whether to show progress on standard error.
        **keys: More overrides, as keyword arguments, such as `dataset="Cora"`.

    Returns:
        The verdict, the sweep's folder, and its trials and results as DataFrames.

    >>> result = gsp_tune.sweep("quickstart", {"search.trials": 4}, out="four")  # doctest: +SKIP
    >>> len(result.trials), result.ok  # doctest: +SKIP
    (4, True)
    """
    workspace = Workspace.from_environment()
    checked = load_space(*as_stored(space, {**(overrides or {}), **keys}, workspace))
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
    """Choose a finished sweep's winner again, as `gsp-tune select` does.

    No trial is repeated. The new winner is tested and refitted, and the report and MLflow follow.

    Args:
        folder: The sweep's folder.
        rule: `best` takes the best trial on validation, `one-se` the sparsest within one standard
            error of it, and `likeliest` the least log loss among those close to it. The default is
            the sweep's own `search.select`.
        min_sparsity: Only trials whose prompt is at least this sparse count. It is from 0 to 1.
        cell: The one cell to choose in, by its name or a part of it. The default is all cells.
        address: The Ray cluster to join, as for `sweep`.
        progress: Whether to show progress on standard error.

    Returns:
        What `sweep` returns, for the new winner.

    >>> swept = gsp_tune.sweep("quickstart", out="path")  # doctest: +SKIP
    >>> sparse = gsp_tune.select(swept.folder, min_sparsity=0.8)  # doctest: +SKIP
    >>> print(sparse.results.set_index("role").sparsity["winner"] >= 0.8)  # doctest: +SKIP
    True
    """
    existing, workspace = SweepFolder.existing(folder), Workspace.from_environment()
    from gsp_tune.selecting import reselect

    with showing_progress(progress) as display:
        finished = reselect(existing, workspace, display, rule, min_sparsity, cell, address)
    return _result(finished)


def retrain(
    folder: str | Path,
    labels: str | Path | pd.DataFrame | Sequence[str | Path | pd.DataFrame] = (),
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    fresh: bool = False,
    trust_code: bool = False,
    progress: bool = True,
) -> SweepResult:
    """Train again with new labels, as `gsp-tune retrain` does. It runs in this process.

    The earlier sweep's encoders are used again, and a shorter search starts from its best settings.
    Its folder and its model stay as they are.

    Args:
        folder: The folder of the sweep, or of its last round.
        labels: A file or DataFrame of `id` and `label`, or several. They add to the earlier ones.
        overrides: Keys that replace the earlier space's, such as `tracking.register_as`.
        out: The new folder. By default it is beside the earlier one, and ends in `-round2`.
        fresh: Whether to take another folder if that one is in use.
        trust_code: Whether to run the Python source of a user's classes that the sweep carries.
        progress: Whether to show progress on standard error.

    Returns:
        What `sweep` returns, for the new round.

    >>> first = gsp_tune.sweep("quickstart", out="first")  # doctest: +SKIP
    >>> again = gsp_tune.retrain(first.folder, overrides={"search.trials": 2})  # doctest: +SKIP
    >>> again.folder.name  # doctest: +SKIP
    'first-round2'
    """
    from gsp_tune import retraining

    earlier, workspace = SweepFolder.existing(folder), Workspace.from_environment()
    given = [labels] if isinstance(labels, str | Path | pd.DataFrame) else labels
    files, changes = (
        [as_file_of_labels(each, workspace) for each in given],
        with_specs(overrides or {}, workspace),
    )
    with showing_progress(progress) as display:
        finished = retraining.retrain(
            earlier, files, changes, workspace, display, out, fresh, trust_code
        )
    return _result(finished)


def _result(finished: "Finished") -> SweepResult:
    if finished.tracking_error:
        warnings.warn(f"MLflow is incomplete ({finished.tracking_error}).", stacklevel=3)
    return SweepResult.of(finished.results, finished.run_ids, finished.parent_run_id)


def fit(
    space: SpaceLike = None, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> Predictor:
    """Fit a model in this process, without Ray or MLflow.

    If every key has one value, that configuration is fitted. Otherwise the whole search runs, and
    the result is the model that a sweep with one worker would predict with. Every label is used,
    unless the data has a test set of its own or `shots` is a number, as it is for a benchmark.

    Args:
        space: The search space: a bundled one's name such as `recommended`, a YAML file, or a
            mapping of keys.
        overrides: Keys that replace the space's. They may be dotted, as in `search.trials`.
        **keys: More overrides, as keyword arguments. `dataset` may be a benchmark's name, a path,
            a mapping of DataFrames, a networkx graph or PyG data.

    Returns:
        The fitted model, with `predict`, `estimate` and `save`.

    >>> model = gsp_tune.fit(dataset="digits", views="smoothed", head="prototypes", epochs=5)
    >>> model.predict().columns[:4].tolist()
    ['id', 'label', 'known_label', 'score_0']
    """
    workspace = Workspace.from_environment()
    checked = load_space(*as_stored(space, {**(overrides or {}), **keys}, workspace))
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
    """Load a fitted model.

    Args:
        source: A sweep's folder, a file from `model.save`, or an MLflow URI such as
            `runs:/ID/model` or `models:/NAME@ALIAS`.
        cell: In a folder with several cells, the one whose model to load, by its name or a part.
        role: In a folder, `ensemble`, `winner`, `propagate` or `logistic`. The default is the
            ensemble, or without one whichever of the others validated best.
        trust_code: Whether to run the Python source that a model carries if it was made with a
            user's own class. Set it only for a model that you trust.

    >>> model = gsp_tune.fit(dataset="digits", views="smoothed", head="prototypes", epochs=5)
    >>> model.save("digits.safetensors")
    >>> gsp_tune.load("digits.safetensors").predict().equals(model.predict())
    True
    """
    return Opened.of(source, cell, role, trust_code).model


def load_encoder(source: str | Path, backbone: str | None = None) -> PretrainedEncoder:
    """Load a frozen encoder.

    Its `embed_dataset(dataset)` embeds files or graphs that have the columns of its source, and its
    `embed(x, edge_index)` takes features that have been projected already.

    Args:
        source: A checkpoint file, or an MLflow URI such as `runs:/ID/encoder`.
        backbone: If the encoder is a class of your own, its `file.py:Class`. A checkpoint holds
            weights and no code.

    >>> import torch
    >>> weights = {"conv.lin.weight": torch.ones(2, 3)}
    >>> path = gsp_tune.save_encoder(weights, "gcn.safetensors", backbone="gcn", widths=[3, 2])
    >>> encoder = gsp_tune.load_encoder(path)
    >>> encoder
    Encoder(gcn, 1 layer, widths 3 → 2, 8 parameters)
    >>> encoder.embed(torch.rand(4, 3), torch.tensor([[0, 1], [1, 0]])).shape
    torch.Size([4, 2])
    """
    bundle = read_checkpoint(locate(str(source), Workspace.from_environment()))
    return PretrainedEncoder.of(
        bundle, dict([own_source(backbone)]) if backbone and is_plugin(backbone) else {}
    )
