"""What ten minutes with scikit-learn give: the baselines that `recommended` has to match."""

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

from gsp_tune.data.features import STRUCTURAL_COLUMNS
from gsp_tune.data.graph import Dataset, dense, symmetrised

# With more columns than this, the features are taken for words.
MOST_MEASUREMENTS = 200
BASELINES = ["logistic", "extra trees", "label spreading"]


def baselines(data: Dataset) -> dict[str, np.ndarray]:
    """By baseline, a class for every node, from the labels that `data` has."""
    known = np.flatnonzero(data.labels >= 0)
    x, inverse_penalty = features_of(data)
    models = {
        "logistic": LogisticRegression(C=inverse_penalty, max_iter=1000),
        "extra trees": ExtraTreesClassifier(300, random_state=0),
    }
    found = {name: own.fit(x[known], data.labels[known]).predict(x) for name, own in models.items()}
    return found | {"label spreading": label_spreading(data)}


def features_of(data: Dataset) -> tuple[np.ndarray | sp.csr_array, float]:
    """Words are smoothed twice. Else: standardised columns, log degree, and neighbours' means."""
    adjacency, x = sp.csr_array(symmetrised(data.graph.adjacency)), data.graph.features
    if x.shape[1] > MOST_MEASUREMENTS:
        smoother = symmetric(adjacency + sp.eye_array(x.shape[0]))
        return normalize(smoother @ (smoother @ x)), 10
    degree = np.log1p(np.diff(adjacency.indptr))[:, None]
    own = scale(degree if data.columns == STRUCTURAL_COLUMNS else np.c_[dense(x), degree])
    return scale(np.c_[own, normalize(adjacency, "l1") @ own]), 1


def label_spreading(data: Dataset, alpha: float = 0.8, steps: int = 30) -> np.ndarray:
    """Zhou et al. 2004, on the weighted graph."""
    operator = symmetric(sp.csr_array(symmetrised(data.graph.adjacency)))
    scores = seeds = (data.labels[:, None] == np.arange(len(data.classes))).astype(float)
    for _ in range(steps):
        scores = alpha * (operator @ scores) + (1 - alpha) * seeds
    return scores.argmax(1)


def symmetric(adjacency: sp.csr_array) -> sp.csr_array:
    halves = sp.diags_array(adjacency.sum(axis=1).clip(1e-12) ** -0.5)
    return sp.csr_array(halves @ adjacency @ halves)
