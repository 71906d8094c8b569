"""Turn the scores of candidate pairs into log odds of a match.

A match has a high score that also stands clear of its records' other scores. That evidence is added
to the log odds that a record has any match, which is estimated from the tables by EM (Saerens,
Latinne and Decaestecker 2002), so tables with few matches demand more evidence.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from spellvec.core.arrays import Floats, Ints
from spellvec.linking.agglomeration import build_dendrogram
from spellvec.search.blocking import CandidatePairs

EXCLUDED_LOGIT = -30.0
"""For a pair that loses to another, or that the user has labeled a non-match."""
_SCORE_SLOPE = 16
_LINK_RIVAL_SLOPE = 6
_LINK_FREE_RIVAL_SLOPE = 4
_LINK_INTERCEPT = -4.8
_MIN_RIVAL_SCORE = 0.2
_CLUSTER_RIVAL_SLOPE = 12
_CLUSTER_BACKGROUND_SLOPE = 3
_CLUSTER_SIZE_SLOPE = 0.5
_CLUSTER_INTERCEPT = -2.8
_BACKGROUND_QUANTILE = 0.75
_MIN_BACKGROUND_SCORE = 0.25
_MAX_BACKGROUND_SCORE = 0.5
_MIN_MERGE_SCORE = 0.35
_MAX_CLUSTER_PRIOR_LOGIT = 1.0
_TYPICAL_MATCH_SCORE = 0.75
_TYPICAL_MATCH_SLOPE = 10
_PRIOR_COUNT = 2
_LOW_PRIOR_LOGIT = -1.5
_LOW_PRIOR_SLOPE = 0.3
"""Under `_LOW_PRIOR_LOGIT`, look-alikes inflate the estimated prior, which is lowered this much."""
_LABEL_SHIFT_VARIANCE = 3
_LABEL_ERROR_RATE = 0.05


@dataclasses.dataclass(frozen=True)
class PairGraph:
    """The candidate pairs of distinct records, with the user's labels."""

    pairs: CandidatePairs
    record_count: int
    labels: Ints
    """Shape (pairs,). 1 for a known match, -1 for a known non-match, otherwise 0."""

    def compute_maxima(self, values: NDArray[Any], *, second: bool = True) -> NDArray[Any]:
        """Return the maximum of 0 and of `values`, shape (pairs,), over each record's pairs."""
        maxima = np.zeros(self.record_count, values.dtype)
        for records in self.pairs[: 1 + second]:
            np.maximum.at(maxima, records, values)
        return maxima


def compute_link_logits(
    graph: PairGraph, scores: Floats, query_count: int, *, many_to_one: bool
) -> Floats:
    """Assign each of the first `query_count` records one of the others; return log odds by pair."""
    first, second = graph.pairs
    scores = np.where(graph.labels < 0, np.float32(0), scores)
    assigned_mask = _assign_greedily(graph, scores + graph.labels, many_to_one=many_to_one)
    other_scores = scores * ~assigned_mask
    rivals = free_rivals = graph.compute_maxima(other_scores, second=not many_to_one)
    if not many_to_one:  # A rival counts less by the lead of its own match.
        assigned_scores = graph.compute_maxima(scores * assigned_mask)
        free_rivals = np.zeros_like(rivals)
        for records, others in ((first, second), (second, first)):
            leads = np.maximum(assigned_scores[others] - other_scores, 0)
            np.maximum.at(free_rivals, records, other_scores - leads)
    # In small tables a rival is often absent by chance.
    rivals, free_rivals = np.maximum([rivals, free_rivals], np.float32(_MIN_RIVAL_SCORE))
    logits = (
        _SCORE_SLOPE * scores
        - _LINK_RIVAL_SLOPE * np.maximum(rivals[first], rivals[second])
        - _LINK_FREE_RIVAL_SLOPE * np.maximum(free_rivals[first], free_rivals[second])
        + _LINK_INTERCEPT
    )
    logits -= _compute_quality_offset(scores[assigned_mask], logits[assigned_mask])
    prior_logit = _estimate_prior_logit(logits[assigned_mask], query_count)
    logits += prior_logit + _LOW_PRIOR_SLOPE * min(prior_logit - _LOW_PRIOR_LOGIT, 0)
    return np.where(assigned_mask, logits, np.float32(EXCLUDED_LOGIT))


def compute_cluster_logits(graph: PairGraph, scores: Floats, default_scores: Floats) -> Floats:
    """Cluster the records, and return the log odds that each pair is in one cluster.

    `default_scores` is as for `build_dendrogram`.
    """
    # A known non-match makes the mean score of any two clusters that it spans negative.
    forced_scores = np.where(graph.labels < 0, np.float32(-1e12), scores)
    tree = build_dendrogram(graph.pairs, forced_scores, default_scores, _MIN_MERGE_SCORE)

    def compute_logits(background: float, size_slope: float = _CLUSTER_SIZE_SLOPE) -> Floats:
        # A cluster must stand clear of its neighbor, and its last merge of the background.
        isolation = (
            _SCORE_SLOPE * tree.cohesions
            - _CLUSTER_RIVAL_SLOPE * np.maximum(tree.rival_scores, background)
            - size_slope * np.log(tree.sizes / 2)
        )
        logits = np.minimum(
            isolation, _SCORE_SLOPE * tree.scores - _CLUSTER_RIVAL_SLOPE * background
        )
        logits += _CLUSTER_INTERCEPT - _CLUSTER_BACKGROUND_SLOPE * background
        logits -= _compute_quality_offset(tree.scores, logits)
        logits = np.append(tree.propagate_maxima(logits), np.float32(EXCLUDED_LOGIT))
        return logits[tree.pair_merges]

    # The background is the score that records commonly reach with those outside their cluster.
    # It is measured on permissive clusters, so that undetected duplicates do not raise it.
    is_outside = compute_logits(_MIN_BACKGROUND_SCORE, size_slope=0) <= 0
    outside_scores = graph.compute_maxima(scores * is_outside)
    background = float(np.quantile(outside_scores, _BACKGROUND_QUANTILE))
    background = min(max(background, _MIN_BACKGROUND_SCORE), _MAX_BACKGROUND_SCORE)
    logits = compute_logits(background)
    best_logits = graph.compute_maxima(logits - EXCLUDED_LOGIT) + EXCLUDED_LOGIT
    logits += min(_estimate_prior_logit(best_logits, graph.record_count), _MAX_CLUSTER_PRIOR_LOGIT)
    return logits


def fit_label_shift(logits: Floats, labels: Ints) -> float:
    """Return the shift of `logits` that best explains `labels`, under a Gaussian prior."""
    is_informative = (labels != 0) & (logits > EXCLUDED_LOGIT / 2)
    known_logits = logits[is_informative]
    shifts = np.linspace(-10, 10, 201)
    margins = (known_logits + shifts[:, None]) * labels[is_informative]
    # A label may be wrong, so one that contradicts strong evidence shifts nothing.
    likelihoods = _LABEL_ERROR_RATE + (1 - 2 * _LABEL_ERROR_RATE) * special.expit(margins)
    log_posteriors = np.log(likelihoods).sum(axis=1) - shifts**2 / (2 * _LABEL_SHIFT_VARIANCE)
    return float(shifts[log_posteriors.argmax()])


def _assign_greedily(graph: PairGraph, scores: Floats, *, many_to_one: bool) -> NDArray[np.bool_]:
    """Return a mask of the pairs that are taken in order of descending `scores`."""
    first, second = graph.pairs
    ranks = np.empty(len(scores), np.int64)
    # Ties in index order could form chains, which take a round for each pair.
    order = np.random.default_rng(0).permutation(len(scores))
    ranks[order[(-scores[order]).argsort(kind="stable")]] = np.arange(len(scores), 0, -1)
    ranks[graph.labels < 0] = 0
    assigned_mask = np.zeros(len(scores), bool)
    while ranks.any():  # Each round takes every pair that is the best of both of its records.
        best = graph.compute_maxima(ranks, second=not many_to_one)
        is_best = (ranks > 0) & (ranks == best[first]) & (many_to_one | (ranks == best[second]))
        assigned_mask |= is_best
        is_taken = graph.compute_maxima(ranks * is_best, second=not many_to_one) > 0
        ranks[is_taken[first] | is_taken[second]] = 0
    return assigned_mask


def _compute_quality_offset(scores: Floats, logits: Floats) -> float:
    """Where matches typically score very high, a middling score is less likely to be one."""
    weights = special.expit(logits) ** 2
    excess = weights @ (scores - _TYPICAL_MATCH_SCORE) / (weights.sum() + _PRIOR_COUNT)
    return _TYPICAL_MATCH_SLOPE * max(float(excess), 0)


def _estimate_prior_logit(logits: Floats, record_count: int) -> float:
    """Return the log odds that one of `record_count` records has a match: the fixed point of EM.

    `logits` holds the log likelihood ratio of each record's best pair, if it has one.
    """

    def compute_excess(prior_logit: float) -> float:
        match_count = special.expit(logits + prior_logit).sum(dtype=np.float64) + _PRIOR_COUNT
        return float(match_count / (record_count + 2 * _PRIOR_COUNT) - special.expit(prior_logit))

    return float(optimize.brentq(compute_excess, -30, 30, xtol=1e-3))
