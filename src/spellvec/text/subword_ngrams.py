"""Vectorized character n-gram hashing that is bit-identical to fastText's and floret's."""

import dataclasses
import itertools
from collections.abc import Sequence

import mmh3
import numpy as np

from spellvec.core.arrays import Ints, compute_offsets

END_OF_SENTENCE = "</s>"
_FNV_OFFSET = 2166136261
_FNV_PRIME = 16777619


def encode_word_bytes(word: str, encoding: str = "utf-8") -> bytes:
    """Encode `word`, restoring any undecodable bytes that were read as surrogate escapes."""
    try:
        return word.encode(encoding, "surrogateescape")
    except UnicodeEncodeError:
        return word.encode("utf-8", "surrogatepass")


@dataclasses.dataclass(frozen=True, kw_only=True)
class NgramHasher:
    """fastText's FNV-1a hashing of the n-grams of `<word>`. The field names are saved keys."""

    min_n: int
    max_n: int
    buckets: int
    encoding: str = "utf-8"
    """The encoding of the training corpus, whose bytes were hashed."""

    def hash_words(self, words: Sequence[str]) -> tuple[Ints, Ints]:
        """Return the bucket indices of all n-grams of `words`, and their offsets.

        Word i has `indices[offsets[i] : offsets[i + 1]]`.
        """
        if not self.buckets or not self.max_n or not words:
            return np.zeros(0, np.int64), np.zeros(len(words) + 1, np.int64)
        if len(words) == 1 and words[0].isascii() and words[0] != END_OF_SENTENCE:
            indices = self._hash_ascii_word(f"<{words[0]}>".encode())
            return np.array(indices, np.int64), np.array([0, len(indices)])
        bracketed = [
            b"<" if word == END_OF_SENTENCE else b"<%b>" % encode_word_bytes(word, self.encoding)
            for word in words
        ]
        data = np.frombuffer(b"".join(bracketed), np.int8)
        # A character starts at each byte that is not a UTF-8 continuation, 10xxxxxx.
        starts = np.flatnonzero(data >= -64)
        byte_counts = np.diff(starts, append=len(data))
        offsets = np.searchsorted(starts, compute_offsets([len(word) for word in bracketed]))
        positions = np.arange(len(starts))
        remaining = np.repeat(offsets[1:], np.diff(offsets)) - positions
        signed = data.astype(np.int32).view(np.uint32)  # fastText sign-extends each byte.

        max_length = min(self.max_n, int(remaining.max()))
        hashes = np.empty((len(starts), max_length), np.uint32)
        state = np.full(len(starts), _FNV_OFFSET, np.uint32)
        for n in range(max_length):
            last = np.minimum(positions + n, len(starts) - 1)
            first_byte, byte_count = starts[last], byte_counts[last]
            state = (state ^ signed[first_byte]) * _FNV_PRIME
            for byte_index in range(1, int(byte_counts.max())):
                wide = np.flatnonzero(byte_count > byte_index)
                state[wide] = (state[wide] ^ signed[first_byte[wide] + byte_index]) * _FNV_PRIME
            hashes[:, n] = state

        lengths = np.arange(1, max_length + 1)
        valid = (lengths >= self.min_n) & (lengths <= remaining[:, None])
        valid[offsets[:-1], 0] = valid[offsets[1:] - 1, 0] = False  # A bracket is not a unigram.
        return hashes[valid].astype(np.int64) % self.buckets, compute_offsets(valid.sum(1))[offsets]

    def _hash_ascii_word(self, bracketed: bytes) -> list[int]:
        """Return one word's bucket indices in pure Python, ten times faster than with NumPy."""
        indices = []
        for start in range(len(bracketed)):
            state = _FNV_OFFSET
            min_length = max(self.min_n, 2) if start in (0, len(bracketed) - 1) else self.min_n
            for length, byte in enumerate(bracketed[start : start + self.max_n], 1):
                state = (state ^ byte) * _FNV_PRIME & 0xFFFFFFFF
                if length >= min_length:
                    indices.append(state % self.buckets)
        return indices


@dataclasses.dataclass(frozen=True, kw_only=True)
class FloretNgramHasher(NgramHasher):
    """floret's MurmurHash3 hashing, in which the whole word also counts as an n-gram."""

    hashes: int
    """The number of buckets for each n-gram, from 1 to 4."""
    seed: int = 2166136261

    def hash_words(self, words: Sequence[str]) -> tuple[Ints, Ints]:
        """Return `hashes` bucket indices for each n-gram of `words`, and each word's offset."""
        ngrams = list(map(self._extract_ngrams, words))
        digests = (mmh3.mmh3_x64_128_digest(ngram, self.seed) for ngram in itertools.chain(*ngrams))
        hashes = np.frombuffer(b"".join(digests), "<u4").reshape(-1, 4)[:, : self.hashes]
        offsets = compute_offsets([self.hashes * len(word_ngrams) for word_ngrams in ngrams])
        return hashes.ravel().astype(np.int64) % self.buckets, offsets

    def _extract_ngrams(self, word: str) -> list[bytes]:
        """Return the bytes of `<word>`, followed by those of its character n-grams."""
        if word == END_OF_SENTENCE:
            return []
        bracketed = b"<%b>" % encode_word_bytes(word, self.encoding)
        starts = [index for index, byte in enumerate(bracketed + b" ") if byte >> 6 != 0b10]
        ngrams = [bracketed]
        for n in range(max(self.min_n, 1), min(self.max_n, len(starts) - 1) + 1):
            spans = [bracketed[start:stop] for start, stop in zip(starts, starts[n:], strict=False)]
            ngrams += spans[1:-1] if n == 1 else spans  # A bracket is not a unigram.
        return ngrams
