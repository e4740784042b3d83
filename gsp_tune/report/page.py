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
from gsp_tune.report.formats import TextTable, write_csv
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.tables import (
    cells_table,
    datasets_tables,
    results_frame,
    roles_table,
    selected_features,
    trials_frame,
)
from gsp_tune.report.verdict import overall, percent, verdict
from gsp_tune.storage import write_file

MOST_NAMED_FEATURES = 50


def write_trials(results: Results, run_ids: Mapping[tuple[str, int], str]) -> None:
    write_csv(trials_frame(results, run_ids), results.folder.path / "trials.csv")


def write_report(results: Results, detailed: str | None = None) -> None:
    """Everything but `trials.csv`, which waits for MLflow's run ids."""
    # Here, so that a sweep's first trial does not wait for Matplotlib and SciPy's statistics.
    from gsp_tune.report.comparison import Comparison
    from gsp_tune.report.figures import pictures

    folder, several = results.folder.path, len(results.cells) > 1
    write_csv(results_frame(results), folder / "results.csv")
    _write_best(results)
    selected = {cell: selected_features(results, cell) for cell in results.cells}
    if frames := [frame for frame in selected.values() if frame is not None]:
        write_csv(pd.concat(frames, ignore_index=True), folder / "selected_features.csv")

    cell = results.cell(detailed) if detailed else _most_telling(results)
    overview = [*datasets_tables(results), cells_table(results)] if several else []
    if several and (comparison := Comparison([results])).grid:
        overview.insert(0, comparison.accuracy_table())
    details = [roles_table(cell)] if cell.winner else []
    if cell.winner and cell.winner.values.get("prompt_space") == "attributes":
        details.append(_named_features(selected[cell]))
    write_tables(
        [*overview, *details] if several else [cells_table(results), *details], folder / "tables"
    )

    drawn = list(pictures(results, cell))
    for stale in set(folder.glob("figures/*.png")) - {
        folder / f"figures/{p.name}.png" for p in drawn
    }:
        stale.unlink()
    for picture in drawn:
        write_file(folder / "figures" / f"{picture.name}.png", picture.png)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gsp_tune", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    manifest = results.manifest
    notes = [note for dataset in manifest.datasets.values() for note in dataset.notes]
    page = environment.get_template("page.html").render(
        manifest=results.manifest,
        answer=overall(results),
        notes=notes + left_aside(manifest.skipped, manifest.lapsed),
        overview=overview,
        cell=cell,
        cell_answer=verdict(cell) if several else [],
        details=details,
        pictures=drawn,
        space=_yaml(results.manifest.identity),
    )
    write_file(folder / "report.html", page)


def write_tables(tables: list[TextTable], stem: Path) -> None:
    write_file(stem.with_name(f"{stem.name}.md"), "\n".join(table.markdown() for table in tables))
    write_file(stem.with_name(f"{stem.name}.tex"), "\n".join(table.latex() for table in tables))


def best_path(results: Results, cell: CellResult) -> Path:
    suffix = f"-{slug(cell.entry.name)}" if len(results.cells) > 1 else ""
    return results.folder.path / f"best{suffix}.yaml"


def _write_best(results: Results) -> None:
    manifest = results.manifest
    # A user's file is named relative to best.yaml, so this copy is the one that it runs.
    for name, source in manifest.sources.items():
        if (file := name.rsplit(":", 1)[0]).endswith(".py"):
            write_file(results.folder.path / Path(file).name, source)
    for cell in results.cells:
        if cell.winner:
            space = {"name": f"{manifest.name[:75]}-best", **nested(cell.choice.config)}
            header = "# The winner, chosen on validation. Run it with: gsp-tune sweep THIS_FILE\n"
            write_file(best_path(results, cell), header + _yaml(space))


def _most_telling(results: Results) -> CellResult:
    """Of the first dataset's cells, the best on validation, preferring one that has a λ."""

    def merit(cell: CellResult) -> tuple[bool, bool, bool, float]:
        values, score = (cell.winner.values, cell.winner.outcome.score) if cell.winner else ({}, 0)
        first = cell.dataset == results.cells[0].dataset
        return bool(values), first, "lam" in values, score or 0

    return max(results.cells, key=merit)


def _named_features(table: pd.DataFrame) -> TextTable:
    chosen = table[table["frequency"] > 0]
    top = chosen.head(MOST_NAMED_FEATURES)
    title = (
        f"Columns that the prompt selected: {len(top)} of {len(chosen)}, "
        f"at a chance rate of {percent(table['chance'].iloc[0])}"
    )
    rows = [
        [row.feature, percent(row.frequency), f"{row.mean_magnitude:.2g}"]
        for row in top.itertuples()
    ]
    return TextTable(title, ["Column", "Share of splits", "Mean magnitude"], rows)


def _yaml(document: Mapping) -> str:
    return yaml.safe_dump(dict(document), sort_keys=False, allow_unicode=True)
