"""CBOW's forward and backward passes over the context of a span, each by a sliding-window sum."""

import numpy as np

from spellvec.core.arrays import Floats, Ints
from spellvec.kernels.jit import inlined, kernel
from spellvec.kernels.simd import WIDE_LANES, fma, load, reduce_sum, splat, store
from spellvec.methods.word2vec.batch import SPAN_LENGTH
from spellvec.methods.word2vec.slots import READ_ROW, get_slot, prefetch_slot, update_slot

type _Range = tuple[int, int]
UPDATE_SLOTS = np.array([(row, SPAN_LENGTH, row) for row in range(SPAN_LENGTH)], np.uint32)
"""Slots into `SpanWorkspace.updates`. Their base is its last row, of zeros, so a write assigns."""


@kernel
def average_context(
    matrix: Floats, slots: Ints, ranges: Ints, window_sum: Floats, hidden: Floats, scores: Floats
) -> np.float32:
    """Compute CBOW's hidden vectors for one span (SPAN_LENGTH consecutive center words).

    The hidden vector of a center is the mean input embedding of the other words in its window.

    Args:
        matrix: (rows, width) embeddings; read only.
        slots: (slots, 3) row indices into `matrix`. The first slots are the centers' output rows,
            and the last are the input rows of the context: the centers plus a window on each side.
        ranges: (context, 2); the half-open range of context positions in each position's window.
        window_sum: (1, width) scratch row.
        hidden: (SPAN_LENGTH, width); receives the hidden vectors.
        scores: (targets, SPAN_LENGTH); `scores[c, c]` receives the dot product of the hidden vector
            and the output embedding of center `c`.

    Returns:
        The sum of the squared norms of the hidden vectors.
    """
    sources = slots[len(slots) - len(ranges) :]
    window, squares = (len(ranges) - SPAN_LENGTH) // 2, splat(0, WIDE_LANES)
    summed_range = 0, 0
    for center in range(SPAN_LENGTH):
        start, stop = ranges[window + center, 0], ranges[window + center, 1]
        summed_range = _move_window_sum(window_sum, matrix, sources, summed_range, (start, stop))
        source, target = sources[np.uint32(window + center), READ_ROW], slots[center, READ_ROW]
        scale, products = np.float32(1) / np.float32(max(stop - start - 1, 1)), splat(0, WIDE_LANES)
        for column in range(0, matrix.shape[1], WIDE_LANES):
            total = load(window_sum, 0, column, WIDE_LANES)
            mean = (total - load(matrix, source, column, WIDE_LANES)) * scale
            store(hidden, center, column, mean)
            squares = fma(mean, mean, squares)
            products = fma(mean, load(matrix, target, column, WIDE_LANES), products)
        scores[center, center] = reduce_sum(products)
    return np.float32(reduce_sum(squares))


@kernel
def update_context(
    matrix: Floats,
    sources: Ints,
    steps: Floats,
    ranges: Ints,
    window_sum: Floats,
    updates: Floats,
    next_slots: Ints,
) -> None:
    """Apply CBOW's gradient to the input embeddings of the context words of one span.

    A span is SPAN_LENGTH consecutive center words, and its context is those plus a window on either
    side. Each context word gets its step size × the sum of `updates` over the centers in its
    window, itself excluded.

    Args:
        matrix: (rows, width) embeddings; modified.
        sources: (context, 3); each word's read, base and write rows in `matrix`. Its write row is
            set to its base row (itself, or an accumulator) plus the update.
        steps: (context,) step sizes.
        ranges: (context, 2); the half-open range of context positions in each position's window.
        window_sum: (1, width) scratch row.
        updates: (SPAN_LENGTH + 1, width); the negative gradient of each center's hidden vector,
            then a row of zeros.
        next_slots: (slots, 3); the next span's, of which one is prefetched per context position.
    """
    window, summed_range = (len(sources) - SPAN_LENGTH) // 2, (0, 0)
    for position in range(len(sources)):
        start = min(max(ranges[position, 0] - window, 0), SPAN_LENGTH)
        stop = min(max(ranges[position, 1] - window, 0), SPAN_LENGTH)
        centers = start, stop
        summed_range = _move_window_sum(window_sum, updates, UPDATE_SLOTS, summed_range, centers)
        center = position - window if window <= position < window + SPAN_LENGTH else SPAN_LENGTH
        slot, step = get_slot(sources, position), steps[position]
        next_slot = get_slot(next_slots, position)
        for column in range(0, matrix.shape[1], WIDE_LANES):
            prefetch_slot(matrix, next_slot, column)
            total = load(window_sum, 0, column, WIDE_LANES)
            update = total - load(updates, center, column, WIDE_LANES)
            update_slot(matrix, slot, column, step, update)


@inlined
def _move_window_sum(
    window_sum: Floats, matrix: Floats, slots: Ints, old_range: _Range, new_range: _Range
) -> _Range:
    """Advance a sliding-window sum of rows from `old_range` to `new_range`, and return `new_range`.

    On entry, `window_sum` (1, width) is the sum of `matrix[slots[i, READ_ROW]]` over `i` in the
    half-open `old_range`. Rows that enter are added and rows that leave are subtracted, in place;
    the sum restarts from zero if the ranges do not overlap. Neither end may move backward.
    """
    start, stop = old_range
    if new_range[0] >= stop:
        start = stop = new_range[0]
        for column in range(0, matrix.shape[1], WIDE_LANES):
            store(window_sum, 0, column, splat(0, WIDE_LANES))
    while start < new_range[0] or stop < new_range[1]:
        leaves, enters = start < new_range[0], stop < new_range[1]
        old, new = slots[np.uint32(start), READ_ROW], slots[np.uint32(stop - 1 + enters), READ_ROW]
        plus, minus = splat(enters, WIDE_LANES), splat(0 - leaves, WIDE_LANES)
        for column in range(0, matrix.shape[1], WIDE_LANES):
            entering = load(matrix, new, column, WIDE_LANES)
            total = fma(plus, entering, load(window_sum, 0, column, WIDE_LANES))
            store(window_sum, 0, column, fma(minus, load(matrix, old, column, WIDE_LANES), total))
        start, stop = start + leaves, stop + enters
    return new_range
