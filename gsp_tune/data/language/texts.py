"""A text for each node, which is embedded only when its vectors are first needed."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gsp_tune.data.language.cache import Embedder, cached_vectors, embedded_here, hashes_of
from gsp_tune.data.language.model import LanguageModel
from gsp_tune.storage import digest, json_array


@dataclass(eq=False)
class Texts:
    """It has the `strings`, or the vectors that they were `embedded` as, or both."""

    model: LanguageModel
    strings: np.ndarray | None
    """A node without text has the empty one."""
    embedded: np.ndarray | None = None

    def vectors(self, embedder: Embedder = embedded_here) -> np.ndarray:
        """Returns nodes × width, in rows of length one, or of zeros for a node without text."""
        if self.embedded is None:
            assert self.strings is not None
            self.embedded = cached_vectors(self.model, self.strings, embedder)
            self.embedded[self.strings == ""] = 0
        return self.embedded

    @cached_property
    def fingerprint(self) -> str:
        """It goes by the strings if it has them, since vectors round differently elsewhere."""
        content = self.embedded if self.strings is None else hashes_of(self.strings)
        return digest(self.model.revision, content)

    def take(self, nodes: np.ndarray) -> Self:
        """Returns the texts of those nodes, in that order."""
        strings, embedded = (None if a is None else a[nodes] for a in (self.strings, self.embedded))
        return replace(self, strings=strings, embedded=embedded)

    def without_strings(self) -> Self:
        """Returns only the vectors, for a place that needs no more."""
        return replace(self, strings=None, embedded=self.vectors())

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that store it in a file."""
        arrays = {"model": json_array(asdict(self.model))}
        if self.strings is None:
            return arrays | {"embedded": self.vectors()}
        return arrays | {"strings": json_array(self.strings.tolist())}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The inverse of `arrays`."""
        model, strings = LanguageModel(**json.loads(arrays["model"].tobytes())), None
        if "strings" in arrays:
            strings = np.array(json.loads(arrays["strings"].tobytes()), object)
        return cls(model, strings, arrays.get("embedded"))
