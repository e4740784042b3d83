"""A column of free text."""

import pyarrow as pa

from gsp_tune.data.readers.column_encoders.base import IS_EMPTY, ColumnEncoder, Step, Transformed
from gsp_tune.data.readers.column_profile import FEW_VALUES, ColumnProfile
from gsp_tune.data.readers.numbers import present
from gsp_tune.data.readers.tags import BRACKETS
from gsp_tune.data.readers.text import are_sentences, fit_vocabulary, tfidf
from gsp_tune.errors import GspTuneError


class TextEncoder(ColumnEncoder[pa.Array]):
    """TF-IDF: a feature for each word that recurs between rows. Beside a text model, none need."""

    declared_by = "text"
    is_multivalued = True
    is_tfidf = True

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        if column.declared:
            return "dataset.text"
        if column.holds_lists or column.tag_mark == BRACKETS or column.holds_numbers:
            return None
        if not column.has_few_texts:
            # This may look like tags, since prose has commas too. If it is a list of words, it
            # gets a feature for each all the same.
            return None if column.why_not_text else "free text, as TF-IDF"
        if column.tag_mark or column.n_texts <= FEW_VALUES:
            return None
        if are_sentences(column.header_words, column.written.unique()):
            return "sentences that repeat, as TF-IDF"
        return None

    def read(self, column: int) -> pa.Array:
        return present(self.context.table.cells[column])

    def fit(self, values: pa.Array) -> None:
        self.step |= fit_vocabulary(values.drop_null())
        if not self.step["words"] and not self.context.keys.text_model:
            raise GspTuneError(
                f"No word of '{self.name}' in {self.context.table.name} can be learned from: each "
                "is in just one row, or in nearly all. List the column in dataset.ignore, and not "
                "in dataset.text."
            )

    def transform(self, values: pa.Array) -> Transformed:
        features = tfidf(values.fill_null(""), self.step["words"], self.step["idf"])
        if values.null_count == len(values):
            return Transformed(features, IS_EMPTY)
        if features.nnz or self.context.fitting or self.context.model.recorded("text_model"):
            return Transformed(features)
        return Transformed(features, "has no word that the model knows")

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{word}" for word in self.step["words"]]

    @classmethod
    def example(cls, step: Step) -> str:
        return next(iter(step["words"]), "example")
