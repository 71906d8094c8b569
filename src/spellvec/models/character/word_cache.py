"""A bounded cache of arrays that are computed for each word."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

MAX_CACHE_BYTES = 64 << 20
MAX_STORED_BATCH_SIZE = 16_384
"""The later words of a large batch are mostly rare, and storing them costs more than it saves."""
_MAX_WORD_LENGTH = 128
_PREFETCH_AFTER_MISSES = 64
_SMALL_BATCH_SIZE = 32
_Rows = npt.NDArray[Any]


class WordCache:
    """Maps a word to a row of `shape` and `dtype`, and is cleared when it is full.

    It has no lock, because a fork could leave one held forever.
    """

    def __init__(self, shape: int | tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> None:
        self._row_type = np.dtype((dtype, shape))
        self._max_words = max(MAX_CACHE_BYTES // (self._row_type.itemsize + 256), 1)
        self._rows: dict[str, bytes] = {}
        self._small_miss_counter = itertools.count(1)

    def __len__(self) -> int:
        return len(self._rows)

    def fetch(
        self,
        words: list[str],
        compute: Callable[[list[str]], _Rows],
        get_frequent_words: Callable[[], list[str]] = list,
    ) -> _Rows:
        """Return a new array with the row of each of `words`; call `compute` on cache misses.

        A row costs far less in a large batch than alone. After 64 small batches of misses, the
        caller is probably a service, so the rows of `get_frequent_words()` are prefetched.
        """
        rows: list[Any] = list(map(self._rows.get, words))
        if not all(rows):
            misses = [word for word, row in zip(words, rows, strict=True) if row is None]
            is_small = len(misses) <= _SMALL_BATCH_SIZE
            if is_small and next(self._small_miss_counter) == _PREFETCH_AFTER_MISSES:
                self.fetch(get_frequent_words(), compute)
            computed = self._store_rows(misses, compute(misses))
            if len(misses) == len(words):
                return computed
            computed_rows = iter(computed)
            rows = [row or next(computed_rows).tobytes() for row in rows]
        return np.frombuffer(bytearray().join(rows), self._row_type)

    def _store_rows(self, words: list[str], rows: _Rows) -> _Rows:
        """Cache and return the `rows` of `words`. Clear the cache first if it would overflow."""
        words = words[: min(self._max_words, MAX_STORED_BATCH_SIZE)]
        if len(self._rows) + len(words) > self._max_words:
            self._rows = {}
        pairs = zip(words, rows, strict=False)
        self._rows |= {word: row.tobytes() for word, row in pairs if len(word) <= _MAX_WORD_LENGTH}
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        return WordCache, (self._row_type.shape, self._row_type.base)
