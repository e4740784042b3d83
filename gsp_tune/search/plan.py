"""A space laid out as cells, with the data and encoders that they need."""

import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.conditions import view_names
from gsp_tune.config.dimensions import AUTO, DATASET_KEYS, PATH_KEYS, shown
from gsp_tune.config.help import where_it_applies
from gsp_tune.config.options import DenseOptions
from gsp_tune.config.own_imports import own_imports
from gsp_tune.config.registry import METHODS
from gsp_tune.config.settings import Search, Sweep
from gsp_tune.config.space import Space
from gsp_tune.config.trial import RESULTS_VERSION, Config, DatasetSpec
from gsp_tune.data.folds import require_fold
from gsp_tune.data.inspection import Inspection
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import Architecture
from gsp_tune.record.documents import CellEntry, DatasetEntry, Manifest, left_aside
from gsp_tune.search.cells import DECIDING, Cell, combinations
from gsp_tune.search.controls import controls_of
from gsp_tune.search.rehearsal import rehearse
from gsp_tune.storage import digest
from gsp_tune.training.inputs import Inputs, encoder_settings
from gsp_tune.training.sizing import most_job_bytes

PACKAGES = ("gsp-tune", "torch", "torch_geometric", "ray", "optuna", "mlflow", "numpy", "scipy")


@dataclass(frozen=True)
class Plan:
    """Laying it out needs no benchmark's data; checking and describing it do."""

    space: Space
    inputs: Inputs
    cells: list[Cell]
    skipped: list[str]
    lapsed: list[str]
    """Keys of the space that its overrides left without effect."""

    @classmethod
    def of(cls, space: Space, inputs: Inputs) -> "Plan":
        """Raises if nothing would run, or if a key would apply to no trial."""
        cells: dict[str, Cell] = {}
        skipped: list[str] = []
        unused = [*space.fixed, *space.dimensions]
        for each in _each(space, inputs):
            if benchmark := benchmark_named(spec := (space.fixed | each)["dataset"]):
                task = "node" if benchmark.ego else "graph"
            else:
                task = inputs.dataset(spec).graph.task
            if cell := Cell.of(space, each, task, skipped):
                cells.setdefault(cell.name, cell)
                unused = [key for key in unused if not cell.uses(key)]
        if not cells:
            raise GspTuneError(f"There is nothing to run: {skipped[0]}. Choose another method.")
        excused = space.overridden & {*DECIDING, "dataset", "nonzeros"}
        if refused := [key for key in unused if key in space.overridden or not excused]:
            lines = (f"{key}: applies {where_it_applies(key, space.keys[key])}." for key in refused)
            first = "These keys apply to no trial as they are set. Remove or change them:"
            raise GspTuneError("\n  ".join([first, *lines]))
        return cls(space, inputs, list(cells.values()), list(dict.fromkeys(skipped)), unused)

    def resuming(self, manifest: Manifest) -> "Plan":
        """With the names that a sweep's record has for its files, which may have been moved, and
        with the defaults and the order of items of the release that began it."""
        recorded = {key: value for cell in manifest.cells for key, value in cell.fixed.items()}
        paths = recorded.keys() & self.space.fixed.keys() & set(PATH_KEYS)
        names = {k: recorded[k] for k in paths if recorded[k] != shown(k, self.space.fixed[k])}
        if "controls" not in (settings := self.space.settings).model_fields_set:
            settings = settings.model_copy(update={"controls": manifest.default_controls})
        if "rivals" not in settings.search.model_fields_set:
            search = settings.search.model_copy(update={"rivals": manifest.default_rivals})
            settings = settings.model_copy(update={"search": search})
        space = replace(self.space, names=names, settings=settings)
        if not manifest.by_id:
            return Plan.of(space, self.inputs.by_position())
        return self if space == self.space else Plan.of(space, self.inputs)

    @cached_property
    def rivals(self) -> dict[Cell, list[Cell]]:
        """For each cell, the searches of those controls that are to be tuned as hard as it is."""
        settings = self.space.settings
        roles = [
            role for role in dict.fromkeys(settings.search.rivals) if role in settings.controls
        ]
        return {cell: [*filter(None, map(cell.rival, roles))] for cell in self.cells}

    def tested_rivals(self, cell: Cell) -> list[Cell]:
        """Those that will run. Without a test set there is nothing to compare them on."""
        splits = self.inputs.splits(cell.default)
        return self.rivals[cell] if splits.can_validate and len(splits.test) else []

    def notes(self, missing: Collection[str] = ()) -> list[str]:
        """What was read, and what will not run. `missing` benchmarks are not loaded for it."""
        found = (self.inputs.dataset(spec) for spec in self.datasets() if spec not in missing)
        read = [line for dataset in found for line in Inspection.of(dataset).brief()]
        return read + self.remarks()

    def remarks(self) -> list[str]:
        """What the space leaves unused, of itself and of the data, and what was added to it."""
        lines = []
        for cell in self.cells:
            if not benchmark_named(spec := cell.fixed["dataset"]) and self._drops_direction(cell):
                lines.append(
                    f"The edges of {shown('dataset', spec)} are used in both directions. If their "
                    "direction matters, set undirected=false, or use the view direction."
                )
            if any(
                views and "encoded" not in view_names(views) for views in cell.values_of("views")
            ):
                lines += [
                    f"{config.method} acts through the encoder, so its views include encoded."
                    for config in cell.variants
                    if config.views and config.method_class.needs_encoder()
                ]
        return list(dict.fromkeys(lines)) + left_aside(self.skipped, self.lapsed)

    def datasets(self) -> list[DatasetSpec]:
        """Those that are trained or pre-trained on."""
        specs = [cell.fixed["dataset"] for cell in self.cells]
        specs += [spec for config in self.pretraining_variants for spec in config.corpus]
        return list({digest(spec): spec for spec in specs}.values())

    def encoders(self) -> list[Config]:
        """One configuration for each encoder that needs pre-training."""
        return list({self.inputs.encoder_key(c): c for c in self.pretraining_variants}.values())

    @cached_property
    def pretraining_variants(self) -> list[Config]:
        """Like `encoders`, but told apart by their settings, which needs no data."""

        def distinct(configs: Iterable[Config]) -> list[Config]:
            return list({digest(encoder_settings(c)): c for c in configs if c.pretraining}.values())

        cells = [*self.cells, *(rival for rivals in self.rivals.values() for rival in rivals)]
        searched = distinct(config for cell in cells for config in cell.encoder_variants())
        # Any of them may win, and some ablations of it have an encoder of their own.
        wanted = self.space.settings.controls
        return distinct(c for own in searched for c in (*controls_of(own, wanted).values(), own))

    @property
    def job_bytes(self) -> int:
        """The memory that its largest job is likely to take."""
        return most_job_bytes(
            self.inputs, (c for own in self.cells for c in own.encoder_variants())
        )

    def check(self) -> None:
        """Raise now what every trial of a cell would raise later."""
        rehearsals = {}
        for cell in self.cells:
            self.inputs.splits(cell.default)
            task = self.inputs.dataset(cell.default.dataset).graph.task
            for config in cell.encoder_variants() if self.space.sources else ():
                _check_backbone(config, self.inputs.architecture(config))
                rehearsals[task, *config.sources] = config
            architecture = self.inputs.architecture(cell.default)
            if architecture and "none" in cell.values_of("adapter"):
                found, width = self.inputs.graph(cell.default).n_features, architecture.widths[0]
                if found != width:
                    raise GspTuneError(
                        f"adapter: none hands {found} features to an encoder that takes {width}. "
                        "Use adapter: learned or svd."
                    )
        for (task, *plugins), config in rehearsals.items():
            if plugins:
                rehearse(config, task)

    def manifest(self, before: Manifest | None) -> Manifest:
        """The record of the plan. A resumed sweep keeps its id and first versions from `before`."""
        space, cells, datasets = self.space, [], {}
        for cell in self.cells:
            values, splits = space.shown(cell.default.values), self.inputs.splits(cell.default)
            data = datasets[values["dataset"]] = self.inputs.dataset(cell.default.dataset)
            fixed = {key: value for key, value in values.items() if key not in cell.searched}
            fixed["method"] = " or ".join(cell.values_of("method"))
            planned = {"name": cell.name, "keys": cell.keys, "searched": list(cell.searched)}
            budget = cell.budget if splits.can_validate else 0
            entry = planned | splits.counts | {"splits": splits.fingerprint, "budget": budget}
            if (classes := self.inputs.labelled(cell.default).classes) != data.classes:
                entry["classes"] = classes
            cells.append(CellEntry.model_validate(entry | {"fixed": fixed}))
        return Manifest(
            uid=before.uid if before else uuid.uuid4().hex,
            created=before.created if before else time.time(),
            versions=before.versions if before else {name: version(name) for name in PACKAGES},
            default_controls=before.default_controls if before else Sweep().controls,
            default_rivals=before.default_rivals if before else Search().rivals,
            by_id=self.inputs.by_id,
            name=space.settings.name,
            identity=self.identity,
            encodings=self.encodings,
            fingerprint=self.fingerprint,
            varied=list(space.dimensions),
            tracking=space.settings.tracking,
            sources=space.sources,
            datasets={name: DatasetEntry.of(data) for name, data in datasets.items()},
            cells=cells,
            skipped=self.skipped,
            lapsed=self.lapsed,
            settings=space.settings,
            paths={
                key: {space.shown({key: value})[key]: value for value in space.values_of(key)}
                for key in PATH_KEYS
            },
        )

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that results depend on, with files standing for their content."""
        space, search = self.space, self.space.settings.search
        methods = (METHODS.resolve(name, space.sources) for name in space.values_of("method"))
        unsettled = ["k"] + ["lam"] * any(issubclass(own.Options, DenseOptions) for own in methods)
        identity = {
            key: self._content(key, value)
            for key, value in space.fixed.items()
            # Spelling out a default is no change, unless the task or a class has another.
            if value != space.keys[key].field.default or key in unsettled or space.sources
        }
        for key, dimension in space.dimensions.items():
            listed = {dimension.form: [self._content(key, v) for v in dimension.values]}
            identity[key] = AUTO if dimension.form == AUTO else listed
        if "fold" in identity:
            found = (self.inputs.dataset(spec).folds for spec in space.values_of("dataset"))
            identity["folds"] = digest(*(folds and folds.fingerprint for folds in found))
        how = {f"search.{key}": getattr(search, key) for key in ("sampler", "select", "pruner")}
        how |= {"search.metric": search.metric} if search.metric != "accuracy" else {}
        return identity | how | {"results version": RESULTS_VERSION}

    @cached_property
    def encodings(self) -> list[str]:
        """How the datasets' columns became features. Results do not depend on it; models do."""
        found = {self.inputs.dataset(cell.fixed["dataset"]).encoding for cell in self.cells}
        return sorted(filter(None, found))

    @property
    def fingerprint(self) -> str:
        """Names the sweep's folder."""
        return digest(self.identity, *self.encodings)[:10]

    def _drops_direction(self, cell: Cell) -> bool:
        if not self.inputs.dataset(cell.fixed["dataset"]).graph.directed:
            return False
        return not any(config.reads_direction for config in cell.encoder_variants())

    def _content(self, key: str, value: Any) -> Any:
        if key in DATASET_KEYS and isinstance(value, list):
            return [self._content(key, own) for own in value]
        if key in DATASET_KEYS and value != "target":
            if value not in self.datasets():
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
        named = key in self.space.dimensions or benchmark_named(value)
        return f"{shown(key, value)} ({content})" if named else content


def _each(space: Space, inputs: Inputs) -> Iterator[dict[str, Any]]:
    """Every way to give the `each` keys their values. A bare `fold: each` has its dataset's."""
    listed = {key: d.values or [None] for key, d in space.dimensions.items() if d.form == "each"}
    for each in combinations(listed):
        if "fold" not in (keys := space.fixed | each):
            yield each
            continue
        spec = keys["dataset"]
        count = own.folds if (own := benchmark_named(spec)) else inputs.dataset(spec).n_folds
        require_fold(shown("dataset", spec), count, keys["fold"] or 0)
        yield from [each | {"fold": n} for n in range(count)] if keys["fold"] is None else [each]


def _check_backbone(config: Config, architecture: Architecture | None) -> None:
    if architecture and (named := config.values.get("backbone")) not in (
        None,
        architecture.backbone,
    ):
        raise GspTuneError(f"backbone is {named}, but the checkpoint is a {architecture.backbone}.")
    if architecture and architecture.is_own and config.method_class.opens_layers():
        raise GspTuneError(
            f"{config.method} acts on each layer, and those of {architecture.backbone} are out of "
            "its reach. Use a bundled backbone with it."
        )
