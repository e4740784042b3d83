"""Which columns a text model reads, and the one text that they make for each node."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.data.language.model import (
    FOR_ENGLISH,
    FOR_OTHER_LANGUAGES,
    LanguageModel,
    is_meant_as_folder,
)
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.numbers import present
from gsp_tune.data.readers.tables import Table, matches, sampled
from gsp_tune.data.readers.text import ADDRESSES, ROWS_JUDGED
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import listed

# With fewer characters than this, two texts on one topic seldom share a word.
SHORT = 200
# The usual models read about this many characters of a text, and no more.
LONG = 1000
SUGGESTION = (
    f"dataset.text_model={FOR_ENGLISH} (for other languages than English, {FOR_OTHER_LANGUAGES})"
)
NO_TEXT = "dataset.text_model has no column of text to read. List one in dataset.text."


def language_model_for(keys: DatasetKeys, model: ForModel) -> LanguageModel | None:
    """The one that `dataset.text_model` names; or if there is a fitted model, the one it used."""
    if not model.exists:
        return LanguageModel.named(keys.text_model) if keys.text_model else None
    if not (used := LanguageModel.of_schema(model.schema)):
        if keys.text_model:
            raise GspTuneError("The model was fitted without a text model. Remove that key.")
        return None
    named = keys.text_model or used.name
    if named == used.name or (not is_meant_as_folder(named) and used.is_called(named)):
        return used
    if (other := LanguageModel.named(named)).revision != used.revision:
        raise GspTuneError(
            f"The model was fitted with the text model {used}, and cannot use {other}. Remove "
            "dataset.text_model, or run a new sweep."
        )
    return other


def has_words(column: ColumnProfile) -> bool:
    """Whether a column that TF-IDF cannot use, such as one of names, is made of words."""
    if not column.header or not len(column.filled) or column.holds_numbers:
        return False
    cells = sampled(column.filled, ROWS_JUDGED)
    are_words = matches(cells, r"\pL{2}") & ~matches(cells, r"^\S*\d\S*$")
    return column.why_not_text != ADDRESSES and are_words.mean() > 0.5


def record_of(
    table: Table, headers: list[str], model: LanguageModel, notes: list[str]
) -> dict[str, Any]:
    """What a schema records of the model, and of the columns that it reads in their order."""
    if not headers:
        raise GspTuneError(NO_TEXT)
    # A model reads only the start of a long text, so a title goes before its abstract.
    headers = sorted(headers, key=lambda header: _usual_length(table, header))
    note = f"The text model {model} embeds {listed(headers)}."
    if sum(_usual_length(table, header) for header in headers) > LONG:
        note += " It reads only the start of so long a text, and TF-IDF reads all of it."
    notes.append(note)
    return asdict(model) | {"columns": headers}


def joined(table: Table, headers: list[str]) -> np.ndarray:
    """Each row's cells in those columns, as one string."""
    cells = (present(table.cells[table.require(name)]).fill_null("").tolist() for name in headers)
    return np.array([". ".join(filter(None, row)) for row in zip(*cells, strict=True)], object)


def advice_on(table: Table, headers: list[str]) -> str:
    """Suggests a text model if those columns of text are short. It is empty otherwise."""
    if not headers or sum(_usual_length(table, header) for header in headers) > SHORT:
        return ""
    return (
        f"The text in {listed(headers)} is short, and a language model often does far better on "
        f"such text. To try one, add {SUGGESTION}."
    )


def _usual_length(table: Table, header: str) -> float:
    return pc.mean(pc.utf8_length(present(table.cells[table.require(header)]))).as_py() or 0
