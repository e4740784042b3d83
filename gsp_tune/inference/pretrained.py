"""A stored encoder, which embeds a dataset's files as its source's were."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from gsp_tune.data.encoder_input import EncoderInput
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.input_form import InputForm
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.runtime import CPU
from gsp_tune.storage import Bundle


class PretrainedEncoder(Encoder):
    """What `load_encoder` returns."""

    input: EncoderInput | None

    @classmethod
    def of(cls, bundle: Bundle, sources: Mapping[str, str]) -> Any:
        """Returns the stored encoder, frozen, with its input if the file holds that."""
        encoder: Any = cls.from_bundle(bundle, sources)
        encoder.input = EncoderInput.of(bundle)
        return encoder

    @torch.no_grad()
    def embed_dataset(self, dataset: Any) -> np.ndarray:
        """Returns a row for each node, or for each graph of a set, in the order of the data.

        Args:
            dataset: Anything that a space's `dataset` may be, with the source's columns.
        """
        if not (source := self.input):
            raise GspTuneError(
                "This encoder does not hold its input: it was imported, or is from a release "
                "before 0.8. Use embed(x, edge_index), or pre-train it again."
            )
        preprocessing, n_features = source.preprocessing, len(source.vocabulary.columns.usage)
        data = InputForm("", source.task, n_features, source.schema, preprocessing.learned).read(
            dataset
        )
        graph, adapter = preprocessing(data.graph), torch.tensor(source.projection)
        cuts = Cutter(graph).cuts(np.arange(graph.n_items), "node", self)
        fields = (Field(graph, [cut], self, CPU) for cut in cuts)
        return torch.cat([self(field.features @ adapter, field.blocks) for field in fields]).numpy()
