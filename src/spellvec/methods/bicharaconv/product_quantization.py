"""Product quantization of an embedding matrix: train k-means codebooks, and encode each row.

A row's group size is the number of consecutive values (a subvector) that one byte encodes.
"""

import dataclasses
import functools

import numpy as np
import numpy.typing as npt
from threadpoolctl import threadpool_limits

from spellvec.core import arrays
from spellvec.core.arrays import Floats, Ints, compute_inverse_norms, iter_slices
from spellvec.core.system import map_parallel
from spellvec.models.character.quantized_embeddings import GROUP_SIZES, QuantizedEmbeddings

_MAX_EIGHT_BIT_SIZE = 7_500_000
"""A matrix with at most this many values gets 8 bits per value."""
_BAND_STARTS = (30_000, 70_000)
"""In a larger matrix, the rows at which 4 bits per value drop to 2⅔, and then to 2."""
_CENTROID_COUNT = 256
_MAX_SAMPLE_ROWS = 4000
_MAX_SAMPLE_SUBVECTORS = 40_000
_KMEANS_ITERATIONS = 12
_ROW_BATCH_SIZE = 256
_SUBVECTOR_BATCH_SIZE = 512


def quantize_embeddings(embeddings: Floats, threads: int | None = None) -> QuantizedEmbeddings:
    """Quantize `embeddings` (words, dim). In a large matrix, the first rows get the most bits."""
    group_sizes = 2 + np.searchsorted(_BAND_STARTS, np.arange(len(embeddings)), side="right")
    if embeddings.size <= _MAX_EIGHT_BIT_SIZE:
        group_sizes[:] = 1
    # Unit vectors are not centered again, so that they keep their exact norm.
    is_centered = arrays.has_unit_rows(_sample_rows(embeddings))
    return quantize_rows(embeddings, group_sizes, is_centered=is_centered, threads=threads)


def quantize_rows(
    embeddings: Floats, group_sizes: Ints, *, is_centered: bool, threads: int | None = None
) -> QuantizedEmbeddings:
    """Train codebooks on a sample of `embeddings`, and encode all its rows.

    Args:
        embeddings: The matrix, (rows, dim).
        group_sizes: For each row, the number of values per byte. Must be non-decreasing.
        is_centered: Whether to skip subtracting the mean row.
        threads: Maximum thread count. `None` uses all cores.
    """
    sample = _sample_rows(embeddings)
    center = sample.mean(axis=0) * (not is_centered)
    scales: Floats = arrays.normalize_rows(sample - center).std(axis=0, dtype=np.float32)
    scales = scales.clip(min=0.1 * scales.mean() or 1)
    train_codebook = functools.partial(_train_codebook, _standardize(sample, center, scales))
    with threadpool_limits(1, "blas"):  # keeps the result independent of the core count
        codebooks = np.hstack(map_parallel(train_codebook, GROUP_SIZES, threads))
    no_bytes, no_gains = np.zeros(0, np.uint8), np.zeros(0, np.float32)
    empty = QuantizedEmbeddings(no_bytes, no_bytes, no_gains, codebooks, center, scales)
    return _append_rows(empty, embeddings, group_sizes, threads)


def requantize_embeddings(
    embeddings: Floats, base: QuantizedEmbeddings, base_rows: Ints
) -> QuantizedEmbeddings:
    """Quantize `embeddings` with the codebooks of `base`, reusing codes to avoid rounding twice.

    Row i copies the codes of row `base_rows[i]` of `base`, or is encoded anew if that is -1.
    """
    is_new = base_rows < 0
    new_sizes = np.full(is_new.sum(), base.group_sizes.min())
    store = _append_rows(base, embeddings[is_new], new_sizes, threads=1)
    order = np.where(is_new, len(base.group_sizes) + np.cumsum(is_new) - 1, base_rows)
    indices = arrays.concatenate_ranges(store.offsets[order], np.diff(store.offsets)[order])
    codes, sizes, gains = store.codes[indices], store.group_sizes[order], store.gains[order]
    return dataclasses.replace(store, codes=codes, group_sizes=sizes, gains=gains)


def _sample_rows(embeddings: Floats) -> Floats:
    return embeddings[:: len(embeddings) // _MAX_SAMPLE_ROWS + 1]


def _append_rows(
    store: QuantizedEmbeddings, embeddings: Floats, group_sizes: Ints, threads: int | None
) -> QuantizedEmbeddings:
    """Return `store` extended with encoded `embeddings`. `group_sizes` must be non-decreasing."""

    def encode_batch(indices: Ints) -> tuple[npt.NDArray[np.uint8], Floats]:
        rows, size = embeddings[indices], int(group_sizes[indices[0]])
        codebook, scales = store.codebook_by_size[size], store.column_scales
        subvectors = _split_subvectors(_standardize(rows, store.center, scales), size)
        codes = _find_nearest_centroids(subvectors, codebook)
        decoded = codebook[codes].reshape(len(rows), -1)[:, : rows.shape[1]] * scales
        norms = np.linalg.norm(rows - store.center, axis=1)
        return codes.astype(np.uint8), norms * compute_inverse_norms(decoded)

    bands = [np.flatnonzero(group_sizes == size) for size in GROUP_SIZES]
    batches = [band[batch] for band in bands for batch in iter_slices(len(band), _ROW_BATCH_SIZE)]
    with threadpool_limits(1, "blas"):
        encoded = map_parallel(encode_batch, batches, threads)
    codes, gains = map(np.concatenate, zip((store.codes, store.gains), *encoded, strict=True))
    sizes = np.concatenate([store.group_sizes, group_sizes.astype(np.uint8)])
    return dataclasses.replace(store, codes=codes, group_sizes=sizes, gains=gains)


def _standardize(rows: Floats, center: Floats, column_scales: Floats) -> Floats:
    """Center and scale the columns of `rows`, then scale each row to a root mean square of 1."""
    values: Floats = (rows - center) / column_scales
    values *= compute_inverse_norms(values)[:, None] * np.float32(rows.shape[1] ** 0.5)
    return values


def _split_subvectors(rows: Floats, size: int) -> Floats:
    """Zero-pad `rows` to a multiple of `size` columns, and reshape them to (subvectors, size)."""
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % size))).reshape(-1, size)


def _find_nearest_centroids(subvectors: Floats, codebook: Floats) -> Ints:
    """Return the index of the nearest row of `codebook` for each of `subvectors`."""
    # argmin ‖x − c‖² = argmax [x, 1] · [c, −‖c‖² / 2]
    queries = np.hstack([subvectors, np.ones((len(subvectors), 1), np.float32)])
    keys = np.vstack([codebook.T, -(codebook * codebook).sum(axis=1) / 2])
    batches = iter_slices(len(queries), _SUBVECTOR_BATCH_SIZE)  # keeps the scores in the cache
    return np.concatenate([(queries[batch] @ keys).argmax(axis=1) for batch in batches])


def _train_codebook(rows: Floats, size: int) -> Floats:
    """Run k-means on the subvectors of standardized `rows`, and return (256, size) centroids.

    The initial centroids follow the point density that is optimal for Gaussian data.
    """
    rng = np.random.default_rng(size)
    subvectors = rng.permutation(_split_subvectors(rows, size))[:_MAX_SAMPLE_SUBVECTORS]
    codebook = rng.normal(0, (1 + 2 / size) ** 0.5, (_CENTROID_COUNT, size)).astype(np.float32)
    for _ in range(_KMEANS_ITERATIONS):
        codes = _find_nearest_centroids(subvectors, codebook)
        codebook += np.stack([np.bincount(codes, x, _CENTROID_COUNT) for x in subvectors.T], axis=1)
        codebook /= np.bincount(codes, minlength=_CENTROID_COUNT)[:, None] + 1
    return codebook
