"""A sweep from top to bottom: load data, pre-train, search, select, test, report."""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from gsp_tune.cluster.connection import Cluster, connect
from gsp_tune.cluster.embedding import embedded_on
from gsp_tune.cluster.in_process import InProcess
from gsp_tune.cluster.jobs import Jobs
from gsp_tune.config.registry import explain
from gsp_tune.config.space import Space
from gsp_tune.data.language.cache import Embedder
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.average import load_predictor
from gsp_tune.labelling.portraying import portrait_of
from gsp_tune.labelling.taught import with_taught_labels
from gsp_tune.models.runtime import computing
from gsp_tune.record.documents import Round
from gsp_tune.record.events import Broadcast, Listener
from gsp_tune.record.folder import FolderBusyError, SweepFolder
from gsp_tune.report.page import write_report, write_trials
from gsp_tune.report.results import Results
from gsp_tune.search.agenda import Agenda
from gsp_tune.search.embedding import embed_missing
from gsp_tune.search.outdated import faults_of
from gsp_tune.search.plan import Plan
from gsp_tune.search.pretraining import Pretrainings
from gsp_tune.storage import Bundle, digest
from gsp_tune.tracking.mirror import Mirror
from gsp_tune.tracking.store import locate
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace

# How long an interrupted sweep waits for MLflow before it leaves the rest to the next run.
INTERRUPTED_FLUSH_SECONDS = 10
# A portrait takes four predictions, for which a sweep of a larger graph should not wait.
MOST_NODES_PORTRAYED = 10_000
SQLITE_FULL = ("SQLITE_FULL", "SQLITE_IOERR")


@dataclass(frozen=True)
class Finished:
    """A sweep's results, and where MLflow has them."""

    results: Results
    run_ids: dict[tuple[str, int], str]
    experiment_id: str | None
    parent_run_id: str | None
    tracking_error: str
    """Why MLflow is incomplete; empty if it is complete."""


def plan_of(space: Space, workspace: Workspace) -> Plan:
    """Makes the space's plan, with inputs that can also find checkpoints in MLflow."""
    finder = partial(locate, workspace=workspace)
    return Plan.of(space, Inputs(workspace, space.most_shots, finder, has_target=space.has_target))


def folder_for(plan: Plan, out: str | Path | None, fresh: bool) -> SweepFolder:
    """Returns the folder that the sweep starts in or resumes.

    Raises if it holds another sweep, or trials that cannot be trusted.
    """
    sweeps, name = plan.inputs.workspace.sweeps, plan.space.settings.name
    base = Path(out).expanduser().resolve() if out else sweeps / f"{name}-{plan.fingerprint}"
    # A folder of format 1 is named after the identity alone.
    older = SweepFolder(sweeps / f"{name}-{digest(plan.identity)[:10]}")
    if not out and older.is_started and not older.differences(plan.identity, plan.encodings):
        base = older.path
    folder = SweepFolder.choose(base, fresh, latest=not out)
    folder.check_usable_for(plan.identity, plan.encodings)
    if folder.is_started and not (manifest := folder.manifest()).by_id:
        trials = (trial for cell in folder.trials().values() for trial in cell)
        if faults := faults_of(manifest, trials):
            raise GspTuneError(
                f"An earlier release ran the sweep in {folder.path}, in which {'; '.join(faults)}. "
                "Add --fresh to run it again. The folder still opens for report and predict."
            )
    return folder


def run_sweep(
    space: Space,
    workspace: Workspace,
    display: Listener,
    out: str | Path | None,
    address: str | None,
    fresh: bool,
) -> Finished:
    """Starts or resumes a sweep, and writes its report."""
    started = time.monotonic()
    with _explaining_a_full_disk():
        display.stage("Loading data")
        plan = plan_of(space, workspace)
    return run_plan(plan, display, out, address, fresh, started=started)


def run_plan(
    plan: Plan,
    display: Listener,
    out: str | Path | None,
    address: str | None,
    fresh: bool,
    *,
    started: float | None = None,
    in_process: bool = False,
    rounds: Sequence[Round] = (),
) -> Finished:
    """Runs the plan on Ray, or `in_process`. `rounds` are the sweeps that it is retrained from.

    `started` is the monotonic time from which `search.time_budget` counts.
    """
    started, workspace = started or time.monotonic(), plan.inputs.workspace
    with _explaining_a_full_disk(), ExitStack() as stack:
        plan.check()
        display.note("\n".join(plan.notes()))
        folder = folder_for(plan, out, fresh)
        stack.enter_context(folder.locked())
        folder.check_usable_for(plan.identity, plan.encodings)  # Another driver may be first.
        resumed = folder.manifest() if folder.is_started else None
        plan = plan.resuming(resumed) if resumed else plan
        plan.record_in(folder, resumed, rounds)
        workspace.note_sweep(folder.path)
        display.folder_opened(folder.path, resumed is not None)

        mirror = stack.enter_context(_mirrored(folder, workspace, display))
        mirror.begin(Results.read(folder))
        with ExitStack() as cluster:
            if in_process:
                jobs = _own_jobs(plan, mirror)
            else:
                jobs = _lazy_jobs(plan, address, cluster, display, mirror.require_usable)
                embed_missing(plan, partial(_embedder, jobs), display)
            listener = Broadcast(display, _EncoderKeeper(plan, folder, mirror), mirror)
            Agenda(plan, folder, listener, started).run(jobs)
        _portray(plan, folder, display)
        return _publish(folder, mirror, display)


def run_pretraining(plan: Plan, display: Listener, address: str | None) -> list[Path]:
    """Pre-trains the encoders that the plan needs, and returns their files in the cache."""
    with _explaining_a_full_disk(), ExitStack() as cluster:
        display.note("\n".join(plan.notes()))
        jobs, inputs = _lazy_jobs(plan, address, cluster, display), plan.inputs
        embed_missing(plan, partial(_embedder, jobs), display)
        Pretrainings(plan.encoders(), inputs, display).run(jobs)
        for config in plan.encoders():
            if encoder := inputs.encoder(config):  # One that was cached may lack its input.
                inputs.store_encoder(config, encoder)
        return [inputs.encoder_path(config) for config in plan.encoders()]


def rebuild(
    folder: SweepFolder, workspace: Workspace, display: Listener, cell: str | None
) -> Finished:
    """Rebuilds the tables, figures and MLflow runs of a sweep, finished or not."""
    with _explaining_a_full_disk(), ExitStack() as stack:
        try:
            stack.enter_context(folder.locked())
        except FolderBusyError:  # Its own driver is writing to MLflow.
            results = Results.read(folder)
            write_report(results, cell)
            write_trials(results, {})
            return Finished(results, {}, None, None, "")
        mirror = stack.enter_context(_mirrored(folder, workspace, display))
        return _publish(folder, mirror, display, cell)


class _EncoderKeeper(Listener):
    """The folder keeps a copy of each encoder, and resumes with it if the cache is gone."""

    def __init__(self, plan: Plan, folder: SweepFolder, mirror: Mirror) -> None:
        self._inputs, self._folder = plan.inputs, folder
        self._configs = {plan.inputs.encoder_key(config): config for config in plan.encoders()}
        for key, config in self._configs.items():
            if kept := Bundle.cached(folder.file("encoders", key), "encoder"):
                plan.inputs.encoders[key] = kept
            elif plan.inputs.encoder(config):
                self.encoder_ready(key)
                mirror.encoder_ready(key)

    def encoder_ready(self, key: str) -> None:
        if encoder := self._inputs.encoder(self._configs[key]):
            encoder.write(self._folder.file("encoders", key))


@contextmanager
def _explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            sqlite = getattr(cause, "sqlite_errorname", "").startswith(SQLITE_FULL)
            if sqlite or getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise GspTuneError(
                    f"The disk is full, or cannot be written ({cause}). Finished trials are safe: "
                    "free some space, then run the same command to resume."
                ) from error
            cause = cause.__cause__ or cause.__context__
        raise


def _lazy_jobs(
    plan: Plan,
    address: str | None,
    stack: ExitStack,
    display: Listener,
    check: Callable[[], None] = lambda: None,
) -> Callable[[], Jobs]:
    """Ray is asked for at the first call, so a sweep with nothing left to compute needs none.

    `check` is called after Ray's start, so that the wait for one overlaps the wait for the other.
    """

    @cache
    def jobs() -> Jobs:
        display.stage("Starting Ray")
        wanted = plan.space.settings.resources, plan.job_bytes
        cluster = stack.enter_context(connect(address, *wanted, display.note))
        check()
        return Jobs(plan.inputs, cluster, plan.space.settings.search)

    return jobs


def _own_jobs(plan: Plan, mirror: Mirror) -> Callable[[], Jobs]:
    """Jobs that run in this process. With no Ray to wait for, MLflow's writer starts at once."""
    mirror.start_writing()
    settings = plan.space.settings
    jobs = Jobs(plan.inputs, InProcess(settings.resources), settings.search)
    return lambda: jobs


def _portray(plan: Plan, folder: SweepFolder, display: Listener) -> None:
    """Works out what a sweep's one ensemble goes by. For any other, `gsp-tune explain` does."""
    if plan.cells[1:] or not plan.space.settings.ensemble:
        return
    results = Results.read(folder)
    (cell,), data = results.cells, plan.inputs.dataset(plan.cells[0].default.dataset)
    if (
        not cell.portrait_path
        or cell.portrait_path.exists()
        or data.graph.n_nodes > MOST_NODES_PORTRAYED
    ):
        return
    display.stage("Explaining the model")
    try:
        model = load_predictor(results.model(None, None)[0], trust_code=True)
        taught = with_taught_labels(model, data, folder.labelled_ids(cell.entry.splits))
        with computing(plan.space.settings.resources.threads):
            portrait = portrait_of(model, taught)
    except Exception as error:  # A user's own class may fail here, and must not cost the report.
        display.note(f"The report will not say what the model goes by: {explain(error)}")
    else:
        portrait.write(cell.portrait_path)


def _embedder(jobs: Callable[[], Jobs]) -> Embedder:
    cluster = jobs().runner
    assert isinstance(cluster, Cluster)
    return partial(embedded_on, cluster)


def _publish(
    folder: SweepFolder, mirror: Mirror, display: Listener, cell: str | None = None
) -> Finished:
    display.stage("Writing the report")
    results = Results.read(folder)
    mirror.catch_up(results)
    write_trials(results, mirror.trial_run_ids(results))
    write_report(results, cell)
    display.stage("Completing MLflow")
    reached = mirror.flush()
    write_trials(results, run_ids := mirror.trial_run_ids(results))
    if reached:
        mirror.end(results)
        mirror.flush()
    return Finished(results, run_ids, mirror.experiment_id, mirror.parent_run_id, mirror.error)


@contextmanager
def _mirrored(folder: SweepFolder, workspace: Workspace, display: Listener) -> Iterator[Mirror]:
    """An error or a signal leaves no run open in MLflow, and leaves `trials.csv` up to date."""
    with closing(Mirror(folder, workspace, display)) as mirror:
        try:
            yield mirror
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt)
            mirror.abandon("KILLED" if stopped else "FAILED", INTERRUPTED_FLUSH_SECONDS)
            # The error on its way out matters more than any that these meet, such as a full disk.
            with suppress(Exception):
                results = Results.read(folder)
                write_trials(results, mirror.trial_run_ids(results))
            raise
