"""CSV and TSV: delimiter detection and quote parsing."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from spellvec.errors import SpellvecError
from spellvec.io.streams import MAX_LINE_CHARACTERS, describe_path
from spellvec.tabular.header import HEADER_SAMPLE_SIZE, HeaderRule
from spellvec.tabular.table import SAMPLE_SIZE, Row, is_blank

DELIMITERS = "\t;,"
DELIMITER_HINT = re.compile(r'"?sep=(.)"?')
"""A first line such as `sep=;`, which Excel honors and some exporters write."""
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
# A writer that follows CSV's rules doubles each quotation mark inside a cell.
_LONE_QUOTE = re.compile(r'[^\t"]"[^\t"]')

_Lines = Iterator[tuple[int, str]]
"""Lines with their 1-based line numbers."""


def parse_delimited(
    path: Path, lines: Iterable[str], rule: HeaderRule, delimiters: str = DELIMITERS
) -> tuple[str, Iterator[Row]]:
    """Return the detected delimiter, and every row from the first non-blank line to the last.

    `delimiters` holds the candidates, and `path` names the source in error messages.
    """
    numbered = itertools.dropwhile(lambda line: not line[1].strip(" \t,;"), enumerate(lines, 1))
    head = list(itertools.islice(numbered, SAMPLE_SIZE))
    if not head:
        raise SpellvecError(f"{describe_path(path)} is empty. Expected at least one row.")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    if len(head) > 1 and (hint := DELIMITER_HINT.fullmatch(head[0][1])):
        delimiters, head = hint[1], head[1:]
    sample = [line for _, line in head]
    delimiter, _ = detect_delimiter(path, sample, rule, delimiters)
    table_lines = _drop_trailing_blank_lines(itertools.chain(head, numbered), delimiter)
    if delimiter == "\t":
        quotes_all = rule.is_optional or sample[0].startswith('"')
        return delimiter, iter(_TsvParser(path, table_lines, sample, quotes_all=quotes_all))
    # Spaces after a delimiter belong to the cell, unless the file pads its header or its quotes.
    padded_quote = re.compile(f'(^|{re.escape(delimiter)}) +"')
    is_padded = f"{delimiter} " in sample[0] or any(map(padded_quote.search, sample))
    return delimiter, _parse_quoted_rows(path, table_lines, delimiter, is_padded)


def detect_delimiter(
    path: Path, lines: Iterable[str], rule: HeaderRule, delimiters: str = DELIMITERS
) -> tuple[str, list[list[str]]]:
    """Return the delimiter, and the first non-blank rows that it gives.

    Candidates are ranked by the number of known column names in the header, and then by the number
    of rows that have the header's width.
    """
    lines = list(itertools.islice(filter(str.strip, lines), HEADER_SAMPLE_SIZE))
    candidates = []
    for delimiter in delimiters:
        rows = [cells for line in lines if not is_blank(cells := _split_line(line, delimiter))]
        header = rows[rule.find_header(rows)] if rows else []
        if rule.is_optional:
            match_count = sum(len(cells) >= rule.min_width for cells in rows)
        else:
            match_count = sum(len(cells) == len(header) > 1 for cells in rows)
        # A single column is parsed in the dialect that the file's name implies.
        is_default = not match_count and delimiter == ("," if ".csv" in path.name.lower() else "\t")
        candidates.append(((rule.score_row(header), match_count, is_default), delimiter, rows))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split one line leniently, for delimiter detection only."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def _drop_trailing_blank_lines(lines: _Lines, delimiter: str) -> _Lines:
    """Yield `lines` without the delimiter-only lines that spreadsheets leave below a table."""
    pending, blank_characters = [], " \t" + delimiter
    for numbered in lines:
        pending.append(numbered)
        if numbered[1].strip(blank_characters):
            yield from pending
            pending.clear()


def _create_reader(lines: _Lines, delimiter: str, is_padded: bool = True) -> Iterator[list[str]]:
    texts = (line + "\n" for _, line in lines)
    return csv.reader(texts, delimiter=delimiter, skipinitialspace=is_padded, strict=True)


def _record_lines(lines: _Lines, consumed: list[tuple[int, str]]) -> _Lines:
    """Yield `lines`, and append each to `consumed` as it is read."""
    for numbered in lines:
        consumed.append(numbered)
        yield numbered


def _parse_quoted_rows(path: Path, lines: _Lines, delimiter: str, is_padded: bool) -> Iterator[Row]:
    """Yield the rows of `lines` under strict CSV quoting, numbered by their first line."""
    consumed: list[tuple[int, str]] = []
    try:
        for cells in _create_reader(_record_lines(lines, consumed), delimiter, is_padded):
            yield consumed[0][0], cells or [""]
            consumed.clear()
    except csv.Error as error:
        raise SpellvecError(
            f"{describe_path(path)}, line {consumed[0][0]:,}: a quotation mark is misplaced "
            f"({error}). Correct it, and check that each row has all its cells."
        ) from None


class _TsvParser:
    """A parser for TSV files with or without CSV-style quoting.

    pandas and Excel quote by CSV's rules. GLUE's files never quote, and their sentences may open a
    quotation that they do not close. Each row is parsed so that it gets the table's width.
    """

    def __init__(self, path: Path, lines: _Lines, sample: list[str], *, quotes_all: bool) -> None:
        self._path = path
        self._lines = lines
        self._pushed_back: collections.deque[tuple[int, str]] = collections.deque()
        self._width = 0
        self._quotes_all = quotes_all
        self._never_quotes = any(map(_LONE_QUOTE.search, sample))
        self._doubles_quotes = any('""' in line for line in sample)

    def __iter__(self) -> Iterator[Row]:
        for number, line in self._iter_remaining_lines():
            cells = self._parse_quoted_row(number, line) if '"' in line else line.split("\t")
            self._width = self._width or len(cells)
            yield number, cells

    def _iter_remaining_lines(self) -> _Lines:
        """Yield the lines that were pushed back, and then the unread ones."""
        queue = self._pushed_back
        while numbered := queue.popleft() if queue else next(self._lines, None):
            yield numbered

    def _parse_quoted_row(self, number: int, line: str) -> list[str]:
        """Return the cells of the row that starts at `line`, which contains a quotation mark."""
        consumed: list[tuple[int, str]] = []
        lines = itertools.chain([(number, line)], self._iter_remaining_lines())
        try:
            cells = next(_create_reader(_record_lines(lines, consumed), "\t"))
        except csv.Error:
            cells = []
        encloses_separator = any("\t" in cell or "\n" in cell for cell in cells)
        if encloses_separator and self._is_one_row(cells, consumed):
            return cells
        self._pushed_back.extendleft(reversed(consumed[1:]))
        return list(map(self._unquote, line.split("\t")))

    def _is_one_row(self, cells: list[str], consumed: list[tuple[int, str]]) -> bool:
        """Return whether the quotes in the lines `consumed` are CSV quoting; raise if ambiguous."""
        if any(line.count("\t") + 1 != self._width for _, line in consumed if line.strip()):
            return True
        if len(cells) != self._width or self._never_quotes:
            return False
        if self._width == 1 or self._quotes_all or self._doubles_quotes:
            return True
        raise SpellvecError(
            f"{describe_path(self._path)}, lines {consumed[0][0]:,} to {consumed[-1][0]:,} could "
            "be a row each, or one row with a quoted cell. Save the table as CSV or JSON Lines."
        )

    def _unquote(self, cell: str) -> str:
        """Remove the quotes around `cell` only if a writer would have added them.

        Writers quote an empty cell and one with a quotation mark; Excel also one with a comma.
        """
        if not _QUOTED.fullmatch(cell.lstrip(" ")):
            return cell
        content = cell.lstrip(" ")[1:-1]
        is_quoting = not content or '"' in content or ("," in content and not self._never_quotes)
        return content.replace('""', '"') if is_quoting or self._quotes_all else cell
