"""Approximate retrieval of the rows of a large shard that are worth scoring exactly."""

import itertools

import faiss
import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_array, hstack

from spellvec.core.arrays import Floats, Ints, compute_offsets, iter_slices
from spellvec.core.system import map_parallel
from spellvec.search.scoring import IndexShard, ShardScorer

_SPELLING_CANDIDATE_COUNT = 100
_SEMANTIC_CANDIDATE_COUNT = 100
_SIMILAR_WORD_COUNT = 8
_MIN_WORD_COSINE = 0.25
_MAX_POSTINGS_PER_WORD = 10_000
_MAX_POSTINGS_PER_QUERY = 40_000
_SIGNATURE_BITS = 256
_QUERY_BATCH_SIZE = 64


class CandidateFinder:
    """A first-stage retriever: inverted indexes for spelling, and SimHash for embeddings."""

    def __init__(self, shard: IndexShard) -> None:
        """Build the inverted indexes of `shard`, and the SimHash signatures of its embeddings."""
        self._word_ngrams = shard.spelling.ngrams
        self._words_by_ngram = self._word_ngrams.T.tocsr()
        terms = hstack([shard.spelling.words, shard.terms.codes.matrix], format="csr")
        self._rows_by_term = terms.T.tocsr()
        dim = len(shard.center)
        noise = np.random.default_rng(0).normal(size=(max(dim, _SIGNATURE_BITS), _SIGNATURE_BITS))
        self._projection = np.linalg.qr(noise)[0][:dim].astype(np.float32)
        batches = (shard.vectors[rows] - shard.center for rows in iter_slices(len(shard)))
        self._signatures = np.concatenate(list(map(self._compute_signatures, batches)))

    def find_candidates(self, scorer: ShardScorer, topn: int) -> list[Ints]:
        """Return, for each query of `scorer`, the sorted indices of the shard rows to be scored.

        They are the union of the approximate nearest rows by spelling and by embedding. Each source
        contributes up to 100 + 2 × `topn` rows.
        """
        semantic = self.find_semantic_candidates(scorer.queries.vectors[:], topn)
        lexical = self._find_spelling_candidates(scorer, _SPELLING_CANDIDATE_COUNT + 2 * topn)
        return list(map(np.union1d, lexical, semantic, strict=True))

    def find_semantic_candidates(self, vectors: Floats, topn: int) -> list[Ints]:
        """Return 100 + 2 × `topn` approximate nearest rows for each of the centered `vectors`."""
        signatures = self._compute_signatures(vectors)
        count = min(_SEMANTIC_CANDIDATE_COUNT + 2 * topn, len(self._signatures))

        def find_hamming_neighbors(batch: slice) -> Ints:
            """Return the rows nearest to each query in `batch` by the signatures' Hamming distance.

            The result is a (queries, count) array of shard row indices. Faiss runs on one thread.
            """
            # Batches already run in parallel. The limit is per thread, and a single batch runs on
            # the caller's thread, where torch may share the OpenMP runtime.
            thread_count = faiss.omp_get_max_threads()
            faiss.omp_set_num_threads(1)
            try:
                return np.asarray(faiss.knn_hamming(signatures[batch], self._signatures, count)[1])
            finally:
                faiss.omp_set_num_threads(thread_count)

        batches = list(iter_slices(len(signatures), _QUERY_BATCH_SIZE))
        return list(itertools.chain(*map_parallel(find_hamming_neighbors, batches)))

    def _compute_signatures(self, vectors: Floats) -> npt.NDArray[np.uint8]:
        """Return the 256-bit SimHash signatures of the (n, dim) `vectors`, packed as (n, 32) bytes.

        The bits are the signs of random projections, which need no training and are fast to scan.
        """
        return np.packbits(vectors @ self._projection > 0, axis=1)

    def _find_spelling_candidates(self, scorer: ShardScorer, count: int) -> list[Ints]:
        """Return, for each query of `scorer`, up to `count` shard rows that are spelled similarly.

        Each query word is expanded to the catalog words that are nearest by character n-grams.
        Those words and the query's codes are then looked up in the inverted index.
        """
        ngrams = scorer.word_ngrams
        neighbors = _search_inverted_index(
            ngrams, self._words_by_ngram, _MAX_POSTINGS_PER_WORD, _SIMILAR_WORD_COUNT
        )
        query_ids = np.arange(len(neighbors), dtype=np.int32).repeat(list(map(len, neighbors)))
        word_ids = np.concatenate([query_ids[:0], *neighbors])
        cosines = (ngrams[query_ids] * self._word_ngrams[word_ids]).sum(axis=1)
        is_close = cosines >= _MIN_WORD_COSINE
        shape = len(neighbors), self._word_ngrams.shape[0]
        similar = csr_array((cosines[is_close], (query_ids[is_close], word_ids[is_close])), shape)
        terms = hstack([scorer.queries.spelling.words @ similar, scorer.codes], format="csr")
        return _search_inverted_index(terms, self._rows_by_term, _MAX_POSTINGS_PER_QUERY, count)


def _prune_query_terms(queries: csr_array, postings: csr_array, max_postings: int) -> csr_array:
    """Drop the terms of each query whose posting lists are too long for their weight.

    Terms are kept in ascending order of list length / weight², until their lists total
    `max_postings` entries. The result has the shape of `queries`.

    Args:
        queries: (queries, terms), the term weights.
        postings: (terms, documents), the inverted index.
    """
    costs = postings.indptr[queries.indices + 1] - postings.indptr[queries.indices]
    sizes = np.diff(queries.indptr)
    order = np.lexsort((costs / np.square(queries.data), np.arange(len(sizes)).repeat(sizes)))
    cumulative_costs = compute_offsets(costs[order])
    previous_costs = cumulative_costs[:-1] - cumulative_costs[queries.indptr[:-1]].repeat(sizes)
    is_kept = previous_costs < max_postings
    offsets = compute_offsets(is_kept)[queries.indptr].astype(queries.indptr.dtype)
    order = order[is_kept]
    return csr_array((queries.data[order], queries.indices[order], offsets), queries.shape)


def _search_inverted_index(
    queries: csr_array, postings: csr_array, max_postings: int, count: int
) -> list[Ints]:
    """Return, for each query, the unordered indices of up to `count` top documents by dot product.

    Args:
        queries: (queries, terms), the term weights.
        postings: (terms, documents), the inverted index.
        max_postings: about how many index entries a query may read. The search is approximate.
    """

    def search_batch(batch: csr_array) -> list[Ints]:
        """Return each query's top `count` document indices in the product `batch @ postings`."""
        products = batch @ postings
        return [
            products.indices[start:stop][_find_largest(products.data[start:stop], count)]
            for start, stop in itertools.pairwise(products.indptr)
        ]

    pruned = _prune_query_terms(queries, postings, max_postings)
    batches = [pruned[rows] for rows in iter_slices(pruned.shape[0], _QUERY_BATCH_SIZE)]
    return list(itertools.chain(*map_parallel(search_batch, batches)))


def _find_largest(values: Floats, count: int) -> Ints:
    """Return the unordered indices of the `count` largest `values`, or of all if they are fewer."""
    return values.argpartition(-count)[-count:] if count < len(values) else np.arange(len(values))
