"""The .bin format of fastText and floret: settings, dictionary, input matrix and output matrix."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from spellvec.core.arrays import Floats, iter_slices
from spellvec.errors import SpellvecError
from spellvec.formats import vector_rows
from spellvec.formats.load_request import LoadRequest
from spellvec.formats.vector_files import has_prefix
from spellvec.io.atomic_write import open_output_file
from spellvec.io.tensor_files import can_memory_map
from spellvec.models.provenance import Provenance
from spellvec.models.subword_vectors import FloretVectors, SubwordVectors
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.subword_ngrams import FloretNgramHasher, NgramHasher

_MAGIC = struct.pack("<i", 793712314)
_FORMAT_VERSION = 12
_SETTINGS_STRUCT = struct.Struct("<12id")
_ENTRY_STRUCT = struct.Struct("<xqb")
"""What follows a word in the dictionary: a NUL, its count and its type."""
_MODEL_CBOW = 1
_MODEL_SKIP_GRAM = 2
_MODEL_SUPERVISED = 3
_LOSS_NEGATIVE_SAMPLING = 2
_LOSS_SOFTMAX = 3
_MODE_FASTTEXT = 1
_MODE_FLORET = 2
_BLOCK_BYTES = 1 << 18
"""Small enough for a block to stay in the CPU cache while it is validated."""
_PROVENANCE_DEFAULTS = {"window": 5, "epochs": 5, "min_count": 1, "negative": 5, "sample": 1e-4}
"""The settings shared with a model's provenance, and the values to write where it has none."""


class _Settings(NamedTuple):
    """The training arguments, in the order in which fastText serializes them."""

    dim: int
    window: int
    epochs: int
    min_count: int
    negative: int
    word_ngrams: int
    loss: int
    model: int
    buckets: int
    min_n: int
    max_n: int
    learning_rate_update_interval: int
    sample: float

    def is_valid(self) -> bool:
        """Return whether the values are in the ranges that fastText can write."""
        has_known_codes = 1 <= self.loss <= 4 and 1 <= self.model <= 3
        min_size = min(self.buckets, self.min_n, self.max_n)
        return has_known_codes and 0 < self.dim < 1 << 20 and min_size >= 0


def sniff(request: LoadRequest) -> bool:
    """Return whether the file starts with the magic number or, as old files do, with settings."""
    if len(head := request.head) < _SETTINGS_STRUCT.size or head.startswith(_MAGIC):
        return head.startswith(_MAGIC)
    return _Settings(*_SETTINGS_STRUCT.unpack_from(head)).is_valid()


def read(request: LoadRequest) -> WordVectors:
    """Read an unsupervised, unquantized model as a `SubwordVectors` or a `FloretVectors`."""
    path, stream, encoding = request.path, request.stream, request.encoding

    def unpack_fields(layout: str) -> tuple[Any, ...]:
        if len(data := stream.read(size := struct.calcsize(layout))) < size:
            raise _make_truncation_error(path)
        return struct.unpack(layout, data)

    has_magic = stream.peek(4).startswith(_MAGIC)
    if has_magic and (version := unpack_fields("<2i")[1]) > _FORMAT_VERSION:
        raise SpellvecError(
            f"{path} has fastText's format version {version}, and spellvec reads up to "
            f"{_FORMAT_VERSION}. Export it as .vec."
        )
    common_fields = unpack_fields("<11i")
    # floret writes its mode and its hash count next. In fastText's files, the second value is the
    # low half of the float64 `sample`, which no realistic sampling threshold makes that small.
    mode, hash_count = struct.unpack_from("<2i", stream.peek(8)[:8].ljust(8, b"\0"))
    is_floret = mode in (_MODE_FASTTEXT, _MODE_FLORET) and 1 <= hash_count <= 4
    settings = _Settings(*common_fields, *unpack_fields("<8xid" if is_floret else "<id"))
    entry_count, word_count, _, _ = unpack_fields("<3iq")
    if has_magic and unpack_fields("<q")[0] >= 0:  # the size of a pruned dictionary
        raise _make_quantized_error(path)
    if not settings.is_valid() or not 0 < word_count <= entry_count:
        raise _make_corruption_error(path, "its fastText settings are invalid")
    shape = word_count + settings.buckets, settings.dim
    vector_rows.validate_shape(path, *shape)
    words, counts = _read_dictionary(request, entry_count)
    if has_magic and unpack_fields("<?")[0]:
        raise _make_quantized_error(path)
    if settings.model == _MODEL_SUPERVISED:
        raise SpellvecError(
            f"{path} is a supervised fastText classifier. Use the fasttext package for it, "
            "or export its word vectors as .vec."
        )
    if (file_shape := unpack_fields("<2q")) != shape:
        raise _make_corruption_error(path, f"its matrix has shape {file_shape}; expected {shape}")
    matrix = _read_matrix(request, shape)
    # No query uses the output matrix, but it is read to detect a truncated download.
    *_, row_count, dim = unpack_fields("<?2q" if has_magic else "<2q")
    if dim != settings.dim or not 0 <= row_count <= entry_count:
        raise _make_corruption_error(path, f"its output matrix has shape {row_count, dim}")
    for _ in _iter_matrix_blocks(f"{path}'s output matrix", stream, row_count, dim):
        pass
    limit = min(word_count, request.limit or word_count)
    vocabulary = Vocabulary(words=words[:limit], counts=np.array(counts[:limit]))
    vector_rows.warn_if_undecoded(request, vocabulary.words)
    ngrams = NgramHasher(
        min_n=settings.min_n, max_n=settings.max_n, buckets=settings.buckets, encoding=encoding
    )
    model: WordVectors = SubwordVectors(vocabulary, ngrams, matrix[:limit], matrix[word_count:])
    if is_floret and mode == _MODE_FLORET and settings.buckets:
        ngrams = FloretNgramHasher(**vars(ngrams), hashes=hash_count)
        model = FloretVectors(vocabulary, ngrams, matrix[:1], matrix[word_count:])
    options = {name: getattr(settings, name) for name in _PROVENANCE_DEFAULTS}
    options["cbow"] = settings.model == _MODEL_CBOW
    model.provenance = Provenance(method="imported", settings=options)
    return model


def _read_dictionary(request: LoadRequest, entry_count: int) -> tuple[list[str], list[int]]:
    """Read the words and counts of `entry_count` entries, and consume no byte beyond them."""
    words: list[str] = []
    counts, remainder = [], b""
    while len(words) < entry_count:
        if not (chunk := request.stream.peek()):
            raise _make_truncation_error(request.path)
        data, start = remainder + chunk, 0
        max_word_end = len(data) - _ENTRY_STRUCT.size
        while len(words) < entry_count and 0 <= (word_end := data.find(0, start)) <= max_word_end:
            vector_rows.validate_word_length(request.path, len(words) + 1, data[start:word_end])
            words.append(request.decode(data[start:word_end]))
            counts.append(_ENTRY_STRUCT.unpack_from(data, word_end)[0])
            start = word_end + _ENTRY_STRUCT.size
        request.stream.read(len(chunk) if len(words) < entry_count else start - len(remainder))
        remainder = data[start:]
        if len(words) < entry_count:
            vector_rows.validate_word_length(
                request.path, len(words) + 1, remainder.split(b"\0")[0]
            )
    return words, counts


def _read_matrix(request: LoadRequest, shape: tuple[int, int]) -> Floats:
    """Validate the float32 matrix at the stream's position, and memory-map it or else copy it."""
    path, stream, buffer = request.path, request.stream, bytearray()
    # The raw file has the stream's first bytes only if it is neither compressed nor in a zip.
    can_map = can_memory_map() and path.is_file() and has_prefix(path, request.head[:64])
    offset = stream.tell() if can_map else 0
    for block in _iter_matrix_blocks(str(path), stream, *shape):
        if not can_map:
            buffer += block
    if can_map:
        return np.asarray(np.memmap(path, "<f4", "r", offset, shape))
    return np.frombuffer(buffer, "<f4").reshape(shape)


def _iter_row_slices(row_count: int, dim: int) -> Iterator[slice]:
    """Split the rows of a float32 matrix into blocks of about `_BLOCK_BYTES`."""
    return iter_slices(row_count, max(_BLOCK_BYTES // (4 * dim), 1))


def _iter_matrix_blocks(name: str, stream: BinaryIO, row_count: int, dim: int) -> Iterator[bytes]:
    """Yield blocks of whole, finite float32 rows. `name` identifies the matrix in errors."""
    for rows in _iter_row_slices(row_count, dim):
        if len(data := stream.read(size := (rows.stop - rows.start) * 4 * dim)) < size:
            problem = f"the file is cut short here; expected {row_count:,} rows"
            raise vector_rows.make_row_error(name, rows.start + len(data) // (4 * dim) + 1, problem)
        vectors = np.frombuffer(data, "<f4").reshape(-1, dim)
        vector_rows.validate_finite_rows(name, vectors, rows.start + 1)
        yield data


def _make_truncation_error(path: Path) -> SpellvecError:
    return SpellvecError(f"{path} is cut short, outside its vectors. Copy or download it again.")


def _make_corruption_error(path: Path, problem: str) -> SpellvecError:
    return SpellvecError(f"{path} is damaged: {problem}. Copy or download it again.")


def _make_quantized_error(path: Path) -> SpellvecError:
    return SpellvecError(
        f"{path} is a quantized fastText model (.ftz), which only classifiers can be. "
        "Use the fasttext package for it, or give an unsupervised .bin."
    )


def write(model: WordVectors, path: Path, *, overwrite: bool) -> None:
    """Write a .bin file. A model that is not a `SubwordVectors` is written without n-grams."""
    with open_output_file(path, overwrite=overwrite) as file:
        if isinstance(model, SubwordVectors):
            ngrams, word_rows = model.ngrams, model.word_rows
        else:
            vector_rows.warn_if_unseen_words_lost(model)
            ngrams, word_rows = NgramHasher(min_n=0, max_n=0, buckets=0), model.vectors
        words = vector_rows.encode_words(model, ngrams.encoding)
        word_ids, word_count = np.array(list(words.values())), len(words)
        counts = np.arange(word_count, 0, -1) if model.counts is None else model.counts[word_ids]
        options = model.provenance.settings
        settings = _Settings(
            dim=model.dim,
            word_ngrams=1,
            loss=_LOSS_SOFTMAX if options.get("loss") == "softmax" else _LOSS_NEGATIVE_SAMPLING,
            model=_MODEL_CBOW if options.get("cbow") else _MODEL_SKIP_GRAM,
            buckets=ngrams.buckets,
            min_n=ngrams.min_n,
            max_n=ngrams.max_n,
            learning_rate_update_interval=100,
            **{name: options.get(name, default) for name, default in _PROVENANCE_DEFAULTS.items()},
        )
        file.write(_MAGIC + struct.pack("<i", _FORMAT_VERSION) + _SETTINGS_STRUCT.pack(*settings))
        file.write(struct.pack("<3i2q", word_count, word_count, 0, counts.sum(), -1))
        entries = zip(words, counts.tolist(), strict=True)
        file.write(b"".join(word + _ENTRY_STRUCT.pack(count, 0) for word, count in entries))

        file.write(struct.pack("<?2q", False, word_count + ngrams.buckets, model.dim))
        for rows in _iter_row_slices(word_count, model.dim):
            file.write(np.ascontiguousarray(word_rows[word_ids[rows]], "<f4").data)
        if isinstance(model, SubwordVectors):
            for rows in _iter_row_slices(ngrams.buckets, model.dim):
                file.write(
                    np.ascontiguousarray(model.bucket_rows(rows.start, rows.stop), "<f4").data
                )
        file.write(struct.pack("<?2q", False, word_count, model.dim))
        for rows in _iter_row_slices(word_count, model.dim):  # the output matrix: unused, so zeros
            file.write(bytes(4 * (rows.stop - rows.start) * model.dim))
