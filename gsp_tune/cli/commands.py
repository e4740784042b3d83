"""The `gsp-tune` command. Heavy imports wait until a command needs them."""

import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gsp_tune import __version__
from gsp_tune.cli.terminal import (
    print_choice,
    print_plan,
    print_rows,
    print_summary,
    resume_command,
    say,
)
from gsp_tune.errors import GspTuneError
from gsp_tune.importing import importing_libraries
from gsp_tune.workspace import Workspace

if TYPE_CHECKING:
    from gsp_tune.config.space import Space

app = typer.Typer(
    help="Graph Sparse Prompting: adapt a frozen GNN from a few labels, and search for λ.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SpaceArgument = Annotated[
    str, typer.Argument(metavar="SPACE", help="A YAML file, or a bundled space's name.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Dotted keys with YAML values.")
]
JOIN = "A Ray cluster to join: HOST:PORT or auto. Default: RAY_ADDRESS, else a private Ray."
Address = Annotated[str | None, typer.Option(help=JOIN)]
Listing = Literal["spaces", "datasets", "methods", "views", "heads", "objectives", "keys"]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show cells, trials, encoders and missing data, and stop.")
]
CellOption = Annotated[
    str | None, typer.Option(help="A cell's name, or enough of its KEY=VALUE parts.")
]


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        say(f"gsp-tune {__version__}")
        raise typer.Exit


@app.command()
def sweep(
    space: SpaceArgument,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="The sweep's folder.")] = None,
    address: Address = None,
    dry_run: DryRun = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start another sweep instead of resuming.")
    ] = False,
) -> None:
    """Pre-train, search, select on validation, test and report. Run it again to resume."""
    checked, workspace = _space(space, overrides), Workspace.from_environment()
    if dry_run:
        return print_plan(checked, workspace, out, fresh)
    from gsp_tune.cli.early_start import early_ray

    with early_ray(checked, workspace, out, address, fresh):
        with importing_libraries():
            from gsp_tune.driver import run_sweep
            from gsp_tune.report.progress import showing_progress

        with showing_progress() as display:
            try:
                finished = run_sweep(checked, workspace, display, out, address, fresh)
            except KeyboardInterrupt:
                if display.folder:
                    command = resume_command(str(display.folder))
                    display.note(f"Stopped. Finished trials are kept. To resume:\n  {command}")
                raise typer.Exit(130) from None
    print_summary(finished, workspace)
    raise typer.Exit(0 if finished.results.ok else 1)


@app.command()
def pretrain(
    space: SpaceArgument,
    overrides: Overrides = None,
    address: Address = None,
    dry_run: DryRun = False,
) -> None:
    """Train and cache only the encoders that a space needs."""
    checked, workspace = _space(space, overrides), Workspace.from_environment()
    if dry_run:
        return print_plan(checked, workspace)
    from gsp_tune.driver import run_pretraining
    from gsp_tune.report.progress import showing_progress

    with showing_progress() as display:
        paths = run_pretraining(checked, workspace, display, address)
    return say(*list(map(str, paths)) or ["This space needs no pre-training."])


@app.command()
def fetch(space: SpaceArgument, overrides: Overrides = None, dry_run: DryRun = False) -> None:
    """Download only a space's datasets, for a driver without internet."""
    checked, workspace = _space(space, overrides), Workspace.from_environment()
    if dry_run:
        return print_plan(checked, workspace)
    from gsp_tune.data.load import load_dataset
    from gsp_tune.driver import plan_of

    for spec in plan_of(checked, workspace).datasets():
        dataset = load_dataset(spec, workspace)
        say(f"{dataset.name}: ready, {dataset.graph.n_items:,} {dataset.graph.task}s")
    return None


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Sweep folders.")],
    baseline: Annotated[
        str | None, typer.Option(help="Merge the sweeps into one table, against KEY=VALUE.")
    ] = None,
    to: Annotated[
        Path, typer.Option(help="The merged table goes to this path plus .md and .tex.")
    ] = Path("comparison"),
    cell: CellOption = None,
) -> None:
    """Rebuild tables, figures and MLflow runs, or compare sweeps with a baseline."""
    from gsp_tune.record.folder import SweepFolder

    sweeps = list({path.resolve(): SweepFolder.existing(path) for path in folders}.values())
    workspace = Workspace.from_environment()
    if baseline:
        from gsp_tune.report.comparison import Comparison, write_comparison
        from gsp_tune.report.results import Results

        comparison = Comparison([Results.read(folder) for folder in sweeps])
        tables = [comparison.accuracy_table(), comparison.difference_table(baseline)]
        write_comparison(tables, to, workspace)
        for table in tables:
            say(table.title)
            print_rows(table.headers, table.rows)
        return say(f"Wrote {to}.md and {to}.tex")
    from gsp_tune.driver import rebuild
    from gsp_tune.report.progress import showing_progress

    for folder in sweeps:
        with showing_progress() as display:
            finished = rebuild(folder, workspace, display, cell)
        print_summary(finished, workspace)
    return None


@app.command()
def select(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished sweep's folder.")],
    rule: Annotated[
        Literal["best", "one-se", "likeliest"] | None,
        typer.Option(case_sensitive=False, help="Default: the sweep's own search.select."),
    ] = None,
    min_sparsity: Annotated[
        float, typer.Option(metavar="S", help="Only trials this sparse count. From 0 to 1.")
    ] = 0,
    cell: CellOption = None,
    address: Address = None,
) -> None:
    """Choose the winner again from the recorded trials, then test, refit and report it."""
    from gsp_tune.record.folder import SweepFolder
    from gsp_tune.report.progress import showing_progress

    found, workspace = SweepFolder.existing(folder), Workspace.from_environment()
    from gsp_tune.selecting import reselect

    with showing_progress() as display:
        how = (rule, min_sparsity, cell, address, print_choice)
        finished = reselect(found, workspace, display, *how)
    print_summary(finished, workspace)


@app.command()
def inspect(
    dataset: Annotated[str, typer.Argument(help="A benchmark, folder, file or YAML mapping.")],
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="[dataset.KEY=VALUE]...", help="How to read it.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show what is read from a dataset: its size, labels, split, and each column's role."""
    from gsp_tune.config.space import dataset_from
    from gsp_tune.inspecting import inspect

    found = inspect(dataset_from([dataset, *(keys or ())], None))
    say(json.dumps(found.as_dict(), indent=1) if as_json else str(found))


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file.")],
    dataset: Annotated[
        list[str] | None, typer.Argument(help="Other data, then any dataset.KEY=VALUE.")
    ] = None,
    role: Annotated[
        str | None,
        typer.Option(help="winner, propagate or logistic. Default: the best on validation."),
    ] = None,
    cell: CellOption = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="First train the same settings on the data's labels.")
    ] = False,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the user's method that the model carries.")
    ] = False,
) -> None:
    """Write a label and class scores for every node or graph."""
    from gsp_tune.cli.predict import write_predictions

    write_predictions(folder, dataset or [], to, cell, role, refit, trust_code)


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open it in a browser.")] = True,
) -> None:
    """Open the MLflow UI on this workspace."""
    from gsp_tune.tracking.store import is_server, tracking_uri
    from gsp_tune.tracking.ui import landing_page, open_in_browser, serving

    workspace = Workspace.from_environment()
    page = landing_page(workspace, port)
    if is_server(tracking_uri(workspace)):
        say(page)
        return open_in_browser(page) if browser else None
    say("Starting MLflow…", stderr=True)
    with serving(workspace, port) as server:
        say(page, "Ctrl-C stops it.")
        if browser:
            open_in_browser(page)
        try:
            raise typer.Exit(server.wait())
        except KeyboardInterrupt:
            return None


@app.command("list")
def list_(what: Annotated[Listing | None, typer.Argument(case_sensitive=False)] = None) -> None:
    """List the bundled spaces, the benchmarks, the methods and objectives, or all keys."""
    from gsp_tune.cli.listing import listing

    names = [what] if what else ["spaces", "datasets", "methods"]
    for name in names + ["objectives"] * ("methods" in names):
        headers, *rows = listing(name)
        print_rows(headers, rows)


def _space(space: str, overrides: list[str] | None) -> "Space":
    from gsp_tune.config.space import load_space
    from gsp_tune.config.spacefile import parse_overrides

    return load_space(space, parse_overrides(overrides or []))


def main() -> None:
    """An error that the user can act on exits with 2, and no traceback."""
    # A scheduler's SIGTERM and a closed terminal get the same clean stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        app(prog_name="gsp-tune")
    except (GspTuneError, OSError) as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(2)
