"""The noisy-channel edit model (Brill and Moore 2000): a context-dependent edit distance."""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Arrays, Ints
from spellvec.spelling.letters import BOUNDARY, EditAlphabet, EncodedStrings

COST_UNITS_PER_NAT = 6
"""A cost is a negative log probability, rounded to integer units so that sums are exact."""
# The operation codes: see `EditModel`.
KEEP = 0
DELETE = 1
SWAP = 2
FIRST_REPLACEMENT = 3
BAND_RADIUS = 3
"""The maximum difference between aligned positions in the word and in the typed string."""
MAX_ALIGNED_LENGTH = 40
UNREACHABLE_COST = 2000
_MAX_STEP_COST = 254
_ELONGATION_COST = COST_UNITS_PER_NAT
_SAVED_KEYS = ("rules_before", "rules_after", "rules_classes")
Costs = npt.NDArray[np.int16]


class Lattice(NamedTuple):
    """The banded edit distance matrices of a batch of (word, typed string) pairs.

    Arrays have shape (word position, diagonal, pair), and `delete` (word position, pair). Cell
    (i, BAND_RADIUS + d) aligns the first i letters of the word with the first i + d typed letters.
    `totals` is the minimum cost of that alignment; the others are the costs of its last operation.
    """

    totals: Costs
    replace: Costs
    insert: Costs
    delete: Costs
    swap: Costs


@dataclasses.dataclass(frozen=True)
class EditModel:
    """The cost of each edit operation on a letter, given the letters on either side of it.

    The operation codes are `KEEP`, `DELETE`, `SWAP` (transpose with the next letter),
    `FIRST_REPLACEMENT + id` (replace by letter `id`) and `first_insertion + id` (insert letter `id`
    after it). The boundary before a word counts as a letter, so that an insertion can follow it.
    An operation costs the sum of its entries in `left_costs` and `right_costs`.
    """

    alphabet: EditAlphabet
    left_costs: npt.NDArray[np.int8]
    """(previous letter, letter, operation), in 1/6 nats."""
    right_costs: npt.NDArray[np.int8]
    """(letter, next letter, operation), in 1/6 nats."""
    letter_classes: Ints
    """(letters,) one id for letters that are often confused; -1 for those often omitted."""

    @classmethod
    def from_state(cls, letters: str, weights: Arrays) -> Self:
        """Load an edit model from its alphabet, `letters`, and the saved `rules_*` tensors."""
        return cls(EditAlphabet(letters), *(weights[key] for key in _SAVED_KEYS))

    def to_state(self) -> Arrays:
        """Return the two cost tensors and the letter classes for saving, by `rules_*` key."""
        arrays = self.left_costs, self.right_costs, self.letter_classes
        return dict(zip(_SAVED_KEYS, arrays, strict=True))

    @property
    def first_insertion(self) -> int:
        """The first insertion operation code: `first_insertion + id` inserts the letter `id`."""
        return FIRST_REPLACEMENT + len(self.left_costs)

    def compute_costs(self, words: EncodedStrings, typed: EncodedStrings) -> Costs:
        """Compute the weighted edit distance from `words[i]` to `typed[i]`, for each i.

        The lengths in a pair must differ by at most `BAND_RADIUS`.

        Returns:
            (pairs,) int16: the negative log probability of the best edit sequence, in 1/6 nats.
        """
        diagonals = typed.lengths - words.lengths + BAND_RADIUS
        totals = self.compute_lattice(words, typed).totals
        return np.asarray(totals[words.lengths, diagonals, np.arange(len(diagonals))])

    def compute_lattice(self, words: EncodedStrings, typed: EncodedStrings) -> Lattice:
        """Fill the banded Damerau-Levenshtein matrix from each of `words` to its `typed` string.

        Operation costs come from this model. At most two insertions are consecutive.

        Returns:
            The minimum costs and the cost of each operation, as int16 in 1/6 nats, by (word
            position, diagonal, pair). Cell (i, BAND_RADIUS + d) aligns the first i letters of the
            word with the first i + d typed letters.
        """
        row_count = int(words.lengths.max()) + 1
        source = words.to_columns(-1, row_count + 1)
        target = typed.to_columns(-BAND_RADIUS, row_count + BAND_RADIUS)
        is_match = source[1:-1, None] == target[_get_band_indices(row_count)]
        replace, insert, delete, swap = self._gather_operation_costs(source, target, is_match)
        swaps = np.full(is_match.shape, UNREACHABLE_COST, np.int16)
        is_transposed = is_match[1:, :-2] & is_match[:-1, 2:]
        np.copyto(swaps[1:, 1:-1], swap[:-1, None], where=is_transposed)
        can_swap = [False, *is_transposed.any(axis=(1, 2)).tolist()]

        totals = np.full(is_match.shape, UNREACHABLE_COST, np.int16)
        totals[0, BAND_RADIUS] = 0
        add, minimum, previous, previous_upper = np.add, np.minimum, totals[0], totals[0]
        # `lower` and `upper` are views of a row without its last and its first diagonal.
        rows = zip(totals, totals[:, :-1], totals[:, 1:], insert[:, 1:], strict=True)
        for position, (row, lower, upper, insertions) in enumerate(rows):
            if position:
                add(previous, replace[position], out=row)
                minimum(lower, previous_upper + delete[position], out=lower)
                if can_swap[position] and position > 1:
                    minimum(row, totals[position - 2] + swaps[position], out=row)
            minimum(upper, lower + insertions, out=upper)
            minimum(upper, lower + insertions, out=upper)  # a second consecutive insertion
            previous, previous_upper = row, upper
        return Lattice(totals, replace, insert, delete, swaps)

    def _gather_operation_costs(
        self, source: Ints, target: Ints, is_match: npt.NDArray[np.bool_]
    ) -> tuple[Costs, Costs, Costs, Costs]:
        """Look up the cost of each edit operation at each cell of a banded edit distance matrix.

        An insertion that elongates a letter (`sooo`) has a fixed low cost.

        Args:
            source: (rows + 2, pairs) letter ids of the intended words, with one letter of context
                at each end.
            target: (rows + 6, pairs) letter ids of the typed strings, padded by the band radius.
            is_match: (rows, 7, pairs) whether the two letters of a cell are equal.

        Returns:
            Int16 costs in 1/6 nats: replacement (or keeping, on a match) and insertion, both
            (rows, 7, pairs); then deletion and transposition, both (rows, pairs).
        """
        size, unknown_id = len(self.left_costs), self.alphabet.unknown_id
        band = _get_band_indices(len(is_match))
        clipped = np.minimum(source, unknown_id, dtype=np.intp)
        clipped[0] = BOUNDARY  # not the last letter of the previous word
        contexts = ((clipped[:-1] * size + clipped[1:]) * (size + 1))[:, None]
        columns = np.empty((len(is_match), 2 * BAND_RADIUS + 2, source.shape[1]), np.intp)
        columns[:, :-1], columns[:, -1] = np.minimum(target, unknown_id)[band], size
        left, right = self._packed_costs
        packed = left.take(contexts[:-1] + columns).view(np.int16)
        packed += right.take(contexts[1:] + columns).view(np.int16)
        packed *= packed > 0
        low, high = packed[..., ::2].copy(), packed[..., 1::2].copy()
        replace, insert = low[:, :-1], high[:, :-1]
        if source.max() >= unknown_id:  # distinct unknown letters share costs, but do not match
            is_unknown = (clipped[1:-1, None] == unknown_id) & (columns[:, :-1] == unknown_id)
            replace[~is_match & is_unknown] = _MAX_STEP_COST
        is_repeat = target[1:] == target[:-1]
        if (is_triple := is_repeat[1:] & is_repeat[:-1] & (target[2:] != BOUNDARY)).any():
            is_elongated = np.zeros(target.shape, bool)
            is_elongated[2:] = is_triple & ~self.alphabet.is_digit(target[2:])
            is_elongated[1:-1] |= is_elongated[2:]
            np.copyto(insert, _ELONGATION_COST, where=is_elongated[band])
        return replace, insert, low[:, -1], high[:, -1]

    @functools.cached_property
    def _packed_costs(self) -> list[npt.NDArray[np.int32]]:
        """`left_costs` and `right_costs` with two int16 costs per int32, so one gather reads both.

        Each is a flattened (letters, letters, letters + 1) array. For a pair of adjacent letters,
        entry `id` holds the costs of replacement by letter `id` (or of keeping it) and of its
        insertion. The last entry holds the costs of deletion and transposition.
        """
        packed, letter_ids = [], np.arange(len(self.left_costs))
        for is_right, costs in enumerate((self.left_costs, self.right_costs)):
            low = costs[..., [*range(FIRST_REPLACEMENT, self.first_insertion), DELETE]]
            high = costs[..., [*range(self.first_insertion, costs.shape[-1]), SWAP]]
            contexts = (letter_ids, slice(None)) if is_right else (slice(None), letter_ids)
            low[(*contexts, letter_ids)] = costs[(*contexts, KEEP)]
            packed.append(np.stack([low, high], axis=-1).astype(np.int16, order="C"))
        return [costs.view(np.int32).ravel() for costs in packed]


@functools.cache
def _get_band_indices(row_count: int) -> Ints:
    """Return the (row_count, 2 × BAND_RADIUS + 1) sliding-window indices: entry (i, d) is i + d.

    They select the typed letters that each row of a banded edit distance matrix compares.
    """
    return np.arange(row_count)[:, None] + np.arange(2 * BAND_RADIUS + 1)
