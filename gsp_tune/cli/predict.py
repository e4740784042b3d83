"""`gsp-tune predict`: from a fitted model to a file of predictions."""

from pathlib import Path
from typing import Any

from gsp_tune.cli.terminal import say
from gsp_tune.config.space import dataset_from
from gsp_tune.data.graph import Dataset
from gsp_tune.data.inspection import Inspection
from gsp_tune.estimate import ONLY_CHOSEN
from gsp_tune.inference.average import Average
from gsp_tune.inference.ensemble import refitted_ensemble
from gsp_tune.inference.fitting import refitted
from gsp_tune.inference.predictor import Predictor
from gsp_tune.opened import Opened
from gsp_tune.report.naming import settings_of
from gsp_tune.report.predictions import PredictionFile
from gsp_tune.report.questions.quality import NO_LABELS
from gsp_tune.storage import digest
from gsp_tune.wording import counted
from gsp_tune.workspace import Workspace

NO_ESTIMATE = (
    "This model has no estimate of its accuracy. That needs a class with two labels, and "
    "a sweep of release 0.5 or later."
)


def write_predictions(
    source: str | Path,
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
    opened, workspace = Opened.of(source, cell, role, trust_code), Workspace.from_environment()
    model, which = opened.model, _in_words(opened, is_default=role is None)
    (file := PredictionFile(to, workspace, "predictions")).require_replaceable()
    spec = dataset_from(words, model.form.dataset) if words else None
    say(*Inspection.of(data := model.read_data(spec)).brief())
    if refit:
        anew: Any = refitted_ensemble if isinstance(model, Average) else refitted
        model, warning = anew(model, data, spec or model.form.dataset, _metric_of(opened))
        which += ", refitted on this data's labels"
        say(*filter(None, [warning]), _kept(model, opened, data, workspace))
    if model.estimate:
        say(*model.estimate.sentences(model.form.task))
        if words and not refit:
            say(
                "That holds only as far as this data is like the data that the model was fitted on."
            )
    elif opened.cell and not refit:
        entry = opened.cell.entry
        say(ONLY_CHOSEN if entry.n_chosen else NO_ESTIMATE if entry.n_train else NO_LABELS)
    else:
        say(NO_ESTIMATE if data.chosen is None else ONLY_CHOSEN)
    remark = file.write(table := model.table_for(data))
    say(f"Wrote {len(table):,} predictions to {to}, from {which}.{remark}")


def _in_words(opened: Opened, is_default: bool) -> str:
    if isinstance(opened.model, Average):
        return f"the ensemble of {counted(len(opened.model.members), 'model')}"
    if not (cell := opened.cell):
        return "the model"
    if opened.role == "winner":
        return f"the winner, {settings_of(cell.roles['winner'].values, cell.entry.searched)}"
    return opened.role + (", which validated better than the winner" if is_default else "")


def _metric_of(opened: Opened) -> str:
    if opened.sweep:
        return opened.sweep.manifest.metric
    return opened.model.estimate.metric if opened.model.estimate else "accuracy"


def _kept(model: Predictor, opened: Opened, data: Dataset, workspace: Workspace) -> str:
    """Saves a refitted model under a name of its own, and says where."""
    bundle = model.bundle()
    folder = opened.sweep.folder.path if opened.sweep else workspace.root
    key = digest(data.fingerprint, *bundle.arrays.values())
    try:
        bundle.write(path := folder / "refits" / f"{key}.safetensors")
    except OSError as error:  # A folder that is read-only can still predict.
        return f"The refitted model cannot be saved in {folder} ({error.strerror})."
    return f"Saved the refitted model as {path}. To use it, name it in place of the folder."
