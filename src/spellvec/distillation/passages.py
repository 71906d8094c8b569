"""Sampling of a text network's training passages: sentences of a corpus, and their fragments."""

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator

import xxhash

from spellvec.text.corpus_sources import Chunk

MAX_PASSAGE_WORDS = 48
"""A longer line is split into sentences, and a longer sentence is split at this length."""
_MAX_PASSAGE_CHARACTERS = 2000
_MAX_FRAGMENT_WORDS = 6
_PASSAGES_PER_FRAGMENT = 4
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s+|(?<=[。！？])")


def sample_passages(chunks: Iterable[Chunk], max_count: int) -> list[str]:
    """Return up to `max_count` distinct passages of `chunks`: those with the highest hashes.

    They are sorted by hash, so the sample and its order are independent of the corpus order.
    """
    heap: list[tuple[int, str]] = []
    in_heap: set[str] = set()
    for passage in _iter_passages(chunks):
        if passage not in in_heap:
            in_heap.add(passage)
            heapq.heappush(heap, (_hash_passage(passage), passage))
            if len(heap) > max_count:
                in_heap.remove(heapq.heappop(heap)[1])
    return [passage for _, passage in sorted(heap)]


def add_fragments(passages: list[str]) -> list[str]:
    """Return `passages` followed by short spans of some of them, which mimic queries and names."""
    fragments = map(_sample_fragment, passages[::_PASSAGES_PER_FRAGMENT])
    return list(dict.fromkeys([*passages, *fragments]))


def _sample_fragment(passage: str) -> str:
    """Return 1 to `_MAX_FRAGMENT_WORDS` consecutive words of `passage`, selected by its hash."""
    words = passage.split()
    random_value, extra_words = divmod(_hash_passage(passage), _MAX_FRAGMENT_WORDS)
    start = random_value % max(len(words) - extra_words, 1)
    return " ".join(words[start : start + extra_words + 1])


def _iter_passages(chunks: Iterable[Chunk]) -> Iterator[str]:
    """Yield the lines of `chunks`, split into passages of at most `MAX_PASSAGE_WORDS`."""
    for chunk in chunks:
        for line in chunk.split("\n") if isinstance(chunk, str) else [" ".join(chunk)]:
            is_short = len(line.split()) <= MAX_PASSAGE_WORDS
            for words in map(str.split, [line] if is_short else _SENTENCE_END.split(line)):
                for batch in itertools.batched(words, MAX_PASSAGE_WORDS, strict=False):
                    yield " ".join(batch)[:_MAX_PASSAGE_CHARACTERS]


def _hash_passage(passage: str) -> int:
    return xxhash.xxh3_64_intdigest(passage.encode(errors="replace"))
