"""Aggregation of token pair counts, with each pair encoded as one integer key."""

from collections.abc import Iterable

import numpy as np

from spellvec.core.arrays import Ints


def find_run_starts(sorted_keys: Ints) -> Ints:
    """Return the index of the first occurrence of each distinct key in `sorted_keys`."""
    return np.flatnonzero(np.append(len(sorted_keys) > 0, sorted_keys[1:] != sorted_keys[:-1]))


def merge_pair_counts(parts: Iterable[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """Return the sorted distinct keys and summed counts of `parts`, each a (keys, counts) tuple."""
    keys, counts = map(np.concatenate, zip(*parts, strict=True))
    order = keys.argsort(kind="stable")  # A stable sort is fast on presorted parts.
    keys = keys[order]
    starts = find_run_starts(keys)
    return keys[starts], np.add.reduceat(counts[order], starts)
