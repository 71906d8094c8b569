"""BM25 (Robertson and Zaragoza 2009) that also matches inflected and misspelled words."""

import bisect
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel, Prefix
from scipy import sparse

from spellvec.core.arrays import Floats, Ints
from spellvec.search.lexicon import Lexicon
from spellvec.search.number_forms import is_number
from spellvec.search.terms import MAX_CODE_TOKENS, TextTerms, reduce_segments
from spellvec.text.sparse_features import find_hash_indices, hash_strings

_K1 = 1.2
_B = 0.75
_MIN_PREFIX_LETTERS = 3
_MIN_PREFIX_FRACTION = 0.6
"""Two words match partly if their common prefix is more than this fraction of their letters."""
_MIN_LETTERS_FOR_TWO_EDITS = 6
_EDIT_LOG_PROBABILITY = -2.5
_CACHE_BYTES = 1 << 27

Postings = tuple[Ints, Floats]
"""Row indices, and a value for each."""


class InvertedIndex:
    """The rows of one shard that contain each word and each code."""

    def __init__(self, terms: TextTerms) -> None:
        """Transpose the word counts and codes of `terms`, and sort its words alphabetically."""
        words, vocabulary = terms.words.matrix, terms.vocabulary
        counts = terms.word_counts.astype(np.float32)
        order = sorted(range(len(vocabulary)), key=vocabulary.__getitem__)
        self.words = [vocabulary[column] for column in order]
        self.row_lengths = reduce_segments(np.add, counts, words.indptr)
        by_row = sparse.csr_array((counts, words.indices, words.indptr), words.shape)
        self._rows_by_word = by_row.T.tocsr()[order]
        self._rows_by_code, self._code_hashes = terms.codes.matrix.T.tocsr(), terms.codes.hashes

    def count_rows(self, word: str) -> int:
        """Return the number of rows that contain exactly `word`."""
        index, offsets = bisect.bisect_left(self.words, word), self._rows_by_word.indptr
        is_present = self.words[index : index + 1] == [word]
        return int(offsets[index + 1] - offsets[index]) if is_present else 0

    def count_word_forms(self, word: str) -> Floats:
        """Return the term frequency of `word` in each row, as (rows,).

        A word with a long common prefix counts as a fraction of an occurrence: `infected` for
        `infection`. This replaces a stemmer in any language that inflects by suffixes.
        """
        if len(word) < _MIN_PREFIX_LETTERS or is_number(word):
            start = bisect.bisect_left(self.words, word)
            indices = slice(start, bisect.bisect_right(self.words, word, start))
        else:
            length = max(_MIN_PREFIX_LETTERS + (len(word) > 4), (len(word) + 1) // 2)
            indices = self._find_prefix_range(word[:length])
        fractions = [
            2 * Prefix.similarity(word, form) / (len(word) + len(form)) - _MIN_PREFIX_FRACTION
            for form in self.words[indices]
        ]
        weights = np.maximum(fractions, 0) / (1 - _MIN_PREFIX_FRACTION)
        return _sum_postings(self._rows_by_word, indices, weights)

    def count_code(self, code: str) -> Floats:
        """Return 1 for each row that contains `code` and 0 for the others, as (rows,)."""
        index = int(find_hash_indices(self._code_hashes, hash_strings([code]))[0])
        indices = slice(max(index, 0), index + 1)
        return _sum_postings(self._rows_by_code, indices, np.ones(int(index >= 0)))

    def find_similar_words(self, word: str, prefix: str, max_edits: int) -> dict[str, int]:
        """Map each word that starts with `prefix` to its edit distance, if at most `max_edits`."""
        words = self.words[self._find_prefix_range(prefix)] if prefix else self.words
        matches = process.extract(
            word, words, scorer=OSA.distance, score_cutoff=max_edits, limit=None
        )
        return {match: int(edits) for match, edits, _ in matches if not is_number(match)}

    def _find_prefix_range(self, prefix: str) -> slice:
        """Return the slice of `words` that start with `prefix`."""
        start = bisect.bisect_left(self.words, prefix)
        return slice(start, bisect.bisect_left(self.words, prefix + chr(sys.maxunicode), start))


class Bm25Scorer:
    """A scorer of queries against all rows of a catalog, with an LRU cache of term scores."""

    def __init__(self, shards: Sequence[InvertedIndex], lexicon: Lexicon) -> None:
        """Compute the length normalization of the rows of `shards`, which are in row order."""
        self._shards, self._lexicon = shards, lexicon
        lengths = np.concatenate([shard.row_lengths for shard in shards])
        self._saturation = _K1 * (1 - _B + _B * lengths / lengths.mean())
        cache_size = min(_CACHE_BYTES // (12 * len(lengths)), 1 << 14)
        self._score_term = functools.lru_cache(cache_size)(self._compute_term_scores)

    def score_tokens(self, tokens: list[str]) -> Floats:
        """Return BM25 over the sum of the IDFs of the query `tokens`, in [0, 1), as (rows,)."""
        terms = [self._score_term(word, is_code=False) for word in dict.fromkeys(tokens)]
        codes = (self._score_term(code, is_code=True) for code in _list_possible_codes(tokens))
        terms += [(idf, postings) for idf, postings in codes if len(postings[0])]
        if not terms:
            return np.zeros(len(self._saturation), np.float32)
        rows, scores = map(np.concatenate, zip(*(postings for _, postings in terms), strict=True))
        total_idf = sum(idf for idf, _ in terms)
        return np.asarray(np.bincount(rows, scores, len(self._saturation)) / total_idf, np.float32)

    def _compute_term_scores(self, term: str, *, is_code: bool) -> tuple[float, Postings]:
        """Return the weighted IDF of the word or code `term`, and its rows with their BM25."""
        if is_code:
            counts = np.concatenate([shard.count_code(term) for shard in self._shards])
        else:
            term = self._correct_word(term)
            counts = np.concatenate([shard.count_word_forms(term) for shard in self._shards])
        rows = (counts > 0).nonzero()[0]
        counts = counts[rows]
        frequency = float(np.minimum(counts, 1).sum())
        idf = math.log((len(self._saturation) + 1) / (frequency + 0.5))
        idf *= self._lexicon.get_content_weight(term)
        return idf, (rows, (idf * counts / (counts + self._saturation[rows])).astype(np.float32))

    def _correct_word(self, word: str) -> str:
        """Return the likeliest catalog word within two edits of `word`, or else `word` itself.

        A word of the catalog, a common word of the model, a number and a short word are kept.
        """
        is_exempt = len(word) < _MIN_PREFIX_LETTERS or is_number(word)
        if is_exempt or word in self._lexicon.common or self._count_rows(word):
            return word
        max_edits = 1 + (len(word) >= _MIN_LETTERS_FOR_TWO_EDITS)
        edits: dict[str, int] = {}
        # The first letter is rarely wrong, and narrows the search.
        for prefix in (word[0], ""):
            for shard in self._shards:
                edits |= shard.find_similar_words(word, prefix, max_edits)
            if edits:
                break

        def compute_log_probability(candidate: str) -> float:
            """Score `candidate` by its edits, its document frequency and the letters it keeps."""
            prior = math.log(self._count_rows(candidate)) / 2
            overlap = 3 * Indel.normalized_similarity(word, candidate)
            return _EDIT_LOG_PROBABILITY * edits[candidate] + prior + overlap

        return max(sorted(edits), key=compute_log_probability, default=word)

    def _count_rows(self, word: str) -> int:
        """Return the number of rows of all shards that contain exactly `word`."""
        return sum(shard.count_rows(word) for shard in self._shards)


def _sum_postings(postings: sparse.csr_array, terms: slice, weights: npt.NDArray[Any]) -> Floats:
    """Return `weights @ postings[terms]` as a dense (rows,) array, for (terms, rows) `postings`."""
    offsets = postings.indptr[terms.start : terms.stop + 1]
    entries = slice(offsets[0], offsets[-1])
    values = postings.data[entries] * weights.repeat(offsets[1:] - offsets[:-1])
    return np.bincount(postings.indices[entries], values, postings.shape[1]).astype(np.float32)


def _list_possible_codes(tokens: list[str]) -> list[str]:
    """Return the distinct concatenations of 2 to 4 adjacent `tokens` that include a number."""
    codes = (
        "".join(tokens[start : start + length])
        for index, token in enumerate(tokens)
        if is_number(token)
        for length in range(2, MAX_CODE_TOKENS + 1)
        for start in range(max(index - length + 1, 0), min(index, len(tokens) - length) + 1)
    )
    return list(dict.fromkeys(codes))
