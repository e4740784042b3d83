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
from gsp_tune.data.splits import Splits, make_splits, with_nothing_to_seal
from gsp_tune.errors import CorruptFileError, GspTuneError
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture
from gsp_tune.pretrain.loop import untrained_encoder
from gsp_tune.storage import Bundle, digest
from gsp_tune.workspace import Workspace

T = TypeVar("T")


class Inputs:
    """Makes each input once, and returns the same object from then on."""

    def __init__(
        self,
        workspace: Workspace,
        most_shots: int | None = None,
        locate: Callable[[str], Path] = Path,
        by_id: bool = True,
        seals: bool = True,
    ) -> None:
        """Starts with nothing made.

        Args:
            workspace: Where datasets, projections and encoders are cached.
            most_shots: The largest `shots` of the space, on which the test set depends.
            locate: Finds the file behind `pretrain.checkpoint`.
            by_id: If false, a user's items are ordered and sealed by position, like a benchmark's.
            seals: If false, `shots: all` draws no test set.
        """
        self.by_id, self._seals = by_id, seals
        self.workspace, self.most_shots, self._locate = workspace, most_shots, locate
        self.encoders: dict[str, Bundle | None] = {}
        """Encoders by their key. One that is here is used in place of the workspace's cache."""
        self._made: dict[Hashable, Any] = {}

    def dataset(self, spec: DatasetSpec, model: Bundle | None = None) -> Dataset:
        """Returns the data as it was read. It has all its labels, so it is for the driver alone.

        The first call may name a stored `model`, to read the data as that model's was.
        """
        if model:
            return self._once(digest(spec), lambda: load_as_fitted(spec, model, self.workspace))
        return self._once(digest(spec), lambda: load_dataset(spec, self.workspace))

    def labelled(self, config: Config) -> Dataset:
        """Returns the configuration's dataset, with the labels and classes of its `fold`."""
        ordered = self._ordered(config.dataset)
        data = self._once((ordered, config.fold), lambda: in_fold(ordered, config.fold))
        if self._seals or config.shots != "all":
            return data
        return self._once(("unsealed", data), lambda: with_nothing_to_seal(data))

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
        most_shots = None if shots == "all" else self.most_shots
        by_id = self.goes_by_id(config.dataset)
        return self._once(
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
        """Returns the preprocessing, fitted on the configuration's dataset or on `spec`."""
        spec, scaling = spec or config.dataset, str(config.features)
        if scaling == "paper":
            benchmark = benchmark_named(spec)
            scaling = benchmark.paper_features if benchmark else "raw"
        graph = self._ordered(spec).graph
        return self._once(
            (graph, scaling, config.undirected),
            lambda: Preprocessing.fit(graph, scaling, config.undirected),
        )

    def graph(self, config: Config, spec: DatasetSpec | None = None) -> Graph:
        """Returns the preprocessed graph of the configuration's dataset, or of `spec`."""
        raw = self._ordered(spec or config.dataset).graph
        preprocess = self.preprocessing(config, spec)
        return self._once(preprocess, lambda: preprocess(raw))

    def source(self, config: Config) -> dict[str, Any]:
        """Returns the `graph` that the encoder is pre-trained on, and its frozen `projection`.

        Where it is pre-trained on several graphs, each of the two is a tuple.
        """
        graphs = self._corpus(config)

        def made() -> dict[str, Any]:
            projections = tuple(self._projection(graph, INPUT_WIDTH) for graph in graphs)
            if len(graphs) == 1:
                return {"graph": graphs[0], "projection": projections[0]}
            return {"graph": graphs, "projection": projections}

        return self._once(graphs, made)

    def parts(self, config: Config) -> dict[str, Any]:
        """Returns what a `Problem` takes beside its graph: `splits`, `encoder`, `projection`."""
        graph, encoder = self.graph(config), self.encoder(config)
        width = projection_width(config, graph, encoder)
        projection = kept_columns(config, graph, width)
        if width and projection is None:
            projection = self._projection(graph, width)
        return {"splits": self.splits(config), "encoder": encoder, "projection": projection}

    def architecture(self, config: Config) -> Architecture | None:
        """Returns the encoder's architecture, or None where there is no encoder."""
        if config.origin.checkpoint:
            return Architecture.read(self._checkpoint(config.origin.checkpoint), config.sources)
        return Architecture.of(config) if config.network else None

    def encoder_key(self, config: Config) -> str:
        """Returns a digest of all that the encoder's weights depend on, or nothing without one."""
        key, code = self._weights_key(config), self._code(config, config.values.get("backbone", ""))
        return digest(key, code) if code else key

    def _weights_key(self, config: Config) -> str:
        origin = config.origin
        if origin.checkpoint and origin.objective is None:
            bundle = self._checkpoint(origin.checkpoint)
            arrays = [bundle.arrays[name] for name in sorted(bundle.arrays)]
            return self._once(
                ("key", origin.checkpoint), lambda: digest(bundle.meta["architecture"], *arrays)
            )
        if config.pretraining is None:
            architecture = self.architecture(config)
            return digest(architecture.stored, config.seed) if architecture else ""
        settings = encoder_settings(config)
        # The corpus's fingerprint stands for the first three, and the seed is added on its own.
        for key in ("features", "undirected", "pretrain.dataset", "seed"):
            del settings[key]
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
            return self._checkpoint(config.origin.checkpoint)
        if self.encoders.get(key := self.encoder_key(config)) is None:
            if config.pretraining:
                self.encoders[key] = Bundle.cached(self.encoder_path(config), "encoder")
            elif architecture := self.architecture(config):
                self.encoders[key] = untrained_encoder(architecture, config.seed).bundle()
        return self.encoders.get(key)

    def store_encoder(self, config: Config, encoder: Bundle) -> None:
        """Caches the encoder, with what MLflow will say of it."""
        settings = encoder_settings(config) | {"pretrain.dataset": shown("dataset", config.corpus)}
        data = self._corpus_fingerprint(config)
        described = {"title": encoder_title(config), "settings": settings, "data": data}
        replace(encoder, meta=encoder.meta | described).write(self.encoder_path(config))

    def _ordered(self, spec: DatasetSpec) -> Dataset:
        data = self.dataset(spec)
        return self._once(data, lambda: in_id_order(data)) if self.goes_by_id(spec) else data

    def _code(self, config: Config, name: str) -> Any:
        """Returns what stands for a user's class in a key: its text and its imports' digests."""
        if (source := config.sources.get(name)) is None:
            return None
        imports = self._once(("imports", source), lambda: own_imports(source))
        return [source, imports] if imports else source

    def _corpus(self, config: Config) -> tuple[Graph, ...]:
        return tuple(self.graph(config, spec) for spec in config.corpus)

    def _corpus_fingerprint(self, config: Config) -> str:
        first, *others = (graph.fingerprint for graph in self._corpus(config))
        return digest(first, *others) if others else first

    def _checkpoint(self, where: str) -> Bundle:
        return self._once(("file", where), lambda: read_checkpoint(self._locate(where)))

    def _projection(self, graph: Graph, width: int) -> np.ndarray:
        def cached() -> np.ndarray:
            key = digest(RESULTS_VERSION, graph.fingerprint, width)
            path = self.workspace.cache("projections", key)
            if (bundle := Bundle.cached(path, "projection")) is None:
                bundle = Bundle("projection", {"matrix": svd_projection(graph.features, width)}, {})
                bundle.write(path)
            return np.ascontiguousarray(bundle.arrays["matrix"])

        return self._once((graph, width), cached)

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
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
    return f"{Architecture.of(config).backbone}, {config.origin.objective} on {source}"
