"""The keys of a sweep as a whole, as opposed to those of a trial."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from gsp_tune.config.durations import Seconds
from gsp_tune.config.keys import Part, key

Metric = Literal["accuracy", "balanced-accuracy", "macro-f1", "roc-auc"]
Select = Literal["best", "one-se", "likeliest"]
Control = Literal["dense", "no-prompt", "random-encoder", "propagate", "logistic", "majority"]
Ablation = Literal[
    "no-weighting",
    "linear-head",
    "no-refinement",
    "no-whitening",
    "no-raw-view",
    "no-smoothed-view",
    "no-similar-view",
    "no-neighbours-view",
    "no-encoded-view",
    "no-structure-view",
    "no-direction-view",
    "no-size-view",
    "no-incoming-view",
    "no-outgoing-view",
    "no-diffusion",
    "no-spreading",
    "mean-pooling",
    "one-layer",
]
Role = Literal[Control, Ablation]
Roles = Annotated[tuple[Role, ...], BeforeValidator(lambda r: get_args(Role) if r == "all" else r)]
Rivals = tuple[Literal["no-prompt", "dense"], ...]
NAME = r"^\w[\w. -]{0,79}$"


def _whole_cards(gpus: Any) -> Any:
    if gpus != "auto" and (gpus < 0 or (gpus > 1 and gpus % 1)):
        raise PydanticCustomError("gpus", "auto, a fraction of one GPU or a whole number")
    return gpus


class Search(Part):
    """How trials are proposed, stopped and chosen among."""

    prefix = "search."
    trials: int | None = key(
        None,
        "How many trials each cell runs, failed ones included. Unset, it is 30, or a whole grid.",
        ge=1,
    )
    sampler: str = key(
        "tpe",
        "How trials are proposed: `tpe` learns from the earlier ones; `stepwise` does so after "
        "trials that each change one `choice` from the defaults; `random` draws them; and `grid` "
        "tries every `choice` and `int`. It may also be Optuna's `qmc`, `gp` or `nsga2`, or any "
        "sampler as `module:Class` or `file.py:Class`.",
    )
    sampler_args: dict[str, Any] = key({}, "The arguments of the sampler's class.")
    objectives: tuple[Literal[Metric, "sparsity"], ...] = key(
        (),
        "With `[accuracy, sparsity]`, the sampler seeks the trials that no other beats on both. "
        "Another metric may stand in place of `accuracy`.",
    )
    portfolio: tuple[dict[str, Any], ...] = key(
        (),
        "Settings to validate before the search, without a prompt or training. Each gives values "
        "to some searched keys. The search starts from the best, and all can join the `ensemble`.",
        max_length=200,
    )
    start_from: str | None = key(
        None,
        "An earlier sweep's folder. A search that draws its trials tries that sweep's best "
        "settings first, and validates them anew.",
    )
    metric: Metric = key(
        "accuracy",
        "What the search maximises on validation: `accuracy`, `balanced-accuracy`, `macro-f1` or "
        "`roc-auc`.",
    )
    select: Select = key(
        "best",
        "Which trial wins: the `best` on validation; or among those that are nearly as good, the "
        "sparsest (`one-se`) or the one with the least log loss (`likeliest`).",
    )
    pruner: str = key(
        "none",
        "How poor trials are stopped after a ninth and a third of their epochs: by `asha` (also "
        "called `halving`), `hyperband`, the `median` or `none`, or by any of Optuna's pruners as "
        "`module:Class` or `file.py:Class`.",
    )
    pruner_args: dict[str, Any] = key({}, "The arguments of the pruner's class.")
    rivals: Rivals = key(
        ("no-prompt",),
        "Which of the controls `no-prompt` and `dense` get a search of their own, where there is "
        "a test set.",
    )
    trial_timeout: Seconds = key(
        3600,
        "The time after which a trial fails, in seconds or as `10m` or `2h`. Pre-training, testing "
        "and fitting get ten times as long, and at least an hour.",
        gt=0,
        le=1e7,
    )
    time_budget: Seconds | None = key(
        None,
        "The time after which no trial starts, such as `2h`. Winners are still chosen and tested.",
        gt=0,
    )


class Resources(Part):
    """What a worker asks of Ray."""

    prefix = "resources."
    cpus: float = key(1, "How many CPUs, and so threads, each worker has.", gt=0)
    gpus: Annotated[Literal["auto"] | float, AfterValidator(_whole_cards)] = key(
        "auto",
        "How much of a GPU each worker has: a fraction, a whole number, or `auto` for a quarter, "
        "and more if its memory needs that.",
    )
    pack: Literal["auto"] | Annotated[int, Field(ge=1, le=1024)] = key(
        "auto",
        "How many trials a worker trains as one batch, where they differ only in `lr`, "
        "`weight_decay`, `lam` or `nonzeros`.",
    )
    workers: int | None = key(
        None, "The most workers that train at once. Unset, it is as many as fit.", ge=1
    )
    wait: bool = key(
        False, "Whether to wait, instead of failing, when no node has what a worker needs."
    )

    @property
    def threads(self) -> int:
        """How many threads each training has."""
        return max(1, int(self.cpus))


class Tracking(Part):
    """Where the sweep goes in MLflow."""

    prefix = "tracking."
    experiment: str = key(
        "gsp-tune", "The MLflow experiment that holds the runs.", min_length=1, max_length=200
    )
    tags: dict[str, Any] = key({}, "Tags to put on every MLflow run of the sweep.")
    register_as: str | None = key(
        None, "The name under which MLflow's registry gets the fitted model.", pattern=NAME
    )
    alias: str | None = key(
        None, "An alias to give that registered version.", pattern=r"^[\w-]{1,80}$"
    )
    with_graph: bool | None = key(
        None,
        "Whether MLflow gets rows of your data: the registered model's graph, and any model that "
        "holds rows. Unset, only a local store gets them.",
    )


class Sweep(Part):
    """What the sweep is called, and what it makes beside its trials."""

    name: str = key(
        "sweep",
        "What the sweep's folder and MLflow run are named after. A space in a file has its name.",
        pattern=NAME,
    )
    controls: Roles = key(
        get_args(Control),
        "What the winner is compared with. `all` adds the winner without each of its parts.",
    )
    ensemble: bool = key(
        False,
        "Whether a weighted average of the best trials, portfolio settings and baselines predicts, "
        "in place of the winner alone.",
    )
    checkpoints: bool = key(
        True, "Whether to keep the fitted models, and the weights of the winner's splits."
    )


class Settings(Sweep):
    """All keys of a sweep as a whole."""

    search: Search
    resources: Resources
    tracking: Tracking
