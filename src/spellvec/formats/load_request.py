"""The argument that `load` passes to a format's `sniff` and `read`."""

import dataclasses
import io
from pathlib import Path
from typing import Any


def decode_word(word_bytes: bytes, encoding: str = "utf-8") -> str:
    """Decode a word. Invalid bytes become lone surrogates, so distinct words stay distinct."""
    return word_bytes.decode(encoding, "surrogateescape")


@dataclasses.dataclass(frozen=True)
class LoadRequest:
    """A directory or a file to read, with the options of `load`."""

    path: Path
    limit: int | None = None
    encoding: str = "utf-8"
    threads: int | None = None
    device: str = "auto"
    stream: io.BufferedReader[Any] = dataclasses.field(
        default_factory=lambda: io.BufferedReader(io.BytesIO())
    )
    """The decompressed content of a file. It is empty for a directory."""
    head: bytes = b""
    """The first bytes of `stream`. They were peeked at, so `stream` still yields them."""

    def decode(self, word_bytes: bytes) -> str:
        """Apply `decode_word` with this request's `encoding`."""
        return decode_word(word_bytes, self.encoding)
