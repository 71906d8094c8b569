"""Classification of the errors from loading a model: corrupt files, or lack of memory."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import safetensors

from spellvec.errors import SpellvecError

_CONTENT_ERRORS = ValueError, LookupError, TypeError, AttributeError, RecursionError
# Libraries raise OSError without an errno for a file that is missing or cannot be parsed.
_BAD_LAYOUT_ERRNOS = None, errno.ENOENT, errno.EISDIR, errno.ENOTDIR
_OOM_MESSAGES = "out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc"


@contextlib.contextmanager
def translate_load_errors(model: Path | str) -> Iterator[None]:
    """Report corrupt files or lack of memory as a `SpellvecError` that names `model`.

    Other exceptions, such as driver and permission errors, propagate unchanged.
    """
    try:
        yield
    except SpellvecError:
        raise
    except Exception as error:
        cause = str(error).lower()
        if isinstance(error, MemoryError) or any(message in cause for message in _OOM_MESSAGES):
            remedy = (
                "load it on the CPU (`device='cpu'`)" if "cuda" in cause else "use a smaller model"
            )
            raise SpellvecError(
                f"Loading the model {model} ran out of memory. Free some memory, or {remedy}."
            ) from None
        is_bad_layout = isinstance(error, OSError) and error.errno in _BAD_LAYOUT_ERRNOS
        if isinstance(error, (*_CONTENT_ERRORS, safetensors.SafetensorError)) or is_bad_layout:
            raise SpellvecError(
                f"The model {model} is damaged or incomplete ({error}). Copy or download it again."
            ) from None
        raise
