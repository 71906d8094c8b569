"""Header detection: which row names the columns, and whether a file has such a row."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any

from spellvec.tabular.numerals import parse_number
from spellvec.tabular.table import TEXT_COLUMNS, is_blank, normalize_name

HEADER_SAMPLE_SIZE = 40
"""The number of non-blank rows searched for the header and for the data that confirms it."""
MAX_TITLE_ROWS = 20
_MAX_TEXT_TITLE_ROWS = 5
"""The stricter limit for a file that could also be prose containing a small table."""
_KNOWN_NAMES = frozenset(
    (*TEXT_COLUMNS, "id", "idx", "index", "sku", "label", "labels", "category", "score")
)
_COMMENT = re.compile(r"(#|//) ")
_MAX_NAME_WORDS = 5
_SHORT_CELL = rf" *+(?:[^\t;, ]++ *+){{0,{_MAX_NAME_WORDS}}}+"
_SHORT_CELLS = re.compile(rf"{_SHORT_CELL}(?:[\t;,]{_SHORT_CELL})++")
_NUMBER_CELL = re.compile(r'(?:^|[\t;,])[ "]*[-+]?[\d.]+[ "]*(?:[\t;,]|$)')
_CELL_END = re.compile(r'[\t;,"]')
TOTAL_LABEL = re.compile(r"(?i)((grand )?total|sum|mean|average):?")
_DIGIT = re.compile(r"\d")

SampleRows = Sequence[Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class HeaderRule:
    """The column names that a caller expects, and the header detection that uses them."""

    requested: Sequence[str | None] = ()
    """The columns that the user has named."""
    defaults: Sequence[str] = ()
    """The columns that the caller selects by default."""
    min_width: int = 0
    """For a file whose header is optional, the number of columns that it must have."""

    @property
    def is_optional(self) -> bool:
        return self.min_width > 0

    def score_row(self, cells: Sequence[Any]) -> tuple[int, int]:
        """Return the counts of requested and of all recognized column names in `cells`."""
        if self.is_optional:  # A data row of a word list may contain any name.
            return 0, 0
        names = {normalize_name(cell) for cell in cells if len(str(cell)) < 200}
        requested = names.intersection(normalize_name(name) for name in self.requested if name)
        known = names & _KNOWN_NAMES | names.intersection(map(normalize_name, self.defaults))
        return len(requested), len(requested | known)

    def find_header(self, rows: SampleRows) -> int:
        """Return the index of the header among non-blank `rows`. Those above it are titles."""
        header_index = 0
        for index in range(1, min(len(rows), MAX_TITLE_ROWS + 1)):
            if self._is_title(rows[header_index], rows[header_index + 1 : index], rows[index:]):
                header_index = index
        return header_index

    def _is_title(self, row: Sequence[Any], between: SampleRows, below: SampleRows) -> bool:
        """Return whether `row` is a title above the header `below[0]`, and not itself the header.

        `between` holds the rows between the two.
        """
        candidate = below[0]
        width, candidate_width = _get_width(row), _get_width(candidate)
        if _COMMENT.match(str(row[0])) and width == 1:
            return not between
        if self.is_optional:
            return width == 1 and self.min_width <= candidate_width and not between
        score, candidate_score = self.score_row(row), self.score_row(candidate)
        if candidate_score < score:
            return False
        has_numbers = any(map(is_number, candidate))
        if max(map(_get_width, [row, *between])) < candidate_width:
            if candidate_score > score:
                return not has_numbers or width == 1 or candidate_score[1] > 1
            # A single known name is a one-column header, even if the texts contain commas.
            is_lone_name = len(row) == 1 and score[1]
            return not (has_numbers or is_lone_name) and (width == 1 or score[1] > 0)
        # Rows as wide as the table are titles only above a row that is clearly a header.
        if has_numbers or candidate_score == (0, 0):
            return False
        if not all(_count_filled(cells) <= 2 or "" in cells for cells in [row, *between]):
            return False
        if score[1] and (score[1] == width > 1 or "".join(map(str, row)).islower()):
            return False  # `Title,Spring stock` may be a title, but `name,size` is not
        if candidate_score == score:
            return score[1] < _count_filled(row) and _has_type_contrast(below) and not between
        is_lone_title = score == (0, 0) and not between and _count_filled(row) == 1
        is_clear = candidate_score[0] > 0 or candidate_score[1] > 1 or _has_type_contrast(below)
        return is_lone_title or is_clear

    def can_have_header(self, lines: Sequence[str]) -> bool:
        """Return False if `lines` are clearly prose. This is fast, for corpora of many files."""
        return any(
            _SHORT_CELLS.fullmatch(line)
            and (_NUMBER_CELL.search(next_line) or self.score_row(_CELL_END.split(line))[1])
            for line, next_line in itertools.pairwise([*lines, ""][: _MAX_TEXT_TITLE_ROWS + 2])
        )

    def has_header(self, rows: SampleRows, *, has_prose_spacing: bool) -> bool:
        """Return whether `rows`, from a file without a table extension, form a table.

        They do if most rows have the width of a header that has a known name, or that has a word
        above a column of numbers. `has_prose_spacing` is whether a space follows the delimiter,
        as it does in prose. Such a header needs two of those signals.
        """
        title_count = self.find_header(rows)
        header, *data = rows = rows[title_count:]
        match_count = sum(len(cells) == len(header) for cells in data)
        if _count_filled(header) < 2 or 2 * match_count < len(data):
            return False
        if title_count and (match_count < max(len(data), 1) or title_count > _MAX_TEXT_TITLE_ROWS):
            return False
        if any(len(str(cell).split()) > _MAX_NAME_WORDS for cell in header):
            return False
        requested_count, known_count = self.score_row(header)
        has_numeric_column = not any(map(is_number, header)) and any(
            column and all(map(is_number, column)) for column in _get_columns(rows)
        )
        return requested_count + known_count + has_numeric_column > has_prose_spacing


def is_units_row(rows: SampleRows) -> bool:
    """Return whether `rows[0]` fills only some cells, each with a non-number above numbers."""
    filled = [
        column and not is_number(cell) and all(map(is_number, column))
        for cell, column in zip(rows[0], _get_columns(rows), strict=False)
        if not is_blank([cell])
    ]
    return 0 < len(filled) < len(rows[0]) and all(filled)


def is_totals_row(cells: Sequence[Any]) -> bool:
    """Return whether `cells` has both a label such as `Total` and a number."""
    has_label = any(TOTAL_LABEL.fullmatch(str(cell).strip()) for cell in cells)
    return has_label and any(map(is_number, cells))


def is_number(cell: Any) -> bool:
    """Return whether `cell` parses as a number under either decimal mark."""
    return len(text := str(cell)) < 40 and bool(parse_number(text))


def _count_filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank([cell]) for cell in cells)


def _get_width(cells: Sequence[Any]) -> int:
    """Count the cells up to the last filled one."""
    return max((count for count, cell in enumerate(cells, 1) if not is_blank([cell])), default=0)


def _get_columns(rows: SampleRows) -> list[list[Any]]:
    """Return the filled cells under each cell of the header `rows[0]`."""
    data = [cells for cells in rows[1:] if len(cells) == len(rows[0])]
    return [[c for c in column if not is_blank([c])] for column in zip(*data, strict=True)]


def _has_type_contrast(rows: SampleRows) -> bool:
    """Return whether a column has digits in every cell but that of `rows[0]`."""
    return any(
        column and not _DIGIT.search(str(name)) and all(_DIGIT.search(str(c)) for c in column)
        for name, column in zip(rows[0], _get_columns(rows), strict=False)
        if not is_blank([name])
    )
