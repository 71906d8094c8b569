"""A disk-backed array for data that may not fit in memory."""

import contextlib
import os
import tempfile
import threading
from typing import Any

import numpy as np
import numpy.typing as npt

from spellvec.errors import SpellvecError


class DiskArray(contextlib.AbstractContextManager["DiskArray", None]):
    """An append-only 1-D array in an unlinked temporary file, which a crash cannot leave behind."""

    def __init__(self, dtype: npt.DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._seek_lock = threading.Lock()
        self.size = 0

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def append(self, values: npt.NDArray[Any]) -> None:
        """Write `values` at the end of the array, converted to its dtype."""
        try:
            self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(values, self._dtype).data)
            self._file.flush()
        except OSError as error:
            raise SpellvecError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. Set "
                "TMPDIR to a directory with more free space."
            ) from None
        self.size += len(values)

    def read(self, starts: npt.ArrayLike, stops: npt.ArrayLike) -> npt.NDArray[Any]:
        """Return the concatenated ranges `[starts[i], stops[i])`, or one range for two scalars.

        `stops` is clipped to `size`. Several threads may read concurrently.
        """
        starts, stops = np.atleast_1d(starts), np.minimum(np.atleast_1d(stops), self.size)
        values = np.empty(int((stops - starts).sum()), self._dtype)
        offset = 0
        with self._seek_lock:
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
                self._file.seek(start * self._dtype.itemsize)
                self._file.readinto(values[offset : offset + stop - start].data)
                offset += stop - start
        return values

    def close(self) -> None:
        """Close and thereby delete the file."""
        with contextlib.suppress(OSError):  # `append` has already reported a full disk.
            self._file.close()
