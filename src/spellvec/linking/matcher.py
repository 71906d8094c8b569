"""The pipeline that linking and deduplication share: block, compare, self-train and decide."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from spellvec.core.arrays import Floats, Ints, compute_offsets
from spellvec.linking import decisions
from spellvec.linking.comparison import RecordComparer
from spellvec.linking.decisions import PairGraph
from spellvec.linking.field_screening import find_irrelevant_fields
from spellvec.linking.field_values import Field
from spellvec.linking.similarity_model import Similarities, SimilarityModel
from spellvec.search.blocking import CandidatePairs, find_candidate_pairs

_CANDIDATE_COUNT = 24
_UNRERANKED_COUNT = 12
_MIN_CANDIDATE_COUNT = 2
_MAX_RERANKED_QUERIES = 20_000
_RERANKED_COUNT = 32
_MIN_COSINE = 0.25
_MIN_OVERLAP = 0.15
"""Past a record's `_MIN_CANDIDATE_COUNT` nearest, a pair needs this fraction of its blocking keys
or, after reranking, `_MIN_COSINE`."""
_MIN_DEFAULT_SCORE = 0.15
_TRAINING_ROUNDS = 2
_LABEL_WEIGHT = 5


class ScoredPairs(NamedTuple):
    pairs: CandidatePairs
    probabilities: Floats
    """Shape (pairs,)."""
    weights: dict[str, float]
    """Each field's fraction of the weight on fields."""


def score_records(
    fields: Sequence[Field],
    group_ids: Ints | None,
    labels: Mapping[tuple[int, int], bool],
    *,
    query_count: int | None = None,
    many_to_one: bool = False,
) -> ScoredPairs:
    """Return the likely pairs of records, each with its probability of being a match.

    Args:
        fields: the values of distinct, non-empty records.
        group_ids: shape (records,). Only records of the same group are paired.
        labels: whether a pair of records, the lower index first, is a match.
        query_count: the first `query_count` records are linked to the others. With `None`, all
            records are clustered.
        many_to_one: whether several queries may be linked to one record.
    """
    comparer = RecordComparer(fields)
    record_count = len(comparer.texts)
    pairs, last_pairs = _find_nearest_pairs(comparer, group_ids, query_count)
    labeled_pairs = CandidatePairs(*np.array(list(labels), np.int64).reshape(-1, 2).T)
    keys = np.unique(np.concatenate([_pack_pairs(pairs), _pack_pairs(labeled_pairs)]))
    pairs = CandidatePairs((keys >> 32).astype(np.int32), keys.astype(np.int32))
    graph = PairGraph(pairs, record_count, np.zeros(len(keys), np.int8))
    graph.labels[keys.searchsorted(_pack_pairs(labeled_pairs))] = np.where(
        [*labels.values()], 1, -1
    )
    last_indices = keys.searchsorted(_pack_pairs(last_pairs))
    similarities, features = comparer.compare_pairs(pairs), comparer.features
    irrelevant = find_irrelevant_fields(fields, comparer, similarities)
    del comparer, keys
    if irrelevant:
        del similarities
        fields = [field for field in fields if field.name not in irrelevant]
        scored = score_records(
            fields, group_ids, labels, query_count=query_count, many_to_one=many_to_one
        )
        return scored._replace(weights=scored.weights | dict.fromkeys(irrelevant, 0.0))

    def compute_logits(graph: PairGraph, scores: Floats) -> Floats:
        if query_count is not None:
            return decisions.compute_link_logits(
                graph, scores, query_count, many_to_one=many_to_one
            )
        default_scores = np.full(record_count, _MIN_DEFAULT_SCORE, np.float32)
        default_scores[last_pairs.first] = np.maximum(scores[last_indices], _MIN_DEFAULT_SCORE)
        return decisions.compute_cluster_logits(graph, scores, default_scores)

    # Two tables often write one number differently. Within a table, it tells variants apart.
    model = SimilarityModel(features, penalizes_conflicts=query_count is None)
    probabilities = _train_model(model, graph, similarities, compute_logits)
    weights: dict[str, float] = collections.defaultdict(float)
    for (name, _), weight in zip(features, model.weights.tolist(), strict=True):
        if name is not None:
            weights[name] += weight
    total = sum(weights.values())
    return ScoredPairs(pairs, probabilities, {name: w / total for name, w in weights.items()})


def _find_nearest_pairs(
    comparer: RecordComparer, group_ids: Ints | None, query_count: int | None
) -> tuple[CandidatePairs, CandidatePairs]:
    """Return each query's nearest pairs, and the farthest of those if its list is full."""
    can_rerank = (query_count or len(comparer.texts)) <= _MAX_RERANKED_QUERIES
    pairs, overlaps = find_candidate_pairs(
        comparer.texts,
        comparer.tokens,
        _RERANKED_COUNT if can_rerank else _UNRERANKED_COUNT,
        query_count=query_count,
        group_ids=group_ids,
    )
    is_near = overlaps >= _MIN_OVERLAP
    if can_rerank:
        cosines = comparer.compute_cosines(pairs)
        order = (2.0 * pairs.first - cosines).argsort(kind="stable")
        pairs, is_near = pairs.select(order), cosines[order] >= _MIN_COSINE
    ranks = np.arange(len(is_near)) - compute_offsets(np.bincount(pairs.first))[pairs.first]
    max_count = _CANDIDATE_COUNT if can_rerank else _UNRERANKED_COUNT
    keep_mask = (ranks < _MIN_CANDIDATE_COUNT) | (is_near & (ranks < max_count))
    return pairs.select(keep_mask), pairs.select(keep_mask & (ranks == max_count - 1))


def _pack_pairs(pairs: CandidatePairs) -> Ints:
    return np.asarray(np.minimum(*pairs).astype(np.int64) << 32 | np.maximum(*pairs))


def _train_model(
    model: SimilarityModel,
    graph: PairGraph,
    similarities: Similarities,
    compute_logits: Callable[[PairGraph, Floats], Floats],
) -> Floats:
    """Fit `model` to its own matches against their rivals, and return the final probabilities."""
    first, second = graph.pairs
    unlabeled_graph = dataclasses.replace(graph, labels=np.zeros_like(graph.labels))

    def compute_probabilities() -> Floats:
        scores = model.score_pairs(similarities)
        logits = compute_logits(graph, scores)
        if (graph.labels < 0).any():  # Matches alone say nothing of where the non-matches begin.
            logits += decisions.fit_label_shift(
                compute_logits(unlabeled_graph, scores), graph.labels
            )
        return np.where(graph.labels == 0, special.expit(logits), graph.labels > 0)

    probabilities = compute_probabilities()
    for _ in range(_TRAINING_ROUNDS):
        is_match = probabilities > 0.5
        positives = probabilities * is_match
        confidences = graph.compute_maxima(positives)
        negatives = np.maximum(confidences[first], confidences[second]) * ~is_match
        negatives *= 1 - probabilities
        positives[graph.labels > 0] = negatives[graph.labels < 0] = _LABEL_WEIGHT
        model.fit(similarities, positives, negatives)
        probabilities = compute_probabilities()
    return probabilities
