"""One trial's configuration, and the settings of the sweep around it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from gsp_tune.options import Options
from gsp_tune.registry import METHODS, OBJECTIVES

# Part of every fingerprint and cache key. Raise it when a release changes what a space computes.
RESULTS_VERSION = 1

DatasetSpec = str | dict[str, Any]
Backbone = Literal["gcn", "gat", "sage"]
Scaling = Literal["raw", "row-normalised", "tfidf", "weighted", "degree", "paper"]
Metric = Literal["accuracy", "balanced-accuracy", "macro-f1"]
Control = Literal["dense", "no-prompt", "random-encoder", "propagate", "majority"]
Ablation = Literal[
    "no-weighting",
    "linear-head",
    "no-refinement",
    "no-whitening",
    "no-raw-view",
    "no-smoothed-view",
    "no-encoded-view",
    "no-size-view",
    "mean-pooling",
    "one-layer",
]
Role = Literal[Control, Ablation]
VIEWS = ("raw", "smoothed", "encoded", "size")


def _in_order(views: str) -> str:
    names = {name.strip() for name in views.casefold().split("+")}
    if not names <= set(VIEWS):
        raise PydanticCustomError("views", f"one or more of {', '.join(VIEWS)}, joined by +")
    return "+".join(name for name in VIEWS if name in names)


def _spelt_out(controls: Any) -> Any:
    return get_args(Role) if controls == "all" else controls


class Pretrain(Options):
    dataset: DatasetSpec = "target"
    objective: str = "graphmae"
    epochs: int = Field(100, ge=1)
    lr: float = Field(1e-3, gt=0)
    weight_decay: float = Field(1e-5, ge=0)
    checkpoint: str | None = None


class Trial(Options):
    """The keys that every space has. Methods and objectives add their own."""

    dataset: DatasetSpec
    shots: int | Literal["all"] | None = None
    splits: int = Field(5, ge=1, le=100)
    seed: int = Field(0, ge=0, lt=2**32)
    method: str = "gsfp"
    features: Scaling = "raw"
    undirected: bool = True
    backbone: Backbone = "gcn"
    layers: int = Field(3, ge=1, le=16)
    hidden: int = Field(256, ge=1, le=8192)
    adapter: Literal["learned", "svd", "none"] = "learned"
    readout: Literal["node", "subgraph"] = "node"
    head: Literal["linear", "prototypes"] = "linear"
    refinements: int = Field(10, ge=0, le=1000)
    views: Annotated[str, AfterValidator(_in_order)] | None = None
    hops: int = Field(10, ge=1, le=100)
    pooling: Literal["mean", "sum"] = "mean"
    components: int = Field(32, ge=1)
    whitening: float = Field(0.0, ge=-4, le=1)
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: float = Field(1e-3, gt=0)
    weight_decay: float = Field(5e-4, ge=0)
    epochs: int = Field(300, ge=1)


class Search(Options):
    trials: int | None = Field(None, ge=1)
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    metric: Metric = "accuracy"
    select: Literal["best", "one-se"] = "best"
    pruner: Literal["none", "halving", "median"] = "none"
    trial_timeout: float = Field(3600, gt=0, le=1e7)
    time_budget: float | None = Field(None, gt=0)


class Resources(Options):
    cpus: float = Field(1, gt=0)
    gpus: Literal["auto"] | float = "auto"
    workers: int | None = Field(None, ge=1)
    wait: bool = False


class Tracking(Options):
    experiment: str = Field("gsp-tune", min_length=1, max_length=200)
    tags: dict[str, Any] = Field(default_factory=dict)
    register_as: str | None = Field(None, pattern=r"^\w[\w. -]{0,79}$")
    alias: str | None = Field(None, pattern=r"^[\w-]{1,80}$")


class Sweep(Options):
    name: str = Field("sweep", pattern=r"^\w[\w. -]{0,79}$")
    controls: Annotated[tuple[Role, ...], BeforeValidator(_spelt_out)] = get_args(Control)
    checkpoints: bool = True


class Settings(Sweep):
    search: Search
    resources: Resources
    tracking: Tracking


def fields_of(model: type[BaseModel], values: Mapping[str, Any], prefix: str = "") -> Any:
    """A `model` built from those dotted keys of `values` that it declares."""
    return model(**{k: values[prefix + k] for k in model.model_fields if prefix + k in values})


class Config(Trial):
    """Everything that one training run depends on, with the keys that apply to it in `values`."""

    pretrain: Pretrain
    values: dict[str, Any]
    sources: dict[str, str]
    """The text of users' own methods and objectives, by name."""

    @classmethod
    def of(cls, values: Mapping[str, Any], sources: Mapping[str, str] | None = None) -> "Config":
        """From dotted keys. Those that do not apply are dropped, and defaults are filled in."""
        sources = sources or {}
        given = dict(values)
        method = METHODS.resolve(given.get("method", Trial.model_fields["method"].default), sources)
        if method.objective is not None and given.get("pretrain.objective") != "none":
            given["pretrain.objective"] = method.objective
        if method.readout == "subgraph":
            given["readout"] = "subgraph"
        complete = fields_of(Trial, given).model_dump()
        if not method.only_prompts():
            complete |= {"head": "linear", "views": None}
        elif complete["head"] == "prototypes":
            complete["views"] = complete["views"] or "encoded"
        if complete["views"] and complete["adapter"] == "learned":
            complete["adapter"] = "svd"  # Views are centred once, so their input has to stay put.
        if not _encodes(complete):
            complete["adapter"] = "svd"
            given |= {"pretrain.objective": "none", "pretrain.checkpoint": None}
        complete |= fields_of(method.Options, given).model_dump()
        pretrain = fields_of(Pretrain, given, "pretrain.").model_dump()
        objective = OBJECTIVES.resolve(pretrain["objective"], sources)
        pretrain |= fields_of(objective.Options, given, "pretrain.").model_dump()
        complete |= {f"pretrain.{key}": value for key, value in pretrain.items()}
        kept = {key: value for key, value in complete.items() if _applies(key, complete, method)}
        names = (kept["method"], kept.get("pretrain.objective"))
        return cls(
            **fields_of(Trial, kept).model_dump(),
            pretrain=fields_of(Pretrain, kept, "pretrain."),
            values=kept,
            sources={name: text for name, text in sources.items() if name in names},
        )

    def changed(self, changes: Mapping[str, Any]) -> "Config":
        return Config.of({**self.values, **changes}, self.sources)

    @property
    def method_class(self) -> Any:
        return METHODS.resolve(self.method, self.sources)

    @property
    def method_options(self) -> Any:
        return fields_of(self.method_class.Options, self.values)

    @property
    def objective_class(self) -> Any:
        return OBJECTIVES.resolve(self.pretrain.objective, self.sources)

    @property
    def objective_options(self) -> Any:
        return fields_of(self.objective_class.Options, self.values, "pretrain.")

    @property
    def view_names(self) -> list[str]:
        return self.views.split("+") if self.views else []

    @property
    def pretrains(self) -> bool:
        """Whether an encoder has to be trained for this configuration."""
        return "pretrain.epochs" in self.values


def _encodes(values: Mapping[str, Any]) -> bool:
    return "encoded" in (values["views"] or "encoded")


def _applies(key: str, values: Mapping[str, Any], method: Any) -> bool:
    if not method.uses_encoder:
        return key in ("dataset", "shots", "splits", "seed", "method")
    views = values["views"] or ""
    if key in ("head", "views", "components", "whitening", "pooling"):
        return bool(views) and (key != "pooling" or views != "size")
    if key == "hops":
        return "smoothed" in views
    if key == "refinements":
        return values["head"] == "prototypes"
    if not _encodes(values) and key in ("backbone", "layers", "hidden", "readout"):
        return False
    imported = method.pretrained and values["pretrain.checkpoint"] is not None
    if key == "pretrain.checkpoint":
        return imported
    if key.startswith("pretrain."):
        untrained = values["pretrain.objective"] == "none"
        if imported:
            # The checkpoint's architecture with random weights: the `random-encoder` control.
            return key == "pretrain.objective" and untrained
        # An untrained encoder keeps `dataset`, which also decides where a learned adapter starts.
        always = key == "pretrain.objective" or (key == "pretrain.dataset" and _encodes(values))
        return method.pretrained and (always or not untrained)
    if key in ("backbone", "layers", "hidden"):
        return not imported
    if key == "weight_decay":
        return values["optimizer"] == "adam"
    if key == "readout":
        return method.readout != "neighbourhood"
    return True


def needs(key: str) -> str:
    """When a key applies, in words."""
    with_encoder = "where there is an encoder: not under propagate, or views without encoded"
    if key.startswith("pretrain."):
        return (
            f"{with_encoder}; not with a checkpoint, the objective none, or a method or objective "
            "that has its own way"
        )
    if key in ("backbone", "layers", "hidden"):
        return f"{with_encoder}; and not with pretrain.checkpoint"
    conditions = {
        "hops": "with the smoothed view",
        "refinements": "with head: prototypes",
        "pooling": "with views, on a graph task",
        "components": "with views",
        "whitening": "with views",
        "weight_decay": "with optimizer: adam",
        "adapter": "with an encoder; under views it cannot be learned",
        "readout": "on a node task with an encoder, under a method that has no readout of its own",
    }
    return conditions.get(key, "under methods that have it; see `gsp-tune list methods`")
