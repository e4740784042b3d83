"""The `gsp-tune` command. Heavy imports wait until a command needs them."""

import json
import signal
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gsp_tune import __version__
from gsp_tune.cli.terminal import (
    print_plan,
    print_rows,
    print_summary,
    print_table,
    resume_command,
    say,
)
from gsp_tune.errors import GspTuneError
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
Address = Annotated[
    str | None,
    typer.Option(
        help="A Ray cluster to join: HOST:PORT or auto. Default: RAY_ADDRESS, else a private Ray."
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show cells, trials, encoders and missing data, and stop.")
]
CellOption = Annotated[
    str | None, typer.Option(help="A cell's name, or enough of its KEY=VALUE parts.")
]


class Listing(StrEnum):
    SPACES = "spaces"
    DATASETS = "datasets"
    METHODS = "methods"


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
        return _dry_run(checked, workspace, out, fresh)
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
        return _dry_run(checked, workspace, None, False)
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
        return _dry_run(checked, workspace, None, False)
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
    if baseline:
        from gsp_tune.report.comparison import Comparison
        from gsp_tune.report.page import write_tables
        from gsp_tune.report.results import Results

        comparison = Comparison([Results.read(folder) for folder in sweeps])
        tables = [comparison.accuracy_table(), comparison.difference_table(baseline)]
        write_tables(tables, to)
        for table in tables:
            print_table(table)
        return say(f"Wrote {to}.md and {to}.tex")
    from gsp_tune.driver import rebuild
    from gsp_tune.report.progress import showing_progress

    for folder in sweeps:
        with showing_progress() as display:
            finished = rebuild(folder, workspace := Workspace.from_environment(), display, cell)
        print_summary(finished, workspace)
    return None


@app.command()
def inspect(
    dataset: Annotated[str, typer.Argument(help="A benchmark, folder, file or YAML mapping.")],
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="[dataset.KEY=VALUE]...", help="How to read it.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show what is read from a dataset: its size, labels, split, and each column's role."""
    spec = _dataset([dataset, *(keys or ())], None)
    from gsp_tune.inspecting import inspect

    found = inspect(spec)
    say(json.dumps(found.as_dict(), indent=1) if as_json else str(found))


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file.")],
    dataset: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATASET] [dataset.KEY=VALUE]...", help="Other data with the same columns."
        ),
    ] = None,
    role: Annotated[
        str | None, typer.Option(help="winner or propagate. Default: the better on validation.")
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

    spec_for = partial(_dataset, dataset) if dataset else None
    for line in write_predictions(folder, spec_for, to, cell, role, refit, trust_code):
        say(line)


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
    """List the bundled spaces, the benchmarks, or the methods and objectives."""
    if what in (None, Listing.SPACES):
        from gsp_tune.config.spacefile import bundled_spaces

        first_lines = {
            name: path.read_text("utf-8").partition("\n")[0]
            for name, path in bundled_spaces().items()
        }
        print_rows(
            ["Space", "Purpose"], ([name, line.lstrip("# ")] for name, line in first_lines.items())
        )
    if what in (None, Listing.DATASETS):
        from gsp_tune.config.catalog import BENCHMARKS
        from gsp_tune.data.benchmarks import is_on_disk

        workspace = Workspace.from_environment()
        rows = (
            [
                b.name,
                "node" if b.ego else "graph",
                "here" if is_on_disk(b, workspace) else "to download",
            ]
            for b in BENCHMARKS.values()
        )
        print_rows(["Dataset", "Task", "Data"], rows)
    if what in (None, Listing.METHODS):
        from gsp_tune.config.registry import METHODS, OBJECTIVES

        for registry in (METHODS, OBJECTIVES):
            classes = {name: registry.resolve(name, {}) for name in registry.bundled}
            rows = (
                [n, c.__doc__.partition("\n")[0], ", ".join(c.Options.model_fields)]
                for n, c in classes.items()
            )
            print_rows([registry.kind.capitalize(), "Definition", "Own keys"], rows)


def _space(space: str, overrides: list[str] | None) -> "Space":
    from gsp_tune.config.space import load_space
    from gsp_tune.config.spacefile import parse_overrides

    return load_space(space, parse_overrides(overrides or []))


def _dataset(words: list[str], default: Any) -> Any:
    """From `DATASET dataset.KEY=VALUE ...`. Keys alone apply to the `default` dataset."""
    from gsp_tune.config.space import checked_dataset
    from gsp_tune.config.spacefile import parse_overrides

    if words[0].startswith("dataset.") and "=" in words[0]:
        return checked_dataset(default, parse_overrides(words))
    named: Any = words[0].removeprefix("dataset=")
    if named.startswith("{"):
        named = parse_overrides([f"dataset={named}"])["dataset"]
    return checked_dataset(named, parse_overrides(words[1:]))


def _dry_run(space: "Space", workspace: Workspace, out: Path | None, fresh: bool) -> None:
    from gsp_tune.config.catalog import benchmark_named
    from gsp_tune.data.benchmarks import is_on_disk
    from gsp_tune.driver import folder_for, plan_of

    plan = plan_of(space, workspace)
    benchmarks = filter(None, map(benchmark_named, plan.datasets()))
    missing = [benchmark.name for benchmark in benchmarks if not is_on_disk(benchmark, workspace)]
    if not missing:
        plan.check()
    print_plan(plan, missing)
    if not missing:
        folder = folder_for(plan, out, fresh)
        say(f"Would {'resume' if folder.is_started else 'start'} {folder.path}")


def main() -> None:
    # A scheduler's SIGTERM gets the same clean stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="gsp-tune")
    except (GspTuneError, OSError) as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(2)
