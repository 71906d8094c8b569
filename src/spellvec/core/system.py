"""Operating system resources: CPU cores, threads, memory and the cache directory."""

import ctypes
import functools
import os
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


@functools.cache
def get_core_count() -> int:
    """Return the number of cores that this process may use, within a container's CPU quota."""
    import loky

    return int(loky.cpu_count())


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> list[Result]:
    """Apply `function` to each of `items` on up to `threads` threads; `None` uses all cores.

    The thread pool exists for this call only, so the function is safe to use after a fork.
    """
    if len(items) <= 1 or threads == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads or get_core_count()) as pool:
        return list(pool.map(function, items))


def release_freed_memory() -> None:
    """Return glibc's freed heap memory to the system, so that it does not add to a later peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def get_cache_directory() -> Path:
    """Return `$SPELLVEC_CACHE`, or else the platform's user cache directory for spellvec."""
    import platformdirs

    return Path(os.environ.get("SPELLVEC_CACHE") or platformdirs.user_cache_dir("spellvec"))
