"""Numba decorators whose disk cache follows every source file that a kernel is compiled from."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_Function = Callable[..., Any]
_COMPILED_MODULES: set[str] = set()
"""The names of the modules that define a function through one of these decorators."""


def kernel(function: _Function) -> Any:
    """Compile `function` without reference counting, whose atomic updates make threads contend.

    Such a function cannot allocate arrays.
    """
    return _compile_cached(function, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def compiled(function: _Function) -> Any:
    """Compile `function` with reference counting, so that it can allocate arrays."""
    return _compile_cached(function)


def inlined(function: _Function) -> Any:
    """Compile `function` into each of its callers."""
    _COMPILED_MODULES.add(function.__module__)
    return numba.njit(inline="always")(function)


def intrinsic(function: _Function) -> Any:
    """Register `function` as a generator of LLVM code that prefers literal arguments."""
    _COMPILED_MODULES.add(function.__module__)
    return numba.extending.intrinsic(prefer_literal=True)(function)


def _compile_cached(function: _Function, **options: Any) -> Any:
    """Wrap `function` in a Numba dispatcher that releases the GIL and caches its machine code."""
    _COMPILED_MODULES.add(function.__module__)
    # Numba validates a cache entry against the function's own file alone. It names the entry by
    # `__qualname__`, so a hash there invalidates the entry when a callee or a constant changes.
    function.__qualname__ += f"_{_hash_module(function.__module__)}"
    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # no cache directory is writable, so each process compiles
        return numba.njit(nogil=True, **options)(function)


@functools.cache
def _hash_module(name: str) -> str:
    """Hash the source of module `name`, its numeric constants and the compiled modules it uses."""
    module = sys.modules[name]
    digest = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    for value in list(vars(module).values()):
        origin = getattr(value, "__module__", name)
        if isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif origin != name and (origin == __name__ or origin in _COMPILED_MODULES):
            digest.update(_hash_module(origin).encode())
    return digest.hexdigest()[:12]
