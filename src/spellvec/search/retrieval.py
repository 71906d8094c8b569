"""Each query's best rows, by the name score, the document score or a blend of the two.

A cosine suits a query that is another form of the whole text. A query that is much shorter than
the texts describes a part of one, and needs BM25's saturated term frequencies instead.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from spellvec.core.arrays import Floats, Ints, iter_slices
from spellvec.search.number_forms import normalize_number
from spellvec.search.ranking import (
    Ranking,
    blend_rankings,
    merge_rankings,
    rank_top_rows,
    select_near_top,
    sort_by_score,
)
from spellvec.search.scoring import (
    COSINE_BATCH_SIZE,
    CatalogStatistics,
    QueryBatch,
    ShardScorer,
    center_queries,
)
from spellvec.search.shards import ShardEntry, ShardSet
from spellvec.search.terms import extract_terms, hash_token_lists
from spellvec.search.tokenization import TOKENIZER, rewrite_for_tokenizer
from spellvec.text.segmentation import has_unspaced_words

_SCORE_BATCH_SIZE = 1 << 23
_QUERY_LENGTH_OFFSET = 6
_MIN_DOCUMENT_LENGTH_RATIO = 1.5
"""The document score is used if mean text length / (query length + offset) exceeds this."""
_DOCUMENT_SEMANTIC_WEIGHT = 1 / 6
_MIN_CANDIDATE_COUNT = 200


def rank_rows(
    shards: ShardSet, texts: list[str], vectors: Floats, topn: int, *, exhaustive: bool
) -> Iterator[Ranking]:
    """Yield, for each query, its `topn` best catalog rows and their scores.

    Args:
        texts: the queries.
        vectors: (queries, dim), their embeddings.
        exhaustive: score every row, even in a shard that has a candidate finder.
    """
    if shards.mean_length <= _MIN_DOCUMENT_LENGTH_RATIO * _QUERY_LENGTH_OFFSET:
        yield from rank_by_name_score(shards, texts, vectors, topn, exhaustive=exhaustive)
        return
    tokens = [
        list(map(normalize_number, TOKENIZER.list_tokens(rewrite_for_tokenizer(text))))
        for text in texts
    ]
    weights = [_compute_document_weight(query, shards.mean_length) for query in tokens]
    depth = max(topn, _MIN_CANDIDATE_COUNT) if any(0 < w < 1 for w in weights) else topn
    is_name, is_document = [w < 1 for w in weights], [w > 0 for w in weights]
    texts, tokens = (
        list(itertools.compress(texts, is_name)),
        list(itertools.compress(tokens, is_document)),
    )
    by_name = rank_by_name_score(shards, texts, vectors[is_name], depth, exhaustive=exhaustive)
    by_document = _rank_by_document_score(shards, tokens, vectors[is_document], depth, exhaustive)
    for weight in weights:
        if 0 < weight < 1:
            rankings = next(by_name), next(by_document)
            rows, scores = blend_rankings(rankings, (1 - weight, weight), depth)
        else:
            rows, scores = next(by_document if weight else by_name)
        yield rows[:topn], scores[:topn]


def rank_by_name_score(
    shards: ShardSet,
    texts: list[str],
    vectors: Floats,
    topn: int,
    *,
    exhaustive: bool,
    in_catalog: bool = False,
    candidates: list[Ints] | None = None,
) -> Iterator[Ranking]:
    """Yield each query's `topn` best rows by spelling, codes and meaning, as for `rank_rows`.

    With `in_catalog`, the queries are rows of the catalog, as in near-duplicate detection.
    With `candidates`, only those catalog rows are scored for each query.
    """
    if not shards.entries:
        yield from [(np.empty(0, np.intp), np.empty(0, np.float32))] * len(texts)
        return
    center = shards.entries[0].shard.center
    statistics = CatalogStatistics([entry.shard.terms for entry in shards.entries], center)
    terms = extract_terms(texts, shards.lexicon, shards.column_weights if in_catalog else ())
    queries = QueryBatch.from_terms(terms, vectors, statistics, in_catalog=in_catalog)
    by_shard = [
        _rank_shard_rows(queries, entry, topn, exhaustive, candidates) for entry in shards.entries
    ]
    for rankings in zip(*by_shard, strict=True):
        yield merge_rankings(rankings, topn)


def _compute_document_weight(tokens: list[str], mean_length: float) -> float:
    """Return the document score's weight, from 0 to 1, for the query `tokens`.

    It grows with `mean_length`, the texts' mean number of distinct words. It is 0 for a script
    without spaces, whose tokens are whole clauses and match only by character n-grams.
    """
    if not all(map(str.isascii, tokens)) and has_unspaced_words(tokens):
        return 0
    ratio = mean_length / (len(set(tokens)) + _QUERY_LENGTH_OFFSET)
    return min(max(ratio - _MIN_DOCUMENT_LENGTH_RATIO, 0), 1)


def _rank_shard_rows(
    queries: QueryBatch,
    entry: ShardEntry,
    topn: int,
    exhaustive: bool,
    candidates: list[Ints] | None,
) -> Iterator[Ranking]:
    """Yield, for each of `queries`, its `topn` best rows in the shard `entry` by name score.

    Row indices are catalog-wide, and scores include the contradiction penalty. Only `candidates`
    are scored, or else those of the shard's candidate finder, unless `exhaustive` is true.
    """
    scorer = ShardScorer(queries, entry.shard)
    if candidates is not None:
        shifted = (rows - entry.start for rows in candidates)
        candidates = [rows[(rows >= 0) & (rows < len(entry.shard))] for rows in shifted]
    elif entry.finder and not exhaustive:
        candidates = entry.finder.find_candidates(scorer, topn)
    if candidates is not None:
        for query, shard_rows in enumerate(candidates):
            rows = _drop_removed_rows(shard_rows, entry)
            scores = scorer.penalize_contradictions(query, rows, scorer.score_rows(query, rows))
            yield rank_top_rows(rows + entry.start, scores, topn)
        return
    terms = entry.shard.terms
    max_width = max(len(terms), *terms.ngrams.matrix.shape, len(terms.codes.hashes))
    for batch in iter_slices(len(queries.terms), _SCORE_BATCH_SIZE // max_width + 1):
        batch_scores = scorer.score_all_rows(batch)
        batch_scores[:, entry.removed_rows] = 0
        for query, scores in enumerate(batch_scores, batch.start):
            # The penalty is bounded, so only rows near the top need it computed.
            min_factor = queries.get_min_penalty_factor(query)
            rows = select_near_top(scores, topn, min_factor)
            scores = scores[rows]
            if min_factor < 1:
                scores = scorer.penalize_contradictions(query, rows, scores)
            yield sort_by_score(rows + entry.start, scores, topn)


def _rank_by_document_score(
    shards: ShardSet, tokens: list[list[str]], vectors: Floats, topn: int, exhaustive: bool
) -> Iterator[Ranking]:
    """Yield each query's `topn` best rows by a weighted mean of BM25 and the embeddings' cosine.

    Args:
        tokens: the normalized tokens of each query.
        vectors: (queries, dim), their embeddings.
        exhaustive: compute every row's cosine, even in a shard that has a candidate finder.
    """
    for batch in iter_slices(len(tokens), _SCORE_BATCH_SIZE // sum(map(len, shards.vectors)) + 1):
        bm25_scores = np.array(list(map(shards.bm25.score_tokens, tokens[batch])))
        bm25_scores *= 1 - _DOCUMENT_SEMANTIC_WEIGHT
        queries = center_queries(vectors[batch], shards.entries[0].shard.center)
        weights = np.float32(_DOCUMENT_SEMANTIC_WEIGHT) * vectors[batch].any(axis=1)
        sequence_hashes = hash_token_lists(tokens[batch])
        rankings: list[list[Ranking]] = [[] for _ in bm25_scores]
        for entry in shards.entries:
            shard = entry.shard
            scores = bm25_scores[:, entry.start : entry.start + len(shard)]
            if entry.finder and not exhaustive:
                # Any other row keeps its BM25 alone, which is below that of the candidates.
                neighbors = entry.finder.find_semantic_candidates(queries[:], topn)
                for query, query_scores in enumerate(scores):
                    lexical = select_near_top(query_scores, _MIN_CANDIDATE_COUNT + 2 * topn)
                    rows = np.union1d(lexical, neighbors[query])
                    vector = queries.select(slice(query, query + 1))
                    query_scores[rows] += shard.compute_cosines(vector, weights[query], rows)[:, 0]
            else:
                for row_slice in iter_slices(len(shard), COSINE_BATCH_SIZE // len(scores) + 1):
                    scores[:, row_slice] += shard.compute_cosines(queries, weights, row_slice).T
            scores[shard.find_equivalents(sequence_hashes, slice(None))] = 1
            scores[:, entry.removed_rows] = 0
            for query_rankings, query_scores in zip(rankings, scores, strict=True):
                rows = select_near_top(query_scores, topn)
                query_rankings.append(sort_by_score(rows + entry.start, query_scores[rows], topn))
        yield from (merge_rankings(query_rankings, topn) for query_rankings in rankings)


def _drop_removed_rows(rows: Ints, entry: ShardEntry) -> Ints:
    """Return the shard `rows` that are not among the removed rows of `entry`."""
    return rows[~np.isin(rows, entry.removed_rows)] if len(entry.removed_rows) else rows
