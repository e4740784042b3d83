import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize

from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import Graph


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("measured", [[], [1, 4], range(9)])
def test_counts_get_tfidf_and_measurements_are_standardised_in_place(layout, measured):
    rng, measured = np.random.default_rng(0), list(measured)
    x = rng.poisson(0.3, (60, 9)).astype(np.float32)
    expected = TfidfTransformer(norm=None).fit_transform(x).toarray()
    for column in measured:
        x[:, column] = rng.normal(500, 30, 60)
        expected[:, column] = StandardScaler().fit_transform(x[:, [column]])[:, 0]
    graph = Graph(layout(x), sp.csr_array((60, 60), dtype=np.float32))
    found = Preprocessing.fit(graph, "weighted", undirected=True)(graph).features
    assert sp.issparse(found) == sp.issparse(graph.features)
    assert sp.csr_array(found).toarray() == pytest.approx(normalize(expected), abs=1e-4)
