"""A space laid out as cells, each with its own study, budget and winner."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from pydantic import ValidationError

from gsp_tune.config import RESULTS_VERSION, Config, DatasetSpec, needs
from gsp_tune.data.catalog import benchmark_named
from gsp_tune.data.inspection import Inspection
from gsp_tune.errors import GspTuneError
from gsp_tune.search.controls import controls_of
from gsp_tune.search.dimensions import DATASET_KEYS, PATH_KEYS, Dimension, shown
from gsp_tune.search.inputs import Inputs, source_of
from gsp_tune.search.rehearsal import rehearse
from gsp_tune.search.space import TRIAL_KEYS, Space, changes_encoder
from gsp_tune.storage import digest

DEFAULT_TRIALS = 30
MOST_COMBINATIONS = 20_000
GRAPH_TASK_K = 20
# The keys that decide which others apply, and so are drawn first.
DECIDING = ("method", "head", "views", "pretrain.checkpoint", "pretrain.objective", "optimizer")
# Those that a method, a task or another key may give a value of its own.
IMPOSED = ("adapter", "readout", "head", "pretrain.objective")


@dataclass(frozen=True, eq=False)
class Cell:
    keys: dict[str, Any]
    """The `each` keys that apply to it, as they are shown."""
    fixed: dict[str, Any]
    searched: dict[str, Dimension]
    space: Space = field(repr=False)
    used: frozenset[str] = frozenset()
    """The space's keys that apply to some trial of it."""

    @property
    def name(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.keys.items()) or "main"

    def config(self, drawn: Mapping[str, Any]) -> Config:
        try:
            return Config.of({**self.fixed, **drawn}, self.space.sources)
        except ValidationError as error:  # A rule of a user's own Options class.
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise GspTuneError(f"Cell {self.name}: {'; '.join(problems)}.") from error

    def applying(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """Those drawn values that the configuration uses."""
        values = self.config(drawn).values
        return {key: values[key] for key in drawn if values.get(key, ...) == drawn[key]}

    def over(self, keys: list[str]) -> Iterator[dict[str, Any]]:
        """Every combination of those searched keys, which must be finite."""
        listed = [self.searched[key].finite or () for key in keys]
        _limit(math.prod(map(len, listed)), f"of {', '.join(keys)}")
        return (dict(zip(keys, values, strict=True)) for values in product(*listed))

    @property
    def is_grid(self) -> bool:
        forms = {dimension.form for dimension in self.searched.values()}
        return forms <= {"grid"} or self.space.settings.search.sampler == "grid"

    @cached_property
    def points(self) -> list[dict[str, Any]] | None:
        """Every distinct configuration, or None if there are too many to list."""
        sizes = [len(d.finite) if d.finite else math.inf for d in self.searched.values()]
        if not self.is_grid and math.prod(sizes) > MOST_COMBINATIONS:
            return None
        applying = map(self.applying, self.over(list(self.searched)))
        return list({digest(point): point for point in applying}.values())

    @property
    def budget(self) -> int:
        trials = self.space.settings.search.trials
        if self.points is None:
            return trials or DEFAULT_TRIALS
        return min(
            len(self.points), trials or (len(self.points) if self.is_grid else DEFAULT_TRIALS)
        )

    @cached_property
    def default(self) -> Config:
        """Each searched key at its default, or as near to it as the space allows."""
        deciding = {
            key: dimension.nearest(TRIAL_KEYS[key].default)
            for key, dimension in self.searched.items()
            if key in DECIDING
        }
        values = self.config(deciding).values
        others = {key: d.nearest(values[key]) for key, d in self.searched.items() if key in values}
        return self.config(others | deciding)

    def encoder_variants(self) -> Iterator[Config]:
        """Configurations that between them use every encoder of the cell."""
        keys = [key for key in self.searched if changes_encoder(key) or key in ("method", "views")]
        return map(self.config, self.over(keys))


@dataclass(frozen=True)
class Plan:
    space: Space
    inputs: Inputs
    cells: list[Cell]
    skipped: list[str]
    lapsed: list[str]
    """Keys of the space that its overrides left without effect."""

    @classmethod
    def of(cls, space: Space, inputs: Inputs) -> "Plan":
        each = {key: d.values for key, d in space.dimensions.items() if d.form == "each"}
        _limit(math.prod(map(len, each.values())), "of each keys")
        cells: dict[str, Cell] = {}
        skipped: list[str] = []
        used: set[str] = set()
        for values in product(*each.values()):
            if cell := _cell(space, inputs, dict(zip(each, values, strict=True)), skipped):
                cells.setdefault(cell.name, cell)
                used |= cell.used
        if not cells:
            raise GspTuneError(f"There is nothing to run: {skipped[0]}. Choose another method.")
        return cls(
            space, inputs, list(cells.values()), list(dict.fromkeys(skipped)), _lapsed(space, used)
        )

    def named_as_in(self, manifest: Mapping[str, Any]) -> "Plan":
        """With the names that a sweep's record has for its files, which may have been moved."""
        recorded = {k: v for cell in manifest["cells"] for k, v in cell["fixed"].items()}
        names = {
            key: recorded[key]
            for key in recorded.keys() & self.space.fixed.keys() & set(PATH_KEYS)
            if recorded[key] != shown(key, self.space.fixed[key])
        }
        return Plan.of(replace(self.space, names=names), self.inputs) if names else self

    def notes(self, missing: Collection[str] = ()) -> list[str]:
        """What was read, and what will not run. `missing` benchmarks are not loaded for it."""
        found = (self.inputs.dataset(spec) for spec in self.datasets() if spec not in missing)
        read = [line for dataset in found for line in Inspection.of(dataset).brief()]
        return read + left_aside(self.skipped, self.lapsed)

    def datasets(self) -> list[DatasetSpec]:
        specs = [cell.fixed["dataset"] for cell in self.cells]
        specs += map(source_of, self.pretraining_variants)
        return list({digest(spec): spec for spec in specs}.values())

    def encoders(self) -> list[Config]:
        """One configuration for each encoder that needs pre-training."""
        return list({self.inputs.encoder_key(c): c for c in self.pretraining_variants}.values())

    @cached_property
    def pretraining_variants(self) -> list[Config]:
        """Like `encoders`, but told apart by their settings, which needs no data."""

        def encoder_of(config: Config) -> str:
            settings = {key: value for key, value in config.values.items() if changes_encoder(key)}
            settings["pretrain.dataset"] = source_of(config)
            return digest(settings, config.seed)

        def distinct(configs: Iterable[Config]) -> list[Config]:
            return list({encoder_of(c): c for c in configs if c.pretrains}.values())

        searched = distinct(config for cell in self.cells for config in cell.encoder_variants())
        # Any of them may win, and some ablations of it have an encoder of their own.
        wanted = self.space.settings.controls
        return distinct(c for own in searched for c in (*controls_of(own, wanted).values(), own))

    def check(self) -> None:
        """Raise now what every trial of a cell would raise later."""
        rehearsals = {}
        for cell in self.cells:
            self.inputs.splits(cell.default)
            self._check_width(cell)
            task = self.inputs.dataset(cell.default.dataset).graph.task
            for config in cell.encoder_variants() if self.space.sources else ():
                rehearsals[task, *config.sources] = config
        for (task, *plugins), config in rehearsals.items():
            if plugins:
                rehearse(config, task)

    def _check_width(self, cell: Cell) -> None:
        adapters = cell.searched["adapter"].values if "adapter" in cell.searched else None
        if "none" in (adapters or [cell.default.adapter]):
            width = self.inputs.architecture(cell.default).widths[0]
            if (found := self.inputs.graph(cell.default).n_features) != width:
                raise GspTuneError(
                    f"adapter: none hands {found} features to an encoder that takes {width}. "
                    "Use adapter: learned or svd."
                )

    def describe(self) -> dict[str, Any]:
        """What the report and MLflow need to know of the plan, without its data."""
        settings = self.space.settings
        cells = []
        datasets: dict[str, Any] = {}
        for cell in self.cells:
            config = cell.default
            values, data = self.space.shown(config.values), self.inputs.dataset(config.dataset)
            datasets[values["dataset"]] = datasets.get(values["dataset"]) or {
                "fingerprint": data.fingerprint,
                "task": data.graph.task,
                "classes": data.classes,
                "columns": data.columns,
                "notes": Inspection.of(data).brief(),
            }
            splits = self.inputs.splits(config)
            fixed = {key: value for key, value in values.items() if key not in cell.searched}
            methods = cell.searched["method"].values if "method" in cell.searched else []
            cells.append(
                {
                    "name": cell.name,
                    "keys": cell.keys,
                    "fixed": fixed | ({"method": " or ".join(methods)} if methods else {}),
                    "searched": list(cell.searched),
                    "budget": cell.budget if splits.can_validate else 0,
                    "splits": splits.fingerprint,
                    **splits.counts,
                }
            )
        return {
            "name": settings.name,
            "identity": self.identity,
            "encodings": self.encodings,
            "fingerprint": self.fingerprint,
            "varied": list(self.space.dimensions),
            "tracking": settings.tracking.model_dump(mode="json"),
            "sources": self.space.sources,
            "datasets": datasets,
            "cells": cells,
            "skipped": self.skipped,
            "lapsed": self.lapsed,
        }

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that results depend on, with files standing for their content."""
        space, search = self.space, self.space.settings.search
        identity = {key: self._content(key, value) for key, value in space.fixed.items()}
        for key, dimension in space.dimensions.items():
            identity[key] = {dimension.form: [self._content(key, v) for v in dimension.values]}
        # Spelling out a default is not a change. A user's class may have defaults of its own.
        for key, spec in TRIAL_KEYS.items():
            conditional = key == "k" or space.sources
            if key in identity and not conditional and identity[key] == spec.default:
                del identity[key]
        how = {f"search.{key}": getattr(search, key) for key in ("sampler", "select", "pruner")}
        if search.metric != "accuracy":
            how["search.metric"] = search.metric
        return identity | how | {"results version": RESULTS_VERSION}

    @cached_property
    def encodings(self) -> list[str]:
        """How the datasets' columns became features. Results do not depend on it; models do."""
        found = {self.inputs.dataset(cell.fixed["dataset"]).encoding for cell in self.cells}
        return sorted(filter(None, found))

    @property
    def fingerprint(self) -> str:
        return digest(self.identity, *self.encodings)[:10]

    def _content(self, key: str, value: Any) -> Any:
        if key in DATASET_KEYS and value != "target":
            if value not in self.datasets():
                return shown(key, value)
            dataset = self.inputs.dataset(value)
            content = dataset.fingerprint if key == "dataset" else dataset.graph.fingerprint
        elif key == "pretrain.checkpoint" and value:
            config = Config.of({"dataset": "", key: value})
            content = self.inputs.encoder_key(config)
        elif isinstance(value, str) and value in self.space.sources:
            return f"{value} ({digest(self.space.sources[value])})"
        else:
            return value
        # Cells and trials refer to a listed file by its name, so there the name counts too.
        named = key in self.space.dimensions or benchmark_named(value)
        return f"{shown(key, value)} ({content})" if named else content


def most_shots(space: Space) -> int | None:
    return max((n for n in space.values_of("shots") if isinstance(n, int)), default=None)


def left_aside(skipped: list[str], lapsed: list[str]) -> list[str]:
    unused = [f"Keys of the space that apply to no trial here: {', '.join(lapsed)}."]
    return [f"Skipped: {reason}." for reason in skipped] + unused * bool(lapsed)


def _lapsed(space: Space, used: set[str]) -> list[str]:
    """The keys without effect. That is an error, unless overrides may have made them so."""
    unused = [key for key in (*space.fixed, *space.dimensions) if key not in used]
    excused = space.overridden & {*DECIDING, "dataset"}
    if refused := [key for key in unused if key in space.overridden or not excused]:
        raise GspTuneError(
            "\n  ".join(
                [
                    "These keys are set, but apply to no trial. Remove them, or change what they "
                    "depend on:",
                    *(f"{key}: applies {needs(key)}." for key in refused),
                ]
            )
        )
    return unused


def _cell(space: Space, inputs: Inputs, each: dict[str, Any], skipped: list[str]) -> Cell | None:
    fixed = space.fixed | each
    searched = {key: d for key, d in space.dimensions.items() if key not in each}
    benchmark = benchmark_named(fixed["dataset"])
    if benchmark:
        task = "node" if benchmark.ego else "graph"
    else:
        task = inputs.dataset(fixed["dataset"]).graph.task
    fixed.setdefault("shots", 1 if benchmark else "all")
    if task == "graph":
        fixed = {"k": GRAPH_TASK_K} | fixed | {"readout": "subgraph"}
        searched.pop("readout", None)
    else:
        fixed.pop("pooling", None)
        searched.pop("pooling", None)
        views = searched["views"].values if "views" in searched else [fixed.get("views")]
        if any("size" in (view or "") for view in views):
            raise GspTuneError(
                f"views: size describes whole graphs, and {shown('dataset', fixed['dataset'])} is "
                "a node task. Leave it out, or use the space recommended."
            )

    def supported(method: str) -> bool:
        if task in Config.of({"dataset": "", "method": method}, space.sources).method_class.tasks:
            return True
        dataset = shown("dataset", fixed["dataset"])
        skipped.append(f"{method} does not apply to {dataset}, a {task} task")
        return False

    if "method" in searched:
        methods = list(filter(supported, searched["method"].values))
        searched["method"] = Dimension(searched["method"].form, methods)
        if not methods:
            return None
    elif not supported(fixed.get("method", TRIAL_KEYS["method"].default)):
        return None

    # A key that none of the cell's methods uses neither names the cell nor is searched in it.
    draft = Cell({}, fixed, searched, space)
    deciding = [key for key in DECIDING if key in searched]
    configs = [draft.config(drawn) for drawn in draft.over(deciding)]
    variants = [config.values for config in configs]
    keys = {}
    for key, value in each.items():
        if taken := [values[key] for values in variants if key in values]:
            keys[key] = shown(key, value if value in taken else taken[0])
    order = [*deciding, *(key for key in searched if key not in deciding)]
    searched = {key: searched[key] for key in order if any(key in values for values in variants)}
    used = {key for values in variants for key in values if key in fixed or key in searched}
    used -= {key for key in IMPOSED if not any(_has(c, key, space) for c in configs)}
    # Without views a configuration has no key `head`, yet its head is the linear one.
    plain = any(c.method_class.uses_encoder and c.head in space.values_of("head") for c in configs)
    return Cell(keys, fixed, searched, space, frozenset(used | ({"head"} if plain else set())))


def _has(config: Config, key: str, space: Space) -> bool:
    """Whether the configuration has, or by drawing the key could have, a value that is set."""
    wanted = space.values_of(key)
    if key in space.dimensions and key in config.values and key not in DECIDING:
        return any(config.changed({key: value}).values.get(key) == value for value in wanted)
    return config.values.get(key) in wanted


def _limit(count: float, what: str) -> None:
    if count > MOST_COMBINATIONS:
        raise GspTuneError(
            f"The space has {count:,} combinations {what}; the limit is {MOST_COMBINATIONS:,}. "
            "List fewer values."
        )
