"""Unicode normalization and rule-based word tokenization. docs/text.md states the rules."""

import functools
import re
import unicodedata
from typing import Any, Self

import regex

from spellvec.core.options import option
from spellvec.core.settings.base_settings import Tokenization
from spellvec.text.segmentation import Segmenter, segment_words
from spellvec.text.symbol_rewriting import rewrite_symbols

_LATEST_REVISION = 3
_REPLACEMENTS = {
    **dict.fromkeys("\u2018\u2019\u02bc\u00b4\uff07", "'"),
    **dict.fromkeys("\u2010\u2011", "-"),
    # NFKC would append the trademark signs to their word as "tm" and "sm".
    **dict.fromkeys("\x00\u200b\u2122\u2120", " "),
    "œ": "oe",
    "Œ": "Oe",
}
# Soft hyphens, byte-order and direction marks, joiners, variation selectors, Arabic tatweel.
_INVISIBLE = "\u00ad\ufeff\u200d-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\u0640"
_REPLACED = re.compile(f"[{''.join(_REPLACEMENTS)}{_INVISIBLE}]")
_JOINER = "\u200d"
_EMOJI_JOINER = regex.compile(
    r"(?<=\p{Extended_Pictographic}\ufe0f?)\u200d(?=\p{Extended_Pictographic})"
)
_SKIN_TONE = re.compile("[\U0001f3fb-\U0001f3ff]")
# NFKC would turn 10² into 102, and 1½ into 11⁄2.
_SUPERSCRIPT_AFTER_DIGIT = re.compile("[²³¹¼-¾⁰⁴-⁹⅐-⅞](?<=[0-9].)")
# Normalizing sorts a run of marks in quadratic time. Unicode's stream-safe limit is 30.
_EXCESS_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")

_ELIDED = "[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|un|(?:a|da|de|ne|su|que)ll|quest"
_PUNCTUATION = r"| <unk> | [\p{P}\p{S}]"
_EDGE_PUNCTUATION = '("', '.,;:!?"'
"""Characters that no rule keeps at the start of a word, and those at its end."""
# Punctuation or a symbol, except where it is part of a name: an apostrophe, an ampersand, or the
# period of an initial or a title (`John F. Kennedy`, `St. Louis`).
_PHRASE_BOUNDARY = r"""
    (?!['&]) [\p{P}\p{S}]
    (?<! (?<![\p{L}\p{M}\p{N}'-])
         (?i: \p{Cased} | ste? | mrs? | ms | dr | mt | ft | ph | prof ) \. )
"""
_MAX_CACHED_LENGTH = 16
UNKNOWN_TOKEN = "<unk>"
_DOTLESS_I_LANGUAGES = ("tr", "az")


def _build_word_pattern(revision: int) -> str:
    """Return the verbose regular expression that matches a line end, or a word of `revision`."""
    inside, ending, emoji = "", "", ""
    if revision > 1:
        inside = r"""| (?<=[lL])·(?=[lL]) | (?<=[א-ת]\p{M}*)"(?=[א-ת])"""
        ending = r"(?: (?<=[א-ת]\p{M}*)' )?"
        emoji = r"""
            (?: \u200d \p{Extended_Pictographic} | [\U000e0020-\U000e007f] )*
          | \p{Regional_Indicator}{2}
        """
    return rf"""
        \n | [a-z]++(?=[.,!?]?\s)                    # fast paths for the most common cases
      | (?i:{_ELIDED})'(?=\p{{L}}{{2}}|[àayè]\b)     # French and Italian elision: l'
      | (?<=[\p{{L}}\p{{M}}\p{{N}}])'[sS]\b          # English 's
      | \p{{L}}(?:\+\+|\#(?!\w))                     # c++, c#
      | [\p{{L}}\p{{N}}] [\p{{L}}\p{{M}}\p{{N}}]*
        (?: (?: [-\u200c\u2044] | _+ | '(?![sS]\b) | (?<=\d)[.,](?=\d) {inside} )
            [\p{{L}}\p{{N}}] [\p{{L}}\p{{M}}\p{{N}}]* )* {ending}
      | (?![©®])\p{{Extended_Pictographic}} {emoji}
    """


@functools.cache
def _compile_token_pattern(split: str, revision: int) -> regex.Pattern[str]:
    """Compile the pattern for a token in the mode `split`, or a line end, which separates texts."""
    word = r"\n | [^\s\x1c-\x1f]+" if split == "spaces" else _build_word_pattern(revision)
    return regex.compile(word + _PUNCTUATION * (split == "punctuation"), regex.VERBOSE)


@functools.cache
def _compile_boundary_pattern(revision: int) -> regex.Pattern[str]:
    """Compile a pattern whose group 1 is a word or a line end, or empty for a phrase boundary."""
    return regex.compile(rf"({_build_word_pattern(revision)}) | {_PHRASE_BOUNDARY}", regex.VERBOSE)


def _find_tokens(text: str, split: str, revision: int) -> list[str]:
    """Return the tokens and line ends of the folded `text`."""
    if revision > 2 and split == "words":  # The other modes keep every mark.
        text = rewrite_symbols(text)
    return _compile_token_pattern(split, revision).findall(text)


_find_cached_tokens = functools.lru_cache(4096)(_find_tokens)
"""For short pretokens, which recur: `don't`."""


def _replace_characters(text: str) -> str:
    """Apply `_REPLACEMENTS` to `text`, and delete its invisible characters."""
    return _REPLACED.sub(lambda match: _REPLACEMENTS.get(match[0], ""), text)


class Tokenizer(Tokenization):
    """The word tokenizer. A model saves these fields, and so keeps the rules of its training."""

    revision: int = option(
        _LATEST_REVISION, "The version of the rules.", minimum=1, maximum=_LATEST_REVISION
    )
    segments: bool = option(False, "Segment scripts without spaces into words, with ICU.")
    joins_phrases: bool = option(False, "Match vocabulary entries with spaces as phrases.")
    punctuated_phrases: str = option("", "The phrases that may span punctuation, one per line.")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields without the unset optional ones, so that fingerprints stay stable."""
        optional_fields = "segments", "joins_phrases", "punctuated_phrases"
        unset = [name for name in optional_fields if not getattr(self, name)]
        return {name: value for name, value in super().to_dict().items() if name not in unset}

    @classmethod
    def from_config(cls, saved: dict[str, Any]) -> Self:
        """Restore a tokenizer saved by `to_dict`. Format versions 1 and 2 imply revision 1."""
        return cls(**saved) if "revision" in saved else cls(**saved, revision=1)

    def fold(self, text: str) -> str:
        """Normalize `text` without splitting it.

        Apply NFKC, unify apostrophes and hyphens, delete invisible characters and, unless
        `keep_case`, lowercase by the rules of `language`.
        """
        if not text.isascii() or "\x00" in text:
            parts = [text]
            if self.revision > 1:
                text = _SKIN_TONE.sub("", text).replace("\u05f3", "'").replace("\u05f4", '"')
                parts = _EMOJI_JOINER.split(text) if _JOINER in text else [text]
            text = _EXCESS_MARKS.sub(r"\1", _JOINER.join(map(_replace_characters, parts)))
            text = unicodedata.normalize("NFKC", _SUPERSCRIPT_AFTER_DIGIT.sub(r" \g<0>", text))
        if self.keep_case:
            return text
        if self.language and self.language[:2].lower() in _DOTLESS_I_LANGUAGES:
            text = text.replace("I", "ı")
        if text.isascii():
            return text.lower()
        return unicodedata.normalize("NFC", text.replace("İ", "i").lower())

    def tokenize(self, text: str) -> list[str]:
        """Return the normalized words of `text`."""
        words = []
        leading, trailing = _EDGE_PUNCTUATION if self.split == "words" else ("", "")
        for pretoken in self._preprocess(text).split():  # No rule crosses whitespace.
            if pretoken.isalpha():
                words.append(pretoken)
            elif (word := pretoken.rstrip(trailing)).isalnum() or (
                leading and (word := word.lstrip(leading).removesuffix(")")).isalnum()
            ):
                words.append(word)
            else:
                is_short = len(pretoken) <= _MAX_CACHED_LENGTH
                find = _find_cached_tokens if is_short else _find_tokens
                words += find(pretoken, self.split, self.revision)
        return words

    def tokenize_lines(self, text: str) -> list[str]:
        """Return the words of `text`, with a "\\n" token for each line end."""
        return _find_tokens(self._preprocess(text), self.split, self.revision)

    def tokenize_with_boundaries(self, text: str) -> list[str]:
        """Return `tokenize_lines(text)` with "" for each dropped mark that ends a phrase."""
        if self.split != "words":  # Punctuation stays in the tokens.
            return self.tokenize_lines(text)
        text = self._preprocess(text)
        text = rewrite_symbols(text) if self.revision > 2 else text
        return _compile_boundary_pattern(self.revision).findall(text)

    def create_segmenter(self) -> Segmenter:
        """Create a corpus segmenter, disabled if `segments` is set or `split` is "spaces"."""
        return Segmenter(is_enabled=self.split != "spaces" and not self.segments)

    def _preprocess(self, text: str) -> str:
        """Segment `text` if `segments` is set, and normalize it."""
        return self.fold(segment_words(text) if self.segments else text)
