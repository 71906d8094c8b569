"""Concordance: count a word's occurrences in a corpus of any size, and sample them with context."""

import itertools
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from spellvec.errors import SpellvecError
from spellvec.text.corpus_sources import Chunk
from spellvec.text.tokenizer import Tokenizer

CONTEXT_WORDS = 12
"""The maximum on each side of an occurrence, within its line."""
_CONTEXT_CHARACTERS = 200
_MAX_QUERY_CHARACTERS = 100
_WORD_CHARACTER = r"[\p{L}\p{M}\p{N}]"
_WHITESPACE = regex.compile(r"\s+")
_normalize_text = Tokenizer(keep_case=True).fold


class Occurrence(NamedTuple):
    """One occurrence of a word as written, with its left and right context. `str` joins them."""

    before: str
    word: str
    after: str

    def __str__(self) -> str:
        return "".join(self)


def sample_occurrences(
    word: str, chunks: Iterable[Chunk], max_count: int, seed: int, *, keep_case: bool
) -> tuple[list[Occurrence], int]:
    """Return a uniform sample of at most `max_count` occurrences of `word`, and their total count.

    `word` may be a phrase. The corpus `chunks` is read once, with reservoir sampling.
    """
    rng = random.Random(seed)
    sample: list[Occurrence] = []
    count = 0
    for count, match in enumerate(_iter_matches(_compile_query(word, keep_case), chunks), 1):
        if count <= max_count:
            sample.append(_extract_occurrence(match))
        elif (index := int(rng.random() * count)) < max_count:
            sample[index] = _extract_occurrence(match)
    return sample, count


def _compile_query(word: str, keep_case: bool) -> regex.Pattern[str]:
    """Compile a pattern that matches the word or phrase `word` between word boundaries."""
    words = _normalize_text(word).split() if isinstance(word, str) else []
    if not 0 < len(" ".join(words)) <= _MAX_QUERY_CHARACTERS:
        raise SpellvecError(
            f"Invalid word {word!r:.40}. Give a word or a phrase of 1 to {_MAX_QUERY_CHARACTERS} "
            "characters."
        )
    phrase = r"[^\S\n]+".join(map(regex.escape, words))
    flags = 0 if keep_case else regex.IGNORECASE
    return regex.compile(f"(?<!{_WORD_CHARACTER}){phrase}(?!{_WORD_CHARACTER})", flags)


def _iter_matches(query: regex.Pattern[str], chunks: Iterable[Chunk]) -> Iterator[regex.Match[str]]:
    """Yield the matches of `query`, each in a buffer that includes its context.

    A chunk may end inside a line, so the end of each is carried over to the next.
    """
    margin = _MAX_QUERY_CHARACTERS + _CONTEXT_CHARACTERS
    text, start = "", 0
    for chunk in itertools.chain(chunks, ["\n" * margin]):
        lines = chunk.split("\n") if isinstance(chunk, str) else [" ".join(chunk), ""]
        text += "\n".join(map(_normalize_text, lines))  # By line, since ASCII lines are skipped.
        stop = max(len(text) - margin, start)
        for match in query.finditer(text, start):
            if match.start() >= stop:
                break
            start = match.end()
            yield match
        dropped_length = max(stop - margin, 0)
        text, start = text[dropped_length:], max(start, stop) - dropped_length


def _extract_occurrence(match: regex.Match[str]) -> Occurrence:
    """Return `match` with up to `CONTEXT_WORDS` words of its line on each side."""
    text, start, stop = match.string, *match.span()
    before = text[max(start - _CONTEXT_CHARACTERS, 0) : start].rpartition("\n")[2]
    after = text[stop : stop + _CONTEXT_CHARACTERS].partition("\n")[0]
    before, word, after = (_WHITESPACE.sub(" ", part) for part in (before, match[0], after))
    before = " ".join(before.lstrip().split(" ")[-CONTEXT_WORDS - 1 :])
    return Occurrence(before, word, " ".join(after.rstrip().split(" ")[: CONTEXT_WORDS + 1]))
