"""A compact word bigram model, which scores a spelling correction by its adjacent words.

A word id is an index in the vocabulary, or one of the negative ids `UNKNOWN_WORD` and `LINE_END`.
An array that is indexed by word id has two extra entries at its end for the negative ids.
"""

import bisect
import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Arrays, Floats, Ints, compute_offsets, find_kth_largest
from spellvec.text.corpus import Corpus
from spellvec.text.pair_counts import find_run_starts
from spellvec.text.token_indexer import LINE_END

UNKNOWN_WORD = -2
"""The word id of any out-of-vocabulary word."""
MAX_SAMPLED_TOKENS = 20_000_000
PAGE_BATCH_SIZE = 512
_MAX_SLOTS = 1 << 15
_MAX_BIGRAMS = 450_000
_CODES_PER_DOUBLING = 8
_COUNT_BY_CODE = np.exp2(np.arange(256, dtype=np.float32) / _CODES_PER_DOUBLING)
_PSEUDO_COUNT = 0.5
_SAVED_KEYS = [f"bigram_{key}" for key in ("words", "uses", "sizes", "seconds", "log_counts")]
"""The tensor keys of the array fields of `BigramModel`, in field order."""


class BigramCounts(NamedTuple):
    """Sparse bigram counts in coordinate form. The entries of a repeated bigram add up."""

    first_ids: Ints
    """(entries,) word id of the first word."""
    second_ids: Ints
    """(entries,) word id of the second word."""
    counts: Floats
    """(entries,) occurrences of the bigram."""
    unigram_counts: Floats
    """(vocabulary_size + 2,) occurrences by word id, including those in pruned bigrams."""

    def add_weighted(self, other: BigramCounts, weight: float) -> BigramCounts:
        """Return these counts plus `weight` × the counts of `other`, over the same vocabulary.

        Unigram counts are summed. Bigram entries are concatenated, so a pair may be repeated.
        """
        return BigramCounts(
            np.concatenate([self.first_ids, other.first_ids]),
            np.concatenate([self.second_ids, other.second_ids]),
            np.concatenate([self.counts, np.float32(weight) * other.counts]),
            self.unigram_counts + np.float32(weight) * other.unigram_counts,
        )


class CorpusBigrams(NamedTuple):
    """The bigram model of a corpus, with the vocabulary that its word ids index."""

    words: list[str]
    bigrams: BigramModel

    @classmethod
    def from_token_ids(cls, words: list[str], batches: Iterable[Ints]) -> Self:
        """Count the unigrams and adjacent token pairs of a text, and build its bigram model.

        Args:
            words: the vocabulary.
            batches: 1-D arrays of indices in `words`, with `LINE_END` after each line.
        """
        size, entries = len(words) + 2, []
        unigram_counts = np.zeros(size, np.float32)
        for batch in batches:
            tokens = batch.astype(np.int64) % size
            unigram_counts += np.bincount(tokens, minlength=size)
            keys, counts = np.unique(np.roll(tokens, 1) * size + tokens, return_counts=True)
            entries.append((*np.array(np.divmod(keys, size), np.int32), counts.astype(np.float32)))
        columns: list[Any] = [np.concatenate(arrays) for arrays in zip(*entries, strict=True)]
        return cls(words, BigramModel.from_counts(BigramCounts._make([*columns, unigram_counts])))

    @classmethod
    def from_corpus(cls, corpus: Corpus) -> Self:
        """Build the bigram model of `corpus`, from a uniform sample of up to 20 million tokens."""
        pages = corpus.sample_pages(MAX_SAMPLED_TOKENS)
        batches = np.array_split(pages, len(pages) // PAGE_BATCH_SIZE + 1)
        return cls.from_token_ids(corpus.words, map(corpus.read_pages, batches))


@dataclasses.dataclass(frozen=True)
class BigramModel:
    """Quantized counts of the most frequent bigrams, as a sparse matrix of slots by slots.

    A slot is a word's 15-bit index in this model. Slot 0 stands for every word without a slot of
    its own, slot 1 for the line end, and the others for words in descending order of frequency.
    """

    word_ids: Ints
    """(slots,) word id of each slot."""
    unigram_counts: Floats
    """(slots,) occurrences of each slot."""
    successor_counts: npt.NDArray[np.uint16]
    """(slots,) number of stored bigrams that start with each slot."""
    successor_slots: npt.NDArray[np.uint16]
    """(bigrams,) slot of the second word. Bigrams are sorted by first slot, then second slot."""
    log_counts: npt.NDArray[np.uint8]
    """(bigrams,) round(8 × log2(count))."""
    vocabulary_size: int

    @classmethod
    def from_counts(cls, bigrams: BigramCounts) -> Self:
        """Build a model by summing repeated bigrams, pruning, and quantizing counts to one byte.

        The 32,766 most frequent words are kept, and all others are merged into one unknown word.
        At most the 450,000 most frequent bigrams are kept.
        """
        size, unigram_counts = len(bigrams.unigram_counts) - 2, bigrams.unigram_counts
        top_ids = np.argsort(-unigram_counts[:size], kind="stable")[: _MAX_SLOTS - 2]
        word_ids = np.append([UNKNOWN_WORD, LINE_END], top_ids[unigram_counts[top_ids] > 0])
        slots = _build_slot_lookup(word_ids, size)
        # The low 32 bits of a key carry its count, so that one sort groups keys and counts.
        keys = slots[bigrams.first_ids].astype(np.uint64) * _MAX_SLOTS + slots[bigrams.second_ids]
        keys = keys << 32 | bigrams.counts.view(np.uint32)
        keys.sort()
        counts, keys = keys.astype(np.uint32).view(np.float32), (keys >> 32).astype(np.uint32)
        starts = find_run_starts(keys)
        keys, counts = keys[starts], np.add.reduceat(counts, starts)
        if len(counts) > _MAX_BIGRAMS:
            is_kept = counts > find_kth_largest(counts, _MAX_BIGRAMS)
            keys, counts = keys[is_kept], counts[is_kept]
        return cls(
            word_ids.astype(np.int32),
            np.bincount(slots, unigram_counts).astype(np.float32),
            np.bincount(keys // _MAX_SLOTS, minlength=len(word_ids)).astype(np.uint16),
            (keys % _MAX_SLOTS).astype(np.uint16),
            np.rint(_CODES_PER_DOUBLING * np.log2(counts)).clip(0, 255).astype(np.uint8),
            size,
        )

    @classmethod
    def from_state(cls, weights: Arrays, vocabulary_size: int) -> Self:
        """Load the model from the `bigram_*` tensors of `weights`; the inverse of `to_state`.

        Words with an id of `vocabulary_size` or more are treated as out-of-vocabulary.
        """
        return cls(*(weights[key] for key in _SAVED_KEYS), vocabulary_size)  # type: ignore[call-arg,arg-type]

    def to_state(self) -> Arrays:
        """Return the model's five arrays for saving, by their `bigram_*` tensor keys."""
        fields = zip(_SAVED_KEYS, dataclasses.fields(self), strict=False)
        return {key: getattr(self, field.name) for key, field in fields}

    def remap_counts(self, new_ids: Ints, vocabulary_size: int) -> BigramCounts:
        """Return the dequantized unigram and bigram counts, with the ids of another vocabulary.

        Args:
            new_ids: (self.vocabulary_size,) each word's id in the other vocabulary, or
                `UNKNOWN_WORD` if it has none.
            vocabulary_size: the word count of the other vocabulary.
        """
        size = vocabulary_size + 2
        ids = np.append(new_ids, [UNKNOWN_WORD, LINE_END])[self._loaded_word_ids] % size
        unigram_counts = np.bincount(ids, self.unigram_counts, size).astype(np.float32)
        first_ids, second_ids = ids.repeat(self.successor_counts), ids[self.successor_slots]
        return BigramCounts(first_ids, second_ids, _COUNT_BY_CODE[self.log_counts], unigram_counts)

    def compute_pmi(self, first_slots: Ints, second_slots: Ints) -> Floats:
        """Compute the smoothed pointwise mutual information, in nats, of a batch of word bigrams.

        It is log((count + 0.5) / (expected + 0.5)), where `expected` is the count if the two words
        were independent. The count of a bigram that is not stored is estimated as `expected`,
        capped at about half the smallest stored count.

        Args:
            first_slots: (n,) slots of the first words. A slot is a word's index in this model:
                `self.slots[word_id]`.
            second_slots: (n,) slots of the words that follow them.

        Returns:
            (n,) float32; positive where the bigram is more frequent than chance.
        """
        keys = first_slots * _MAX_SLOTS + second_slots
        positions = self._bigram_keys.searchsorted(keys)
        expected = self.unigram_counts[first_slots] * self._unigram_probabilities[second_slots]
        counts = np.where(
            self._bigram_keys[positions] == keys,
            _COUNT_BY_CODE[self.log_counts.take(positions, mode="clip")],
            np.minimum(expected, np.float32((self.min_count - 1) / 2)),
        )
        return np.log((counts + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT), dtype=np.float32)

    def compute_context_factor(self, previous_id: int, word_id: int, next_id: int) -> float:
        """Return exp of the sum of `compute_pmi` over the two bigrams of three word ids."""
        slots, offsets, successors, unigram_counts, probabilities, codes, counts = (
            self._scalar_views
        )
        factor, slot = 1.0, slots[word_id]
        for first, second in (slots[previous_id], slot), (slot, slots[next_id]):
            expected, stop = unigram_counts[first] * probabilities[second], offsets[first + 1]
            position = bisect.bisect_left(successors, second, offsets[first], stop)
            if position < stop and successors[position] == second:
                count = counts[codes[position]]
            else:
                count = min(expected, (self.min_count - 1) / 2)
            factor *= (count + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT)
        return factor

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _scalar_views(self) -> list[Any]:
        """Memory views, whose items are Python numbers, for `compute_context_factor`."""
        matrix = self.slots, compute_offsets(self.successor_counts), self.successor_slots
        counts = self.unigram_counts, self._unigram_probabilities, self.log_counts, _COUNT_BY_CODE
        return [np.require(array, None, ["C", "A"]).data for array in (*matrix, *counts)]

    @functools.cached_property
    def slots(self) -> npt.NDArray[np.uint32]:
        """The (vocabulary_size + 2,) lookup from word id to slot, the word's index in this model.

        The negative ids `UNKNOWN_WORD` and `LINE_END` index its last two entries. Words too rare
        to have counts of their own map to slot 0.
        """
        return _build_slot_lookup(self._loaded_word_ids, self.vocabulary_size)

    @functools.cached_property
    def min_count(self) -> float:
        """The dequantized count of the least frequent stored bigram."""
        return float(_COUNT_BY_CODE[self.log_counts.min(initial=255)])

    @property
    def _loaded_word_ids(self) -> Ints:
        """`word_ids`, with `UNKNOWN_WORD` for words that a load with `limit` has cut off."""
        return np.where(self.word_ids < self.vocabulary_size, self.word_ids, UNKNOWN_WORD)

    @functools.cached_property
    def _bigram_keys(self) -> npt.NDArray[np.uint32]:
        """The sorted search keys of the stored bigrams, followed by a maximal sentinel.

        A key is first_slot × 2^15 + second_slot, where a slot is a word's index in this model.
        """
        row_keys = np.arange(len(self.word_ids), dtype=np.uint32) * _MAX_SLOTS
        keys = row_keys.repeat(self.successor_counts) + self.successor_slots
        return np.append(keys, np.uint32(2**32 - 1))

    @functools.cached_property
    def _unigram_probabilities(self) -> Floats:
        """`unigram_counts` normalized to sum to 1: each stored word's relative frequency."""
        return self.unigram_counts / self.unigram_counts.sum()


def _build_slot_lookup(word_ids: Ints, vocabulary_size: int) -> npt.NDArray[np.uint32]:
    """Invert `word_ids`: return a lookup from a word id to its index ("slot") in `word_ids`.

    The result has shape (vocabulary_size + 2,); the negative ids `UNKNOWN_WORD` and `LINE_END`
    index its last two entries. `UNKNOWN_WORD` and ids absent from `word_ids` map to slot 0.
    """
    slots = np.zeros(vocabulary_size + 2, np.uint32)
    slots[word_ids] = np.arange(len(word_ids))
    slots[UNKNOWN_WORD] = 0
    return slots
