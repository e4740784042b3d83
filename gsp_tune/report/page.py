"""Writes what a sweep leaves for people: its CSV files, `best.yaml` and `report.html`."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import yaml

from gsp_tune.config.spacefile import nested
from gsp_tune.record.documents import left_aside
from gsp_tune.record.folder import slug
from gsp_tune.report import tables
from gsp_tune.report.formats import table_files, write_csv
from gsp_tune.report.path import AXES
from gsp_tune.report.questions.answer import joined
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.terms import Glossary
from gsp_tune.report.verdict import cell_warnings, warnings_of
from gsp_tune.storage import write_file

if TYPE_CHECKING:
    from gsp_tune.report.figures import Picture

# Every cell gets its answers and tables, but a cell's plots take a second and some 300 kB.
MOST_CELLS_PICTURED = 12
MOST_DATASETS_IN_TITLE = 4
OPTIONAL_FILES = {
    "classes.csv": tables.classes_frame,
    "confusion.csv": tables.confusion_frame,
    "ensemble.csv": tables.ensemble_frame,
    "lambda.csv": tables.lambda_frame,
    "selected_features.csv": tables.features_frame,
}
"""The CSV files that are written only where they have a row."""


def write_trials(results: Results, run_ids: Mapping[tuple[str, int], str]) -> None:
    """Writes `trials.csv`, with MLflow's run ids."""
    write_csv(tables.trials_frame(results, run_ids), results.folder.path / "trials.csv")


def write_report(results: Results, detailed: str | None = None) -> None:
    """Writes everything but `trials.csv`. The report opens on the cell named `detailed`."""
    # These are imported late, so that the first trial does not wait for Matplotlib and SciPy.
    from gsp_tune.report.figures import cell_pictures, sweep_pictures
    from gsp_tune.report.sections import cell_sections, overview_sections

    folder = results.folder.path
    _write_csv_files(results)
    _write_best(results)

    first = results.cell(detailed) if detailed else _most_telling(results)
    pictured = list(dict.fromkeys([first, *results.cells]))[:MOST_CELLS_PICTURED]
    drawn = {cell: cell_pictures(results, cell) for cell in pictured}
    of_sweep = sweep_pictures(results)
    _write_figures(results, [*drawn[first], *of_sweep], drawn)

    if results.cells[1:]:
        opening = overview_sections(results, of_sweep)
        cells = {cell: cell_sections(results, cell, drawn.get(cell, [])) for cell in results.cells}
    else:
        opening, cells = cell_sections(results, first, [*drawn[first], *of_sweep]), {}
    shown = [table for section in (*opening, *cells.get(first, ())) for table in section.tables]
    for file, text in table_files(shown, folder / "tables").items():
        write_file(file, text)
    page = _page(results, opening=opening, cells=cells, first=first, pictured=pictured)
    write_file(folder / "report.html", page)


def _write_csv_files(results: Results) -> None:
    write_csv(tables.results_frame(results), results.folder.path / "results.csv")
    for name, frame_of in OPTIONAL_FILES.items():
        path = results.folder.path / name
        if len(frame := frame_of(results)):
            write_csv(frame, path)
        # An earlier report's file would describe another model. A user's own has other columns.
        elif path.is_file() and path.read_bytes().startswith(b"cell,"):
            path.unlink()


def _write_figures(
    results: Results, main: Sequence["Picture"], by_cell: Mapping[CellResult, Sequence["Picture"]]
) -> None:
    from gsp_tune.report.figures import CAPTIONS

    figures = results.folder.path / "figures"
    files = {f"{picture.name}.png": picture for picture in main}
    for cell, pictures in by_cell.items() if results.cells[1:] else ():
        files |= {f"{slug(cell.name)}/{picture.name}.png": picture for picture in pictures}
    # Only files that a report writes are removed, since a user may keep pictures there too.
    for place in ("", *(f"{slug(cell.name)}/" for cell in results.cells)):
        for stale in {f"{place}{name}.png" for name in (*CAPTIONS, "importance")} - files.keys():
            (figures / stale).unlink(missing_ok=True)
    for name, picture in files.items():
        write_file(figures / name, picture.png)


def _page(results: Results, **content: Any) -> str:
    loader = jinja2.PackageLoader("gsp_tune", "report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    manifest = results.manifest
    names = list(dict.fromkeys(cell.dataset for cell in results.cells))
    if len(names) > MOST_DATASETS_IN_TITLE:
        kept = MOST_DATASETS_IN_TITLE - 1
        names[kept:] = [f"{len(names) - kept} more datasets"]
    notes = [note for dataset in manifest.datasets.values() for note in dataset.notes]
    return templates.get_template("page.html").render(
        manifest=manifest,
        data=joined(names),
        warnings=warnings_of(results, most=None),
        cell_warnings=cell_warnings,
        glossary=Glossary(),
        notes=notes + left_aside(manifest.skipped, manifest.lapsed),
        space=_yaml(manifest.identity),
        **content,
    )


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
