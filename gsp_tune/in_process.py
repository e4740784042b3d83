"""`gsp_tune.fit`: a space's model, made in the caller's process without Ray or MLflow."""

import tempfile
import time
import warnings
from pathlib import Path

from gsp_tune.cluster.in_process import InProcess
from gsp_tune.cluster.jobs import Jobs
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.average import load_predictor
from gsp_tune.inference.fitted import FittedModel
from gsp_tune.inference.fitting import Material
from gsp_tune.inference.predictor import Predictor
from gsp_tune.models.runtime import computing
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.results import Results
from gsp_tune.search.agenda import Agenda
from gsp_tune.search.plan import Plan
from gsp_tune.search.pretraining import Pretrainings


def search_here(plan: Plan, folder: SweepFolder) -> Results:
    """Runs the plan as a sweep with one worker would, and leaves its record in the folder."""
    settings, quiet = plan.space.settings, Listener()
    jobs = Jobs(plan.inputs, InProcess(settings.resources), settings.search)
    plan.record_in(folder, None)
    Agenda(plan, folder, quiet, time.monotonic()).run(lambda: jobs)
    return Results.read(folder)


def fit_here(plan: Plan) -> Predictor:
    """The model of the plan's one configuration; or if it searches, the model that predicts."""
    if plan.cells[1:]:
        keys = ", ".join(dict.fromkeys(key for cell in plan.cells for key in cell.keys))
        raise GspTuneError(
            f"fit returns one model, but each value of {keys} would have its own. "
            "Set one value, or use sweep."
        )
    if not (plan.space.dimensions or plan.space.settings.ensemble):
        return _fit_one(plan)
    with tempfile.TemporaryDirectory(prefix="gsp-tune-") as scratch:
        results = search_here(plan, SweepFolder(Path(scratch)))
        (cell,) = results.cells
        if not cell.winner:
            raise GspTuneError(f"There is no model, because {cell.failure}")
        if troubles := cell.troubles:
            warnings.warn(" ".join(troubles), stacklevel=3)
        return load_predictor(results.model(None, None)[0], trust_code=True)


def _fit_one(plan: Plan) -> FittedModel:
    config, inputs, settings = plan.cells[0].default, plan.inputs, plan.space.settings
    runner, metric = InProcess(settings.resources), settings.search.metric
    Pretrainings(plan.encoders(), inputs, Listener()).run(
        lambda: Jobs(inputs, runner, settings.search)
    )
    with computing(settings.resources.threads):
        device, _ = runner.device()
        model, warning = Material.of(config, inputs).fit_here(metric, device)
    if warning:
        warnings.warn(warning, stacklevel=4)
    return model
