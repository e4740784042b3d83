"""The heads that need no label of the target: they know the classes' names, or a source's labels.

`training/knowledge.py` gives them their weights, which stay still while a prompt trains.
"""

from torch import Tensor

from gsp_tune.heads.linear import Linear


class _Known(Linear):
    trains = False

    def scores(self, z: Tensor) -> Tensor:
        # It may also know classes that have no label, which training and validation leave out.
        return super().scores(z)[..., : self.n_classes]


class Names(_Known):
    """The class whose name or description is nearest to the item's text, by the text model."""

    knows = "names"
    keeps_columns = True
    stackable = True


class Source(_Known):
    """The classifier that `supervised` pre-training fitted to the source's labels."""

    knows = "source"
    keeps_columns = True
    usual_temperature = 1.3  # It was calibrated on the source, and does less well elsewhere.
    stackable = True


class NamesPrototypes(_Known):
    """The nearest of the means of the items that `names` gives to each class."""

    knows = "names"
    usual_temperature = 2.5
    stackable = True


class SourcePrototypes(_Known):
    """The nearest of the means of the items that `source` gives to each class."""

    knows = "source"
    usual_temperature = 2.5
    stackable = True
