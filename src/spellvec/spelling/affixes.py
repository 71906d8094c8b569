"""Productive prefixes and suffixes, learned from the vocabulary and its vectors."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from spellvec.core.arrays import Arrays, Floats, Ints, compute_inverse_norms, normalize_rows
from spellvec.spelling.letters import is_vowel

_MAX_AFFIX_LENGTH = 7
_MIN_STEM_LENGTH = 4
_MIN_LEARNING_STEM_LENGTH = 5
"""A shorter word is often part of a longer one by chance."""
_MAX_LEARNING_WORDS = 150_000
_MIN_PAIR_COUNT = 10
_MIN_RELATED_COSINE = 0.35
_MIN_RELATED_FRACTION = 0.3
_COMMON_PREFIX_FRACTION = 0.24
"""Of the count of the most productive prefix."""
_INFLECTION_COUNT = 4
_MAX_PREFIXES = 96
_MAX_SUFFIXES = 128
_SAVED_KEYS = ("affix_counts", "affix_stem_weights", "affix_vectors")


@dataclasses.dataclass(frozen=True)
class Affixes:
    """Affixes that derive new words from known ones, each with its effect on a word's vector."""

    patterns: list[str]
    """`un-` is a prefix, `-ness` a suffix, and `e-ing` a suffix that replaces a final `e`."""
    counts: Ints
    """(affixes,) how many vocabulary words each derives from a related word."""
    stem_weights: Floats
    vectors: Floats
    """(affixes, dim). A derived word's unit vector is about stem weight × stem + affix vector."""

    @classmethod
    def from_vocabulary(cls, words: Sequence[str], vectors: Floats) -> Self:
        """Find the affixes that most often link two of `words` with similar (words, dim) `vectors`.

        Each affix's stem weight and vector are fitted to those pairs by least squares.
        """
        words, vectors = words[:_MAX_LEARNING_WORDS], vectors[:_MAX_LEARNING_WORDS]
        mean = normalize_rows(vectors[:: len(words) // 2000 + 1]).mean(axis=0)
        fits = {}
        for pattern, pairs in _find_affixed_pairs(words).items():
            if len(pairs) < _MIN_PAIR_COUNT:
                continue
            derived, stems = (normalize_rows(vectors[ids]) for ids in np.transpose(pairs))
            cosines = (normalize_rows(derived - mean) * normalize_rows(stems - mean)).sum(axis=1)
            is_related = cosines > _MIN_RELATED_COSINE
            if is_related.sum() >= max(_MIN_PAIR_COUNT, _MIN_RELATED_FRACTION * len(pairs)):
                centered = stems - stems.mean(axis=0)
                weight = (centered * derived).sum() / ((centered**2).sum() + 1e-9)
                fits[pattern] = is_related.sum(), weight, (derived - weight * stems).mean(axis=0)
        ranked = sorted(fits, key=lambda pattern: (-fits[pattern][0], pattern))
        patterns = [pattern for pattern in ranked if pattern[-1] == "-"][:_MAX_PREFIXES]
        patterns += [pattern for pattern in ranked if pattern[-1] != "-"][:_MAX_SUFFIXES]
        return cls(
            patterns,
            np.array([fits[pattern][0] for pattern in patterns], np.int32),
            np.array([fits[pattern][1] for pattern in patterns], np.float32),
            np.array([fits[pattern][2] for pattern in patterns], np.float16),
        )

    @classmethod
    def from_state(cls, patterns: list[str], weights: Arrays) -> Self:
        """Load the affixes `patterns` with their saved `affix_*` arrays."""
        return cls(patterns, *(weights[key] for key in _SAVED_KEYS))

    def to_state(self) -> Arrays:
        """Return the arrays for saving, by `affix_*` key."""
        return dict(zip(_SAVED_KEYS, (self.counts, self.stem_weights, self.vectors), strict=True))

    def find_derivations(self, string: str, word_to_id: Mapping[str, int]) -> list[tuple[int, int]]:
        """Return each (affix index, stem id) that spells `string`, with a stem in `word_to_id`."""
        prefixes, suffixes = self._lookups
        derivations = []
        for length in range(1, min(len(string) - _MIN_STEM_LENGTH + 1, _MAX_AFFIX_LENGTH) + 1):
            if (affix := prefixes.get(string[:length])) is not None:
                stem = string[length:]
                is_typo = length == 1 and (string[0] == stem[0] or len(stem) <= _MIN_STEM_LENGTH)
                if not is_typo and stem in word_to_id:
                    derivations.append((affix, word_to_id[stem]))
            for affix, ending in suffixes.get(string[-length:], ()):
                stem = string[:-length] + ending
                if len(stem) >= _MIN_STEM_LENGTH and stem in word_to_id:
                    derivations.append((affix, word_to_id[stem]))
        return derivations

    def is_prefix(self, affix_id: int) -> bool:
        """Return whether an affix is a prefix."""
        return self.patterns[affix_id][-1] == "-"

    def is_coinage(self, affix_id: int, stem: str, word_to_id: Mapping[str, int]) -> bool:
        """Return whether a derivation is of the kind that writers coin freely, such as `reindex`.

        It has one of the most productive prefixes, and a stem that is not short or inflected.
        """
        if not (self.is_prefix(affix_id) and len(self.patterns[affix_id]) > 2):
            return False
        is_productive = self.counts[affix_id] >= _COMMON_PREFIX_FRACTION * self.counts[0]
        if len(stem) < _MIN_STEM_LENGTH or not is_productive:
            return False
        inflections = itertools.islice(self._lookups[1], _INFLECTION_COUNT)
        return not any(stem.endswith(s) and stem[: -len(s)] in word_to_id for s in inflections)

    def derive_vectors(self, affix_ids: Ints, stems: Floats) -> Floats:
        """Return the (n, dim) vectors of `stems` with their affixes. Each keeps its stem's norm."""
        scales = compute_inverse_norms(stems)[:, None]
        derived = stems * scales * self.stem_weights[affix_ids, None] + self.vectors[affix_ids]
        return normalize_rows(derived) / scales

    @functools.cached_property
    def _lookups(self) -> tuple[dict[str, int], dict[str, list[tuple[int, str]]]]:
        """The affix index by prefix; and by suffix, the indices with the endings they replace."""
        prefixes, suffixes = {}, defaultdict(list)
        for index, pattern in enumerate(self.patterns):
            before, after = pattern.split("-")
            if after:
                suffixes[after].append((index, before))
            else:
                prefixes[before] = index
        return prefixes, dict(suffixes)


def _find_affixed_pairs(words: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """Return, by affix pattern, the (derived word, stem) indices among the alphabetic `words`."""
    stem_ids = {
        word: index
        for index, word in enumerate(words)
        if word.isalpha() and len(word) >= _MIN_LEARNING_STEM_LENGTH
    }
    by_truncation = defaultdict(list)
    for word, index in stem_ids.items():
        by_truncation[word[:-1]].append((word[-1], index))
    pairs = defaultdict(list)
    for word, index in stem_ids.items():
        for length in range(1, min(len(word) - _MIN_STEM_LENGTH, _MAX_AFFIX_LENGTH) + 1):
            start, suffix = word[:-length], word[-length:]
            # A single consonant is a prefix only by chance.
            if word[length:] in stem_ids and (length > 1 or is_vowel(word[0])):
                pairs[f"{word[:length]}-"].append((index, stem_ids[word[length:]]))
            if start in stem_ids:
                pairs[f"-{suffix}"].append((index, stem_ids[start]))
            elif length > 1:
                for ending, stem_id in by_truncation.get(start, ()):
                    if ending != suffix[0] and stem_id < index:
                        pairs[f"{ending}-{suffix}"].append((index, stem_id))
    return pairs
