"""A tokenized corpus, with its vocabulary in memory and its token ids on disk."""

import contextlib
import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from spellvec.core.arrays import Ints
from spellvec.errors import SpellvecError
from spellvec.text.corpus_sources import Chunk
from spellvec.text.disk_array import DiskArray
from spellvec.text.token_indexer import (
    LINE_END,
    PHRASE_BOUNDARY,
    BoundaryTokenIndexer,
    PretokenIndexer,
    TokenIndexer,
    extract_boundaries,
)
from spellvec.text.tokenizer import UNKNOWN_TOKEN, Tokenizer
from spellvec.text.word_counts import count_words, select_vocabulary

AllGather = Callable[[Any], list[Any]]
"""The collective operation that takes this process's value and returns those of all processes."""
_NO_PROGRESS = contextlib.nullcontext(lambda token_count: None)
_TOKEN_BLOCK_SIZE = 1 << 21


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A vocabulary and a stream of token ids, which is divided into pages for shuffling."""

    tokenizer: Tokenizer
    words: list[str]
    """The vocabulary by descending count. A word's token id is its index here."""
    counts: Ints
    """Each word's count over the partitions of all processes, of shape (words,)."""
    tokens: DiskArray
    """The token ids of this process's partition, with `LINE_END` after each line."""
    page_offsets: Ints
    """Offsets into `tokens`, of shape (pages + 1,). Only a line longer than a page is split."""
    sha256: str
    """The hash of the vocabulary and token ids, which is the same for a compressed copy."""
    rare_counts: dict[str, int]
    """The counts of a bounded number of the words below `min_count`."""
    boundaries: DiskArray
    """With `mark_boundaries`, whether each token follows punctuation or a dropped word."""

    @property
    def token_count(self) -> int:
        """The number of in-vocabulary tokens over all partitions, without line ends."""
        return int(self.counts.sum())

    @property
    def page_count(self) -> int:
        return len(self.page_offsets) - 1

    def decode_lines(self, token_ids: Ints) -> list[str]:
        """Convert `token_ids` to non-empty lines of space-separated words."""
        words = [*self.words, "\n"]  # LINE_END indexes the last element.
        lines = " ".join(map(words.__getitem__, token_ids.tolist())).split("\n")
        return list(filter(None, map(str.strip, lines)))

    def sample_pages(self, max_tokens: int) -> Ints:
        """Return the indices of evenly spaced pages with at most about `max_tokens` in total."""
        return np.arange(0, self.page_count, self.tokens.size // max_tokens + 1)

    def read_pages(self, page_indices: Ints) -> Ints:
        """Return the concatenated token ids of `page_indices`, with `LINE_END` after each page."""
        starts, stops = self.page_offsets[page_indices], self.page_offsets[page_indices + 1]
        return np.insert(self.tokens.read(starts, stops), np.cumsum(stops - starts), LINE_END)


@contextlib.contextmanager
def read_corpus(
    chunks: Iterable[Chunk],
    tokenizer: Tokenizer,
    min_count: int = 1,
    progress_counter: contextlib.AbstractContextManager[Callable[[int], None]] = _NO_PROGRESS,
    pretoken_indexer_class: type[PretokenIndexer] = PretokenIndexer,
    *,
    merge_rare: bool = False,
    mark_boundaries: bool = False,
    all_gather: AllGather = lambda value: [value],
) -> Iterator[Corpus]:
    """Tokenize `chunks` into a `Corpus`, whose temporary files are deleted on exit.

    The first pass counts the words, and the second assigns token ids by descending count.

    Args:
        chunks: this process's partition of the text.
        tokenizer: splits the text into words.
        min_count: words with a lower count are dropped.
        progress_counter: entered while `chunks` is read; its value is called with the token
            count of each block.
        pretoken_indexer_class: the implementation of the pretoken cache.
        merge_rare: replace the words below `min_count` by `UNKNOWN_TOKEN`, and do not drop them.
        mark_boundaries: fill `Corpus.boundaries`, which phrase detection requires.
        all_gather: exchanges counts and hashes between the processes.
    """
    with DiskArray(np.int32) as tokens, DiskArray(bool) as boundaries:
        with DiskArray(np.int32) as first_pass, progress_counter as on_tokens:
            indexer_class = BoundaryTokenIndexer if mark_boundaries else TokenIndexer
            indexer = indexer_class(tokenizer, pretoken_indexer_class)
            local_words, counts, valid_from = count_words(indexer, chunks, first_pass, on_tokens)
            del indexer
            words, counts, rare_counts = select_vocabulary(
                all_gather((local_words, counts)), min_count, merge_rare
            )
            digest = hashlib.sha256(json.dumps(words).encode())
            offsets, page_size = [0], int(np.clip(first_pass.size // 256, 256, 4096))
            after_boundary = False
            for block in _remap_token_ids(first_pass, local_words, valid_from, words, merge_rare):
                if mark_boundaries:
                    ends_with_boundary = block[-1] == PHRASE_BOUNDARY
                    block, flags = extract_boundaries(block)
                    flags[:1] |= after_boundary
                    after_boundary = ends_with_boundary
                    boundaries.append(flags)
                    digest.update(flags.data)
                else:
                    block = block[block != PHRASE_BOUNDARY]
                line_starts = np.flatnonzero(block == LINE_END) + tokens.size + 1
                tokens.append(block)
                digest.update(block.data)
                _append_page_offsets(offsets, line_starts, tokens.size, page_size)
            del local_words
        sha256 = hashlib.sha256("".join(all_gather(digest.hexdigest())).encode()).hexdigest()
        pages = _equalize_page_counts(np.unique([*offsets, tokens.size]), all_gather)
        yield Corpus(tokenizer, words, counts, tokens, pages, sha256, rare_counts, boundaries)


def _remap_token_ids(
    tokens: DiskArray, local_words: list[str], valid_from: Ints, words: list[str], merge_rare: bool
) -> Iterator[Ints]:
    """Yield blocks of `tokens`, converted from indices in `local_words` to indices in `words`.

    A rare word becomes `UNKNOWN_TOKEN` with `merge_rare`, or else `PHRASE_BOUNDARY`. So does an id
    at a position before its `valid_from`, where it stood for a word that was evicted.
    """
    word_ids = {word: index for index, word in enumerate(words)}
    rare_id = word_ids[UNKNOWN_TOKEN] if merge_rare else PHRASE_BOUNDARY
    markers = PHRASE_BOUNDARY, LINE_END  # These are negative, so they index themselves.
    id_map = np.array([*(word_ids.get(word, rare_id) for word in local_words), *markers], np.int32)
    for start in range(0, tokens.size, _TOKEN_BLOCK_SIZE):
        old_ids = tokens.read(start, start + _TOKEN_BLOCK_SIZE)
        ids = id_map[old_ids]
        if start < valid_from.max(initial=0):
            ids[np.append(valid_from, [0, 0])[old_ids] > start + np.arange(len(ids))] = rare_id
        yield ids


def _equalize_page_counts(offsets: Ints, all_gather: AllGather) -> Ints:
    """Merge pages down to the lowest page count of any process, so that all run equal steps."""
    sizes = all_gather(len(offsets))
    if min(sizes) < 2:
        raise SpellvecError(
            f"The corpus is too small to partition across {len(sizes)} processes. Use fewer."
        )
    return offsets.take(np.linspace(0, len(offsets) - 1, min(sizes)).round().astype(int))


@contextlib.contextmanager
def replace_words(corpus: Corpus, replacements: Mapping[str, str]) -> Iterator[Corpus]:
    """Yield a copy of `corpus` with each key of `replacements` merged into the word it maps to."""
    merged: Counter[str] = Counter()
    for word, count in zip(corpus.words, corpus.counts.tolist(), strict=True):
        merged[replacements.get(word, word)] += count
    words, counts = zip(*merged.most_common(), strict=True)
    ids = {word: index for index, word in enumerate(words)}
    id_map = np.array([*(ids[replacements.get(w, w)] for w in corpus.words), LINE_END], np.int32)
    with DiskArray(np.int32) as tokens:
        for start in range(0, corpus.tokens.size, _TOKEN_BLOCK_SIZE):
            tokens.append(id_map[corpus.tokens.read(start, start + _TOKEN_BLOCK_SIZE)])
        yield dataclasses.replace(corpus, words=list(words), counts=np.array(counts), tokens=tokens)


def _append_page_offsets(offsets: list[int], line_starts: Ints, end: int, page_size: int) -> None:
    """Append to `offsets` the ends of the pages that are complete within the first `end` tokens.

    A page ends at the first of `line_starts` after `page_size` tokens, or else at twice that size.
    """
    while offsets[-1] + 2 * page_size <= end:
        next_line = np.searchsorted(line_starts, offsets[-1] + page_size)
        line_start = line_starts[next_line] if next_line < len(line_starts) else end
        offsets.append(int(min(line_start, offsets[-1] + 2 * page_size)))
