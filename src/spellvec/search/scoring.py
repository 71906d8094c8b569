"""The name score: a weighted mean of spelling, code and semantic similarity."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import (
    Floats,
    Ints,
    compute_inverse_norms,
    iter_slices,
    normalize_rows,
    quantize_preserving_norms,
)
from spellvec.search.bm25 import InvertedIndex
from spellvec.search.terms import (
    QUALIFIER_WEIGHT,
    TextTerms,
    compute_bloom_filters,
    reduce_segments,
)
from spellvec.text.sparse_features import Hashes
from spellvec.text.tfidf import compute_idf, scale_columns
from spellvec.text.token_indexer import Mask

_SEMANTIC_WEIGHT = 1.0
"""Relative to a weight of 1 for spelling, if the query has no rare code or name."""
_WORD_LENGTH_POWER = 0.25
_FULL_CODE_LENGTH = 8
_CONTRADICTION_FACTOR = 0.7
"""Applies if query and text each have a number, sign or currency that the other lacks."""
_OTHER_NAME_FACTOR = 0.85
"""Applies if a text has another long name in place of one that the query and the catalog have."""
_DECISIVE_CODE_EVIDENCE = 0.5
"""Above this, a code identifies the entity, and `_OTHER_NAME_FACTOR` does not apply."""
_CENTER_PRIOR_COUNT = 10
"""Zero vectors added to the mean, so that centering does not erase a small catalog's vectors."""
COSINE_BATCH_SIZE = 1 << 20
_COSINE_BLOCK_ROWS = 512
"""Few enough that their float32 copy stays in the CPU cache."""

FeatureKind = Literal["words", "ngrams", "codes"]


@dataclasses.dataclass(frozen=True)
class Int8TextVectors:
    """Text embeddings quantized to int8. Rows of `codes × scales` have unit norm, or are zero."""

    codes: npt.NDArray[np.int8]
    scales: Floats

    @classmethod
    def from_floats(cls, vectors: Floats) -> Self:
        """L2-normalize the (texts, dim) `vectors`, and quantize each row to int8."""
        codes, scales = quantize_preserving_norms(normalize_rows(vectors))
        return cls(codes, scales[:, 0])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Stack the rows of `parts`, in order. A single part is returned without a copy."""
        if len(parts) == 1:
            return parts[0]
        codes = np.concatenate([part.codes for part in parts])
        return cls(codes, np.concatenate([part.scales for part in parts]))

    def __len__(self) -> int:
        """Return the number of vectors."""
        return len(self.scales)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        """Return the dequantized float32 vectors of `rows`, as (rows, dim)."""
        return self.codes[rows] * self.scales[rows, None]

    def select(self, rows: slice | Ints) -> Self:
        """Return the vectors of `rows`, still quantized."""
        return type(self)(self.codes[rows], self.scales[rows])

    def compute_center(self) -> Floats:
        """Return the (dim,) mean of the nonzero vectors, shrunk toward zero if they are few.

        It is subtracted before cosines are computed, because it distinguishes no text from another.
        """
        total = np.einsum("i,ij", self.scales, self.codes, dtype=np.float64)
        return np.asarray(total / (np.count_nonzero(self.scales) + _CENTER_PRIOR_COUNT), np.float32)


@dataclasses.dataclass(frozen=True)
class CatalogStatistics:
    """The document frequencies and the mean embedding of a whole catalog, across its shards."""

    shard_terms: Sequence[TextTerms]
    center: Floats

    def count_documents(self, terms: TextTerms, kind: FeatureKind) -> Ints:
        """Return the number of catalog texts that contain each feature of `kind` in `terms`."""
        hashes, shards = getattr(terms, kind).hashes, self.shard_terms
        counts = (getattr(shard, kind).get_document_frequencies(hashes) for shard in shards)
        return np.asarray(functools.reduce(np.add, counts))

    def compute_idf(self, terms: TextTerms, kind: FeatureKind) -> Floats:
        """Return the catalog's inverse document frequency of each feature of `kind` in `terms`."""
        return compute_idf(self.count_documents(terms, kind), sum(map(len, self.shard_terms)))


@dataclasses.dataclass(frozen=True)
class SpellingVectors:
    """TF-IDF vectors of character n-grams, factored so that `words @ ngrams` is (texts, n-grams).

    Each row of the product has unit norm, or is zero. Each word is weighted by its own IDF: in
    plain TF-IDF of n-grams, a long frequent word would outweigh a short rare one.
    """

    words: sparse.csr_array
    """(texts, words)."""
    ngrams: sparse.csr_array
    """(words, n-grams), with unit rows."""

    @classmethod
    def from_terms(cls, terms: TextTerms, statistics: CatalogStatistics) -> Self:
        """Weight the words and n-grams of `terms` by catalog IDF, and L2-normalize each text."""
        counts = terms.ngrams.matrix
        ngrams = scale_columns(counts, statistics.compute_idf(terms, "ngrams"))
        _divide_rows(ngrams, _compute_row_norms(ngrams))
        idf = statistics.compute_idf(terms, "words")
        words = scale_columns(terms.words.matrix, idf * _sum_rows(counts) ** _WORD_LENGTH_POWER)
        norms = np.empty(len(terms), np.float32)
        for batch in iter_slices(len(terms)):
            rows = words if batch == slice(0, len(terms)) else words[batch]  # slicing is slow
            norms[batch] = _compute_row_norms(rows @ ngrams)
        _divide_rows(words, norms)
        return cls(words, ngrams)


@dataclasses.dataclass(frozen=True)
class QueryBatch:
    """A query batch, weighted so that spelling, code and semantic scores sum to at most 1."""

    terms: TextTerms
    spelling: SpellingVectors
    codes: sparse.csr_array
    """(queries, codes): the score that each code adds for a text that contains it."""
    vectors: Int8TextVectors
    """The query embeddings minus the catalog's center."""
    semantic_weights: Floats
    """(queries,): the weight of the embedding cosine in the score."""
    known_name_bits: Hashes
    """(queries,): a Bloom filter of the long names that the catalog has, which are no typos."""

    def get_min_penalty_factor(self, query_index: int) -> float:
        """Return the lowest factor that `penalize_contradictions` can apply for this query."""
        factor = _CONTRADICTION_FACTOR if self.terms.required_bits[query_index] else 1
        return factor * _OTHER_NAME_FACTOR if self.known_name_bits[query_index] else factor

    @classmethod
    def from_terms(
        cls, terms: TextTerms, vectors: Floats, statistics: CatalogStatistics, *, in_catalog: bool
    ) -> Self:
        """Compute each query's weights for spelling, codes and semantic similarity.

        The embedding gets less weight if the query has a rare code, a rare name or a qualifier.

        Args:
            terms: the queries' lexical features.
            vectors: (queries, dim), their embeddings.
            in_catalog: whether the queries are catalog texts. If so, each is excluded from the
                document frequencies of its codes and names.
        """
        code_counts = statistics.count_documents(terms, "codes") - in_catalog
        lengths = np.minimum(terms.code_lengths / _FULL_CODE_LENGTH, 1)
        # A long code with a low document frequency is strong evidence of a match.
        evidence = (lengths / np.sqrt(code_counts.clip(min=1))).astype(np.float32)
        codes = scale_columns(terms.codes.matrix, evidence * (code_counts > 0))
        word_counts = statistics.count_documents(terms, "words") - in_catalog
        name_evidence = terms.is_name * (word_counts > 0) / np.sqrt(word_counts.clip(min=1))
        names = scale_columns(terms.words.matrix, name_evidence)

        code_evidence = _compute_row_maxima(codes)
        max_evidence = np.maximum(code_evidence, _compute_row_maxima(names))
        semantic = _SEMANTIC_WEIGHT * vectors.any(axis=1) * (1 - max_evidence)
        # An embedding cannot down-weight a qualifier, so its weight falls as the qualifier grows.
        word_weights, query_lengths = terms.words.matrix, np.diff(terms.words.matrix.indptr)
        mean_discount = (query_lengths - _sum_rows(word_weights)) / query_lengths.clip(min=1)
        semantic *= np.maximum(1 - 2 * mean_discount, QUALIFIER_WEIGHT)
        # Codes that the catalog lacks lower every score: the entity is probably absent.
        all_evidence = terms.codes.matrix @ evidence
        total = 1 + semantic + all_evidence / (1 + all_evidence)
        _divide_rows(codes, total * (1 + _sum_rows(codes)))
        centered = center_queries(vectors, statistics.center)
        spelling = SpellingVectors.from_terms(terms, statistics)
        _divide_rows(spelling.words, total)
        name_bits = compute_bloom_filters(terms.words, terms.is_long_name & (word_counts > 0))
        name_bits[code_evidence > _DECISIVE_CODE_EVIDENCE] = 0
        semantic_weights = (semantic / total).astype(np.float32)
        return cls(terms, spelling, codes, centered, semantic_weights, name_bits)


class IndexShard:
    """Consecutive rows of a catalog, weighted by the catalog's statistics at construction."""

    def __init__(
        self, terms: TextTerms, vectors: Int8TextVectors, statistics: CatalogStatistics
    ) -> None:
        """Precompute the rows' TF-IDF vectors, and the norms of their centered embeddings."""
        self.terms, self.vectors, self.center = terms, vectors, statistics.center
        self.spelling = SpellingVectors.from_terms(terms, statistics)
        self.inverse_norms = np.empty(len(vectors), np.float32)
        """(rows,): 1 / norm of the centered embedding, or 0 for a text without an embedding."""
        for batch in iter_slices(len(vectors)):
            self.inverse_norms[batch] = compute_inverse_norms(vectors[batch] - self.center)
        self.inverse_norms *= vectors.scales > 0

    def __len__(self) -> int:
        """Return the number of rows in the shard."""
        return len(self.vectors)

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle, without the cached properties."""
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    @functools.cached_property
    def inverted_index(self) -> InvertedIndex:
        """The postings for BM25, which a catalog of short texts never needs."""
        return InvertedIndex(self.terms)

    def compute_cosines(
        self, queries: Int8TextVectors, weights: Floats | float, rows: slice | Ints
    ) -> Floats:
        """Return the weighted cosines of the centered embeddings, at least 0, as (rows, queries).

        Args:
            queries: the query embeddings minus the catalog's center.
            weights: a factor for each query, or one for all.
            rows: selects rows of the shard.
        """
        query_codes = queries.codes.astype(np.float32)
        codes = self.vectors.codes[rows]
        cosines = np.empty((len(codes), len(queries)), np.float32)
        for block in iter_slices(len(codes), _COSINE_BLOCK_ROWS):
            # These are sums of small integers, which BLAS computes exactly in any order.
            np.matmul(codes[block].astype(np.float32), query_codes.T, out=cosines[block])
        cosines *= self.vectors.scales[rows, None]
        cosines -= np.einsum("ij,j", query_codes, self.center)
        np.maximum(cosines, 0, out=cosines)
        cosines *= self.inverse_norms[rows, None]
        cosines *= queries.scales * weights
        return cosines

    def find_equivalents(self, sequence_hashes: Hashes, rows: slice | Ints) -> Mask:
        """Return a (queries, rows) mask of the pairs with equal, non-empty token sequences.

        `sequence_hashes` is the queries' `TextTerms.sequence_hashes`; `rows` selects shard rows.
        """
        is_equivalent: Mask = sequence_hashes[:, None] == self.terms.sequence_hashes[rows]
        is_equivalent[sequence_hashes == 0] = False
        return is_equivalent


class ShardScorer:
    """A scorer of a query batch against one shard. Rounding does not depend on the batch."""

    def __init__(self, queries: QueryBatch, shard: IndexShard) -> None:
        """Remap the n-gram and code features of `queries` to the feature columns of `shard`."""
        self.queries, self.shard = queries, shard
        self.word_ngrams = shard.terms.ngrams.align_columns(
            queries.spelling.ngrams, queries.terms.ngrams.hashes
        )
        self.codes = shard.terms.codes.align_columns(queries.codes, queries.terms.codes.hashes)
        self._ngrams = queries.spelling.words @ self.word_ngrams
        self._ngrams.sort_indices()

    def score_all_rows(self, query_slice: slice) -> Floats:
        """Score the queries in `query_slice` against every row of the shard, as (queries, rows).

        A score is the weighted sum of spelling, code and semantic similarity, or 1 if the token
        sequences are equal. The contradiction penalty is not applied.
        """
        shard = self.shard
        word_scores = shard.spelling.ngrams @ _to_dense_columns(self._ngrams, query_slice)
        scores: Floats = shard.spelling.words @ word_scores
        if self.codes.indptr[query_slice.start] < self.codes.indptr[query_slice.stop]:
            scores += shard.terms.codes.matrix @ _to_dense_columns(self.codes, query_slice)
        for rows in iter_slices(len(shard), COSINE_BATCH_SIZE // scores.shape[1] + 1):
            scores[rows] += self._compute_semantic_scores(query_slice, rows)
        scores = np.ascontiguousarray(scores.T)
        hashes = self.queries.terms.sequence_hashes[query_slice]
        scores[shard.find_equivalents(hashes, slice(None))] = 1
        return scores

    def score_rows(self, query_index: int, rows: Ints) -> Floats:
        """Score the query at `query_index` against the selected shard `rows`, as (rows,).

        The scores equal those of `score_all_rows`: a weighted sum of spelling, code and semantic
        similarity, without the contradiction penalty.
        """
        shard = self.shard
        words = shard.spelling.words[rows]
        query_ngrams = _to_dense_row(self._ngrams, query_index)
        word_scores = shard.spelling.ngrams[words.indices] @ query_ngrams
        segment_ids = np.arange(len(rows)).repeat(np.diff(words.indptr))
        scores = np.bincount(segment_ids, words.data * word_scores, len(rows)).astype(np.float32)
        if self.codes.indptr[query_index] < self.codes.indptr[query_index + 1]:
            scores += shard.terms.codes.matrix[rows] @ _to_dense_row(self.codes, query_index)
        scores += self._compute_semantic_scores(slice(query_index, query_index + 1), rows)[:, 0]
        hashes = self.queries.terms.sequence_hashes[query_index : query_index + 1]
        scores[shard.find_equivalents(hashes, rows)[0]] = 1
        return scores

    def penalize_contradictions(self, query_index: int, rows: Ints, scores: Floats) -> Floats:
        """Return the `scores` of the shard `rows`, reduced for rows that contradict the query.

        A score is multiplied by 0.7 if the row and the query at `query_index` each have a number,
        sign or currency that the other lacks, and by 0.85 if each has such a long name, and the
        query's is in the catalog, unless the query has a rare code.
        """
        query_terms, terms = self.queries.terms, self.shard.terms
        lacks_query_value = query_terms.required_bits[query_index] & ~terms.provided_bits[rows]
        has_other_value = terms.required_bits[rows] & ~query_terms.provided_bits[query_index]
        contradicts = np.logical_and(lacks_query_value, has_other_value)
        scores = np.where(contradicts, scores * _CONTRADICTION_FACTOR, scores)
        name_bits = terms.name_bits[rows]
        lacks_query_name = self.queries.known_name_bits[query_index] & ~name_bits
        has_other_name = name_bits & ~query_terms.name_bits[query_index]
        is_other_entity = np.logical_and(lacks_query_name, has_other_name)
        return np.where(is_other_entity, scores * _OTHER_NAME_FACTOR, scores)

    def _compute_semantic_scores(self, query_slice: slice, rows: slice | Ints) -> Floats:
        """Return the semantic term of the score of the selected rows and queries, (rows, queries).

        It is the cosine of their mean-centered embeddings, clipped below at 0, times the query's
        semantic weight.
        """
        queries = self.queries
        weights = queries.semantic_weights[query_slice]
        return self.shard.compute_cosines(queries.vectors.select(query_slice), weights, rows)


def center_queries(vectors: Floats, center: Floats) -> Int8TextVectors:
    """L2-normalize the (queries, dim) `vectors`, subtract the catalog's `center`, and quantize."""
    return Int8TextVectors.from_floats(normalize_rows(vectors) - center)


def _to_dense_row(matrix: sparse.csr_array, row: int) -> Floats:
    """Return `matrix[row]` as a dense 1-D array, without building sparse intermediates."""
    dense = np.zeros(matrix.shape[1], np.float32)
    entries = slice(*matrix.indptr[row : row + 2])
    dense[matrix.indices[entries]] = matrix.data[entries]
    return dense


def _to_dense_columns(matrix: sparse.csr_array, rows: slice) -> Floats:
    """Return `matrix[rows].T` as a dense array, without building sparse intermediates."""
    offsets = matrix.indptr[rows.start : rows.stop + 1]
    dense = np.zeros((matrix.shape[1], len(offsets) - 1), np.float32)
    entries = slice(offsets[0], offsets[-1])
    columns = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    dense[matrix.indices[entries], columns] = matrix.data[entries]
    return dense


def _divide_rows(matrix: sparse.csr_array, divisors: Floats) -> None:
    """Divide row i of `matrix` in place by `divisors[i]`, which may be 0 only for an empty row."""
    matrix.data /= divisors.repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def _sum_rows(matrix: sparse.csr_array) -> Floats:
    """Return the sum of each row of `matrix`."""
    return reduce_segments(np.add, matrix.data, matrix.indptr)


def _compute_row_norms(matrix: sparse.csr_array) -> Floats:
    """Return the L2 norm of each row of `matrix`."""
    return np.sqrt(reduce_segments(np.add, np.square(matrix.data), matrix.indptr))


def _compute_row_maxima(matrix: sparse.csr_array) -> Floats:
    """Return the largest stored value of each row of `matrix`; 0 for an empty row."""
    return reduce_segments(np.maximum, matrix.data, matrix.indptr)
