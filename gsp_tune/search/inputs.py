"""What the driver prepares for a configuration: graph, splits, projection and encoder."""

import json
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gsp_tune.config import RESULTS_VERSION, Config, DatasetSpec
from gsp_tune.data.catalog import benchmark_named
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.graph import Dataset, Graph
from gsp_tune.data.load import load_dataset
from gsp_tune.data.splits import Splits, make_splits
from gsp_tune.errors import CorruptFileError, GspTuneError
from gsp_tune.methods.fitted import FittedModel
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture
from gsp_tune.pretrain.loop import untrained_encoder
from gsp_tune.search.dimensions import shown
from gsp_tune.search.space import changes_encoder
from gsp_tune.storage import Bundle, digest
from gsp_tune.workspace import Workspace

T = TypeVar("T")


class Inputs:
    """Each is made once, and the same object is returned from then on."""

    def __init__(
        self,
        workspace: Workspace,
        most_shots: int | None = None,
        locate: Callable[[str], Path] = Path,
    ) -> None:
        """`locate` finds the file behind `pretrain.checkpoint`."""
        self.workspace, self.most_shots, self._locate = workspace, most_shots, locate
        self._made: dict[Hashable, Any] = {}
        self.kept_encoder: Bundle | None = None
        """Used for every configuration: a refit has a model's encoder, but not its source."""
        self.kept_projection: np.ndarray | None = None
        """Likewise. New data's own SVD would hand that encoder other axes than it knows."""

    def dataset(self, spec: DatasetSpec) -> Dataset:
        key = ("dataset", json.dumps(spec, sort_keys=True))
        return self._once(key, lambda: load_dataset(spec, self.workspace))

    def splits(self, config: Config) -> Splits:
        dataset = self.dataset(config.dataset)
        assert config.shots is not None
        how = (config.shots, config.splits, config.seed)
        most = None if config.shots == "all" else self.most_shots
        return self._once(("splits", dataset, how), lambda: make_splits(dataset, *how, most))

    def preprocessing(self, config: Config, spec: DatasetSpec | None = None) -> Preprocessing:
        spec, scaling = spec or config.dataset, str(config.features)
        if scaling == "paper":
            scaling = benchmark.paper_features if (benchmark := benchmark_named(spec)) else "raw"
        how = (self.dataset(spec).graph, scaling, config.undirected)
        return self._once(("preprocessing", how), lambda: Preprocessing.fit(*how))

    def graph(self, config: Config, spec: DatasetSpec | None = None) -> Graph:
        raw = self.dataset(spec or config.dataset).graph
        if not config.method_class.uses_encoder:
            return raw
        preprocessing = self.preprocessing(config, spec)
        return self._once(("graph", preprocessing), lambda: preprocessing(raw))

    def source(self, config: Config) -> tuple[Graph, np.ndarray]:
        """The graph that the encoder is pre-trained on, and its frozen projection."""
        graph = self.graph(config, source_of(config))
        return graph, self._projection(graph, INPUT_WIDTH)

    def projection(self, config: Config) -> np.ndarray | None:
        """The frozen adapter, or where a learned one starts; None for a random start."""
        if self.kept_projection is not None:
            return self.kept_projection
        on_target = config.values.get("pretrain.dataset") == "target"
        if not config.method_class.uses_encoder or not (on_target or config.adapter == "svd"):
            return None
        return self._projection(self.graph(config), self.architecture(config).widths[0])

    def architecture(self, config: Config) -> Architecture:
        if self.kept_encoder:
            return Architecture(**self.kept_encoder.meta["architecture"])
        if config.pretrain.checkpoint:
            return Architecture(**self.checkpoint(config.pretrain.checkpoint).meta["architecture"])
        return Architecture.of(config)

    def checkpoint(self, where: str) -> Bundle:
        return self._once(("file", where), lambda: self.read_checkpoint(self._locate(where)))

    def encoder_key(self, config: Config) -> str:
        """Covers all that the encoder's weights depend on, which leaves the labels out."""
        if not config.pretrains:
            if config.pretrain.checkpoint and config.pretrain.objective != "none":
                bundle = self.checkpoint(config.pretrain.checkpoint)
                parts = (
                    bundle.meta["architecture"],
                    *(a for _, a in sorted(bundle.arrays.items())),
                )
                return self._once(("key", id(bundle)), lambda: digest(*parts))
            return digest(vars(self.architecture(config)), config.seed)
        settings = {key: value for key, value in config.values.items() if changes_encoder(key)}
        for key in ("features", "undirected", "pretrain.dataset"):
            del settings[key]
        graph = self.graph(config, source_of(config))
        code = config.sources.get(config.pretrain.objective)
        return digest(RESULTS_VERSION, graph.fingerprint, settings, config.seed, code)

    def encoder_path(self, config: Config) -> Path:
        return self.workspace.cache("encoders", self.encoder_key(config))

    def encoder(self, config: Config) -> Bundle | None:
        """None where the method has none, or where it has still to be pre-trained."""
        if self.kept_encoder or not config.method_class.uses_encoder:
            return self.kept_encoder
        if config.pretrain.checkpoint and config.pretrain.objective != "none":
            return self.checkpoint(config.pretrain.checkpoint)
        key = ("encoder", self.encoder_key(config))
        if self._made.get(key) is None:
            self._made[key] = (
                Bundle.cached(self.encoder_path(config), "encoder")
                if config.pretrains
                else untrained_encoder(self.architecture(config), config.seed).bundle()
            )
        return self._made[key]

    def store_encoder(self, config: Config, encoder: Bundle) -> None:
        settings = {key: value for key, value in config.values.items() if changes_encoder(key)}
        settings |= {"pretrain.dataset": shown("dataset", source_of(config)), "seed": config.seed}
        data = self.source(config)[0].fingerprint
        described = {"title": encoder_title(config), "settings": settings, "data": data}
        replace(encoder, meta=encoder.meta | described).write(self.encoder_path(config))

    def adopt_encoder(self, config: Config, encoder: Bundle) -> None:
        """Use this one for `config`, instead of finding or training it."""
        self._made["encoder", self.encoder_key(config)] = encoder

    def adopt_dataset(self, spec: DatasetSpec, dataset: Dataset) -> None:
        self._made["dataset", json.dumps(spec, sort_keys=True)] = dataset

    def fitted_model(
        self, config: Config, weights: dict[str, np.ndarray], sparsity: float | None
    ) -> FittedModel:
        parts = self.preprocessing(config), self.encoder(config), self.projection(config)
        return FittedModel.assemble(config, self.dataset(config.dataset), *parts, weights, sparsity)

    @staticmethod
    def read_checkpoint(path: Path) -> Bundle:
        """From its file, or from a folder of MLflow artifacts that holds it."""
        found = [path] if path.is_file() else sorted(path.rglob("encoder.safetensors"))
        if len(found) != 1:
            raise GspTuneError(
                f"{path} is not an encoder's file. Name the .safetensors file itself."
            )
        try:
            return Bundle.read(found[0], "encoder")
        except CorruptFileError as error:
            raise GspTuneError(
                f"{error} gsp_tune.save_encoder makes one from a state dict."
            ) from error

    def _projection(self, graph: Graph, width: int) -> np.ndarray:
        def cached() -> np.ndarray:
            key = digest(RESULTS_VERSION, graph.fingerprint, width)
            path = self.workspace.cache("projections", key)
            if (bundle := Bundle.cached(path, "projection")) is None:
                bundle = Bundle("projection", {"matrix": svd_projection(graph.features, width)}, {})
                bundle.write(path)
            return np.ascontiguousarray(bundle.arrays["matrix"])

        return self._once(("projection", graph, width), cached)

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def source_of(config: Config) -> DatasetSpec:
    return config.dataset if config.pretrain.dataset == "target" else config.pretrain.dataset


def encoder_title(config: Config) -> str:
    source = shown("dataset", source_of(config))
    return f"{config.backbone}, {config.pretrain.objective} on {source}"
