"""A space laid out as cells, with the data and encoders that they need."""

import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.dimensions import PATH_KEYS, shown
from gsp_tune.config.help import where_it_applies
from gsp_tune.config.settings import Search, Settings, Sweep
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config, DatasetSpec
from gsp_tune.data.benchmarks import is_on_disk
from gsp_tune.data.folds import require_fold
from gsp_tune.data.inspection import Inspection
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import Architecture
from gsp_tune.record.documents import (
    CellEntry,
    DatasetEntry,
    Manifest,
    Round,
    StoredSpace,
    left_aside,
)
from gsp_tune.record.folder import SweepFolder
from gsp_tune.search.availability import about_the_source, common_to, lacking_for, without
from gsp_tune.search.cells import DECIDING, Cell, combinations
from gsp_tune.search.controls import controls_of
from gsp_tune.search.identity import Identity, what_carries_over
from gsp_tune.search.optuna_classes import pruner_of, sampler_of
from gsp_tune.search.portfolio import Portfolio
from gsp_tune.search.rehearsal import rehearse
from gsp_tune.search.remarks import on_edges_and_views, on_knowledge
from gsp_tune.storage import digest
from gsp_tune.training.inputs import Inputs, encoder_settings
from gsp_tune.training.sizing import most_job_bytes

PACKAGES = ("gsp-tune", "torch", "torch_geometric", "ray", "optuna", "mlflow", "numpy", "scipy")


@dataclass(frozen=True)
class Plan:
    """The cells that a sweep will search, and the inputs that they share.

    Making a plan loads no benchmark's data. Checking or describing it does.
    """

    space: Space
    inputs: Inputs
    cells: list[Cell]
    skipped: list[str]
    """A sentence for each method or value that is left out because it does not suit a dataset."""
    lapsed: list[str]
    """Keys of the space that its overrides left without effect."""

    @classmethod
    def of(cls, space: Space, inputs: Inputs) -> "Plan":
        """Lays a space out as cells. Raises if nothing would run, or a key applies to no trial."""
        cells: dict[str, Cell] = {}
        combined = list(_each_combinations(space, inputs))
        lacking = [lacking_for(space, each, inputs) for each in combined]
        skipped = [line for of_cell in lacking for line in about_the_source(space, of_cell)]
        # What no cell can use is no part of the space, or of its identity.
        space = without(space, common_to(lacking))
        unused = [*space.fixed, *space.dimensions]
        for each, of_cell in zip(combined, lacking, strict=True):
            spec = (space.fixed | each)["dataset"]
            if unusable := [pair for pair in of_cell if pair in each.items()]:
                (key, value), name = unusable[0], shown("dataset", spec)
                skipped.append(f"{key}={value} on {name}, since it needs {of_cell[key, value]}")
            elif cell := Cell.of(without(space, of_cell), each, _task_of(spec, inputs), skipped):
                # Combinations that differ only in a key which the cell ignores are one cell.
                cells.setdefault(cell.name, cell)
                unused = [key for key in unused if not cell.uses(key)]
        if not cells:
            raise GspTuneError(f"There is nothing to run: {skipped[0]}. Choose another method.")
        _refuse_unused_keys(space, unused)
        return cls(space, inputs, list(cells.values()), list(dict.fromkeys(skipped)), unused)

    def resuming(self, manifest: Manifest) -> "Plan":
        """Returns the plan that continues the sweep of that manifest.

        It keeps the names that the record has for files, which may have been moved since. It also
        keeps the defaults and the order of items of the release that began the sweep.
        """
        space = replace(
            self.space,
            names=_recorded_names(self.space, manifest),
            settings=_with_recorded_defaults(self.space.settings, manifest),
        )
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

    @cached_property
    def portfolios(self) -> dict[Cell, Cell]:
        """For each cell that has one, the cell that validates its portfolio."""
        return {cell: portfolio for cell in self.cells if (portfolio := Portfolio.for_cell(cell))}

    def tested_rivals(self, cell: Cell) -> list[Cell]:
        """Returns the cell's rivals that will run. Without a test set to compare on, none do."""
        splits = self.inputs.splits(cell.default)
        return self.rivals[cell] if splits.can_validate and len(splits.test) else []

    def notes(self, missing: Collection[str] = ()) -> list[str]:
        """Says what was read, and what will not run. It does not load the `missing` benchmarks."""
        datasets = (self.inputs.dataset(spec) for spec in self.datasets() if spec not in missing)
        summaries = [line for dataset in datasets for line in Inspection.of(dataset).brief()]
        return summaries + self.remarks()

    def remarks(self) -> list[str]:
        """Says what the space leaves unused, of its keys and of the data, and what it gained."""
        lines = [line for cell in self.cells for line in on_edges_and_views(cell, self.inputs)]
        benchmarks = filter(None, map(benchmark_named, self.datasets()))
        if all(is_on_disk(benchmark, self.inputs.workspace) for benchmark in benchmarks):
            lines += [line for cell in self.cells for line in on_knowledge(cell, self.inputs)]
        return list(dict.fromkeys(lines)) + left_aside(self.skipped, self.lapsed)

    def datasets(self) -> list[DatasetSpec]:
        """Returns each dataset that is trained or pre-trained on, once."""
        specs = [cell.fixed["dataset"] for cell in self.cells]
        specs += [spec for config in self.pretraining_variants for spec in config.corpus]
        return list({digest(spec): spec for spec in specs}.values())

    def encoders(self) -> list[Config]:
        """Returns one configuration for each encoder that needs pre-training."""
        by_key = {self.inputs.encoder_key(config): config for config in self.pretraining_variants}
        return list(by_key.values())

    @cached_property
    def pretraining_variants(self) -> list[Config]:
        """One configuration for each distinct setting of pre-training.

        Unlike `encoders` it reads no data, so two of them may turn out to share an encoder.
        """
        cells = [each for cell in self.cells for each in (cell, *self.rivals[cell])]
        return self._pretrainings([config for cell in cells for config in cell.encoder_variants])

    def encoders_in_use(self) -> list[Config]:
        """Returns those of the `encoders` that will be asked. Without validation few are."""
        if any(self.inputs.splits(cell.default).can_validate for cell in self.cells):
            return self.encoders()
        configs = self._pretrainings([cell.default for cell in self.cells])
        return list({self.inputs.encoder_key(config): config for config in configs}.values())

    def _pretrainings(self, searched: list[Config]) -> list[Config]:
        """Returns the distinct ones of those configurations, the portfolios and their controls."""
        for portfolio in self.portfolios.values():
            searched += map(portfolio.config, portfolio.points or ())
        configs: list[Config] = []
        for config in _distinct_pretrainings(searched):
            # Any of them may win, and some ablations of a winner need another encoder.
            configs += controls_of(config, self.space.settings.controls).values()
            configs.append(config)
        return _distinct_pretrainings(configs)

    @property
    def job_bytes(self) -> int:
        """The memory that the plan's largest job is likely to take."""
        configs = (config for cell in self.cells for config in cell.encoder_variants)
        return most_job_bytes(self.inputs, configs)

    def check(self) -> None:
        """Raises now any error that every trial of a cell would raise later."""
        rehearsals = {}
        sampler_of(self.space, seed=0)
        pruner_of(self.space)
        if earlier := self.space.settings.search.start_from:
            SweepFolder.existing(earlier)
        for cell in self.cells:
            self.inputs.splits(cell.default)  # Raises if the labels cannot be split as asked.
            for where in filter(None, cell.values_of("pretrain.checkpoint")):
                self.inputs.transfer.require_unseen(cell.default.dataset, where)
            task = self.inputs.dataset(cell.default.dataset).graph.task
            if self.space.sources:
                for config in cell.encoder_variants:
                    _check_backbone(config, self.inputs.architecture(config))
                    rehearsals[task, *config.sources] = config
            self._check_width_without_adapter(cell)
        # Each combination of the user's classes is tried once for each task.
        for (task, *plugins), config in rehearsals.items():
            if plugins:
                rehearse(config, task)

    def _check_width_without_adapter(self, cell: Cell) -> None:
        architecture = self.inputs.architecture(cell.default)
        if not architecture or "none" not in cell.values_of("adapter"):
            return
        n_features = self.inputs.graph(cell.default).n_features
        if n_features != architecture.widths[0]:
            raise GspTuneError(
                f"adapter: none hands {n_features} features to an encoder that takes "
                f"{architecture.widths[0]}. Use adapter: learned or svd."
            )

    def record_in(
        self, folder: SweepFolder, before: Manifest | None, rounds: Sequence[Round] = ()
    ) -> None:
        """Writes the manifest, and which items have labels. `rounds` are those that led to it."""
        manifest = self.manifest(before)
        manifest.rounds = list(rounds) or manifest.rounds
        manifest.write(folder.manifest_path)
        for cell in self.cells if self.space.settings.checkpoints else ():
            splits, ids = (
                self.inputs.splits(cell.default),
                self.inputs.labelled(cell.default).item_ids,
            )
            folder.note_labelled(splits.fingerprint, [ids[item] for item in splits.pool])

    def manifest(self, before: Manifest | None) -> Manifest:
        """Returns the plan's record. A resumed sweep keeps its id and versions from `before`."""
        space = self.space
        cells = [self._cell_entry(cell) for cell in self.cells]
        datasets: dict[str, DatasetEntry] = {}
        for cell in self.cells:
            if (name := space.shown(cell.default.values)["dataset"]) not in datasets:
                datasets[name] = DatasetEntry.of(self.inputs.dataset(cell.default.dataset))
                datasets[name].notes += on_knowledge(cell, self.inputs)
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
            datasets=datasets,
            cells=cells,
            skipped=self.skipped,
            lapsed=self.lapsed,
            settings=space.settings,
            space=StoredSpace(keys=dict(space.written), overridden=sorted(space.overridden)),
            rounds=before.rounds if before else [],
            paths={
                key: {space.shown({key: value})[key]: value for value in space.values_of(key)}
                for key in PATH_KEYS
            },
        )

    def _cell_entry(self, cell: Cell) -> CellEntry:
        values = self.space.shown(cell.default.values)
        fixed = {key: value for key, value in values.items() if key not in cell.searched}
        fixed["method"] = " or ".join(cell.values_of("method"))
        splits = self.inputs.splits(cell.default)
        entry: dict[str, Any] = {
            "name": cell.name,
            "keys": cell.keys,
            "fixed": fixed,
            "searched": list(cell.searched),
            "budget": cell.budget if splits.can_validate else 0,
            "splits": splits.fingerprint,
            **splits.counts,
            "n_labels": len(splits.pool),
            "n_chosen": splits.n_chosen,
        }
        classes = self.inputs.labelled(cell.default).classes
        if classes != self.inputs.dataset(cell.default.dataset).classes:
            entry["classes"] = classes
        return CellEntry.model_validate(entry)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that results depend on, with files standing for their content."""
        identity = Identity(self.space, self.inputs, self.datasets()).as_dict()
        encoders = (config for cell in self.cells for config in cell.distinct_encoders)
        return identity | what_carries_over(self.inputs, encoders)

    @cached_property
    def encodings(self) -> list[str]:
        """How the datasets' columns became features. Results do not depend on it; models do."""
        encodings = {self.inputs.dataset(cell.fixed["dataset"]).encoding for cell in self.cells}
        return sorted(filter(None, encodings))

    @property
    def fingerprint(self) -> str:
        """A digest of the identity and the encodings, which names the sweep's folder."""
        return digest(self.identity, *self.encodings)[:10]


def _each_combinations(space: Space, inputs: Inputs) -> Iterator[dict[str, Any]]:
    """Yields every way to give the `each` keys their values."""
    # A bare `fold: each` lists no values. None holds its place until the dataset is known.
    values_by_key = {
        key: dimension.values or [None]
        for key, dimension in space.dimensions.items()
        if dimension.form == "each"
    }
    for each in combinations(values_by_key):
        values = space.fixed | each
        if "fold" not in values:
            yield each
            continue
        spec = values["dataset"]
        benchmark = benchmark_named(spec)
        n_folds = benchmark.folds if benchmark else inputs.dataset(spec).n_folds
        require_fold(shown("dataset", spec), n_folds, values["fold"] or 0)
        if values["fold"] is None:
            yield from (each | {"fold": fold} for fold in range(n_folds))
        else:
            yield each


def _task_of(spec: DatasetSpec, inputs: Inputs) -> str:
    """Returns `node` or `graph`. A benchmark's task is known without loading it."""
    if benchmark := benchmark_named(spec):
        return "node" if benchmark.ego else "graph"
    return inputs.dataset(spec).graph.task


def _refuse_unused_keys(space: Space, unused: list[str]) -> None:
    """Raises for keys that apply to no trial, unless an override is why they do not.

    Overriding `method`, say, may leave the space's `lam` unused. That is no mistake of the user's.
    """
    if space.overridden & {*DECIDING, "dataset", "nonzeros"}:
        unused = [key for key in unused if key in space.overridden]
    if unused:
        lines = [f"{key}: applies {where_it_applies(key, space.keys[key])}." for key in unused]
        heading = "These keys apply to no trial as they are set. Remove or change them:"
        raise GspTuneError("\n  ".join([heading, *lines]))


def _recorded_names(space: Space, manifest: Manifest) -> dict[str, str]:
    """Returns, by key, the record's name for each file that the space now calls otherwise."""
    recorded = {key: value for cell in manifest.cells for key, value in cell.fixed.items()}
    return {
        key: recorded[key]
        for key in PATH_KEYS
        if key in recorded and key in space.fixed and recorded[key] != shown(key, space.fixed[key])
    }


def _with_recorded_defaults(settings: Settings, manifest: Manifest) -> Settings:
    """Gives `controls` and `search.rivals`, where unset, the defaults that the sweep began with."""
    if "controls" not in settings.model_fields_set:
        settings = settings.model_copy(update={"controls": manifest.default_controls})
    if "rivals" not in settings.search.model_fields_set:
        search = settings.search.model_copy(update={"rivals": manifest.default_rivals})
        settings = settings.model_copy(update={"search": search})
    return settings


def _distinct_pretrainings(configs: Iterable[Config]) -> list[Config]:
    pretrained = (config for config in configs if config.pretraining)
    return list({digest(encoder_settings(config)): config for config in pretrained}.values())


def _check_backbone(config: Config, architecture: Architecture | None) -> None:
    if architecture is None:
        return
    backbone = config.values.get("backbone")
    if backbone is not None and backbone != architecture.backbone:
        raise GspTuneError(
            f"backbone is {backbone}, but the checkpoint is a {architecture.backbone}. Set "
            f"backbone={architecture.backbone}, or name another pretrain.checkpoint."
        )
    if architecture.is_own and config.method_class.opens_layers():
        raise GspTuneError(
            f"{config.method} acts inside each layer of the encoder, and the layers of your own "
            f"backbone {architecture.backbone} are out of its reach. Use a bundled backbone, such "
            "as gcn, or another method."
        )
