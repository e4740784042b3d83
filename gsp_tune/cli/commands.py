"""The `gsp-tune` command. Heavy imports wait until a command needs them."""

import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gsp_tune import __version__
from gsp_tune.cli import labelling
from gsp_tune.cli.comparing import print_comparison
from gsp_tune.cli.options import CellOption, ModelArgument, RoleOption, TableOption, TrustCode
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
    help="Classify the nodes of a graph, or whole graphs, from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(labelling.app)

SpaceArgument = Annotated[
    str,
    typer.Argument(
        metavar="SPACE", help="What to search: a YAML file, or a name from `gsp-tune list spaces`."
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...",
        help="Changes to the space, such as search.trials=10. Values are read as YAML.",
    ),
]
JOIN = (
    "The Ray cluster to join, as HOST:PORT or auto. Without this or RAY_ADDRESS, the command "
    "starts its own Ray on this machine."
)
Address = Annotated[str | None, typer.Option(help=JOIN)]
Listing = Literal[
    "spaces", "datasets", "methods", "views", "heads", "objectives", "keys", "sweeps", "encoders"
]
DryRun = Annotated[
    bool,
    typer.Option(
        "--dry-run", help="Show what would run and what data is missing, without running it."
    ),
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
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the results. By default it is in the workspace."),
    ] = None,
    address: Address = None,
    dry_run: DryRun = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start a new sweep instead of resuming an earlier one.")
    ] = False,
) -> None:
    """Search for the best model, test it, and write a report.

    Encoders are pre-trained first if need be. To resume a sweep, run the same command again.
    """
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
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the encoder to this file.")
    ] = None,
    register: Annotated[
        str | None,
        typer.Option(metavar="NAME[@ALIAS]", help="Also put the encoder in MLflow's registry."),
    ] = None,
    address: Address = None,
    dry_run: DryRun = False,
) -> None:
    """Pre-train and cache a space's encoders, without searching.

    With pretrain.dataset it needs no dataset. A sweep takes the result as pretrain.checkpoint.
    """
    checked, workspace = _space(space, overrides, needs_target=False), Workspace.from_environment()
    if dry_run:
        return print_plan(checked, workspace)
    from gsp_tune.cli.pretrain import pretrain_encoders

    return pretrain_encoders(checked, workspace, address, to, register)


@app.command()
def fetch(space: SpaceArgument, overrides: Overrides = None, dry_run: DryRun = False) -> None:
    """Download a space's datasets and text models, so that it can run offline."""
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
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The folders of one or more sweeps.")
    ],
    baseline: Annotated[
        str | None, typer.Option(help="Compare the sweeps with this baseline, such as method=gpf.")
    ] = None,
    to: Annotated[
        Path,
        typer.Option(help="Where to write the comparison. The endings .md and .tex are added."),
    ] = Path("comparison"),
    cell: CellOption = None,
) -> None:
    """Rebuild a sweep's report and MLflow runs, or compare sweeps."""
    from gsp_tune.record.folder import SweepFolder

    sweeps = list({path.resolve(): SweepFolder.existing(path) for path in folders}.values())
    workspace = Workspace.from_environment()
    if baseline:
        return print_comparison(sweeps, baseline, to, workspace)
    from gsp_tune.driver import rebuild
    from gsp_tune.report.progress import showing_progress

    for folder in sweeps:
        with showing_progress() as display:
            finished = rebuild(folder, workspace, display, cell)
        print_summary(finished, workspace)
    return print_comparison(sweeps, None, None, workspace) if sweeps[1:] else None


@app.command()
def select(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished sweep's folder.")],
    rule: Annotated[
        Literal["best", "one-se", "likeliest"] | None,
        typer.Option(
            case_sensitive=False, help="How to choose. By default it is the sweep's search.select."
        ),
    ] = None,
    min_sparsity: Annotated[
        float,
        typer.Option(metavar="S", help="Choose among trials at least this sparse, from 0 to 1."),
    ] = 0,
    cell: CellOption = None,
    address: Address = None,
) -> None:
    """Choose another winner among a sweep's trials, and test it.

    Where the sweep has an ensemble, that still predicts by default.
    """
    from gsp_tune.record.folder import SweepFolder
    from gsp_tune.report.progress import showing_progress

    sweep_folder, workspace = SweepFolder.existing(folder), Workspace.from_environment()
    from gsp_tune.selecting import reselect

    with showing_progress() as display:
        finished = reselect(
            sweep_folder, workspace, display, rule, min_sparsity, cell, address, print_choice
        )
    print_summary(finished, workspace)


@app.command()
def inspect(
    dataset: Annotated[
        str,
        typer.Argument(help="A benchmark's name, a folder, a file, or a YAML mapping of files."),
    ],
    keys: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[dataset.KEY=VALUE]...", help="How to read it, such as dataset.label=topic."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show how a dataset is read: its size, labels and columns."""
    from gsp_tune.config.space import dataset_from
    from gsp_tune.inspecting import inspect

    inspection = inspect(dataset_from([dataset, *(keys or ())], None))
    say(json.dumps(inspection.as_dict(), indent=1) if as_json else str(inspection))


@app.command()
def predict(
    source: ModelArgument,
    to: TableOption,
    dataset: Annotated[
        list[str] | None,
        typer.Argument(help="Other data than the sweep's, followed by any dataset.KEY=VALUE."),
    ] = None,
    role: RoleOption = None,
    cell: CellOption = None,
    refit: Annotated[
        bool,
        typer.Option("--refit", help="First train the model on this data's labels, and save it."),
    ] = False,
    trust_code: TrustCode = False,
) -> None:
    """Write a label and class scores for every node or graph."""
    from gsp_tune.cli.predict import write_predictions

    write_predictions(source, dataset or [], to, cell, role, refit, trust_code)


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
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
    """List the bundled spaces, datasets and methods, or this workspace's sweeps and encoders."""
    from gsp_tune.cli.listing import listing

    names = [what] if what else ["spaces", "datasets", "methods"]
    if "methods" in names:
        names.append("objectives")
    for name in names:
        headers, *rows = listing(name)
        print_rows(headers, rows)


@app.command()
def clean(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Also the workspace's sweeps unchanged for, say, 30d."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove them.")] = False,
) -> None:
    """Show the caches and old sweeps that can be removed, and with --yes remove them."""
    from gsp_tune.cli.cleaning import clean_workspace

    clean_workspace(Workspace.from_environment(), older_than, yes)


def _space(space: str, overrides: list[str] | None, needs_target: bool = True) -> "Space":
    from gsp_tune.config.space import load_space
    from gsp_tune.config.spacefile import parse_overrides

    return load_space(space, parse_overrides(overrides or []), needs_target)


def main() -> None:
    """Runs the command. An error that the user can act on exits with 2, without a traceback."""
    # A scheduler's SIGTERM and a closed terminal get the same clean stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        app(prog_name="gsp-tune")
    except (GspTuneError, OSError) as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(2)
