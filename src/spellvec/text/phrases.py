"""Phrase matching over token ids. A phrase's key is its words joined by single spaces."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from spellvec.core.arrays import Ints, concatenate_ranges
from spellvec.text.corpus_sources import Chunk
from spellvec.text.token_indexer import BoundaryTokenIndexer, Mask, extract_boundaries
from spellvec.text.tokenizer import Tokenizer


class PhraseTrie:
    """A word-level trie of the multiword `keys`, matched at all positions of a text in parallel.

    Each distinct word of a phrase has a positive integer symbol. Node 0 is the root, and an edge
    is stored as the sorted key `node * symbol_count + symbol`.
    """

    def __init__(self, keys: Iterable[str], tokenizer: Tokenizer) -> None:
        self.keys = [key for key in keys if " " in key]
        punctuated = set(tokenizer.punctuated_phrases.split("\n"))
        self._can_span_boundary = np.array([*map(punctuated.__contains__, self.keys), False])
        self._symbols: dict[str, int] = {}
        children: dict[tuple[int, int], int] = {}
        terminals = {}
        for phrase_id, key in enumerate(self.keys):
            node = 0
            for word in key.split(" "):
                symbol = self._symbols.setdefault(word, len(self._symbols) + 1)
                node = children.setdefault((node, symbol), len(children) + 1)
            terminals[node] = phrase_id
        self._symbol_count = symbol_count = len(self._symbols) + 1
        edges = np.array([node * symbol_count + symbol for node, symbol in children] + [1 << 62])
        order = edges.argsort()
        self._edges, self._children = edges[order], order + 1
        self._phrase_ids = np.array([terminals.get(node, -1) for node in range(len(children) + 1)])
        self._root_children = np.array([children.get((0, s), 0) for s in range(symbol_count)])

    def encode_words(self, words: Iterable[str]) -> list[int]:
        """Return the trie symbol of each of `words`, or 0 for a word that is in no phrase."""
        return list(map(self._symbols.get, words, itertools.repeat(0)))

    def find_matches(self, symbols: Ints, boundaries: Mask) -> tuple[Ints, Ints, Ints]:
        """Return the start positions, lengths and indices in `keys` of the phrases in a text.

        Matches do not overlap: the leftmost wins, and then the longest.

        Args:
            symbols: the symbol of each token, from `encode_words`, of shape (tokens,).
            boundaries: whether each token follows a phrase boundary, which only the tokenizer's
                `punctuated_phrases` may span.
        """
        symbols = np.append(symbols, 0)
        starts = np.flatnonzero(self._root_children[symbols])
        nodes, active = self._root_children[symbols[starts]], np.arange(len(starts))
        lengths, match_ids = np.zeros((2, len(starts)), np.intp)
        length, has_boundary = 1, np.zeros(len(starts), bool)
        while len(active):
            edge_keys = nodes * self._symbol_count + symbols[starts[active] + length]
            edge_ids = self._edges.searchsorted(edge_keys)
            has_edge = self._edges[edge_ids] == edge_keys
            nodes, active, length = self._children[edge_ids[has_edge]], active[has_edge], length + 1
            has_boundary = has_boundary[has_edge] | boundaries[starts[active] + length - 1]
            phrase_ids = self._phrase_ids[nodes]
            is_match = (phrase_ids >= 0) & (~has_boundary | self._can_span_boundary[phrase_ids])
            lengths[active[is_match]], match_ids[active[is_match]] = length, phrase_ids[is_match]
        starts, match_ids, lengths = (array[lengths > 0] for array in (starts, match_ids, lengths))
        flags, end = [], 0
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            flags.append(start >= end)
            end = start + length if start >= end else end
        is_kept = np.array(flags, bool)
        return starts[is_kept], lengths[is_kept], match_ids[is_kept]


def parse_phrase_list(lines: list[str], tokenizer: Tokenizer) -> tuple[list[str], Tokenizer]:
    """Return the phrase key of each of `lines`, and `tokenizer` with the punctuated keys added."""
    keys, punctuated = [], set(tokenizer.punctuated_phrases.split("\n"))
    for line in lines:
        tokens = tokenizer.tokenize_with_boundaries(" ".join(line.replace("_", " ").split()))
        keys.append(key := " ".join(filter(None, tokens)))
        if " ".join(tokens).strip() != key:
            punctuated.add(key)
    punctuated_phrases = "\n".join(sorted(punctuated - {""}))
    return keys, dataclasses.replace(tokenizer, punctuated_phrases=punctuated_phrases)


def replace_spans(tokens: Ints, starts: Ints, lengths: Ints, new_ids: Ints) -> tuple[Ints, Ints]:
    """Replace the span of `lengths[i]` tokens at `starts[i]` by the single token `new_ids[i]`.

    Return the new token ids, and the positions in `tokens` that were removed.
    """
    tokens = tokens.copy()
    tokens[starts] = new_ids
    removed = concatenate_ranges(starts + 1, lengths - 1)
    return np.delete(tokens, removed), removed


class PhraseTokenIndexer(BoundaryTokenIndexer):
    """A token indexer that encodes each phrase of `trie` as one token."""

    def __init__(self, tokenizer: Tokenizer, trie: PhraseTrie) -> None:
        super().__init__(tokenizer)
        self._trie = trie

    def encode_chunks(self, chunks: Iterable[Chunk]) -> Iterator[Ints]:
        """Yield blocks of token ids, with phrases joined and without `PHRASE_BOUNDARY`."""
        symbols: Ints = np.zeros(0, np.intp)  # Indexed by token id.
        for tokens, boundaries in map(extract_boundaries, super().encode_chunks(chunks)):
            new_words = itertools.islice(self._word_ids, 1 + len(symbols), None)
            symbols = np.append(symbols, np.array(self._trie.encode_words(new_words), np.intp))
            token_symbols = np.append(symbols, 0)[tokens]  # LINE_END indexes the 0.
            starts, lengths, phrase_ids = self._trie.find_matches(token_symbols, boundaries)
            new_ids = [self._word_ids[self._trie.keys[index]] for index in phrase_ids.tolist()]
            yield replace_spans(tokens, starts, lengths, np.array(new_ids, np.int32))[0]
