"""A fitted model as a command names it, with what is recorded about it beside its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from gsp_tune.data.graph import Dataset
from gsp_tune.inference import MODEL_FILE
from gsp_tune.inference.average import load_predictor
from gsp_tune.inference.predictor import Predictor
from gsp_tune.labelling.taught import with_taught_labels
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.sweep import CellRecord, SweepRecord
from gsp_tune.storage import read_document
from gsp_tune.tracking.steps import final_key
from gsp_tune.tracking.store import locate
from gsp_tune.workspace import Workspace

Source = str | Path | Predictor


@dataclass(frozen=True)
class Opened:
    """Only a model from a sweep's folder has a `sweep`, a `cell` and a `role`."""

    model: Predictor
    sweep: SweepRecord[CellRecord] | None = None
    cell: CellRecord | None = None
    role: str = ""
    logged: Path | None = None
    """The folder of a model that came from MLflow."""

    @classmethod
    def of(cls, source: Source, cell: str | None, role: str | None, trust_code: bool) -> Self:
        """Opens a sweep's folder, a model's file or an MLflow URI."""
        if isinstance(source, Predictor):
            return cls(source)
        path = locate(str(source), Workspace.from_environment())
        if (path / "data" / MODEL_FILE).exists():
            return cls(load_predictor(path / "data" / MODEL_FILE, trust_code), logged=path)
        if path.is_file():
            return cls(load_predictor(path, trust_code))
        sweep: SweepRecord[CellRecord] = SweepRecord.read(SweepFolder.existing(path))
        file, role = sweep.model(cell, role)
        return cls(load_predictor(file, trust_code), sweep, sweep.cell(cell), role)

    @property
    def taught_ids(self) -> list[str] | None:
        """The ids of the items whose labels it was fitted on, if those are recorded."""
        return (
            self.sweep.folder.labelled_ids(self.cell.entry.splits)
            if self.sweep and self.cell
            else None
        )

    def own_data(self) -> Dataset:
        """Reads the data that it was fitted on, without the labels that it was not fitted on."""
        return with_taught_labels(self.model, self.model.read_data(), self.taught_ids)

    @property
    def run_id(self) -> str | None:
        """The id of its run in MLflow, if it has one."""
        if self.logged:
            return yaml.safe_load((self.logged / "MLmodel").read_bytes()).get("run_id")
        if not (self.sweep and self.cell and self.sweep.folder.ledger_path.exists()):
            return None
        run_ids = read_document(self.sweep.folder.ledger_path, "mlflow-runs")["runs"]
        return run_ids.get(final_key(self.cell.name, self.role, self.cell.choice))
