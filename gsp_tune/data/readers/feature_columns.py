"""A table's feature columns as one matrix, and the recipe that repeats that on new data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.features import STRUCTURAL_COLUMNS, structural_features
from gsp_tune.data.graph import Features, compact
from gsp_tune.data.readers.column_encoders import encoder_class
from gsp_tune.data.readers.column_encoders.base import Context, Step
from gsp_tune.data.weight_unit import LEAST_FOR_UNITS
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import MOST_LISTED

MOST_FEATURES = 200_000
LEAST_ROWS_TO_JUDGE = LEAST_FOR_UNITS
"""In fewer rows a column may well be empty, or hold only new values, so that is only noted."""


@dataclass(frozen=True)
class Encoded:
    """The nodes' features, their names, and the recipe that made them."""

    features: Features | None
    """nodes × features, or None if there are no features."""
    names: list[str] | None
    recipe: dict[str, Any]
    """What a schema stores under `features`."""
    multivalued: dict[str, Features] = field(default_factory=dict)
    """For each column of text or lists, by its name, nodes × the features that it gave."""
    tfidf: np.ndarray | None = None
    """The indices of the features that are weighted by rarity already."""


def encode_columns(steps: list[Step], context: Context, *, can_ignore: bool = True) -> Encoded:
    """Encodes the columns of `context.table` that `steps` name, for files and requests alike.

    With `context.fitting`, a step holds only a name and a role, and its encoder adds what it
    learns. `can_ignore` is whether an error may offer `dataset.ignore`, which a request lacks.
    """
    table = context.table
    blocks: list[sp.csc_array] = []
    names: list[str] = []
    multivalued: dict[str, Features] = {}
    tfidf: list[int] = []
    problems: list[tuple[str, str]] = []
    for step in steps:
        encoder = encoder_class(step)(step, context)
        values = encoder.read(table.require(encoder.name, "The model needs it."))
        if context.fitting:
            encoder.fit(values)
        block, problem, problem_is_noted = encoder.transform(values)
        del values  # It may be large, and the next column need not share the memory with it.
        if encoder.is_tfidf:
            tfidf += range(len(names), len(names) + block.shape[1])
        if encoder.is_multivalued:
            multivalued[encoder.name] = block
        names += encoder.feature_names()
        check_width(table.name, len(names))
        blocks.append(sp.csc_array(block))
        if not problem or step.get("ignored"):
            continue
        if len(table) >= LEAST_ROWS_TO_JUDGE:
            problems.append((encoder.name, problem))
        elif not problem_is_noted:
            context.notes.append(f"'{encoder.name}' {problem}, and is taken as missing.")
    if problems:
        raise _cannot_use(table.name, problems[:MOST_LISTED], can_ignore)
    features = compact(sp.hstack(blocks, format="csc")) if blocks else None
    if blocks and not names:
        # Only a text model has a use for the columns. All that follows expects some feature.
        features, names = sp.csr_array((len(table), 1), dtype=np.float32), ["(no words)"]
    recipe = {"form": "columns", "columns": steps}
    return Encoded(features, names, recipe, multivalued, np.array(tfidf) if tfidf else None)


def _cannot_use(table: str, problems: list[tuple[str, str]], can_ignore: bool) -> GspTuneError:
    described = "; ".join(f"{name!r} {problem}" for name, problem in problems)
    remedy = "Give the columns as the model was fitted on them"
    if can_ignore:
        names = ", ".join(name for name, _ in problems)
        remedy += f", run a new sweep, or predict without them: dataset.ignore=[{names}]"
    else:
        remedy += "."
    return GspTuneError(f"The model cannot use {table}: {described}. {remedy}")


def by_degree(adjacency: sp.csr_array, notes: list[str]) -> tuple[Features, list[str]]:
    """The features, and their names, of a graph that came without any."""
    notes.append("There are no features, so each node is described by its degree.")
    return structural_features(adjacency), STRUCTURAL_COLUMNS


def check_width(name: str, n_features: int) -> None:
    """Raises if the table or file of that name gives more features than the limit."""
    if n_features > MOST_FEATURES:
        raise GspTuneError(
            f"{name} gives over {MOST_FEATURES:,} features, which is the limit. Drop rare ones."
        )
