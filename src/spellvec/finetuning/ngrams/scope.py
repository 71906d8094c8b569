"""Out-of-scope detection: the probabilities of a text that resembles no class become uniform.

A softmax compares labels with each other, so with few labels it is confident on any text.
Similarities here are relative: the median held-out text has 1 to its nearest class centroid.
"""

import numpy as np

from spellvec.core.arrays import Floats

_MAX_THRESHOLD = 0.7
_IN_SCOPE_QUANTILE = 0.1
_QUANTILE_FACTOR = 0.8
_MIN_COSINE_MARGIN = 0.25
"""Below the median. It disables the threshold where labels are unrelated to topics."""
_TRANSITION_WIDTH = 0.025
_IN_SCOPE_COVERAGE = 0.02
_MIN_PROBABILITY = np.finfo(np.float32).tiny
_MIN_IN_SCOPE_PROBABILITY = 0.01
"""Preserves the labels' ranking."""


def fit_similarity_threshold(similarities: Floats, median_cosine: float) -> float:
    """Return a similarity that nearly all in-scope texts exceed, from those of held-out texts."""
    if not len(similarities):
        return 0.0
    quantile = float(np.quantile(similarities, _IN_SCOPE_QUANTILE))
    threshold = min(
        _MAX_THRESHOLD, _QUANTILE_FACTOR * quantile, 1 - _MIN_COSINE_MARGIN / median_cosine
    )
    return round(max(threshold, 0), 3)


def estimate_in_scope_probabilities(
    similarities: Floats, threshold: float, vectors: Floats, coverage: Floats
) -> Floats:
    """Return the (texts, 1) probabilities that texts are in scope, from their `similarities`.

    A text whose row of `vectors` is zero is in scope if it has some `coverage`, the fraction of its
    squared TF-IDF norm that is in known n-grams.
    """
    sigmoids = 0.5 + 0.5 * np.tanh((similarities - threshold) * (0.5 / _TRANSITION_WIDTH))
    has_vector = vectors.any(axis=1, keepdims=True)
    probabilities = np.where(has_vector, sigmoids, coverage[:, None] / _IN_SCOPE_COVERAGE)
    return np.asarray(
        np.minimum(np.maximum(probabilities, _MIN_IN_SCOPE_PROBABILITY), 1), np.float32
    )


def mix_with_uniform(logits: Floats, in_scope_probabilities: Floats) -> Floats:
    """Return the log probabilities of `softmax(logits)` mixed with the uniform distribution."""
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities *= in_scope_probabilities / probabilities.sum(axis=1, keepdims=True)
    probabilities += (1 - in_scope_probabilities) / logits.shape[1]
    log_probabilities: Floats = np.log(np.maximum(probabilities, _MIN_PROBABILITY))
    return log_probabilities
