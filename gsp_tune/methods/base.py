"""What a method is. Bundled methods and users' own extend the same class."""

from collections.abc import Collection, Mapping, Sequence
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
from gsp_tune.models.regions import Encode, Site

LAYER_HOOKS = ("prompt_edges", "prompt_layer_weight", "prompt_layer")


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


def linear_weight(inputs: int, outputs: int) -> nn.Parameter:
    """inputs × outputs, drawn as `torch.nn.Linear` draws its weight."""
    return nn.Parameter(torch.empty(inputs, outputs).uniform_(-1, 1) / inputs**0.5)


class Method(nn.Module, Hooks):
    """features → adapter → `prompt` → encoder → readout → `logits` → `loss`, for one split.

    As it stands this trains a linear head. Override the steps that your method changes;
    `prompt_edges`, `prompt_layer_weight` and `prompt_layer` act inside the encoder, and `lay_out`
    with `embed_nodes` around it. Keep all that prediction needs in parameters and buffers: they are
    what a checkpoint holds.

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
    tasks: ClassVar[Collection[str]] = ("node", "graph")
    has_prompt: ClassVar[bool] = True
    """Whether the `no-prompt` control applies."""
    pretrained: ClassVar[bool] = True
    tunes_encoder: ClassVar[bool] = False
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
    presets: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """Values that replace the space's. Validation picks one; a tie goes to the earlier."""
    sparsity_rule: Rule | None = None
    """Applied to its parameter after each step."""

    def __init__(self, options: Any, sizes: Sizes) -> None:
        super().__init__()
        self.options = options
        self.sizes = sizes
        self.head = linear_weight(sizes.embedding, sizes.classes)
        self.head_bias = nn.Parameter(torch.zeros(1, sizes.classes))

    def __init_subclass__(cls) -> None:
        cls.packable = vars(cls).get("packable", False)
        cls.stackable = cls.packable or vars(cls).get("stackable", False)
        if cls.lays_out() and cls.overrides("embed"):
            raise GspTuneError("embed_nodes takes the place of embed. Override one of them.")

    @classmethod
    def only_prompts(cls) -> bool:
        """Whether encoder, head and loss are left as they are, so that `views` and `head` apply."""
        return not (
            cls.overrides("embed", "logits", "loss") or cls.tunes_encoder or cls.reads_layers
        )

    @classmethod
    def has_hooks(cls) -> bool:
        """Whether it needs the encoder's layers within its reach."""
        return cls.rewires or cls.reads_layers or cls.overrides(*LAYER_HOOKS)

    @classmethod
    def needs_encoder(cls) -> bool:
        """Whether it acts inside the encoder or on the graph that the encoder reads."""
        return cls.has_hooks() or cls.lays_out()

    @classmethod
    def lays_out(cls) -> bool:
        """Whether it embeds through `lay_out` and `embed_nodes`."""
        return cls.overrides("lay_out", "embed_nodes")

    @classmethod
    def overrides(cls, *steps: str) -> bool:
        """Whether it has its own form of any of them."""
        return any(getattr(cls, step) is not getattr(Method, step) for step in steps)

    def see_graph(self, graph: Graph) -> None:
        """Called once it is built, for parameters whose size is the graph's. A fitted model's own
        then replace them, whichever graph it predicts."""

    def lay_out(self, site: Site) -> Any:
        """All that `embed_nodes` needs of the graph for `site.nodes`. It is made once and the
        splits share it, so it must depend on nothing that trains."""
        return site.region(site.nodes)

    def embed_nodes(self, layout: Any, encode: Encode) -> Tensor:
        """`site.nodes` × embedding. `encode(region)` runs adapter, prompt and encoder."""
        return encode(layout)

    def prompt(self, x: Tensor) -> Tensor:
        """nodes × features, to the same. `x` holds only some nodes: treat each row on its own."""
        return x

    def embed(self, x: Tensor, field: Field, encoder: Encoder) -> Tensor:
        """nodes × features, to items × embedding. Override it to change the graph too."""
        return encoder(self.prompt(x), field.blocks, self)

    def logits(self, z: Tensor) -> Tensor:
        """items × embedding, to items × classes."""
        return z @ self.head + self.head_bias

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        """The items' mean cross-entropy; in a stack, one per split, without the padding."""
        logits = self.logits(z).flatten(0, -2)
        each = F.cross_entropy(logits, labels.flatten(), ignore_index=UNLABELLED, reduction="none")
        return each.view_as(labels).sum(-1) / (labels != UNLABELLED).sum(-1)

    def before_training(self, z: Tensor, labels: Tensor) -> None:
        """Called without gradients, with the training items × embedding and their classes."""

    def resting(self, epoch: int) -> Collection[Tensor]:
        """The parameters that this epoch leaves alone."""
        return ()

    def after_step(self) -> None:
        """Called after each optimiser step and the sparsity rule, without gradients."""

    def after_training(self, z: Tensor, labels: Tensor) -> None:
        """Called like `before_training`, whenever training pauses for an evaluation."""

    def prompt_matrix(self) -> Tensor | None:
        """The prompt as features × k. Its share of zero rows is reported as `sparsity`."""
        if self.sparsity_rule is None:
            return None
        prompt = self.get_parameter(self.sparsity_rule.parameter)
        is_vector = prompt.dim() == 1 or prompt.shape[-2] != self.sizes.features
        return prompt.unsqueeze(-1) if is_vector else prompt
