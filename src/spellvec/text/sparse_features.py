"""Sparse text features: token counts and hashed character n-grams.

Saved classifiers and indexes store these hashes, so a change to them requires a new format version.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import (
    Ints,
    compute_offsets,
    concatenate_ranges,
    decode_code_points,
)
from spellvec.text.corpus_sources import CHUNK_CHARACTERS
from spellvec.text.token_indexer import (
    PretokenIndexer,
    TokenIndexer,
    index_words,
    is_one_short_text,
    iter_line_chunks,
    split_lines,
)
from spellvec.text.tokenizer import Tokenizer

Hashes = npt.NDArray[np.uint64]
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK = re.compile(rf".{{1,{CHUNK_CHARACTERS}}}\S*", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class TokenizedTexts:
    """A batch of texts. Text i is `token_ids[offsets[i] : offsets[i + 1]]`, which index `words`."""

    words: list[str]
    token_ids: Ints
    offsets: Ints

    def to_count_matrix(self) -> sparse.csr_array:
        """Return the document-term counts, of shape (texts, words)."""
        return build_count_matrix(self.token_ids, self.offsets, len(self.words))

    def select_texts(self, indices: Ints) -> TokenizedTexts:
        """Return the texts at `indices`, with the same `words`."""
        lengths = np.diff(self.offsets)[indices]
        token_ids = self.token_ids[concatenate_ranges(self.offsets[indices], lengths)]
        return TokenizedTexts(self.words, token_ids, compute_offsets(lengths))


def tokenize_texts(
    texts: Sequence[str],
    tokenizer: Tokenizer,
    pretoken_indexer_class: type[PretokenIndexer] = PretokenIndexer,
) -> TokenizedTexts:
    """Tokenize `texts` into token ids, over a vocabulary in order of first occurrence."""
    if is_one_short_text(texts):
        words, tokens = index_words(tokenizer.tokenize(texts[0]))
        return TokenizedTexts(words, *split_lines(tokens))
    indexer = TokenIndexer(tokenizer, pretoken_indexer_class)
    tokens = np.concatenate([np.zeros(0, np.int32), *indexer.encode_chunks(_iter_chunks(texts))])
    return TokenizedTexts(indexer.words, *split_lines(tokens))


def hash_ngrams(strings: Sequence[str], min_n: int, max_n: int) -> tuple[Hashes, Ints]:
    """Return the hashes of all n-grams of `min_n` to `max_n` characters, and their offsets.

    String i has `hashes[offsets[i] : offsets[i + 1]]`. It is padded with a space at each end,
    unless it is empty. Any of a hash's 64 bits may serve as a bucket index.
    """
    codes, offsets = _concatenate_code_points([f" {s} " if s else "" for s in strings])
    remaining = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(len(codes))
    hashes = np.empty((len(codes), max_n - min_n + 1), np.uint64)
    prefix_hashes = np.ones(len(codes), np.uint64)
    for n in range(1, max_n + 1):
        shifted = codes[n - 1 :]
        prefix_hashes[: len(shifted)] = combine_hashes(prefix_hashes[: len(shifted)], shifted)
        if n >= min_n:
            hashes[:, n - min_n] = prefix_hashes
    fits = remaining[:, None] >= np.arange(min_n, max_n + 1)
    return hashes[fits], compute_offsets((remaining - min_n + 1).clip(0, hashes.shape[1]))[offsets]


def hash_strings(strings: Sequence[str]) -> Hashes:
    """Return a 64-bit hash of each of `strings`, of shape (strings,)."""
    codes, offsets = _concatenate_code_points(strings)
    positions = np.arange(len(codes)) - np.repeat(offsets[:-1], np.diff(offsets))
    sums = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum(combine_hashes(positions.astype(np.uint64) + np.uint64(2), codes), out=sums[1:])
    return np.diff(sums[offsets])


def combine_hashes(first: Hashes, second: Hashes) -> Hashes:
    """Return the hash of each ordered pair `(first[i], second[i])`, such as a word bigram."""
    mixed = first * _HASH_MULTIPLIER + second
    for _ in range(2):
        mixed ^= mixed >> np.uint64(32)
        mixed *= _HASH_MULTIPLIER
    return np.asarray(mixed ^ (mixed >> np.uint64(29)))


def find_hash_indices(sorted_hashes: Ints, hashes: Ints) -> Ints:
    """Return the index of each of `hashes` in `sorted_hashes`, or -1 where it is absent."""
    if not len(sorted_hashes):
        return np.full(len(hashes), -1)
    indices = sorted_hashes[:-1].searchsorted(hashes)
    return np.where(sorted_hashes[indices] == hashes, indices, -1)


def build_count_matrix(columns: Ints, offsets: Ints, column_count: int) -> sparse.csr_array:
    """Build a float32 matrix whose row i counts `columns[offsets[i] : offsets[i + 1]]`.

    Its shape is (len(offsets) - 1, column_count). Negative column indices are ignored.
    """
    is_valid = columns >= 0
    if not is_valid.all():
        offsets = compute_offsets(is_valid)[offsets]
    index_dtype = sparse.get_index_dtype(maxval=max(column_count, len(columns)))
    indices = columns[is_valid].astype(index_dtype, copy=False)
    csr_arrays = np.ones(len(indices), np.float32), indices, offsets.astype(index_dtype)
    counts = sparse.csr_array(csr_arrays, shape=(len(offsets) - 1, column_count))
    counts.sum_duplicates()
    return counts


def _iter_chunks(texts: Sequence[str]) -> Iterator[str]:
    """Yield `texts`, one per line, cut at whitespace into chunks of about `CHUNK_CHARACTERS`."""
    for lines in iter_line_chunks(texts, CHUNK_CHARACTERS // 2):
        yield from _CHUNK.findall(lines)


def _concatenate_code_points(strings: Sequence[str]) -> tuple[Hashes, Ints]:
    """Return the code points of all `strings`, and their offsets of shape (strings + 1,)."""
    lengths = np.fromiter(map(len, strings), np.intp, len(strings))
    return decode_code_points("".join(strings)).astype(np.uint64), compute_offsets(lengths)
