"""Unicode folding for search: merge spellings of one word, and keep distinct words apart."""

import functools
import re
import unicodedata

import regex
from anyascii import anyascii

from spellvec.text.tokenizer import Tokenizer

_TOKENIZER = Tokenizer()
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")
# Other marks distinguish words: Indic vowel signs, Thai tones, kana voicing, the breve of й.
_OPTIONAL_MARKS = regex.compile(
    r"""(?<! \p{Cyrillic} | \p{S} | [\u0300-\u036f] ) [\u0300-\u036f]+
      | (?<= [аеиоуыэюяіє] [\u0306\u0308]? ) [\u0300\u0301]    # stress
      | (?<= е ) \u0308                                       # ё
      | (?<= [\p{Arabic}\p{Hebrew}\p{Syriac}] ) \p{Mn}+       # vowel points
    """,
    regex.VERBOSE,
)
# Transliterating any other script would merge its homophones.
_TRANSLITERATED = regex.compile(r"[\p{Latin}\p{Nd}]+")
_KATAKANA_TO_HIRAGANA = {code_point: code_point - 0x60 for code_point in range(0x30A1, 0x30F7)}
_VARIANTS = _KATAKANA_TO_HIRAGANA | str.maketrans("یکٱ٫٬−–‒", "يكا.,---")


def compute_exact_key(text: str) -> str:
    """Return the exact-match key of `text`, which ignores case, Unicode form and extra whitespace.

    Only a blank `text` has an empty key. A text that normalization erases, such as `™`, is its own
    key.
    """
    return " ".join(_TOKENIZER.fold(text).casefold().split()) or text.strip()


def fold_characters(text: str) -> str:
    """Return `text` in NFD with its orthographic variants merged, for lexical matching.

    Case is folded, optional accents and vowel points are removed, Latin letters, digits and minus
    signs become ASCII, and katakana becomes hiragana.
    """
    return _NON_ASCII_RUN.sub(lambda run: _fold_run(run[0]), _TOKENIZER.fold(text).casefold())


@functools.lru_cache(1 << 12)
def _fold_run(run: str) -> str:
    """Normalize `run`, a string of consecutive case-folded non-ASCII characters.

    Remove optional diacritics, merge variant characters such as katakana and hiragana, and
    transliterate Latin letters and digits to ASCII. Other scripts are not transliterated.
    """
    unmarked = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", run)).translate(_VARIANTS)
    return _TRANSLITERATED.sub(lambda letters: anyascii(letters[0]).lower(), unmarked)
