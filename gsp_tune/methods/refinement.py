"""A prototype head that is refined on all items, without their labels, once it is trained."""

import numpy as np
import torch
from scipy.special import softmax

from gsp_tune.methods.loop import GradientLearner, fields_for, readout_of
from gsp_tune.methods.prototypes import refined

# What one label counts for against its class's unlabelled items, which count 1 together. So with
# many labels, as in a refit, the trained head stays nearly as it is.
TRUST_PER_LABEL = 0.25


class RefiningLearner(GradientLearner):
    """The models keep their unrefined heads, so a pause for pruning changes no result."""

    @torch.no_grad()
    def _refine(self) -> None:
        reader, splits = self.problem.reader, self.problem.splits
        everything = np.arange(reader.graph.n_items)
        fields = fields_for(self.models[0], reader, everything, readout_of(self.config))
        chunks = [[model.eval()(field) for model in self.models] for field in fields]
        self._z = [torch.cat(own).cpu().numpy() for own in zip(*chunks, strict=True)]
        self._heads = []
        for model, z, own in zip(self.models, self._z, splits.train, strict=True):
            head, bias = (p.cpu().numpy() for p in (model.method.head, model.method.head_bias))
            labels = np.bincount(splits.labels[own], minlength=splits.n_classes)
            trust = TRUST_PER_LABEL * labels[:, None].astype(np.float32)
            self._heads.append((refined(z, head.T, trust, self.config.refinements, bias.T).T, bias))

    def train_until(self, epoch: int) -> None:
        super().train_until(epoch)
        self._refine()

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        pairs = zip(self._z, self._heads, strict=True)
        return softmax(np.stack([z[items] @ head + bias for z, (head, bias) in pairs]), axis=-1)

    def weights(self, split: int) -> dict[str, np.ndarray]:
        return super().weights(split) | {"method.head": self._heads[split][0].copy()}
