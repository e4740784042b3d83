"""All-in-One (Sun et al. 2023)."""

from collections.abc import Collection
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.data.graph import adjacency_of
from gsp_tune.data.receptive import Cut
from gsp_tune.data.subgraphs import mean_pooling
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.field import Field
from gsp_tune.models.layers import Block

# Two tokens, or a token and a node, are linked where the sigmoid of their product reaches this.
TOKEN_LINK = 0.3
NODE_LINK = 0.1
EPOCHS_PER_TURN = 10

# Links change rarely, and normalising a graph costs more than a step on it.
_last_blocks: WeakKeyDictionary[Field, tuple[bytes, list[Block]]] = WeakKeyDictionary()


class AllInOne(Method):
    """Learned tokens join each subgraph as extra nodes. Head and tokens train in turn."""

    class Options(keys.Options):
        tokens: int = keys.key(
            10, "How many learned nodes are added to each subgraph.", ge=1, le=100
        )

    acts_on = ("embedding",)
    readout = "subgraph"

    def __init__(self, options: Options, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        self.tokens = nn.Parameter(
            nn.init.kaiming_uniform_(torch.empty(options.tokens, sizes.features))
        )

    def resting(self, epoch: int) -> Collection[Tensor]:
        if self.sizes.epochs <= EPOCHS_PER_TURN:  # The tokens' turn would never come.
            return ()
        heads_turn = epoch // EPOCHS_PER_TURN % 2 == 0
        return [self.tokens] if heads_turn else [self.head, self.head_bias]

    def embed(self, x: Tensor, field: Field, encoder: Encoder) -> Tensor:
        (cut,) = field.cuts
        with torch.no_grad():
            token_links = ((self.tokens @ self.tokens.T).sigmoid() >= TOKEN_LINK).cpu().numpy()
            node_links = ((x @ self.tokens.T).sigmoid() >= NODE_LINK).cpu().numpy()
        links = token_links.tobytes() + node_links.tobytes()
        if field not in _last_blocks or _last_blocks[field][0] != links:
            joined = _with_tokens(cut, token_links, node_links, encoder)
            _last_blocks[field] = links, encoder.architecture.blocks([joined], x.device)
        return encoder(torch.cat([x, self.tokens]), _last_blocks[field][1])


def _with_tokens(
    cut: Cut, token_links: np.ndarray, node_links: np.ndarray, encoder: Encoder
) -> Cut:
    """Returns the cut in which each subgraph has its own copy of the tokens.

    `token_links` is tokens × tokens, and `node_links` is the cut's nodes × tokens. The new cut
    reads the nodes of `cut`, and after them the tokens.
    """
    union = cut.union
    assert union is not None
    position = np.searchsorted(cut.nodes, union.nodes)
    n_rows, n_graphs, n_tokens = len(position), len(union.offsets) - 1, len(token_links)
    size = n_rows + n_tokens * n_graphs
    # The copies of the tokens come after all the nodes, one subgraph's after another's.
    first_token = n_rows + n_tokens * np.arange(n_graphs)

    node, token = node_links[position].nonzero()
    token_pairs = np.stack(token_links.nonzero())
    among_tokens = (first_token[:, None] + token_pairs[:, None]).reshape(2, -1)
    sources = np.r_[first_token[union.owner[node]] + token, among_tokens[0]]
    targets = np.r_[node, among_tokens[1]]
    adjacency = union.adjacency.copy()
    adjacency.resize(size, size)
    adjacency = adjacency + adjacency_of(sources, targets, size)

    copied = np.r_[position, len(cut.nodes) + np.tile(np.arange(n_tokens), n_graphs)]
    owner = np.r_[union.owner, np.repeat(np.arange(n_graphs), n_tokens)]
    return encoder.architecture.cut_of_copies(cut.items, adjacency, copied, mean_pooling(owner))
