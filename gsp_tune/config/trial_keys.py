"""The keys that every trial may have. Methods, views, heads and objectives add their own."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PositiveInt
from pydantic_core import PydanticCustomError

from gsp_tune.config import conditions
from gsp_tune.config.keys import ALWAYS, Mark, Off, Part, key, keys_of
from gsp_tune.config.registry import VIEWS, is_plugin

DatasetSpec = str | dict[str, Any]
Scaling = Literal[
    "raw", "row-normalised", "tfidf", "weighted", "standardised", "rarity", "degree", "paper"
]
DECIDES, ENCODER, SEALED, IMPOSED = Mark


def views_in_order(views: str) -> str:
    """One set of views has one spelling: the bundled ones in their order, then users' own."""
    names = {name if is_plugin(name) else name.casefold() for name in conditions.view_names(views)}
    users = sorted(filter(is_plugin, names))
    if not names or not names <= {*VIEWS.bundled, *users}:
        wanted = f"one or more of {', '.join(VIEWS.bundled)} or file.py:Class, joined by +"
        raise PydanticCustomError("views", wanted)
    return "+".join([*(name for name in VIEWS.bundled if name in names), *users])


class Trial(Part):
    """The keys that do not belong to the views, the encoder or its pre-training."""

    when = conditions.CONFIGURED
    dataset: DatasetSpec = key(
        ..., "The data to classify: a benchmark's name, or your own files.", ALWAYS, SEALED
    )
    shots: PositiveInt | Literal["all"] | None = key(
        None,
        "How many labels of each class a split trains on, or `all`. Unset, it is 1 on a benchmark "
        "without `fold`, and otherwise `all`.",
        ALWAYS,
        SEALED,
    )
    splits: int = key(
        5,
        "How many times the labels are divided into training and validation. A trial trains a "
        "model on each split, and averages their figures.",
        ALWAYS,
        SEALED,
        ge=1,
        le=100,
    )
    seed: int = key(
        0,
        "The random seed of the splits, the starting weights and the search.",
        ALWAYS,
        SEALED,
        ge=0,
        lt=2**32,
    )
    fold: int | None = key(
        None,
        "Which of the dataset's published splits to use, counted from 0; `each` runs them all.",
        ALWAYS,
        SEALED,
        ge=0,
    )
    method: str = key(
        "gsfp",
        "How the encoder is adapted: a name from `gsp-tune list methods`, or `file.py:Class`.",
        ALWAYS,
        DECIDES,
    )
    features: Scaling = key(
        "raw",
        "How features are scaled: `raw` leaves them, and `row-normalised`, `tfidf`, `weighted`, "
        "`standardised` and `rarity` rescale them. `degree` replaces them with each node's degree, "
        "and `paper` does what the paper does on each benchmark.",
        ENCODER,
    )
    text: Literal["words", "model", "both"] | None = key(
        None,
        "What describes a text: its `words`, the text `model`'s vector, or `both`, as it does if "
        "this is unset.",
        conditions.WITH_TEXT_MODEL,
        ENCODER,
        IMPOSED,
    )
    undirected: bool = key(
        True, "Whether each edge is used in both directions, or only as it was given.", ENCODER
    )
    adapter: Literal["learned", "svd", "none"] = key(
        "learned",
        "How features are brought to the encoder's width: by a `learned` linear map, by a frozen "
        "`svd`, or by `none` if they have that width. With `views`, `learned` becomes `svd`.",
        IMPOSED,
    )
    readout: Literal["node", "subgraph"] | None = key(
        "node",
        "What stands for a node: the encoder's output for that `node`, or its mean over a "
        "`subgraph` around the node.",
        conditions.READS_OUT,
        IMPOSED,
    )
    optimizer: Literal["adam", "prox-adam", "sgd"] = key(
        "adam",
        "How the weights are updated: `adam`, `sgd`, or `prox-adam`, under which a λ has the same "
        "effect at any learning rate.",
        DECIDES,
    )
    lr: float = key(1e-3, "The learning rate of the prompt, the adapter and the head.", gt=0)
    weight_decay: float | None = key(
        5e-4, "The share of each weight that is added to its gradient.", conditions.WITH_ADAM, ge=0
    )
    epochs: int = key(
        300,
        "The number of training steps, each on all training labels. It can be 0 for `no-prompt` "
        "with a `head` that is fitted before training.",
        ge=0,
    )


class Views(Part):
    """Several views of each item, mixed into one embedding, and the head on it."""

    when = conditions.WITH_VIEWS
    head: str = key(
        "linear",
        "The classifier: a name from `gsp-tune list heads`, or `file.py:Class`. Any but "
        "`linear` implies `views: encoded` if that key is unset.",
        conditions.TAKES_VIEWS,
        DECIDES,
        IMPOSED,
        Off("linear-head", "linear"),
    )
    views: Annotated[str, AfterValidator(views_in_order)] = key(
        None,
        "The descriptions of an item that the head reads, joined by `+`: names from "
        "`gsp-tune list views`, or `file.py:Class`. Unset, it reads the encoder's output as it is.",
        conditions.TAKES_VIEWS,
        DECIDES,
    )
    hops: int | None = key(
        10, "How many times features are smoothed over the edges.", conditions.SMOOTHS, ge=0, le=100
    )
    components: int | None = key(
        32,
        "How many principal axes of the joined views are kept, and at least two for each class.",
        conditions.CHOOSES_AXES,
        ge=1,
    )
    refinements: int | None = key(
        10,
        "How many times each prototype moves towards the unlabelled items that it attracts.",
        conditions.REFINES,
        Off("no-refinement", 0),
        ge=0,
        le=1000,
    )
    whitening: float | None = key(
        0.0,
        "How the principal axes are weighted. At 1 all count alike, at 0 they keep their variance, "
        "and below 0 the leading ones count more.",
        conditions.WHITENS,
        Off("no-whitening", 0.0),
        ge=-4,
        le=1,
    )
    diffusion: float | None = key(
        None,
        "Smooths the predictions over the graph, and gives a node's neighbours this share.",
        conditions.ON_NODES,
        DECIDES,
        Off("no-diffusion", 0.0),
        ge=0,
        lt=1,
    )
    spreading: float | None = key(
        0.0,
        "The share of the training labels in what `diffusion` smooths; predictions are the rest.",
        conditions.SPREADS,
        Off("no-spreading", 0.0),
        ge=0,
        le=1,
    )
    spread_by: Literal["edges", "place"] | None = key(
        None,
        "How the labels spread: along the `edges`, as they do if it is unset, or to the nodes that "
        "have a like `place` in the graph.",
        conditions.SPREADS,
    )
    pooling: Literal["mean", "sum"] | None = key(
        "mean",
        "Whether a graph is described by the `mean` or the `sum` of its nodes' views.",
        conditions.POOLS,
        Off("mean-pooling", "mean"),
    )

    @property
    def names(self) -> list[str]:
        """The names in `views`."""
        return conditions.view_names(self.views)


class Network(Part):
    """The shape of an encoder that is built here, and not loaded."""

    when = conditions.BUILDS_ENCODER
    backbone: str = key(
        "gcn",
        "The encoder's kind of layer: `gcn`, `gat`, `sage`, `gin`, `transformer`, or "
        "`file.py:Class`.",
        ENCODER,
        conditions.NAMES_BACKBONE,
    )
    layers: int = key(
        3, "The number of layers in the encoder.", ENCODER, Off("one-layer", 1), ge=1, le=16
    )
    hidden: int = key(256, "The width of each layer of the encoder.", ENCODER, ge=1, le=8192)


class Origin(Part):
    """Where the encoder's weights come from."""

    prefix = "pretrain."
    checkpoint: str | None = key(
        None,
        "A file or an MLflow URI of an encoder to use, in place of pre-training one.",
        conditions.LOADS_ENCODER,
        DECIDES,
    )
    objective: str | None = key(
        "graphmae",
        "What the encoder learns: a name from `gsp-tune list objectives`, or `file.py:Class`.",
        conditions.CHOOSES_OBJECTIVE,
        DECIDES,
        IMPOSED,
    )
    dataset: DatasetSpec | list[DatasetSpec] | None = key(
        "target",
        "The graph to pre-train on: `target` for the sweep's own, another dataset, or a list.",
        conditions.HAS_SOURCE,
    )
    keeps_input: bool | None = key(
        None,
        "Whether data that has the source's columns goes through the source's weighting and "
        "projection. Unset, it does, except under `features: paper`.",
        conditions.IS_PRETRAINED,
    )


class Pretraining(Part):
    """How the encoder is pre-trained."""

    prefix, when = "pretrain.", conditions.PRETRAINS
    epochs: int = key(100, "How many times pre-training passes over the graph's nodes.", ge=1)
    batches: int | None = key(
        None,
        "The most batches in an epoch, which then takes a sample of a large graph. A batch has up "
        "to 8,192 nodes.",
        ge=1,
    )
    lr: float = key(1e-3, "The learning rate of pre-training, which uses Adam.", gt=0)
    weight_decay: float = key(
        1e-5, "The share of each weight that is added to its gradient in pre-training.", ge=0
    )


PARTS: dict[str, Any] = {p.__name__.lower(): p for p in (Views, Network, Origin, Pretraining)}
CORE_KEYS = keys_of(Trial, *PARTS.values())


def marked(mark: Mark) -> list[str]:
    """Returns the keys that have the mark, in the order of their declaration."""
    return [name for name, declared in CORE_KEYS.items() if mark in declared.marks]


def changes_encoder(name: str) -> bool:
    """Whether each of the key's values needs a pre-training of its own."""
    return name in marked(ENCODER) or name.startswith("pretrain.")
