"""A `PretokenIndexer` on a compiled hash table, which creates no Python string per pretoken."""

import numpy as np
from numpy.typing import NDArray

from spellvec.core.arrays import Ints
from spellvec.kernels.jit import compiled
from spellvec.text.corpus_sources import CHUNK_CHARACTERS
from spellvec.text.token_indexer import MAX_CACHED_PRETOKENS, PretokenIndexer

# The capacity covers all cached pretokens, plus the new ones of the longest chunk.
_SLOT_BITS = (MAX_CACHED_PRETOKENS + CHUNK_CHARACTERS).bit_length()
_NEWLINE = ord("\n")
_SPACE = ord(" ")
_TAB = ord("\t")
type _Bytes = NDArray[np.uint8]


class CompiledPretokenIndexer(PretokenIndexer):
    """Identifies pretokens by a 64-bit hash; among a million, P(collision) is 3 in 10⁸."""

    def __init__(self) -> None:
        self._slots = np.zeros((1 << _SLOT_BITS, 2), np.uint64)  # (hash, pretoken ID)
        self._max_id = 0

    def encode_text(self, text: str) -> tuple[Ints, str]:
        """Return the ID of each pretoken (0 for a newline), and the new pretokens, one per line."""
        data = np.frombuffer(f"{text} ".encode("utf-8", "surrogatepass"), np.uint8)
        pretoken_ids, new_bytes, self._max_id = _encode_bytes(data, self._slots, self._max_id)
        return pretoken_ids, new_bytes.tobytes().decode("utf-8", "surrogatepass")


@compiled
def _encode_bytes(data: _Bytes, slots: NDArray[np.uint64], max_id: int) -> tuple[Ints, _Bytes, int]:
    """Split the UTF-8 `data` on whitespace, and look up or insert each pretoken in a hash table.

    `slots` is the open-addressing table of (hash, ID) rows, and `max_id` its highest ID. Returns
    the IDs (0 for a newline), the newline-terminated bytes of the new pretokens, and the new
    `max_id`.
    """
    hashes, ends = np.empty(len(data), np.uint64), np.empty(len(data), np.int64)
    count = 0
    current_hash = np.uint64(0)
    for position, byte in enumerate(data):
        if byte != _SPACE and byte != _NEWLINE and byte != _TAB:
            current_hash = (current_hash + np.uint64(byte + 1)) * np.uint64(0x9E3779B97F4A7C15)
            current_hash ^= current_hash >> np.uint64(32)
            continue
        if current_hash:
            hashes[count], ends[count] = current_hash, position
            count += 1
        current_hash = np.uint64(0)
        if byte == _NEWLINE:
            hashes[count] = 0
            count += 1

    # A separate loop, so that the cache misses of several lookups overlap.
    pretoken_ids, new_bytes = np.zeros(count, np.int32), np.empty(len(data), np.uint8)
    size = 0
    for index in range(count):
        if not hashes[index]:
            continue
        slot = np.int64(hashes[index] >> np.uint64(64 - _SLOT_BITS))
        while slots[slot, 0] and slots[slot, 0] != hashes[index]:
            slot = (slot + 1) % (1 << _SLOT_BITS)
        if not slots[slot, 0]:
            max_id += 1
            slots[slot, 0], slots[slot, 1] = hashes[index], max_id
            start = ends[index]
            while start and data[start - 1] not in (_SPACE, _NEWLINE, _TAB):
                start -= 1
            for position in range(start, ends[index]):
                new_bytes[size] = data[position]
                size += 1
            new_bytes[size] = _NEWLINE
            size += 1
        pretoken_ids[index] = slots[slot, 1]
    return pretoken_ids, new_bytes[:size], max_id
