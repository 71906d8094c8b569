"""Typo augmentation from a precomputed pool, so that the resolver processes each typo once."""

import dataclasses
import re
from collections import defaultdict
from typing import Self

import numpy as np

from spellvec.core.arrays import Ints, compute_offsets
from spellvec.spelling.edit_learning import SpellingPairs
from spellvec.spelling.edit_model import EditModel
from spellvec.spelling.typo_generator import TypoGenerator

_MAX_POOL_SIZE = 300_000
_TOKENS_PER_TYPO = 8
_MAX_TYPO_RATE = 0.5
"""The largest fraction of misspelled tokens in a noisy text."""
_USER_TYPO_FRACTION = 0.4
"""The fraction of a word's typos taken from the user's pairs, if they include the word."""
_MIN_WORD_LENGTH = 2
_NONINITIAL_VOWEL = re.compile(r"(?<=.)[aeiou]")


@dataclasses.dataclass(frozen=True)
class TypoPool:
    """Typos by word: those of word i are `spellings[offsets[i] : offsets[i + 1]]`.

    The token id of `spellings[j]` is the number of words plus j.
    """

    spellings: list[str]
    offsets: Ints

    @classmethod
    def from_counts(
        cls, words: list[str], counts: Ints, edit_model: EditModel, pairs: SpellingPairs, seed: int
    ) -> Self:
        """Generate typos for `words`, in proportion to the square roots of their `counts`."""
        rng = np.random.default_rng(seed)
        weights = np.sqrt(counts) * [len(w) >= _MIN_WORD_LENGTH and w.isalpha() for w in words]
        total = min(_MAX_POOL_SIZE, counts.sum() // _TOKENS_PER_TYPO)
        sizes = (weights * total / max(weights.sum(), 1) + rng.random(len(words))).astype(int)
        sources = [words[index] for index in np.arange(len(words)).repeat(sizes).tolist()]
        user_typos = defaultdict(list)
        for spelling, word in pairs:
            user_typos[word].append(spelling)
        generator = TypoGenerator(edit_model, ())
        spellings = generator.misspell_words(sources, rng, min_length=_MIN_WORD_LENGTH)
        for index, (kind, draw) in enumerate(rng.random((len(sources), 2)).tolist()):
            if (typos := user_typos.get(sources[index])) and kind > 1 - _USER_TYPO_FRACTION:
                spellings[index] = typos[int(draw * len(typos))]
            elif kind < 0.2:
                spellings[index] = _make_chat_spelling(sources[index], draw)
        return cls(spellings, compute_offsets(sizes))

    def inject_typos(
        self, token_ids: Ints, lengths: Ints, noisy_fraction: float, rng: np.random.Generator
    ) -> Ints:
        """Return `token_ids`, concatenated texts of `lengths`, with some ids replaced by typos'.

        Each text is noisy with probability `noisy_fraction`, and then draws its own typo rate.
        """
        is_noisy = rng.random(len(lengths)) < noisy_fraction
        rates = is_noisy * rng.uniform(0.05, _MAX_TYPO_RATE, len(lengths))
        first_ids = len(self.offsets) - 1 + self.offsets[token_ids]
        sizes = self.offsets[token_ids + 1] - self.offsets[token_ids]
        typo_ids = first_ids + (rng.random(len(token_ids)) * sizes).astype(int)
        is_typo = (rng.random(len(token_ids)) < rates.repeat(lengths)) & (sizes > 0)
        return np.where(is_typo, typo_ids, token_ids)


def _make_chat_spelling(word: str, draw: float) -> str:
    """Drop vowels from `word`, or drop or repeat its last letter, as `draw` in [0, 1) selects."""
    if draw < 0.45:
        return _NONINITIAL_VOWEL.sub("", word, count=0 if draw < 0.25 else 1)
    return word[:-1] if draw < 0.8 else word + word[-1] * (1 + (draw > 0.9))
