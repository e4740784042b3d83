"""Feature columns as a matrix, and the recipe that repeats that on new data.

A missing number is its column's mean in the data that the recipe was made from. A missing or unseen
category is no category: all zeros.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gsp_tune.data.edge_weights import LEAST_FOR_UNITS, OTHER_UNIT
from gsp_tune.data.features import STRUCTURAL_COLUMNS, structural_features
from gsp_tune.data.graph import Features, compact
from gsp_tune.data.readers.dates import LONGEST_TIME, read_dates, times_alone
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.lists import Lists
from gsp_tune.data.readers.numbers import Numbers, present
from gsp_tune.data.readers.outliers import limits_of
from gsp_tune.data.readers.tables import (
    Table,
    composed,
    first_true,
    loosely,
    positions,
    without_point_zero,
)
from gsp_tune.data.readers.tags import Tags, separator_in
from gsp_tune.data.readers.text import fit_vocabulary, tfidf
from gsp_tune.data.reading import MOST_LISTED, counted
from gsp_tune.errors import GspTuneError

MOST_FEATURES = 200_000
LEAST_ROWS_TO_JUDGE = LEAST_FOR_UNITS
"""In fewer rows a column may well be empty, or hold only new values, so that is only noted."""
ONLY_UNSEEN = "has only values that it has not seen"

Step = dict[str, Any]
"""A column's `name` and `role`, and what was learned: its `categories`, its `words` and their
`idf`, or `fill`, scale and `limits`."""


@dataclass(frozen=True)
class Encoded:
    """nodes × features, their names, and the recipe that made them."""

    features: Features | None
    """None if there are none."""
    names: list[str] | None
    recipe: dict[str, Any]
    blocks: dict[str, Features] = field(default_factory=dict)
    """For each column of text or lists, nodes × the features that it gave."""
    tfidf: np.ndarray | None = None
    """Which features came from text."""


def encode_columns(
    table: Table,
    steps: list[Step],
    model: ForModel,
    notes: list[str],
    *,
    decimal: str | None,
    dates: str | None = None,
    can_ignore: bool = True,
) -> Encoded:
    """For files and requests alike. A step that holds only a name and a role learns the rest from
    this table.

    `dates` is the order of day, month and year, where the user gave it. `can_ignore` is whether
    `dataset.ignore` is there to be offered as a remedy.
    """
    numbers, blocks, names, unfit = Numbers(table, decimal), [], [], []
    several, from_text = {}, list[int]()
    for step in steps:
        name, column = step["name"], table.require(step["name"], "The model needs it.")
        if step["role"] == "number":
            block, problem = _number(numbers.read(column), step, model.reach, notes)
            names.append(name)
        elif step["role"] == "date":
            days, order = read_dates(table, column, dates or step.get("order"))
            _refuse_other_kind(table, column, days, step, model.old_rules)
            block, problem = _date(days, order, step, model.reach, notes)
            names.append(name)
        elif step["role"] == "text":
            block, problem = _text(table, column, step)
            from_text += range(len(names), len(names) + block.shape[1])
            names += [f"{name}:{word}" for word in step["words"]]
        elif step["role"] == "vector":
            block, problem = _vector(Lists.of(table, column), step)
            names += [f"{name}[{i}]" for i in range(block.shape[1])]
        else:
            block, problem = _categories(table, column, step, notes)
            names += [f"{name}={category}" for category in step["categories"]]
        check_width(table.name, len(names))
        blocks.append(sp.csc_array(block))
        if step["role"] in ("text", "vector", "set", "tags"):
            several[name] = block
        if not problem or step.get("ignored"):
            continue
        if len(table) >= LEAST_ROWS_TO_JUDGE:
            unfit.append((name, problem))
        elif not problem.startswith(ONLY_UNSEEN):  # Unseen values have a note already.
            notes.append(f"'{name}' {problem}, and is taken as missing.")
    if unfit:
        raise _cannot_use(table, unfit[:MOST_LISTED], can_ignore)
    features = compact(sp.hstack(blocks, format="csc")) if blocks else None
    recipe = {"form": "columns", "columns": steps}
    return Encoded(features, names, recipe, several, np.array(from_text) if from_text else None)


def _cannot_use(table: Table, unfit: list[tuple[str, str]], can_ignore: bool) -> GspTuneError:
    problems = "; ".join(f"{name!r} {problem}" for name, problem in unfit)
    remedy = "Give the columns as the model was fitted on them"
    if can_ignore:
        names = ", ".join(name for name, _ in unfit)
        remedy += f", run a new sweep, or predict without them: dataset.ignore=[{names}]"
    else:
        remedy += "."
    return GspTuneError(f"The model cannot use {table.name}: {problems}. {remedy}")


def _number(
    values: np.ndarray, step: Step, reach: float, notes: list[str]
) -> tuple[np.ndarray, str]:
    known = values[~np.isnan(values)]
    values = _limited(values, step, reach, notes)
    if "fill" in step:
        problem = _unit_problem(known, step) if len(known) else "is empty"
    else:
        step |= _scaling(values[~np.isnan(values)])
        problem = ""
    return _scaled(values, step), problem


def _limited(values: np.ndarray, step: Step, reach: float, notes: list[str]) -> np.ndarray:
    """Within the step's `limits`, which it learns where a few far values swamp the column.
    Without any, new data stays within the model's `reach`."""
    if "fill" not in step and (limits := limits_of(values[~np.isnan(values)])):
        step["limits"] = limits
    if "limits" in step:
        low, high = step["limits"]
    elif "fill" in step:
        low, high = (step["shift"] + side * reach * step["scale"] for side in (-1, 1))
    else:
        return values
    if beyond := np.count_nonzero((values < low) | (values > high)):
        notes.append(
            f"Capped {counted(beyond, 'value')} of '{step['name']}', so far from the rest as to "
            "swamp them. If such a value means unknown, leave it blank."
        )
    return values.clip(low, high)


def _scaled(values: np.ndarray, step: Step) -> np.ndarray:
    values = (np.where(np.isnan(values), step["fill"], values) - step["shift"]) / step["scale"]
    return values.astype(np.float32)[:, None]


def _date(
    days: np.ndarray, order: str | None, step: Step, reach: float, notes: list[str]
) -> tuple[np.ndarray, str]:
    days = _limited(days, step, reach, notes)
    known = days[~np.isnan(days)]
    if "fill" not in step:
        mean, spread = float(known.mean()), float(known.std()) if np.ptp(known) else 1.0
        step |= {"order": order, "fill": mean, "shift": mean, "scale": spread}
    return _scaled(days, step), "" if len(known) else "is empty"


def holds_times(step: Step) -> bool:
    """Whether a date step was learned from times of day."""
    return bool(np.hypot(step["shift"], step["scale"]) < LONGEST_TIME)


def _refuse_other_kind(
    table: Table, column: int, days: np.ndarray, step: Step, old_rules: bool
) -> None:
    """Raises at a time of day among dates, or at a date among times."""
    times, n_known = times_alone(table.cells[column], days), np.count_nonzero(~np.isnan(days))
    if holds_times(step) if "fill" in step else times.sum() > n_known / 2:
        strays, kind, usual = abs(days) > LONGEST_TIME, "a date", "times of day"
    else:
        strays, kind, usual = times, "a time of day", "dates"
    # Under the old rules, the model's own data may have had both kinds.
    if (row := first_true(strays)) is None or (old_rules and strays.sum() < n_known):
        return
    others = "the model was fitted on" if "fill" in step else "the other cells are"
    raise table.error(
        row,
        f"'{table.cells[column][row]}' in '{table.title(column)}' is {kind}, but {others} "
        f"{usual}. Give {usual}, or leave the cell blank.",
    )


def _text(table: Table, column: int, step: Step) -> tuple[sp.csr_array, str]:
    cells = present(table.cells[column])
    if "words" not in step:
        step |= fit_vocabulary(cells.drop_null())
    if not step["words"]:
        raise GspTuneError(
            f"No word of '{step['name']}' in {table.name} is in several rows but not in all. "
            "List it in dataset.ignore, and not in dataset.text."
        )
    matrix = tfidf(cells.fill_null(""), step["words"], step["idf"])
    problem = "is empty" if cells.null_count == len(cells) else "has no word that it knows"
    return matrix, "" if matrix.nnz else problem


def _scaling(known: np.ndarray) -> dict[str, float]:
    """Columns come in any unit. One within ±1 stays, and one that is mostly zero stays sparse."""
    mean, largest = float(known.mean()), float(np.abs(known).max())
    if largest <= 1 or np.count_nonzero(known) < len(known) / 2:
        return {"fill": mean, "shift": 0.0, "scale": max(largest, 1.0)}
    return {"fill": mean, "shift": mean, "scale": float(known.std()) or 1.0}


def _unit_problem(known: np.ndarray, step: Step) -> str:
    sizes = np.abs(known[known != 0])
    if len(sizes) < LEAST_FOR_UNITS:
        return ""
    larger = np.median(sizes) > OTHER_UNIT * np.hypot(step["shift"], step["scale"])
    # A column with a long tail has a mean far above most of its values.
    smaller = OTHER_UNIT * sizes.max() < abs(step["shift"]) > step["scale"] / 2
    if larger or smaller:
        return f"is in another unit: its mean is {known.mean():.3g}, not {step['fill']:.3g}"
    return ""


def _vector(lists: Lists, step: Step) -> tuple[Features, str]:
    """As it is: scaling each coordinate would bend an embedding."""
    width = len(step["fill"]) if "fill" in step else max(lists.usual_length, 1)
    matrix, step["fill"] = filled(lists.vectors(width), step.get("fill"))
    return matrix, "" if len(lists.items) else "is empty"


def _categories(table: Table, column: int, step: Step, notes: list[str]) -> tuple[Features, str]:
    if step["role"] == "set":
        lists = Lists.of(table, column)
        items, rows = lists.items, lists.rows
    elif step["role"] == "tags":
        if "separator" not in step:
            step["separator"] = separator_in(table.cells[column])
        tags = Tags.of(table.cells[column], step["separator"])
        items, rows = without_point_zero(pc.utf8_lower(composed(tags.items))), tags.rows
    else:
        rows = np.flatnonzero(np.asarray(pc.not_equal(table.cells[column], "")))
        items = pc.utf8_lower(composed(table.cells[column].take(rows)))
        items = without_point_zero(items) if step["role"] == "code" else items
    spellings = items.unique()
    if "categories" not in step:
        shortest_last = sorted(spellings.tolist(), key=lambda text: (len(text), text))[::-1]
        step["categories"] = sorted({loosely(text): text for text in shortest_last}.values())
    exact = {category: i for i, category in enumerate(step["categories"])}
    loose = {loosely(category): i for category, i in exact.items()}
    found = [exact.get(text, loose.get(loosely(text), -1)) for text in spellings.tolist()]
    index = np.array(found, int)[positions(items, spellings)]
    seen, shape = index >= 0, (len(table), len(step["categories"]))
    matrix = sp.csr_array((np.ones(seen.sum(), np.float32), (rows[seen], index[seen])), shape)
    matrix.data[:] = 1
    if seen.all():
        return matrix, "" if len(items) else "is empty"
    example = _first(items, ~seen)
    notes.append(
        f"In '{step['name']}' the model has not seen {counted((~seen).sum(), 'value')}, such as "
        f"'{example}', and takes them as missing."
    )
    return (
        matrix,
        "" if seen.any() else f"{ONLY_UNSEEN}, such as '{example}'",
    )


def _first(items: pa.Array, among: np.ndarray) -> str:
    return items[int(among.argmax())].as_py()[:60]


def filled(matrix: Any, fill: list[float] | None) -> tuple[Features, list[float]]:
    """Replaces NaN in place, by `fill` or else by the columns' means, which it also returns."""
    dense = isinstance(matrix, np.ndarray)
    values = matrix if dense else matrix.data
    missing = np.isnan(values)
    columns = missing.nonzero()[1] if dense else matrix.indices[missing]
    values[missing] = 0
    present = matrix.shape[0] - np.bincount(columns, minlength=matrix.shape[1])
    fill = fill or (matrix.sum(0, np.float64) / np.maximum(present, 1)).tolist()
    values[missing] = np.array(fill)[columns]
    return compact(matrix), fill


def by_degree(adjacency: sp.csr_array, notes: list[str]) -> tuple[Features, list[str]]:
    """The features, and their names, of a graph that came without any."""
    notes.append("There are no features, so each node is described by its degree.")
    return structural_features(adjacency), STRUCTURAL_COLUMNS


def check_width(name: str, width: int) -> None:
    """Raises past the limit."""
    if width > MOST_FEATURES:
        raise GspTuneError(
            f"{name} gives over {MOST_FEATURES:,} features, which is the limit. Drop rare ones."
        )
