"""Array types, and NumPy operations on embedding matrices and ragged arrays.

A ragged array is a flat array with `offsets`: segment `i` is `flat[offsets[i] : offsets[i + 1]]`.
A bag is a segment of row indices into an embedding matrix, as in `torch.nn.EmbeddingBag`.
"""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from spellvec.core.system import map_parallel

Floats = npt.NDArray[np.float32]
Ints = npt.NDArray[np.integer[Any]]
Arrays = dict[str, npt.NDArray[Any]]
_INDEX_BATCH_SIZE = 256
_INDICES_PER_CALL = 1024
"""Enough for a NumPy call to take longer than a handoff of the GIL between threads."""
_INDICES_PER_TASK = 1 << 15


def normalize_rows(vectors: Floats) -> Floats:
    """Scale `vectors` to unit L2 norm along the last axis. A zero vector stays zero."""
    return vectors * compute_inverse_norms(vectors)[..., None]


def compute_inverse_norms(vectors: Floats) -> Floats:
    """Return 1 / L2 norm along the last axis of `vectors`, or 1 for a zero vector."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    inverse_norms: Floats = np.reciprocal(norms + (norms == 0))
    return inverse_norms


def get_nonzero_row_mask(vectors: Floats) -> npt.NDArray[np.bool_]:
    """Return which rows of `vectors` are not all zeros, the value for a missing word."""
    return np.asarray(vectors.any(axis=1))


def has_unit_rows(vectors: Floats) -> bool:
    """Return whether every row of `vectors` has an L2 norm within 0.001 of 1."""
    return np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)


def iter_hash_bytes(arrays: Arrays) -> Iterator[bytes | memoryview]:
    """Yield the name, dtype, shape and data of each of `arrays`, sorted by name, for hashing."""
    for name, array in sorted(arrays.items()):
        yield f"{name}{array.dtype}{array.shape}".encode()
        yield np.ascontiguousarray(array).ravel().view(np.uint8).data


def compute_offsets(lengths: npt.ArrayLike) -> Ints:
    """Return the `len(lengths) + 1` offsets of consecutive segments with these `lengths`."""
    sizes = np.asarray(lengths)
    offsets = np.zeros(sizes.size + 1, np.int64)
    sizes.cumsum(dtype=np.int64, out=offsets[1:])
    return offsets


def get_segment_ids(offsets: Ints) -> Ints:
    """Return the int64 segment index of each element of a ragged array with these `offsets`."""
    return np.arange(len(offsets) - 1, dtype=np.int64).repeat(offsets[1:] - offsets[:-1])


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate `arange(start, start + length)` for each pair of `starts` and `lengths`."""
    indices: Ints = (starts + lengths - lengths.cumsum(dtype=np.int64)).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def find_kth_largest(values: npt.NDArray[Any], k: int) -> Any:
    """Return the `k`-th largest of the 1-D `values`, for 1 <= `k` <= `len(values)`."""
    return np.partition(values, -k)[-k]


def select_top_k(scores: Floats, k: int) -> Ints:
    """Return the indices of the `k` highest `scores`, highest first, with ties in index order."""
    # The threshold from a prefix excludes most scores without partitioning all of them.
    prefix = scores[: max(len(scores) // 32, k)]
    indices = (scores >= (find_kth_largest(prefix, k) if k < len(scores) else -np.inf)).nonzero()[0]
    if len(indices) > k:
        indices = indices[scores[indices] >= find_kth_largest(scores[indices], k)]
    return indices[(-scores[indices]).argsort(kind="stable")[:k]]


def decode_code_points(text: str) -> npt.NDArray[np.uint32]:
    """Return the code point of each character of `text`, lone surrogates included."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def iter_slices(count: int, size: int = 4096) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` items that cover `range(count)`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def sum_bags(
    embeddings: Floats,
    indices: Ints,
    weights: Floats,
    offsets: Ints,
    threads: int | None = 1,
    out: Floats | None = None,
) -> Floats:
    """Compute the weighted sum of the embeddings in each bag.

    Args:
        embeddings: shape (rows, dim).
        indices: row indices into `embeddings`, for all bags concatenated.
        weights: one weight for each of `indices`.
        offsets: shape (bags + 1,). Bag `i` is `indices[offsets[i] : offsets[i + 1]]`.
        threads: maximum thread count. `None` uses all cores.
        out: the array to write to. An empty bag leaves its row unchanged.

    Returns:
        Shape (bags, dim). Without `out`, an empty bag gets zeros.
    """
    if out is None and len(offsets) == 2 and len(indices) <= _INDEX_BATCH_SIZE:  # no grouping
        bag = slice(*offsets.tolist())
        return np.asarray(np.einsum("i,ij", weights[bag], embeddings[indices[bag]]), "f4")[None]
    sums = np.zeros((len(offsets) - 1, embeddings.shape[1]), np.float32) if out is None else out
    # `take` is faster than indexing, but copies a padded or unaligned matrix on every call.
    can_take = embeddings.flags.c_contiguous and embeddings.flags.aligned

    def sum_batches(batches: list[tuple[Ints, Ints]]) -> None:
        for bag_ids, positions in batches:
            for start in range(0, positions.shape[1], _INDEX_BATCH_SIZE):
                block = positions[:, start : start + _INDEX_BATCH_SIZE]
                row_ids = indices[block]
                rows = embeddings.take(row_ids, axis=0) if can_take else embeddings[row_ids]
                # BLAS is avoided, because its rounding depends on its thread count.
                block_sums = np.einsum("bi,bij->bj", weights[block], rows)
                sums[bag_ids] = sums[bag_ids] + block_sums if start else block_sums

    batches = list(iter_equal_length_bags(offsets, _INDICES_PER_CALL))
    task_count = len(indices) // _INDICES_PER_TASK + 1
    map_parallel(sum_batches, [batches[task::task_count] for task in range(task_count)], threads)
    return sums


def average_bags(
    embeddings: Floats, indices: Ints, weights: Floats, offsets: Ints, threads: int | None = 1
) -> Floats:
    """Divide each sum of `sum_bags` by its bag's total weight. A bag of weight 0 gets zeros."""
    bag_ids = get_segment_ids(offsets)
    total_weights = np.bincount(bag_ids, weights, len(offsets) - 1).astype(np.float32)[:, None]
    sums = sum_bags(embeddings, indices, weights, offsets, threads)
    sums /= np.where(total_weights > 0, total_weights, np.float32(1))
    return sums


def iter_equal_length_bags(offsets: Ints, max_indices: int) -> Iterator[tuple[Ints, Ints]]:
    """Group the non-empty bags of `offsets` into batches of equal length, which need no padding.

    Yields:
        The bag ids, shape (bags,), and their positions in the flat array, shape (bags, length).
        A batch has at most `max_indices` positions, unless it is a single bag.
    """
    lengths = offsets[1:] - offsets[:-1]
    order = lengths.argsort(kind="stable")
    start = 0
    for length, group in itertools.groupby(lengths[order].tolist()):
        stop = start + len(list(group))
        if length:
            batch_size, steps = max(max_indices // length, 1), np.arange(length)
            for batch_start in range(start, stop, batch_size):
                bag_ids = order[batch_start : min(batch_start + batch_size, stop)]
                yield bag_ids, offsets[bag_ids, None] + steps
        start = stop


def iter_text_batches(
    texts: Iterable[str], max_characters: int, max_texts: int = 0
) -> Iterator[list[str]]:
    """Batch `texts` in order.

    A batch ends with the text that takes it over `max_characters`, or at `max_texts` texts if that
    is not 0.
    """
    batch, character_count = [], 0
    for text in texts:
        batch.append(text)
        character_count += len(text) + 1
        if character_count > max_characters or len(batch) == max_texts:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def iter_length_batches(
    lengths: npt.ArrayLike, max_positions: int = sys.maxsize, max_padding: float = math.inf
) -> Iterator[Ints]:
    """Yield batches of indices into `lengths`, sorted by descending length to minimize padding.

    Padded to its longest item, a batch has at most `max_positions` positions, unless it is a single
    item. At most `max_padding` of them are padding.
    """
    sizes = np.asarray(lengths, np.intp)
    order = (-sizes).argsort(kind="stable")
    while len(order):
        max_length = int(sizes[order[0]])
        batch = order[: max(max_positions // max(max_length, 1), 1)]
        batch = batch[: (max_length - sizes[batch]).cumsum().searchsorted(max_padding, "right")]
        yield batch
        order = order[len(batch) :]


def solve_procrustes(sources: Floats, targets: Floats) -> Floats:
    """Return the orthogonal R that minimizes `norm(sources @ R - targets)` (Schönemann 1966)."""
    left, _, right = np.linalg.svd(sources.T @ targets, full_matrices=False)
    return np.asarray(left @ right, np.float32)


def quantize_int8(rows: Floats) -> tuple[npt.NDArray[np.int8], Floats]:
    """Return int8 codes and a scale for each index of the first axis: `rows ≈ codes * scales`."""
    max_values = np.abs(rows).max(axis=tuple(range(1, rows.ndim)), keepdims=True, initial=1e-12)
    scales: Any = max_values / np.float32(127)
    return np.rint(rows / scales).astype(np.int8), scales


def quantize_preserving_norms(rows: Floats) -> tuple[npt.NDArray[np.int8], Floats]:
    """Quantize like `quantize_int8`, with scales that preserve the L2 norm of each of `rows`."""
    codes, _ = quantize_int8(rows)
    scales = np.linalg.norm(rows, axis=1) * compute_inverse_norms(codes.astype(np.float32))
    return codes, scales[:, None]
