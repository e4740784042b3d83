"""`gsp-tune predict`: from a sweep's folder to a file of predictions."""

from collections.abc import Callable, Iterator
from pathlib import Path

from gsp_tune.api import model_in
from gsp_tune.config.trial import DatasetSpec
from gsp_tune.data.inspection import Inspection
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.predictions import PredictionFile
from gsp_tune.workspace import Workspace


def write_predictions(
    folder: Path,
    spec_for: Callable[[DatasetSpec], DatasetSpec] | None,
    to: Path,
    cell: str | None,
    role: str | None,
    refitting: bool,
    trust_code: bool,
) -> Iterator[str]:
    """Yields what was read, then what was written. `spec_for` names other data than the model's."""
    path, which = model_in(folder, cell, role)
    model = FittedModel.read(path, trust_code)
    file = PredictionFile(to, Workspace.from_environment())
    file.require_replaceable()
    spec = spec_for(model.config.dataset) if spec_for else None
    data = model.read_data(spec)
    yield from Inspection.of(data).brief()
    if refitting:
        metric = SweepFolder(folder).manifest().metric
        model = model.refitted(data, spec or model.config.dataset, metric)
        which += ", refitted on this data's labels"
    predictions = model.table_for(data)
    remark = file.write(predictions)
    yield f"Wrote {len(predictions):,} predictions to {to}, from {which}.{remark}"
