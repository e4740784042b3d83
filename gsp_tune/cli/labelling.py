"""The commands of the labelling loop. None starts Ray, and heavy imports wait for their command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gsp_tune.cli.options import CellOption, ModelArgument, RoleOption, TableOption, TrustCode
from gsp_tune.cli.terminal import print_rows, print_summary, say
from gsp_tune.errors import GspTuneError
from gsp_tune.importing import importing_libraries
from gsp_tune.wording import counted
from gsp_tune.workspace import Workspace

app = typer.Typer()


@app.command()
def suggest(
    source: Annotated[
        str, typer.Argument(metavar="DATASET|DIR", help="A dataset, or a sweep's folder.")
    ],
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many to suggest.")],
    to: TableOption,
    keys: Annotated[
        list[str] | None,
        typer.Argument(metavar="[dataset.KEY=VALUE]...", help="How to read the data."),
    ] = None,
    random: Annotated[
        int,
        typer.Option(
            metavar="K", help="How many of them to draw at random. Only those measure accuracy."
        ),
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other suggestions.")] = 0,
    cell: CellOption = None,
    trust_code: TrustCode = False,
) -> None:
    """Choose which nodes or graphs to label, and write them to a file to fill in."""
    with importing_libraries():
        from gsp_tune.config.space import dataset_from
        from gsp_tune.data.inspection import Inspection
        from gsp_tune.labelling.sheet import guarded_ids, sheet_of
        from gsp_tune.labelling.suggestions import suggestions_for
        from gsp_tune.labelling_api import names_a_model, read_for_suggesting
        from gsp_tune.report.table_file import TableFile

    # Excel reads a text file as UTF-8 only if it starts with that mark.
    file = TableFile(to, Workspace.from_environment(), "labels", encoding="utf-8-sig")
    file.require_replaceable()
    if names_a_model(source):
        data, model = read_for_suggesting(source, _dataset_keys(keys or []), cell, trust_code)
    else:
        data, model = read_for_suggesting(
            dataset_from([source, *(keys or ())], None), {}, None, False
        )
    say(*Inspection.of(data).brief())
    sheet = sheet_of(data, suggestions_for(data, n, random, model, seed))
    if file.is_text:
        sheet["id"] = guarded_ids(sheet["id"].tolist(), data.item_ids)
    file.write(sheet)
    then = f"run `gsp-tune retrain {source} {to}`" if model else "name the file in dataset.labels"
    say(
        f"Wrote {counted(n, data.graph.task)} to {to}: {n - random} chosen and {random} at random.",
        f"Fill in the column 'label', and keep the column 'origin'. Then {then}.",
    )


@app.command()
def retrain(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The last round's folder.")],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LABELS]... [KEY=VALUE]...",
            help="Files of new labels, and changes to the space, such as search.trials=8.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The new folder. By default it is DIR-round2, and so on.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Take another folder if that one is in use.")
    ] = False,
    trust_code: TrustCode = False,
) -> None:
    """Train again with new labels, starting from what an earlier sweep found.

    The earlier folder and its model stay as they are.
    """
    from gsp_tune.config.spacefile import parse_overrides

    files, changes = _files_and_keys(words or [])
    overrides, workspace = parse_overrides(changes), Workspace.from_environment()
    with importing_libraries():
        from gsp_tune import retraining
        from gsp_tune.record.folder import SweepFolder
        from gsp_tune.report.progress import showing_progress

    with showing_progress() as display:
        earlier = SweepFolder.existing(folder)
        finished = retraining.retrain(
            earlier, files, overrides, workspace, display, out, fresh, trust_code
        )
    print_summary(finished, workspace)
    raise typer.Exit(0 if finished.results.ok else 1)


@app.command()
def score(
    source: ModelArgument,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="LABELS... [dataset.KEY=VALUE]...",
            help="Files of id and label, and how to read them.",
        ),
    ],
    role: RoleOption = None,
    cell: CellOption = None,
    trust_code: TrustCode = False,
) -> None:
    """Score a model on labels that arrived later, and log that to its run in MLflow."""
    from gsp_tune import labelling_api

    files, keys = _files_and_keys(words)
    card = labelling_api.score(
        source, files, cell=cell, role=role, trust_code=trust_code, **_dataset_keys(keys)
    )
    say(*card.findings, "")
    for table in card.tables:
        say(table.title)
        print_rows(table.headers, table.rows)


@app.command()
def explain(
    source: ModelArgument,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", help="A node or graph. Without one, each class is explained."
        ),
    ] = None,
    role: RoleOption = None,
    cell: CellOption = None,
    trust_code: TrustCode = False,
) -> None:
    """Say why a node or graph got its label, or what speaks for each class."""
    from gsp_tune import labelling_api

    if name is not None:
        return say(
            str(labelling_api.explain(source, name, cell=cell, role=role, trust_code=trust_code))
        )
    from gsp_tune.labelling.portraying import portrait_of
    from gsp_tune.opened import Opened
    from gsp_tune.report.questions.reasons import classes_table

    opened = Opened.of(source, cell, role, trust_code)
    portrait = portrait_of(opened.model, opened.own_data())
    table = classes_table(portrait, opened.model.form.task)
    say(table.title)
    print_rows(table.headers, table.rows)
    if opened.sweep and opened.cell and opened.role == opened.cell.predicting_role:
        portrait.write(opened.sweep.folder.portrait_path(opened.cell.choice.models[opened.role]))
        say(f"`gsp-tune report {source}` puts this table in the report, with a map.")
    return None


@app.command()
def embed(
    source: ModelArgument,
    to: TableOption,
    dataset: Annotated[
        list[str] | None,
        typer.Argument(help="Other data than the model's, followed by any dataset.KEY=VALUE."),
    ] = None,
    role: RoleOption = None,
    cell: CellOption = None,
    trust_code: TrustCode = False,
) -> None:
    """Write a vector for every node or graph, for clustering or for finding similar ones."""
    import numpy as np
    import pandas as pd

    from gsp_tune.config.space import dataset_from
    from gsp_tune.data.inspection import Inspection
    from gsp_tune.opened import Opened
    from gsp_tune.report.table_file import TableFile

    (file := TableFile(to, Workspace.from_environment(), "vectors")).require_replaceable()
    model = Opened.of(source, cell, role, trust_code).model
    data = model.read_data(dataset_from(dataset, model.form.dataset) if dataset else None)
    say(*Inspection.of(data).brief())
    vectors = model.embeddings_of(data, np.arange(data.graph.n_items))
    table = pd.DataFrame(vectors, copy=False).add_prefix("v")
    table.insert(0, "id", data.item_ids)
    remark = file.write(table)
    say(f"Wrote {counted(len(table), 'vector')} of {vectors.shape[1]} numbers to {to}.{remark}")


def _files_and_keys(words: list[str]) -> tuple[list[str], list[str]]:
    keys = [word for word in words if "=" in word and not Path(word).exists()]
    return [word for word in words if word not in keys], keys


def _dataset_keys(words: list[str]) -> dict[str, Any]:
    from gsp_tune.config.spacefile import parse_overrides

    keys = parse_overrides(words)
    for key in keys:
        if not key.startswith("dataset."):
            raise GspTuneError(f"Only a dataset's keys can be set here, such as dataset.{key}.")
    return {key.removeprefix("dataset."): value for key, value in keys.items()}
