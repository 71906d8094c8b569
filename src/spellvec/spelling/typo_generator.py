"""Synthetic misspellings sampled from the edit model, as training noise for the encoder."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints
from spellvec.spelling.edit_model import (
    COST_UNITS_PER_NAT,
    DELETE,
    FIRST_REPLACEMENT,
    KEEP,
    SWAP,
    EditModel,
)
from spellvec.spelling.letters import BOUNDARY

MIN_TYPO_WORD_LENGTH = 3
_MAX_EDITS = 4
_ATTEMPTS_PER_EDIT = 10


class TypoGenerator:
    """Samples typos. It never edits a digit or a letter beside one, since `15l` is not `1.5l`."""

    def __init__(self, edit_model: EditModel, vocabulary: Sequence[str]) -> None:
        """Convert the edit costs to sampling rates, zeroing those of edits that involve digits.

        Args:
            edit_model: the costs (negative log probabilities) of letter edits in context.
            vocabulary: the real words, which `misspell_words` never produces as typos.
        """
        self._alphabet, self._vocabulary = edit_model.alphabet, frozenset(vocabulary)
        unknown_id, letter_ids = self._alphabet.unknown_id, np.arange(len(edit_model.left_costs))
        is_digit = self._alphabet.is_digit(letter_ids)
        is_writable = ~is_digit & (letter_ids > BOUNDARY) & (letter_ids < unknown_id)
        self._left_rates = left = np.exp(edit_model.left_costs / np.float32(-COST_UNITS_PER_NAT))
        self._right_rates = right = np.exp(edit_model.right_costs / np.float32(-COST_UNITS_PER_NAT))
        left[..., FIRST_REPLACEMENT:] *= np.tile(is_writable, 2)
        left[..., KEEP] = left[:, unknown_id, FIRST_REPLACEMENT:] = 0
        left[is_digit] = right[is_digit] = right[:, is_digit] = 0
        right[:, [BOUNDARY, unknown_id], SWAP] = 0
        self._trigram_rates = np.einsum("bxo,xao->bxa", left, right)

    def misspell_words(
        self,
        words: Sequence[str],
        rng: np.random.Generator,
        rates: npt.ArrayLike = 1.0,
        min_length: int = MIN_TYPO_WORD_LENGTH,
    ) -> list[str]:
        """Return a copy of `words` in which randomly selected words have 1 to 4 sampled edits.

        A typo that is a vocabulary word is resampled once; if that fails too, the word is kept.

        Args:
            words: the correctly spelled words.
            rng: the source of randomness.
            rates: the probability of misspelling a word, as a scalar or one for each word.
            min_length: shorter words are never changed.
        """
        typos, selected = list(words), np.flatnonzero(rng.random(len(words)) < np.asarray(rates))
        indices = [index for index in selected.tolist() if len(words[index]) >= min_length]
        for _ in range(2):
            samples = self._sample_typos([words[index] for index in indices], rng)
            for index, typo in zip(indices, samples, strict=True):
                typos[index] = words[index] if typo in self._vocabulary else typo
            indices = [index for index in indices if typos[index] == words[index]]
        return typos

    def apply_random_edits(
        self, words: Sequence[str], edit_count: int, rng: np.random.Generator
    ) -> list[str]:
        """Return each of `words` after `edit_count` successive single-letter edits, drawn by `rng`.

        Each edit is sampled 10 times, and the first sample that changes the word is used. Unlike
        with `misspell_words`, the result may be another vocabulary word.
        """
        edited = list(words)
        for _ in range(edit_count):
            attempts = [self._sample_typos(edited, rng, 1) for _ in range(_ATTEMPTS_PER_EDIT)]
            edited = [
                next((typo for typo in typos if typo != word), word)
                for word, *typos in zip(edited, *attempts, strict=True)
            ]
        return edited

    def _sample_typos(
        self, words: Sequence[str], rng: np.random.Generator, max_edits: int = _MAX_EDITS
    ) -> list[str]:
        """Return one randomly edited copy of each of `words`.

        A word gets 1 + Poisson(its total edit rate / 4) edits, at most `max_edits`, or none if no
        letter is editable. Positions and operations are sampled in proportion to their rates.
        """
        if not words:
            return []
        letter_ids, starts, lengths = self._alphabet.encode_strings(words)
        ids = np.minimum(letter_ids, self._alphabet.unknown_id)
        previous, following = np.roll(ids, 1), np.roll(ids, -1)
        previous[starts] = BOUNDARY  # not the last letter of the previous word
        cumulative = np.append(0, self._trigram_rates[previous, ids, following].cumsum(dtype=float))
        totals = cumulative[starts + lengths + 1] - cumulative[starts]
        edit_counts = np.minimum(1 + rng.poisson(totals / 4), max_edits) * (totals > 1e-6)
        rows = np.repeat(np.arange(len(words)), edit_counts)
        draws = cumulative[starts[rows]] + totals[rows] * rng.random(len(rows))
        positions = np.unique(cumulative.searchsorted(draws, side="right") - 1)
        previous, ids, following = previous[positions], ids[positions], following[positions]
        rates = (self._left_rates[previous, ids] * self._right_rates[ids, following]).cumsum(axis=1)
        operations = (rates < rates[:, -1:] * rng.uniform(1e-9, 1, (len(ids), 1))).sum(axis=1)
        rows = starts.searchsorted(positions, side="right") - 1
        return self._apply_edits(words, np.stack([rows, positions - starts[rows], operations], 1))

    def _apply_edits(self, words: Sequence[str], edits: Ints) -> list[str]:
        """Return `words` after the letter deletions, transpositions, replacements and insertions.

        Args:
            words: the strings to edit. The results are NFC-normalized.
            edits: (n, 3) rows of word index, position and `EditModel` operation code. Position 1 is
                the first character of the word's NFD form, and 0 is the boundary before it.
        """
        letters = ["", *self._alphabet.letters, ""]
        characters = [["", *unicodedata.normalize("NFD", word)] for word in words]
        for index, position, operation in edits.tolist():
            word = characters[index]
            if operation == DELETE:
                word[position] = ""
            elif operation != SWAP:
                is_insertion, letter_id = divmod(operation - FIRST_REPLACEMENT, len(letters))
                word[position] = word[position] * is_insertion + letters[letter_id]
            elif not "".join(word[position + 2 : position + 3]).isdigit():
                word[position], word[position + 1] = word[position + 1], word[position]
        return [unicodedata.normalize("NFC", "".join(word)) for word in characters]
