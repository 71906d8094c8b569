"""The words of running text as they were typed: their spans, their case, and which are prose.

A pretoken is prose if it has only words and sentence punctuation. A URL, an e-mail address, a
handle, a hashtag, a path, a flag or an identifier has some other character, and so is not.
"""

import enum
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import regex

from spellvec.core.arrays import Ints, compute_offsets, concatenate_ranges
from spellvec.text.token_indexer import LINE_END
from spellvec.text.tokenizer import Tokenizer

_WORD = r"[\p{L}\p{N}] [\p{L}\p{M}\p{N}]*+ (?: ['’-] [\p{L}\p{N}] [\p{L}\p{M}\p{N}]*+ )*+"
_MARK = r"""["'“”‘’„«»‹›…—–\p{Extended_Pictographic}\p{Emoji_Modifier}\ufe0f\u200d\ufeff]"""
_PROSE = regex.compile(
    rf"""(?: {_MARK} | [(\[*¿¡] | \.{{2,}}+ )*+
        (?P<word> {_WORD} ) (?: (?: [,…—–] | [!?]++ | -- | \.{{2,}}+ ) (?P<word> {_WORD} ) )*+
        (?: {_MARK} | [:;]-?[()DP] | [.,;:!?)\]*] | -- )*+""",
    regex.VERBOSE,
)
_SENTENCE_END = re.compile(r"""[.!?:…]["'”’»)\]*]*\Z|\A[-–—*•>#"“]+\Z|\A\d+\)\Z""")
_ABBREVIATION = re.compile(r"(?:[A-Z][a-z]{0,2}|Prof)\.")
_CODE_SPAN = re.compile(r"(?m)^```[^`]*^```|```[^`\n]+```|(?<!`)`[^`\n]+`(?!`)")
_PRETOKEN = re.compile(r"\S+")
_MAX_PRETOKEN_LENGTH = 200


class WordShape(enum.IntEnum):
    """The kind of a typed word, by its characters alone."""

    LOWERCASE = 0
    """Also a word of a script without case."""
    CAPITALIZED = 1
    UPPERCASE = 2
    CODE = 3
    """It has a digit or mixed case, or is a clitic such as `'s`."""
    NON_PROSE = 4


class WordRole(enum.IntEnum):
    """What a token's shape and position suggest that it is."""

    WORD = 0
    WORD_OR_NAME = 1
    """A capitalized word that starts a sentence."""
    NAME = 2
    ACRONYM = 3
    LITERAL = 4
    """A code, a clitic, or no prose."""


class _TypedWord(NamedTuple):
    """A token of a pretoken. The span of a `NON_PROSE` token is empty."""

    key: str
    """The token as the tokenizer gives it."""
    shape: WordShape
    start: int = 0
    end: int = 0


class TypedTokens:
    """The tokens of some lines, with a `LINE_END` token after each line."""

    keys: list[str]
    """The distinct tokens, as the tokenizer gives them."""
    key_ids: Ints
    """(tokens,) indices in `keys`, or `LINE_END`."""
    shapes: Ints
    """(tokens,) `WordShape` values."""

    def __init__(self, lines: list[str], tokenizer: Tokenizer) -> None:
        """Tokenize `lines`, parsing each distinct pretoken once."""
        self._lines = lines
        ids = defaultdict(itertools.count(1).__next__, {"": 0})  # "" is the line end.
        pretokens = itertools.chain.from_iterable([*line.split(), ""] for line in lines)
        self._pretoken_ids = np.fromiter(map(ids.__getitem__, pretokens), np.intp)
        distinct = list(ids)[1:]
        self._ends_sentence = np.array([True, *map(_is_sentence_end, distinct)])
        parsed = [[_TypedWord("", WordShape.NON_PROSE)]]
        parsed += [_parse_pretoken(pretoken, tokenizer) for pretoken in distinct]
        self._words = list(itertools.chain.from_iterable(parsed))
        offsets = compute_offsets(list(map(len, parsed)))
        counts = np.diff(offsets)[self._pretoken_ids]
        # For each token, its index in `_words` and the position of its pretoken.
        self._word_indices = concatenate_ranges(offsets[self._pretoken_ids], counts)
        self._pretoken_positions = np.arange(len(counts)).repeat(counts)
        key_ids = defaultdict(itertools.count().__next__, {"": LINE_END})
        self.key_ids = np.array([key_ids[word.key] for word in self._words])[self._word_indices]
        self.shapes = np.array([word.shape for word in self._words])[self._word_indices]
        self.keys = list(key_ids)[1:]

    def assign_roles(self) -> Ints:
        """Return the (tokens,) `WordRole` values."""
        is_lowercase, is_capitalized, is_uppercase = self.shapes == np.arange(3)[:, None]
        is_first = self._ends_sentence[self._pretoken_ids[self._pretoken_positions - 1]]
        conditions = [is_lowercase, is_capitalized & is_first, is_capitalized, is_uppercase]
        return np.select(conditions, list(WordRole)[:-1], WordRole.LITERAL)

    def iter_spans(self, positions: Ints) -> Iterator[tuple[int, int, int]]:
        """Yield the line index, start and end of the tokens at the ascending `positions`."""
        line_ends = np.append(-1, (self._pretoken_ids == 0).nonzero()[0])
        pretoken_positions = self._pretoken_positions[positions]
        line_ids = line_ends.searchsorted(pretoken_positions) - 1
        ranks = pretoken_positions - line_ends[line_ids] - 1
        items = np.stack([line_ids, ranks, self._word_indices[positions]], axis=1).tolist()
        for line_id, group in itertools.groupby(items, lambda item: item[0]):
            starts = [match.start() for match in _PRETOKEN.finditer(self._lines[line_id])]
            for _, rank, index in group:
                word = self._words[index]
                yield line_id, starts[rank] + word.start, starts[rank] + word.end


def _parse_pretoken(pretoken: str, tokenizer: Tokenizer) -> list[_TypedWord]:
    """Return the tokens of `pretoken`, a string without whitespace."""
    if pretoken.isascii() and pretoken.isalpha():
        return [_TypedWord(tokenizer.fold(pretoken), _get_shape(pretoken), 0, len(pretoken))]
    if len(pretoken) <= _MAX_PRETOKEN_LENGTH and (match := _PROSE.fullmatch(pretoken)):
        spans = match.spans("word")
        return [word for span in spans for word in _split_clitics(pretoken, *span, tokenizer)]
    return [_TypedWord(key, WordShape.NON_PROSE) for key in tokenizer.tokenize(pretoken)]


def _split_clitics(pretoken: str, start: int, end: int, tokenizer: Tokenizer) -> list[_TypedWord]:
    """Return the tokens of the word `pretoken[start:end]`: `l'été` and `cat's` have two."""
    keys = tokenizer.tokenize(pretoken[start:end])
    if len(keys) == 1:
        return [_TypedWord(keys[0], _get_shape(pretoken[start:end]), start, end)]
    offsets = list(itertools.accumulate(map(len, keys), initial=start))
    if offsets[-1] != end:  # normalization has changed the length
        return [_TypedWord(key, WordShape.NON_PROSE) for key in keys]
    return [
        _TypedWord(key, _get_shape(pretoken[first:last]), first, last)
        for key, (first, last) in zip(keys, itertools.pairwise(offsets), strict=True)
    ]


def _get_shape(word: str) -> WordShape:
    if not word.isalpha() and (word.strip("'’") != word or any(map(str.isnumeric, word))):
        return WordShape.CODE
    if word[1:] != word[1:].lower():
        return WordShape.UPPERCASE if word.isupper() else WordShape.CODE
    return WordShape.CAPITALIZED if word[0].isupper() else WordShape.LOWERCASE


def _is_sentence_end(pretoken: str) -> bool:
    """Return whether a sentence can start after `pretoken`: `end.` or a bullet, but not `Dr.`."""
    if pretoken[-1].isalnum():
        return False
    return bool(_SENTENCE_END.search(pretoken[-8:])) and not _ABBREVIATION.fullmatch(pretoken)


def iter_code_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each span of `text` that Markdown's backticks mark as code."""
    return (match.span() for match in _CODE_SPAN.finditer(text))


def copy_case(typed: str, word: str) -> str:
    """Return `word` in uppercase or capitalized, if `typed` is."""
    if len(typed) > 1 and typed.isupper():
        return word.upper()
    return word[:1].title() + word[1:] if typed[0].isupper() else word
