"""The word2vec text, fastText .vec and GloVe formats: a word and its numbers on each line."""

import codecs
import itertools
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from spellvec.core.arrays import Floats
from spellvec.errors import SpellvecError
from spellvec.formats import vector_csv, vector_rows
from spellvec.formats.load_request import LoadRequest, decode_word
from spellvec.formats.vector_rows import HEADER, VectorCollector, is_number, make_row_error
from spellvec.io.atomic_write import open_output_file
from spellvec.models.word_vectors import WordVectors

_PARSE_BATCH_SIZE = 2048
_SNIFF_LINE_COUNT = 32
_WHITESPACE_WORD_PREFIXES = (b"  ", b"\t ", b" \t")
"""The starts of a line whose word is itself a space or a tab."""
_OTHER_FILE_TYPES = {
    rb"(?i)(\xef\xbb\xbf)?\s*(<!doctype html|<html[\s>]|<\?xml)": (
        "a web page, probably an error page saved instead of a download. Download the file itself"
    ),
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file itself with: git lfs pull",
    rb"\x80[\x02-\x05]": (
        "a Python pickle, as gensim's save() writes, and opening one can run any code. In gensim, "
        "export it with save_word2vec_format() or save_facebook_model()"
    ),
    rb"\x93NUMPY": "a NumPy array, which has no words. Export the model in word2vec's format",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text. Save it as UTF-8",
    rb"(?s).{257}ustar": "a tar archive. Unpack it, and give the vector file inside",
    rb"\s*\Z": "empty. Copy or download it again",
}
"""For the pattern of a file's first bytes, the description and the remedy in the error message."""
_WORD_THEN_SPACE = re.compile(rb"[^\t ]++ ")


def iter_lines(stream: BinaryIO) -> Iterator[bytes]:
    """Yield the lines of `stream` with their LF, CRLF or CR endings, without a byte-order mark."""
    chunks = itertools.chain([stream.readline().removeprefix(codecs.BOM_UTF8)], stream)
    return (line for chunk in chunks for line in chunk.splitlines(True))


def _validate_file_type(path: Path, head: bytes) -> None:
    """Reject a file whose first bytes, `head`, show that it is not a text file of vectors."""
    for pattern, description in _OTHER_FILE_TYPES.items():
        if re.match(pattern, head):
            raise SpellvecError(f"{path} is {description}.")
    if header := HEADER.match(head):
        vector_rows.validate_shape(path, int(header[1]), int(header[2]))
    if b"\x00" in head[: max(256, head.find(b"\n") % (len(head) + 1))]:
        raise SpellvecError(
            f"{path} is in no format that spellvec reads. Give a model directory, or a word2vec, "
            "GloVe or fastText file."
        )


def read(request: LoadRequest) -> WordVectors:
    """Read a text file with or without a header, or a CSV file. This is the fallback for files."""
    path = request.path
    _validate_file_type(path, request.head)
    lines: Iterator[bytes] = itertools.dropwhile(bytes.isspace, iter_lines(request.stream))
    first_lines = list(itertools.islice(lines, _SNIFF_LINE_COUNT))
    lines = itertools.chain(first_lines, lines)
    sample = list(itertools.filterfalse(bytes.isspace, first_lines))
    header = HEADER.fullmatch(sample[0]) if sample else None
    if header and int(header[1]) and int(header[2]):
        next(lines)
        collector = read_rows(request, lines, int(header[2]), has_tabs=_has_tabs(sample[1:]))
        vector_rows.validate_row_count(path, len(collector.words), int(header[1]), request.limit)
        return collector.build_model()
    has_tabs = _has_tabs(sample)
    dim = statistics.mode([_count_trailing_numbers(line, has_tabs) for line in sample] or [0])
    if layout := vector_csv.detect_layout(request, first_lines, dim):
        return vector_csv.read(request, lines, layout)
    if not dim:
        raise SpellvecError(
            f"{path} is not a vector file: expected a word and then numbers on each line. "
            "To learn vectors from text, use spellvec train."
        )
    collector = read_rows(request, lines, dim, has_tabs=has_tabs)
    vector_rows.validate_word_column(path, collector.words)
    vector_rows.validate_no_totals_row(path, collector.words, collector.vectors)
    return collector.build_model()


def read_rows(
    request: LoadRequest, lines: Iterator[bytes], dim: int, *, has_tabs: bool = False
) -> VectorCollector:
    """Parse the non-blank `lines`, up to the request's limit, as a word and `dim` numbers each.

    `has_tabs` means that a tab follows each word, so that a word may end in a number.
    """
    lines = itertools.islice(itertools.filterfalse(bytes.isspace, lines), request.limit)
    collector = VectorCollector(request, dim)
    for batch in itertools.batched(lines, _PARSE_BATCH_SIZE, strict=False):
        if parsed := _parse_regular_batch(batch, dim, has_tabs):
            collector.add_rows(*parsed)
        else:
            for row_number, line in enumerate(batch, len(collector.words) + 1):
                word, vector = _parse_line(request.path, row_number, line, dim, has_tabs)
                collector.add_rows([word], vector[None])
    return collector


def _has_tabs(lines: list[bytes]) -> bool:
    return all(b"\t" in line.strip() for line in lines)


def _parse_regular_batch(
    lines: tuple[bytes, ...], dim: int, has_tabs: bool
) -> tuple[list[bytes], Floats] | None:
    """Parse `lines` with NumPy. Return None unless each is a spaceless word and `dim` numbers."""
    try:
        words, numbers = zip(*(line.split(None, 1) for line in lines), strict=True)
        vectors = np.loadtxt(numbers, np.float32, comments=None, ndmin=2, encoding="latin-1")
    except ValueError:
        return None
    if vectors.shape != (len(lines), dim) or (has_tabs and any(map(_WORD_THEN_SPACE.match, lines))):
        return None
    return list(words), vectors


def _parse_line(
    path: Path, row_number: int, line: bytes, dim: int, has_tabs: bool
) -> tuple[bytes, Floats]:
    """Parse the last `dim` fields of `line` as the vector, and all before them as the word."""
    word, *numbers = line.rsplit(None, dim)
    if len(numbers) == dim - 1 and line.startswith(_WHITESPACE_WORD_PREFIXES):
        word, numbers = line[:1], [word, *numbers]
    if (number_count := _count_trailing_numbers(line, has_tabs)) != dim:
        first_field = decode_word(line.split()[0][:40])
        problem = f"{first_field!r} is followed by {number_count} numbers, not {dim}"
        raise make_row_error(path, row_number, problem)
    if len(numbers) != dim:
        raise make_row_error(path, row_number, "it has no word")
    if has_tabs and b"\t" in word.strip():
        problem = f"{decode_word(word)!r:.60} is two columns, and not one word"
        raise make_row_error(path, row_number, problem)
    if not has_tabs or dim == 1:
        vector_rows.validate_single_row(path, row_number, word, dim)
    with np.errstate(over="ignore"):
        return word, np.array(list(map(float, numbers)), np.float32)


def _count_trailing_numbers(line: bytes, has_tabs: bool) -> int:
    """Count the numbers that end `line`. The first field is the word, even if it is numeric."""
    if has_tabs and b"\t" in line.rstrip():
        fields = line.partition(b"\t")[2].split()
    else:
        fields = line.split()[0 if line.startswith(_WHITESPACE_WORD_PREFIXES) else 1 :]
    return sum(1 for _ in itertools.takewhile(is_number, reversed(fields)))


def write(model: WordVectors, path: Path, *, overwrite: bool, header: bool = False) -> None:
    """Write the known words in GloVe's format, or in word2vec's if `header` is true."""
    with open_output_file(path, overwrite=overwrite) as file:
        row_count, batches = vector_rows.prepare_export_rows(model)
        if header:
            file.write(b"%d %d\n" % (row_count, model.dim))
        for words, vectors in batches:
            rows = zip(words, format_numbers(vectors), strict=True)
            file.write(b"".join(b"%b %b\n" % row for row in rows))


def write_with_header(model: WordVectors, path: Path, *, overwrite: bool) -> None:
    """Write the word2vec text format, which is also fastText's .vec format."""
    write(model, path, overwrite=overwrite, header=True)


def format_numbers(vectors: Floats) -> list[bytes]:
    """Format each row as space-separated numbers, in the fewest digits that round-trip float32."""
    import orjson

    serialized = orjson.dumps(np.ascontiguousarray(vectors), option=orjson.OPT_SERIALIZE_NUMPY)
    return serialized[2:-2].replace(b",", b" ").split(b"] [")
