"""Writes what a sweep leaves for people: its CSV files, `best.yaml` and `report.html`."""

import base64
from collections.abc import Mapping
from pathlib import Path

import jinja2
import pandas as pd
import yaml

from gsp_tune.config.spacefile import nested
from gsp_tune.record.documents import left_aside
from gsp_tune.record.folder import slug
from gsp_tune.report import tables
from gsp_tune.report.formats import TextTable, table_files, write_csv
from gsp_tune.report.path import AXES
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.verdict import expectation, overall, verdict
from gsp_tune.storage import write_file

# Every cell gets a verdict and tables, but a cell's plots take a second and some 300 kB.
MOST_CELLS_PICTURED = 12


def write_trials(results: Results, run_ids: Mapping[tuple[str, int], str]) -> None:
    """Writes `trials.csv`, with MLflow's run ids."""
    write_csv(tables.trials_frame(results, run_ids), results.folder.path / "trials.csv")


def write_report(results: Results, detailed: str | None = None) -> None:
    """Writes everything but `trials.csv`. The report opens on the cell named `detailed`."""
    # These are imported late, so that the first trial does not wait for Matplotlib and SciPy.
    from gsp_tune.report.comparison import Comparison
    from gsp_tune.report.figures import CAPTIONS, cell_pictures, sweep_pictures

    folder, several = results.folder.path, len(results.cells) > 1
    write_csv(tables.results_frame(results), folder / "results.csv")
    _write_best(results)
    selected = {cell: tables.selected_features(results, cell) for cell in results.cells}
    if frames := [frame for frame in selected.values() if frame is not None]:
        write_csv(pd.concat(frames, ignore_index=True), folder / "selected_features.csv")

    if len(classes := tables.classes_frame(results)):
        write_csv(classes, folder / "classes.csv")
    if len(path := tables.lambda_frame(results)):
        write_csv(path, folder / "lambda.csv")

    first = results.cell(detailed) if detailed else _most_telling(results)
    overview = [*tables.datasets_tables(results), tables.cells_table(results)] if several else []
    if several and (comparison := Comparison([results])).grid:
        overview.insert(0, comparison.accuracy_table())
    sections = {cell: _tables_of(cell, selected[cell]) for cell in results.cells}
    shown = [*(overview or [tables.cells_table(results)]), *sections[first]]
    for file, text in table_files(shown, folder / "tables").items():
        write_file(file, text)

    pictured = dict.fromkeys([first, *results.cells])
    drawn = {cell: cell_pictures(results, cell) for cell in list(pictured)[:MOST_CELLS_PICTURED]}
    opening = sweep_pictures(results)
    files = {f"{picture.name}.png": picture for picture in (*drawn[first], *opening)}
    for cell, pictures in drawn.items() if several else ():
        files |= {f"{slug(cell.name)}/{picture.name}.png": picture for picture in pictures}
    # Only files that a report writes are removed, since a user may keep pictures there too.
    for place in ("", *(f"{slug(cell.name)}/" for cell in results.cells)):
        for stale in {f"{place}{name}.png" for name in (*CAPTIONS, "importance")} - files.keys():
            (folder / "figures" / stale).unlink(missing_ok=True)
    for name, picture in files.items():
        write_file(folder / "figures" / name, picture.png)

    loader = jinja2.PackageLoader("gsp_tune", "report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    manifest = results.manifest
    notes = [note for dataset in manifest.datasets.values() for note in dataset.notes]
    page = templates.get_template("page.html").render(
        manifest=results.manifest,
        answer=overall(results),
        notes=notes + left_aside(manifest.skipped, manifest.lapsed),
        overview=overview,
        opening=opening,
        expected=[] if several else expectation(first),
        sentence="" if several else first.path.sentence(),
        first=first,
        sections=[(c, verdict(c), its_tables, drawn.get(c)) for c, its_tables in sections.items()],
        space=_yaml(results.manifest.identity),
    )
    write_file(folder / "report.html", page)


def _tables_of(cell: CellResult, selected: pd.DataFrame | None) -> list[TextTable]:
    shown = [tables.roles_table(cell)] if cell.winner else []
    if cell.winner and (classes := tables.classes_table(cell)):
        shown.append(classes)
    if cell.winner and cell.winner.values.get("prompt_space") == "attributes":
        shown.append(tables.features_table(selected))
    return [*shown, cell.path.table()] if cell.path.points[1:] else shown


def _write_best(results: Results) -> None:
    manifest = results.manifest
    # A user's file is named relative to best.yaml, so this copy is the one that it runs.
    for name, source in manifest.sources.items():
        if (file := name.rsplit(":", 1)[0]).endswith(".py"):
            copy = results.folder.path / Path(file).name
            if not copy.exists():  # The user may have edited it.
                write_file(copy, source)
    for cell in results.cells:
        if cell.winner:
            space = {"name": f"{manifest.name[:75]}-best", **nested(cell.choice.config)}
            header = "# The winner, chosen on validation. Run it with: gsp-tune sweep THIS_FILE\n"
            header += "# Each report writes this file anew, so edit a copy.\n"
            suffix = f"-{slug(cell.name)}" if len(results.cells) > 1 else ""
            write_file(results.folder.path / f"best{suffix}.yaml", header + _yaml(space))


def _most_telling(results: Results) -> CellResult:
    """The first dataset's best cell on validation, preferring one that has a λ."""

    def merit(cell: CellResult) -> tuple[bool, bool, bool, float]:
        values, score = (cell.winner.values, cell.winner.outcome.score) if cell.winner else ({}, 0)
        first = cell.dataset == results.cells[0].dataset
        return bool(values), first, bool(values.keys() & AXES), score or 0

    return max(results.cells, key=merit)


def _yaml(document: Mapping) -> str:
    return yaml.safe_dump(dict(document), sort_keys=False, allow_unicode=True)
