"""Free text as TF-IDF, and telling it from names and identifiers. No label is read."""

import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gsp_tune.data.readers.tables import matches, sampled

MOST_WORDS = 10_000
# A word in this share of the rows says nothing of any.
EVERYWHERE = 0.9
ROWS_JUDGED, ROWS_LEARNED_FROM, ROWS_AT_ONCE = 2000, 50_000, 50_000
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
_ADDRESS = r"(?i)^(\S+@\S+|([a-z]+://|www\.)\S+)$"
_CAPITALISED = r"\p{Lu}[\pL\pM.'’-]*"
_NAME = rf"^{_CAPITALISED}(,? ((van|von|de[nr]?|d[aiu]|la|bin|al) )*{_CAPITALISED}){{0,2}}$"
_NAME_HEADER = re.compile(r"(full|first|last|sur|user|nick)?name|author|address|street")
_TEXT_HEADER = re.compile(r"title|text|description|tags|keywords|topics?")
MOST_WORDS_IN_A_NAME = 4
ADDRESSES, NAMES = "e-mail or web addresses", "names"


def words_of(text: str) -> list[str]:
    """The runs of two or more letters and digits that are not numbers. In a script without spaces,
    each pair of neighbouring characters is a word.

    >>> words_of("A café, 2 B2B-Cafés in 2024: 图神经网络")
    ['café', 'b2b', 'cafés', 'in', '图神', '神经', '经网', '网络']
    """
    words = []
    for run, word in _runs().findall(unicodedata.normalize("NFKC", text).casefold()):
        if run:
            words += [run[i : i + 2] for i in range(max(1, len(run) - 1))]
        elif not word.isdecimal():
            words.append(word)
    return words


@cache
def _runs() -> re.Pattern[str]:
    # To `\w` the vowel signs of Indic scripts are no letters.
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}](?:[^\W{_UNSPACED}]|[{marks}])+)")


def why_not_text(header: list[str], filled: pa.Array) -> str:
    """What the cells are if they are not text, such as names; empty if they are text.

    `header` is the words of the column's header.
    """
    cells, last = sampled(filled, ROWS_JUDGED), "".join(header[-1:])
    if matches(cells, _ADDRESS).mean() > 0.5:
        return ADDRESSES
    counts, words = _counts(cells)
    # Parts of identifiers recur by chance, and have digits.
    counts = counts[:, np.flatnonzero([not re.search(r"\d", word) for word in words])]
    length = counts.sum() / len(cells)
    by_header = _NAME_HEADER.fullmatch(last) and length <= MOST_WORDS_IN_A_NAME
    if by_header or (matches(cells, _NAME).mean() > 0.5 and not _TEXT_HEADER.fullmatch(last)):
        return NAMES
    has_a_word = counts[:, _informative_words(counts)].sum(axis=1) > 0
    return "" if length >= 1.5 and has_a_word.mean() >= 0.5 else "text whose words seldom recur"


def are_sentences(header: list[str], distinct: pa.Array) -> bool:
    """Whether a column's different values are longer than names, and share their words."""
    length = _counts(distinct)[0].sum() / len(distinct)
    return length > MOST_WORDS_IN_A_NAME + 1 and not why_not_text(header, distinct)


def fit_vocabulary(filled: pa.Array) -> dict[str, Any]:
    """The commonest `words` that recur, and the `idf` of each."""
    from sklearn.feature_extraction.text import TfidfTransformer

    counts, words = _counts(sampled(filled, ROWS_LEARNED_FROM))
    if not len(kept := _informative_words(counts)):
        return {"words": [], "idf": []}
    idf = TfidfTransformer().fit(counts[:, kept]).idf_
    return {"words": [words[i] for i in kept], "idf": idf.astype(float).round(5).tolist()}


def tfidf(cells: pa.Array, words: list[str], idf: list[float]) -> sp.csr_array:
    """rows × words: (1 + log count) · idf, in rows of length one or zero."""
    from sklearn.feature_extraction.text import TfidfTransformer

    if not words:
        return sp.csr_array((len(cells), 0), dtype=np.float32)
    weighting = TfidfTransformer(sublinear_tf=True)
    weighting.idf_ = np.array(idf, np.float32)
    chunks = (cells[start : start + ROWS_AT_ONCE] for start in range(0, len(cells), ROWS_AT_ONCE))
    blocks = [weighting.transform(_counts(chunk, words)[0]) for chunk in chunks]
    return sp.csr_array(sp.vstack(blocks))


def _counts(cells: pa.Array, words: list[str] | None = None) -> tuple[sp.csr_array, list[str]]:
    """rows × words of counts, and the words: the given ones, or else all that the cells have."""
    from sklearn.feature_extraction.text import CountVectorizer

    # Python looks at each distinct piece between spaces once, and not at every occurrence.
    pieces = pc.ascii_split_whitespace(cells)
    coded = pieces.flatten().dictionary_encode()
    distinct = coded.dictionary.tolist()
    if words is None and not any(map(words_of, distinct)):
        return sp.csr_array((len(cells), 0), dtype=np.float32), []
    counter = CountVectorizer(analyzer=words_of, vocabulary=words, dtype=np.float32)
    in_piece = sp.csr_array(counter.fit_transform(distinct))
    parts = (np.ones(len(coded), np.float32), coded.indices.to_numpy(), pieces.offsets.to_numpy())
    in_row = sp.csr_array(parts, shape=(len(cells), len(distinct)))
    return in_row @ in_piece, words or counter.get_feature_names_out().tolist()


def _informative_words(counts: sp.csr_array) -> np.ndarray:
    """The commonest words that are in several rows, but not in nearly all."""
    rows = np.bincount(counts.indices, minlength=counts.shape[1])
    recurring = np.flatnonzero((rows > 1) & (rows < EVERYWHERE * counts.shape[0]))
    return np.sort(recurring[np.argsort(-rows[recurring], kind="stable")[:MOST_WORDS]])
