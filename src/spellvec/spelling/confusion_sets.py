"""Confusion sets, for the correction of real-word errors such as `dose` for `does`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Arrays, Floats, Ints, compute_offsets
from spellvec.core.system import map_parallel
from spellvec.spelling.candidate_generator import CandidateGenerator, Scores
from spellvec.spelling.candidate_index import MAX_INDEXED_WORDS

_MAX_SET_SIZE = 4
_TRUSTED_WORD_COUNT = 200
"""The most frequent words are never corrected. They are half of a text, and seldom typos."""
_MIN_LOG_ODDS = -5.5
_MIN_CORRECTION_FREQUENCY = 2e-6
_WORD_BATCH_SIZE = 400
_COST_UNITS_PER_NAT = 8
_SAVED_KEYS = ("lookalike_sizes", "lookalike_meant", "lookalike_costs")


@dataclasses.dataclass(frozen=True)
class ConfusionSets:
    """For each vocabulary word, the more frequent words that it may be a typo of."""

    sizes: npt.NDArray[np.uint8]
    """(vocabulary_size,) number of corrections in each word's set."""
    correction_ids: Ints
    """(sizes.sum(),) word ids of the corrections, concatenated in vocabulary order."""
    costs: npt.NDArray[np.uint8]
    """(sizes.sum(),) -log P(word | correction is misspelled), in 1/8 nats."""

    @classmethod
    def from_vocabulary(
        cls, generator: CandidateGenerator, words: Sequence[str], frequencies: Scores
    ) -> Self:
        """Build each word's confusion set: up to 4 more frequent words that it may be a typo of.

        A correction is kept if its typos could explain a significant fraction of the word's
        occurrences in noisy text. The 200 most frequent words, single letters and non-alphabetic
        words get empty sets.

        Args:
            generator: finds and scores similarly spelled words in `words`.
            words: the vocabulary.
            frequencies: (words,) relative frequencies.
        """
        order = np.argsort(-frequencies, kind="stable")[_TRUSTED_WORD_COUNT:MAX_INDEXED_WORDS]
        # A single letter is one edit from every other.
        typo_ids = [i for i in order.tolist() if words[i].isalpha() and len(words[i]) > 1]
        typo_ids.sort(key=lambda i: len(words[i]))
        correction_ids = np.zeros((len(words), _MAX_SET_SIZE), np.min_scalar_type(len(words)))
        log_probs = np.full(correction_ids.shape, -np.inf)

        def fill_batch(start: int) -> None:
            """Store the most probable corrections of the 400 words from `typo_ids[start]` on.

            Write their rows of `correction_ids` and `log_probs`, with -inf for a rejected one.
            """
            batch = np.array(typo_ids[start : start + _WORD_BATCH_SIZE])
            ids, edit_log_probs, *_ = generator.generate_candidates([words[i] for i in batch])
            log_ratios = np.log(frequencies[ids] / frequencies[batch, None])
            is_eligible = (log_ratios > 0) & (frequencies[ids] > _MIN_CORRECTION_FREQUENCY)
            log_odds = np.where(is_eligible, log_ratios + edit_log_probs, -np.inf)
            columns = (-log_odds).argsort(kind="stable")[:, :_MAX_SET_SIZE]
            top = np.arange(len(batch))[:, None], columns
            correction_ids[batch] = ids[top]
            log_probs[batch] = np.where(log_odds[top] > _MIN_LOG_ODDS, edit_log_probs[top], -np.inf)

        map_parallel(fill_batch, range(0, len(typo_ids), _WORD_BATCH_SIZE))
        is_kept = np.isfinite(log_probs)
        costs = np.rint(-_COST_UNITS_PER_NAT * log_probs[is_kept]).clip(0, 255).astype(np.uint8)
        return cls(is_kept.sum(axis=1, dtype=np.uint8), correction_ids[is_kept], costs)

    @classmethod
    def from_state(cls, weights: Arrays, vocabulary_size: int) -> Self:
        """Load the sets from the `lookalike_*` tensors of `weights`; the inverse of `to_state`.

        Words and corrections with an id of `vocabulary_size` or more are dropped.
        """
        sizes, correction_ids, costs = (weights[key] for key in _SAVED_KEYS)
        if vocabulary_size == len(sizes):
            return cls(sizes, correction_ids, costs)
        typo_ids = np.arange(len(sizes)).repeat(sizes)
        is_kept = (typo_ids < vocabulary_size) & (correction_ids < vocabulary_size)
        sizes = np.bincount(typo_ids[is_kept], minlength=vocabulary_size).astype(np.uint8)
        return cls(sizes, correction_ids[is_kept], costs[is_kept])

    def to_state(self) -> Arrays:
        """Return `sizes`, `correction_ids` and `costs` for saving, by their tensor keys."""
        return dict(zip(_SAVED_KEYS, (self.sizes, self.correction_ids, self.costs), strict=True))

    def get_corrections(self, word_ids: Ints) -> tuple[Ints, Floats]:
        """Return the vocabulary words that each of the (n,) `word_ids` may be a typo of.

        Returns:
            The (n, 4) ids of the corrections, padded with 0; and the (n, 4) float32 log
            probability, in nats, that each correction is mistyped as the word, padded with -inf.
        """
        columns = np.arange(_MAX_SET_SIZE)
        mask = columns < self.sizes[word_ids, None]
        entries = (self._offsets[word_ids, None] + columns)[mask]
        ids, log_probs = np.zeros(mask.shape, np.intp), np.full(mask.shape, -np.inf, np.float32)
        ids[mask] = self.correction_ids[entries]
        log_probs[mask] = self.costs[entries] / -_COST_UNITS_PER_NAT
        return ids, log_probs

    @functools.cached_property
    def _offsets(self) -> Ints:
        """(vocabulary_size + 1,) offsets of each word's entries in `correction_ids` and `costs`."""
        return compute_offsets(self.sizes)
