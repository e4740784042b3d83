"""What a head is. Bundled heads and users' own extend the same class."""

from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from gsp_tune.config import keys


class Head(nn.Module):
    """A classifier on the mixed views, for one split.

    Override `scores`, and `fit` if it starts from the training labels. Keep all that it learns in
    parameters and buffers, because those are what a fitted model stores. Parameters train with the
    prompt, and buffers stay as `fit` left them.

    Args:
        options: The values of the head's own keys, as an instance of its `Options`.
        width: The number of columns in an item's embedding.
        n_classes: The number of classes.

    >>> import torch
    >>> class NearestMean(Head):
    ...     def fit(self, z, labels):
    ...         means = [z[labels == label].mean(0) for label in range(self.n_classes)]
    ...         self.register_buffer("means", torch.stack(means))
    ...
    ...     def scores(self, z):
    ...         return -torch.cdist(z, self.means)
    >>> head = NearestMean(None, width=2, n_classes=2)
    >>> head.fit(torch.eye(2), torch.tensor([0, 1]))
    >>> head.scores(torch.tensor([[0.1, 0.9]])).argmax(1)
    tensor([1])
    """

    Options: ClassVar[Any] = keys.Options
    """Its keys, which a space sets and searches like any other."""
    trains: ClassVar[bool] = True
    """Whether its parameters train. If not, they stay as `fit` left them."""
    components: ClassVar[int | None] = None
    """The number of principal axes that it gets. Left at None, the key `components` decides."""
    keeps_columns: ClassVar[bool] = False
    """Whether it gets the views' own columns, each standardised, in place of principal axes. With
    more than 100 features or with an encoder, those columns are the features' singular axes."""
    kernel_columns: ClassVar[bool] = False
    """Whether it also gets columns that approximate a Gaussian kernel."""
    refines: ClassVar[bool] = False
    """Whether it has `refined`, so that the key `refinements` applies."""
    usual_temperature: ClassVar[float] = 1.0
    """What its scores are divided by where no label can be held out to calibrate them."""
    holds_rows: ClassVar[bool] = True
    """Whether what it stores may give training items away, as the rows of a nearest-neighbour
    head do. Such a model stays out of a shared MLflow store, unless the sweep says otherwise."""
    knows: ClassVar[str | None] = None
    """For the bundled heads that read no label, what they go by: `names` or `source`."""
    stackable: ClassVar[bool] = False
    """Whether `scores` also works with a leading axis of models on its input and its parameters,
    so that splits and trials can train as one batch. A subclass has to say so again."""

    def __init__(self, options: Any, width: int, n_classes: int) -> None:
        super().__init__()
        self.options, self.width, self.n_classes = options, width, n_classes
        self.warning = ""
        """What `fit` has to tell the user, if anything. The verdict shows it."""

    def __init_subclass__(cls) -> None:
        cls.stackable = vars(cls).get("stackable", False)

    def fit(self, z: Tensor, labels: Tensor) -> None:
        """Starts from the training items × `width` and their classes, before the first epoch."""

    def scores(self, z: Tensor) -> Tensor:
        """Maps items × `width` to logits, items × classes. The prompt learns by their gradient."""
        raise NotImplementedError(f"{type(self).__name__} needs a method scores(z).")

    def refined(self, z: Tensor, label_counts: np.ndarray | None, rounds: int) -> Self:
        """Returns a copy that has been adjusted to all items, without their labels.

        `label_counts` are the labels of each class that the head has trained on, or None if it has
        only been fitted.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method refined.")
