"""The Python API for a search of one's own: `evaluate` and `trainable`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

from gsp_tune.cluster.in_process import InProcess
from gsp_tune.cluster.messages import Result
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.space import load_space
from gsp_tune.errors import GspTuneError
from gsp_tune.given_keys import SpaceLike, as_stored
from gsp_tune.search.single import Singles, figures_of
from gsp_tune.tracking.store import locate
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace


def evaluate(
    config: SpaceLike = None, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> dict[str, Any]:
    """Train and validate one configuration in this process, as a sweep's trial does.

    It reads no test label, and records nothing. An encoder is pre-trained once, and then cached.

    Args:
        config: Its keys, as a mapping, a YAML file or a bundled space's name. A key that a space
            searches has its default.
        overrides: Keys that replace those. They may be dotted, as in `pretrain.epochs`.
        **keys: More overrides, as keyword arguments.

    Returns:
        `val_accuracy`, the figure of any other `search.metric`, `val_log_loss`, `epoch` and
        `seconds`; and `sparsity` if the method has a prompt matrix.

    >>> keys = {"dataset": "digits", "views": "smoothed", "head": "prototypes", "epochs": 5}
    >>> figures = gsp_tune.evaluate(keys, lam=100)
    >>> figures["sparsity"], figures["val_accuracy"] > 0.5
    (1.0, True)
    """
    workspace = Workspace.from_environment()
    given = as_stored(config, {**(overrides or {}), **keys}, workspace)
    space = load_space(*given)
    inputs = Inputs(workspace, space.most_shots, partial(locate, workspace=workspace))
    runner, results = InProcess(space.settings.resources), dict[int, Result]()
    job = Singles(*given, inputs, lambda _: runner).trial({}, n_reports=1)
    tasks = iter([Task(job, results.update)])
    runner.run(lambda: next(tasks, None))
    return figures_of(results[0], job)


def trainable(
    space: SpaceLike = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    stage: Literal["trial", "pretrain"] = "trial",
    reports: int = 9,
    **keys: Any,
) -> Callable[[dict[str, Any]], None]:
    """Make a function for your own `ray.tune.Tuner`. Call `ray.init` first.

    The keys that Tune samples override the space's. The data is read once, each encoder is
    pre-trained once, and no worker gets a test label.

    Args:
        space: The keys that all trials share, as `sweep` takes them. A key that it searches, and
            that Tune does not sample, has its default.
        overrides: Keys that replace the space's. They may be dotted, as in `pretrain.epochs`.
        stage: A `trial` reports what `evaluate` returns. With `pretrain` it only pre-trains, and
            reports `pretrain_loss`, `epoch` and at last the path of its `encoder`.
        reports: How often a trial validates and reports, at evenly spaced epochs.
        **keys: More overrides, as keyword arguments.

    >>> keys = {"dataset": "digits", "views": "raw", "head": "prototypes", "epochs": 5}
    >>> gsp_tune.trainable(keys).__name__  # doctest: +SKIP
    'gsp_tune_trial'
    """
    if stage not in ("trial", "pretrain") or reports < 1:
        raise GspTuneError("stage is 'trial' or 'pretrain', and reports is at least 1.")
    workspace = Workspace.from_environment()
    given = as_stored(space, {**(overrides or {}), **keys}, workspace)
    checked = load_space(*given)
    from gsp_tune.own_tuner import make_trainable  # Here, so that `evaluate` imports no Ray.

    return make_trainable(*given, checked.most_shots, stage, reports)
