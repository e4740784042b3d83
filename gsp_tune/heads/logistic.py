"""The heads that are solved on the training labels, and stay still while the prompt trains."""

import warnings

import numpy as np
from torch import Tensor

from gsp_tune.heads.linear import Linear
from gsp_tune.models.prototypes import SHARPNESS
from gsp_tune.storage import digest

MOST_SOLVER_STEPS = 2000
LOGIT_WITHOUT_LABELS = -1e4
NOT_CONVERGED = (
    "The logistic regression of the head stopped before it had converged, so it may be less "
    "accurate than it could be."
)
MOST_REMEMBERED = 100

_solutions: dict[str, tuple[np.ndarray, str]] = {}
"""The latest ones. Trials that differ only in their prompt all start from the same."""


class Logistic(Linear):
    """scikit-learn's logistic regression."""

    # The penalty is on the summed loss, so it weighs less as the labels grow.
    inverse_penalty = 10 / SHARPNESS**2
    trains = False
    components = 128  # Its penalty keeps it from the small axes, so it can be given more of them.
    stackable = True

    def fit(self, z: Tensor, labels: Tensor) -> None:
        rows, classes = z.cpu().numpy(), labels.cpu().numpy()
        key = digest(rows, classes, self.n_classes, self.inverse_penalty, MOST_SOLVER_STEPS)
        if key not in _solutions:
            if len(_solutions) >= MOST_REMEMBERED:
                del _solutions[next(iter(_solutions))]
            _solutions[key] = self._solved(rows, classes)
        weights_above_bias, self.warning = _solutions[key]
        self.weight.copy_(z.new_tensor(weights_above_bias[:-1]))
        self.bias.copy_(z.new_tensor(weights_above_bias[-1:]))

    def _solved(self, rows: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, str]:
        """Returns the weights with the bias as their last row, and a warning or nothing."""
        # Importing scikit-learn takes a second, which workers without this head need not wait.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        solver = LogisticRegression(C=self.inverse_penalty, max_iter=MOST_SOLVER_STEPS)
        # Its only other warning is that one label a class looks like a regression.
        with warnings.catch_warnings(record=True, action="always") as warned:
            solver.fit(rows, classes)
        converged = all(warning.category is not ConvergenceWarning for warning in warned)

        solved = np.c_[solver.coef_, solver.intercept_].T
        if solved.shape[1] == 1:  # For two classes it gives only the difference of their logits.
            solved = solved * [-0.5, 0.5]
        weights_above_bias = np.zeros((self.width + 1, self.n_classes), np.float32)
        weights_above_bias[-1] = LOGIT_WITHOUT_LABELS
        weights_above_bias[:, solver.classes_] = solved
        return weights_above_bias, "" if converged else NOT_CONVERGED


class ColumnLogistic(Logistic):
    """Logistic regression on the views' own columns, in which an outlying item stays far out."""

    inverse_penalty = 1.0
    keeps_columns = True
    stackable = True


class KernelLogistic(Logistic):
    """Logistic regression with more columns, which let it draw curved boundaries."""

    kernel_columns = True
    stackable = True
