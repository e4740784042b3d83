"""What the commands print when they are done."""

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from gsp_tune.config.space import Space
    from gsp_tune.driver import Finished
    from gsp_tune.report.path import LambdaPath
    from gsp_tune.workspace import Workspace

MOST_CELLS_LISTED = 40


def console(stderr: bool = False) -> Console:
    """Makes a console that prints users' text as it is, and does not squeeze a table in a log."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 400
    return made


def say(*lines: str, stderr: bool = False) -> None:
    """Prints each line without wrapping it."""
    for line in lines:
        console(stderr).print(line, soft_wrap=True)


def print_rows(headers: list[str], rows: Iterable[list[str]]) -> None:
    """Prints the rows as a table."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)


def print_summary(finished: "Finished", workspace: "Workspace") -> None:
    """Prints a sweep's table, verdict and warnings, and where to find the rest."""
    from gsp_tune.report.rounds import rounds_table
    from gsp_tune.report.text_tables import summary_table
    from gsp_tune.report.verdict import findings, warnings_of
    from gsp_tune.tracking.store import is_server, runs_page, tracking_uri, without_credentials

    results = finished.results
    path, cells = results.folder.path, results.cells
    say("")
    if len(cells) > MOST_CELLS_LISTED:
        say(f"The table of all {len(cells)} cells is in the report.", "")
    elif table := summary_table(results):
        say(table.title)
        print_rows(table.headers, table.rows)
    if results.rounds[1:]:
        table = rounds_table(results.rounds, "Round by round")
        print_rows(table.headers, table.rows)
    say(*findings(results))
    if warnings := warnings_of(results):
        say("", "Warnings:", *(f"  {line}" for line in warnings))
    n_trials = sum(len(cell.trials) for cell in cells)
    budget = sum(cell.entry.budget for cell in cells)
    if n_trials < budget and results.ok:
        say("", f"{n_trials} of {budget} trials have run. The same command runs any that are left.")
    say("", f"Report: {path / 'report.html'}")
    uri = tracking_uri(workspace)
    if finished.tracking_error:
        say(
            f"MLflow is incomplete ({finished.tracking_error}).",
            f"Nothing is lost. Once it works, run: gsp-tune report {shlex.quote(str(path))}",
        )
    elif is_server(uri) and finished.experiment_id:
        say(f"MLflow: {runs_page(without_credentials(uri), finished.experiment_id)}")
    else:
        say("MLflow: run `gsp-tune ui` (in a checkout, `make ui`)")


def print_choice(cell: str, path: "LambdaPath") -> None:
    """Prints a choice that has just been made, with its validation figures alone."""
    say("", " ".join([f"{cell}: trial {path.chosen} is chosen.", *path.sentences()]))
    if path.points[1:]:
        table = path.table()
        print_rows(table.headers, table.rows)


def print_plan(
    space: "Space", workspace: "Workspace", out: Path | None = None, fresh: bool = False
) -> None:
    """Prints a dry run. It counts labels and finds cached encoders only if the data is at hand."""
    from gsp_tune.config.catalog import benchmark_named
    from gsp_tune.data.benchmarks import is_on_disk
    from gsp_tune.driver import folder_for, plan_of
    from gsp_tune.training.inputs import encoder_title

    benchmarks = filter(None, map(benchmark_named, (plan := plan_of(space, workspace)).datasets()))
    missing = [benchmark.name for benchmark in benchmarks if not is_on_disk(benchmark, workspace)]
    if not missing:
        plan.check()
    say(*plan.notes(missing))
    rows, total, rivals = [], 0, dict[str, int]()
    for cell in plan.cells:
        known = cell.fixed["dataset"] not in missing
        splits = plan.inputs.splits(cell.default) if known else None
        trials = cell.budget if splits is None or splits.can_validate else 0
        counts = " / ".join(map(str, splits.counts.values())) if splits else "needs the data"
        rows.append([cell.name, str(trials), ", ".join(cell.searched), counts])
        total += trials
        rivals |= {
            r.name: r.budget for r in (plan.tested_rivals(cell) if known else plan.rivals[cell])
        }
    print_rows(["Cell", "Trials", "Searched", "Labels: train / validation / test"], rows)
    # An encoder is found by its input, and a dry run embeds no text.
    is_unread = missing or any(plan.inputs.dataset(spec).graph.texts for spec in plan.datasets())
    encoders = plan.pretraining_variants if is_unread else plan.encoders()
    say(f"Cells: {len(rows)}. Trials: {total}. Encoders: {len(encoders)}.")
    if rivals:
        say(f"Further trials that tune the controls in search.rivals: {sum(rivals.values())}.")
    if portfolios := {each.name: each.budget for each in plan.portfolios.values()}:
        say(f"Settings of search.portfolio, which need no training: {sum(portfolios.values())}.")
    for config in encoders:
        state = "" if is_unread else " (cached)" if plan.inputs.encoder(config) else " (to train)"
        say(f"  {encoder_title(config)}, seed {config.seed}{state}")
    if missing:
        say(f"Missing data, which the sweep or `gsp-tune fetch` downloads: {', '.join(missing)}")
    else:
        folder = folder_for(plan, out, fresh)
        say(f"Would {'resume' if folder.is_started else 'start'} {folder.path}")


def resume_command(folder: str) -> str:
    """Returns the running command line, with `--out` set to the folder that it was using."""
    words, skip = [], False
    for word in sys.argv[1:]:
        if not (skip or word in ("--fresh", "--out") or word.startswith("--out=")):
            words.append(word)
        skip = word == "--out"
    return shlex.join(["gsp-tune", *words, "--out", folder])
