"""The logits of a text's sparse features, with each word's part computed once and cached.

The result equals the product of the features of `NgramVectorizer.fit` and the weights. It builds
no SciPy matrix for a short text, because that alone would take longer than the prediction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import Floats, Ints, concatenate_ranges, get_segment_ids, sum_bags
from spellvec.finetuning.ngrams.ngram_features import (
    PAIRS_WEIGHT,
    NgramVectorizer,
    compute_ngram_keys,
    compute_pair_keys,
)
from spellvec.models.character.word_cache import WordCache
from spellvec.text.sparse_features import TokenizedTexts, find_hash_indices

_MIN_SCIPY_TERMS = 200
_TINY = 1e-30


class _Terms(NamedTuple):
    """A sparse matrix of sublinear term frequencies in coordinate form, sorted by row."""

    rows: Ints
    columns: Ints
    frequencies: Floats


class NgramScorer:
    """Applies (features, labels) `weights` to tokenized texts. It is thread-safe."""

    def __init__(self, vectorizer: NgramVectorizer, weights: sparse.csr_array) -> None:
        self._vectorizer, self._weights = vectorizer, weights
        self._record_type = np.dtype([
            ("logits", np.float32, (weights.shape[1],)),
            ("squared_norm", np.float32),
            ("known_squared_norm", np.float32),
            ("key", np.uint32),
        ])  # fmt: skip
        self._cache = WordCache((), self._record_type)

    def score(
        self,
        tokens: TokenizedTexts,
        replace_words: Callable[[list[str]], list[str]],
        get_frequent_words: Callable[[], list[str]],
    ) -> tuple[Floats, Floats]:
        """Return (texts, labels) logits, and the fraction of each squared norm in known n-grams.

        Args:
            replace_words: maps each word to the word whose features it gets, whatever its context.
            get_frequent_words: returns the words to prefetch; see `WordCache.fetch`.
        """
        records = self._cache.fetch(
            tokens.words, lambda words: self._score_words(replace_words(words)), get_frequent_words
        )
        vectorizer, count = self._vectorizer, len(tokens.offsets) - 1
        text_ids = get_segment_ids(tokens.offsets)
        rows, word_ids, frequencies = _count_terms(text_ids, tokens.token_ids)
        squares = frequencies * frequencies
        norms = np.bincount(rows, squares * records["squared_norm"][word_ids], count) + _TINY
        known_norms = np.bincount(rows, squares * records["known_squared_norm"][word_ids], count)
        frequencies /= np.sqrt(norms)[rows]
        offsets = rows.searchsorted(np.arange(count + 1))
        logits = sum_bags(records["logits"], word_ids, frequencies, offsets)
        pair_ids = find_hash_indices(vectorizer.pairs, compute_pair_keys(tokens, records["key"]))
        pair_logits, pair_norms, _ = self._score_features(
            text_ids, pair_ids, len(vectorizer.ngrams), count
        )
        logits += pair_logits * (PAIRS_WEIGHT / np.sqrt(pair_norms + _TINY))[:, None]
        return logits, (known_norms / norms).astype(np.float32)

    def _score_words(self, words: list[str]) -> npt.NDArray[Any]:
        """Return the record of each of `words`, before the normalization of its text."""
        keys, offsets = compute_ngram_keys(words)
        ngram_ids = find_hash_indices(self._vectorizer.ngrams, keys)
        records = np.empty(len(words), self._record_type)
        scores = self._score_features(get_segment_ids(offsets), ngram_ids, 0, len(words))
        records["logits"], records["squared_norm"], records["known_squared_norm"] = scores
        records["key"] = keys[offsets[:-1]]
        return records

    def _score_features(
        self, row_ids: Ints, feature_ids: Ints, first_column: int, row_count: int
    ) -> tuple[Any, Any, Any]:
        """Return each row's logits, its squared TF-IDF norm, and that of its known features alone.

        Args:
            row_ids: the row of each occurrence of a feature.
            feature_ids: its column minus `first_column`, or -1 for an unknown feature.
        """
        idf, weights, is_known = self._vectorizer.idf, self._weights, feature_ids >= 0
        known_ids = feature_ids[is_known] + first_column
        rows, columns, values = _count_terms(row_ids[is_known], known_ids)
        values *= idf[columns]
        known_norms = np.bincount(rows, values * values, row_count)
        norms = known_norms + np.bincount(row_ids, ~is_known, row_count) * idf.item(-1) ** 2
        if len(values) >= _MIN_SCIPY_TERMS:
            offsets = rows.searchsorted(np.arange(row_count + 1))
            indices = (array.astype(weights.indices.dtype) for array in (columns, offsets))
            features = sparse.csr_array((values, *indices), (row_count, weights.shape[0]))
            return (features @ weights).toarray(), norms, known_norms
        starts, label_count = weights.indptr[columns], weights.shape[1]
        lengths = weights.indptr[columns + 1] - starts
        entries = concatenate_ranges(starts, lengths)
        cells = (rows * label_count).repeat(lengths) + weights.indices[entries]
        products = values.repeat(lengths) * weights.data[entries]
        logits = np.bincount(cells, products, row_count * label_count)
        return logits.reshape(row_count, label_count), norms, known_norms


def _count_terms(rows: Ints, columns: Ints) -> _Terms:
    """Merge repeated (row, column) pairs, and give each the frequency 1 + log(count)."""
    keys = rows << 32 | columns
    keys.sort()
    is_boundary = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_boundary[1:-1])
    boundaries = is_boundary.nonzero()[0]
    keys, counts = keys[boundaries[:-1]], boundaries[1:] - boundaries[:-1]
    return _Terms(keys >> 32, keys & 0xFFFFFFFF, np.log(counts, dtype=np.float32) + 1)
