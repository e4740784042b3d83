"""When each key of a trial applies, in words and as a test."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gsp_tune.config.keys import When
from gsp_tune.config.registry import HEADS, METHODS, VIEWS, is_plugin


@dataclass(frozen=True)
class Draft:
    """A trial's keys before those that do not apply are dropped, and the classes that they name."""

    values: Mapping[str, Any]
    sources: Mapping[str, str]

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    @cached_property
    def method(self) -> Any:
        """A subclass of `Method`."""
        return METHODS.resolve(self["method"], self.sources)

    @cached_property
    def head(self) -> Any:
        """A subclass of `Head`."""
        return HEADS.resolve(self["head"], self.sources)

    @cached_property
    def views(self) -> list[Any]:
        """Subclasses of `View`. The list is empty where the key is unset."""
        return [VIEWS.resolve(name, self.sources) for name in view_names(self["views"])]

    @cached_property
    def has_encoder(self) -> bool:
        """Whether the encoder's output is read, as it always is without views."""
        return not self.views or any(view.needs_encoder for view in self.views)

    @property
    def loads_encoder(self) -> bool:
        """Whether the encoder comes from a checkpoint."""
        return self.method.pretrained and self["pretrain.checkpoint"] is not None

    @property
    def builds_encoder(self) -> bool:
        """Whether there is an encoder whose shape the keys decide."""
        return self.has_encoder and not self.loads_encoder

    @property
    def skips_pretraining(self) -> bool:
        """Whether the encoder keeps random weights."""
        return self["pretrain.objective"] == "none"


def view_names(views: str | None) -> list[str]:
    """Splits a value of the key `views` into its names."""
    return [name.strip() for name in views.split("+")] if views else []


def _takes_views(method: Any) -> bool:
    return method.takes_views()


def _is_pretrained(method: Any) -> bool:
    return method.pretrained


def _on_views(words: str, holds: Any = lambda draft: True) -> When:
    return When(words, lambda draft: bool(draft.views) and holds(draft), _takes_views)


CONFIGURED = When(methods=lambda method: True)
"""Holds under every method but the baselines, which bring their own values."""
WITH_ADAM = When(
    "with any `optimizer` but `sgd`", lambda draft: draft["optimizer"] != "sgd", CONFIGURED.methods
)
WITH_TEXT_MODEL = When("with `dataset.text_model`", methods=CONFIGURED.methods)
READS_OUT = When(
    "on a node task with an encoder",
    lambda draft: draft.has_encoder and draft.method.readout in (None, "subgraph"),
    lambda method: method.readout is None,
)

TAKES_VIEWS = _on_views("")
WITH_VIEWS = _on_views("with `views`")
SMOOTHS = _on_views(
    "with the view `smoothed` or `propagated`",
    lambda draft: any(view.reads_hops for view in draft.views),
)
POOLS = _on_views(
    "on a graph task, with any view but `size`, and a head that learns from labels",
    lambda draft: not (draft.head.knows or all(view.describes_graphs for view in draft.views)),
)
REFINES = _on_views("with `head: prototypes`", lambda draft: draft.head.refines)
CHOOSES_AXES = _on_views(
    "with `views`, and the head `linear` or one of prototypes",
    lambda draft: draft.head.components is None and not draft.head.keeps_columns,
)
WHITENS = _on_views(
    "with `views`, and any head but `column-logistic`, `forest`, `names` and `source`",
    lambda draft: not draft.head.keeps_columns,
)
ON_NODES = _on_views("on a node task, with `views`")
SPREADS = _on_views(
    "with `diffusion`, and a head that learns from labels",
    lambda draft: draft["diffusion"] and not draft.head.knows,
)

BUILDS_ENCODER = When(
    "with an encoder, and no `pretrain.checkpoint`",
    lambda draft: draft.builds_encoder,
    CONFIGURED.methods,
)
# A checkpoint holds weights and no code, so a user's backbone is named beside it.
NAMES_BACKBONE = When(
    "with an encoder; beside `pretrain.checkpoint`, only if the backbone is your own",
    lambda draft: draft.builds_encoder or (draft.has_encoder and is_plugin(draft["backbone"])),
    CONFIGURED.methods,
)
LOADS_ENCODER = When("with an encoder", lambda draft: draft.loads_encoder, _is_pretrained)
# With `none`, a checkpoint gives its architecture random weights: the `random-encoder` control.
CHOOSES_OBJECTIVE = When(
    "with an encoder, and no `pretrain.checkpoint`",
    lambda draft: draft.method.pretrained and (draft.skips_pretraining or not draft.loads_encoder),
    lambda method: method.pretrained and method.objective is None,
)
# An untrained encoder keeps its dataset, which also decides where a learned adapter starts.
HAS_SOURCE = When(
    "with an encoder, and no `pretrain.checkpoint`",
    lambda draft: draft.method.pretrained and draft.builds_encoder,
    _is_pretrained,
)
IS_PRETRAINED = When(
    "with an encoder", lambda draft: draft.method.pretrained and draft.has_encoder, _is_pretrained
)
PRETRAINS = When(
    "where an encoder is pre-trained",
    lambda draft: HAS_SOURCE.holds(draft) and not draft.skips_pretraining,
    _is_pretrained,
)
