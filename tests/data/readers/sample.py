"""One small graph, which each way of saving it must give again."""

from functools import partial

import numpy as np
import pytest

from tests.data.readers import reading
from tests.data.readers.reading import dense

NODES = "id,label,size,kind\n007,pub,0.5,x\n7,café,-0.25,y\nc,,0.001,x\nd,pub,1,y\n"
EDGES = "source,target\n007,7\nc,007\n"
FEATURES = [[1, 0, 0.5], [0, 1, -0.25], [1, 0, 0.001], [0, 1, 1]]
read = partial(reading.read, nodes=NODES, edges=EDGES)


def assert_clean(dataset):
    assert (dataset.ids, dataset.classes) == (["007", "7", "c", "d"], ["café", "pub"])
    assert dataset.labels.tolist() == [1, 0, -1, 1]
    assert dense(dataset) == pytest.approx(np.array(FEATURES))
    assert np.transpose(dataset.graph.adjacency.nonzero()).tolist() == [[0, 2], [1, 0]]
