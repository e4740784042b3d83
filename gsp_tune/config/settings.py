"""The keys of a sweep as a whole, as opposed to those of a trial."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from gsp_tune.config.keys import Part, key

Metric = Literal["accuracy", "balanced-accuracy", "macro-f1", "roc-auc"]
Select = Literal["best", "one-se", "likeliest"]
BASELINES = ("propagate", "logistic")
"""The controls that are also fitted, and predict where they validate better than the winner."""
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
    trials: int | None = key(None, "Per cell, of any outcome. Unset: 30, or all of a grid", ge=1)
    sampler: Literal["tpe", "stepwise", "random", "grid"] = key(
        "tpe",
        "Or `stepwise`: TPE, after trials that each change one `choice` from the defaults; or "
        "`random`; or `grid`, which lists every `choice` and `int`",
    )
    metric: Metric = key(
        "accuracy", "Or `balanced-accuracy`, `macro-f1`, `roc-auc`: what is maximised"
    )
    select: Select = key(
        "best", "Or of the near-best: `one-se`, the sparsest; `likeliest`, the least log loss"
    )
    pruner: Literal["none", "halving", "median"] = key(
        "none", "Or `halving`, `median`: stops poor trials at a ninth and a third of the epochs"
    )
    rivals: Rivals = key(
        ("no-prompt",),
        "Which of the controls `no-prompt` and `dense` get a search of their own, where there is "
        "a test set",
    )
    trial_timeout: float = key(
        3600, "Seconds. Other jobs get ten times as long, and at least an hour", gt=0, le=1e7
    )
    time_budget: float | None = key(
        None, "Seconds after which no trial starts. Winners are still chosen and tested", gt=0
    )


class Resources(Part):
    """What a worker asks of Ray."""

    prefix = "resources."
    cpus: float = key(1, "Per worker, and its number of threads", gt=0)
    gpus: Annotated[Literal["auto"] | float, AfterValidator(_whole_cards)] = key(
        "auto", "Per worker: a quarter or more, as memory needs. Or a fraction or a whole number"
    )
    pack: Literal["auto"] | Annotated[int, Field(ge=1, le=1024)] = key(
        "auto", "Trials that a worker trains as one batch, where they differ only in numbers"
    )
    workers: int | None = key(None, "Packs at a time. Unset: as many as fit", ge=1)
    wait: bool = key(False, "Wait for nodes that can meet the request, instead of failing")

    @property
    def threads(self) -> int:
        """Of each training."""
        return max(1, int(self.cpus))


class Tracking(Part):
    """Where the sweep goes in MLflow."""

    prefix = "tracking."
    experiment: str = key("gsp-tune", "In MLflow", min_length=1, max_length=200)
    tags: dict[str, Any] = key({}, "Of every run")
    register_as: str | None = key(None, "The name to register the fitted model as", pattern=NAME)
    alias: str | None = key(None, "An alias of that version", pattern=r"^[\w-]{1,80}$")
    with_graph: bool | None = key(
        None,
        "Whether MLflow gets rows of your data: that version's graph, and any model that holds "
        "rows. Unset: only a local store does",
    )


class Sweep(Part):
    """What the sweep is called, and what it makes beside its trials."""

    name: str = key("sweep", "Of the folder and the MLflow run; a file's own name", pattern=NAME)
    controls: Roles = key(get_args(Control), "The controls to test; `all` adds the ablations")
    checkpoints: bool = key(True, "`false` skips the fitted models and the splits' weights")


class Settings(Sweep):
    """All of the above."""

    search: Search
    resources: Resources
    tracking: Tracking
