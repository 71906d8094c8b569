"""Tokenization of text by the keys of imported vectors, whose own tokenizer is unknown."""

import itertools
import string
import unicodedata
import weakref
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, Protocol, cast

import regex

from spellvec.core.arrays import Ints
from spellvec.text.token_indexer import TokenIndexer
from spellvec.text.tokenizer import Tokenizer

# A key starts and ends at segment boundaries. A segment is a word with its inner hyphens and
# decimal marks, or any other grapheme cluster.
_SEGMENT_PATTERN = r"""(?x)
    [\p{L}\p{N}] [\p{L}\p{M}\p{N}]*
    (?: (?: [-\u200c\u00ad] | _+ | ['’](?![sS]\b) | (?<=\d)[.,](?=\d) ) [\p{L}\p{M}\p{N}]+ )*
  | \X
"""
_WORDLIKE_PATTERN = r"[\p{L}\p{N}\p{So}\p{Extended_Pictographic}\u20e3]"
_MAX_SEGMENTS_PER_KEY = 24
_UNDERSCORED_PHRASE = regex.compile(r"[^\s_]+(?:_[^\s_]+)+")
_MAX_UNDERSCORED_PHRASE_RANK = 200_000
"""Up to this rank, a key such as `new_york` is a phrase. Rarer ones are often noise: `of_the`."""
_PUNCTUATION = string.punctuation + "«»‘’“”„…¿¡"
_PHRASE_JOINER = "\ufdd0"
"""A Unicode noncharacter that keeps a phrase in one pretoken when text is split at whitespace."""


class KeyTokenizer:
    """A tokenizer that emits vocabulary keys unchanged, and leaves all else to a fallback.

    A pretoken is a string between whitespace, such as `Paris,`.

    Args:
        keys: the vocabulary, most frequent first. Only the mapping's keys are used.
        tokenizer: the fallback. Its `keep_case` also decides whether lookups try lowercase.
    """

    def __init__(self, keys: Mapping[str, int], tokenizer: Tokenizer) -> None:
        self._keys, self._tokenizer = keys, tokenizer
        self._split_segments = regex.compile(_SEGMENT_PATTERN).findall
        self._is_wordlike = regex.compile(_WORDLIKE_PATTERN).search
        self._phrase_keys: dict[str, str] = {}
        """The key of each phrase, by its pretokens joined with `_PHRASE_JOINER`."""
        self._max_phrase_lengths: dict[str, dict[str, int]] = {}
        """The maximum pretoken count, by a phrase's first pretoken and its second's initial."""
        underscored = (k for k in itertools.islice(keys, _MAX_UNDERSCORED_PHRASE_RANK) if "_" in k)
        candidates = itertools.chain(
            ((key, key.split()) for key in itertools.filterfalse(str.isalnum, keys)),
            ((key, key.split("_")) for key in underscored if _UNDERSCORED_PHRASE.fullmatch(key)),
        )
        for key, pretokens in candidates:
            if len(pretokens) > 1:
                self._phrase_keys.setdefault(_PHRASE_JOINER.join(pretokens), key)
                first, second = pretokens[0].lower(), pretokens[1].lower()
                lengths = self._max_phrase_lengths.setdefault(first.lstrip(_PUNCTUATION), {})
                lengths[second[0]] = max(lengths.get(second[0], 0), len(pretokens))

    def tokenize(self, text: str) -> list[str]:
        """Split `text` into keys and fallback tokens."""
        pretokens = self.join_phrases(text).split()
        return [word for pretoken in pretokens for word in self._tokenize_pretoken(pretoken)]

    def tokenize_lines(self, pretokens: str) -> list[str]:
        """Tokenize one pretoken a line for `TokenIndexer`, with a newline token after each."""
        words: list[str] = []
        for pretoken in pretokens.split("\n")[:-1]:
            words += self._tokenize_pretoken(pretoken)
            words.append("\n")
        return words

    def join_phrases(self, text: str) -> str:
        """Return `text` with each multiword key as one pretoken, by greedy longest match."""
        if not self._phrase_keys:
            return text
        return "\n".join(map(self._join_line_phrases, text.split("\n")))

    def _join_line_phrases(self, line: str) -> str:
        """Apply `join_phrases` to one line."""
        lowered = line.lower().split()
        first_words = map(str.lstrip, lowered[:-1], itertools.repeat(_PUNCTUATION))
        candidates = [
            (start, max_length)
            for start, lengths in enumerate(map(self._max_phrase_lengths.get, first_words))
            if lengths and (max_length := lengths.get(lowered[start + 1][0]))
        ]
        if not candidates:
            return line
        pretokens, matched_end = line.split(), 0
        for start, max_length in candidates:
            stops = range(min(start + max_length, len(pretokens)), start + 1, -1)
            for stop in stops if start >= matched_end else ():
                if phrase := self._match_phrase(_PHRASE_JOINER.join(pretokens[start:stop])):
                    pretokens[start:stop], matched_end = [phrase] + [""] * (stop - start - 1), stop
                    break
        return " ".join(pretokens)

    def _match_phrase(self, span: str) -> str | None:
        """Return the joined phrase that equals `span`, ignoring outer punctuation and 's."""
        unpunctuated = span.rstrip(_PUNCTUATION)
        stem = unpunctuated.removesuffix("'s").removesuffix("’s")
        for trimmed in (span, span.rstrip(',;:!?)"”'), unpunctuated, stem):
            for candidate in (trimmed, trimmed.lstrip(_PUNCTUATION)):
                if phrase := self._match_key(candidate, self._phrase_keys):
                    return phrase
        return None

    def _match_key(self, span: str, keys: Container[str]) -> str | None:
        """Return the first form of `span` that is in `keys`: unchanged, lowercased, or in NFD."""
        if span in keys:
            return span
        if not self._tokenizer.keep_case and (span := span.lower()) in keys:
            return span
        # Some tools, and macOS, store accents as combining characters.
        if not span.isascii() and (span := unicodedata.normalize("NFD", span)) in keys:
            return span
        return None

    def _tokenize_pretoken(self, pretoken: str) -> list[str]:
        """Split `pretoken` into the longest keys, with fallback tokens between them."""
        if key := self._match_key(pretoken, self._keys) or self._phrase_keys.get(pretoken):
            return [key]
        tokenize = self._tokenizer.tokenize
        if pretoken.isalnum():
            return tokenize(pretoken)
        # Fast paths: most other pretokens are a word and one punctuation mark.
        if pretoken[-1] in '.,;:!?)"' and pretoken[:-1].isalnum():
            return self._tokenize_pretoken(pretoken[:-1])
        if pretoken[0] in '("' and pretoken[1:].isalnum():
            return self._tokenize_pretoken(pretoken[1:])
        if len(segments := self._split_segments(pretoken)) == 1:
            return tokenize(pretoken)
        offsets = [0, *itertools.accumulate(map(len, segments))]
        words: list[str] = []
        start = consumed_length = 0
        while start < len(segments):
            key, stop = self._find_longest_key(pretoken, offsets, start)
            # A key that the fallback also produces is left to it, since its rules use the context.
            if key and tokenize(key) != [key]:
                words += [*tokenize(pretoken[consumed_length : offsets[start]]), key]
                consumed_length = offsets[stop]
            start = stop
        return words + tokenize(pretoken[consumed_length:])

    def _find_longest_key(
        self, text: str, offsets: list[int], start: int
    ) -> tuple[str | None, int]:
        """Return the longest key that begins at segment `start`, and the next segment's index.

        `offsets` are the character offsets of the segments of `text`, followed by its length.
        """
        for stop in range(min(start + _MAX_SEGMENTS_PER_KEY, len(offsets) - 1), start, -1):
            key = self._match_key(text[offsets[start] : offsets[stop]], self._keys)
            if key and self._is_wordlike(key):
                return key, stop
        return None, start + 1


class KeyIndexer(TokenIndexer):
    """A `TokenIndexer` over a `KeyTokenizer`, for a model without a tokenizer of its own."""

    def __init__(self, key_tokenizer: KeyTokenizer) -> None:
        super().__init__(cast(Tokenizer, key_tokenizer))
        self._join_phrases = key_tokenizer.join_phrases

    def encode_chunks(self, chunks: Iterable[Any]) -> Iterator[Ints]:
        joined = (self._join_phrases(c) if isinstance(c, str) else c for c in chunks)
        return super().encode_chunks(joined)


class _KeyedModel(Protocol):
    @property
    def key_to_index(self) -> Mapping[str, int]: ...
    @property
    def text_tokenizer(self) -> Tokenizer: ...


_TOKENIZER_CACHE: weakref.WeakKeyDictionary[_KeyedModel, KeyTokenizer] = weakref.WeakKeyDictionary()


def get_key_tokenizer(model: _KeyedModel) -> KeyTokenizer:
    """Return the `KeyTokenizer` of `model`. It is cached, since building it scans every key."""
    if model not in _TOKENIZER_CACHE:
        _TOKENIZER_CACHE[model] = KeyTokenizer(model.key_to_index, model.text_tokenizer)
    return _TOKENIZER_CACHE[model]
