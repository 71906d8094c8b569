"""Strings as letter ids for the edit model: lowercased, with each accent as a separate letter.

Because the circumflex is a letter, one edit turns `île` into `isle` and `fête` into `feste`.
"""

import functools
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints, decode_code_points

BOUNDARY = 0
"""The letter id that separates strings."""
JOINERS = "'-"
DIGITS = "0123456789"
_MAX_LETTERS = 68
_MIN_LETTER_FREQUENCY = 2e-5
_PLANE_2_START = 0x20000
_HANGUL_SYLLABLES = slice(0xAC00, 0xD7A4)
"""NFD text has none of these, so code points from `_PLANE_2_START` up share their 16-bit ids."""
VOWELS = "aeiouyıøæаеиоуыэюяαεηιουω"
HOMOGLYPHS = (
    "aаαɑ bвβь cсϲ dԁđ eеε gɡ hһн iіιı jј kкκ lӏł mмμ nηп oоοø pрρ qԛ sѕ tтτ uυ vν wԝω xхχ yуγ zζ"
)
"""Space-separated groups of letters that look the same in lowercase or in uppercase."""
LETTERS_BY_DIGIT = {
    "0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b", "9": "g",
}  # fmt: skip
"""The letters that each digit replaces in leetspeak."""
_DIGIT_BY_SYMBOL = {"@": "4", "$": "5", "!": "1", "|": "1"}


def is_accent(character: str) -> bool:
    """Return whether `character` is a combining diacritical mark, U+0300 to U+036F.

    The vowel signs of other scripts are letters, not accents.
    """
    return "\u0300" <= character <= "\u036f"


def strip_accents(text: str) -> str:
    """Return `text` in NFC form without combining diacritical marks: `fête` gives `fete`."""
    decomposed = unicodedata.normalize("NFD", text)
    return unicodedata.normalize("NFC", "".join(c for c in decomposed if not is_accent(c)))


def strip_marks(word: str) -> str:
    """Return the lowercase letters and digits of `word`, without accents: `Don't` gives `dont`."""
    return "".join(filter(str.isalnum, strip_accents(word.lower())))


def is_vowel(letter: str) -> bool:
    """Return whether `letter` is a Latin, Cyrillic or Greek vowel, ignoring case and accents."""
    return strip_accents(letter.lower()) in set(VOWELS)


@functools.lru_cache(maxsize=1 << 16)
def get_script(character: str) -> str:
    """Return the first word of a letter's Unicode name, such as "THAI"; "" if it has no script."""
    normalized = unicodedata.normalize("NFKC", character)[0]
    if unicodedata.category(normalized)[0] not in "LM":
        return ""
    script = re.split("[ -]", unicodedata.name(normalized, ""))[0]
    return "" if script in ("COMBINING", "MODIFIER", "VARIATION") else script


def decompose_lowercase(text: str) -> str:
    """Return `text` lowercased and in Unicode NFD form, where accents are separate characters."""
    return unicodedata.normalize("NFD", text).lower()


@functools.cache
def _get_range_column(start: int, stop: int) -> Ints:
    """Return `arange(start, stop)` as a cached (stop - start, 1) column vector."""
    return np.arange(start, stop)[:, None]


class EncodedStrings(NamedTuple):
    """A ragged batch of strings, as one flat array of letter ids."""

    letter_ids: Ints
    """The concatenated strings, with `BOUNDARY` before, between and after them."""
    starts: Ints
    """(strings,) index in `letter_ids` of the boundary before each string."""
    lengths: Ints
    """(strings,) letter counts, without the boundaries."""

    @classmethod
    def from_letter_ids(cls, letter_ids: Ints) -> Self:
        """Locate the strings in the 1-D `letter_ids`, where `BOUNDARY` surrounds each string."""
        boundaries = (letter_ids == BOUNDARY).nonzero()[0]
        return cls(letter_ids, boundaries[:-1], boundaries[1:] - boundaries[:-1] - 1)

    def take(self, indices: Ints) -> Self:
        """Return the strings at `indices`, as a batch that shares this one's `letter_ids` array."""
        return type(self)(self.letter_ids, self.starts[indices], self.lengths[indices])

    def slice_strings(self, start: int, stop: int) -> Self:
        """Return strings `start` to `stop - 1`, with `letter_ids` trimmed to those strings."""
        starts, lengths = self.starts[start:stop], self.lengths[start:stop]
        letter_ids = self.letter_ids[starts[0] : starts[-1] + lengths[-1] + 2]
        return type(self)(letter_ids, starts - starts[0], lengths)

    def to_columns(self, start: int, stop: int) -> Ints:
        """Return the (stop - start, strings) letter ids at positions `start` to `stop - 1`.

        Position 0 is the boundary before a string, and position 1 its first letter. There is no
        padding: positions outside a string read from the adjacent strings.
        """
        return self.letter_ids.take(_get_range_column(start, stop) + self.starts, mode="clip")


class EditAlphabet:
    """The mapping from characters to the uint16 letter ids that the edit model uses."""

    def __init__(self, letters: str) -> None:
        """Build the lookup from code point to letter id. `letters`, ending in `DIGITS`, get 1 to n.

        A homoglyph from another script shares the id of its letter, and a leetspeak symbol (`@`)
        that of its digit. Any other character gets an id of `unknown_id` (n + 1) or above.
        """
        self.letters = letters
        self.unknown_id = len(letters) + 1
        ids = {"\n": BOUNDARY} | {letter: index for index, letter in enumerate(letters, 1)}
        for group in HOMOGLYPHS.split():
            if group_ids := self.get_letter_ids(group):
                ids = dict.fromkeys(group, group_ids[0]) | ids
        ids |= {symbol: ids[digit] for symbol, digit in _DIGIT_BY_SYMBOL.items()}
        unknown_ids = np.arange(self.unknown_id, 1 << 16, dtype=np.uint16)
        self._id_lookup = np.resize(unknown_ids[_HANGUL_SYLLABLES], sys.maxunicode + 1)
        self._id_lookup[:_PLANE_2_START] = np.resize(unknown_ids, _PLANE_2_START)
        self._id_lookup[list(map(ord, ids))] = list(ids.values())

    @classmethod
    def from_words(cls, words: Sequence[str]) -> Self:
        """Build an alphabet of up to 68 most frequent lowercase letters and accents of `words`.

        The apostrophe, the hyphen and the ten digits are always appended.
        """
        counts = Counter(decompose_lowercase("".join(words)))
        min_count = _MIN_LETTER_FREQUENCY * counts.total()
        frequent = [character for character, count in counts.most_common() if count >= min_count]
        letters = [c for c in frequent if unicodedata.category(c)[0] in "LM"]
        return cls("".join(letters[:_MAX_LETTERS]) + JOINERS + DIGITS)

    def encode_strings(self, strings: Sequence[str]) -> EncodedStrings:
        """Convert `strings` to one flat array of uint16 letter ids, separated by `BOUNDARY`.

        Strings are lowercased and NFD-decomposed first. A newline in a string becomes a space.
        """
        text = "\n".join(["", *strings, ""])
        if text.count("\n") > len(strings) + 1:
            text = "\n".join(["", *(string.replace("\n", " ") for string in strings), ""])
        code_points = decode_code_points(decompose_lowercase(text))
        return EncodedStrings.from_letter_ids(self._id_lookup.take(code_points))

    def get_letter_ids(self, characters: str) -> list[int]:
        """Return the letter ids of `characters`, skipping those that are not in the alphabet."""
        return [self.letters.index(c) + 1 for c in characters if c in self.letters]

    def get_category_masks(self) -> npt.NDArray[np.bool_]:
        """Return (4, unknown_id + 1) masks over letter ids: vowels, accents, joiners and digits.

        The joiners are the apostrophe and the hyphen.
        """
        predicates = (is_vowel, is_accent, JOINERS.__contains__, DIGITS.__contains__)
        return np.array([[False, *map(predicate, self.letters), False] for predicate in predicates])

    def is_digit(self, letter_ids: Ints) -> npt.NDArray[np.bool_]:
        """Return a mask of the shape of `letter_ids`, true where the id is that of a digit."""
        return (letter_ids >= self.unknown_id - len(DIGITS)) & (letter_ids < self.unknown_id)
