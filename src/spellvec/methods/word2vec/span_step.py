"""One gradient step of skip-gram or CBOW on one span, for CPUs.

A span has SPAN_LENGTH centers and one window size. With centers c d e f and a window of 1, its
context is b c d e f g. Each center has a hidden vector, which is scored against a band of the
positive targets and against all the negatives:

    skip-gram: hidden is c's input row             CBOW: hidden is the mean of b's and d's
          b c d e f g  negatives                         c d e f  negatives
       c  + . +        - - -                          c  +        - - -
       d    + . +      - - -                          d    +      - - -
       e      + . +    - - -                          e      +    - - -
       f        + . +  - - -                          f        +  - - -

The scores become errors, which are the negative gradient of the loss. With one row per target:

    updates = errors.T @ targets;   targets += step × errors @ hidden;   sources += step × updates

where CBOW applies a center's update to every word of its window.
"""

from typing import NamedTuple

import numpy as np

from spellvec.core.arrays import Floats, Ints
from spellvec.kernels.jit import inlined, kernel
from spellvec.kernels.simd import (
    WIDE_LANES,
    allocate_padded_matrix,
    fma,
    load,
    reduce_sum,
    splat,
    store,
)
from spellvec.methods.word2vec.batch import SPAN_LENGTH, Objective
from spellvec.methods.word2vec.slots import READ_ROW, count_max_slots
from spellvec.methods.word2vec.span_context import UPDATE_SLOTS, average_context, update_context
from spellvec.methods.word2vec.span_losses import (
    compute_logistic_errors,
    compute_pair_weights,
    compute_softmax_errors,
)
from spellvec.methods.word2vec.span_products import (
    backpropagate_to_centers,
    score_targets,
    update_targets,
)


class SpanWorkspace(NamedTuple):
    """The scratch arrays of one thread."""

    ranges: Ints
    """(context, 2): the half-open range of context positions in each position's window and line."""
    errors: Floats
    """(slots, SPAN_LENGTH): the scores, and then their errors."""
    weights: Floats
    """(slots, SPAN_LENGTH): the loss weight of each (target, center) pair."""
    hidden: Floats
    """(SPAN_LENGTH, width): the hidden vector of each center."""
    updates: Floats
    """(SPAN_LENGTH + 1, width): CBOW's update of each center, and then a row of zeros."""
    window_sum: Floats
    """(1, width): CBOW's sliding-window sum."""
    per_center: Floats
    """(1, SPAN_LENGTH): each center's summed pair weight, and later its step size."""
    steps: Floats
    """(slots,): the step size of each slot."""
    biases: Floats
    """(slots,): the score bias of each target."""


def allocate_workspace(objective: Objective, dim: int) -> SpanWorkspace:
    """Allocate one thread's zeroed scratch arrays for `train_span`, for `dim`-dimensional vectors.

    They fit a span (SPAN_LENGTH consecutive center words) at the widest window of `objective`.
    """
    slot_count = count_max_slots(objective)
    return SpanWorkspace(
        ranges=np.zeros((SPAN_LENGTH + 2 * objective.max_window, 2), np.int64),
        errors=allocate_padded_matrix(slot_count, SPAN_LENGTH, SPAN_LENGTH),
        weights=allocate_padded_matrix(slot_count, SPAN_LENGTH, SPAN_LENGTH),
        hidden=allocate_padded_matrix(SPAN_LENGTH, dim),
        updates=allocate_padded_matrix(SPAN_LENGTH + 1, dim),
        window_sum=allocate_padded_matrix(1, dim),
        per_center=allocate_padded_matrix(1, SPAN_LENGTH),
        steps=np.zeros(slot_count, np.float32),
        biases=np.zeros(slot_count, np.float32),
    )


@kernel
def train_span(
    matrix: Floats,
    objective: Objective,
    line_ids: Ints,
    slots: Ints,
    next_slots: Ints,
    learning_rate: float,
    workspace: SpanWorkspace,
    loss_totals: Floats,
) -> None:
    """Take one SGD step of skip-gram or CBOW on one span: score, compute the loss, clip, update.

    A span is SPAN_LENGTH consecutive center words that share a window size and negative samples.
    Its context is those words plus a window on either side.

    Args:
        matrix: (rows, width) output and input embeddings; modified.
        objective: the loss and its step-size parameters.
        line_ids: (context,); the line of each context word. No window crosses a line.
        slots: (slots, 3); for the positive targets, the negatives and the sources (input words), in
            that order: the row to read, the row to add the update to, and the row to store it in.
        next_slots: the slots of the next span, whose rows are only prefetched.
        learning_rate: the step size before per-word factors and clipping.
        workspace: this thread's scratch arrays.
        loss_totals: (2,); receives the summed loss and the summed weight of the positive pairs.
    """
    _, errors, weights, hidden, updates, window_sum, per_center, steps, biases = workspace
    ranges, center_steps = workspace.ranges[: len(line_ids)], per_center[0]
    window, vocabulary_size = (len(line_ids) - SPAN_LENGTH) // 2, len(objective.output_lr_factors)
    positive_count = SPAN_LENGTH if objective.cbow else len(line_ids)
    target_count = positive_count + objective.negative_count
    targets, sources = slots[:target_count], slots[target_count:]
    for slot in range(np.uint32(target_count)):  # separate loops, so that cache misses overlap
        steps[slot] = learning_rate * objective.output_lr_factors[slots[slot, READ_ROW]]
        biases[slot] = objective.score_biases[slots[slot, READ_ROW]]
    for slot in range(np.uint32(target_count), np.uint32(len(slots))):
        word_id = np.uint32(slots[slot, READ_ROW] - vocabulary_size)
        steps[slot] = learning_rate * objective.input_lr_factors[word_id]

    _compute_window_ranges(line_ids, ranges)
    if objective.cbow:
        squares = average_context(matrix, slots, ranges, window_sum, hidden, errors)
    else:
        squares = _gather_center_vectors(matrix, sources, hidden)
    for center in range(0, SPAN_LENGTH, 4):
        if not objective.cbow:
            score_targets(hidden, center, matrix, slots, center, center + 2 * window + 4, errors)
        score_targets(hidden, center, matrix, slots, positive_count, target_count, errors)

    target_errors, pair_weights = errors[:target_count], weights[:positive_count]
    loss_totals[1] = compute_pair_weights(objective, ranges, pair_weights, per_center)
    if objective.softmax:
        loss_totals[0] = compute_softmax_errors(target_errors, pair_weights, per_center)
    else:
        biases = biases[:target_count]
        loss_totals[0] = compute_logistic_errors(objective, biases, errors, weights, per_center)
    sensitivity = squares / np.float32(SPAN_LENGTH * objective.max_score_change)
    _clip_steps(objective, ranges, target_errors, learning_rate, sensitivity, steps, per_center)

    if objective.cbow:
        backpropagate_to_centers(
            matrix, targets, positive_count, errors, updates, UPDATE_SLOTS, center_steps, next_slots
        )
        remaining = next_slots[min(SPAN_LENGTH + target_count, len(next_slots) - 1) :]
        source_steps = steps[target_count:]
        update_context(matrix, sources, source_steps, ranges, window_sum, updates, remaining)
    else:
        for center in range(SPAN_LENGTH):
            per_center[0, center] *= steps[target_count + center]
        backpropagate_to_centers(
            matrix, targets, positive_count, errors, matrix, sources, center_steps, next_slots
        )
    update_targets(matrix, targets, positive_count, steps, errors, hidden, next_slots)


@kernel
def _compute_window_ranges(line_ids: Ints, ranges: Ints) -> None:
    """Set `ranges[i]` to the half-open range of positions in the context window of position `i`.

    `line_ids` is (SPAN_LENGTH + 2 × window,), the line of each word, and `ranges` has as many rows
    and 2 columns. A range includes `i`, and is cut at the ends of the line and of the array. A
    padding position, whose line is negative, gets only itself.
    """
    window, start, stop = (len(line_ids) - SPAN_LENGTH) // 2, 0, 0
    for index, line_id in enumerate(line_ids):
        if index == stop:
            start, stop = index, index + 1
            while line_id >= 0 and stop < len(line_ids) and line_ids[stop] == line_id:
                stop += 1
        ranges[index, 0] = max(index - window, start)
        ranges[index, 1] = min(index + window + 1, stop)


@kernel
def _gather_center_vectors(matrix: Floats, sources: Ints, hidden: Floats) -> np.float32:
    """Copy skip-gram's hidden vectors into `hidden`, and return the sum of their squared norms.

    Sets `hidden[c] = matrix[sources[c, READ_ROW]]`, the input embedding of center word `c`.
    `sources` holds (SPAN_LENGTH, 3) row indices, and `hidden` is (SPAN_LENGTH, width).
    """
    squares = splat(0, WIDE_LANES)
    for center in range(SPAN_LENGTH):
        row = sources[center, READ_ROW]
        for column in range(0, matrix.shape[1], WIDE_LANES):
            values = load(matrix, row, column, WIDE_LANES)
            store(hidden, center, column, values)
            squares = fma(values, values, squares)
    return np.float32(reduce_sum(squares))


@inlined
def _clip_steps(
    objective: Objective,
    ranges: Ints,
    errors: Floats,
    learning_rate: float,
    sensitivity: float,
    steps: Floats,
    center_scales: Floats,
) -> None:
    """Clip the step sizes of one span, so that no update changes a score by too much.

    A span is SPAN_LENGTH consecutive center words. The step of each target and of each center is
    divided by `max(1, step × its summed absolute errors × sensitivity)`. In CBOW, a center's sum is
    also multiplied by the number of its context words, since its update moves them all.

    Args:
        objective: selects skip-gram or CBOW.
        ranges: (context, 2); the half-open range of context positions in each position's window.
        errors: (targets, SPAN_LENGTH); the negative gradient of the loss in each score.
        learning_rate: the unclipped step size of the centers.
        sensitivity: the mean squared norm of the hidden vectors, over the allowed score change.
        steps: the step sizes of the targets; clipped in place.
        center_scales: (1, SPAN_LENGTH); receives each center's clipping factor, at most 1.
    """
    totals = splat(0, SPAN_LENGTH)
    for target in range(len(errors)):
        target_errors = load(errors, target, 0, SPAN_LENGTH)
        magnitudes = max(target_errors, 0 - target_errors)
        totals += magnitudes
        steps[target] /= max(np.float32(1), steps[target] * reduce_sum(magnitudes) * sensitivity)
    if objective.cbow:
        center_ranges = ranges[(len(ranges) - SPAN_LENGTH) // 2 :]
        for center in range(SPAN_LENGTH):
            center_scales[0, center] = center_ranges[center, 1] - center_ranges[center, 0] - 1
        totals *= load(center_scales, 0, 0, SPAN_LENGTH)
    store(center_scales, 0, 0, 1 / max(totals * (learning_rate * sensitivity), 1))
