"""A finished cell's choice, made again from its record. It needs neither the space nor its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.dimensions import PATH_KEYS, shown
from gsp_tune.config.settings import Resources, Settings
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config
from gsp_tune.data.load import missing_file
from gsp_tune.errors import GspTuneError
from gsp_tune.record.documents import Choice, Manifest, Rule
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.selection import select
from gsp_tune.record.trials import TrialRecord
from gsp_tune.search.controls import controls_of
from gsp_tune.storage import Bundle
from gsp_tune.training.inputs import Inputs

RUN_AGAIN = "Run the sweep again with its --out, which repeats no trial, and then select."


@dataclass(frozen=True)
class Reselection:
    """A cell's new winner: its trial, and its configuration as a space of one point."""

    trial: TrialRecord
    config: Config
    space: Space
    rivals: dict[str, Config]
    """By role, the winners of the controls' own searches, which no new choice changes."""

    @classmethod
    def of(
        cls, manifest: Manifest, trials: list[TrialRecord], before: Choice, rule: Rule
    ) -> "Reselection":
        """Chooses among a cell's trials by a new rule. Raises if no trial meets it."""
        trial = select(trials, rule.select, rule.min_sparsity)
        if trial is None:
            most = max(t.outcome.sparsity or 0 for t in trials if t.state == "complete")
            raise GspTuneError(
                f"No trial of {trials[0].cell} has a sparsity of {rule.min_sparsity:g}: the most "
                f"is {most:g}. Ask for less, or sweep larger values of lam."
            )
        last_winner = next(other for other in trials if other.number == before.trial)
        names = {key: trial.values[key] for key in PATH_KEYS if key in trial.values}
        paths = {}
        for key, name in names.items():
            # A trial shows a file by its name. Only the last choice is sure to say where it is.
            known_paths = dict(manifest.paths.get(key, {}))
            if key in last_winner.values:
                known_paths[last_winner.values[key]] = before.config[key]
            paths[key] = _path(key, name, known_paths)
        config = Config.of(trial.values | paths, manifest.sources)
        space = Space(
            settings=_local_settings(manifest, before),
            fixed=config.values,
            dimensions={},
            sources=config.sources,
            keys={},
            names={key: name for key, name in names.items() if shown(key, paths[key]) != name},
        )
        rivals = {role: Config.of(keys, manifest.sources) for role, keys in before.rivals.items()}
        return cls(trial, config, space, rivals)

    def load(self, folder: SweepFolder, manifest: Manifest, inputs: Inputs) -> None:
        """Gives `inputs` the sweep's own encoders. Raises unless the data is as it was."""
        self._load_unchanged_data(folder, manifest, inputs)
        if inputs.encoder_key(self.config) != self.trial.encoder:
            raise GspTuneError(
                f"The encoder of trial {self.trial.number} came from a checkpoint, data or code "
                "that has changed since. Restore it, or start another sweep."
            )
        controls = controls_of(self.config, self.space.settings.controls) | self.rivals
        for config in (self.config, *controls.values()):
            if config.pretraining:
                key = inputs.encoder_key(config)
                inputs.encoders[key] = Bundle.cached(folder.file("encoders", key), "encoder")
                if inputs.encoder(config) is None:
                    raise GspTuneError(f"The sweep has lost its encoder {key}. {RUN_AGAIN}")

    def _load_unchanged_data(self, folder: SweepFolder, manifest: Manifest, inputs: Inputs) -> None:
        """Reads the data as the last winner's model did, and raises if it or its splits differ."""
        entry = next(cell for cell in manifest.cells if cell.name == self.trial.cell)
        if gone := missing_file(self.config.dataset):
            raise GspTuneError(f"The sweep's data is no longer at {gone}. {RUN_AGAIN}")
        key = folder.selection().cells[entry.name].models.get("winner")
        model = Bundle.cached(folder.file("models", key), "model") if key else None
        name = entry.fixed["dataset"]
        data = inputs.dataset(self.config.dataset, model)
        splits = inputs.splits(self.config)
        is_same_data = data.fingerprint == manifest.datasets[name].fingerprint
        if not is_same_data or splits.fingerprint != entry.splits:
            raise GspTuneError(
                f"{name} no longer reads as it did for this sweep, so its trials say nothing of "
                "it. Restore the data, or start another sweep."
            )


def _path(key: str, name: str, known: Mapping[str, Any]) -> Any:
    """Returns where the file of that name is. A benchmark, `target` or a URI stands for itself."""
    if name in known or name == "target" or benchmark_named(name) or ":/" in name:
        return known.get(name, name)
    raise GspTuneError(f"The record does not say where the {key} '{name}' is. {RUN_AGAIN}")


def _local_settings(manifest: Manifest, before: Choice) -> Settings:
    """Returns the sweep's settings without its cluster, which may be gone."""
    settings = manifest.settings or _settings_of_format_2(manifest, before)
    # Of the resources, only the number of threads changes a result.
    return settings.model_copy(update={"resources": Resources(cpus=settings.resources.cpus)})


def _settings_of_format_2(manifest: Manifest, choice: Choice) -> Settings:
    """Infers the settings from the last choice, since formats 1 and 2 did not store them."""
    # An error's name with a space, such as `winner model`, is a refit's and not a role's.
    names = (*choice.roles, *choice.errors)
    return Settings.model_validate(
        {
            "controls": [name for name in names if name != "winner" and " " not in name],
            "checkpoints": bool(choice.models),
            "name": manifest.name,
            "search": {"metric": manifest.metric},
            "resources": {},
            "tracking": manifest.tracking,
        }
    )
