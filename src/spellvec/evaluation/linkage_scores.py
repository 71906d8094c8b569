"""Score record linkage and deduplication against a user's known pairs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spellvec.errors import SpellvecError
from spellvec.evaluation.word_scores import BootstrapScore, Coverage, iter_bootstrap_indices
from spellvec.linking.linkage import cluster_duplicates, link_records, read_tables
from spellvec.linking.pair_labels import read_pair_labels


def score_linkage(
    sources: Sequence[Any], known_pairs: Any, options: Mapping[str, Any]
) -> dict[str, BootstrapScore]:
    """Return the pairwise precision, recall and F1 of linking two tables, or of deduplicating one.

    If `known_pairs` has only matches, every other pair is a non-match. Otherwise only its pairs
    are scored. The bootstrap resamples the rows of the first table.
    """
    if len(sources) not in (1, 2) or known_pairs is None:
        raise SpellvecError("Pass `known_pairs` together with one or two `tables`.")
    named_sources = {f"`tables`[{index}]": source for index, source in enumerate(sources)}
    tables, _ = read_tables(named_sources, None, (), options)
    labels = read_pair_labels(known_pairs, tables, "`known_pairs`")
    if not any(labels.values()):
        raise SpellvecError("`known_pairs` has no matches. Add at least one.")
    row_count = len(tables[0])
    left, right = np.array(list(labels)).T
    is_match = np.array(list(labels.values()))
    if len(tables) == 2:
        many_to_one = len(set(right[is_match])) < is_match.sum()
        match_positions = np.full(row_count, -1)
        for link in link_records(tables[0], tables[1], many_to_one=bool(many_to_one)):
            match_positions[link.left] = link.right
        is_predicted, predicted_counts = match_positions[left] == right, match_positions >= 0
    else:
        cluster_ids = np.array(cluster_duplicates(tables[0]))
        is_predicted = cluster_ids[left] == cluster_ids[right]
        # Each pair is counted at its earlier row, as in `labels`.
        order = cluster_ids.argsort(kind="stable")
        predicted_counts = np.empty(row_count, int)
        ends = np.bincount(cluster_ids).cumsum()[cluster_ids[order]]
        predicted_counts[order] = ends - np.arange(row_count) - 1
    if not is_match.all():
        predicted_counts = np.bincount(left, is_predicted, row_count)
    true_counts = np.bincount(left, is_predicted & is_match, row_count)
    counts = np.stack([true_counts, predicted_counts, np.bincount(left, is_match, row_count)], 1)
    counts = counts[counts.any(axis=1)]
    totals = [counts[indices].sum(axis=0) for indices in iter_bootstrap_indices(len(counts))]
    true_positives, predicted, expected = np.array(totals).T
    denominators = {"precision": predicted, "recall": expected, "f1": (predicted + expected) / 2}
    return {
        name: BootstrapScore(true_positives / np.maximum(denominator, 0.5), Coverage(1, np.nan))
        for name, denominator in denominators.items()
    }
