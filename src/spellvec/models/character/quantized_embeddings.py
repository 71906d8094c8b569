"""An embedding matrix in 2 to 8 bits per value, by product quantization (Jégou et al. 2011)."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Arrays, Floats, Ints, compute_offsets, iter_slices

GROUP_SIZES = (1, 2, 3, 4)
_MAX_UNBATCHED_ROWS = 16
_ROW_BATCH_SIZE = 512
_SAVED_KEYS = ("codes", "groups", "gains", "codebooks", "centre", "spreads")
"""The suffixes of the tensor keys of `QuantizedEmbeddings`, in field order."""


@dataclasses.dataclass(frozen=True)
class QuantizedEmbeddings:
    """Each code byte selects a group of consecutive values from a codebook.

    A row is `center + gain × column_scales × decoded values`.
    """

    codes: npt.NDArray[np.uint8]
    """The concatenated codes of all rows."""
    group_sizes: npt.NDArray[np.uint8]
    """(rows,) number of values that one code stands for."""
    gains: Floats
    """(rows,) scale of each row."""
    codebooks: Floats
    """(256, 10): the codebooks of the four group sizes, concatenated along axis 1."""
    center: Floats
    """(dim,)."""
    column_scales: Floats
    """(dim,)."""

    @classmethod
    def from_state(cls, weights: Arrays, row_count: int, prefix: str = "rows") -> Self:
        """Load the first `row_count` rows from the `<prefix>_*` tensors of `weights`."""
        full = cls(*(weights[f"{prefix}_{key}"] for key in _SAVED_KEYS))
        if row_count == len(full.gains):
            return full
        arrays = full.codes[: full.offsets[row_count]], full.group_sizes[:row_count]
        return cls(*arrays, full.gains[:row_count], full.codebooks, full.center, full.column_scales)

    def to_state(self, prefix: str = "rows") -> Arrays:
        """Return the arrays for saving, by their `<prefix>_*` tensor keys."""
        arrays = zip(_SAVED_KEYS, self.__getstate__().values(), strict=True)
        return {f"{prefix}_{key}": array for key, array in arrays}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def offsets(self) -> Ints:
        """The (rows + 1,) offsets of each row's codes in `codes`."""
        return compute_offsets(-(-len(self.center) // self.group_sizes.astype(np.int64)))

    @functools.cached_property
    def codebook_by_size(self) -> dict[int, Floats]:
        """The contiguous (256, size) codebook of each group size."""
        codebooks = np.split(self.codebooks, np.cumsum(GROUP_SIZES)[:-1], axis=1)
        return dict(zip(GROUP_SIZES, map(np.ascontiguousarray, codebooks), strict=True))

    @functools.cached_property
    def _row_decoding_state(self) -> tuple[Any, ...]:
        """The fields that `get_row` reads; the center is `None` if it is zero.

        Indexing a memory view gives a Python integer in half the time that an array takes.
        """
        center = self.center if self.center.any() else None
        views = self.offsets.data, self.group_sizes.data
        return self.codes, *views, self.gains, self.codebook_by_size, self.column_scales, center

    def get_row(self, index: int) -> Floats:
        """Decode row `index` into a new (dim,) vector."""
        codes, offsets, sizes, gains, codebooks, scales, center = self._row_decoding_state
        row: Floats = codebooks[sizes[index]].take(codes[offsets[index] : offsets[index + 1]], 0)
        row = row.ravel() if row.size == len(scales) else row.ravel()[: len(scales)]
        row *= scales
        row *= gains[index, ...]
        return row if center is None else row + center

    def get_rows(self, indices: Ints) -> Floats:
        """Decode the rows at `indices` into a new (indices, dim) matrix."""
        dim = len(self.center)
        rows = np.empty((len(indices), dim), np.float32)
        if len(indices) <= _MAX_UNBATCHED_ROWS:
            for position, index in enumerate(indices.tolist()):
                rows[position] = self.get_row(index)
            return rows
        for batch in iter_slices(len(indices), _ROW_BATCH_SIZE):
            row_ids, output = indices[batch], rows[batch]
            sizes = self.group_sizes[row_ids]
            for size in set(sizes.tolist()):
                selected, steps = (sizes == size).nonzero()[0], np.arange(-(-dim // size))
                codes = self.codes.take(self.offsets[row_ids[selected], None] + steps)
                values = self.codebook_by_size[size].take(codes, 0)
                output[selected] = values.reshape(len(selected), -1)[:, :dim]
            output *= self.column_scales
            output *= self.gains[row_ids, None]
            if (center := self._row_decoding_state[-1]) is not None:
                output += center
        return rows

    def to_matrix(self) -> Floats:
        """Decode all rows into a (rows, dim) matrix."""
        return self.get_rows(np.arange(len(self.gains)))
