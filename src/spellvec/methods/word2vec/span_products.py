"""The three matrix products of a span, on rows that are scattered over the embedding matrix.

Each works on tiles that fill eight registers, so that one load serves several products. The two
backward products also prefetch the rows of the next span.
"""

from typing import Any

import numpy as np

from spellvec.core.arrays import Floats, Ints
from spellvec.kernels.jit import inlined, kernel
from spellvec.kernels.simd import NARROW_LANES, WIDE_LANES, fma, load, reduce_sum_x4, splat, store
from spellvec.methods.word2vec.batch import SPAN_LENGTH
from spellvec.methods.word2vec.slots import READ_ROW, get_slot, prefetch_slot, update_slot


@kernel
def score_targets(
    hidden: Floats, center: int, matrix: Floats, slots: Ints, start: int, stop: int, scores: Floats
) -> None:
    """Compute the dot products of four consecutive hidden vectors with a range of target words.

    Sets `scores[t, c] = hidden[c] · matrix[slots[t, READ_ROW]]` for `start <= t < stop` and
    `center <= c < center + 4`.

    Args:
        hidden: (SPAN_LENGTH, width); one hidden vector per center word.
        center: the first of the four centers.
        matrix: (rows, width) embeddings; read only.
        slots: (slots, 3); column READ_ROW is the row of each target's output embedding.
        start: the first target.
        stop: one past the last target.
        scores: (targets, SPAN_LENGTH) output.
    """
    for left in range(start, stop, 2):
        right = min(left + 1, stop - 1)
        left_row, right_row = slots[left, READ_ROW], slots[right, READ_ROW]
        l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = splat(0, NARROW_LANES)
        for column in range(0, hidden.shape[1], NARROW_LANES):
            left_values = load(matrix, left_row, column, NARROW_LANES)
            right_values = load(matrix, right_row, column, NARROW_LANES)
            h0 = load(hidden, center, column, NARROW_LANES)
            h1 = load(hidden, center + 1, column, NARROW_LANES)
            h2 = load(hidden, center + 2, column, NARROW_LANES)
            h3 = load(hidden, center + 3, column, NARROW_LANES)
            l0, r0 = fma(h0, left_values, l0), fma(h0, right_values, r0)
            l1, r1 = fma(h1, left_values, l1), fma(h1, right_values, r1)
            l2, r2 = fma(h2, left_values, l2), fma(h2, right_values, r2)
            l3, r3 = fma(h3, left_values, l3), fma(h3, right_values, r3)
        store(scores, left, center, reduce_sum_x4(l0, l1, l2, l3))
        store(scores, right, center, reduce_sum_x4(r0, r1, r2, r3))


@kernel
def backpropagate_to_centers(
    matrix: Floats,
    targets: Ints,
    positive_count: int,
    errors: Floats,
    output: Floats,
    output_slots: Ints,
    steps: Floats,
    next_slots: Ints,
) -> None:
    """Add `steps × (errors.T @ target embeddings)` to one row of `output` per center word.

    This is the negative gradient of the hidden vectors of a span (SPAN_LENGTH consecutive centers).
    A center sums over the positive targets in its window, and over all negative samples.

    Args:
        matrix: (rows, width) embeddings, from which the targets are read.
        targets: (targets, 3) slots, each the read, base and write rows of one word in `matrix`.
        positive_count: the number of positive targets, which precede the negatives.
        errors: (targets, SPAN_LENGTH); the negative gradient of the loss in each score.
        output: `matrix` itself for skip-gram, and a (SPAN_LENGTH + 1, width) buffer for CBOW.
        output_slots: (SPAN_LENGTH, 3); each center's slot: `output[write] = output[base] + update`.
        steps: (SPAN_LENGTH,) step sizes.
        next_slots: (slots, 3); slots of the next span, whose rows are only prefetched.
    """
    zero, count = splat(0, WIDE_LANES), len(targets)
    for left in range(0, SPAN_LENGTH, 2):
        stop = left + positive_count - SPAN_LENGTH + 2
        left_slot, right_slot = get_slot(output_slots, left), get_slot(output_slots, left + 1)
        left_step, right_step = steps[left], steps[left + 1]
        next_left, next_right = get_slot(next_slots, left), get_slot(next_slots, left + 1)
        for column in range(0, matrix.shape[1], WIDE_LANES):
            prefetch_slot(matrix, next_left, column)
            prefetch_slot(matrix, next_right, column)
            sums = _add_targets((zero, zero), errors, left, matrix, targets, left, stop, column)
            sums = _add_targets(sums, errors, left, matrix, targets, positive_count, count, column)
            update_slot(output, left_slot, column, left_step, sums[0])
            update_slot(output, right_slot, column, right_step, sums[1])


@inlined
def _add_targets(
    sums: tuple[Any, Any],
    errors: Floats,
    center: int,
    matrix: Floats,
    targets: Ints,
    start: int,
    stop: int,
    column: int,
) -> tuple[Any, Any]:
    """Return `sums` plus the error-weighted target embeddings, for two adjacent center words.

    `sums` holds two SIMD vectors, for `center` and `center + 1`, over the WIDE_LANES columns from
    `column`. Center `c` gets `errors[t, c] × matrix[targets[t, READ_ROW]]` for each target
    `start <= t < stop`. `errors` is (targets, centers), and `targets` holds (targets, 3) row
    indices. No array is modified.
    """
    left_sum, right_sum = sums
    for target in range(np.uint32(start), np.uint32(stop)):
        values = load(matrix, targets[target, READ_ROW], column, WIDE_LANES)
        left_sum = fma(splat(errors[target, np.uint32(center)], WIDE_LANES), values, left_sum)
        right_sum = fma(splat(errors[target, np.uint32(center + 1)], WIDE_LANES), values, right_sum)
    return left_sum, right_sum


@kernel
def update_targets(
    matrix: Floats,
    targets: Ints,
    positive_count: int,
    steps: Floats,
    errors: Floats,
    hidden: Floats,
    next_slots: Ints,
) -> None:
    """Add `steps × (errors @ hidden)` to the output embeddings of the targets of one span.

    A span is SPAN_LENGTH consecutive center words. A positive target sums over the centers in its
    window, and a negative sample over all of them.

    Args:
        matrix: (rows, width) embeddings; modified.
        targets: (targets, 3); each target's slot: `matrix[write] = matrix[base] + update`.
        positive_count: the number of positive targets, which precede the negatives.
        steps: (targets,) step sizes.
        errors: (targets, SPAN_LENGTH); the negative gradient of the loss in each score.
        hidden: (SPAN_LENGTH, width); one hidden vector per center.
        next_slots: (slots, 3); slots of the next span, whose rows are only prefetched.
    """
    for left in range(0, len(targets), 2):
        right = min(left + 1, len(targets) - 1)
        start, stop = max(left + SPAN_LENGTH - positive_count, 0), min(right + 1, SPAN_LENGTH)
        if left >= positive_count:
            start, stop = 0, SPAN_LENGTH
        left_slot, right_slot = get_slot(targets, left), get_slot(targets, right)
        left_step, right_step = steps[np.uint32(left)], steps[np.uint32(right)]
        next_left = get_slot(next_slots, SPAN_LENGTH + left)
        next_right = get_slot(next_slots, SPAN_LENGTH + right)
        for column in range(0, matrix.shape[1], WIDE_LANES):
            prefetch_slot(matrix, next_left, column)
            prefetch_slot(matrix, next_right, column)
            left_sum = right_sum = splat(0, WIDE_LANES)
            for row in range(np.uint32(start), np.uint32(stop)):
                values = load(hidden, row, column, WIDE_LANES)
                left_sum = fma(splat(errors[np.uint32(left), row], WIDE_LANES), values, left_sum)
                right_sum = fma(splat(errors[np.uint32(right), row], WIDE_LANES), values, right_sum)
            update_slot(matrix, left_slot, column, left_step, left_sum)
            if right > left:
                update_slot(matrix, right_slot, column, right_step, right_sum)
