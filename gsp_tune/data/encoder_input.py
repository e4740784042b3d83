"""What an encoder was given in pre-training, and whether another graph can give it the same."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from gsp_tune.data.column_matching import LEAST_SHARED, Columns, Conversion
from gsp_tune.data.features import Preprocessing, columns_read
from gsp_tune.data.graph import Dataset
from gsp_tune.data.language.model import LanguageModel
from gsp_tune.data.weight_unit import fit_unit
from gsp_tune.storage import Bundle, digest, prefixed, under

PREFIX = "input."


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The columns of a source, and the text model, that an encoder reads."""

    name: str
    """What the source is called."""
    fingerprint: str
    """That of its graph as it was read."""
    columns: Columns
    kept: np.ndarray
    """The places of the columns that are read."""
    text_model: LanguageModel | None

    @classmethod
    def of(cls, source: Dataset, text: str) -> Self:
        """Describes the source under that value of the key `text`."""
        graph = source.graph
        model = graph.texts.model if graph.texts and text != "words" else None
        kept = columns_read(graph, text)
        return cls(source.name, graph.fingerprint, Columns.of(source), kept, model)

    def shared_with(self, data: Dataset) -> "Shared":
        """Finds what the data has of it."""
        columns, texts = Columns.of(data), data.graph.texts
        conversion = Conversion.between(columns, self.columns, self.kept)
        usage = self.columns.usage[self.kept]
        shares = [usage[conversion.columns >= 0].sum() / usage.sum()] if usage.any() else []
        if self.text_model:
            if not texts or texts.model.revision != self.text_model.revision:
                return Shared(self, conversion, lacks_text_model=True)
            shares.append(1.0)  # Its vectors weigh as much as all other columns together.
        by_position = columns.names is None or self.columns.names is None
        return Shared(self, conversion, float(np.mean(shares or 0)) >= LEAST_SHARED, by_position)


@dataclass(frozen=True, eq=False)
class Shared:
    """What one dataset has of an encoder's vocabulary."""

    vocabulary: Vocabulary
    conversion: Conversion
    is_enough: bool = False
    """Whether the dataset goes through the source's weighting and projection."""
    by_position: bool = False
    lacks_text_model: bool = False

    def in_words(self, target: str) -> str:
        """Says how much of it the `target` has, and what follows from that."""
        source, model = self.vocabulary.name, self.vocabulary.text_model
        own_way = "so it is projected on its own, and little of pre-training carries over."
        if self.lacks_text_model:
            assert model
            return f"{target} lacks dataset.text_model={model.name}, which {source} had, {own_way}"
        found, wanted = np.count_nonzero(self.conversion.columns >= 0), len(self.vocabulary.kept)
        parts = [f"{found:,} of the {wanted:,} features"] if wanted else []
        parts += ["the text model"] if model else []
        has = f"{target} has {' and '.join(parts)} of {source}"
        if not self.is_enough:
            return f"{has}, {own_way}"
        how = " (by position, since they have no names)" if self.by_position and wanted else ""
        return f"{has}{how}, so it goes through that source's weighting and projection."


@dataclass(frozen=True, eq=False)
class EncoderInput:
    """All that leads from a source's files to an encoder's first layer."""

    vocabulary: Vocabulary
    schema: dict[str, Any] | None
    task: str
    preprocessing: Preprocessing
    projection: np.ndarray

    def preprocessing_of(self, data: Dataset, shared: Shared, undirected: bool) -> Preprocessing:
        """Returns the source's preprocessing for other data. Only its edges stay its own."""
        learned = {k: v for k, v in self.preprocessing.learned.items() if k != "edge_weights"}
        source = digest(self.vocabulary.fingerprint, self.preprocessing.scaling)
        learned |= vars(shared.conversion) | fit_unit(data.graph.adjacency)
        learned["source"] = np.frombuffer(source.encode(), np.uint8)
        return Preprocessing(self.preprocessing.scaling, undirected, learned)

    def added_to(self, encoder: Bundle) -> Bundle:
        """Returns the encoder with this as its input."""
        vocabulary, preprocessing = self.vocabulary, self.preprocessing
        arrays = prefixed("columns.", vocabulary.columns.arrays())
        arrays |= prefixed("learned.", preprocessing.learned)
        arrays |= {"kept": vocabulary.kept, "projection": self.projection}
        meta = {
            "name": vocabulary.name,
            "fingerprint": vocabulary.fingerprint,
            "columns": vocabulary.columns.names,
            "text_model": vocabulary.text_model and asdict(vocabulary.text_model),
            "schema": self.schema,
            "task": self.task,
            "scaling": preprocessing.scaling,
            "undirected": preprocessing.undirected,
        }
        arrays = encoder.arrays | prefixed(PREFIX, arrays)
        return replace(encoder, arrays=arrays, meta=encoder.meta | {"input": meta})

    @classmethod
    def of(cls, encoder: Bundle) -> Self | None:
        """Reverses `added_to`. An imported encoder has no input, nor has an earlier release's."""
        if not (meta := encoder.meta.get("input")):
            return None
        arrays = under(PREFIX, encoder.arrays)
        columns = Columns(meta["columns"], **under("columns.", arrays))
        model = meta["text_model"] and LanguageModel(**meta["text_model"])
        vocabulary = Vocabulary(meta["name"], meta["fingerprint"], columns, arrays["kept"], model)
        preprocessing = Preprocessing(
            meta["scaling"], meta["undirected"], under("learned.", arrays)
        )
        return cls(vocabulary, meta["schema"], meta["task"], preprocessing, arrays["projection"])
