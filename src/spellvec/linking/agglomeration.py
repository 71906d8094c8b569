"""Average-linkage clustering of a sparse graph of scores, by reciprocal nearest neighbors."""

from typing import Any, NamedTuple

import numpy as np

from spellvec.core.arrays import Floats, Ints
from spellvec.search.blocking import CandidatePairs

_MAX_RECORDS_PER_PAIR = 3


class Dendrogram(NamedTuple):
    """Merges, numbered in the order in which they were made. A merge precedes its parent."""

    scores: Floats
    """Shape (merges,). The mean score between the two merged clusters."""
    cohesions: Floats
    """Shape (merges,). The mean score of all pairs within the result."""
    rival_scores: Floats
    """Shape (merges,). The best mean score between the result and another cluster, or 0."""
    sizes: Floats
    """Shape (merges,). The number of records in the result."""
    parents: Ints
    """Shape (merges,). The next merge of the result, or -1."""
    pair_merges: Ints
    """Shape (pairs,). The merge that first puts both records of a pair in one cluster, or -1."""

    def propagate_maxima(self, values: Floats) -> Floats:
        """Return the maximum of `values`, shape (merges,), over each merge and its ancestors."""
        values, ancestors = values.copy(), self.parents.copy()
        while len(nodes := (ancestors >= 0).nonzero()[0]):  # Pointer jumping.
            values[nodes] = np.maximum(values[nodes], values[ancestors[nodes]])
            ancestors[nodes] = ancestors[ancestors[nodes]]
        return values


def build_dendrogram(
    pairs: CandidatePairs, scores: Floats, default_scores: Floats, min_score: float
) -> Dendrogram:
    """Merge clusters until no two have a mean score of `min_score`.

    Args:
        pairs: distinct pairs of records.
        scores: shape (pairs,).
        default_scores: shape (records,). An upper bound on a record's score with those that it is
            not paired with. It stands in for the missing pairs of a mean, so that one bad pair
            cannot join two clusters.
        min_score: the lowest mean score that is merged.
    """
    count = len(default_scores)
    sizes, inner_totals = np.ones(count), np.zeros(count)
    defaults = default_scores.astype(np.float64)
    # A cluster is identified by one of its records.
    last_merges, merge_count = np.full(count, -1), 0
    merge_scores, cohesions, rival_scores, merge_sizes = np.zeros((4, count), np.float32)
    parents, pair_merges = np.full(count, -1), np.full(len(scores), -1)
    first, second, pair_ids = pairs.first, pairs.second, np.arange(len(scores))
    while len(pair_ids):
        keys = np.minimum(first, second).astype(np.int64) * count + np.maximum(first, second)
        keys, edge_ids, pair_counts = np.unique(keys, return_inverse=True, return_counts=True)
        low, high = np.divmod(keys, count)
        missing_counts = sizes[low] * sizes[high] - pair_counts
        totals = np.bincount(edge_ids, scores[pair_ids])
        # Large clusters have high bounds, which hold only if enough pairs connect them.
        densities = _MAX_RECORDS_PER_PAIR * pair_counts / np.minimum(sizes[low], sizes[high])
        fill_scores = np.minimum(totals / pair_counts, np.minimum(defaults[low], defaults[high]))
        totals += missing_counts * fill_scores * np.minimum(densities, 1)
        means = totals / (pair_counts + missing_counts)
        # Ties are broken pseudo-randomly, so that many merges fit in one round.
        priorities = means + np.random.default_rng(0).random(len(means)) * 1e-7
        best = np.full(count, -np.inf)
        np.maximum.at(best, low, priorities)
        np.maximum.at(best, high, priorities)
        nodes = (last_merges >= 0).nonzero()[0]
        nodes = nodes[np.isfinite(best[nodes])]
        rival_scores[last_merges[nodes]] = best[nodes]

        is_mutual = (priorities == best[low]) & (priorities == best[high])
        edges = (is_mutual & (means >= min_score)).nonzero()[0]
        if not len(edges):
            break
        merges, kept, absorbed = merge_count + np.arange(len(edges)), low[edges], high[edges]
        merge_count += len(edges)
        for children in (last_merges[kept], last_merges[absorbed]):
            parents[children[children >= 0]] = merges[children >= 0]
        total_defaults = sizes[kept] * defaults[kept] + sizes[absorbed] * defaults[absorbed]
        sizes[kept] += sizes[absorbed]
        defaults[kept] = total_defaults / sizes[kept]
        last_merges[kept], merge_scores[merges] = merges, means[edges]
        merge_sizes[merges] = sizes[kept]
        inner_totals[kept] += inner_totals[absorbed] + totals[edges]
        cohesions[merges] = inner_totals[kept] / (sizes[kept] * (sizes[kept] - 1) / 2)
        edge_merges = np.full(len(keys), -1)
        edge_merges[edges] = merges
        pair_merges[pair_ids] = edge_merges[edge_ids]

        # Clusters whose best edge is under `min_score` are final, and need their edges no more.
        is_open = (edge_merges < 0) & (np.maximum(best[low], best[high]) >= min_score)
        open_mask, cluster_ids = is_open[edge_ids], np.arange(count)
        cluster_ids[absorbed] = kept
        first, second = cluster_ids[first[open_mask]], cluster_ids[second[open_mask]]
        pair_ids = pair_ids[open_mask]
    arrays: list[Any] = [merge_scores, cohesions, rival_scores, merge_sizes, parents]
    return Dendrogram._make([*(array[:merge_count] for array in arrays), pair_merges])
