"""`gsp-tune predict`: from a sweep's folder to a file of predictions."""

from pathlib import Path
from typing import Any

from gsp_tune.cli.terminal import say
from gsp_tune.config.space import dataset_from
from gsp_tune.data.inspection import Inspection
from gsp_tune.inference.average import Average, load_predictor
from gsp_tune.inference.ensemble import refitted_ensemble
from gsp_tune.inference.fitting import refitted
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.sweep import CellRecord, SweepRecord
from gsp_tune.report.naming import settings_of
from gsp_tune.report.predictions import PredictionFile
from gsp_tune.report.questions.quality import NO_LABELS
from gsp_tune.wording import counted
from gsp_tune.workspace import Workspace

NO_ESTIMATE = (
    "This model has no estimate of its accuracy. That needs a class with two labels, and "
    "a sweep of release 0.5 or later."
)


def write_predictions(
    folder: Path,
    words: list[str],
    to: Path,
    cell: str | None,
    role: str | None,
    refit: bool,
    trust_code: bool,
) -> None:
    """Writes the file, and says what was read and what accuracy to expect.

    `words` are the command's arguments, which may name other data than the model's.
    """
    results: SweepRecord[CellRecord] = SweepRecord.read(SweepFolder.existing(folder))
    path, which = results.model(cell, role)
    model, cell_result = load_predictor(path, trust_code), results.cell(cell)
    if isinstance(model, Average):
        which = f"the ensemble of {counted(len(model.members), 'model')}"
    elif which == "winner":
        settings = settings_of(cell_result.roles[which].values, cell_result.entry.searched)
        which = f"the winner, {settings}"
    elif role is None:
        which += ", which validated better than the winner"
    (file := PredictionFile(to, Workspace.from_environment())).require_replaceable()
    spec = dataset_from(words, model.form.dataset) if words else None
    say(*Inspection.of(data := model.read_data(spec)).brief())
    if refit:
        anew: Any = refitted_ensemble if isinstance(model, Average) else refitted
        model, warning = anew(model, data, spec or model.form.dataset, results.manifest.metric)
        which += ", refitted on this data's labels"
        say(*filter(None, [warning]))
    if model.estimate:
        say(*model.estimate.sentences(model.form.task))
        if words and not refit:
            say(
                "That holds only as far as this data is like the data that the model was fitted on."
            )
    else:
        say(NO_ESTIMATE if cell_result.entry.n_train or refit else NO_LABELS)
    remark = file.write(table := model.table_for(data))
    say(f"Wrote {len(table):,} predictions to {to}, from {which}.{remark}")
