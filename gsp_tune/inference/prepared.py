"""A dataset as fitted models need it, made once for all the members of an average."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gsp_tune.config.catalog import EgoRule
from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import Dataset, Graph
from gsp_tune.data.order import in_id_order, item_order
from gsp_tune.storage import digest


class Prepared:
    """Models that get the same graph from it also share the views of that graph."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._graphs: dict[str, Graph] = {}

    def order(self, by_id: bool) -> np.ndarray:
        """Returns the items' rows in the data, in the order in which `graph` has them."""
        return self._id_order if by_id else np.arange(self.data.graph.n_items)

    def graph(self, by_id: bool, preprocess: Preprocessing, ego: dict[str, int]) -> Graph:
        """Returns the preprocessed graph, with its items in the order of their ids if `by_id`."""
        learned = [preprocess.learned[name] for name in sorted(preprocess.learned)]
        key = digest(by_id, preprocess.scaling, preprocess.undirected, ego, *learned)
        if key not in self._graphs:
            graph = self._graph_by_id if by_id else self.data.graph
            self._graphs[key] = preprocess(replace(graph, ego=EgoRule(**ego)))
        return self._graphs[key]

    @cached_property
    def _id_order(self) -> np.ndarray:
        return item_order(self.data)

    @cached_property
    def _graph_by_id(self) -> Graph:
        return in_id_order(self.data.without_labels(), self._id_order).graph
