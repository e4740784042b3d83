"""Embeds each distinct text once, and keeps its vector in the workspace under the text's hash."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from gsp_tune.data.language.model import LanguageModel
from gsp_tune.storage import Bundle, digest
from gsp_tune.workspace import Workspace

# A chunk takes a core some 20 seconds. Each is saved at once, so an interrupted run loses little.
CHARACTERS_PER_CHUNK = 200_000
# A text costs as if it had at least and at most so many characters, since a model cuts it short.
LEAST_COST, MOST_COST = 20, 1000
Chunks = Sequence[list[str]]
Embedder = Callable[[LanguageModel, Chunks], Iterable[np.ndarray]]
"""Gives the vectors of each chunk of texts, in their order."""


def embedded_here(model: LanguageModel, chunks: Chunks) -> Iterator[np.ndarray]:
    """An `Embedder` that works in this process, with a progress bar if that takes a while."""
    total = sum(map(len, chunks))
    with tqdm(total=total, desc="Embedding texts", unit="", disable=len(chunks) < 2) as bar:
        for chunk in chunks:
            yield model.embed(chunk)
            bar.update(len(chunk))


def cached_vectors(
    model: LanguageModel, texts: np.ndarray, embedder: Embedder = embedded_here
) -> np.ndarray:
    """Returns texts × width, for an array of strings. Only new texts reach the `embedder`."""
    place_of_text, distinct = pd.factorize(texts)
    hashes = hashes_of(distinct)
    folder = Workspace.from_environment().embedded_texts(model.revision)
    wanted, is_missing = pd.Index(hashes), np.ones(len(distinct), bool)
    found: list[tuple[np.ndarray, np.ndarray]] = []
    for path in folder.glob("[!.]*"):
        if chunk := Bundle.cached(path, "texts"):
            places = wanted.get_indexer(chunk.arrays["hashes"])
            found.append((places[places >= 0], chunk.arrays["vectors"][places >= 0]))
            is_missing[found[-1][0]] = False

    groups = _in_chunks(np.flatnonzero(is_missing), distinct)
    embedded = embedder(model, [distinct[places].tolist() for places in groups]) if groups else ()
    for places, vectors in zip(groups, embedded, strict=True):
        found.append((places, vectors))
        chunk = Bundle("texts", {"hashes": hashes[places], "vectors": vectors}, {})
        with suppress(OSError):  # A model also predicts where nothing can be written.
            chunk.write(folder / f"{digest(hashes[places])}.safetensors")

    by_text = np.empty((len(distinct), found[0][1].shape[1]), np.float16)
    while found:
        places, vectors = found.pop()
        by_text[places] = vectors
    return by_text[place_of_text]


def hashes_of(texts: np.ndarray) -> np.ndarray:
    """Returns 64 bits for each text, which are the same in every process."""
    return pd.util.hash_array(texts, categorize=False)


def _in_chunks(places: np.ndarray, texts: np.ndarray) -> list[np.ndarray]:
    """Texts of like length go together, so that little of a batch is padding."""
    lengths = np.array([len(text) for text in texts[places]], int)
    order = np.argsort(lengths, kind="stable")
    chunk_of_text = np.cumsum(lengths[order].clip(LEAST_COST, MOST_COST)) // CHARACTERS_PER_CHUNK
    return (
        np.split(places[order], np.flatnonzero(np.diff(chunk_of_text)) + 1) if len(places) else []
    )
