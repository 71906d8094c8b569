"""Learn how much each similarity counts, from pairs that the previous round labeled."""

import collections
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
from scipy import optimize, special

from spellvec.core.arrays import Floats, iter_slices
from spellvec.linking.comparison import Feature

Doubles = npt.NDArray[np.float64]
Similarities = npt.NDArray[np.float16]

_RECORD_PRIOR_WEIGHTS = {
    "ngram_cosine": 3,
    "ngram_overlap": 1,
    "word_cosine": 1,
    "word_overlap": 0.5,
    "number_cosine": 0.25,
    "number_overlap": 0.5,
    "code_cosine": 0.25,
    "code_overlap": 0.5,
}
_FIELDS_PRIOR_WEIGHT = 3
"""The total for all fields, in equal parts. A single field gets half."""
_PRIOR_LOGIT_SCALE = 20
_PRIOR_STRENGTH = 1.0
_PRIOR_STRENGTH_PER_MATCH = 0.01
"""Self-made labels repeat the model's errors, so the prior's strength grows with their count."""
_MAX_TRAINING_PAIRS = 30_000
_MAX_CONFLICT_PENALTIES = {
    ("number_overlap", "code_overlap"): 0.2,
    ("equal_digits",): 0.2,
    ("word_overlap",): 0.05,
}
"""The score that a pair loses if any similarity of these kinds is under 1."""
_PENALTY_PER_LOG_RATIO = 0.1
_CONFLICT_PRIOR_COUNT = 10


class SimilarityModel:
    """A weighted mean of similarities: near 1 for equal records, and near 0 for unrelated ones."""

    def __init__(self, features: Sequence[Feature], *, penalizes_conflicts: bool) -> None:
        """With `penalizes_conflicts`, a pair loses score for differing in a number or a code."""
        counts = collections.Counter(name for name, _ in features if name is not None)
        field_weight = _FIELDS_PRIOR_WEIGHT / max(len(counts), 2)
        prior = np.array(
            [
                _RECORD_PRIOR_WEIGHTS[kind] if name is None else field_weight / counts[name]
                for name, kind in features
            ]
        )
        self.weights = self._prior_weights = prior / prior.sum()
        self._conflict_groups = [
            [index for index, feature in enumerate(features) if feature.kind in kinds]
            for kinds in _MAX_CONFLICT_PENALTIES
        ]
        self._max_penalties = np.array([*_MAX_CONFLICT_PENALTIES.values()]) * penalizes_conflicts
        self._penalties = self._max_penalties
        self._fill_values: Doubles | None = None
        """For missing similarities. Before `fit`, a pair's other similarities stand in."""

    def score_pairs(self, similarities: Similarities) -> Floats:
        """Return the score of each pair of `similarities`, shape (pairs, features)."""
        scores = np.empty(len(similarities), np.float32)
        for batch in iter_slices(len(scores)):
            block = similarities[batch].astype(np.float32)
            penalties = self._penalties @ (self._compute_agreements(block) < 1)
            scores[batch] = self._fill_missing(block) @ self.weights.astype(np.float32) - penalties
        return scores

    def fit(self, similarities: Similarities, positives: Floats, negatives: Floats) -> None:
        """Fit a logistic regression with non-negative weights, regularized toward the prior.

        Args:
            similarities: shape (pairs, features).
            positives: shape (pairs,). Each pair's sample weight as a match.
            negatives: shape (pairs,). Each pair's sample weight as a non-match.
        """
        sample_weights = positives + negatives
        stride = np.count_nonzero(sample_weights) // _MAX_TRAINING_PAIRS + 1
        rows = np.union1d(sample_weights.nonzero()[0][::stride], (sample_weights > 1).nonzero()[0])
        sample = similarities[rows].astype(np.float32)
        positives, negatives = positives[rows], negatives[rows]
        if not (positives.any() and negatives.any()):
            return
        # A penalty fades as its conflict becomes as common in matches as in non-matches.
        agreements = self._compute_agreements(sample)
        conflicts, is_present, count = agreements < 1, ~np.isnan(agreements), _CONFLICT_PRIOR_COUNT
        match_rates = conflicts @ positives / (is_present @ positives + count)
        other_rates = (conflicts @ negatives + count) / (is_present @ negatives + count)
        log_ratios = np.log(other_rates / np.maximum(match_rates, 1e-3))
        self._penalties = np.clip(_PENALTY_PER_LOG_RATIO * log_ratios, 0, self._max_penalties)
        # A missing value is no evidence, so it takes the midpoint of the two classes' means.
        self._fill_values = (
            _compute_means(sample, positives) + _compute_means(sample, negatives)
        ) / 2
        inputs = self._fill_missing(sample).astype(np.float64)
        inputs -= inputs.mean(axis=0)
        prior = _PRIOR_LOGIT_SCALE * self._prior_weights
        strength = _PRIOR_STRENGTH + _PRIOR_STRENGTH_PER_MATCH * positives.sum()

        def compute_loss(parameters: Doubles) -> tuple[float, Doubles]:
            logits = inputs @ parameters[:-1] + parameters[-1]
            totals, deviations = positives + negatives, parameters[:-1] - prior
            errors = special.expit(logits) * totals - positives
            loss = totals @ np.logaddexp(0, logits) - positives @ logits
            gradient = np.append(errors @ inputs + strength * deviations, errors.sum())
            return loss + strength * deviations @ deviations / 2, gradient

        bounds = [(1e-6, None)] * len(prior) + [(None, None)]
        solution = optimize.minimize(
            compute_loss, np.append(prior, 0), jac=True, bounds=bounds, tol=1e-5
        )
        self.weights = solution.x[:-1] / solution.x[:-1].sum()

    def _compute_agreements(self, values: Floats) -> Floats:
        """Return the lowest similarity of each conflict group, shape (groups, pairs), or NaN."""
        groups = self._conflict_groups
        return np.array([np.fmin.reduce(values.T[group], initial=np.nan) for group in groups])

    def _fill_missing(self, values: Floats) -> Floats:
        missing_mask = np.isnan(values)
        if self._fill_values is not None:
            return np.where(missing_mask, self._fill_values.astype(np.float32), values)
        values = np.where(missing_mask, 0, values)
        weights = self.weights.astype(np.float32)
        fill = (values @ weights / np.maximum(~missing_mask @ weights, 1e-9))[:, None]
        return np.where(missing_mask, fill, values)


def _compute_means(similarities: Floats, sample_weights: Floats) -> Doubles:
    """Return each feature's weighted mean, with one pseudo-observation of 0.5."""
    totals = sample_weights @ np.nan_to_num(similarities)
    return np.asarray((totals + 0.5) / (sample_weights @ ~np.isnan(similarities) + 1), np.float64)
