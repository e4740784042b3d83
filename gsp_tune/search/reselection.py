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
        """Raises if no trial meets the rule."""
        if (trial := select(trials, rule.select, rule.min_sparsity)) is None:
            most = max(t.outcome.sparsity or 0 for t in trials if t.state == "complete")
            raise GspTuneError(
                f"No trial of {trials[0].cell} has a sparsity of {rule.min_sparsity:g}: the most "
                f"is {most:g}. Ask for less, or sweep larger values of lam."
            )
        won = next(own for own in trials if own.number == before.trial)
        names = {key: trial.values[key] for key in PATH_KEYS if key in trial.values}
        # The record shows a file by its name, and only the last winner has where it is for sure.
        paths = {key: {won.values[key]: before.config[key]} for key in names if key in won.values}
        found = {
            key: _path(key, name, manifest.paths.get(key, {}) | paths.get(key, {}))
            for key, name in names.items()
        }
        config = Config.of(trial.values | found, manifest.sources)
        renamed = {key: name for key, name in names.items() if shown(key, found[key]) != name}
        settings = manifest.settings or _settings_of_format_2(manifest, before)
        # The cluster that the sweep ran on may be gone. Only the threads change a result.
        settings = settings.model_copy(
            update={"resources": Resources(cpus=settings.resources.cpus)}
        )
        space = Space(settings, config.values, {}, config.sources, {}, names=renamed)
        rivals = {role: Config.of(keys, manifest.sources) for role, keys in before.rivals.items()}
        return cls(trial, config, space, rivals)

    def load(self, folder: SweepFolder, manifest: Manifest, inputs: Inputs) -> None:
        """Gives `inputs` the sweep's own encoders. Raises unless the data is as it was."""
        config, entry = self.config, next(c for c in manifest.cells if c.name == self.trial.cell)
        if gone := missing_file(config.dataset):
            raise GspTuneError(f"The sweep's data is no longer at {gone}. {RUN_AGAIN}")
        key = folder.selection().cells[entry.name].models.get("winner")
        model = Bundle.cached(folder.file("models", key), "model") if key else None
        recorded = manifest.datasets[entry.fixed["dataset"]].fingerprint, entry.splits
        if (
            inputs.dataset(config.dataset, model).fingerprint,
            inputs.splits(config).fingerprint,
        ) != recorded:
            raise GspTuneError(
                f"{entry.fixed['dataset']} no longer reads as it did for this sweep, so its trials "
                "say nothing of it. Restore the data, or start another sweep."
            )
        if inputs.encoder_key(config) != self.trial.encoder:
            raise GspTuneError(
                f"What the encoder of trial {self.trial.number} came from has changed. Restore it."
            )
        controls = controls_of(config, self.space.settings.controls) | self.rivals
        for own in (config, *controls.values()):
            if own.pretraining:
                key = inputs.encoder_key(own)
                inputs.encoders[key] = Bundle.cached(folder.file("encoders", key), "encoder")
                if inputs.encoder(own) is None:
                    raise GspTuneError(f"The sweep has lost its encoder {key}. {RUN_AGAIN}")


def _path(key: str, name: str, known: Mapping[str, Any]) -> Any:
    if name in known or name == "target" or benchmark_named(name) or ":/" in name:
        return known.get(name, name)
    raise GspTuneError(f"The record does not say where the {key} '{name}' is. {RUN_AGAIN}")


def _settings_of_format_2(manifest: Manifest, choice: Choice) -> Settings:
    """That format and the first keep no settings, but their last choice shows what was wanted."""
    controls = [r for r in (*choice.roles, *choice.errors) if r != "winner" and " " not in r]
    made = {"controls": controls, "checkpoints": bool(choice.models), "name": manifest.name}
    parts = {"search": {"metric": manifest.metric}, "resources": {}}
    return Settings.model_validate(made | parts | {"tracking": manifest.tracking})
