"""Blocking: find the pairs of texts that share rare keys, in time close to linear.

A text's keys are its tokens, the pairs of its rarest tokens, and its character n-grams. Each text
reads a bounded number of postings, from its rarest keys. In a large collection no single name or
postcode is rare, but a pair of them is.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import (
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    decode_code_points,
    iter_slices,
)
from spellvec.core.system import map_parallel
from spellvec.search.tokenization import TOKENIZER

Hashes = npt.NDArray[np.uint64]
KeyBatches = Iterator[tuple[Ints, Hashes]]
"""Batches of keys: the row of each key, and its hash."""

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_PAIRED_TOKEN_COUNT = 8
_TOTAL_POSTINGS = 6_000_000
_MIN_POSTINGS = 60
"""Each query reads its fraction of `_TOTAL_POSTINGS` for each kind of key, and at least this."""
_MAX_NGRAM_TEXTS = 30_000
"""In a larger collection, only texts of up to `_MAX_NGRAM_TOKENS` tokens have n-gram keys."""
_MAX_NGRAM_TOKENS = 6
_POSTINGS_PER_BATCH = 1 << 19
_TEXT_BATCH_SIZE = 1 << 14
_SCORE_BITS = 16


class CandidatePairs(NamedTuple):
    """Parallel arrays of shape (pairs,)."""

    first: Ints
    second: Ints

    def select(self, selection: slice | Ints | npt.NDArray[np.bool_]) -> CandidatePairs:
        return CandidatePairs(self.first[selection], self.second[selection])


def find_candidate_pairs(
    texts: Sequence[str],
    tokens: sparse.csr_array,
    topn: int,
    *,
    query_count: int | None = None,
    group_ids: Ints | None = None,
) -> tuple[CandidatePairs, Floats]:
    """Pair each query with the `topn` other texts that share the most rare keys with it.

    Args:
        texts: one or more normalized texts, from which the n-grams are taken.
        tokens: shape (texts, tokens), as from `build_token_matrix`.
        topn: the maximum number of pairs for a query.
        query_count: the first `query_count` texts are the queries, and are paired with the rest.
            With `None`, every text is a query and is paired with any other.
        group_ids: shape (texts,). Only texts of the same group are paired.

    Returns:
        Indices into `texts`, sorted by `first`, which is the query, and then best first. And for
        each pair, the weighted fraction of the query's rare keys that it shares.
    """
    row_count = len(texts)
    queries, targets = slice(query_count or row_count), slice(query_count or 0, None)
    max_postings = max(_TOTAL_POSTINGS // max(queries.stop, 1), _MIN_POSTINGS)
    # Longer n-grams stay rare in a larger collection.
    ngram_size = min(max(math.ceil(math.log10(row_count + 1) - 1.5), 3), 5)
    if row_count > _MAX_NGRAM_TEXTS:
        is_short = (np.diff(tokens.indptr) <= _MAX_NGRAM_TOKENS).tolist()
        texts = [text * keep for text, keep in zip(texts, is_short, strict=True)]
    indexes = []
    for keys in (_iter_token_keys(tokens), iter_ngram_keys(texts, ngram_size)):
        if group_ids is not None:
            keys = ((rows, _combine_hashes(hashes, group_ids[rows])) for rows, hashes in keys)
        indexes.append(_build_index(build_postings(keys, row_count), queries, targets))

    def find_batch(batch: slice) -> tuple[Ints, Ints, Floats]:
        pruned = [_prune_keys(keys[batch], postings, max_postings) for keys, postings in indexes]
        scores = pruned[0] @ indexes[0][1] + pruned[1] @ indexes[1][1]
        rows, columns, top_scores = _select_top_columns(scores, topn + (query_count is None))
        overlaps = top_scores / (pruned[0].sum(axis=1) + pruned[1].sum(axis=1))[rows]
        rows, columns = rows + batch.start, columns + targets.start
        return rows[rows != columns], columns[rows != columns], overlaps[rows != columns]

    batch_size = max(_POSTINGS_PER_BATCH // min(max_postings, row_count + 1), 1)
    batches = map_parallel(find_batch, list(iter_slices(queries.stop, min(batch_size, 1 << 12))))
    first, second, overlaps = map(np.concatenate, zip(*batches, strict=True))
    return CandidatePairs(first, second), overlaps


def find_similar_texts(texts: Sequence[str], topn: int) -> list[Ints]:
    """Return, for each of the raw `texts`, the indices of up to `topn` candidates among them."""
    normalized = [" ".join(TOKENIZER.tokenize_lines(text)) for text in texts]
    pairs, _ = find_candidate_pairs(normalized, build_token_matrix(normalized)[0], topn)
    return np.split(pairs.second, pairs.first.searchsorted(np.arange(1, len(texts))))


def build_token_matrix(texts: Sequence[str]) -> tuple[sparse.csr_array, list[str]]:
    """Return the counts of the space-separated tokens, shape (texts, tokens), and the tokens."""
    token_ids: dict[str, int] = {}
    lengths = [text.count(" ") + 1 if text else 0 for text in texts]
    tokens = itertools.chain.from_iterable(text.split(" ") for text in texts if text)
    indices = np.fromiter((token_ids.setdefault(t, len(token_ids)) for t in tokens), np.int32)
    arrays = np.ones(len(indices), np.float32), indices, compute_offsets(lengths).astype(np.int32)
    matrix = sparse.csr_array(arrays, (len(texts), len(token_ids)))
    matrix.sum_duplicates()
    return matrix, list(token_ids)


def iter_ngram_keys(texts: Sequence[str], size: int) -> KeyBatches:
    """Hash the n-grams of `size` characters of each text, padded with a space at each end."""
    for batch in iter_slices(len(texts), _TEXT_BATCH_SIZE):
        padded = [f" {text} " if text else "" for text in texts[batch]]
        lengths = np.fromiter(map(len, padded), np.int64, len(padded))
        code_points = decode_code_points("".join(padded) + " " * size)
        hashes = np.zeros(len(code_points) - size, np.uint64)
        for shift in range(size):
            hashes = _combine_hashes(hashes, code_points[shift : shift + len(hashes)])
        counts = np.maximum(lengths - size + 1, 0)
        starts = concatenate_ranges(compute_offsets(lengths)[:-1], counts)
        yield np.arange(batch.start, batch.stop).repeat(counts), hashes[starts]


def build_postings(keys: KeyBatches, row_count: int) -> sparse.csr_array:
    """Return which rows have each distinct key, shape (keys, rows)."""
    # A key and its row share one integer, because sorting is far faster than `argsort`.
    row_mask = np.uint64((1 << row_count.bit_length()) - 1)
    packed = (hashes & ~row_mask | rows.astype(np.uint64) for rows, hashes in keys)
    entries = np.concatenate([np.empty(0, np.uint64), *packed])
    entries.sort()
    entries = entries[_get_run_start_mask(entries)]
    rows = entries.astype(np.int32) & np.int32(row_mask)
    entries &= ~row_mask
    offsets = np.append(_get_run_start_mask(entries), True).nonzero()[0].astype(np.int32)
    return sparse.csr_array(
        (np.ones(len(rows), bool), rows, offsets), (len(offsets) - 1, row_count)
    )


def compute_idf(document_frequencies: Ints, row_count: int) -> Floats:
    return np.log1p(row_count / np.maximum(document_frequencies, 1)).astype(np.float32)


def _get_run_start_mask(values: Hashes) -> npt.NDArray[np.bool_]:
    mask = np.ones(len(values), bool)
    mask[1:] = values[1:] != values[:-1]
    return mask


def _combine_hashes(hashes: Hashes, values: Ints) -> Hashes:
    combined = (hashes ^ (hashes >> np.uint64(29))) + values.astype(np.uint64) + np.uint64(1)
    return np.asarray(combined * _HASH_MULTIPLIER)


def _iter_token_keys(tokens: sparse.csr_array) -> KeyBatches:
    """Hash each token that is in several texts, and each pair of a text's rarest such tokens."""
    frequencies = np.bincount(tokens.indices, minlength=tokens.shape[1])
    order = frequencies.argsort(kind="stable")
    ranked = tokens[:, order[frequencies[order] > 1]].sorted_indices()
    for batch in iter_slices(tokens.shape[0], _TEXT_BATCH_SIZE):
        block = ranked[batch]
        counts = np.diff(block.indptr)
        hashes = _combine_hashes(np.zeros(block.nnz, np.uint64), block.indices)
        yield np.arange(batch.start, batch.stop).repeat(counts), hashes
        for first, second in itertools.combinations(range(_PAIRED_TOKEN_COUNT), 2):
            rows = (counts > second).nonzero()[0]
            starts = block.indptr[rows]
            yield (
                rows + batch.start,
                _combine_hashes(hashes[starts + first], block.indices[starts + second]),
            )


def _build_index(
    postings: sparse.csr_array, queries: slice, targets: slice
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the queries' keys, shape (queries, keys), and the postings, shape (keys, targets).

    Keys are sorted by ascending frequency. Those of a single row are dropped.
    """
    frequencies = np.diff(postings.indptr)
    shared_keys = (frequencies > 1).nonzero()[0]
    postings = postings[shared_keys[frequencies[shared_keys].argsort(kind="stable")]]
    target_postings = postings[:, targets] if targets.start else postings
    return postings.T.tocsr()[queries], target_postings.astype(np.float32)


def _prune_keys(
    query_keys: sparse.csr_array, postings: sparse.csr_array, max_postings: int
) -> sparse.csr_array:
    """Keep each query's rarest keys, up to `max_postings` postings, and weight them by IDF."""
    keys, offsets = query_keys.indices, query_keys.indptr
    frequencies = postings.indptr[keys + 1] - postings.indptr[keys]
    totals = compute_offsets(frequencies)
    keep_mask = totals[1:] - totals[offsets[:-1]].repeat(np.diff(offsets)) <= max_postings
    weights = compute_idf(frequencies[keep_mask], postings.shape[1]) ** 2
    kept_offsets = compute_offsets(keep_mask)[offsets].astype(np.int32)
    return sparse.csr_array((weights, keys[keep_mask], kept_offsets), query_keys.shape)


def _select_top_columns(scores: sparse.csr_array, topn: int) -> tuple[Ints, Ints, Floats]:
    """Return the rows, columns and rounded values of each row's `topn` highest `scores`."""
    counts = np.diff(scores.indptr)
    rows = np.arange(len(counts), dtype=np.int32)
    # The bits of a positive float sort as its value does.
    inverted_scores = ~scores.data.view(np.uint32) >> np.uint32(32 - _SCORE_BITS)
    entries = (rows.repeat(counts).astype(np.int64) << _SCORE_BITS | inverted_scores) << 32
    entries |= scores.indices
    entries.sort()
    counts = np.minimum(counts, topn)
    entries = entries[concatenate_ranges(scores.indptr[:-1], counts)]
    top_scores = (~(entries >> 32).astype(np.uint32) << np.uint32(32 - _SCORE_BITS)).view(
        np.float32
    )
    return rows.repeat(counts), entries.astype(np.int32), top_scores
