"""Write a table as CSV, TSV, JSON Lines or an Excel workbook. No text becomes a formula."""

import contextlib
import csv
import decimal
import io
import itertools
import json
import math
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spellvec.errors import SpellvecError
from spellvec.io.atomic_write import (
    lock_output,
    open_output_file,
    stage_output,
    validate_output_file,
)

type TableRows = Iterable[Sequence[Any]]

_FILE_NAME = re.compile(r"(?is).*\.(?:(csv|tsv|jsonl)(?:\.(?:gz|bz2|xz|zst))?|(xlsx))")
_NUMBER_TYPES = int, float, decimal.Decimal, np.integer, np.floating
_CONTAINER_TYPES = list, tuple, dict, np.ndarray
_WORKBOOK_SIGNIFICANT_DIGITS = 15
_encode_json = json.JSONEncoder(ensure_ascii=False).encode

_FORMULA_PREFIX = r"[=+\-@＝＋－＠]"
_FORMULA_CANDIDATE = re.compile(rf"{_FORMULA_PREFIX}(?<!\w.)")  # a fast test that most texts fail
_PADDING = r"(?:[^\S\t\r\n]|[\x00-\x08\x0e-\x1f\ufeff])"
# A spreadsheet splits fields at the delimiter of its locale, and ignores quotes that start
# elsewhere. So a field can start after any delimiter or line break inside a cell.
_FORMULA_START = re.compile(rf'(?:^|(?<=[,;\t\r\n]))(?:{_PADDING}|")*+(?={_FORMULA_PREFIX})')
_CSV_FORMULA_START = re.compile(
    rf'(?:^{_PADDING}*+|(?<=[;\t\r\n])(?:{_PADDING}|")*+)(?={_FORMULA_PREFIX})'
)
_SIGNED_LITERAL = re.compile(
    r"""[+\-＋－] (?:
        [^\w";]{0,80}+ (?:;|\Z)                     # punctuation without an operand: --, +/-
      | [ ]?[$¢-¥₠-⃀]?[ ]?\(?                       # a number: -5, -$5, +(44)
        (?=[.,]?\d) \d*+ (?:[.,]\d+)*+ \.?+ (?:[eE][+-]?\d+)?+ \)?+ [\s%％"\x00-\x1f]*+
        (?![-+*/^&=<>:!~－＋＊／＾＆＝＜＞：！])    # that no operator follows: -5% off, +44 20
    )""",
    re.VERBOSE,
)
_CALL_SYNTAX = re.compile(r"[^\W\d]\d*[(（]|\|[^|]*!")
"""A function call or a DDE reference."""


def escape_formula(text: str, *, in_csv: bool = False) -> str:
    """Insert an apostrophe wherever a spreadsheet of any locale could start a formula in `text`.

    Args:
        text: the content of one cell.
        in_csv: whether the cell is written to a comma-delimited file with standard quoting,
            where its commas and a leading quote cannot start a field.
    """
    if not _FORMULA_CANDIDATE.search(text):
        return text
    has_call = _CALL_SYNTAX.search(text) is not None

    def escape_match(match: re.Match[str]) -> str:
        is_literal = not has_call and _SIGNED_LITERAL.match(text, match.end())
        return match[0] if is_literal else f"'{match[0]}"

    return (_CSV_FORMULA_START if in_csv else _FORMULA_START).sub(escape_match, text)


def has_table_extension(output: Path) -> bool:
    """Return whether the name of `output` selects a table format."""
    return _FILE_NAME.fullmatch(output.name) is not None


def validate_output_path(output: Path, *, overwrite: bool) -> None:
    """Raise unless `output` names a table format and can be written."""
    _get_table_format(output)
    validate_output_file(output, overwrite=overwrite)


def validate_output_is_not_input(output: Path | None, inputs: Iterable[Path | str | None]) -> None:
    """Raise if writing `output` would replace one of `inputs`, under any name or link.

    An input may be a file, a directory that holds `output`, or `-` for standard input. `None`
    and names that are not paths are skipped.
    """
    if output is None or not output.exists():
        return
    output_stats = [path.stat() for path in (output, *output.resolve().parents)]
    for source in filter(None, inputs):
        is_stdin = str(source) == "-"
        try:
            source_stat = os.stat(sys.stdin.fileno() if is_stdin else source)
        except OSError:  # the reader reports it
            continue
        if any(os.path.samestat(source_stat, output_stat) for output_stat in output_stats):
            name = "the file on standard input" if is_stdin else f"the input {source}"
            raise SpellvecError(f"Writing {output} would overwrite {name}. Choose another output.")


def write_table(output: Path, columns: Sequence[str], rows: TableRows, *, overwrite: bool) -> None:
    """Write `rows` atomically, in the format that the extension of `output` names."""
    if (table_format := _get_table_format(output)) == "xlsx":
        validate_output_file(output, overwrite=overwrite)
        with lock_output(output), stage_output(output) as staging_path:
            _write_workbook(staging_path, itertools.chain([columns], rows))
    else:
        with open_output_file(output, overwrite=overwrite) as file:
            lines = format_lines(table_format, columns, rows)
            file.writelines(line.encode("utf-8", "backslashreplace") for line in lines)


def format_lines(table_format: str, columns: Sequence[str], rows: TableRows) -> Iterator[str]:
    """Yield the lines of a table, with their line ends. `table_format` is csv, tsv or jsonl."""
    if table_format == "jsonl":
        keys = list(map(_encode_json, columns))
        return (_format_json_object(keys, row) + "\n" for row in rows)
    return _format_delimited_lines(itertools.chain([columns], rows), in_csv=table_format == "csv")


def _format_delimited_lines(rows: TableRows, *, in_csv: bool) -> Iterator[str]:
    """Yield `rows` as CSV lines if `in_csv`, or else as TSV lines, with formulas escaped."""
    buffer = io.StringIO()
    minimal_writer, quoting_writer = (
        csv.writer(buffer, delimiter="," if in_csv else "\t", quoting=quoting)
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )

    def format_line(writer: Any, cells: list[str]) -> str:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow(cells)
        # The writer quotes only the characters of its own line terminator, so that stays CRLF.
        return buffer.getvalue().removesuffix("\r\n") + "\n"

    formula_start = _CSV_FORMULA_START if in_csv else _FORMULA_START
    for row in rows:
        cells = [cell if type(cell) is str else _format_text(cell) for cell in row]
        line = format_line(minimal_writer, cells)
        if not _FORMULA_CANDIDATE.search(line):
            yield line
            continue
        cells = [
            text if isinstance(cell, _NUMBER_TYPES) else escape_formula(text, in_csv=in_csv)
            for cell, text in zip(row, cells, strict=True)
        ]
        line = format_line(minimal_writer, cells)
        # Where the comma is the decimal mark, the cells `-1` and `5+F()` read as one formula.
        # Quotes between them make that a syntax error, and change no data.
        if ("(" in line or "|" in line or "（" in line) and formula_start.search(line):
            line = format_line(quoting_writer, cells)
        yield line


def _get_table_format(output: Path) -> str:
    if not (match := _FILE_NAME.fullmatch(output.name)):
        raise SpellvecError(
            f"Cannot infer a format from the name {output}. End it in .csv, .tsv, .jsonl or .xlsx."
        )
    return (match[1] or match[2]).lower()


def _is_missing(cell: Any) -> bool:
    return cell is None or cell != cell


def _format_json_object(encoded_keys: Iterable[str], values: Iterable[Any]) -> str:
    items = zip(encoded_keys, map(_format_json, values), strict=True)
    return f"{{{', '.join(map(': '.join, items))}}}"


def _format_json(value: Any) -> str:
    """Encode `value` with all its digits. JSON has no NaN (`null`) and no infinity (a string)."""
    if isinstance(value, str):
        return _encode_json(value)
    if isinstance(value, dict):
        return _format_json_object((_encode_json(str(key)) for key in value), value.values())
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_format_json, value))}]"
    if _is_missing(value):
        return "null"
    if isinstance(value, bool | np.bool):
        return "true" if value else "false"
    if not isinstance(value, _NUMBER_TYPES):
        return _encode_json(str(value))
    if abs(value) == math.inf:
        return '"Infinity"' if value > 0 else '"-Infinity"'
    return str(value)


def _format_text(cell: Any) -> str:
    """Convert `cell` to a string: JSON for a container, and "" for a missing value."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, _CONTAINER_TYPES):
        return _format_json(cell)
    return "" if _is_missing(cell) else str(cell)


def _is_workbook_number(cell: Any) -> bool:
    """Return whether `cell` is a number of which a spreadsheet keeps every digit."""
    if isinstance(cell, bool) or not isinstance(cell, _NUMBER_TYPES) or _is_missing(cell):
        return False
    text = str(cell)
    if len(text) <= _WORKBOOK_SIGNIFICANT_DIGITS and text[-1].isdigit() and "e" not in text.lower():
        return True
    exact = decimal.Decimal(text)
    rounded = decimal.Decimal(f"{float(exact):.{_WORKBOOK_SIGNIFICANT_DIGITS}g}")
    return abs(exact) < 10**_WORKBOOK_SIGNIFICANT_DIGITS and exact == rounded


def _write_workbook(path: Path, rows: TableRows) -> None:
    """Write `rows` as an .xlsx file. Strings such as `007` and `1-2` keep the string type."""
    import xlsxwriter

    # Buffered, since XlsxWriter leaves its ZipFile open when a write to the disk fails.
    archive = io.BytesIO()
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    workbook = xlsxwriter.Workbook(archive, options)
    sheet = workbook.add_worksheet()
    try:
        sheet.freeze_panes(1, 0)
        for row_index, row in enumerate(rows):
            _write_workbook_row(sheet, row_index, row)
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        os_error = error.args[0]
        traceback.clear_frames(os_error.__traceback__)  # closes the ZipFile before its buffer
        raise os_error from None
    finally:
        for file in (sheet.row_data_fh, sheet.fh):
            with contextlib.suppress(OSError):  # a failed write fails again when it is flushed
                file.close()
    path.write_bytes(archive.getbuffer())


def _write_workbook_row(sheet: Any, row_index: int, row: Sequence[Any]) -> None:
    for column_index, cell in enumerate(row):
        if type(cell) is not str and _is_workbook_number(cell):
            error_code = sheet.write_number(row_index, column_index, float(str(cell)))
        elif isinstance(cell, (bool, np.bool)):
            error_code = sheet.write_boolean(row_index, column_index, bool(cell))
        else:
            text = _format_text(cell).encode("utf-8", "backslashreplace").decode()
            error_code = text and sheet.write_string(row_index, column_index, text)
        if error_code:
            raise SpellvecError(
                f"Row {row_index + 1:,} does not fit a workbook, which holds 1,048,576 rows, "
                "16,384 columns and 32,767 characters a cell. Write .csv or .jsonl."
            )
