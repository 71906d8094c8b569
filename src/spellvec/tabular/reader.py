"""Open a user's file as a table or as plain text. Every command reads its texts through here."""

import io
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.io.streams import (
    STANDARD_INPUT,
    create_decoder,
    decode_blocks,
    describe_path,
    is_terminal,
    read_blocks,
    split_lines,
)
from spellvec.tabular.delimited import DELIMITER_HINT, DELIMITERS, detect_delimiter, parse_delimited
from spellvec.tabular.encoding import detect_encoding
from spellvec.tabular.frames import to_table
from spellvec.tabular.header import HEADER_SAMPLE_SIZE, HeaderRule, is_totals_row, is_units_row
from spellvec.tabular.records import parse_json, read_parquet
from spellvec.tabular.table import PRIMARY_TEXT_COLUMNS, Row, Table, is_blank, normalize_name

_TABLE_NAME = re.compile(
    r"(?i)\.(csv|tsv|(?P<json>jsonl?|ndjson)|parquet|xls[xmb]?|ods)(\.(gz|bz2|xz|zst))?$"
)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]+"\s*:')
_PARQUET_MAGIC = b"PAR1\x15"
_WORKBOOK_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SNIFF_BYTES = 1 << 16
_SNIFF_LINES = 4 * HEADER_SAMPLE_SIZE


def read_table(source: Any, options: ReaderOptions, rule: HeaderRule | None = None) -> Table:
    """Read a file, a data frame, a dictionary of columns or a list of texts as a table.

    Plain lines and a list of texts give the one column `text`.
    """
    if not isinstance(source, str | os.PathLike):
        return to_table(source, "The data")
    file = InputFile(Path(source), options, rule)
    return file.read_table() if file.is_table() else Table.from_texts(file.name, file.read_lines())


def read_texts(path: Path, options: ReaderOptions) -> Iterator[str]:
    """Yield a text for each line or row, blank ones too, so that results stay aligned with it."""
    if not (file := InputFile(path, options)).is_table():
        return file.read_lines()
    table = file.read_table()
    return table.iter_texts(table.select_text_column(options.column))


class InputFile:
    """A file or a pipe whose start has been inspected. Its content can be read once."""

    def __init__(self, path: Path, options: ReaderOptions, rule: HeaderRule | None = None) -> None:
        self.path, self.name = path.expanduser(), describe_path(path)
        self._options, self._rule = options, rule or HeaderRule([options.column])
        blocks = read_blocks(self.path)
        self._head = next(blocks, b"")
        self._blocks = itertools.chain([self._head] if self._head else [], blocks)
        self.is_binary = self._head.startswith((_PARQUET_MAGIC, *_WORKBOOK_MAGIC))
        try:
            decoder = create_decoder(options.encoding, "replace")
            start = decoder.decode(self._head[:_SNIFF_BYTES], True)
        except UnicodeError:  # UTF-16 without its byte-order mark, which reading will report
            start = ""
        start = start.lstrip("\ufeff \r\n").replace("\r", "\n")
        lines = start.split("\n", _SNIFF_LINES)[:_SNIFF_LINES]
        self.first_lines = list(itertools.islice(filter(str.strip, lines), HEADER_SAMPLE_SIZE))
        """The first non-blank lines, decoded leniently."""
        self.is_json = bool(_JSON_START.match("\n".join(self.first_lines)))

    def is_table(self) -> bool:
        """Return whether the file is a table, by the options, its name and its first lines."""
        if self._options.lines:
            return False
        has_table_extension = _TABLE_NAME.search(self.path.name)
        if self._options.column or self.is_binary or self.is_json or has_table_extension:
            return True
        if is_terminal(self.path) or not self.first_lines:
            return False
        first_line = self.first_lines[0]
        if DELIMITER_HINT.fullmatch(first_line):
            return True
        # A pipe has no extension to distinguish a one-column table from a list.
        names = map(normalize_name, (*PRIMARY_TEXT_COLUMNS, *self._rule.defaults[:1]))
        is_name = normalize_name(first_line[:200]) in names
        if is_name and self.first_lines[1:] and not self._is_regular_file():
            raise SpellvecError(
                f"{self.name} starts with {first_line!r}, which could be a header or a text. Pass "
                f"`column='{first_line.strip()}'` for a table, or `lines=True` for plain lines."
            )
        if not self._rule.can_have_header(self.first_lines):
            return False
        delimiter, rows = detect_delimiter(self.path, self.first_lines, self._rule)
        spaced_count = sum(f"{delimiter} " in line for line in self.first_lines)
        has_prose_spacing = delimiter != "\t" and 2 * spaced_count > len(rows)
        return bool(rows) and self._rule.has_header(rows, has_prose_spacing=has_prose_spacing)

    def read_text(self, *, translate: bool = True) -> Iterator[str]:
        """Yield blocks of strictly decoded plain text. `translate` converts line endings to LF."""
        options = self._options
        if self._head.startswith(_WORKBOOK_MAGIC):
            return (self._get_only_cell(row) + "\n" for row in self._read_sheet("`sheet`"))
        if options.lines and _TABLE_NAME.search(self.path.name):
            return self._decode_table(translate=translate)
        return decode_blocks(
            self.path, self._blocks, options.encoding, options.skip_invalid, translate=translate
        )

    def read_lines(self) -> Iterator[str]:
        """Yield the lines of plain text, without their line ends."""
        return split_lines(self.path, self.read_text())

    def read_table(self, delimiters: str = DELIMITERS, sheet_option: str = "`sheet`") -> Table:
        """Read the file as a table.

        Where the rule's header is optional, a CSV, TSV or sheet gets no `columns`, and its rows,
        of any width, start with the one that may be the header.
        """
        if self._head.startswith(_PARQUET_MAGIC):
            is_plain = self._is_regular_file() and not self.path.suffix.endswith(("z", "2", "zst"))
            source = self.path if is_plain else io.BytesIO(b"".join(self._blocks))
            return read_parquet(self.name, source)
        if self.is_binary:
            rows = self._read_sheet(sheet_option)
            return self._split_header(Table(self.name, [], rows, "row", is_grid=True))
        lines = split_lines(self.path, self._decode_table())
        name_match = _TABLE_NAME.search(self.path.name)
        if self.first_lines and (self.is_json or (name_match and name_match["json"])):
            return parse_json(self.name, lines, is_array=self.first_lines[0].startswith("["))
        delimiter, rows = parse_delimited(self.path, lines, self._rule, delimiters)
        return self._split_header(Table(self.name, [], rows, delimiter=delimiter, is_grid=True))

    def _is_regular_file(self) -> bool:
        return self.path != STANDARD_INPUT and self.path.is_file()

    def _decode_table(self, *, translate: bool = True) -> Iterator[str]:
        """Yield decoded blocks. The encoding is detected from the first non-ASCII block."""
        sample = self._head
        if sample.isascii() and self._is_regular_file():  # A pipe cannot be read twice.
            sample = next(itertools.filterfalse(bytes.isascii, read_blocks(self.path)), b"")
        encoding = detect_encoding(self.name, sample, self._options)
        return decode_blocks(
            self.path, self._blocks, encoding, self._options.skip_invalid, translate=translate
        )

    def _read_sheet(self, option: str) -> Iterator[Row]:
        from spellvec.tabular.workbook import read_sheet

        content = b"".join(self._blocks)
        return read_sheet(self.name, content, self._options.sheet, self._rule, option)

    def _get_only_cell(self, row: Row) -> str:
        """Return the first cell of a sheet's `row` as one line; raise if it has other cells."""
        row_number, (cell, *others) = row
        if not is_blank(others):
            raise SpellvecError(
                f"{self.name}, row {row_number:,} has several cells. Drop `lines=True`."
            )
        return str(cell).replace("\n", " ")

    def _split_header(self, table: Table) -> Table:
        """Skip the title rows, and move the header into `table.columns`."""
        head: list[Row] = []
        sample: list[Row] = []
        while len(sample) < HEADER_SAMPLE_SIZE and (row := next(table.rows, None)):
            head.append(row)
            sample += [] if is_blank(row[1]) else [row]
        if not sample:
            raise SpellvecError(f"{self.name} is empty. Expected at least one row.")
        title_count = self._rule.find_header([cells for _, cells in sample])
        header_number, header = sample[title_count]
        if title_count:
            warnings.warn(
                f"{table.locate_row(header_number)} is taken for the table's first row. The rows "
                "above it are skipped as titles.",
                stacklevel=2,
            )
        rows = itertools.chain(head[head.index(sample[title_count]) :], table.rows)
        if self._rule.is_optional:
            table.rows = rows
        else:
            table.columns = [str(name).strip() for name in header]
            table.rows = _validate_widths(table, itertools.islice(rows, 1, None))
            if (data := sample[title_count + 1 :]) and is_units_row([cells for _, cells in data]):
                _warn_of_summary_row(table, data[0][0], "units")
        return table


def _validate_widths(table: Table, rows: Iterator[Row]) -> Iterator[Row]:
    """Yield `rows` at the header's width, and raise for a non-blank row of another width."""
    width = len(table.columns)
    cells: list[Any] = []
    for row_number, cells in rows:
        if len(cells) == width:
            yield row_number, cells
        elif is_blank(cells):
            if len(cells) > 1:  # A blank line without a delimiter is not a row.
                yield row_number, [""] * width
        elif len(cells) > width and is_blank(cells[width:]):
            yield row_number, cells[:width]
        else:
            raise SpellvecError(
                f"{table.locate_row(row_number)} has {len(cells)} cells, and the header has "
                f"{width}. Correct it; a cell that holds {table.delimiter!r} needs quotes."
            )
    if is_totals_row(cells):
        _warn_of_summary_row(table, row_number, "totals")


def _warn_of_summary_row(table: Table, row_number: int, kind: str) -> None:
    """Warn of a row of `kind`, units or totals. It is kept, so that results stay aligned."""
    warnings.warn(
        f"{table.locate_row(row_number)} looks like a row of {kind}, and is read as data. Remove "
        "it if it is not data.",
        stacklevel=2,
    )
