"""Detection of similar texts that name different entities, by their numbers, symbols and codes."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from spellvec.search.lexicon import Lexicon
from spellvec.search.number_forms import get_possible_values, is_number, normalize_number
from spellvec.search.terms import MAX_CODE_LETTERS
from spellvec.search.tokenization import (
    SYMBOL,
    TOKENIZER,
    rewrite_for_tokenizer,
)

_MAX_UNIT_LETTERS = 3
_MAX_SPAN_WORDS = 3
_MIN_SERIAL_DIGITS = 7
"""In a number of at least this many digits, such as a phone number, grouping is ignored."""
_SYMBOL_NAMES = {"dollar": "$", "euro": "€", "pound": "£", "yen": "¥", "rupee": "₹", "percent": "%"}
_CARDINALS = "one two three four five six seven eight nine ten eleven twelve"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_SPELLED_OUT_TOKENS = {
    word: str(value)
    for words in (_CARDINALS, _ORDINALS)
    for value, word in enumerate(words.split(), 1)
} | {"plus": "+", "positive": "+", "minus": "-", "negative": "-"}
_ORDINAL_SUFFIXES = frozenset(["st", "nd", "rd", "th"])
_CAPITALS = re.compile(r"\b[A-Z]{2,}\b")
_CAPITALS_IN_CODE = re.compile(r"(?<=\d)[A-Z]{3,}|(?<![A-Z])[A-Z]{3,}+(?=\d)")
_MODEL_CODE = re.compile(r"(?<!\S)[A-Za-z]{2,8}-?[A-Za-z]{0,4}\d\d[\w/-]*(?!\S)")
_CODE_SEPARATORS = re.compile(r"[\s/-]")
_DIGIT_GROUPS = re.compile(r"[1-9]\d{0,2}(?: \d{3})+")


class _NumberMention(NamedTuple):
    """A number in a text, with its adjacent tokens ("" at the start or end of the text)."""

    value: str
    previous_token: str
    next_token: str

    def get_bigrams(self) -> list[tuple[str, str]]:
        """Return the bigrams (previous token, value) and (value, next token), where they exist."""
        bigrams = (self.previous_token, self.value), (self.value, self.next_token)
        return [bigram for bigram in bigrams if all(bigram)]


class _Identifiers(NamedTuple):
    """The tokens of one text, grouped by their role in identifying an entity."""

    numbers: list[_NumberMention]
    joined_numbers: list[str]
    """The values of `numbers` with digit groups joined: `10 000`, `555 010 4477`."""
    symbols: list[str]
    words: list[str]
    affixes: set[str]
    """Short words next to a number, which are its unit or part of its code."""
    letter_codes: set[str]
    """Other words that may be codes: `B`, `XL`, `AAA`, or the `ABCD` of `ABCD-12`."""


class IdentifierComparer:
    """A comparer of the identifiers in pairs of texts, with an LRU cache of parsed texts."""

    def __init__(self, lexicon: Lexicon) -> None:
        """Create the cache. `lexicon` distinguishes ordinary words from units and codes."""
        self._extract = functools.lru_cache(1 << 14)(
            functools.partial(_extract_identifiers, lexicon)
        )

    def has_conflict(self, first: str, second: str) -> bool:
        """Return whether the texts `first` and `second` differ in a number, a symbol or a code.

        A lone `I`, `V` or `X` may be a Roman numeral or a letter, so the texts conflict only if
        they differ under both interpretations.
        """
        for convert_numerals in (True, False):
            left, right = (self._extract(text, convert_numerals) for text in (first, second))
            if left.symbols == right.symbols and not (
                _has_number_conflict(left, right) or _has_code_conflict(left, right)
            ):
                return False
        return True


def _extract_identifiers(lexicon: Lexicon, text: str, convert_numerals: bool) -> _Identifiers:
    """Tokenize `text`, and classify its tokens as numbers, symbols, words, affixes and codes.

    Args:
        lexicon: distinguishes ordinary words from units and letter codes.
        convert_numerals: treat ambiguous Roman numerals, as in `Henry V`, as numbers.
    """
    text = rewrite_for_tokenizer(_drop_repeated_code(text), convert_numerals=convert_numerals)
    raw_tokens = [_SPELLED_OUT_TOKENS.get(token, token) for token in TOKENIZER.list_tokens(text)]
    tokens = ["", *map(normalize_number, raw_tokens), ""]
    capitals = _CAPITALS_IN_CODE.findall(text) + _CAPITALS.findall(text) * (not text.isupper())
    acronyms = set(map(str.lower, capitals))
    identifiers = _Identifiers([], _extract_normalized_numbers(raw_tokens), [], [], set(), set())
    for previous, token, following in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_beside_number = is_number(previous) or is_number(following)
        if is_number(token):
            # With a unit or a currency, 1.10 is a quantity and not a version.
            is_quantity = 0 < len(following) <= _MAX_UNIT_LETTERS or SYMBOL.fullmatch(previous)
            values = get_possible_values(token) if is_quantity else [token]
            value = values[0] if len(values) == 1 else token
            identifiers.numbers.append(_NumberMention(value, previous, following))
        elif token == "-" and 0 < len(previous) <= 2 and is_number(following):  # `WH- 1000`
            continue
        elif SYMBOL.fullmatch(token):
            identifiers.symbols.append(token)
        elif is_beside_number and (symbol := _SYMBOL_NAMES.get(token.removesuffix("s"))):
            identifiers.symbols.append(symbol)
        elif not (token in _ORDINAL_SUFFIXES and is_number(previous)):
            identifiers.words.append(token)
            is_short = len(token) <= _MAX_UNIT_LETTERS and token not in lexicon.ordinary
            is_rare = len(token) <= MAX_CODE_LETTERS and token not in lexicon.common
            if is_beside_number and is_short:
                identifiers.affixes.add(token)
            elif (
                len(token) == 1
                or token in acronyms
                or (is_short and len(token) == 2)
                or (is_rare and is_number(following))
            ):
                identifiers.letter_codes.add(token)
    identifiers.symbols.sort()
    return identifiers


def _drop_repeated_code(text: str) -> str:
    """Remove the last model code of `text` if it repeats an earlier one: `AB-120 kettle AB120`."""
    if not (matches := list(_MODEL_CODE.finditer(text))):
        return text
    before, after = text[: matches[-1].start()], text[matches[-1].end() :]
    code = _CODE_SEPARATORS.sub("", matches[-1][0])
    earlier_words = _CODE_SEPARATORS.split(before.lower())
    is_repeat = code.lower() in _join_spans(earlier_words)
    return before + after if is_repeat else text


def _extract_normalized_numbers(tokens: list[str]) -> list[str]:
    """Return the numbers among `tokens` as digit strings, in order. Other tokens are dropped.

    Roman numerals become digits, and leading zeros are stripped. Adjacent tokens count as one
    number if they are thousands groups or total 7 or more digits, as in a phone number:
    `["part", "ii", "of", "10", "000"]` gives `["2", "10000"]`.
    """
    numbers: list[str] = []
    for is_numeric, group in itertools.groupby(tokens, lambda t: is_number(normalize_number(t))):
        if is_numeric:
            groups = list(group)
            joined = "".join(groups)
            if joined.isdigit() and (
                len(joined) >= _MIN_SERIAL_DIGITS or _DIGIT_GROUPS.fullmatch(" ".join(groups))
            ):
                groups = [joined]
            numbers += map(normalize_number, groups)
    return numbers


def _has_number_conflict(first: _Identifiers, second: _Identifiers) -> bool:
    """Return whether two texts have different numbers, or the same numbers in different roles.

    `Room 1 Floor 2` conflicts with `Room 2 Floor 1`, and not with `Floor 2 Room 1`. A difference in
    digit grouping alone (`10 000`, `10000`) is not a conflict.
    """
    first_values = [number.value for number in first.numbers]
    second_values = [number.value for number in second.numbers]
    if len(first_values) != len(second_values):
        return first.joined_numbers != second.joined_numbers
    if sorted(first_values) != sorted(second_values):
        return True
    # A number that moves with its label keeps a neighbor: `Room 1 Floor 2`, `Floor 2 Room 1`.
    bigrams = {bigram for number in second.numbers for bigram in number.get_bigrams()}
    detached = [number for number in first.numbers if bigrams.isdisjoint(number.get_bigrams())]
    if first_values == second_values:  # the labels may be swapped: `Floor 1 Room 2`
        labels = {number.previous_token for number in second.numbers} - {""}
        units = {number.next_token for number in second.numbers} - {""}
        return any(
            number.previous_token in labels or number.next_token in units for number in detached
        )
    has_same_layout = all(
        (left.previous_token, left.next_token) == (right.previous_token, right.next_token)
        for left, right in zip(first.numbers, second.numbers, strict=True)
    )
    return has_same_layout or len(detached) > 1


def _has_code_conflict(first: _Identifiers, second: _Identifiers) -> bool:
    """Return whether two texts differ in a unit or a letter code.

    An affix, which is a short word next to a number, conflicts if the other text lacks it (`4070
    Ti`, `4070`). A letter code conflicts only if the other text has a different one (`XL`, `XS`).
    Differences in spacing and abbreviations are ignored.
    """
    if first.words == second.words:
        return False
    first_only = _subtract_words(first.words, second.words)
    second_only = _subtract_words(second.words, first.words)
    first_words = _drop_abbreviations(first_only, second_only)
    second_words = _drop_abbreviations(second_only, first_only)
    return bool(
        first_words & first.affixes
        or second_words & second.affixes
        or (first_words & first.letter_codes and second_words & second.letter_codes)
    )


def _subtract_words(words: list[str], other_words: list[str]) -> list[str]:
    """Return the `words` that are not in `other_words`, ignoring differences in spacing.

    Concatenations of up to three consecutive words are compared, so `kx tg` equals `kxtg`.
    """
    other_spans = _join_spans(other_words)
    covered = {
        index
        for span in _iter_spans(len(words))
        if "".join(words[span]) in other_spans
        for index in range(span.start, span.stop)
    }
    return [word for index, word in enumerate(words) if index not in covered]


def _join_spans(words: list[str]) -> set[str]:
    """Return the set of concatenations of 1 to 3 consecutive `words`, without spaces."""
    return {"".join(words[span]) for span in _iter_spans(len(words))}


def _iter_spans(word_count: int) -> Iterator[slice]:
    """Yield a slice for each span of 1 to 3 consecutive words in a list of `word_count` words."""
    for length in range(1, _MAX_SPAN_WORDS + 1):
        yield from (slice(start, start + length) for start in range(word_count - length + 1))


def _drop_abbreviations(words: list[str], other_words: list[str]) -> set[str]:
    """Return the set of `words` that are not abbreviations of any of `other_words`.

    An abbreviation has up to three letters and is a subsequence of a longer word: `kg`,
    `kilograms`.
    """
    return {
        word
        for word in words
        if len(word) > _MAX_UNIT_LETTERS
        or not any(
            len(other) > _MAX_UNIT_LETTERS and LCSseq.similarity(word, other) == len(word)
            for other in other_words
        )
    }
