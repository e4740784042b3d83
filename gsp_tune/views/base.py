"""What a view is. Bundled views and users' own extend the same class."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.data.graph import Graph
from gsp_tune.views.data import ViewData


class View(nn.Module):
    """A description of each node that is made from features and edges, and from no label.

    Override `rows`. A trial joins the views that its `views` key names, and a head classifies the
    result. On a graph task, a graph's row is the mean of its nodes' rows.

    Args:
        options: The values of the view's own keys, as an instance of its `Options`.

    >>> class TwoSteps(View):
    ...     def rows(self, data):
    ...         return data.mean_of_neighbours(data.mean_of_neighbours(data.features))
    >>> TwoSteps(None).width is None
    True
    """

    Options: ClassVar[Any] = keys.Options
    """Its keys, which a space sets and searches like any other."""
    width: ClassVar[int | None] = None
    """The number of its columns, each of which is then standardised. Left at None, the view has
    the columns of `data.features`, and what the prompt adds to an item is added to it too."""
    tasks: ClassVar[Collection[str]] = ("node", "graph")
    """A space that names it for another task is refused."""
    describes_graphs: ClassVar[bool] = False
    """Whether `rows` has a row for each graph of a set, in place of one for each node."""
    reads_hops: ClassVar[bool] = False
    """Whether it reads `data.hops`, so that the key `hops` applies."""
    reads_edges: ClassVar[bool] = True
    """Whether it depends on the edges. A report tells what the graph adds by those that do not."""
    reads_direction: ClassVar[bool] = False
    """Whether it can tell which way an edge ran before `undirected` made it run both ways."""
    needs_encoder: ClassVar[bool] = False
    """Whether it is the encoder's output, which the model computes in place of `rows`."""
    keeps_lengths: ClassVar[bool] = False
    """Whether the size of its values matters, so that mixed rows must not be scaled to one."""
    scaled_after_prompt: ClassVar[bool] = True
    """Whether its rows are scaled to length one, where features are, once they are prompted."""

    def __init__(self, options: Any) -> None:
        super().__init__()
        self.options = options

    def fit(self, graph: Graph, adapter: Tensor) -> None:
        """Learns what `rows` needs of the training graph as a whole, and keeps it in buffers.

        A fitted model stores those buffers, and uses them on whichever graph it predicts.
        `graph.features @ adapter` is what `rows` gets as `data.features`.
        """

    def rows(self, data: ViewData) -> Tensor | np.ndarray:
        """Returns nodes × columns. The same data must always give the same rows."""
        raise NotImplementedError(f"{type(self).__name__} needs a method rows(data).")

    def weight(self, n_features: int) -> float:
        """Returns how much it counts in the mixture, where most views count 1."""
        return 1.0
