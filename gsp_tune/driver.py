"""A sweep from top to bottom: load data, pre-train, search, select, test, report."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from gsp_tune.cluster.connection import connect
from gsp_tune.cluster.jobs import Jobs
from gsp_tune.config.space import Space
from gsp_tune.errors import GspTuneError
from gsp_tune.record.events import Broadcast, Listener
from gsp_tune.record.folder import FolderBusyError, SweepFolder
from gsp_tune.report.page import write_report, write_trials
from gsp_tune.report.results import Results
from gsp_tune.search.agenda import Agenda
from gsp_tune.search.plan import Plan
from gsp_tune.search.pretraining import pretrain_missing
from gsp_tune.storage import Bundle, digest
from gsp_tune.tracking.mirror import Mirror
from gsp_tune.tracking.store import locate
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace

# How long an interrupted sweep waits for MLflow before it leaves the rest to the next run.
INTERRUPTED_FLUSH_SECONDS = 10


@dataclass(frozen=True)
class Finished:
    results: Results
    run_ids: dict[tuple[str, int], str]
    experiment_id: str | None
    parent_run_id: str | None
    tracking_error: str
    """Why MLflow is incomplete; empty if it is complete."""


def plan_of(space: Space, workspace: Workspace) -> Plan:
    inputs = Inputs(workspace, space.most_shots, partial(locate, workspace=workspace))
    return Plan.of(space, inputs)


def folder_for(plan: Plan, out: str | Path | None, fresh: bool) -> SweepFolder:
    sweeps, name = plan.inputs.workspace.sweeps, plan.space.settings.name
    base = Path(out).expanduser().resolve() if out else sweeps / f"{name}-{plan.fingerprint}"
    # A folder of format 1 is named after the identity alone.
    older = SweepFolder(sweeps / f"{name}-{digest(plan.identity)[:10]}")
    if not out and older.is_started and not older.differences(plan.identity, plan.encodings):
        base = older.path
    folder = SweepFolder.choose(base, fresh, latest=not out)
    folder.check_usable_for(plan.identity, plan.encodings)
    return folder


def run_sweep(
    space: Space,
    workspace: Workspace,
    display: Listener,
    out: str | Path | None = None,
    address: str | None = None,
    fresh: bool = False,
) -> Finished:
    started = time.monotonic()
    with explaining_a_full_disk(), ExitStack() as stack:
        display.stage("Loading data")
        plan = plan_of(space, workspace)
        plan.check()
        display.note("\n".join(plan.notes()))
        folder = folder_for(plan, out, fresh)
        stack.enter_context(folder.locked())
        folder.check_usable_for(plan.identity, plan.encodings)  # Another driver may be first.
        resumed = folder.manifest() if folder.is_started else None
        plan = plan.named_as_in(resumed) if resumed else plan
        plan.manifest(resumed).write(folder.manifest_path)
        display.folder_opened(folder.path, resumed is not None)

        mirror = Mirror(folder, workspace, display)
        stack.callback(mirror.close)
        try:
            if resumed:
                mirror.catch_up(Results.read(folder))
            with ExitStack() as cluster:
                jobs = _lazy_jobs(plan, address, cluster, display)
                _pretrain(plan, jobs, folder, display, mirror)
                Agenda(plan, folder, Broadcast(display, mirror), started).run(jobs)
        except BaseException as error:
            _leave_tidily(
                folder, mirror, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
            )
            raise
        return _publish(folder, mirror, display)


def run_pretraining(
    space: Space, workspace: Workspace, display: Listener, address: str | None
) -> list[Path]:
    """The cached files of the encoders that the space needs."""
    with explaining_a_full_disk(), ExitStack() as cluster:
        display.stage("Loading data")
        plan = plan_of(space, workspace)
        display.note("\n".join(plan.notes()))
        encoders = plan.encoders()
        pretrain_missing(
            encoders, plan.inputs, _lazy_jobs(plan, address, cluster, display), display
        )
        return [plan.inputs.encoder_path(config) for config in encoders]


def rebuild(
    folder: SweepFolder, workspace: Workspace, display: Listener, cell: str | None
) -> Finished:
    """The tables, figures and MLflow runs of a sweep, finished or not."""
    with explaining_a_full_disk(), ExitStack() as stack:
        try:
            stack.enter_context(folder.locked())
        except FolderBusyError:  # Its own driver is writing to MLflow.
            results = Results.read(folder)
            write_report(results, cell)
            write_trials(results, {})
            return Finished(results, {}, None, None, "")
        mirror = Mirror(folder, workspace, display)
        stack.callback(mirror.close)
        return _publish(folder, mirror, display, cell)


@contextmanager
def explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            full = getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            if full or getattr(cause, "sqlite_errorname", "").startswith(
                ("SQLITE_FULL", "SQLITE_IOERR")
            ):
                raise GspTuneError(
                    f"The disk is full, or cannot be written ({cause}). Finished trials are safe: "
                    "free some space, then run the same command to resume."
                ) from error
            cause = cause.__cause__ or cause.__context__
        raise


def _lazy_jobs(
    plan: Plan, address: str | None, stack: ExitStack, display: Listener
) -> Callable[[], Jobs]:
    """Ray starts at the first call, so a sweep with nothing left to compute never starts it."""

    @cache
    def jobs() -> Jobs:
        display.stage("Starting Ray")
        settings = plan.space.settings
        return Jobs(
            plan.inputs, stack.enter_context(connect(address, settings.resources)), settings.search
        )

    return jobs


def _pretrain(
    plan: Plan, jobs: Callable[[], Jobs], folder: SweepFolder, display: Listener, mirror: Mirror
) -> None:
    """The folder keeps its own copy of each encoder, and resumes with it if the cache is gone."""
    inputs, encoders = plan.inputs, plan.encoders()
    copies = [folder.file("encoders", inputs.encoder_key(config)) for config in encoders]
    inputs.encoders |= {path.stem: Bundle.cached(path, "encoder") for path in copies}
    pretrain_missing(encoders, inputs, jobs, display)
    for config, path in zip(encoders, copies, strict=True):
        if Bundle.cached(path, "encoder") is None and (encoder := inputs.encoder(config)):
            encoder.write(path)
        mirror.encoder_ready(path.stem)


def _publish(
    folder: SweepFolder, mirror: Mirror, display: Listener, cell: str | None = None
) -> Finished:
    display.stage("Writing the report")
    results = Results.read(folder)
    mirror.catch_up(results)
    write_trials(results, mirror.trial_run_ids(results))
    write_report(results, cell)
    display.stage("Completing MLflow")
    mirror.flush()
    write_trials(results, run_ids := mirror.trial_run_ids(results))
    if not mirror.error:
        mirror.end_parent(results, "FINISHED" if results.ok else "FAILED")
        mirror.flush()
    return Finished(results, run_ids, mirror.experiment_id, mirror.parent_run_id, mirror.error)


def _leave_tidily(folder: SweepFolder, mirror: Mirror, status: str) -> None:
    mirror.flush(INTERRUPTED_FLUSH_SECONDS / 2)
    mirror.drop_backlog()
    mirror.end_parent(None, status)
    mirror.flush(INTERRUPTED_FLUSH_SECONDS / 2)
    # The error on its way out matters more than any that these meet, such as the same full disk.
    with suppress(Exception):
        results = Results.read(folder)
        write_trials(results, mirror.trial_run_ids(results))
