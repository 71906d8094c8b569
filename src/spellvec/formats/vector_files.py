"""Opening of vector files, which may be compressed or inside a zip archive."""

import contextlib
import dataclasses
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spellvec.errors import SpellvecError
from spellvec.formats.load_request import LoadRequest
from spellvec.io.streams import open_bytes

_HEAD_BYTES = 1 << 16
_ZIP_MAGIC = b"PK\x03\x04"
_STREAM_ERRORS = zlib.error, lzma.LZMAError, EOFError, OSError, ValueError
# zipfile raises RuntimeError for an encrypted entry or an unsupported compression method.
_ZIP_ERRORS = zipfile.BadZipFile, RuntimeError, *_STREAM_ERRORS
_IGNORED_ENTRY = re.compile(r"(?i)(^|/)(\.|__MACOSX/|readme|licen[cs]e|meta\.json$)|/$")


@contextlib.contextmanager
def open_request(request: LoadRequest) -> Iterator[LoadRequest]:
    """Yield a copy of `request` whose `stream` and `head` have the file's decompressed content."""
    with _open_file(request.path) as file:
        stream: Any = io.BufferedReader(file, _HEAD_BYTES)  # the buffer size limits `peek`
        yield dataclasses.replace(request, stream=stream, head=stream.peek(_HEAD_BYTES))


@contextlib.contextmanager
def _open_file(path: Path) -> Iterator[Any]:
    """Open `path` as a binary stream. It may be a zip archive, or `archive.zip/entry`."""
    archive_path = next(filter(Path.is_file, (path, *path.parents)), None)
    if archive_path and has_prefix(archive_path, _ZIP_MAGIC):
        try:
            with zipfile.ZipFile(archive_path) as archive:
                entry_name = _select_entry(archive, archive_path, path)
                with archive.open(entry_name) as stream:
                    yield stream
        except SpellvecError:
            raise
        except _ZIP_ERRORS as error:
            raise SpellvecError(
                f"Cannot read the zip {archive_path} ({error}). Download it again, or unpack it."
            ) from None
    elif not path.exists():
        raise SpellvecError(
            f"{path} does not exist. Give a model directory, a vector file, en, or a hub id as "
            "owner/name."
        )
    else:
        with open_bytes(path) as stream:
            yield stream


def _select_entry(archive: zipfile.ZipFile, archive_path: Path, path: Path) -> str:
    """Return the entry that `path` names, or the only data file if `path` is the archive."""
    names = [name for name in archive.namelist() if not _IGNORED_ENTRY.search(name)]
    if len(matches := [name for name in names if path in (archive_path, archive_path / name)]) != 1:
        raise SpellvecError(
            f"{archive_path} holds {', '.join(names) or 'no vector file'}. Choose one by adding "
            f"its name to the path, as in {archive_path / next(iter(names), 'vectors.txt')}."
        )
    return matches[0]


def has_prefix(path: Path, prefix: bytes) -> bool:
    """Return whether the raw bytes of the file at `path` start with `prefix`."""
    with path.open("rb") as file:
        return file.read(len(prefix)) == prefix
