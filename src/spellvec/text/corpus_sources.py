"""Convert any corpus source (paths, texts, token lists, data frames) to bounded-size chunks."""

import itertools
import numbers
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.errors import SpellvecError
from spellvec.io.streams import STANDARD_INPUT
from spellvec.tabular.frames import (
    FRAME_NAME,
    get_column_names,
    select_columns,
    to_cell,
    unwrap_column,
)
from spellvec.tabular.reader import InputFile
from spellvec.tabular.table import to_text

PathName = str | os.PathLike[str]
Source = PathName | Iterable[PathName] | Iterable[Sequence[str | int]]
Chunk = str | list[str]
"""Text that is cut between words, with "\\n" for line ends; or one pretokenized line."""

CHUNK_CHARACTERS = 1 << 21
MAX_PRETOKEN_LENGTH = 1 << 24
"""The maximum number of consecutive characters without whitespace."""
_MAX_FILE_NAME_BYTES = 255
_MAX_PATH_CHARACTERS = 4096
_LINE_SEPARATORS = "\r\x0b\x0c\x85\u2028\u2029"
_PATH_LIKE = re.compile(r"\S*\.[A-Za-z]\w{0,4}|[.~]{0,2}/\S+")
# Matches up to the last whitespace that does not follow a hyphen, where a word may continue.
_UP_TO_LAST_WORD_END = re.compile(r".*[^\s\u00ad\u2010-](?=\s)", re.DOTALL)
_LINE_END_HYPHEN = re.compile(r"([\u00ad\u2010-])(?<=\S.)[^\S\n]*\n[^\S\n]*(\w)")
_BLANK_LINES = re.compile(r"\n\s*\n")


def read_chunks(source: Source, options: CorpusReaderOptions) -> Iterator[Chunk]:
    """Return the chunks of `source`. Files are validated immediately, and then read lazily."""
    paths = parse_paths(source)
    if paths is None:
        if isinstance(source, str) or get_column_names(source) is not None:
            return _iter_item_chunks([source], options)
        holds_token_rows = getattr(source, "shape", ())[1:] > (1,)
        return _iter_item_chunks(source if holds_token_rows else unwrap_column(source), options)
    files = list_files(paths)
    for path in filter(Path.is_file, files):  # Fail on the last file before reading the first.
        with warnings.catch_warnings(action="ignore"):  # They recur when the file is read.
            next(_open_file(path, options)[1], None)
    return itertools.chain.from_iterable(_read_file_chunks(path, options) for path in files)


def read_text_lines(source: Source, options: CorpusReaderOptions) -> list[str]:
    """Return the non-blank lines of `source`, which must fit in memory."""
    chunks = read_chunks(source, options)
    text = "".join(chunk if isinstance(chunk, str) else " ".join(chunk) + "\n" for chunk in chunks)
    return [line for line in text.split("\n") if line.strip()]


def partition_chunks(chunks: Iterable[Chunk], rank: int, world_size: int) -> Iterator[Chunk]:
    """Yield the part of each chunk for process `rank`, cut at line ends or else at spaces."""
    for index, chunk in enumerate(chunks):
        part = (index + rank) % world_size
        if isinstance(chunk, str):
            separator = "\n" if chunk.count("\n") >= world_size else " "
            start = chunk.rfind(separator, 0, len(chunk) * part // world_size) + 1
            stop = chunk.rfind(separator, 0, len(chunk) * (part + 1) // world_size) + 1
            yield chunk[start : stop if part + 1 < world_size else None] + "\n"
        elif part == 0:
            yield chunk


def list_files(paths: Iterable[Path]) -> list[Path]:
    """Return the sorted files of `paths`. A directory expands to its visible, non-empty files."""
    files = []
    for path in paths:
        if os.path.isdir(path):  # Path's own methods raise for a name that is too long.
            directory_files = _find_files(path, set(path.resolve().parents))
            if not directory_files:
                raise SpellvecError(f"The directory {path} has no non-empty files. Check the path.")
            files += directory_files
        elif path == STANDARD_INPUT or os.path.exists(path):
            files.append(path)
        else:
            advice = "" if _PATH_LIKE.fullmatch(path.name) else " In Python, texts go in a list."
            raise SpellvecError(f"{path} does not exist. Check the path.{advice}")
    return sorted(set(files))


def _find_files(directory: Path, visited: set[Path]) -> list[Path]:
    """List the files below `directory`. `visited` ensures that a linked directory is read once."""
    if (resolved := directory.resolve()) in visited:
        return []
    visited.add(resolved)
    files = []
    for entry in sorted(directory.iterdir(), key=lambda entry: (entry.is_symlink(), entry)):
        if entry.name.startswith((".", "~$")):  # Excel's lock file is hidden by an attribute.
            continue
        if entry.is_dir():
            files += _find_files(entry, visited)
        elif entry.stat().st_size:
            files.append(entry)
    return files


def parse_paths(source: Any) -> list[Path] | None:
    """Return the paths that `source` names, or None if it is in-memory data.

    A list of strings names paths only if every string exists as a path or has the syntax of one.
    """
    if isinstance(source, str) and not _can_be_path(source):
        return None
    if isinstance(source, str | os.PathLike):
        source = [Path(source)]
    if isinstance(source, list | tuple | set) and source and all(map(_is_path, source)):
        return [Path(os.path.expanduser(item)) for item in source]
    return None


def _can_be_path(text: str) -> bool:
    """Return whether `text` exists as a path, or is one line within the length limits of one."""
    if os.path.exists(text):
        return True
    name_bytes = max(map(len, re.split(rb"[/\\]", text.encode(errors="replace"))))
    is_short = name_bytes <= _MAX_FILE_NAME_BYTES and 0 < len(text) <= _MAX_PATH_CHARACTERS
    return is_short and "\n" not in text.strip()


def _is_path(item: object) -> bool:
    """Return whether `item` is a path object, `-`, or a string that is or resembles a path."""
    if isinstance(item, str) and _can_be_path(item):
        return item == "-" or os.path.exists(item) or bool(_PATH_LIKE.fullmatch(item))
    return isinstance(item, os.PathLike)


def _open_file(path: Path, options: CorpusReaderOptions) -> tuple[bool, Iterator[str]]:
    """Return whether `path` is a table, and its texts or else its blocks of plain text."""
    if not (file := InputFile(path, options)).is_table():
        return False, _iter_file_blocks(file)
    table = file.read_table()
    index = table.select_text_column(options.column)
    return True, table.drop_filler_rows().iter_texts(index)


def _read_file_chunks(path: Path, options: CorpusReaderOptions) -> Iterator[Chunk]:
    is_table, texts = _open_file(path, options)
    return (_iter_item_chunks if is_table else _iter_text_chunks)(texts, options)


def _iter_file_blocks(file: InputFile) -> Iterator[str]:
    """Yield the text of `file` in blocks of at most `CHUNK_CHARACTERS`; raise if it is empty."""
    blocks = file.read_text()
    if (first := next(blocks, None)) is None:
        raise SpellvecError(f"{file.name} is empty. Give a file that contains text.")
    for block in itertools.chain([first], blocks):
        yield from _split_blocks(block)


def _expand_frames(items: Iterable[Any], column: str | None) -> Iterator[Any]:
    """Yield `items`, with each data frame replaced by the texts or token lists in its `column`."""
    for item in items:
        if isinstance(item, str | list) or get_column_names(item) is None:
            yield item if isinstance(item, str | list) or to_cell(item) is not None else ""
            continue
        for cell in select_columns(item, [column or "text"], by_name=bool(column))[0]:
            yield cell if isinstance(cell, list | tuple) else to_text(FRAME_NAME, cell)


def _format_integer_token(token: object) -> str:
    if isinstance(token, bool) or not isinstance(token, numbers.Integral):
        raise SpellvecError(f"Invalid token {token!r:.40}: it must be a string or an integer.")
    return str(int(token))


def _iter_item_chunks(items: Any, options: CorpusReaderOptions) -> Iterator[Chunk]:
    """Yield the chunks of an iterable of texts, token lists, data frames and paths (read last)."""
    texts: list[str] = []
    size = 0
    paths = []
    for item in _expand_frames(items, options.column):
        if isinstance(item, str):
            for chunk in _iter_text_chunks(_split_blocks(item.replace("\r\n", "\n")), options):
                texts.append(chunk)
                size += len(chunk)
                if size >= CHUNK_CHARACTERS:
                    yield "".join(texts)
                    texts, size = [], 0
        elif isinstance(item, os.PathLike):
            paths.append(Path(item))
        elif isinstance(item, Iterable) and not isinstance(item, bytes | dict):
            if texts:
                yield "".join(texts)
                texts, size = [], 0
            yield [t if isinstance(t, str) else _format_integer_token(t) for t in item]
        else:
            raise SpellvecError(
                f"The corpus contains {item!r:.40}, of type {type(item).__name__}. "
                "Expected texts, lists of words or paths."
            )
    yield "".join(texts)
    if paths:
        yield from read_chunks(paths, options)


def _split_blocks(text: str) -> Iterator[str]:
    for start in range(0, len(text), CHUNK_CHARACTERS):
        yield text[start : start + CHUNK_CHARACTERS]


def _iter_text_chunks(blocks: Iterator[str], options: CorpusReaderOptions) -> Iterator[str]:
    """Yield `blocks` recut between words, so that a line of any length needs bounded memory."""
    pending = next(blocks, "")
    for block in blocks:
        if match := _UP_TO_LAST_WORD_END.match(block):
            yield _normalize_lines(pending + match[0], options.paragraphs)
            pending = block[match.end() :]
        elif len(pending := pending + block) > MAX_PRETOKEN_LENGTH:
            raise SpellvecError(
                f"The corpus exceeds the limit of {MAX_PRETOKEN_LENGTH:,} characters without a "
                f"space, ending in {pending[-20:]!r}. Separate the words with whitespace."
            )
    yield _normalize_lines(pending, options.paragraphs).removesuffix("\n") + "\n"


def _normalize_lines(text: str, join_paragraphs: bool) -> str:
    """Convert all line separators to LF. With `join_paragraphs`, make each paragraph one line."""
    for separator in _LINE_SEPARATORS:
        text = text.replace(separator, "\n")
    if not join_paragraphs:
        return text
    text = _LINE_END_HYPHEN.sub(_join_hyphenated_word, text)
    return "\n".join(part.replace("\n", " ") for part in _BLANK_LINES.split(text))


def _join_hyphenated_word(match: re.Match[str]) -> str:
    """Remove a line break after a hyphen, and the hyphen too if it only marked the break.

    `exam-/ple` loses its hyphen; `Jean-/Paul`, `covid-/19` and `3-/way` keep theirs.
    """
    hyphen, next_character = match.groups()
    is_soft = next_character.islower() and not match.string[match.start() - 1].isdigit()
    return next_character if is_soft else hyphen + next_character
