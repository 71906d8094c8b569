"""Validation, collection and export of (word, vector) rows, for the formats of other tools.

Row numbers in arguments and in messages start at 1, and do not count a header.
"""

import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spellvec.core.arrays import Floats, iter_slices
from spellvec.core.settings.base_settings import MAX_DIMENSIONS
from spellvec.errors import SpellvecError
from spellvec.formats.load_request import LoadRequest, decode_word
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.subword_ngrams import encode_word_bytes

HEADER = re.compile(rb"(?:\xef\xbb\xbf)?[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t]*(?:\r*\n|\r)")
"""word2vec's header line. Its groups are the row count and the dimension count."""
_MAX_ROWS = 2**31 - 1
_MAX_WORD_BYTES = 1 << 16
_SEPARATORS = re.compile(rb"[\x00\s]")
_INNER_NUMBER = re.compile(rb"(?<=[\s,;])[-+]?\.?\d[\d.]*")
_LONG_FRACTION = re.compile(rb"\d\.\d{3}")
_NON_ID_NUMBER = re.compile(r"^-\d|\d[.,]\d|\de[-+]\d")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_WRITE_BATCH_SIZE = 256


def is_number(text: str | bytes) -> bool:
    """Return whether `float` accepts `text`. NaN and infinity count as numbers."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def make_row_error(path: Path | str, row_number: int, problem: str) -> SpellvecError:
    """Return the error for a `problem` in one row of a file."""
    return SpellvecError(
        f"{path}, row {row_number:,}: {problem}. Correct the file, or copy or download it again."
    )


def make_no_words_error(path: Path) -> SpellvecError:
    """Return the error for a file that has vectors but no word column."""
    return SpellvecError(
        f"{path} has numbers and no words, like the Embedding Projector's vectors.tsv. Start each "
        "row with its word, as with: paste metadata.tsv vectors.tsv. If the first numbers are the "
        "words, add a first line with the count of rows and of dimensions."
    )


def validate_word_column(path: Path, words: list[str]) -> None:
    """Reject `words` that are really a dimension: all numbers, and not mostly distinct IDs."""
    is_numeric = words and all(is_number(word.replace(",", ".")) for word in words)
    if is_numeric and (any(map(_NON_ID_NUMBER.search, words)) or 2 * len(set(words)) <= len(words)):
        raise make_no_words_error(path)


def validate_single_row(path: Path, row_number: int, word: bytes, dim: int) -> None:
    """Reject a `word` that contains another row's numbers, as after a lost line break."""
    numbers = _INNER_NUMBER.findall(word) if len(word.split()) > 1 else []
    if len(numbers) >= dim or any(map(_LONG_FRACTION.search, numbers)):
        problem = f"{decode_word(word)!r:.60} is not a word: two rows have run together"
        raise make_row_error(path, row_number, problem)


def validate_finite_rows(path: Path | str, vectors: Floats, first_row_number: int) -> None:
    """Reject NaN and infinity in `vectors`, whose first row is the file's `first_row_number`."""
    if not np.isfinite(vectors).all():
        index = int(np.isfinite(vectors).all(axis=1).argmin())
        raise make_row_error(path, first_row_number + index, "a number is NaN or infinite")


def validate_shape(path: Path, row_count: int, dim: int) -> None:
    """Reject a matrix shape that exceeds the supported row or dimension count."""
    if row_count > _MAX_ROWS or dim > MAX_DIMENSIONS:
        raise SpellvecError(
            f"{path} has {row_count:,} rows of {dim:,} numbers, and the limits are {_MAX_ROWS:,} "
            f"and {MAX_DIMENSIONS:,}. If it is damaged, copy or download it again."
        )


def validate_word_length(path: Path, row_number: int, word: bytes) -> None:
    """Reject an oversized `word`, so that a corrupt file is not buffered as one word."""
    if len(word) > _MAX_WORD_BYTES:
        raise make_row_error(path, row_number, f"the word exceeds {_MAX_WORD_BYTES:,} bytes")


def validate_row_count(path: Path, row_count: int, declared_count: int, limit: int | None) -> None:
    """Reject a `row_count` that contradicts the header, given that reading stops at `limit`."""
    declaration = f"its header declares {declared_count:,} rows"
    if row_count < min(declared_count, limit or declared_count):
        raise make_row_error(path, row_count + 1, f"the file ends here, but {declaration}")
    if row_count > declared_count:
        raise make_row_error(path, declared_count + 1, f"the file continues, but {declaration}")


def warn_if_undecoded(request: LoadRequest, words: list[str]) -> None:
    """Warn if any of `words` contains bytes that are invalid in the request's encoding."""
    if invalid := list(filter(_ESCAPED_BYTE.search, itertools.filterfalse(str.isascii, words))):
        warnings.warn(
            f"{request.path}: {len(invalid):,} words are not {request.encoding}, such as "
            f"{encode_word_bytes(invalid[0], request.encoding)!r:.40}, so lookups will miss them. "
            "Give the file's encoding, as in encoding='cp1252' or --model-encoding cp1252.",
            stacklevel=2,
        )


class VectorCollector:
    """Accumulates validated rows. Memory grows with the rows read, not with the declared count."""

    def __init__(self, request: LoadRequest, dim: int) -> None:
        validate_shape(request.path, 1, dim)
        self._request, self._dim, self._buffer = request, dim, bytearray()
        self.words: list[str] = []

    @property
    def vectors(self) -> Floats:
        """A view of the rows added so far, with shape (len(words), dim)."""
        return np.frombuffer(self._buffer, np.float32).reshape(-1, self._dim)

    def add_rows(self, words: list[bytes], vectors: Floats) -> None:
        """Append undecoded `words` and their contiguous float32 `vectors`, (len(words), dim)."""
        path, first_row_number = self._request.path, len(self.words) + 1
        validate_finite_rows(path, vectors, first_row_number)
        if words:
            longest = max(words, key=len)
            validate_word_length(path, first_row_number + words.index(longest), longest)
        self.words += map(decode_word, words, itertools.repeat(self._request.encoding))
        self._buffer += vectors.data

    def build_model(self) -> TableVectors:
        """Return a model of the rows up to the request's limit, without repeats of a word."""
        path, limit = self._request.path, self._request.limit
        words, vectors = self.words[:limit], self.vectors[:limit]
        if not words:
            raise SpellvecError(f"{path} holds no vectors. Check how it was written.")
        warn_if_undecoded(self._request, words)
        first_indices = dict(zip(reversed(words), range(len(words) - 1, -1, -1), strict=True))
        if duplicate_count := len(words) - len(first_indices):
            message = f"{path}: {duplicate_count:,} rows repeat a word; the first of each is kept."
            warnings.warn(message, stacklevel=2)
            indices = sorted(first_indices.values())
            words, vectors = [words[index] for index in indices], vectors[indices]
        return TableVectors(Vocabulary(words=words), vectors)


def validate_no_totals_row(path: Path, words: list[str], vectors: Floats) -> None:
    """Reject a last row that is a spreadsheet's column sums, which may include numeric headers."""
    if len(words) > 2 and re.fullmatch(r"(?i)(grand )?totals?:?", words[-1].strip()):
        excess = vectors[-1] - vectors[:-1].sum(0)
        if any(np.allclose(excess, header, atol=0.01) for header in (0, np.arange(len(excess)))):
            raise SpellvecError(f"{path} ends in a row of totals instead of a word. Delete it.")


def validate_has_words(model: WordVectors) -> None:
    """Reject the export of a model with an empty vocabulary, as one from a .floret file has."""
    if not model.words:
        raise SpellvecError(
            "This model lists no words, so the exported file would be empty. Save it in the "
            "spellvec format, or load the .bin that floret wrote beside it."
        )


def warn_if_unseen_words_lost(model: WordVectors) -> None:
    """Warn that an export of the known words drops an open vocabulary's other vectors."""
    if model.open_vocabulary:
        warnings.warn(
            f"This file holds the {len(model):,} known words only: the model's vectors for unseen "
            "and misspelled words are lost in it.",
            stacklevel=2,
        )


def encode_words(model: WordVectors, encoding: str = "utf-8") -> dict[bytes, int]:
    """Encode the model's words for a space-delimited format, and map each to its word ID.

    Whitespace and NUL become `_`, and a word that then collides with another is dropped. A warning
    reports both.
    """
    validate_has_words(model)
    words = list(map(encode_word_bytes, model.words, itertools.repeat(encoding)))
    escaped = {w: _SEPARATORS.sub(b"_", w) or b"_" for w in words if not w or _SEPARATORS.search(w)}
    existing_words = set(words) if escaped else set()
    word_ids: dict[bytes, int] = {}
    for word_id, word in enumerate(words):
        if escaped.get(word) not in existing_words:
            word_ids.setdefault(escaped.get(word, word), word_id)
    if escaped:
        warnings.warn(
            "This format cannot hold white space in a word, as in "
            f"{decode_word(next(iter(escaped)))!r}. {len(escaped):,} words get _ in its place; "
            f"{len(words) - len(word_ids):,} of those are left out, as that spelling is taken.",
            stacklevel=2,
        )
    return word_ids


def prepare_export_rows(model: WordVectors) -> tuple[int, Iterator[tuple[list[bytes], Floats]]]:
    """Return the row count of an export, and an iterator over (encoded words, vectors) batches."""
    encoded = encode_words(model)
    warn_if_unseen_words_lost(model)
    words, word_ids = list(encoded), list(encoded.values())
    batches = iter_slices(len(words), _WRITE_BATCH_SIZE)
    return len(words), ((words[batch], model.vectors[word_ids[batch]]) for batch in batches)
