"""The word2vec binary format: a header line, then each word, a space and its float32 vector."""

import codecs
import re
from pathlib import Path

import numpy as np

from spellvec.formats import vector_rows
from spellvec.formats.load_request import LoadRequest
from spellvec.io.atomic_write import open_output_file
from spellvec.models.word_vectors import WordVectors

_READ_BUFFER_BYTES = 1 << 18
_FLOAT_SIZES = (4, 8, 2)
"""Bytes per number, in order of preference: NumPy users also write float64 and float16."""
_SNIFF_ROW_COUNT = 32
_CONTROL_BYTE = re.compile(rb"[\x00-\x1f]")


def sniff(request: LoadRequest) -> bool:
    """Return whether the file has a word2vec header followed by binary vectors.

    In the text format, the first row ends in a number and contains no control bytes.
    """
    header = vector_rows.HEADER.match(request.head)
    if not header or not int(header[2]):
        return False
    body = request.head[header.end() :]
    first_vector = body.partition(b" ")[2][: 4 * int(header[2])]
    ends_in_number = re.match(rb"\s*[^\n]*[ \t][-+.\dEe]+[ \t\r]*(\n|\Z)", body)
    has_control_bytes = bool(re.search(rb"[\x00-\x08\x0e-\x1f]", first_vector))
    return has_control_bytes or not (ends_in_number or first_vector.isascii())


def read(request: LoadRequest) -> WordVectors:
    """Read the file as a `TableVectors`, inferring the float size that the header omits."""
    path, stream = request.path, request.stream
    declared_count, dim = map(int, stream.readline().removeprefix(codecs.BOM_UTF8).split()[:2])
    vector_rows.validate_shape(path, declared_count, dim)
    collector = vector_rows.VectorCollector(request, dim)
    buffer, chunk = b"", stream.read(max(_READ_BUFFER_BYTES, _SNIFF_ROW_COUNT * (8 * dim + 256)))
    sizes = [size for size in _FLOAT_SIZES if _has_row_layout(chunk, declared_count, size * dim)]
    float_size = (sizes or _FLOAT_SIZES)[0]
    # If no size matches the first rows, only the end of the file can validate the parse.
    limit = request.limit if sizes else None
    expected_count = min(declared_count, limit or declared_count)
    while len(collector.words) < expected_count and chunk:
        buffer += chunk
        words, vector_bytes, start, view = [], [], 0, memoryview(buffer)
        for _ in range(expected_count - len(collector.words)):
            word_end = buffer.find(b" ", start)
            row_end = word_end + 1 + float_size * dim
            if word_end < 0 or row_end > len(buffer):
                break
            words.append(buffer[start:word_end].lstrip(b"\n"))
            vector_bytes.append(view[word_end + 1 : row_end])
            start = row_end
        buffer = buffer[start:]
        vectors = np.frombuffer(b"".join(vector_bytes), f"<f{float_size}").reshape(-1, dim)
        with np.errstate(over="ignore", invalid="ignore"):
            collector.add_rows(words, vectors.astype(np.float32, copy=False))
        if (row_count := len(collector.words)) < expected_count:
            vector_rows.validate_word_length(path, row_count + 1, buffer.partition(b" ")[0])
            chunk = stream.read(max(_READ_BUFFER_BYTES, len(buffer)))
    if (row_count := len(collector.words)) < expected_count and buffer.strip():
        raise vector_rows.make_row_error(path, row_count + 1, "the file is cut short in this row")
    has_extra_row = expected_count == declared_count and bool((buffer + stream.read(1024)).strip())
    vector_rows.validate_row_count(path, row_count + has_extra_row, declared_count, limit)
    return collector.build_model()


def _has_row_layout(data: bytes, declared_count: int, vector_size: int) -> bool:
    """Return whether `data` starts with alternating words and vectors of `vector_size` bytes.

    Either every vector is followed by a newline, or none is.
    """
    start, newline_flags = 0, set()
    for row_index in range(min(declared_count, _SNIFF_ROW_COUNT)):
        word_end = data.find(b" ", start)
        word, start = data[start:word_end], word_end + 1 + vector_size
        if word_end < 0 or start > len(data) or _CONTROL_BYTE.search(word.removeprefix(b"\n")):
            return False
        if row_index:
            newline_flags.add(word.startswith(b"\n"))
    has_valid_end = declared_count > _SNIFF_ROW_COUNT or not data[start:].strip()
    return len(newline_flags) < 2 and has_valid_end


def write(model: WordVectors, path: Path, *, overwrite: bool) -> None:
    """Write the known words and their float32 vectors."""
    with open_output_file(path, overwrite=overwrite) as file:
        row_count, batches = vector_rows.prepare_export_rows(model)
        file.write(b"%d %d\n" % (row_count, model.dim))
        for words, vectors in batches:
            rows = np.ascontiguousarray(vectors, "<f4").view(f"V{4 * model.dim}").ravel().tolist()
            file.write(b"".join(map(b"%b %b\n".__mod__, zip(words, rows, strict=True))))
