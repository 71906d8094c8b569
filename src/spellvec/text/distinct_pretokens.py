"""`str.split` with deduplication in NumPy, which creates no Python string for a repeat."""

import numpy as np

from spellvec.core.arrays import Ints, concatenate_ranges

_NON_ASCII_SPACES = [
    *"\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000",
    *map(chr, range(0x2000, 0x200B)),
]
_TO_SPACES = bytes(32 if byte < 128 and chr(byte).isspace() else byte for byte in range(256))
_KEY_BYTES = 15
"""A key is two 64-bit integers: a pretoken's first 15 bytes, and its length capped at 16."""
_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_LOW_MASKS = _BYTE_MASKS[np.arange(_KEY_BYTES + 2).clip(max=8)]
_HIGH_MASKS = _BYTE_MASKS[(np.arange(_KEY_BYTES + 2) - 8).clip(0, 7)]
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASH_BITS = 17


def split_distinct(text: str) -> tuple[list[str], Ints]:
    """Return `pretokens` and `inverse`, such that `text.split()[i] == pretokens[inverse[i]]`.

    `pretokens` are in order of occurrence. Repeats are removed, except those of a string that has
    over 15 bytes or a hash collision.
    """
    for space in _NON_ASCII_SPACES:
        text = text.replace(space, " ")
    buffer = b" " + text.encode("utf-8", "surrogatepass").translate(_TO_SPACES) + b" " * 16
    data = np.frombuffer(buffer, np.uint8)
    is_space = data == ord(" ")
    edges = (is_space[1:] != is_space[:-1]).nonzero()[0]
    starts, lengths = edges[::2] + 1, edges[1::2] - edges[::2]
    windows = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=(1,))  # 8 bytes at every offset
    key_lengths = np.minimum(lengths, _KEY_BYTES + 1)
    low = windows[starts] & _LOW_MASKS[key_lengths]
    high = windows[starts + 8] & _HIGH_MASKS[key_lengths] | key_lengths.astype(np.uint64) << 56
    hashes = (high * _HASH_MULTIPLIER ^ high >> 32 ^ low) * _HASH_MULTIPLIER
    buckets = (hashes >> 64 - _HASH_BITS).astype(np.intp)
    positions = np.arange(len(starts), dtype=np.int32)
    table = np.full(1 << _HASH_BITS, len(starts), np.int32)
    np.minimum.at(table, buckets, positions)
    firsts = table[buckets].astype(np.intp)
    is_equal = (low[firsts] == low) & (high[firsts] == high) & (lengths <= _KEY_BYTES)
    firsts = np.where(is_equal, firsts, positions)
    is_kept = firsts == positions
    kept_bytes = data[concatenate_ranges(starts[is_kept], lengths[is_kept] + 1)].tobytes()
    return kept_bytes.decode("utf-8", "surrogatepass").split(), (is_kept.cumsum() - 1)[firsts]
