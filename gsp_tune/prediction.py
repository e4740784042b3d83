"""`gsp-tune predict`: from a sweep's folder to a CSV file."""

from pathlib import Path

from gsp_tune.api import model_in, refit
from gsp_tune.config import DatasetSpec
from gsp_tune.errors import GspTuneError
from gsp_tune.methods.fitted import FittedModel
from gsp_tune.report.formats import write_csv
from gsp_tune.search.space import load_space
from gsp_tune.search.spacefile import parse_overrides


def write_predictions(
    folder: Path,
    named: str | None,
    to: Path,
    cell: str | None,
    role: str | None,
    refitting: bool,
    trust_code: bool,
) -> str:
    """Returns a sentence on what was written, and by which model."""
    path, which = model_in(folder, cell, role)
    model = FittedModel.read(path, trust_code)
    dataset = _checked(named) if named else model.config.dataset
    _require_replaceable(to)
    if refitting:
        model, which = refit(model, dataset), f"{which}, refitted on this data's labels"
    predictions = model.predict(dataset)
    write_csv(predictions, to)
    return f"Wrote {len(predictions):,} predictions to {to}, from {which}."


def _checked(named: str) -> DatasetSpec:
    keys = parse_overrides([f"dataset={named}"]) if named.startswith("{") else {"dataset": named}
    space = load_space(keys)
    if space.dimensions:
        raise GspTuneError("Predictions are for one dataset at a time. Name one.")
    return space.fixed["dataset"]


def _require_replaceable(to: Path) -> None:
    """Earlier predictions are replaced. Anything else, such as the nodes file, is not."""
    if to.is_dir():
        raise GspTuneError(f"{to} is a folder. Give --to a file name.")
    if to.exists() and to.stat().st_size:
        with to.open("rb") as file:
            if not file.readline(100).startswith(b"id,label,known_label,score_"):
                raise GspTuneError(
                    f"{to} exists and does not hold predictions. Give --to another name."
                )
