"""The CPU losses, which turn the scores of a span into errors: the negative gradient of the loss.

Scores, weights and errors have one row per target, and one column (SIMD lane) per center word.
"""

import math
from typing import Any

import numpy as np

from spellvec.core.arrays import Floats, Ints
from spellvec.kernels.jit import inlined, kernel
from spellvec.kernels.simd import fma, load, reduce_sum, splat, store
from spellvec.methods.word2vec.batch import SPAN_LENGTH, Objective

_CENTER_INDICES = np.arange(SPAN_LENGTH, dtype=np.float32)[None]
_TARGET_BATCH_SIZE = 4
"""The sigmoid is a long dependency chain, and a core overlaps only chains that are adjacent."""
_BATCH_LANES = _TARGET_BATCH_SIZE * SPAN_LENGTH
_MAX_LOGIT = 12
"""The sigmoid is treated as constant beyond this absolute score."""


@kernel
def compute_pair_weights(
    objective: Objective, ranges: Ints, weights: Floats, center_weights: Floats
) -> np.float32:
    """Compute the loss weight of each (positive target, center) pair of a span; return their sum.

    A span is SPAN_LENGTH consecutive center words, and its context is those plus a window on either
    side. In skip-gram, a context word and another center in its window have the weight
    `(max_window + 1) / (2 × window)`. In CBOW, a center is its own target, with weight 1 if its
    window holds another word. All other pairs have weight 0.

    Args:
        objective: selects skip-gram or CBOW, and gives `max_window`.
        ranges: (context, 2); the half-open range of context positions in each position's window.
        weights: (positive targets, SPAN_LENGTH); receives the pair weights.
        center_weights: (1, SPAN_LENGTH); receives the sum of the weights of each center.
    """
    window = (len(ranges) - SPAN_LENGTH) // 2
    centers, totals = load(_CENTER_INDICES, 0, 0, SPAN_LENGTH) + window, splat(0, SPAN_LENGTH)
    for target in range(len(weights)):
        position = np.uint32(target + window * objective.cbow)
        start, stop, is_self = ranges[position, 0], ranges[position, 1], centers == position
        if objective.cbow:
            pair_weights = is_self * (stop - start > 1)
        else:
            pair_weights = (centers >= start) * (centers < stop) * (1 - is_self)
            pair_weights *= (objective.max_window + 1) / (2 * window)
        store(weights, target, 0, pair_weights)
        totals += pair_weights
    store(center_weights, 0, 0, totals)
    return np.float32(reduce_sum(totals))


@kernel
def compute_logistic_errors(
    objective: Objective, biases: Floats, scores: Floats, weights: Floats, center_weights: Floats
) -> np.float32:
    """Replace `scores` by the negative gradient of the logistic loss, and return the summed loss.

    This is the loss of negative sampling and NCE for one span (SPAN_LENGTH consecutive center
    words). With `s = score + bias`, a positive pair becomes `weight × sigmoid(-s)`, and a negative
    pair `-negative_weight × center_weight × sigmoid(s)`.

    Args:
        objective: gives `negative_count` and `negative_weight`.
        biases: (targets,) fixed score biases: the positive targets, then the negative samples.
        scores: (at least targets + 3, SPAN_LENGTH); the dot product of each target and each center.
        weights: same shape; the weights of the positive pairs. The rows after them are overwritten.
        center_weights: (1, SPAN_LENGTH); the sum of the positive weights of each center.
    """
    target_count = len(biases)
    positive_count = target_count - objective.negative_count
    for target in range(np.uint32(target_count)):
        logits = load(scores, target, 0, SPAN_LENGTH) + biases[target]
        store(scores, target, 0, 0 - logits if target < positive_count else logits)
    padded_count = np.uint32(target_count + _TARGET_BATCH_SIZE - 1)
    for target in range(np.uint32(positive_count), padded_count):
        weight = -objective.negative_weight if target < target_count else 0.0
        store(weights, target, 0, load(center_weights, 0, 0, SPAN_LENGTH) * weight)
    loss = splat(0, _BATCH_LANES)
    for first in range(0, target_count, _TARGET_BATCH_SIZE):
        signed_weights = load(weights, first, 0, _BATCH_LANES)
        sigmoid, softplus = _compute_sigmoid_and_softplus(load(scores, first, 0, _BATCH_LANES))
        store(scores, first, 0, signed_weights * sigmoid)
        loss = fma(max(signed_weights, 0 - signed_weights), softplus, loss)
    return np.float32(reduce_sum(loss))


@kernel
def compute_softmax_errors(scores: Floats, weights: Floats, center_weights: Floats) -> np.float32:
    """Replace `scores` by the negative gradient of the softmax loss, and return the summed loss.

    A positive target's row becomes its pair weights. A vocabulary word's row becomes
    `-center_weight × its softmax probability` for each center word.

    Args:
        scores: (positive targets + vocabulary, SPAN_LENGTH); the dot product of each target and
            each of the SPAN_LENGTH consecutive center words of a span.
        weights: (positive targets, SPAN_LENGTH) loss weights of the positive pairs.
        center_weights: (1, SPAN_LENGTH); the column sums of `weights`.
    """
    loss, vocabulary_rows = 0.0, range(len(weights), len(scores))
    for center in range(SPAN_LENGTH):
        logits = scores[:, center]
        max_logit, total = logits[len(weights)], 0.0
        for target in vocabulary_rows:
            max_logit = max(max_logit, logits[target])
        for target in vocabulary_rows:
            logits[target] = math.exp(logits[target] - max_logit)
            total += logits[target]
        for target in vocabulary_rows:
            logits[target] *= -center_weights[0, center] / total
        loss += center_weights[0, center] * (max_logit + math.log(total))
        for target in range(len(weights)):
            loss -= weights[target, center] * logits[target]
            logits[target] = weights[target, center]
    return np.float32(loss)


@inlined
def _compute_sigmoid_and_softplus(logits: Any) -> tuple[Any, Any]:
    """Return `sigmoid(logits)` and `log(1 + exp(logits))` for each lane of a SIMD vector.

    Both are polynomial approximations, accurate to three decimals. NaN propagates.
    """
    exponent = max(min(logits, _MAX_LOGIT), -_MAX_LOGIT) * (-1 / 64)
    power = 1 + exponent * (1 + exponent * 0.5)
    for _ in range(6):  # exp(x) is exp(x / 64) squared six times
        power *= power
    sigmoid = 1 / (1 + power)
    # -log(p) is 2 artanh((1 - p) / (1 + p)), whose series converges quickly for p >= 1/2.
    max_probability = max(sigmoid, 1 - sigmoid)
    ratio = (1 - max_probability) / (1 + max_probability)
    square = ratio * ratio
    return sigmoid, max(logits, 0) + ratio * (2 + square * (2 / 3 + square * (2 / 5)))
