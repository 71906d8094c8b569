"""Reading of input files as bytes, text or lines, with decompression and strict decoding."""

import codecs
import contextlib
import io
import itertools
import re
import sys
import warnings
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

from spellvec.errors import SpellvecError

STANDARD_INPUT = Path("-")
MAX_LINE_CHARACTERS = 1 << 28
"""The limit for a file that is read by lines. A corpus is read in blocks, and has none."""
_BLOCK_BYTES = 1 << 21
# `skip_invalid` tolerates this many invalid characters, plus this fraction of the text.
_MAX_INVALID_COUNT = 16
_MAX_INVALID_FRACTION = 1e-4
# How UTF-8's accented letters and typographic marks look when read as Windows-1252 or Latin-1.
GARBLED_UTF8 = re.compile("Ã[\xa0-\xbf]|â[€\x80]|\\Aï»¿|\\Aÿþ|\\Aþÿ")


def describe_path(path: Path) -> str:
    """Return the name of `path` for an error message."""
    return "standard input" if path == STANDARD_INPUT else str(path)


def is_terminal(path: Path) -> bool:
    """Return whether `path` is standard input, and that is interactive."""
    return path == STANDARD_INPUT and sys.stdin.isatty()


def iter_line_batches[T](lines: Iterable[T], file: Path, size: int) -> Iterator[list[T]]:
    """Batch the `lines` of `file` by `size`, or singly from a terminal, for immediate output."""
    return map(list, itertools.batched(lines, 1 if is_terminal(file) else size, strict=False))


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for binary reading, decompressing gz, bz2, xz or zst by its magic bytes."""
    import xopen

    with contextlib.ExitStack() as stack:
        try:
            is_stdin = path == STANDARD_INPUT
            raw = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise SpellvecError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if (stream := xopen.xopen(raw, "rb", threads=0)) is raw:
            yield raw  # standard input stays open
        else:
            yield io.BufferedReader(_DecompressedStream(stack.enter_context(stream), path))


class _DecompressedStream(io.RawIOBase):
    """A stream that raises `SpellvecError` for corrupt data, whichever backend xopen uses."""

    def __init__(self, stream: Any, path: Path) -> None:
        self._stream, self._path = stream, path

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._stream.tell())

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto1(buffer))
        except Exception as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise  # a system error, not corrupt data
            raise SpellvecError(
                f"{describe_path(self._path)} is cut short or damaged ({error}). Copy or download "
                "it again."
            ) from None


def read_blocks(path: Path) -> Generator[bytes]:
    """Yield the decompressed content of `path` in blocks."""
    with open_bytes(path) as stream:
        # Interactive input must not wait for a full block.
        read = cast(Any, stream).read1 if is_terminal(path) else stream.read
        while block := read(_BLOCK_BYTES):
            yield block


def read_text(path: Path, encoding: str = "utf-8", skip_invalid: bool = False) -> Generator[str]:
    """Yield the text of `path` in blocks, decoded as by `decode_blocks`."""
    return decode_blocks(path, read_blocks(path), encoding, skip_invalid)


def decode_blocks(
    path: Path,
    blocks: Iterable[bytes],
    encoding: str,
    skip_invalid: bool,
    *,
    translate: bool = True,
) -> Generator[str]:
    """Decode the `blocks` of `path` strictly. With `translate`, every line ending becomes LF.

    With `skip_invalid`, a few undecodable bytes and NULs become spaces, with a warning.
    """
    errors = "replace" if skip_invalid else "strict"
    decoder = io.IncrementalNewlineDecoder(create_decoder(encoding, errors), translate)
    is_unicode = codecs.lookup(encoding).name.startswith("utf")
    length = invalid_count = 0
    for data in itertools.chain(blocks, [b""]):
        try:
            block = decoder.decode(data, final=not data)
        except UnicodeError:
            raise _create_decode_error(path, encoding) from None
        if skip_invalid:
            invalid_count += block.count("\ufffd") + block.count("\x00")
            block = block.replace("\ufffd", " ").replace("\x00", " ")
        length += len(block)
        if "\x00" in block or invalid_count > _MAX_INVALID_COUNT + _MAX_INVALID_FRACTION * length:
            raise _create_decode_error(path, encoding)
        if not is_unicode and length == len(block) and GARBLED_UTF8.search(block):
            raise SpellvecError(
                f"{describe_path(path)} has Unicode text, which {encoding} would garble. Save the "
                "whole file as UTF-8, and drop any `encoding`."
            )
        if block:
            yield block
    if invalid_count:
        message = f"{describe_path(path)}: skipped {invalid_count:,} invalid characters."
        warnings.warn(message, stacklevel=2)


def create_decoder(encoding: str, errors: str) -> Any:
    """Return an incremental decoder for `encoding`; raise if that is not a text encoding."""
    import webencodings

    try:
        b"\n\n\n\n".decode(encoding, "ignore")
    except LookupError:
        raise SpellvecError(f"`encoding='{encoding}'` is unknown. Try utf-16 or cp1252.") from None
    if codecs.lookup(encoding).name == "utf-8":  # UTF-16 too, where a byte-order mark says so
        return webencodings.IncrementalDecoder(webencodings.UTF8, errors)
    return codecs.getincrementaldecoder(encoding)(errors)


def _create_decode_error(path: Path, encoding: str) -> SpellvecError:
    """Create the error for a file `path` that does not decode as `encoding`."""
    return SpellvecError(
        f"{describe_path(path)} is not {encoding} text: it is binary, or in another encoding. "
        "Give plain text, or name its encoding, such as `encoding='cp1252'` or utf-16-le. "
        "In a corpus, `skip_invalid=True` skips a few invalid bytes."
    )


def read_lines(path: Path, encoding: str = "utf-8", skip_invalid: bool = False) -> Iterator[str]:
    """Yield the lines of `path`, without line endings and byte-order marks."""
    return split_lines(path, read_text(path, encoding, skip_invalid))


def split_lines(path: Path, blocks: Iterable[str]) -> Iterator[str]:
    """Split the decoded `blocks` of `path` into lines."""
    pending: list[str] = []
    for block in blocks:
        *lines, rest = block.split("\n")
        if lines:
            lines[0], pending = "".join([*pending, lines[0]]), []
            yield from (line.lstrip("\ufeff") for line in lines)
        pending.append(rest)
        if sum(map(len, pending)) > MAX_LINE_CHARACTERS:
            raise SpellvecError(
                f"{describe_path(path)} has a line of over {MAX_LINE_CHARACTERS:,} characters, "
                "which is the limit. Give one row on each line."
            )
    if last := "".join(pending).lstrip("\ufeff"):
        yield last
