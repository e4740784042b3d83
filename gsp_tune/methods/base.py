"""What a method is. Bundled methods and users' own extend the same class."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.data.graph import UNLABELLED, Graph
from gsp_tune.errors import GspTuneError
from gsp_tune.methods.sparsity import Rule
from gsp_tune.models.encoder import Encoder, Hooks
from gsp_tune.models.field import Field
from gsp_tune.models.layers import linear_weight
from gsp_tune.models.regions import Encode, Site

STEPS_BY_PLACE = {
    "features": ("prompt",),
    "layers": ("prompt_edges", "prompt_layer_weight", "prompt_layer"),
    "graph": ("lay_out", "embed_nodes"),
    "nodes": ("see_graph",),
    "embedding": ("embed",),
    "head": ("logits", "loss"),
}
"""Where a method can act, and the steps that act there."""


@dataclass(frozen=True)
class Sizes:
    """The width of what is prompted and of an item's embedding, the classes, and the epochs."""

    features: int
    embedding: int
    classes: int
    epochs: int = 1
    layers: Sequence[int] = ()
    """The width of the encoder's input, then of each layer's output. Empty without an encoder."""
    weights: Sequence[Sequence[int]] = ()
    """The shape of each layer's weight, for a method that acts inside the encoder."""


class Method(nn.Module, Hooks):
    """A way to adapt a frozen encoder, for one split.

    The steps are features → adapter → `prompt` → encoder → readout → `logits` → `loss`. As it
    stands, this class trains a linear head. Override the steps that your method changes. Keep all
    that prediction needs in parameters and buffers, because those are what a fitted model stores.

    Args:
        options: The values of the method's own keys, as an instance of its `Options`.
        sizes: The widths that its parameters need: `features`, `embedding`, `classes`, and for
            each layer `layers` and `weights`. It also has the number of `epochs`.

    >>> class Shift(Method):
    ...     def __init__(self, options, sizes):
    ...         super().__init__(options, sizes)
    ...         self.p = nn.Parameter(torch.zeros(sizes.features))
    ...         self.sparsity_rule = gsp_tune.L1("p", lam=1e-3)
    ...
    ...     def prompt(self, x):
    ...         return x + self.p
    >>> Shift(None, Sizes(features=5, embedding=8, classes=3)).prompt_matrix().shape
    torch.Size([5, 1])
    """

    Options: ClassVar[Any] = keys.Options
    """Its keys, which a space sets and searches like any other."""
    acts_on: ClassVar[Collection[str]] = ()
    """Where it acts, among the places of `STEPS_BY_PLACE`. Training skips the steps of all other
    places. A class that does not say gets the places of the steps that it overrides."""
    tasks: ClassVar[Collection[str]] = ("node", "graph")
    """A sweep skips it on any other task, and says so."""
    has_prompt: ClassVar[bool] = True
    """Whether the `no-prompt` control applies."""
    pretrained: ClassVar[bool] = True
    """Whether its encoder is pre-trained, or starts at random."""
    tunes_encoder: ClassVar[bool] = False
    """Whether the encoder's weights train too."""
    objective: ClassVar[str | None] = None
    """The pre-training that the method is defined on, whatever the space says."""
    readout: ClassVar[str | None] = None
    """`node`, `subgraph` or `neighbourhood`, where the method is defined on one. `centre` is `node`
    for a few hundred at a time, which bounds what `lay_out` keeps for each."""
    rewires: ClassVar[bool] = False
    """Whether `lay_out` calls `site.rewired`, which needs a bundled backbone."""
    stackable: ClassVar[bool] = False
    """Whether its steps also work with a leading axis of splits on all inputs and parameters, so
    that splits can train as one batch. A subclass has to say so again."""
    packable: ClassVar[bool] = False
    """Whether it is stackable, reads `lam` and `nonzeros` only to make its sparsity rule, and does
    the same tensor operations at every step, none of them random. Trials then train as one batch,
    and on a GPU their step is replayed. A subclass has to say so again."""
    sparsity_rule: Rule | None = None
    """Training applies this rule to the parameter that it names, after each step."""

    def __init__(self, options: Any, sizes: Sizes) -> None:
        super().__init__()
        self.options = options
        self.sizes = sizes
        self.head = linear_weight(sizes.embedding, sizes.classes)
        self.head_bias = nn.Parameter(torch.zeros(1, sizes.classes))

    def __init_subclass__(cls) -> None:
        declared = vars(cls)
        cls.packable = declared.get("packable", False)
        cls.stackable = cls.packable or declared.get("stackable", False)
        cls.acts_on = _places_of(cls, declared.get("acts_on"))
        if {"graph", "embedding"} <= set(cls.acts_on):
            raise GspTuneError("embed_nodes takes the place of embed. Override one of them.")

    @classmethod
    def takes_views(cls) -> bool:
        """Whether it leaves the encoder, the head and the loss alone, so that `views` applies."""
        replaces_a_part = "embedding" in cls.acts_on or "head" in cls.acts_on
        return not (replaces_a_part or cls.tunes_encoder or cls.reads_layers)

    @classmethod
    def opens_layers(cls) -> bool:
        """Whether it needs each of the encoder's layers within its reach."""
        return "layers" in cls.acts_on or cls.rewires or cls.reads_layers

    @classmethod
    def needs_encoder(cls) -> bool:
        """Whether it acts inside the encoder, or on the graph that the encoder reads."""
        return cls.opens_layers() or "graph" in cls.acts_on

    def see_graph(self, graph: Graph) -> None:
        """Called once it is built, for parameters whose size is the graph's. A fitted model's own
        then replace them, whichever graph it predicts."""

    def lay_out(self, site: Site) -> Any:
        """Returns all that `embed_nodes` needs of the graph for `site.nodes`. It is made once and
        the splits share it, so it must depend on nothing that trains."""
        return site.region(site.nodes)

    def embed_nodes(self, layout: Any, encode: Encode) -> Tensor:
        """Returns `site.nodes` × embedding. `encode(region)` runs adapter, prompt and encoder."""
        return encode(layout)

    def prompt(self, x: Tensor) -> Tensor:
        """Changes nodes × features. `x` holds only some nodes: treat each row on its own."""
        return x

    def embed(self, x: Tensor, field: Field, encoder: Encoder) -> Tensor:
        """Maps nodes × features to items × embedding. Override it to change the graph too."""
        return encoder(self.prompt(x), field.blocks, self)

    def logits(self, z: Tensor) -> Tensor:
        """Maps items × embedding to items × classes."""
        return z @ self.head + self.head_bias

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        """Returns what training minimises, from the items × embedding and their classes."""
        return mean_cross_entropy(self.logits(z), labels)

    def before_training(self, z: Tensor, labels: Tensor) -> None:
        """Called without gradients, with the training items × embedding and their classes."""

    def resting(self, epoch: int) -> Collection[Tensor]:
        """Returns the parameters that this epoch leaves alone."""
        return ()

    def after_step(self) -> None:
        """Called after each optimiser step and the sparsity rule, without gradients."""

    def after_training(self, z: Tensor, labels: Tensor) -> None:
        """Called like `before_training`, whenever training pauses for an evaluation."""

    def prompt_matrix(self) -> Tensor | None:
        """Returns the prompt as features × k. Its share of zero rows is reported as `sparsity`."""
        if self.sparsity_rule is None:
            return None
        prompt = self.get_parameter(self.sparsity_rule.parameter)
        is_vector = prompt.dim() == 1 or prompt.shape[-2] != self.sizes.features
        return prompt.unsqueeze(-1) if is_vector else prompt


def mean_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns the mean over the items. In a stack each split has its own, without its padding."""
    each = F.cross_entropy(
        logits.flatten(0, -2), labels.flatten(), ignore_index=UNLABELLED, reduction="none"
    )
    return each.view_as(labels).sum(-1) / (labels != UNLABELLED).sum(-1)


def _places_of(method: type[Method], declared: Collection[str] | None) -> tuple[str, ...]:
    """Returns where a class acts. Raises if what it declares would leave a step of its unused."""
    overridden = {
        place: step
        for place, steps in STEPS_BY_PLACE.items()
        for step in steps
        if getattr(method, step) is not getattr(Method, step)
    }
    if declared is None:
        return tuple(dict.fromkeys([*method.acts_on, *overridden]))
    places = (declared,) if isinstance(declared, str) else tuple(declared)
    if unknown := [place for place in places if place not in STEPS_BY_PLACE]:
        known = ", ".join(STEPS_BY_PLACE)
        raise GspTuneError(f"acts_on has no place called '{unknown[0]}'. Choose from {known}.")
    for place, step in overridden.items():
        if place not in places:
            raise GspTuneError(f"{method.__name__} overrides {step}, so add '{place}' to acts_on.")
    return places
