"""Excel and OpenDocument workbooks: sheet selection and cell conversion."""

import datetime
import decimal
import io
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import python_calamine as calamine

from spellvec.errors import SpellvecError
from spellvec.tabular.header import HEADER_SAMPLE_SIZE, HeaderRule
from spellvec.tabular.table import Row, is_blank, normalize_name


def read_sheet(
    name: str, content: bytes, sheet_name: str | None, rule: HeaderRule, option: str
) -> Iterator[Row]:
    """Return the rows of the sheet `sheet_name`, or else of the only sheet that holds a table.

    `content` is the workbook file. Messages cite its `name`, and the `option` that selects a sheet.
    """
    try:
        with calamine.load_workbook(io.BytesIO(content)) as workbook:
            if sheet_name is not None:
                names = [_find_sheet(name, workbook.sheet_names, sheet_name, option)]
            else:
                names = [
                    sheet.name
                    for sheet in workbook.sheets_metadata
                    if sheet.visible == calamine.SheetVisibleEnum.Visible
                    and sheet.typ == calamine.SheetTypeEnum.WorkSheet
                ]
            sheets = [workbook.get_sheet_by_name(n, load_merged_cells=False) for n in names]
    except calamine.CalamineError as error:
        raise SpellvecError(
            f"{name} is not a readable workbook ({error}). Save it as .xlsx without a password "
            "or, if it is an archive, unpack it."
        ) from None
    sheets = [sheet for sheet in sheets if sheet.height and next(_iter_rows(sheet), None)]
    if not sheets:
        raise SpellvecError(f"{name} is empty. Expected a sheet with at least one row.")
    return _iter_rows(sheets[0] if len(sheets) == 1 else _select_sheet(name, sheets, rule, option))


def _find_sheet(name: str, sheet_names: list[str], sheet_name: str, option: str) -> str:
    """Resolve `sheet_name`, a case-insensitive name or a 1-based number, in `sheet_names`."""
    aliases = {str(number): sheet for number, sheet in enumerate(sheet_names, 1)}
    aliases |= {normalize_name(sheet): sheet for sheet in sheet_names}
    if (match := aliases.get(normalize_name(sheet_name))) is None:
        raise SpellvecError(
            f"{name} has no sheet {sheet_name!r}. Its sheets are "
            f"{', '.join(map(repr, sheet_names))}. Choose one with {option}."
        )
    return match


def _select_sheet(name: str, sheets: list[Any], rule: HeaderRule, option: str) -> Any:
    """Select the only sheet with a requested column, or else the only one that is not notes."""
    with_requested, with_table = [], []
    for sheet in sheets:
        filled_rows = (cells for _, cells in _iter_rows(sheet) if not is_blank(cells))
        sample = list(itertools.islice(filled_rows, HEADER_SAMPLE_SIZE))
        requested_count, known_count = rule.score_row(sample[rule.find_header(sample)])
        with_requested += [sheet] * bool(requested_count)
        is_notes = sheet.width == 1 and not known_count and len(sample) < HEADER_SAMPLE_SIZE
        with_table += [sheet] * (not is_notes)
    if len(candidates := with_requested or with_table) != 1:
        raise SpellvecError(
            f"{name} has the sheets {', '.join(repr(sheet.name) for sheet in sheets)}. Choose one "
            f"with {option}."
        )
    warnings.warn(
        f"{name}: reading the sheet {candidates[0].name!r}. Choose another with {option}.",
        stacklevel=2,
    )
    return candidates[0]


def _iter_rows(sheet: Any) -> Iterator[Row]:
    """Yield the rows from the first filled one to the last.

    A blank row is yielded like a blank CSV line, which counts as a row only in a one-column table.
    """
    pending: list[Row] = []
    has_rows = False
    for row_number, values in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        cells = [v if type(v) is str else _convert_cell(v) for v in values[-sheet.width :]]
        if is_blank(cells):
            pending += [(row_number, [""])] * has_rows
            continue
        yield from pending
        yield row_number, cells
        pending, has_rows = [], True


def _convert_cell(value: Any) -> Any:
    """Convert a value to the form that a spreadsheet shows in its general format."""
    match value:
        case bool():
            return str(value).upper()
        case float():
            return int(value) if value.is_integer() else decimal.Decimal(f"{value:.15g}")
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
        case calamine.CellError():
            return value.value
    return value if isinstance(value, int) else str(value)
