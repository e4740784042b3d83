"""The heads that are solved on the training labels, and stay still while the prompt trains."""

import warnings

import numpy as np
from torch import Tensor

from gsp_tune.heads.linear import Linear
from gsp_tune.models.prototypes import SHARPNESS

MOST_SOLVER_STEPS = 2000
LOGIT_WITHOUT_LABELS = -1e4
NOT_CONVERGED = (
    "The logistic regression of the head stopped before it had converged, so it may be less "
    "accurate than it could be."
)


class Logistic(Linear):
    """scikit-learn's logistic regression."""

    # The penalty is on the summed loss, so it weighs less as the labels grow.
    inverse_penalty = 10 / SHARPNESS**2
    trains = False
    components = 128  # Its penalty keeps it from the small axes, so it can be given more of them.
    stackable = True

    def fit(self, z: Tensor, labels: Tensor) -> None:
        # Importing scikit-learn takes a second, which workers without this head need not wait.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        solver = LogisticRegression(C=self.inverse_penalty, max_iter=MOST_SOLVER_STEPS)
        # Its only other warning is that one label a class looks like a regression.
        with warnings.catch_warnings(record=True, action="always") as warned:
            solver.fit(z.cpu().numpy(), labels.cpu().numpy())
        if any(warning.category is ConvergenceWarning for warning in warned):
            self.warning = NOT_CONVERGED

        solved = np.c_[solver.coef_, solver.intercept_].T
        if solved.shape[1] == 1:  # For two classes it gives only the difference of their logits.
            solved = solved * [-0.5, 0.5]
        weights_above_bias = np.zeros((self.width + 1, self.n_classes), np.float32)
        weights_above_bias[-1] = LOGIT_WITHOUT_LABELS
        weights_above_bias[:, solver.classes_] = solved
        self.weight.copy_(z.new_tensor(weights_above_bias[:-1]))
        self.bias.copy_(z.new_tensor(weights_above_bias[-1:]))


class ColumnLogistic(Logistic):
    """Logistic regression on the views' own columns, in which an outlying item stays far out."""

    inverse_penalty = 1.0
    keeps_columns = True
    stackable = True


class KernelLogistic(Logistic):
    """Logistic regression with more columns, which let it draw curved boundaries."""

    kernel_columns = True
    stackable = True
