"""What each MLflow run holds, as a function of the sweep's folder. Nothing here talks to MLflow."""

import json
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gsp_tune.inference.disclosure import rows_held
from gsp_tune.record.documents import CellEntry
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.record.folder import SweepFolder, slug
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.trials import TrialRecord
from gsp_tune.report.formats import markdown_text
from gsp_tune.report.naming import settings_of
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.tables import estimate_metrics
from gsp_tune.report.verdict import overall, verdict
from gsp_tune.storage import Bundle, copy_arrays
from gsp_tune.tracking import readmes
from gsp_tune.tracking.legend import SWEEP_COLOUR, cell_colours, cell_labels
from gsp_tune.tracking.members import MEMBERS_FILE, member_lines
from gsp_tune.tracking.steps import (
    COLOUR_TAG,
    ENCODER_FILE,
    SWEEP,
    DatasetInput,
    ModelFile,
    Run,
    Winners,
    cell_key,
    encoder_key,
    final_key,
    trial_key,
)
from gsp_tune.tracking.tally import Tally
from gsp_tune.wording import counted, listed

LONGEST_NAME = 230
NOTE = "mlflow.note.content"
ARTIFACTS = ["report.html", "best*.yaml", "tables.*", "figures/**/*.png"]
ARTIFACTS += ["trials.csv", "results.csv", "classes.csv", "lambda.csv", "selected_features.csv"]
ARTIFACTS += ["confusion.csv", "ensemble.csv"]
STATUS = {"running": "RUNNING", "complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
# Parameters are text to the UI's charts, so these are metrics as well.
CHARTED = ("lam", "nonzeros")


def status_of(cells: Iterable[CellResult]) -> str:
    """Returns FINISHED if each cell has a winner, FAILED if one cannot have any, else KILLED."""
    lost = [cell for cell in cells if not cell.winner]
    for cell in lost:
        if "winner" in cell.choice.errors or {trial.state for trial in cell.trials} == {"failed"}:
            return "FAILED"
    return "KILLED" if lost else "FINISHED"


class Runs:
    """Describes the MLflow runs of one sweep's folder."""

    def __init__(self, folder: SweepFolder) -> None:
        self._folder, self.manifest = folder, folder.manifest()
        self._cells = {cell.name: cell for cell in self.manifest.cells}
        self.has_cell_runs = len(self._cells) > 1
        self._labels = cell_labels(self.manifest.cells)
        self._colours = cell_colours(self.manifest.cells)

    def sweep(self, tally: Tally, status: str | None = None) -> Run:
        """Returns the sweep's own run, as it is while the sweep goes on."""
        manifest = self.manifest
        tags = {"stage": "sweep", "folder": str(self._folder.path)}
        tags |= {"space": manifest.name, "fingerprint": manifest.fingerprint}
        tags |= {"progress": _progress(tally, manifest.cells), COLOUR_TAG: SWEEP_COLOUR}
        tags |= {f"version.{name}": version for name, version in manifest.versions.items()}
        return Run(
            SWEEP,
            None,
            self._folder.path.name[:LONGEST_NAME],
            manifest.created,
            None,
            status,
            {f"space.{key}": value for key, value in manifest.identity.items()},
            curves=tally.curves(),
            tags=tags,
            datasets=tuple(self._dataset(name, "training") for name in manifest.datasets),
        )

    def sweep_started(self, tally: Tally) -> Run:
        """Returns that run with its first files, which show at once whether files can be stored."""
        files: dict[str, Any] = {"README.md": readmes.SWEEP}
        for name, text in self.manifest.sources.items():
            files[f"code/{slug(name.rsplit(':', 1)[0]).removesuffix('.py')}.py"] = text
        return replace(self.sweep(tally, "RUNNING"), files=files)

    def sweep_ended(self, tally: Tally, results: Results) -> Run:
        """Returns the sweep's run with its verdict and the report's files."""
        run, cells = self.sweep_started(tally), results.cells
        metrics = {"trials": float(sum(len(cell.trials) for cell in cells))}
        if not self.has_cell_runs:
            metrics |= {f"winner_{name}": value for name, value in _won(cells[0]).items()}
            metrics |= estimate_metrics(cells[0].estimate) | _ensemble_figures(cells[0])
            metrics |= {"labels": cells[0].n_labels, "round": len(self.manifest.rounds) + 1}
        by_labels = {each.n_labels: each.estimate.value for each in results.rounds if each.estimate}
        return replace(
            run,
            curves=run.curves | {"expected_by_labels": sorted(by_labels.items())}
            if by_labels
            else run.curves,
            ended=self._end_of(cells),
            status=status_of(cells),
            metrics=metrics,
            tags=run.tags | {NOTE: _note(overall(results))},
            files=run.files | self._files(ARTIFACTS),
        )

    def cell(self, name: str, tally: Tally, status: str | None = None) -> Run:
        """Returns the run of an unfinished cell. Only a sweep with several cells has such runs."""
        entry = self._cells[name]
        tags = {"stage": "cell", "cell": name, "progress": _progress(tally, [entry])}
        return Run(
            cell_key(name),
            SWEEP,
            self._labels[name][:LONGEST_NAME],
            # Sorted by start, all cells come above the first, which the UI shows unfolded.
            self.manifest.created + (len(self._cells) - list(self._cells).index(name)) / 1000,
            None,
            status,
            entry.keys,
            curves=tally.curves(),
            tags=tags | {COLOUR_TAG: self._colours[name]},
            datasets=(self._dataset(entry.fixed["dataset"], "training"),),
        )

    def cell_ended(self, cell: CellResult, tally: Tally, with_files: bool = False) -> Run:
        """Returns a cell's run with its winner's figures and verdict, and perhaps its files."""
        run, name = self.cell(cell.name, tally, status_of([cell])), slug(cell.name)
        patterns = [f"best-{name}.yaml", f"figures/{name}/*.png"] if with_files else []
        return replace(
            run,
            ended=max(self._end_of([cell]), run.started),
            metrics=estimate_metrics(cell.estimate) | _won(cell) | _ensemble_figures(cell),
            tags=run.tags | {NOTE: _note(verdict(cell))},
            files=self._files(patterns),
        )

    def pretraining(self, key: str, meta: dict[str, Any]) -> Run:
        """Returns the run of a pre-training that is still going on."""
        return Run(
            encoder_key(key),
            SWEEP,
            f"pretrain: {meta['title']}"[:LONGEST_NAME],
            meta["started"],
            None,
            "RUNNING",
            curves={"pretrain_loss": list(enumerate(meta["losses"], 1))},
            tags={"stage": "pretrain", "encoder_fingerprint": key},
        )

    def encoder(self, key: str) -> Run:
        """Returns the run of a finished pre-training, with its encoder."""
        path = self._folder.file("encoders", key)
        meta = Bundle.read(path, "encoder").meta
        run, settings = self.pretraining(key, meta), meta["settings"]
        described = {name: meta[name] for name in ("architecture", "settings")}
        return replace(
            run,
            ended=meta["ended"],
            status="FINISHED",
            params=settings,
            tags=run.tags | {"data_fingerprint": meta["data"]},
            datasets=(DatasetInput(settings["pretrain.dataset"], meta["data"], "pretraining"),),
            files={
                ENCODER_FILE: path,
                "encoder/encoder.json": _json(described),
                "encoder/README.md": readmes.ENCODER,
            },
        )

    def trial(self, trial: TrialRecord) -> Run:
        """Returns the run of a trial, running or ended. It has no test figure."""
        outcome, entry, running = trial.outcome, self._cells[trial.cell], trial.state == "running"
        metrics = _charted(outcome.measured, trial.values)
        if metrics.get("lam", 0) > 0:  # On trials alone, so that charts of it hold no controls.
            metrics["log10_lam"] = math.log10(metrics["lam"])
        tags = self._tags("trial", trial.cell, trial.encoder, outcome)
        tags |= {"trial": trial.number, "state": trial.state}
        tried = settings_of(trial.values, entry.searched)
        return Run(
            trial_key(trial.cell, trial.number),
            self._parent_in(trial.cell),
            self._named(f"trial {trial.number}", trial.cell, tried),
            trial.started,
            None if running else trial.ended,
            STATUS[trial.state],
            trial.values,
            metrics | ({} if running else {"seconds": outcome.seconds}),
            _curves(outcome),
            tags | ({"error": outcome.error} if outcome.error else {}),
            (self._dataset(entry.fixed["dataset"], "training"),),
        )

    def finals(self, cell: CellResult) -> tuple[list[Run], Winners]:
        """Returns the run of each of the cell's roles, and which runs of the cell count."""
        runs = [self._final(cell, role, scored) for role, scored in cell.roles.items()]
        winners = {run.key for run in runs if run.tags["role"] == "winner"}
        if cell.winner and cell.choice.trial is not None:
            winners.add(trial_key(cell.name, cell.choice.trial))
        return runs, Winners(cell.name, winners, {run.key for run in runs})

    def _final(self, cell: CellResult, role: str, scored: Evaluation) -> Run:
        tags = self._tags("final", cell.name, scored.encoder, scored.outcome) | {"role": role}
        name, files = self._named("control", cell.name, role), dict[str, Any]()
        key, has_model = cell.choice.roles[role], role in cell.choice.models
        if role == "winner":
            name = self._named(role, cell.name, settings_of(scored.values, []))
            tags[NOTE] = _note(verdict(cell))
        elif role == "ensemble":
            members = cell.choice.members
            name = self._named(role, cell.name, counted(len(members), "model"))
            tags[NOTE] = self._description(cell, role, scored)
            files[MEMBERS_FILE] = _json([member.model_dump(mode="json") for member in members])
        # The splits' weights hold whatever rows the model does.
        if role == "winner" and has_model and not self._holds_rows(cell.choice.models[role]):
            # The evaluation also holds the test set's labels, which stay in the folder.
            weights = (self._folder.file("evaluations", key), "evaluation", ("prompts", "split"))
            files["prompts/prompts.safetensors"] = partial(copy_arrays, *weights)
            files["prompts/prompts.json"] = _json(scored.values)
            files["prompts/README.md"] = readmes.PROMPTS
        return Run(
            final_key(cell.name, role, cell.choice),
            self._parent_in(cell.name),
            name,
            scored.ended - scored.outcome.seconds,
            scored.ended,
            "FINISHED",
            scored.values,
            estimate_metrics(cell.choice.estimates.get(role))
            | _charted(scored.metrics, scored.values),
            _curves(scored.outcome),
            tags,
            (self._dataset(cell.dataset, "evaluation" if scored.is_tested else "training"),),
            files,
            self._model(cell, role, scored) if has_model else None,
        )

    def _holds_rows(self, model_key: str) -> bool:
        model = Bundle.cached(self._folder.file("models", model_key), "model")
        return bool(model and rows_held(model.meta))

    def _model(self, cell: CellResult, role: str, scored: Evaluation) -> ModelFile:
        name = self.manifest.tracking.register_as if role == cell.predicting_role else None
        if name and self.has_cell_runs:
            name += f"-{slug(cell.name)}"
        path = self._folder.file("models", cell.choice.models[role])
        return ModelFile(path, self._description(cell, role, scored), name)

    def _description(self, cell: CellResult, role: str, scored: Evaluation) -> str:
        """What to expect of a role's model, and what it is made of."""
        data, estimate = self.manifest.datasets[cell.dataset], cell.choice.estimates.get(role)
        lines = estimate.sentences(data.task) if estimate else []
        purpose = f"for the {data.task}s of {cell.dataset}"
        if role == "ensemble":
            members = cell.choice.members
            lines.append(f"A weighted average of {counted(len(members), 'model')}, {purpose}.")
            lines += member_lines(members)
        else:
            lines.append(f"{settings_of(scored.values, cell.entry.searched)}, {purpose}.")
        return _note([*lines, f"Classes: {listed(data.classes)}."])

    def _dataset(self, name: str, context: str) -> DatasetInput:
        data = self.manifest.datasets[name]
        profile = json.dumps({"task": data.task, "classes": len(data.classes)})
        return DatasetInput(name, data.fingerprint, context, profile)

    def _files(self, patterns: list[str]) -> dict[str, Any]:
        path: Path = self._folder.path
        files = (file for pattern in patterns for file in sorted(path.glob(pattern)))
        return {file.relative_to(path).as_posix(): file for file in files}

    def _end_of(self, cells: list[CellResult]) -> float:
        ends = [trial.ended for cell in cells for trial in cell.trials]
        ends += [scored.ended for cell in cells for scored in cell.roles.values()]
        return max(ends, default=self.manifest.created)

    def _parent_in(self, cell: str) -> str:
        return cell_key(cell) if self.has_cell_runs else SWEEP

    def _named(self, kind: str, cell: str, content: str) -> str:
        """The cell comes before the content, which can be so long that the UI cuts it off."""
        if self.has_cell_runs:
            kind += f" ({self._labels[cell]})"
        return f"{kind}: {content}"[:LONGEST_NAME]

    def _tags(self, stage: str, cell: str, encoder: str, outcome: Outcome) -> dict[str, Any]:
        data = self.manifest.datasets[self._cells[cell].fixed["dataset"]].fingerprint
        known = {"encoder_fingerprint": encoder, "device": outcome.device, "node": outcome.node}
        known |= {"stage": stage, "cell": cell, "data_fingerprint": data}
        if self.has_cell_runs:
            known[COLOUR_TAG] = self._colours[cell]
        return {name: value for name, value in known.items() if value}


def _won(cell: CellResult) -> dict[str, float]:
    """The winner's figures. It withdraws those that only an earlier winner had."""
    if cell.winner is None:
        return {}
    withdrawn = dict.fromkeys((*CHARTED, "sparsity"), math.nan)
    return withdrawn | _charted(cell.winner.metrics, cell.winner.values)


def _ensemble_figures(cell: CellResult) -> dict[str, float]:
    """The ensemble's validation and test figures. It withdraws those of one that is gone."""
    figures = dict.fromkeys(cell.winner.metrics, math.nan) if cell.winner else {}
    if ensemble := cell.roles.get("ensemble"):
        figures |= ensemble.metrics
    return {
        f"ensemble_{name}": value
        for name, value in figures.items()
        if name.startswith(("val_", "test_"))
    }


def _progress(tally: Tally, cells: Iterable[CellEntry]) -> str:
    # A sweep that is resumed with a smaller budget keeps the trials that it has.
    planned = max(sum(cell.budget for cell in cells), tally.ended)
    return f"{tally.ended:,} of {counted(planned, 'trial')}"


def _charted(metrics: dict[str, float], values: dict[str, Any]) -> dict[str, float]:
    return metrics | {k: values[k] for k in CHARTED if isinstance(values.get(k), int | float)}


def _curves(outcome: Outcome) -> dict[str, list[tuple[int, float]]]:
    epochs = [int(epoch) for epoch in outcome.curves.get("epoch", ())]
    curves = {name: points for name, points in outcome.curves.items() if name != "epoch"}
    return {
        f"train_{name}": list(zip(epochs, values, strict=True)) for name, values in curves.items()
    }


def _note(lines: list[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)


def _json(content: Any) -> str:
    return json.dumps(content, indent=1)
