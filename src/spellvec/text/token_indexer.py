"""Conversion of text chunks to token ids, with a vocabulary that grows as words occur."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints, concatenate_ranges
from spellvec.text.corpus_sources import Chunk
from spellvec.text.distinct_pretokens import split_distinct
from spellvec.text.tokenizer import Tokenizer

LINE_END = -1
PHRASE_BOUNDARY = -2
_LINE_SENTINEL = "\x00"  # `str.split` keeps this, and would drop "\n".
MAX_CACHED_PRETOKENS = 1_500_000
_TOKEN_BATCH_SIZE = 1 << 18
_SHORT_TEXT_LENGTH = 4096
_MIN_DEDUPLICATED_CHARACTERS = 1 << 16
Mask = npt.NDArray[np.bool_]


class PretokenIndexer:
    """Assigns ids from 1 to pretokens, the whitespace-separated strings. A line end has id 0."""

    def __init__(self) -> None:
        self._ids = defaultdict(itertools.count(1).__next__, {_LINE_SENTINEL: 0})

    def encode_text(self, text: str) -> tuple[Ints, str]:
        """Return the id of each pretoken of `text`, and the new pretokens, one per line."""
        previous_count = len(self._ids)
        text = text.replace(_LINE_SENTINEL, " ").replace("\n", f" {_LINE_SENTINEL} ")
        is_long = len(text) >= _MIN_DEDUPLICATED_CHARACTERS
        pretokens, inverse = split_distinct(text) if is_long else (text.split(), slice(None))
        ids = np.fromiter(map(self._ids.__getitem__, pretokens), np.int32, len(pretokens))[inverse]
        new_pretokens = list(itertools.islice(reversed(self._ids), len(self._ids) - previous_count))
        return ids, "\n".join([*reversed(new_pretokens), ""])


class TokenIndexer:
    """Tokenizes text and assigns token ids to words in order of first occurrence.

    No tokenizer rule crosses whitespace, so the tokenizer runs once on each distinct pretoken
    (such as `Paris,`) and its result is cached. Running text costs one lookup per pretoken.
    """

    def __init__(
        self, tokenizer: Tokenizer, pretoken_indexer_class: type[PretokenIndexer] = PretokenIndexer
    ) -> None:
        self._tokenizer = tokenizer
        self._pretoken_indexer_class = pretoken_indexer_class
        self._word_ids = defaultdict(itertools.count().__next__, {"\n": LINE_END})
        self._has_evicted = False
        self._clear_cache()

    @property
    def words(self) -> list[str]:
        """The word of each token id, with "" for an id that `evict_words` has freed."""
        if not self._has_evicted:
            return list(self._word_ids)[1:]
        words = [""] * (max(self._word_ids.values()) + 1)
        for word, token_id in itertools.islice(self._word_ids.items(), 1, None):
            words[token_id] = word
        return words

    def __len__(self) -> int:
        return len(self._word_ids) - 1

    def evict_words(self, mask: Mask) -> None:
        """Remove the words whose token ids are set in `mask`. New words reuse those ids."""
        is_evicted = [*mask.tolist(), False]  # LINE_END indexes the last element.
        free_ids = itertools.chain(np.flatnonzero(mask).tolist(), itertools.count(len(mask)))
        kept = ((word, index) for word, index in self._word_ids.items() if not is_evicted[index])
        self._word_ids = defaultdict(free_ids.__next__, kept)
        self._has_evicted = True
        self._clear_cache()

    def encode_chunks(self, chunks: Iterable[Chunk]) -> Iterator[Ints]:
        """Yield the int32 token ids of `chunks` in blocks, with `LINE_END` for each line end."""
        for is_text, group in itertools.groupby(chunks, lambda chunk: isinstance(chunk, str)):
            if is_text:
                yield from (self._encode_text(str(chunk)) for chunk in group)
            else:
                tokens = itertools.chain.from_iterable((*line, _LINE_SENTINEL) for line in group)
                while batch := list(itertools.islice(tokens, _TOKEN_BATCH_SIZE)):
                    yield self._encode_tokens(batch)

    def _clear_cache(self) -> None:
        """Reset the cache, where pretoken i is `_cached_ids[_offsets[i] : _offsets[i + 1]]`."""
        self._pretoken_indexer = self._pretoken_indexer_class()
        self._cached_ids = np.array([LINE_END], np.int32)
        self._offsets = np.array([0, 1])

    def _encode_text(self, text: str) -> Ints:
        """Return the token ids of `text`, tokenizing only the pretokens that are not cached."""
        if len(self._offsets) > MAX_CACHED_PRETOKENS:
            self._clear_cache()
        pretoken_ids, new_pretokens = self._pretoken_indexer.encode_text(text)
        new_ids, new_offsets = split_lines(self._encode_pretokens(new_pretokens))
        self._offsets = np.concatenate([self._offsets, new_offsets[1:] + len(self._cached_ids)])
        self._cached_ids = np.concatenate([self._cached_ids, new_ids])
        starts = self._offsets[pretoken_ids]
        lengths = self._offsets[pretoken_ids + 1] - starts
        return self._cached_ids[concatenate_ranges(starts, lengths)]

    def _encode_pretokens(self, pretokens: str) -> Ints:
        """Return the token ids of `pretokens`, one per line, with `LINE_END` after each."""
        words = self._tokenizer.tokenize_lines(pretokens)
        return np.fromiter(map(self._word_ids.__getitem__, words), np.int32, len(words))

    def _encode_tokens(self, tokens: list[str]) -> Ints:
        """Return the ids of pretokenized `tokens`, which are normalized but not split."""
        ids = {_LINE_SENTINEL: LINE_END}
        for token in dict.fromkeys(tokens):
            if token != _LINE_SENTINEL and (word := self._tokenizer.fold(token).strip()):
                ids[token] = self._word_ids[word]
        return np.array([ids[token] for token in tokens if token in ids], np.int32)


class BoundaryTokenIndexer(TokenIndexer):
    """A token indexer that also emits `PHRASE_BOUNDARY` for the punctuation that is dropped."""

    def _encode_pretokens(self, pretokens: str) -> Ints:
        words, word_ids = self._tokenizer.tokenize_with_boundaries(pretokens), self._word_ids
        return np.array([word_ids[word] if word else PHRASE_BOUNDARY for word in words], np.int32)


def extract_boundaries(tokens: Ints) -> tuple[Ints, Mask]:
    """Return `tokens` without `PHRASE_BOUNDARY`, and a mask of the tokens that followed one."""
    is_token = tokens != PHRASE_BOUNDARY
    return tokens[is_token], np.append(False, ~is_token)[:-1][is_token]


def is_one_short_text(texts: Sequence[str]) -> bool:
    """Return whether `texts` is one text on which a `TokenIndexer` costs more than it saves."""
    return len(texts) == 1 and len(texts[0]) < _SHORT_TEXT_LENGTH


def index_words(words: list[str]) -> tuple[list[str], Ints]:
    """Return the distinct `words` of one line, and its token ids followed by `LINE_END`."""
    ids: dict[str, int] = {}
    token_ids = [ids.setdefault(word, len(ids)) for word in words]
    token_ids.append(LINE_END)
    return list(ids), np.array(token_ids)


def iter_line_chunks(texts: Sequence[str], chunk_characters: int) -> Iterator[str]:
    """Yield `texts`, one per line, in at least one chunk of about `chunk_characters`."""
    ends = (np.fromiter(map(len, texts), np.intp, len(texts)) + 1).cumsum()
    stops = np.flatnonzero(np.diff(ends // chunk_characters, prepend=0)) + 1
    for start, stop in itertools.pairwise([0, *stops[stops < len(texts)].tolist(), len(texts)]):
        lines = [*texts[start:stop], ""]
        if (chunk := "\n".join(lines)).count("\n") >= len(lines):
            chunk = "\n".join([line.replace("\n", " ") for line in lines])
        yield chunk


def split_lines(tokens: Ints) -> tuple[Ints, Ints]:
    """Return `tokens` without `LINE_END`, and the lines' offsets in it, of shape (lines + 1,)."""
    is_end = tokens == LINE_END
    ends = is_end.nonzero()[0]
    if len(ends) == 1 and ends[0] == len(tokens) - 1:
        return tokens[:-1], np.array([0, len(tokens) - 1])
    offsets = np.zeros(len(ends) + 1, np.intp)
    offsets[1:] = ends - np.arange(len(ends))
    return tokens[~is_end], offsets


def iter_tokenized_text(chunks: Iterable[Chunk], indexer: TokenIndexer) -> Iterator[str]:
    """Yield the text of `chunks` with one space between tokens, and `_` inside a phrase."""
    is_inside_line = False
    for token_ids in filter(len, indexer.encode_chunks(chunks)):
        words = [*(word.replace(" ", "_") for word in indexer.words), "\n"]  # LINE_END is -1.
        text = " " * is_inside_line + " ".join(map(words.__getitem__, token_ids.tolist()))
        is_inside_line = bool(token_ids[-1] != LINE_END)
        yield text.replace(" \n", "\n").replace("\n ", "\n")
