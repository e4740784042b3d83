"""What a configuration takes from elsewhere: a source's input and labels, and class names."""

from typing import TYPE_CHECKING

import numpy as np

from gsp_tune.config.catalog import PUBLISHED
from gsp_tune.config.trial import Config, DatasetSpec
from gsp_tune.data.encoder_input import EncoderInput, Shared, Vocabulary
from gsp_tune.data.footprint import footprint_of, overlaps
from gsp_tune.data.graph import UNLABELLED, Dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import INPUT_WIDTH
from gsp_tune.pretrain.supervised import SourceLabels
from gsp_tune.storage import Bundle, digest, prefixed, under
from gsp_tune.training.class_lists import answerable_classes, described_classes, source_labels
from gsp_tune.training.knowledge import KnownClasses
from gsp_tune.wording import counted

if TYPE_CHECKING:
    from gsp_tune.training.inputs import Inputs

FOOTPRINT = "footprint."


class Transfer:
    """The part of `Inputs` that joins a target to its sources. It makes each thing once."""

    def __init__(self, inputs: "Inputs") -> None:
        self._inputs = inputs

    def text_of(self, config: Config, spec: DatasetSpec) -> str:
        """Returns the value of `text` for a graph. A source's vectors need the target's model."""
        ours, theirs = (self._inputs.dataset(s).graph.texts for s in (config.dataset, spec))
        if ours and theirs and ours.model.revision == theirs.model.revision:
            return config.text or "both"
        return "words"

    def shared(self, config: Config, spec: DatasetSpec) -> Shared | None:
        """Returns what a graph has of the encoder's input, or None if that is not asked."""
        keeps = config.origin.keeps_input
        keeps = config.knows == "source" or (config.features != "paper" if keeps is None else keeps)
        if not keeps or config.adapter == "none" or config.features == "degree":
            return None
        if not config.origin.checkpoint:
            if not config.origin.dataset or spec == config.corpus[0]:
                return None
            ours, theirs = (PUBLISHED.get(str(each)) for each in (spec, config.corpus[0]))
            if ours and theirs and ours.features != theirs.features:
                return None  # Two such benchmarks need not be read, or downloaded, to be compared.
        vocabulary, data = self._vocabulary(config), self._inputs.dataset(spec)
        if vocabulary is None or (config.knows == "names" and not vocabulary.text_model):
            return None
        return self._inputs.once((vocabulary, data), lambda: vocabulary.shared_with(data))

    def goes_through_source(self, config: Config, spec: DatasetSpec) -> bool:
        """Whether a graph gets the first source's weighting and projection in place of its own."""
        shared = self.shared(config, spec)
        return bool(shared and shared.is_enough)

    def encoder_input(self, config: Config) -> EncoderInput:
        """Returns the input of the first source, or the one that a checkpoint holds."""
        inputs, vocabulary = self._inputs, self._vocabulary(config)
        assert vocabulary
        if config.origin.checkpoint and (stored := self._stored_input(config.origin.checkpoint)):
            return stored
        source, graph = inputs.dataset(config.corpus[0]), inputs.graph(config, config.corpus[0])
        preprocessing = inputs.preprocessing(config, config.corpus[0])
        parts = (source.schema, graph.task, preprocessing, inputs.svd(graph, INPUT_WIDTH))
        return inputs.once((vocabulary, graph), lambda: EncoderInput(vocabulary, *parts))

    def labels(self, config: Config) -> tuple[SourceLabels, int]:
        """Returns the sources' labels without the target's, and how many those were."""
        sources = tuple(map(self._inputs.ordered, config.corpus))
        target = self._inputs.ordered(config.dataset) if self._inputs.has_target else None
        return self._inputs.once(
            ("labels", sources, target), lambda: source_labels(sources, target)
        )

    def source_classes(self, config: Config) -> list[str]:
        """Returns the classes that the encoder's classifier knows, or would if it had one."""
        if where := config.origin.checkpoint:
            return self._inputs.checkpoint(where).meta.get("classifier", {}).get("classes", [])
        return self.labels(config)[0].classes if config.origin.dataset else []

    def classes(self, config: Config, data: Dataset) -> list[str]:
        """Returns the classes that a head which reads no label answers with."""
        return answerable_classes(data, [] if data.named_classes else self.source_classes(config))

    def known(self, config: Config, projection: np.ndarray) -> KnownClasses:
        """Returns what the configuration's head starts from."""
        data, encoder = self._inputs.labelled(config), self._inputs.encoder(config)

        def made() -> KnownClasses:
            if config.knows == "source":
                assert encoder
                known = KnownClasses.of_source(encoder)
            else:
                assert data.graph.texts
                model = data.graph.texts.model
                known = KnownClasses.of_names(described_classes(data), model, projection)
            return known.for_classes(self.classes(config, data))

        origin = self._inputs.encoder_key(config) if config.knows == "source" else id(projection)
        return self._inputs.once((data, config.knows, origin), made)

    def completed(self, config: Config, encoder: Bundle) -> Bundle:
        """Returns a pre-trained encoder with its input, and a trace of whose labels it has seen."""
        encoder = self.encoder_input(config).added_to(encoder)
        if "classifier" in encoder.meta:
            for place, spec in enumerate(config.corpus):
                footprint = footprint_of(self._inputs.dataset(spec))
                encoder.arrays.update(prefixed(f"{FOOTPRINT}{place}.", footprint))
            target = self._inputs.dataset(config.dataset)
            encoder.meta["made_for"] = self._inputs.has_target and _labelled_items(target)
        return encoder

    def require_unseen(self, spec: DatasetSpec, where: str) -> None:
        """Raises if a checkpoint may have learned the target's labels."""
        encoder, data = self._inputs.checkpoint(where), self._inputs.dataset(spec)
        has_labels = data.folds or (data.labels != UNLABELLED).any()
        if "made_for" not in encoder.meta or not has_labels:
            return
        if encoder.meta["made_for"] == _labelled_items(data):
            return
        footprints = under(FOOTPRINT, encoder.arrays)
        places = {name.partition(".")[0] for name in footprints}
        is_the_source = encoder.meta["input"]["fingerprint"] == data.graph.fingerprint
        if is_the_source or any(overlaps(data, under(f"{p}.", footprints)) for p in places):
            raise GspTuneError(
                f"The checkpoint learned the labels of {encoder.meta['input']['name']}, which "
                f"shares {data.graph.task}s with {data.name}, so it would be validated on labels "
                "that it has seen. Name that source with pretrain.dataset instead, which leaves "
                "those labels out."
            )

    def remarks(self, config: Config) -> list[str]:
        """Says how much the target shares with the source, and which labels were left out."""
        shared, name = (
            self.shared(config, config.dataset),
            self._inputs.dataset(config.dataset).name,
        )
        lines = [shared.in_words(name)] if shared else []
        if config.is_supervised and (n_left_out := self.labels(config)[1]):
            lines.append(
                f"Pre-training leaves out {counted(n_left_out, 'label')} of the source, since "
                f"{name} has labels for the same items."
            )
        return lines

    def _vocabulary(self, config: Config) -> Vocabulary | None:
        if where := config.origin.checkpoint:
            stored = self._stored_input(where)
            return stored.vocabulary if stored else None
        source, text = (
            self._inputs.dataset(config.corpus[0]),
            self.text_of(config, config.corpus[0]),
        )
        return self._inputs.once(("vocabulary", source, text), lambda: Vocabulary.of(source, text))

    def _stored_input(self, where: str) -> EncoderInput | None:
        checkpoint = self._inputs.checkpoint(where)
        return self._inputs.once(("input", where), lambda: EncoderInput.of(checkpoint))


def _labelled_items(data: Dataset) -> str:
    return digest(data.graph.fingerprint, (data.folds or data).labels != UNLABELLED)
