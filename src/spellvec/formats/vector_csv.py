"""Reader for vectors exported by pandas, R and spreadsheets, with headers, quotes or commas.

The delimiter and header rules of `spellvec.tabular` do not apply here. A vector file may be
space-delimited, its header may be numeric (pandas' 0, 1, 2), and its first row may be data, so
both are inferred from which cells are numbers.
"""

import csv
import itertools
import re
import statistics
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spellvec.errors import SpellvecError
from spellvec.formats import vector_rows
from spellvec.formats.load_request import LoadRequest
from spellvec.formats.vector_rows import is_number, make_row_error
from spellvec.models.word_vectors import WordVectors
from spellvec.tabular.numerals import infer_decimal_mark, parse_number
from spellvec.text.subword_ngrams import encode_word_bytes

_DELIMITERS = "\t; ,"
_WORD_COLUMN_NAMES = {"word", "words", "token", "tokens", "term", "terms", "key", "vocab"}
_INDEX_COLUMN_NAMES = {"", "index", "unnamed: 0"}
_NUMBERED_NAME = re.compile(r"(\D*)(\d+)")
_SWAP_DECIMAL_MARKS = str.maketrans(",.", ".,")
_MIN_HEADER_SEQUENCE_LENGTH = 8
"""A first row with this many consecutive integers, 0, 1, 2 and so on, is never a vector."""
_PARSE_BATCH_SIZE = 2048


class CsvLayout(NamedTuple):
    """The dialect of a CSV vector file, and the role of its columns."""

    delimiter: str
    header: list[str] | None
    """The lowercased column names, or None if the first row is data."""
    width: int
    """The number of cells in a row, without trailing empty cells."""
    word_column: int
    vector_columns: list[int]
    """The column of each dimension."""
    has_decimal_comma: bool


def detect_layout(request: LoadRequest, head: list[bytes], plain_dim: int) -> CsvLayout | None:
    """Infer the layout from the first lines, `head`.

    Return None if the lines are better parsed as GloVe text: a word and `plain_dim` numbers.
    """
    lines = [request.decode(line) for line in head]
    samples = {delimiter: _parse_sample(lines, delimiter) for delimiter in _DELIMITERS}
    dims = {delimiter: _estimate_dim(rows) for delimiter, rows in samples.items()}
    delimiter = max(dims, key=dims.__getitem__)
    rows, dim = samples[delimiter], dims[delimiter]
    if not dim or dim < plain_dim:
        return None
    width = statistics.mode(map(len, rows[1:] or rows))
    body = [row for row in rows[1:] or rows if len(row) == width]
    columns = list(zip(*body, strict=True))
    numeric_ids = [i for i in range(width) if 2 * sum(map(_is_numeric, columns[i])) >= len(body)]
    header = (
        _parse_header(request.path, rows[0], body, numeric_ids, delimiter) if rows[1:] else None
    )
    cells = [cell for i in numeric_ids for cell in columns[i] if _is_numeric(cell)]
    decimal_mark = infer_decimal_mark(parse_number(cell) for cell in cells if "," in cell)
    has_decimal_comma = decimal_mark == "," and "." not in "".join(cells)
    if header is None:
        # Without a header, a quotation mark is an ordinary word, unless every word is quoted.
        is_quoted = all(re.match(r'"[^\n]+"[ \t]', line) for line in lines) and len(lines) > 1
        if delimiter in " \t" and not is_quoted and not has_decimal_comma:
            return None
        if dim == plain_dim and delimiter in ",;":
            return None
    word_column, vector_columns = _assign_columns(request.path, header, columns, numeric_ids)
    return CsvLayout(delimiter, header, width, word_column, vector_columns, has_decimal_comma)


def read(request: LoadRequest, lines: Iterable[bytes], layout: CsvLayout) -> WordVectors:
    """Parse all `lines` of the file, including any header, into a `TableVectors`."""
    collector = vector_rows.VectorCollector(request, len(layout.vector_columns))
    rows = _iter_vector_rows(request, lines, layout)
    for batch in itertools.batched(rows, _PARSE_BATCH_SIZE, strict=False):
        words, vectors = zip(*batch, strict=True)
        with np.errstate(over="ignore"):
            collector.add_rows(list(words), np.array(vectors, np.float32))
    vector_rows.validate_no_totals_row(request.path, collector.words, collector.vectors)
    if not layout.header or layout.header[layout.word_column] not in _WORD_COLUMN_NAMES:
        vector_rows.validate_word_column(request.path, collector.words)
    # Spaces around words are stripped, unless they distinguish two words, as among subwords.
    stripped_words = [word.strip(" ") or word for word in collector.words]
    if len(set(stripped_words)) == len(set(collector.words)):
        collector.words = stripped_words
    return collector.build_model()


def _iter_vector_rows(
    request: LoadRequest, lines: Iterable[bytes], layout: CsvLayout
) -> Iterator[tuple[bytes, list[float]]]:
    """Yield the encoded word and the vector of each data row, up to the request's limit."""
    path, row_number = request.path, 0
    rows = _iter_cells(map(request.decode, lines), layout.delimiter)
    try:
        if layout.header is not None:
            next(rows)
        for row_number, row in enumerate(itertools.islice(rows, request.limit), 1):
            if len(row) != layout.width:
                problem = f"it has {len(row)} cells, not {layout.width}"
                raise make_row_error(path, row_number, problem)
            if not (word := encode_word_bytes(row[layout.word_column], request.encoding)):
                raise make_row_error(path, row_number, "it has no word")
            numbers = cells = [row[index] for index in layout.vector_columns]
            if b"\n" in word:  # an unbalanced quotation mark can merge rows
                vector_rows.validate_single_row(path, row_number, word, len(cells))
            if layout.has_decimal_comma:
                numbers = [cell.translate(_SWAP_DECIMAL_MARKS) for cell in cells]
            try:
                yield word, list(map(float, numbers))
            except ValueError:
                cell = cells[list(map(is_number, numbers)).index(False)]
                raise make_row_error(path, row_number, f"{cell!r:.40} is not a number") from None
    except csv.Error as error:
        problem = f"its quotation marks are unbalanced ({error})"
        raise make_row_error(path, row_number + 1, problem) from None


def _iter_cells(
    lines: Iterable[str], delimiter: str, *, strict: bool = True
) -> Iterator[list[str]]:
    """Yield the cells of each non-empty row, without trailing empty cells."""
    # R's write.table escapes a quotation mark with a backslash, whereas other writers double it.
    r_quote = re.compile(rf'\\"(?!{delimiter}|[\r\n]|$|"(?!{delimiter}))')
    if delimiter in " \t":
        lines = (r_quote.sub('""', line) if '\\"' in line else line for line in lines)
    for row in csv.reader(lines, delimiter=delimiter, strict=strict):
        while row and not row[-1].strip():
            row.pop()
        if row:
            yield row


def _parse_sample(lines: list[str], delimiter: str) -> list[list[str]]:
    """Parse `lines` leniently. Return no rows if they are not CSV with this `delimiter`."""
    try:
        return list(_iter_cells(lines, delimiter, strict=False))
    except csv.Error:
        return []


def _is_numeric(cell: str) -> bool:
    """Return whether `cell` is a float, with a decimal point or a decimal comma."""
    return is_number(cell.replace(",", ".")) and not cell.endswith(",")


def _estimate_dim(rows: list[list[str]]) -> int:
    """Return the most common count of numeric cells in a row, reserving one cell for the word."""
    counts = [min(sum(map(_is_numeric, row)), len(row) - 1) for row in rows[1:] or rows]
    return statistics.mode(counts or [0])


def _parse_header(
    path: Path, first_row: list[str], body: list[list[str]], numeric_ids: list[int], delimiter: str
) -> list[str] | None:
    """Return the lowercased column names if `first_row` is a header, or else None.

    `body` is a sample of the later rows, and `numeric_ids` index its mostly numeric columns.
    """
    names, width = [cell.strip(" ").lower() for cell in first_row], len(body[0])
    if len(names) == width - 1 and not any(map(_is_numeric, names)):
        names.insert(0, "")  # R's write.table omits the name of the column of row names
    if len(names) != width or len(set(names) - {""}) < width - 1:
        return None
    if not any(_is_numeric(names[i]) for i in numeric_ids):
        return names
    has_fractions = any(not row[i].lstrip("-").isdigit() for row in body for i in numeric_ids)
    if not _is_numbered_header(path, names, delimiter, has_fractions):
        return None
    return [str(index) if _is_numeric(name) else name for index, name in enumerate(names)]


def _is_numbered_header(path: Path, names: list[str], delimiter: str, has_fractions: bool) -> bool:
    """Return whether a numeric first row, `names`, is pandas' column numbers and not a vector.

    `has_fractions` is whether the later rows contain non-integers. Without any, an ambiguous
    first row raises `SpellvecError`.
    """
    numbers = list(filter(_is_numeric, names))
    labels = set(names) - set(numbers)
    is_from_0, is_from_1 = (numbers == list(map(str, range(n, n + len(numbers)))) for n in (0, 1))
    has_known_name = bool(labels & (_WORD_COLUMN_NAMES | _INDEX_COLUMN_NAMES))
    if has_known_name and delimiter != " ":  # a spreadsheet formats the header like the data: 0.00
        is_from_0 = [float(cell.replace(",", ".")) for cell in numbers] == list(range(len(numbers)))
    if (is_from_0 or is_from_1) and (names[0] == "" or len(numbers) >= _MIN_HEADER_SEQUENCE_LENGTH):
        return True
    if is_from_1:
        return has_known_name and has_fractions and delimiter != " "
    if not is_from_0 or has_known_name:
        return is_from_0
    if len(numbers) < 3 or (labels and delimiter == " "):
        return False
    if not has_fractions:
        raise SpellvecError(
            f"{path} starts with 0, 1, 2, which may be column names or a vector. For names, call "
            "the first column word; for a vector, write 0.0."
        )
    return True


def _assign_columns(
    path: Path, header: list[str] | None, columns: list[tuple[str, ...]], numeric_ids: list[int]
) -> tuple[int, list[int]]:
    """Return the index of the word column, and the column index of each vector dimension.

    `columns` is a sample of each column's cells, and `numeric_ids` index the mostly numeric ones.
    """
    all_ids = range(len(columns))
    names = header or list(map(str, all_ids))
    index_ids = list(itertools.takewhile(lambda i: names[i] in _INDEX_COLUMN_NAMES, all_ids))
    named_ids = [i for i in all_ids if names[i] in _WORD_COLUMN_NAMES]
    if len(text_ids := named_ids or [i for i in all_ids if i not in numeric_ids]) > 1:
        raise SpellvecError(
            f"{path} has text in columns {text_ids[0] + 1} and {text_ids[1] + 1}; expected one "
            "word column. Correct the numbers, or add a header that names that column word."
        )
    value_ids = [i for i in all_ids if i not in text_ids + index_ids]
    # If most columns form a series such as d0, d1, d2, the others (a count, an ID) are metadata.
    series = {i: match for i in value_ids if (match := _NUMBERED_NAME.fullmatch(names[i]))}
    if header and len({m[1] for m in series.values()}) == 1 and 2 * len(series) > len(value_ids):
        vector_ids = sorted(series, key=lambda i: int(series[i][2]))
    else:
        vector_ids = [i for i in value_ids if any(map(_is_numeric, columns[i])) and (text_ids or i)]
    other_ids = [i for i in all_ids if i not in vector_ids]
    if not other_ids or not vector_ids:
        raise vector_rows.make_no_words_error(path)
    word_column = (text_ids or [i for i in other_ids if i not in index_ids] or index_ids)[0]
    if unused := [names[i] for i in other_ids if i != word_column and i not in index_ids]:
        warnings.warn(f"{path}: the column {unused[0]!r} is not part of the vectors.", stacklevel=2)
    return word_column, vector_ids
