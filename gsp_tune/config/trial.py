"""One trial's configuration: its keys, and the parts that they make."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PositiveInt
from pydantic_core import PydanticCustomError

from gsp_tune.config.keys import ALWAYS, Mark, Off, Part, When, built, key, keys_of
from gsp_tune.config.options import SparseOptions
from gsp_tune.config.registry import METHODS, OBJECTIVES, is_plugin

# Part of every fingerprint and cache key. Raise it when a release changes what a space computes.
RESULTS_VERSION = 1

DatasetSpec = str | dict[str, Any]
Scaling = Literal["raw", "row-normalised", "tfidf", "weighted", "standardised", "degree", "paper"]
VIEWS = ("raw", "smoothed", "similar", "neighbours", "encoded", "structure", "direction", "size")
DECIDES, ENCODER, SEALED, IMPOSED = Mark


def _in_order(views: str) -> str:
    names = {name.strip() for name in views.casefold().split("+")}
    if not names <= set(VIEWS):
        raise PydanticCustomError("views", f"one or more of {', '.join(VIEWS)}, joined by +")
    return "+".join(name for name in VIEWS if name in names)


def _encodes(values: Mapping[str, Any]) -> bool:
    return "encoded" in (values["views"] or "encoded")


def _loads(values: Mapping[str, Any], method: Any) -> bool:
    return method.pretrained and values["pretrain.checkpoint"] is not None


def _untrained(values: Mapping[str, Any]) -> bool:
    return values["pretrain.objective"] == "none"


# Conditions read all keys' values `v`, and the method's class `m`.
TRAINED = When("under any method but `propagate` and `logistic`")
ADAM = When("with any `optimizer` but `sgd`", lambda v, m: v["optimizer"] != "sgd")
READ_OUT = When(
    "on a node task with an encoder, unless the method has its own",
    lambda v, m: _encodes(v) and m.readout in (None, "subgraph"),
)
VIEWED = When("with views", lambda v, m: v["views"])
PROMPTS = When("under a method that only prompts", VIEWED.holds)
SMOOTHED = When("with the `smoothed` view", lambda v, m: "smoothed" in (v["views"] or ""))
POOLED = When("to graphs, with views but `size`", lambda v, m: v["views"] not in (None, "size"))
PROTOTYPES = When("with `head: prototypes`", lambda v, m: v["head"] == "prototypes")
UNSOLVED = When(
    "with views, and a `linear` or `prototypes` head",
    lambda v, m: v["views"] and v["head"] in ("linear", "prototypes"),
)
ON_NODES = When("to nodes, with views", VIEWED.holds)
DIFFUSED = When("with `diffusion`", lambda v, m: v["views"] and v["diffusion"])
BUILT = When("with an encoder, and no checkpoint", lambda v, m: _encodes(v) and not _loads(v, m))
# A checkpoint holds weights and no code, so a user's backbone is named beside it.
NAMED = When(
    "with an encoder; with a checkpoint, only your own",
    lambda v, m: BUILT.holds(v, m) or (_encodes(v) and is_plugin(v["backbone"])),
)
LOADED = When("where the method takes a pre-trained encoder", _loads)
# With `none`, a checkpoint gives its architecture random weights: the `random-encoder` control.
CHOSEN = When(
    f"{LOADED.words} and has no objective of its own, without a checkpoint",
    lambda v, m: m.pretrained and (_untrained(v) or not _loads(v, m)),
)
# An untrained encoder keeps its dataset, which also decides where a learned adapter starts.
SOURCED = When(f"{LOADED.words}, unless loaded", lambda v, m: m.pretrained and BUILT.holds(v, m))
PRETRAINS = When("with pre-training", lambda v, m: SOURCED.holds(v, m) and not _untrained(v))


class Trial(Part):
    """The keys that belong to no part that may be absent."""

    when = TRAINED
    dataset: DatasetSpec = key(..., "A benchmark in any case, or your own data", ALWAYS, SEALED)
    shots: PositiveInt | Literal["all"] | None = key(
        None,
        "Training labels per class. Unset: 1 for a benchmark without `fold`, else `all`",
        *(ALWAYS, SEALED),
    )
    splits: int = key(5, "A trial trains all, and averages them", ALWAYS, SEALED, ge=1, le=100)
    seed: int = key(0, "Of the splits, weights and search", ALWAYS, SEALED, ge=0, lt=2**32)
    fold: int | None = key(
        None, "One of the dataset's own splits, from 0; or `each`", ALWAYS, SEALED, ge=0
    )
    method: str = key("gsfp", "A bundled method, or `file.py:Class`", ALWAYS, DECIDES)
    features: Scaling = key(
        "raw",
        "Or `row-normalised`, `tfidf`, `weighted`, `standardised`, `degree` (in their place), or "
        "`paper` for the authors' choice on each benchmark",
        ENCODER,
    )
    undirected: bool = key(True, "`false` keeps edges as they are loaded", ENCODER)
    adapter: Literal["learned", "svd", "none"] = key(
        "learned", "Or `svd`, frozen, as under views; or `none`, at the encoder's width", IMPOSED
    )
    readout: Literal["node", "subgraph"] | None = key(
        "node", "Or `subgraph`, the mean over an ego subgraph", READ_OUT, IMPOSED
    )
    optimizer: Literal["adam", "prox-adam", "sgd"] = key(
        "adam", "Or `prox-adam`, under which λ does not follow the rate; or `sgd`", DECIDES
    )
    lr: float = key(1e-3, "The learning rate", gt=0)
    weight_decay: float | None = key(5e-4, "Added to the gradient", ADAM, ge=0)
    epochs: int = key(300, "Each is one full-batch step", ge=1)


class Views(Part):
    """Several views of each item, mixed into one embedding, and the head on it."""

    when = VIEWED
    head: Literal["linear", "prototypes", "logistic", "kernel"] = key(
        "linear",
        "Or `prototypes`, `logistic`, `kernel`, which imply `views: encoded` if that is unset",
        *(PROMPTS, DECIDES, IMPOSED, Off("linear-head", "linear")),
    )
    views: Annotated[str, AfterValidator(_in_order)] = key(
        None,
        "Joined by `+`: `raw`, `smoothed`, `similar`, `neighbours`, `encoded`, `structure`, "
        "`direction`, and for graphs `size`",
        *(PROMPTS, DECIDES),
    )
    hops: int | None = key(10, "Smoothing steps", SMOOTHED, ge=1, le=100)
    components: int | None = key(
        32, "Principal axes kept; at least twice the classes", UNSOLVED, ge=1
    )
    refinements: int | None = key(
        10, "Label-free rounds", PROTOTYPES, Off("no-refinement", 0), ge=0, le=1000
    )
    whitening: float = key(
        0.0, "From −4 to 1, at which all axes count alike", Off("no-whitening", 0.0), ge=-4, le=1
    )
    diffusion: float | None = key(
        None,
        "Below 1: the neighbours' share when predictions are smoothed over the graph",
        *(ON_NODES, DECIDES, Off("no-diffusion", 0.0)),
        ge=0,
        lt=1,
    )
    spreading: float | None = key(
        0.0,
        "Up to 1: the training labels' share of what is smoothed",
        *(DIFFUSED, Off("no-spreading", 0.0)),
        ge=0,
        le=1,
    )
    pooling: Literal["mean", "sum"] | None = key(
        "mean", "Or `sum`", POOLED, Off("mean-pooling", "mean")
    )

    @property
    def names(self) -> list[str]:
        """In the order of `VIEWS`."""
        return self.views.split("+")


class Network(Part):
    """The shape of an encoder that is built here."""

    when = BUILT
    backbone: str = key(
        "gcn", "Or `gat`, `sage`, `gin`, `transformer`, or `file.py:Class`", ENCODER, NAMED
    )
    layers: int = key(3, "The encoder's depth", ENCODER, Off("one-layer", 1), ge=1, le=16)
    hidden: int = key(256, "The encoder's width", ENCODER, ge=1, le=8192)


class Origin(Part):
    """Where the encoder's weights come from."""

    prefix = "pretrain."
    checkpoint: str | None = key(None, "A ready encoder: a file or an MLflow URI", LOADED, DECIDES)
    objective: str | None = key(
        "graphmae", "A bundled objective, or `file.py:Class`", CHOSEN, DECIDES, IMPOSED
    )
    dataset: DatasetSpec | list[DatasetSpec] | None = key(
        "target", "Or another graph than the sweep's own, or a list of graphs", SOURCED
    )


class Pretraining(Part):
    """How the encoder is pre-trained."""

    prefix, when = "pretrain.", PRETRAINS
    epochs: int = key(100, "Each sees about as many nodes as the graph has", ge=1)
    lr: float = key(1e-3, "Adam's rate", gt=0)
    weight_decay: float = key(1e-5, "Added to the gradient", ge=0)


PARTS: dict[str, Any] = {p.__name__.lower(): p for p in (Views, Network, Origin, Pretraining)}
CORE_KEYS = keys_of(Trial, *PARTS.values())


def marked(mark: Mark) -> list[str]:
    """The keys that have it, in the order of their declaration."""
    return [name for name, declared in CORE_KEYS.items() if mark in declared.marks]


def changes_encoder(name: str) -> bool:
    """Whether the key's values each need their own pre-training."""
    return name in marked(ENCODER) or name.startswith("pretrain.")


class Config(Trial):
    """All that one training run depends on. A key or a part that does not apply is None.

    >>> config = Config.of({"dataset": "Cora", "views": "raw", "layers": 1})
    >>> config.network, config.views.names, "layers" in config.values
    (None, ['raw'], False)
    """

    views: Views | None
    network: Network | None
    origin: Origin
    pretraining: Pretraining | None
    own: dict[str, Any]
    """The method's own keys, and under `pretrain.` the objective's."""
    sources: dict[str, str]
    """The text of users' own methods, objectives and backbones, by name."""
    preset: int | None
    """Which of the method's presets made the parts, if it has any."""

    @classmethod
    def of(
        cls, given: Mapping[str, Any], sources: Mapping[str, str] | None = None, preset: int = 0
    ) -> "Config":
        """From dotted keys. Those that do not apply are dropped, and defaults are filled in."""
        sources = sources or {}
        values = dict(built(Trial, given))
        values |= {p.prefix + n: v for p in PARTS.values() for n, v in built(p, given)}
        method = METHODS.resolve(values["method"], sources)
        fixed = method.presets[preset] if method.presets else {}
        values = _imposed(values, method) | fixed
        applying = [name for name in values if CORE_KEYS[name].when.holds(values, method)]
        values = {name: values[name] for name in applying} | dict(fixed)
        own = dict(built(method.Options, given))
        if issubclass(method.Options, SparseOptions):  # It has one or the other.
            del own["nonzeros" if own["nonzeros"] is None else "lam"]
        if "pretrain.epochs" in values:
            options = OBJECTIVES.resolve(values["pretrain.objective"], sources).Options
            own |= {f"pretrain.{name}": value for name, value in built(options, given, "pretrain.")}

        parts: dict[str, Any] = {name: values.get(name) for name in Trial.model_fields}
        for name, part in PARTS.items():
            found = {field: values.get(part.prefix + field) for field in part.model_fields}
            present = part is Origin or any(found.values())
            parts[name] = part.model_construct(**found) if present else None
        names = (values["method"], values.get("pretrain.objective"), values.get("backbone"))
        sources = {name: text for name, text in sources.items() if name in names}
        parts |= {"own": own, "sources": sources, "preset": preset if fixed else None}
        return cls.model_construct(**parts)

    @cached_property
    def values(self) -> dict[str, Any]:
        """The keys that apply and that a user can set, as `of` takes them."""
        parts = [part for name in PARTS if (part := getattr(self, name))]
        found = {name: getattr(self, name) for name in Trial.model_fields}
        found |= {part.prefix + name: value for part in parts for name, value in part}
        free = (name for name in found if self.preset is None or CORE_KEYS[name].when is ALWAYS)
        return {name: found[name] for name in free if found[name] is not None} | self.own

    def changed(self, changes: Mapping[str, Any]) -> "Config":
        """With other values for some dotted keys. A `lam` takes the place of `nonzeros`."""
        kept = {k: v for k, v in self.values.items() if k != "nonzeros" or "lam" not in changes}
        return Config.of({**kept, **changes}, self.sources)

    @property
    def method_class(self) -> Any:
        """A subclass of `Method`."""
        return METHODS.resolve(self.method, self.sources)

    @property
    def reads_direction(self) -> bool:
        """Whether it can tell which way an edge runs."""
        return not self.undirected or bool(self.views and "direction" in self.views.names)

    @property
    def corpus(self) -> list[DatasetSpec]:
        """The graphs that the encoder is pre-trained on."""
        named = self.origin.dataset or "target"
        listed = named if isinstance(named, list) else [named]
        return [self.dataset if spec == "target" else spec for spec in listed]


def _imposed(values: dict[str, Any], method: Any) -> dict[str, Any]:
    """With what the method, or one key, demands of another."""
    if method.objective is not None and not _untrained(values):
        values["pretrain.objective"] = method.objective
    if method.readout == "subgraph":
        values["readout"] = "subgraph"
    if not method.only_prompts():
        values |= {"head": "linear", "views": None}
    elif values["head"] != "linear":
        values["views"] = values["views"] or "encoded"
    if values["views"] and values["adapter"] == "learned":
        values["adapter"] = "svd"  # Views are centred once, so their input has to stay put.
    if not _encodes(values):
        values |= {"adapter": "svd", "pretrain.objective": "none", "pretrain.checkpoint": None}
    return values
