"""The character vocabulary of a character encoder, and the encoding of words as character ids."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from spellvec.core.arrays import Ints, concatenate_ranges, decode_code_points

PADDING_ID = 0
WORD_BOUNDARY_ID = 1
FIRST_CHARACTER_ID = 2
MAX_ALPHABET_SIZE = 8192
UNSEEN_ID_OFFSET = 1 << 14
"""The id of a character outside the alphabet is this plus its code point, so it stays distinct."""
MAX_ENCODED_WORD_LENGTH = 128
"""In characters. The middle of a longer word is removed."""


class Alphabet:
    """A character vocabulary, in which `characters[i]` has the id `FIRST_CHARACTER_ID + i`."""

    def __init__(self, characters: str) -> None:
        self.characters = characters
        code_points = decode_code_points(characters).astype(np.int64)
        self._id_by_code_point = np.arange(code_points.max(initial=0) + 1) + UNSEEN_ID_OFFSET
        self._id_by_code_point[code_points] = np.arange(len(characters)) + FIRST_CHARACTER_ID
        self._id_by_character = {c: index for index, c in enumerate(characters, FIRST_CHARACTER_ID)}

    @classmethod
    def from_words(cls, words: Sequence[str]) -> Alphabet:
        """Build the alphabet of the most frequent characters of `words`, by descending count."""
        return cls("".join(c for c, _ in Counter("".join(words)).most_common(MAX_ALPHABET_SIZE)))

    @property
    def size(self) -> int:
        """The number of ids, including padding and the word boundary."""
        return FIRST_CHARACTER_ID + len(self.characters)

    def encode_characters(self, words: Sequence[str], width_multiple: int = 1) -> Ints:
        """Return the character ids of `words`, of shape (words, width).

        Each row holds a boundary, the word's characters, a boundary and then padding. The width is
        rounded up to a multiple of `width_multiple`.
        """
        half = MAX_ENCODED_WORD_LENGTH // 2
        words = [w if len(w) <= MAX_ENCODED_WORD_LENGTH else w[:half] + w[-half:] for w in words]
        if len(words) == width_multiple == 1:  # For one word, NumPy's call overhead dominates.
            row = (self._id_by_character.get(c) or UNSEEN_ID_OFFSET + ord(c) for c in words[0])
            return np.array([[WORD_BOUNDARY_ID, *row, WORD_BOUNDARY_ID]], np.int64)
        lengths = np.fromiter(map(len, words), np.int64, len(words))
        codes = decode_code_points("".join(words)).astype(np.int64)
        ids = self._id_by_code_point.take(codes, mode="clip")
        ids = np.where(codes < len(self._id_by_code_point), ids, codes + UNSEEN_ID_OFFSET)
        width = -(-(lengths.max(initial=0) + 2) // width_multiple) * width_multiple
        encoded = np.full(len(words) * width, PADDING_ID, np.int64)
        starts = np.arange(len(words)) * width
        encoded[concatenate_ranges(starts + 1, lengths)] = ids
        encoded[starts] = encoded[starts + lengths + 1] = WORD_BOUNDARY_ID
        return encoded.reshape(len(words), width)
