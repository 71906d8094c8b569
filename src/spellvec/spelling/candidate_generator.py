"""Generation and scoring of spelling corrections, from a string's letters alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints
from spellvec.spelling.candidate_index import (
    MAX_CANDIDATES,
    MAX_INDEXED_WORDS,
    NO_SOUND,
    CandidateIndex,
)
from spellvec.spelling.edit_model import COST_UNITS_PER_NAT, EditModel
from spellvec.spelling.letter_ngram_model import LetterNgramModel
from spellvec.spelling.sound_keys import SoundHashes, hash_sounds

_MAX_NGRAM_MODEL_WORDS = 40_000
Scores = npt.NDArray[np.float64]


class SpellingCandidates(NamedTuple):
    """Candidate corrections for a batch of strings. Log probabilities are in nats."""

    word_ids: Ints
    """(strings, MAX_CANDIDATES) vocabulary indices, padded with 0."""
    edit_log_probs: Scores
    """(strings, MAX_CANDIDATES) log P(string | candidate), padded with -inf."""
    new_word_log_probs: Scores
    """(strings,) log probability of the string under the letter n-gram model."""
    sound_matches: npt.NDArray[np.bool_]
    """(strings, MAX_CANDIDATES, 2) whether the phonetic keys are equal, and their consonants."""


class CandidateGenerator:
    """Finds the vocabulary words that a string may be a misspelling of, and scores them."""

    def __init__(
        self,
        edit_model: EditModel,
        words: list[str],
        frequencies: Scores,
        use_all_words: bool = False,
        sound_hashes: SoundHashes | None = None,
    ) -> None:
        """Index the 160,000 most frequent `words`, and train a letter n-gram model on them.

        Args:
            edit_model: the costs of letter edits, which score a candidate against a string.
            words: the vocabulary.
            frequencies: (words,) relative frequencies, which sum to 1.
            use_all_words: train the n-gram model on all indexed words, not on 40,000 at most.
            sound_hashes: (leading words, 2) from `hash_sounds`, to find those words by sound too.
        """
        self.edit_model, encode = edit_model, edit_model.alphabet.encode_strings
        self._word_ids = word_ids = np.argsort(-frequencies, kind="stable")[:MAX_INDEXED_WORDS]
        is_sorted = (word_ids == np.arange(len(word_ids))).all()
        words = words[: len(word_ids)] if is_sorted else [words[i] for i in word_ids.tolist()]
        self._words = encode(words)
        self._sound_hashes = None
        if sound_hashes is not None:
            padded = np.concatenate([sound_hashes, np.full((1, 2), NO_SOUND, np.uint32)])
            self._sound_hashes = padded.take(word_ids, axis=0, mode="clip")
        log_frequencies = np.log(frequencies[word_ids])
        self._index = CandidateIndex(edit_model, self._words, log_frequencies, self._sound_hashes)
        stride = 1 if use_all_words else len(words) // _MAX_NGRAM_MODEL_WORDS + 1
        self._ngram_model = LetterNgramModel(encode(words[::stride]))

    def generate_candidates(self, strings: Sequence[str]) -> SpellingCandidates:
        """Find up to 16 vocabulary words that each of `strings` may be a misspelling of.

        Batches of strings of similar length are the fastest.
        """
        typed = self.edit_model.alphabet.encode_strings(strings)
        sounds = None if self._sound_hashes is None else hash_sounds(strings)
        rows, columns, matches = self._index.find_candidates(typed, sounds)
        word_ids = np.zeros((len(strings), MAX_CANDIDATES), np.intp)
        log_probs = np.full(word_ids.shape, -np.inf)
        sound_matches = np.zeros((*word_ids.shape, 2), bool)
        if sounds is not None and self._sound_hashes is not None:
            sound_matches[rows, columns] = self._sound_hashes[matches] == sounds[rows]
        if len(matches):
            costs = self.edit_model.compute_costs(self._words.take(matches), typed.take(rows))
            word_ids[rows, columns] = self._word_ids[matches]
            log_probs[rows, columns] = costs / -COST_UNITS_PER_NAT
        new_word_log_probs = self._ngram_model.compute_log_probs(typed)
        return SpellingCandidates(word_ids, log_probs, new_word_log_probs, sound_matches)

    def score_leave_one_out(self, words: Sequence[str]) -> Scores:
        """Return the (words,) letter n-gram log probabilities of vocabulary `words`, in nats.

        Each word's own n-grams are discounted, so that it is scored as if it were a new word.
        """
        encoded = self.edit_model.alphabet.encode_strings(words)
        return self._ngram_model.compute_log_probs(encoded, leave_one_out=True)
