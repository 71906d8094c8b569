"""Fold the typos of a table's values, with its own vocabulary as the dictionary."""

import numpy as np

from spellvec.core.arrays import Ints
from spellvec.search.blocking import build_token_matrix

_MIN_WORD_LENGTH = 6
"""Shorter words that are one edit apart are often different words: `Maria`, `Mario`."""
_MAX_WORD_LENGTH = 24
_MAX_TYPO_COUNT = 2
_MAX_TYPO_FRACTION = 0.1
"""A typo's count is at most `_MAX_TYPO_COUNT`, or this fraction of its correction's count."""


def correct_typos(values: list[str], value_counts: Ints) -> list[str]:
    """Replace each rare word of `values` with the commonest word that is about one edit away.

    `values` are space-separated tokens, and `value_counts` has the number of rows with each.
    """
    tokens, vocabulary = build_token_matrix(values)
    is_word = [_MIN_WORD_LENGTH <= len(t) <= _MAX_WORD_LENGTH and t.isalpha() for t in vocabulary]
    counts, token_ids = value_counts @ tokens, np.flatnonzero(is_word)
    token_ids = token_ids[(-counts[token_ids]).argsort(kind="stable")]
    words, counts = [vocabulary[token_id] for token_id in token_ids.tolist()], counts[token_ids]
    neighbors = _find_first_neighbors(words)
    is_typo = neighbors != np.arange(len(words))
    is_typo &= counts <= np.maximum(_MAX_TYPO_COUNT, _MAX_TYPO_FRACTION * counts[neighbors])
    is_typo &= ~is_typo[neighbors]
    corrections = {words[index]: words[neighbors[index]] for index in is_typo.nonzero()[0].tolist()}
    values = values.copy()
    for index in tokens[:, token_ids[is_typo]].sum(axis=1).nonzero()[0].tolist():
        values[index] = " ".join([corrections.get(word, word) for word in values[index].split()])
    return values


def _find_first_neighbors(words: list[str]) -> Ints:
    """Return the first of `words` that equals each, once either or both lose a character."""
    width = max(map(len, words), default=0) + 1
    code_points = np.array(words, f"U{width}").view(np.uint32).reshape(-1, width)
    multipliers = np.random.default_rng(0).integers(1 << 63, size=width, dtype=np.uint64)
    # Column `i` hashes a word without its character `i`; the last column, the whole word.
    terms, shifted_terms = code_points * multipliers, code_points * np.roll(multipliers, 1)
    hashes = terms.cumsum(axis=1) - terms
    hashes += shifted_terms.sum(axis=1, keepdims=True) - shifted_terms.cumsum(axis=1)
    word_ids, columns = ((code_points > 0) | (np.arange(width) == width - 1)).nonzero()
    key_ids = np.unique(hashes[word_ids, columns], return_inverse=True)[1]
    first_words, neighbors = np.full(len(key_ids), len(words)), np.arange(len(words))
    np.minimum.at(first_words, key_ids, word_ids)
    np.minimum.at(neighbors, word_ids, first_words[key_ids])
    return neighbors
