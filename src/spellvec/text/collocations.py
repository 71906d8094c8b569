"""Collocation detection, and the rewriting of a corpus with each phrase as a single token."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import regex
from numpy.lib.stride_tricks import sliding_window_view

from spellvec.core.arrays import Ints, find_kth_largest
from spellvec.text.corpus import AllGather, Corpus
from spellvec.text.disk_array import DiskArray
from spellvec.text.pair_counts import merge_pair_counts
from spellvec.text.phrases import PhraseTrie, replace_spans
from spellvec.text.token_indexer import LINE_END, Mask

MAX_CANDIDATE_PAIRS = 10_000_000
"""Above this many distinct pairs, the rarer half is pruned."""
_MIN_COUNT = 10
_MIN_NPMI = 0.5
_MIN_CONNECTOR_NPMI = 0.7
"""The threshold for a pair that starts or ends with a connector."""
_MAX_PASSES = 3
_MAX_CONNECTORS = 2
_CONNECTOR_MIN_FREQUENCY = 0.003
_CONNECTOR_RADIX = 256
"""A pair's key stores each connector as one digit in this base: its token id plus one."""
_PHRASE_WORD = regex.compile(r"\p{L}.*(?<![^\P{P}'#])")
_PAGE_BATCH_SIZE = 512
_UNJOINED_PERIOD = 4
"""On average, one occurrence of a phrase in this many stays as separate words."""
Frequencies = npt.NDArray[np.float64]


def find_collocations(corpus: Corpus, min_count: int, all_gather: AllGather) -> list[str]:
    """Return the phrases of `corpus`, by normalized pointwise mutual information (Bouma 2009).

    The first pass pairs words. Each later pass joins the phrases found so far, and pairs the newest
    ones with adjacent words or phrases. Up to two connectors, the most frequent words such as `of`
    and `à`, may lie inside a pair. A phrase must occur `max(min_count, _MIN_COUNT)` times.
    `corpus` must have been read with `mark_boundaries`.
    """
    min_count, word_count = max(min_count, _MIN_COUNT), len(corpus.words)
    top_counts = corpus.counts[: min(_CONNECTOR_RADIX - 1, word_count // 50)]
    connector_count = int((top_counts > _CONNECTOR_MIN_FREQUENCY * corpus.token_count).sum())
    # Numbers, as in dates, form no phrases, nor do tokens that are or end with punctuation.
    is_eligible_word = corpus.counts >= min_count
    frequent_words = itertools.compress(corpus.words, is_eligible_word)
    is_eligible_word[is_eligible_word] = [bool(_PHRASE_WORD.fullmatch(w)) for w in frequent_words]
    top_words = corpus.words[:connector_count]
    connector_ids = [i for i, word in enumerate(top_words) if is_eligible_word[i] or word == "'s"]
    keys: list[str] = []
    first_new_id = 0
    for _ in range(_MAX_PASSES):
        is_eligible = np.append(is_eligible_word, np.ones(len(keys), bool))
        pair_keys: Ints = np.zeros(0, np.int64)
        pair_counts = pair_keys
        phrase_counts = np.zeros(len(keys), np.int64)
        for tokens, boundaries, block_counts in _iter_joined_blocks(corpus, keys):
            phrase_counts += block_counts
            pairs = _encode_pairs(tokens, boundaries, is_eligible, connector_ids, first_new_id)
            block_pairs = np.unique(pairs, return_counts=True)
            pair_keys, pair_counts = _merge_and_prune([(pair_keys, pair_counts), block_pairs])
        pair_keys, pair_counts = _merge_and_prune(all_gather((pair_keys, pair_counts)))
        frequencies = np.append(corpus.counts, sum(all_gather(phrase_counts))) / corpus.token_count
        is_frequent = pair_counts >= min_count
        pair_frequencies = pair_counts[is_frequent] / corpus.token_count
        rows = _select_pairs(pair_keys[is_frequent], pair_frequencies, frequencies, connector_count)
        terms = corpus.words + keys
        first_new_id = len(terms)
        new_keys = (" ".join(terms[index] for index in row if index >= 0) for row in rows.tolist())
        keys = list(dict.fromkeys([*keys, *new_keys]))
        if word_count + len(keys) == first_new_id:
            break

    # Drop fragments, such as `papua new`, that occur almost only inside longer phrases.
    counts = np.zeros(len(keys), np.int64)
    for _, _, block_counts in _iter_joined_blocks(corpus, keys):
        counts += block_counts
    return list(itertools.compress(keys, sum(all_gather(counts), 0 * counts) >= min_count))


def _iter_joined_blocks(corpus: Corpus, keys: list[str]) -> Iterator[tuple[Ints, Mask, Ints]]:
    """Yield each block's token ids, its boundary mask and its count of each phrase in `keys`.

    Every occurrence of `keys[i]` is replaced by the token id `len(corpus.words) + i`.
    """
    for tokens, boundaries, (starts, lengths, phrase_ids) in _iter_matches(corpus, keys):
        tokens, removed = replace_spans(tokens, starts, lengths, phrase_ids + len(corpus.words))
        yield tokens, np.delete(boundaries, removed), np.bincount(phrase_ids, minlength=len(keys))


def _iter_matches(corpus: Corpus, keys: list[str]) -> Iterator[tuple[Ints, Mask, tuple[Ints, ...]]]:
    """Yield each block's token ids, its boundary mask and `PhraseTrie.find_matches` for `keys`."""
    trie = PhraseTrie(keys, corpus.tokenizer)
    symbols = np.array([*trie.encode_words(corpus.words), 0], np.int32)  # LINE_END indexes the 0.
    for offsets in _iter_block_offsets(corpus):
        tokens = corpus.tokens.read(offsets[0], offsets[-1])
        boundaries = corpus.boundaries.read(offsets[0], offsets[-1])
        yield tokens, boundaries, trie.find_matches(symbols[tokens], boundaries)


def _iter_block_offsets(corpus: Corpus) -> Iterator[Ints]:
    """Yield the token offsets, of shape (pages + 1,), of each block of consecutive pages."""
    for page in range(0, corpus.page_count, _PAGE_BATCH_SIZE):
        yield corpus.page_offsets[page : page + _PAGE_BATCH_SIZE + 1]


def _encode_pairs(
    tokens: Ints, boundaries: Mask, is_eligible: Mask, connector_ids: list[int], first_new_id: int
) -> Ints:
    """Return an integer key for each occurrence of a candidate pair in `tokens`.

    A pair is two eligible tokens, of which one has an id of at least `first_new_id`, with only
    connectors and no boundary between them. The key encodes both ids and the connectors.
    """
    # The appended False is for LINE_END, which indexes the last element.
    can_start = np.append(is_eligible, False)
    can_connect = np.zeros_like(can_start)
    can_connect[connector_ids] = True
    padding = _MAX_CONNECTORS + 1
    tokens = np.pad(tokens, (0, padding), constant_values=LINE_END)
    continues = np.pad(~boundaries, (0, padding))
    is_near_new = sliding_window_view(tokens >= first_new_id, len(boundaries)).any(axis=0)
    left = np.flatnonzero(is_near_new)
    left = left[can_start[tokens[left]]]
    connectors, keys = np.zeros(len(left), np.int64), []
    for distance in range(1, padding + 1):
        first = tokens[left]
        second = np.where(continues[left + distance], tokens[left + distance], LINE_END)
        is_pair = can_start[second] & (np.maximum(first, second) >= first_new_id)
        pairs = first[is_pair].astype(np.int64) * len(is_eligible) + second[is_pair]
        keys.append(pairs * _CONNECTOR_RADIX**_MAX_CONNECTORS + connectors[is_pair])
        is_connector = can_connect[second]
        left = left[is_connector]
        connectors = connectors[is_connector] * _CONNECTOR_RADIX + second[is_connector] + 1
    return np.concatenate(keys)


def _select_pairs(
    keys: Ints, joint: Frequencies, frequencies: Frequencies, connector_count: int
) -> Ints:
    """Return the token ids, of shape (pairs, 4), of the pairs whose NPMI reaches the threshold.

    A row holds the left token, two connectors (-1 if absent) and the right token. `joint` is the
    relative frequency of each of `keys`, and `frequencies` that of each token id.
    """
    pairs, connectors = np.divmod(keys, _CONNECTOR_RADIX**_MAX_CONNECTORS)
    left, right = np.divmod(pairs, len(frequencies))
    npmi = np.log(joint / (frequencies[left] * frequencies[right])) / -np.log(joint)
    min_npmi = np.where(np.minimum(left, right) < connector_count, _MIN_CONNECTOR_NPMI, _MIN_NPMI)
    inner = np.stack(np.divmod(connectors, _CONNECTOR_RADIX), axis=1) - 1
    rows: Ints = np.column_stack([left, inner, right])[(npmi >= min_npmi) & (left != right)]
    return rows


def _merge_and_prune(parts: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """Merge (sorted keys, counts) tuples, and prune the rarest keys above `MAX_CANDIDATE_PAIRS`."""
    keys, counts = merge_pair_counts(parts)
    if len(keys) <= MAX_CANDIDATE_PAIRS:
        return keys, counts
    is_kept = counts > find_kth_largest(counts, (MAX_CANDIDATE_PAIRS + 1) // 2)
    return keys[is_kept], counts[is_kept]


@contextlib.contextmanager
def join_phrases(
    corpus: Corpus, keys: list[str], min_count: int, all_gather: AllGather
) -> Iterator[Corpus]:
    """Yield a copy of `corpus` in which each of `keys` with `min_count` occurrences is one token.

    A random fraction of the occurrences stays unjoined, so that the component words get vectors
    too. The counts include all occurrences: `new york` also counts for `york`.
    """
    vocabulary = set(corpus.words)
    keys = [key for key in dict.fromkeys(keys) if " " in key and key not in vocabulary]
    phrase_counts = np.zeros(len(keys), np.int64)
    with DiskArray(np.int32) as all_matches, DiskArray(np.int32) as tokens:
        match_offsets = [0]
        for _, _, matches in _iter_matches(corpus, keys):
            phrase_counts += np.bincount(matches[2], minlength=len(keys))
            all_matches.append(np.concatenate(matches))
            match_offsets.append(all_matches.size)
        phrase_counts = sum(all_gather(phrase_counts), np.zeros_like(phrase_counts))
        counts = np.concatenate([corpus.counts, phrase_counts])
        is_kept = np.append(np.ones(len(vocabulary), bool), phrase_counts >= min_count)
        order = np.argsort(-counts * is_kept, kind="stable")
        new_ids = np.append(order.argsort(), LINE_END)

        rng, page_offsets = np.random.default_rng(0), [np.zeros(1, np.int64)]
        match_ranges = itertools.pairwise(match_offsets)
        for offsets, match_range in zip(_iter_block_offsets(corpus), match_ranges, strict=True):
            starts, lengths, ids = all_matches.read(*match_range).reshape(3, -1)
            ids += len(vocabulary)
            joins = is_kept[ids] & (rng.integers(_UNJOINED_PERIOD, size=len(starts)) > 0)
            block = corpus.tokens.read(offsets[0], offsets[-1])
            block, removed = replace_spans(block, starts[joins], lengths[joins], ids[joins])
            page_ends = offsets[1:] - offsets[0]
            page_offsets.append(tokens.size + page_ends - removed.searchsorted(page_ends))
            tokens.append(new_ids[block])
        order, words = order[: is_kept.sum()], corpus.words + keys
        yield dataclasses.replace(
            corpus,
            tokenizer=dataclasses.replace(corpus.tokenizer, joins_phrases=True),
            words=[words[index] for index in order.tolist()],
            counts=counts[order],
            tokens=tokens,
            page_offsets=np.concatenate(page_offsets),
        )
