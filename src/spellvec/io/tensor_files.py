"""NumPy arrays in safetensors files."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.numpy

from spellvec.core.arrays import Arrays
from spellvec.errors import SpellvecError

_DTYPES = {f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)}


def can_memory_map() -> bool:
    """Return False on Windows, where a memory-mapped model could not be overwritten by a save."""
    return sys.platform != "win32"


def save_arrays(arrays: Arrays, path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write `arrays` and `metadata` to the safetensors file `path`."""
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    path.touch()
    mode = path.stat().st_mode
    try:
        safetensors.numpy.save_file(contiguous, path, metadata)
    except safetensors.SafetensorError as error:
        raise SpellvecError(f"Cannot write {path.name}: {error}. Check the disk space.") from None
    path.chmod(mode)  # safetensors ignores the umask


def map_arrays(path: Path) -> Arrays:
    """Memory-map the arrays of the safetensors file `path`, read-only.

    The safetensors library only validates the file, because its NumPy reader copies every array.
    """
    with safetensors.safe_open(path, "numpy"):
        data = np.memmap(path, np.uint8, "r") if can_memory_map() else np.fromfile(path, np.uint8)
    header_end = 8 + int(data[:8].view("<u8")[0])
    header, body = json.loads(data[8:header_end].tobytes()), np.asarray(data[header_end:])
    return {name: _decode_tensor(body, header[name]) for name in header if name != "__metadata__"}


def _decode_tensor(body: npt.NDArray[np.uint8], entry: dict[str, Any]) -> npt.NDArray[Any]:
    """View the tensor of a header `entry` in `body`. bfloat16, which NumPy lacks, is copied."""
    data = body[slice(*entry["data_offsets"])]
    if entry["dtype"] == "BF16":
        return (data.view("<u2").astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    return data.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
