"""A letter 5-gram language model, which scores how plausible a string is as a new word."""

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints
from spellvec.spelling.letters import BOUNDARY, EncodedStrings

_HASH_BITS = 20
_BACKOFF_PSEUDO_COUNT = np.float32(6)
_UNIGRAM_PSEUDO_COUNT = np.float32(1e-3)
_LETTER_MULTIPLIER = np.uint32(0x9E3779B1)
_CONTEXT_MULTIPLIER = np.uint32(0x85EBCA77)
_ORDER_SEEDS = np.array([0x27D4EB2F, 0x165667B1, 0xD3A2646D, 0xFD7046C5, 0xB55A4F09], np.uint32)


class LetterNgramModel:
    """An interpolated letter 5-gram model with hashed counts."""

    def __init__(self, words: EncodedStrings) -> None:
        """Count the letter 1- to 5-grams of `words` in a hash table of 2^20 buckets."""
        self._counts = np.zeros(1 << _HASH_BITS, np.float32)
        np.add.at(self._counts, _hash_ngrams(words.letter_ids).ravel(), np.float32(1))
        self._letter_count = len(words.letter_ids)

    def compute_log_probs(
        self, strings: EncodedStrings, *, leave_one_out: bool = False
    ) -> npt.NDArray[np.float64]:
        """Return the (strings,) log probability in nats of each string's letters and its end.

        Args:
            strings: the strings to score under the interpolated letter 5-gram model.
            leave_one_out: subtract 1 from every n-gram count, to score training words as unseen.
        """
        counts = self._counts.take(_hash_ngrams(strings.letter_ids))  # (order, position)
        if leave_one_out:
            counts = np.maximum(counts - 1, 0)
        probabilities = (counts[0, 1:] + _UNIGRAM_PSEUDO_COUNT) / (self._letter_count + 1)
        contexts = np.where(strings.letter_ids[:-1] == BOUNDARY, counts[0, :-1], counts[:-1, :-1])
        weights = 1 / (contexts + _BACKOFF_PSEUDO_COUNT)
        # Hashes may collide, and no n-gram is more frequent than its context.
        estimates = np.minimum(counts[1:, 1:], contexts) * weights
        for estimate, backoff in zip(estimates, _BACKOFF_PSEUDO_COUNT * weights, strict=True):
            probabilities = estimate + backoff * probabilities
        return np.asarray(np.add.reduceat(np.log(probabilities, dtype=np.float64), strings.starts))


def _hash_ngrams(letter_ids: Ints) -> Ints:
    """Hash the letter 1- to 5-grams that end at each position of the 1-D `letter_ids`.

    `letter_ids` holds strings separated by `BOUNDARY`. An n-gram is padded at its string's start,
    so it never includes letters of the previous string.

    Returns:
        (5, positions) 20-bit bucket indices; row k is for the n-grams of order k + 1.
    """
    hashes = letter_ids * _LETTER_MULTIPLIER + _ORDER_SEEDS[:, None]
    multipliers = (letter_ids[:-1] != BOUNDARY) * _CONTEXT_MULTIPLIER
    for shorter, longer in zip(hashes[:-1, :-1], hashes[1:, 1:], strict=True):
        longer += shorter * multipliers
    return np.asarray(hashes >> 32 - _HASH_BITS)
