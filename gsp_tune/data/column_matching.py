"""Which features two graphs share, and how one graph's are turned into the other's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.graph import Dataset, Features, compact, scale_rows

# An encoder that lacks more than this share of its input no longer sees what it learned from.
LEAST_SHARED = 0.5
NOT_A_WORD = -1


@dataclass(frozen=True, eq=False)
class Columns:
    """What a graph's features mean. Each is (a value in the user's unit − `shift`) / `scale`."""

    names: list[str] | None
    shifts: np.ndarray
    scales: np.ndarray
    text_of: np.ndarray
    """For a word, the number of its column of text, whose words have length one together."""
    usage: np.ndarray
    """The share of the nodes at which each feature is not zero."""
    means: np.ndarray

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Describes the features of a dataset."""
        x, names = data.graph.features, data.columns
        shifts, scales = np.zeros(x.shape[1]), np.ones(x.shape[1])
        text_of = np.full(x.shape[1], NOT_A_WORD)
        place = {name: index for index, name in enumerate(names or ())}
        steps = data.schema["features"].get("columns", ()) if data.schema else ()
        for number, step in enumerate(steps):
            if "words" in step:
                words = [place[f"{step['name']}:{word}"] for word in step["words"]]
                scales[words], text_of[words] = 1 / np.array(step["idf"]), number
            elif "scale" in step:
                column = place[step["name"]]
                shifts[column], scales[column] = step["shift"], step["scale"]
        usage, means = ((part.sum(axis=0) / x.shape[0]).astype(np.float32) for part in (x != 0, x))
        return cls(names, shifts, scales, text_of, usage, means)

    def arrays(self) -> dict[str, np.ndarray]:
        """All of it but its names."""
        return {name: value for name, value in vars(self).items() if name != "names"}

    def places_in(self, other: "Columns") -> np.ndarray:
        """For each feature, the place of the same one among the other's, or −1.

        Where either has no names, equally many features are taken to be the same, in their order.
        """
        if self.names is None or other.names is None:
            count = len(self.usage)
            return np.arange(count) if count == len(other.usage) else np.full(count, -1)
        place = {name.casefold(): index for index, name in enumerate(other.names)}
        return np.array([place.get(name.casefold(), -1) for name in self.names], int)


@dataclass(frozen=True, eq=False)
class Conversion:
    """Picks some of a graph's features, and expresses them as another graph has them."""

    columns: np.ndarray
    """For each feature that it gives, the one that it comes from, or −1."""
    factors: np.ndarray
    offsets: np.ndarray
    text_of: np.ndarray

    @classmethod
    def picking(cls, columns: np.ndarray) -> Self:
        """Keeps only those features, as they are."""
        ones = np.ones(len(columns), np.float32)
        return cls(columns, ones, 0 * ones, np.full(len(columns), NOT_A_WORD))

    @classmethod
    def between(cls, given: Columns, wanted: Columns, kept: np.ndarray) -> Self:
        """Turns the `given` features into the `kept` ones of those `wanted`.

        One that is absent counts as missing: it is zero if it mostly is, and otherwise its mean.
        """
        columns, scales = wanted.places_in(given)[kept], wanted.scales[kept]
        is_there = columns >= 0
        factors = np.where(is_there, given.scales[columns] / scales, 0)
        missing = np.where(wanted.usage > 0.5, wanted.means, 0)[kept]
        offsets = np.where(
            is_there, (given.shifts[columns] - wanted.shifts[kept]) / scales, missing
        )
        return cls(
            columns, factors.astype(np.float32), offsets.astype(np.float32), wanted.text_of[kept]
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self | None:
        """Reverses `vars`. It returns None where the arrays hold no conversion."""
        if "columns" not in arrays:
            return None
        return cls(*(arrays[name] for name in ("columns", "factors", "offsets", "text_of")))

    def __call__(self, x: Features) -> Features:
        """Maps nodes × the given features to nodes × those wanted."""
        (places,) = np.nonzero(self.columns >= 0)
        entries = (self.factors[places], (self.columns[places], places))
        x = x @ sp.csr_array(entries, shape=(x.shape[1], len(self.columns)))
        for text in np.unique(self.text_of[self.text_of != NOT_A_WORD]):
            is_word = (self.text_of == text).astype(np.float32)
            words, others = x @ sp.diags_array(is_word), x @ sp.diags_array(1 - is_word)
            x = others + scale_rows(words, np.sqrt((words * words).sum(axis=1)))
        if self.offsets.any():
            x = x + sp.csr_array(np.ones((x.shape[0], 1))) @ sp.csr_array(self.offsets[None])
        return compact(x)
