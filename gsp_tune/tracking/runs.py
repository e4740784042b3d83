"""What each MLflow run holds, as a function of the sweep's folder. Nothing here talks to MLflow."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gsp_tune.record.folder import SweepFolder, slug
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.trials import TrialRecord
from gsp_tune.report.formats import markdown_text
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.verdict import overall, settings_of, verdict
from gsp_tune.storage import Bundle

LONGEST_NAME = 230
PARENT = "sweep"
NOTE = "mlflow.note.content"
ARTIFACTS = ["report.html", "best*.yaml", "tables.*", "figures/*.png"]
ARTIFACTS += ["trials.csv", "results.csv", "selected_features.csv"]
STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


@dataclass(frozen=True)
class Run:
    """All that one MLflow run holds."""

    key: str
    """Unique within the sweep, so that a run is found again instead of made twice."""
    name: str
    started: float
    ended: float | None
    status: str = "FINISHED"
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    """By artifact path."""
    documents: dict[str, Any] = field(default_factory=dict)
    model: Path | None = None
    register_as: str | None = None


def trial_key(cell: str, number: int) -> str:
    """The `key` of a trial's run."""
    return f"trial/{cell}/{number}"


class Runs:
    """Makes them from one folder."""

    def __init__(self, folder: SweepFolder) -> None:
        self._folder, self.manifest = folder, folder.manifest()
        self._several = len(self.manifest.cells) > 1
        self._dataset_of = {c.name: c.fixed["dataset"] for c in self.manifest.cells}

    def parent(self, results: Results | None = None, status: str = "RUNNING") -> Run:
        """The sweep's own; with `results`, also its verdict and files."""
        manifest, path = self.manifest, self._folder.path
        tags = {"stage": "sweep", "folder": str(path), "fingerprint": manifest.fingerprint}
        tags |= {f"version.{name}": version for name, version in manifest.versions.items()}
        params = {f"space.{key}": value for key, value in manifest.identity.items()}
        sources = {
            f"code/{slug(n.rsplit(':', 1)[0]).removesuffix('.py')}.py": text
            for n, text in manifest.sources.items()
        }
        run = Run(PARENT, manifest.name, manifest.created, None, status, params, tags=tags)
        if results is None:
            return replace(run, documents=sources)
        tags[NOTE] = _note(overall(results))
        metrics = {"trials": float(sum(len(cell.trials) for cell in results.cells))}
        if not self._several and (winner := results.cells[0].winner):
            won = _with_lambda(winner.metrics, winner.values)
            metrics |= {f"winner_{name}": value for name, value in won.items()}
        found = (file for pattern in ARTIFACTS for file in sorted(path.glob(pattern)))
        files = {file.relative_to(path).as_posix(): file for file in found}
        ends = [t.ended for c in results.cells for t in c.trials]
        ends += [scored.ended for cell in results.cells for scored in cell.roles.values()]
        ended = max(ends, default=manifest.created)
        return replace(run, ended=ended, metrics=metrics, files=files, documents=sources)

    def encoder(self, key: str) -> Run:
        """A pre-training's."""
        path = self._folder.file("encoders", key)
        meta = Bundle.read(path, "encoder").meta
        data = meta["data"]
        return Run(
            f"encoder/{key}",
            f"pretrain: {meta['title']}",
            meta["started"],
            meta["ended"],
            params=meta["settings"],
            curves={"pretrain_loss": list(enumerate(meta["losses"], 1))},
            tags={"stage": "pretrain", "encoder_fingerprint": key, "data_fingerprint": data},
            files={"encoder/encoder.safetensors": path},
            documents={"encoder/encoder.json": {k: meta[k] for k in ("architecture", "settings")}},
        )

    def trial(self, trial: TrialRecord) -> Run:
        """A trial's, which has no test figure."""
        outcome = trial.outcome
        metrics = _with_lambda(outcome.measured, trial.values)
        if metrics.get("lam", 0) > 0:  # On trials alone, so that charts of it hold no controls.
            metrics["log10_lam"] = math.log10(metrics["lam"])
        tags = self._tags("trial", trial.cell, trial.encoder, outcome)
        tags |= {"trial": trial.number, "state": trial.state}
        return Run(
            trial_key(trial.cell, trial.number),
            self._named(f"trial {trial.number}", trial.cell),
            trial.started,
            trial.ended,
            STATUS[trial.state],
            trial.values,
            metrics | {"seconds": outcome.seconds},
            _curves(outcome),
            tags | ({"error": outcome.error} if outcome.error else {}),
        )

    def finals(self, cell: CellResult) -> Iterator[Run]:
        """The winner's and each control's."""
        registered = self.manifest.tracking.register_as
        if registered and self._several:
            registered += f"-{slug(cell.name)}"
        for role, scored in cell.roles.items():
            tags = self._tags("final", cell.name, scored.encoder, scored.outcome)
            name, files, documents = f"control: {role}", {}, {}
            key, model = cell.choice.roles[role], cell.choice.models.get(role)
            if role == "winner":
                name = f"winner: {settings_of(scored.values, [])}"
                tags[NOTE] = _note(verdict(cell))
                if model:
                    files["prompts/prompts.safetensors"] = self._folder.file("evaluations", key)
                    documents["prompts/prompts.json"] = scored.values
            yield Run(
                f"final/{cell.name}/{role}/{key}" + "/model" * bool(model),
                self._named(name, cell.name),
                scored.ended - scored.outcome.seconds,
                scored.ended,
                params=scored.values,
                metrics=_with_lambda(scored.metrics, scored.values),
                curves=_curves(scored.outcome),
                tags=tags | {"role": role},
                files=files,
                documents=documents,
                model=self._folder.file("models", model) if model else None,
                register_as=registered if model and role == cell.predicting_role else None,
            )

    def _named(self, name: str, cell: str) -> str:
        return (f"{name} ({cell})" if self._several else name)[:LONGEST_NAME]

    def _tags(self, stage: str, cell: str, encoder: str, outcome: Outcome) -> dict[str, Any]:
        data = self.manifest.datasets[self._dataset_of[cell]].fingerprint
        known = {"encoder_fingerprint": encoder, "device": outcome.device, "node": outcome.node}
        known |= {"stage": stage, "cell": cell, "data_fingerprint": data}
        return {name: value for name, value in known.items() if value}


def _with_lambda(metrics: dict[str, float], values: dict[str, Any]) -> dict[str, float]:
    """Parameters are text to the UI's charts, so λ is a metric as well."""
    return metrics | ({"lam": lam} if isinstance(lam := values.get("lam"), int | float) else {})


def _curves(outcome: Outcome) -> dict[str, list[tuple[int, float]]]:
    epochs = [int(epoch) for epoch in outcome.curves.get("epoch", ())]
    curves = {name: points for name, points in outcome.curves.items() if name != "epoch"}
    return {f"train_{name}": list(zip(epochs, own, strict=True)) for name, own in curves.items()}


def _note(lines: list[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)
