"""A sweep's identity. Only a sweep with the same one may resume it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.conditions import view_names
from gsp_tune.config.dimensions import AUTO, DATASET_KEYS, shown
from gsp_tune.config.options import DenseOptions
from gsp_tune.config.own_imports import own_imports
from gsp_tune.config.registry import METHODS
from gsp_tune.config.space import Space
from gsp_tune.config.trial import RESULTS_VERSION, Config, DatasetSpec
from gsp_tune.storage import digest
from gsp_tune.training.inputs import Inputs


@dataclass(frozen=True)
class Identity:
    """All that a space's results depend on, with files standing for their content."""

    space: Space
    inputs: Inputs
    datasets: list[DatasetSpec]
    """Those that are trained or pre-trained on. Any other stands for itself, and is not read."""

    def as_dict(self) -> dict[str, Any]:
        """Returns it by key, as a manifest stores it."""
        identity = self._fixed_identity() | self._dimensions_identity()
        if "fold" in identity:
            datasets = (self.inputs.dataset(spec) for spec in self.space.values_of("dataset"))
            fingerprints = (data.folds and data.folds.fingerprint for data in datasets)
            identity["folds"] = digest(*fingerprints)
        return identity | self._search_identity() | {"results version": RESULTS_VERSION}

    def _fixed_identity(self) -> dict[str, Any]:
        """Returns the fixed keys that count. Spelling out a key's default changes nothing."""
        space = self.space
        # The default of these depends on the task or the method, so any value may be a change.
        # In a space with a user's class, that is so for every key.
        varying_defaults = ["k"]
        methods = (METHODS.resolve(name, space.sources) for name in space.values_of("method"))
        if any(issubclass(method.Options, DenseOptions) for method in methods):
            varying_defaults.append("lam")
        return {
            key: self._content(key, value)
            for key, value in space.fixed.items()
            if key != "pretrain.keeps_input"  # Where it has an effect, `what_carries_over` says so.
            if value != space.keys[key].field.default or key in varying_defaults or space.sources
        }

    def _dimensions_identity(self) -> dict[str, Any]:
        identity: dict[str, Any] = {}
        for key, dimension in self.space.dimensions.items():
            if dimension.form == AUTO:
                identity[key] = AUTO
            else:
                contents = [self._content(key, value) for value in dimension.values]
                identity[key] = {dimension.form: contents}
        return identity

    def _search_identity(self) -> dict[str, Any]:
        search = self.space.settings.search
        identity: dict[str, Any] = {
            "search.sampler": self._content("search.sampler", search.sampler),
            "search.select": search.select,
            "search.pruner": self._content("search.pruner", search.pruner),
        }
        arguments = {
            "search.sampler_args": search.sampler_args,
            "search.pruner_args": search.pruner_args,
        }
        identity |= {key: value for key, value in arguments.items() if value}
        if search.objectives[1:]:
            identity["search.objectives"] = list(search.objectives)
        # The default is left out, so that sweeps which never named a metric keep their identity.
        if search.metric != "accuracy":
            identity["search.metric"] = search.metric
        if search.portfolio:  # The search starts from it.
            settings = [self.space.shown(setting) for setting in search.portfolio]
            identity["search.portfolio"] = f"{len(settings)} settings ({digest(settings)})"
        return identity

    def _content(self, key: str, value: Any) -> Any:
        """Returns what stands for a value in the identity. For a file, that is its digest."""
        if key in DATASET_KEYS and isinstance(value, list):
            return [self._content(key, entry) for entry in value]
        if key in DATASET_KEYS and value != "target":
            if value not in self.datasets:
                return shown(key, value)
            dataset = self.inputs.dataset(value)
            content = dataset.fingerprint if key == "dataset" else dataset.graph.fingerprint
        elif key == "pretrain.checkpoint" and value:
            content = self.inputs.encoder_key(Config.of({"dataset": "", key: value}))
        elif key == "views" and len(names := view_names(value)) > 1:
            return "+".join(self._content(key, name) for name in names)
        elif isinstance(value, str) and value in self.space.sources:
            source = self.space.sources[value]
            imports = [f"{module} {content}" for module, content in own_imports(source).items()]
            return f"{value} ({', '.join([digest(source), *imports])})"
        else:
            return value
        # Cells and trials refer to a listed file by its name, so there the name counts too.
        name_counts = key in self.space.dimensions or benchmark_named(value)
        return f"{shown(key, value)} ({content})" if name_counts else content


def what_carries_over(inputs: Inputs, configs: Iterable[Config]) -> dict[str, str]:
    """Returns the part of an identity that stands for the sources' columns and labels.

    It is empty where neither is used, so that such a sweep keeps the identity that it had.
    """
    transfer, parts = inputs.transfer, set()
    for config in configs:
        for spec in (config.dataset, *(config.corpus if config.pretraining else ())):
            if (shared := transfer.shared(config, spec)) and shared.is_enough:
                parts.add(digest(*vars(shared.conversion).values()))
        if config.is_supervised:
            labels, _ = transfer.labels(config)
            parts.add(labels.fingerprint)
    return {"the source's columns and labels": digest(sorted(parts))} if parts else {}
