"""Slots: how the CPU kernels address the embedding matrix.

A *slot* stands for one use of a word in a span (as a positive target, a negative or a source), and
holds three row indices. The word's vector is read from READ_ROW, and an update is applied as
`matrix[WRITE_ROW] = matrix[BASE_ROW] + update`. All three are equal for a row that is updated in
place. Otherwise WRITE_ROW is a *delta row*, which accumulates updates until the round ends, and
BASE_ROW is the same delta row or, for its first update, a row of zeros.
"""

from typing import Any

import numpy as np

from spellvec.core.arrays import Floats, Ints
from spellvec.kernels.jit import inlined
from spellvec.kernels.simd import WIDE_LANES, fma, load, prefetch, splat, store
from spellvec.methods.word2vec.batch import SPAN_LENGTH, Objective

READ_ROW = 0
BASE_ROW = 1
WRITE_ROW = 2
type Slot = tuple[int, int, int]


def count_max_slots(objective: Objective) -> int:
    """Return the number of slots that a span needs at the widest window, `objective.max_window`.

    A span is SPAN_LENGTH consecutive center words. It needs one slot (a reference to an embedding
    row) per center, per word of its context (the centers plus a window on either side), and per
    negative sample.
    """
    return 2 * (SPAN_LENGTH + objective.max_window) + objective.negative_count


@inlined
def get_slot(slots: Ints, index: int) -> Slot:
    """Return `slots[index]` as a tuple, or the last slot if `index` is past the end.

    `slots` is (slots, 3). A slot holds three row indices of the embedding matrix: the row to read,
    the row that an update is added to, and the row that receives the sum. As scalars, they need not
    be reloaded after each store into the matrix.
    """
    slot = slots[np.uint32(min(index, len(slots) - 1))]
    return slot[READ_ROW], slot[BASE_ROW], slot[WRITE_ROW]


@inlined
def update_slot(matrix: Floats, slot: Slot, column: int, step: float, direction: Any) -> None:
    """Set `matrix[write_row] = matrix[base_row] + step × direction` for one block of columns.

    `slot` is (read_row, base_row, write_row). `direction` is a SIMD vector for the WIDE_LANES
    columns that start at `column`.
    """
    base = load(matrix, slot[BASE_ROW], column, WIDE_LANES)
    store(matrix, slot[WRITE_ROW], column, fma(splat(step, WIDE_LANES), direction, base))


@inlined
def prefetch_slot(matrix: Floats, slot: Slot, column: int) -> None:
    """Prefetch the read and write rows of `slot` into the CPU cache; no value changes.

    `slot` is (read_row, base_row, write_row) in `matrix`. Only the WIDE_LANES columns that start at
    `column` are prefetched.
    """
    prefetch(matrix, slot[WRITE_ROW], column, True)
    prefetch(matrix, slot[READ_ROW], column, False)
