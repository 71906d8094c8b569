"""Selection of the compute device and the thread count."""

import contextlib
import ctypes
import functools
import os
import sys
import warnings
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

from spellvec.core.system import get_core_count
from spellvec.errors import SpellvecError


def resolve_device(device: str, index: int | None = None) -> str:
    """Resolve `device` to "cpu" or "cuda".

    "auto" selects the GPU at `index`, or torch's current GPU, if that can run a kernel. "cuda"
    raises if it cannot.
    """
    if device == "cpu" or (device == "auto" and not _has_gpu()):
        return "cpu"
    if not _has_gpu():
        raise SpellvecError(
            "`device='cuda'`: torch finds no CUDA GPU here. Use `device='cpu'`, or check the "
            "driver and that torch is a CUDA build."
        )
    if (failure := _probe_gpu(index)) is None:
        return "cuda"
    cause = f"torch cannot run on this computer's GPU ({failure})"
    if device == "cuda":
        raise SpellvecError(f"`device='cuda'`: {cause}. Use `device='cpu'` or another torch build.")
    warnings.warn(f"{cause}, so the CPU is used.", stacklevel=2)
    return "cpu"


def _has_gpu() -> bool:
    """Return whether torch detects a CUDA GPU."""
    # Probing for the driver first saves the static methods the seconds of importing torch.
    if "torch" not in sys.modules:
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return False
    import torch

    return torch.cuda.is_available()


@functools.cache
def _probe_gpu(index: int | None) -> str | None:
    """Run a kernel on the GPU at `index`; return the error message, or None on success.

    torch also reports a GPU as available when its build has no kernels for that GPU.
    """
    import torch

    try:
        torch.ones(1, device="cuda" if index is None else f"cuda:{index}").add(1).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def validate_gpu_count(device: str, processes: int) -> None:
    """Raise if `device` may be a GPU, and this machine has fewer GPUs than local `processes`."""
    if device == "cpu" or processes == 1 or not _has_gpu():
        return
    import torch

    if processes > (gpu_count := torch.cuda.device_count()):
        raise SpellvecError(
            f"This machine runs {processes} processes, and has GPUs for {gpu_count}. Start one "
            "process per GPU, or use `device='cpu'`."
        )


@contextlib.contextmanager
def limit_threads(threads: int) -> Iterator[int]:
    """Yield `threads` capped at the core count; after a fork, limit OpenMP to 1 and yield 1."""
    if not is_forked_after_openmp():
        yield min(threads, get_core_count())
        return
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    with threadpool_limits(1, "openmp"):
        yield 1


@contextlib.contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Report running out of CPU or GPU memory as an error that names the options to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_gpu = type(error).__name__ == "OutOfMemoryError"  # by name: torch may not be imported
        if not (is_gpu or isinstance(error, MemoryError) or "can't allocate memory" in str(error)):
            raise
        raise SpellvecError(
            f"The {'GPU' if is_gpu else 'computer'} ran out of memory. For a network, lower "
            "`batch_size` or `size`; for a static model, lower `dim` or raise `min_count`."
        ) from None


def is_forked_after_openmp() -> bool:
    """Return whether this process is a fork of one that has used OpenMP.

    In such a process, a parallel region would deadlock waiting for the parent's threads. Call this
    before every use of OpenMP threads: the first call is what records the parent process.
    """
    return _get_first_caller_pid() != os.getpid()


@functools.cache
def _get_first_caller_pid() -> int:
    """Return the id of the process that first called this function. A fork inherits the cache."""
    return os.getpid()
