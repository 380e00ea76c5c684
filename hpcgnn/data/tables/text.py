"""Free text as the TF-IDF weights of its commonest words."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from hpcgnn.data.records import Array, Record
from hpcgnn.data.tables.table import normalised

MOST_WORDS = 5000

# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{_UNSPACED}]|[\w--[{_UNSPACED}]]+"
_BYTES_AT_ONCE = 16 << 20
_ROWS_SAMPLED = 1000


class TextEncoder(Record):
    """scikit-learn's `TfidfVectorizer(min_df=2, sublinear_tf=True)`, at polars' speed."""

    kind: Literal["text"] = "text"
    name: str
    words: tuple[str, ...]
    idf: Array

    @classmethod
    def fit(cls, text: pl.Series) -> Self:
        """Keep the words that most cells hold. Those of a single cell could teach nothing."""
        counts = (
            pl.concat(
                words.list.unique().explode().drop_nulls().value_counts(name="cells")
                for words in _words(text)
            )
            .group_by("word")
            .agg(pl.sum("cells"))
            .filter(pl.col("cells") > 1)
            .top_k(MOST_WORDS, by=["cells", "word"], reverse=[False, True])
            .sort("word")
        )
        idf = np.log((1 + len(text)) / (1 + counts["cells"].to_numpy())) + 1
        return cls(name=text.name, words=tuple(counts["word"]), idf=idf.astype(np.float32))

    def transform(self, text: pl.Series) -> sp.csr_array:
        return sp.vstack([self._weights(words) for words in _words(text)], format="csr")

    def _weights(self, words: pl.Series) -> sp.csr_array:
        vocabulary = pl.Enum(self.words)
        found = (
            words.to_frame()
            .with_row_index()
            .explode("word")
            .with_columns(pl.col("word").cast(vocabulary, strict=False).to_physical())
            .drop_nulls()
            .cast(pl.Int32)
        )
        places = found["index"].to_numpy(), found["word"].to_numpy()
        shape = len(words), len(self.words)
        matrix = sp.csr_array((np.ones(len(found), np.float32), places), shape=shape)
        weights = (1 + np.log(matrix.data, dtype=np.float64)) * self.idf[matrix.indices]
        rows = np.repeat(np.arange(len(words)), np.diff(matrix.indptr))
        matrix.data[:] = weights / np.sqrt(np.bincount(rows, weights**2))[rows]
        return matrix


def usual_words(text: pl.Series) -> float:
    """The mean number of words in a cell. A key such as `a1-b2-c3` or an address counts as one."""
    cells = text.drop_nulls()
    sample = cells.gather_every(len(cells) // _ROWS_SAMPLED + 1)
    counts = sample.str.count_matches(rf"[{_UNSPACED}]|[^\s,;|{_UNSPACED}]+")
    return float(counts.sum()) / max(len(sample), 1)


def _words(text: pl.Series) -> Iterator[pl.Series]:
    """Each cell's list of words, a few cells at a time: words take far more room than text."""
    size = int(text.str.len_bytes().cast(pl.Int64).sum())
    rows = len(text) // (size // _BYTES_AT_ONCE + 1) + 1
    words = pl.col("word").str.to_lowercase().str.extract_all(_WORD)
    for cells in text.fill_null("").to_frame("word").iter_slices(rows):
        cells = normalised(cells.to_series(), "NFKC").to_frame()
        yield cells.lazy().select(words).collect(engine="streaming").to_series()
