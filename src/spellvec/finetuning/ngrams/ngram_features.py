"""The classifier's sparse features: TF-IDF of words, their character n-grams, and word pairs.

Saved classifiers depend on every constant here except the size limits.
"""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import Arrays, Floats, Ints, compute_offsets, find_kth_largest
from spellvec.text.pair_counts import find_run_starts
from spellvec.text.sparse_features import (
    Hashes,
    TokenizedTexts,
    build_count_matrix,
    find_hash_indices,
    hash_ngrams,
    hash_strings,
    tokenize_texts,
)
from spellvec.text.tfidf import compute_idf, scale_columns
from spellvec.text.token_indexer import PretokenIndexer
from spellvec.text.tokenizer import Tokenizer

FeatureKeys = npt.NDArray[np.uint32]
SHARED_GROUP = -1
"""The group id of a public text, and of a feature that occurs in several groups."""
_NGRAM_RANGE = (2, 5)
_WHOLE_WORD_WEIGHT = 1.5
PAIRS_WEIGHT = 0.7
_PAIR_MULTIPLIER = np.uint32(0x9E3779B1)
_MAX_NGRAMS = 1 << 19
_MAX_PAIRS = 1 << 19
_CHARACTER_BATCH_SIZE = 1 << 18
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")


@dataclasses.dataclass(frozen=True)
class SparseFeatures:
    """The feature matrix `words @ ngrams + pairs`, factored to a tenth of its size."""

    words: sparse.csr_array
    """(texts, distinct words)."""
    ngrams: sparse.csr_array
    """(distinct words, features)."""
    pairs: sparse.csr_array
    """(texts, features)."""


@dataclasses.dataclass(frozen=True)
class NgramVectorizer:
    """A fitted TF-IDF vectorizer, whose vocabulary is 32-bit hashes of n-grams and word pairs."""

    ngrams: FeatureKeys
    pairs: FeatureKeys
    """Both are sorted. The columns are those of `ngrams`, then those of `pairs`."""
    idf: Floats
    """(columns + 1,). The last is the IDF of any unknown feature."""

    @classmethod
    def fit(cls, tokens: TokenizedTexts, group_ids: Ints) -> tuple[Self, SparseFeatures]:
        """Select the most frequent features of two or more groups, and vectorize the texts.

        A stored hash can be inverted by enumeration, so no feature of a single group is stored.

        Args:
            group_ids: for each text, its group of duplicates, or `SHARED_GROUP` if it is public.
        """
        text_count, words = len(tokens.offsets) - 1, tokens.to_count_matrix()
        word_frequencies = np.bincount(words.indices, minlength=len(tokens.words))
        by_word = words.tocsc()
        word_groups = _merge_groups(group_ids[by_word.indices], by_word.indptr[:-1])
        keys, offsets = compute_ngram_keys(tokens.words)
        key_counts = np.diff(offsets)
        ngrams, ngram_ids = _select_keys(
            keys, word_groups.repeat(key_counts), word_frequencies.repeat(key_counts), _MAX_NGRAMS
        )
        token_groups = group_ids.repeat(np.diff(tokens.offsets))
        pairs, pair_ids = _select_keys(compute_pair_keys(tokens), token_groups, None, _MAX_PAIRS)
        counts = _count_features(tokens, ngram_ids, offsets, pair_ids, ngrams, pairs)
        # A text that has an n-gram in two words counts twice, which avoids forming the product.
        frequencies = counts.ngrams.sign().T @ word_frequencies
        frequencies += np.bincount(counts.pairs.indices, minlength=len(frequencies))
        idf = compute_idf(np.append(frequencies, 0), text_count)
        word_columns = ngram_ids[offsets[:-1]]
        idf[word_columns[word_columns >= 0]] *= _WHOLE_WORD_WEIGHT
        idf = idf.astype(np.float16).astype(np.float32)
        return cls(ngrams, pairs, idf), _apply_tfidf(counts, idf, offsets, tokens.offsets)

    def has_words(self, words: Sequence[str]) -> npt.NDArray[np.bool_]:
        """Return, for each of `words`, whether the whole word is a feature."""
        return find_hash_indices(self.ngrams, _to_keys(hash_strings(words))) >= 0

    def has_pairs(self, tokens: TokenizedTexts) -> npt.NDArray[np.bool_]:
        """Return, for each token, whether it forms a feature with its predecessor."""
        return find_hash_indices(self.pairs, compute_pair_keys(tokens)) >= 0

    def to_state(self) -> Arrays:
        """Return the arrays to save."""
        return {"ngrams": self.ngrams, "pairs": self.pairs, "idf": self.idf.astype(np.float16)}

    @classmethod
    def from_state(cls, arrays: Arrays) -> Self:
        """Rebuild the vectorizer from the `arrays` of `to_state`."""
        ngrams, pairs, idf = arrays["ngrams"], arrays["pairs"], arrays["idf"].astype(np.float32)
        if len(idf) != len(ngrams) + len(pairs) + 1:
            raise ValueError(f"idf has {len(idf)} values; expected {len(ngrams) + len(pairs) + 1}")
        return cls(ngrams, pairs, idf)


def has_ideograph(word: str) -> bool:
    """Return whether `word` contains a Han character."""
    return not word.isascii() and _HAN.search(word) is not None


def tokenize_for_classifier(
    texts: Sequence[str], tokenizer: Tokenizer, indexer: type[PretokenIndexer] = PretokenIndexer
) -> TokenizedTexts:
    """Tokenize `texts`, with each Han character as a word: Chinese and Japanese have no spaces."""
    spaced = [text if text.isascii() else _HAN.sub(r" \g<0> ", text) for text in texts]
    return tokenize_texts(spaced, tokenizer, indexer)


def _count_features(
    tokens: TokenizedTexts,
    ngram_ids: Ints,
    offsets: Ints,
    pair_ids: Ints,
    ngrams: FeatureKeys,
    pairs: FeatureKeys,
) -> SparseFeatures:
    """Return the raw counts of the known features of `tokens`. An id of -1 is an unknown feature.

    Args:
        ngram_ids: indices into `ngrams`. Word i has `ngram_ids[offsets[i] : offsets[i + 1]]`.
        pair_ids: for each token, the index into `pairs` of its pair with the previous token.
    """
    width = len(ngrams) + len(pairs)
    pair_columns = np.where(pair_ids < 0, -1, pair_ids + len(ngrams))
    ngram_counts = build_count_matrix(ngram_ids, offsets, width)
    pair_counts = build_count_matrix(pair_columns, tokens.offsets, width)
    return SparseFeatures(tokens.to_count_matrix(), ngram_counts, pair_counts)


def _apply_tfidf(
    counts: SparseFeatures, idf: Floats, ngram_offsets: Ints, token_offsets: Ints
) -> SparseFeatures:
    """Return `counts` weighted by sublinear TF and `idf`, and normalized. `counts` is modified.

    Unknown features count toward a text's norm, so that an out-of-domain text gets low scores.
    Their number follows from the offsets of all n-grams by word, and of all tokens by text. The
    norm is computed as if the words of a text shared no n-gram.
    """
    unknown_ngrams = idf[-1] ** 2 * (np.diff(ngram_offsets) - counts.ngrams.sum(axis=1))
    unknown_pairs = idf[-1] ** 2 * (np.diff(token_offsets) - counts.pairs.sum(axis=1))
    words, ngrams, pairs = counts.words, counts.ngrams, counts.pairs
    for matrix in (words, ngrams, pairs):
        matrix.data = 1 + np.log(matrix.data)
    ngrams, pairs = scale_columns(ngrams, idf), scale_columns(pairs, idf)
    _rescale_rows(words, 1, words.power(2) @ (ngrams.power(2).sum(axis=1) + unknown_ngrams))
    _rescale_rows(pairs, PAIRS_WEIGHT, pairs.power(2).sum(axis=1) + unknown_pairs)
    return SparseFeatures(words, ngrams, pairs)


def _rescale_rows(matrix: sparse.csr_array, target_norm: float, squared_norms: Floats) -> None:
    """Scale each row of `matrix` in place from the norm `sqrt(squared_norms)` to `target_norm`."""
    factors = (target_norm / np.sqrt(squared_norms + (squared_norms == 0))).astype(np.float32)
    matrix.data *= np.repeat(factors, np.diff(matrix.indptr))


def _to_keys(hashes: Hashes) -> FeatureKeys:
    """Truncate 64-bit `hashes` to their upper 32 bits."""
    return (hashes >> np.uint64(32)).astype(np.uint32)


def compute_ngram_keys(words: list[str]) -> tuple[FeatureKeys, Ints]:
    """Return the concatenated keys of `words`, and each word's offset into them.

    A word's first key is that of the whole word, and the others are those of its n-grams.
    """
    starts = compute_offsets(np.fromiter(map(len, words), np.intp, len(words)))[:-1]
    batch_starts = np.flatnonzero(np.diff(starts // _CHARACTER_BATCH_SIZE)) + 1
    keys, lengths = [], []
    for start, stop in itertools.pairwise([0, *batch_starts, len(words)]):
        hashes, offsets = hash_ngrams(words[start:stop], *_NGRAM_RANGE)
        keys.append(_to_keys(np.insert(hashes, offsets[:-1], hash_strings(words[start:stop]))))
        lengths.append(np.diff(offsets) + 1)
    return np.concatenate(keys), compute_offsets(np.concatenate(lengths))


def compute_pair_keys(tokens: TokenizedTexts, word_keys: FeatureKeys | None = None) -> FeatureKeys:
    """Return the key of each token's bigram with its predecessor, or with the start of its text.

    `word_keys` are the whole-word keys of `tokens.words`, which are computed by default.
    """
    word_keys = _to_keys(hash_strings(tokens.words)) if word_keys is None else word_keys
    token_keys = word_keys[tokens.token_ids]
    keys = np.empty(len(token_keys) + 1, np.uint32)
    np.multiply(token_keys, _PAIR_MULTIPLIER, out=keys[1:])
    keys[tokens.offsets] = 0
    token_keys += keys[:-1]
    return token_keys


def _merge_groups(group_ids: Ints, offsets: Ints) -> Ints:
    """Return the only group id of each non-empty segment, or `SHARED_GROUP` if it has several."""
    minima = np.minimum.reduceat(group_ids, offsets)
    return np.where(minima == np.maximum.reduceat(group_ids, offsets), minima, SHARED_GROUP)


def _select_keys(
    keys: FeatureKeys, group_ids: Ints, weights: Ints | None, max_count: int
) -> tuple[FeatureKeys, Ints]:
    """Return the `max_count` most frequent shared keys, sorted, and each key's index or -1."""
    # Sorting each key packed with its index is several times as fast as np.unique's argsort.
    packed = np.empty((len(keys), 2), "<u4")
    packed[:, 0], packed[:, 1] = np.arange(len(keys), dtype=np.uint32), keys
    packed.view("<u8").sort(axis=0)
    order, sorted_keys = packed.T
    starts = find_run_starts(sorted_keys)
    repeats = np.diff(starts, append=len(keys))
    is_kept = _merge_groups(group_ids[order], starts) == SHARED_GROUP
    if is_kept.sum() > max_count:
        totals = is_kept * (repeats if weights is None else np.add.reduceat(weights[order], starts))
        is_kept = totals > find_kth_largest(totals, max_count + 1)
    key_indices = np.empty(len(keys), np.int32)
    key_indices[order] = np.repeat(
        np.where(is_kept, is_kept.cumsum() - 1, -1).astype(np.int32), repeats
    )
    return sorted_keys[starts[is_kept]], key_indices
