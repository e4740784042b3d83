"""What the driver prepares for a configuration: graph, splits, projection and encoder."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.dimensions import shown
from gsp_tune.config.own_imports import own_imports
from gsp_tune.config.trial import RESULTS_VERSION, Config, DatasetSpec
from gsp_tune.config.trial_keys import changes_encoder
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.folds import in_fold
from gsp_tune.data.graph import Dataset, Graph
from gsp_tune.data.load import load_as_fitted, load_dataset
from gsp_tune.data.order import in_id_order
from gsp_tune.data.splits import Splits, make_splits, with_nothing_to_seal, without_training
from gsp_tune.errors import CorruptFileError, GspTuneError
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture, network_alone
from gsp_tune.pretrain.loop import untrained_encoder
from gsp_tune.storage import Bundle, digest
from gsp_tune.training.class_lists import in_classes
from gsp_tune.training.transfer import Transfer
from gsp_tune.workspace import Workspace

T = TypeVar("T")
INPUT_KEYS = ("features", "text", "undirected", "pretrain.dataset", "pretrain.keeps_input")


class Inputs:
    """Makes each input once, and returns the same object from then on."""

    def __init__(
        self,
        workspace: Workspace,
        most_shots: int | None = None,
        locate: Callable[[str], Path] = Path,
        by_id: bool = True,
        seals: bool = True,
        has_target: bool = True,
    ) -> None:
        """Starts with nothing made.

        Args:
            workspace: Where datasets, projections and encoders are cached.
            most_shots: The largest `shots` of the space, on which the test set depends.
            locate: Finds the file behind `pretrain.checkpoint`.
            by_id: If false, a user's items are ordered and sealed by position, like a benchmark's.
            seals: If false, `shots: all` draws no test set.
            has_target: If false, `dataset` only stands in for one, to pre-train on its labels.
        """
        self.by_id, self._seals = by_id, seals
        self.workspace, self.most_shots, self._locate = workspace, most_shots, locate
        self.encoders: dict[str, Bundle | None] = {}
        """Encoders by their key. One that is here is used in place of the workspace's cache."""
        self.has_target, self.transfer = has_target, Transfer(self)
        self._made: dict[Hashable, Any] = {}

    def dataset(self, spec: DatasetSpec, model: Bundle | None = None) -> Dataset:
        """Returns the data as it was read. It has all its labels, so it is for the driver alone.

        The first call may name a stored `model`, to read the data as that model's was.
        """
        if model:
            return self.once(digest(spec), lambda: load_as_fitted(spec, model, self.workspace))
        return self.once(digest(spec), lambda: load_dataset(spec, self.workspace))

    def labelled(self, config: Config) -> Dataset:
        """Returns the configuration's dataset, with the labels and classes of its `fold`."""
        ordered = self.ordered(config.dataset)
        data = self.once((ordered, config.fold), lambda: in_fold(ordered, config.fold))
        if config.knows and not data.learnable_classes:
            classes = self.transfer.classes(config, data)
            return self.once((data, *classes), lambda: in_classes(data, classes))
        if self._seals or config.shots != "all":
            return data
        return self.once(("unsealed", data), lambda: with_nothing_to_seal(data))

    def goes_by_id(self, spec: DatasetSpec) -> bool:
        """Whether that data's items are ordered and sealed by their ids."""
        return self.by_id and not benchmark_named(spec)

    def by_position(self) -> "Inputs":
        """Returns inputs that order items by position, for a sweep that an earlier release began.

        They share the datasets that have been read, which are what is kept under a plain string.
        """
        inputs = Inputs(self.workspace, self.most_shots, self._locate, by_id=False)
        inputs._made = {key: made for key, made in self._made.items() if isinstance(key, str)}
        return inputs

    def splits(self, config: Config) -> Splits:
        """Returns the configuration's splits, which hold only the labels that workers may see."""
        shots = config.shots
        assert shots is not None
        data = self.labelled(config)
        if config.knows and not data.learnable_classes:
            count, n_classes = config.splits, len(self.transfer.classes(config, data))
            return self.once((data, count), lambda: without_training(data, count, n_classes))
        most_shots = None if shots == "all" else self.most_shots
        by_id = self.goes_by_id(config.dataset)
        return self.once(
            (data, shots, config.splits, config.seed, most_shots),
            lambda: make_splits(
                data,
                shots,
                count=config.splits,
                seed=config.seed,
                most_shots=most_shots,
                by_id=by_id,
            ),
        )

    def preprocessing(self, config: Config, spec: DatasetSpec | None = None) -> Preprocessing:
        """Returns the preprocessing of the configuration's dataset, or of `spec`."""
        spec, scaling, undirected = spec or config.dataset, str(config.features), config.undirected
        if (shared := self.transfer.shared(config, spec)) and shared.is_enough:
            source, data = self.transfer.encoder_input(config), self.ordered(spec)
            return self.once(
                (source, data, undirected),
                lambda: source.preprocessing_of(data, shared, undirected),
            )
        if scaling == "paper":
            benchmark = benchmark_named(spec)
            scaling = benchmark.paper_features if benchmark else "raw"
        fitted_on = (
            self.ordered(spec).graph,
            scaling,
            undirected,
            self.transfer.text_of(config, spec),
        )
        return self.once(fitted_on, lambda: Preprocessing.fit(*fitted_on))

    def graph(self, config: Config, spec: DatasetSpec | None = None) -> Graph:
        """Returns the preprocessed graph of the configuration's dataset, or of `spec`."""
        raw = self.ordered(spec or config.dataset).graph
        preprocess = self.preprocessing(config, spec)
        return self.once(preprocess, lambda: preprocess(raw))

    def columns_read(self, config: Config) -> np.ndarray | None:
        """Returns the dataset's feature behind each of `graph`'s, if those are not the same.

        It is −1 for one that the dataset lacks. A text model's features follow the last.
        """
        learned, own = self.preprocessing(config).learned, self.dataset(config.dataset).graph
        return learned.get("columns", np.arange(own.n_features) if "text_mean" in learned else None)

    def source(self, config: Config) -> dict[str, Any]:
        """Returns the `graph` that the encoder is pre-trained on, and its frozen `projection`.

        Where it is pre-trained on several graphs, each of the two is a tuple. The objective
        `supervised` also gets the `labels`.
        """
        graphs = self._corpus(config)

        def made() -> dict[str, Any]:
            projections = tuple(
                self._projection(config, spec, INPUT_WIDTH) for spec in config.corpus
            )
            if len(graphs) == 1:
                return {"graph": graphs[0], "projection": projections[0]}
            return {"graph": graphs, "projection": projections}

        labels = {"labels": self.transfer.labels(config)[0]} if config.is_supervised else {}
        return self.once(graphs, made) | labels

    def parts(self, config: Config) -> dict[str, Any]:
        """Returns what a `Problem` takes beside its graph, by the names of its fields."""
        graph, encoder = self.graph(config), self.encoder(config)
        if encoder:
            whole = encoder
            encoder = self.once(("network", self.encoder_key(config)), lambda: network_alone(whole))
        width = projection_width(config, graph, encoder)
        projection = kept_columns(config, graph, width)
        is_projected = width or self.transfer.goes_through_source(config, config.dataset)
        if is_projected and projection is None:
            projection = self._projection(config, config.dataset, width)
        parts = {"splits": self.splits(config), "encoder": encoder, "projection": projection}
        if config.knows:
            assert projection is not None
            return parts | {"known": self.transfer.known(config, projection)}
        return parts

    def architecture(self, config: Config) -> Architecture | None:
        """Returns the encoder's architecture, or None where there is no encoder."""
        if config.origin.checkpoint:
            return Architecture.read(self.checkpoint(config.origin.checkpoint), config.sources)
        return Architecture.of(config) if config.network else None

    def encoder_key(self, config: Config) -> str:
        """Returns a digest of all that the encoder's weights depend on, or nothing without one."""
        key, code = self._weights_key(config), self._code(config, config.values.get("backbone", ""))
        return digest(key, code) if code else key

    def _weights_key(self, config: Config) -> str:
        origin = config.origin
        if origin.checkpoint and origin.objective is None:
            bundle = self.checkpoint(origin.checkpoint)
            arrays = [bundle.arrays[name] for name in sorted(bundle.arrays)]
            return self.once(
                ("key", origin.checkpoint), lambda: digest(bundle.meta["architecture"], *arrays)
            )
        if config.pretraining is None:
            architecture = self.architecture(config)
            return digest(architecture.stored, config.seed) if architecture else ""
        settings = encoder_settings(config)
        # The corpus's fingerprint stands for the input's keys, and the seed is added on its own.
        for key in (*INPUT_KEYS, "seed"):
            settings.pop(key, None)
        if config.is_supervised:
            labels, _ = self.transfer.labels(config)
            settings["labels"] = labels.fingerprint
        code = self._code(config, str(origin.objective))
        return digest(
            RESULTS_VERSION, self._corpus_fingerprint(config), settings, config.seed, code
        )

    def encoder_path(self, config: Config) -> Path:
        """Returns where the workspace caches the encoder."""
        return self.workspace.cache("encoders", self.encoder_key(config))

    def encoder(self, config: Config) -> Bundle | None:
        """Returns the encoder, or None if there is none or it has still to be pre-trained."""
        if config.origin.checkpoint and config.origin.objective is None:
            return self.checkpoint(config.origin.checkpoint)
        if self.encoders.get(key := self.encoder_key(config)) is None:
            if config.pretraining:
                cached = Bundle.cached(self.encoder_path(config), "encoder")
                # Data in other units or under other names may have left the same weights there.
                self.encoders[key] = cached and self.transfer.completed(config, cached)
            elif architecture := self.architecture(config):
                self.encoders[key] = untrained_encoder(architecture, config.seed).bundle()
        return self.encoders.get(key)

    def store_encoder(self, config: Config, encoder: Bundle) -> None:
        """Caches the encoder, with its input and with what MLflow will say of it."""
        settings = encoder_settings(config) | {"pretrain.dataset": shown("dataset", config.corpus)}
        data = self._corpus_fingerprint(config)
        described = {"title": encoder_title(config), "settings": settings, "data": data}
        encoder = replace(encoder, meta=encoder.meta | described)
        self.transfer.completed(config, encoder).write(self.encoder_path(config))

    def ordered(self, spec: DatasetSpec) -> Dataset:
        """Returns the data in the order in which it is trained on."""
        data = self.dataset(spec)
        return self.once(data, lambda: in_id_order(data)) if self.goes_by_id(spec) else data

    def _code(self, config: Config, name: str) -> Any:
        """Returns what stands for a user's class in a key: its text and its imports' digests."""
        if (source := config.sources.get(name)) is None:
            return None
        imports = self.once(("imports", source), lambda: own_imports(source))
        return [source, imports] if imports else source

    def _corpus(self, config: Config) -> tuple[Graph, ...]:
        return tuple(self.graph(config, spec) for spec in config.corpus)

    def _corpus_fingerprint(self, config: Config) -> str:
        first, *others = (graph.fingerprint for graph in self._corpus(config))
        # A graph that goes through the first one's projection gives the encoder other input.
        others += ["shared" for s in config.corpus if self.transfer.goes_through_source(config, s)]
        return digest(first, *others) if others else first

    def checkpoint(self, where: str) -> Bundle:
        """Returns the encoder that `pretrain.checkpoint` names."""
        return self.once(("file", where), lambda: read_checkpoint(self._locate(where)))

    def _projection(self, config: Config, spec: DatasetSpec, width: int) -> np.ndarray:
        if self.transfer.goes_through_source(config, spec):
            return self.transfer.encoder_input(config).projection
        return self.svd(self.graph(config, spec), width)

    def svd(self, graph: Graph, width: int) -> np.ndarray:
        """Returns a preprocessed graph's own projection, which the workspace caches."""

        def cached() -> np.ndarray:
            key = digest(RESULTS_VERSION, graph.fingerprint, width)
            path = self.workspace.cache("projections", key)
            if (bundle := Bundle.cached(path, "projection")) is None:
                bundle = Bundle("projection", {"matrix": svd_projection(graph.features, width)}, {})
                bundle.write(path)
            return np.ascontiguousarray(bundle.arrays["matrix"])

        return self.once((graph, width), cached)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Returns what `make` returned when it was first called under that key."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def projection_width(config: Config, graph: Graph, encoder: Bundle | None) -> int:
    """Returns the width of the SVD that the adapter is or starts from, or 0 if there is none."""
    named = config.origin.dataset
    on_target = "target" in (named if isinstance(named, list) else [named])
    if config.adapter == "none" or (config.adapter != "svd" and not on_target):
        return 0
    if encoder:
        return encoder.meta["architecture"]["widths"][0]
    # Where nothing trains there is no prompt, whose width zero padding would keep the same.
    return INPUT_WIDTH if config.epochs else min(INPUT_WIDTH, *graph.features.shape)


def kept_columns(config: Config, graph: Graph, width: int) -> np.ndarray | None:
    """Returns a projection that only pads, if the head asks for the columns and they all fit."""
    keeps = config.views and config.head_class.keeps_columns and not config.has_encoder
    return _padding(graph.n_features, width) if keeps and graph.n_features <= width else None


@cache  # Jobs share an array by its identity.
def _padding(n_features: int, width: int) -> np.ndarray:
    return np.eye(n_features, width, dtype=np.float32)


def read_checkpoint(path: Path) -> Bundle:
    """Reads an encoder from its file, or from a folder of MLflow artifacts that holds it."""
    files = [path] if path.is_file() else sorted(path.rglob("encoder.safetensors"))
    if len(files) != 1:
        raise GspTuneError(f"{path} is not an encoder's file. Name the .safetensors file itself.")
    try:
        return Bundle.read(files[0], "encoder")
    except CorruptFileError as error:
        raise GspTuneError(f"{error} gsp_tune.save_encoder makes one from a state dict.") from error


def encoder_settings(config: Config) -> dict[str, Any]:
    """Returns the keys and values that tell one pre-training from another."""
    settings = {key: value for key, value in config.values.items() if changes_encoder(key)}
    return settings | {"pretrain.dataset": config.corpus, "seed": config.seed}


def encoder_title(config: Config) -> str:
    """Returns a title such as 'gcn, graphmae on Photo'."""
    source = shown("dataset", config.corpus)
    reading = f", text={config.text}" if config.text else ""
    return f"{Architecture.of(config).backbone}, {config.origin.objective} on {source}{reading}"
