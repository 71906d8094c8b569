"""`Table`: named columns and a stream of rows, from any file or data frame."""

import dataclasses
import datetime
import itertools
import numbers
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from spellvec.errors import SpellvecError

SAMPLE_SIZE = 1000
"""Rows that are inspected to find a file's dialect, keys and text column."""
PRIMARY_TEXT_COLUMNS = ("text", "name", "title", "query")
TEXT_COLUMNS = (
    *PRIMARY_TEXT_COLUMNS,
    *("sentence", "question", "utterance", "message", "body", "content"),
    *("description", "comment", "review", "word"),
)
ABSENT = object()
"""The cell under a key that a JSON object lacks."""
_SCALAR_TYPES = str, numbers.Number, datetime.date, datetime.time, datetime.timedelta, uuid.UUID

Row = tuple[int, list[Any]]
"""A row's number in its source, for messages, and its cells."""


@dataclasses.dataclass
class Table:
    """Every row of a source, empty ones too, so that results stay aligned with it.

    The rows can be iterated once. Columns are addressed by index, since names may repeat.
    """

    name: str
    """The name of the source, for messages."""
    columns: list[str]
    rows: Iterator[Row]
    """A JSON object whose keys are not all in `columns` has those keys as extra cells."""
    row_unit: str = "line"
    delimiter: str | None = None
    """The delimiter of a CSV or TSV file, or else None."""
    is_grid: bool = False
    """Whether it is a CSV, TSV or sheet, in which the header is a row like any other."""

    @property
    def is_sheet(self) -> bool:
        return self.is_grid and self.delimiter is None

    @classmethod
    def from_texts(cls, name: str, texts: Iterable[Any]) -> Self:
        """Build a table with the one column `text`."""
        return cls(name, ["text"], enumerate(([text] for text in texts), 1))

    def locate_row(self, row_number: int) -> str:
        """Format a row's location for a message, such as `a.csv, line 7`."""
        return f"{self.name}, {self.row_unit} {row_number:,}"

    def find_columns(self, names: Iterable[str]) -> list[int]:
        """Return the index of each of `names` that is a column, ignoring case."""
        indices = []
        for name in names:
            key = normalize_name(name)
            matches = [i for i, column in enumerate(self.columns) if normalize_name(column) == key]
            matches = [i for i in matches if self.columns[i] == name] or matches
            if len(matches) > 1:
                raise SpellvecError(f"{self.name} has two columns named {name!r}. Rename one.")
            indices += matches
        return list(dict.fromkeys(indices))

    def require_column(self, names: Sequence[str], option: str | None) -> int:
        """Return the index of the only column among `names`; otherwise raise, citing `option`."""
        indices = self.find_columns(names)
        remedy = f"Choose one with {option}" if option else "Rename one"
        if len(indices) > 1:
            candidates = " and ".join(repr(self.columns[index]) for index in indices)
            raise SpellvecError(
                f"Which column of {self.name} is meant? It has {candidates}. {remedy}."
            )
        if not indices:
            columns = ", ".join(f"{column!r:.40}" for column in self.columns[:20])
            remedy += ", or put a row of column names first" * self.is_grid
            if self.is_grid and len(self.columns) == 1:
                remedy += "; for a text on each line, pass `lines=True`"
            raise SpellvecError(
                f"{self.name} has no column {names[0]!r}. Its columns are {columns}. {remedy}."
            )
        return indices[0]

    def select_text_column(
        self,
        column: str | None,
        defaults: Sequence[str] = ("text",),
        option: str | None = "`column`",
    ) -> int:
        """Return the index of `column`, or without it that of the one column among `defaults`.

        Failing that, the column with the most letters is taken if it is the only one in
        `TEXT_COLUMNS`.
        """
        if not column and not self.find_columns(defaults):
            indices = self.find_columns(TEXT_COLUMNS)
            if len(indices) == 1 and indices[0] == self._find_longest_text_column():
                return indices[0]
        return self.require_column([column] if column else defaults, option)

    def _find_longest_text_column(self) -> int:
        """Return the index of the column with the most letters in the first rows."""
        sample = list(itertools.islice(self.rows, SAMPLE_SIZE))
        self.rows = itertools.chain(sample, self.rows)

        def count_letters(index: int) -> int:
            texts = (cells[index] for _, cells in sample if isinstance(cells[index], str))
            return sum(map(str.isalpha, "".join(text[:200] for text in texts)))

        return max(range(len(self.columns)), key=count_letters)

    def iter_cells(self, indices: Sequence[int]) -> Iterator[Row]:
        """Yield each row's number and its cells in the columns at `indices`."""
        for row_number, cells in self.rows:
            selected = [cells[index] for index in indices]
            if not self.is_grid and any(cell is ABSENT for cell in selected):
                self._validate_keys(row_number, cells, indices)
            yield row_number, selected

    def iter_texts(self, index: int) -> Iterator[str]:
        """Yield each row's cell in the column at `index`, as a text."""
        for row_number, cells in self.rows:
            yield self.get_text(row_number, cells, index)

    def read_text_rows(self) -> list[tuple[int, list[str]]]:
        """Return the non-blank rows as stripped texts, without the blank cells at their end."""
        rows = []
        for row_number, cells in self.rows:
            cells = cells if self.is_grid else cells[: len(self.columns)]
            texts = [(c if type(c) is str else self._to_text(row_number, c)).strip() for c in cells]
            while texts and not texts[-1]:
                texts.pop()
            rows += [(row_number, texts)] if texts else []
        return rows

    def _to_text(self, row_number: int, cell: Any) -> str:
        return "" if cell is ABSENT else to_text(self.locate_row(row_number), cell)

    def get_text(self, row_number: int, cells: list[Any], index: int) -> str:
        """Return `cells[index]` as a text. Raise for an absent key or a non-scalar cell."""
        if type(cell := cells[index]) is str:
            return cell
        self._validate_keys(row_number, cells, [index])
        return self._to_text(row_number, cell)

    def get_output_cells(self, row_number: int, cells: list[Any]) -> list[Any]:
        """Return a row's cells for writing back, with None for a missing value."""
        if len(cells) > len(self.columns):
            raise SpellvecError(
                f"{self.locate_row(row_number)} has the key {cells[-1]!r:.40}, which the first "
                f"{SAMPLE_SIZE:,} rows lack. Give the first row every key."
            )
        return cells if self.is_grid else [None if cell is ABSENT else cell for cell in cells]

    def _validate_keys(self, row_number: int, cells: list[Any], indices: Iterable[int]) -> None:
        """Raise if the JSON row `cells` lacks the key of a column at `indices`."""
        for name in (self.columns[index] for index in indices if cells[index] is ABSENT):
            keys = [key for key, c in zip(self.columns, cells, strict=False) if c is not ABSENT]
            raise SpellvecError(
                f"{self.locate_row(row_number)} has no {name}: its keys are "
                f"{keys + cells[len(self.columns) :]!r:.80}. Give every row the key {name!r}."
            )

    def drop_filler_rows(self) -> Self:
        """Drop blank rows, and the repeated header of files that were concatenated."""
        if not self.is_grid:
            return self
        first_name, header = self.columns[0], self.columns
        rows = (
            (row_number, cells)
            for row_number, cells in self.rows
            if not is_blank(cells)
            and (str(cells[0]).strip() != first_name or [str(c).strip() for c in cells] != header)
        )
        return dataclasses.replace(self, rows=rows)


def normalize_name(name: object) -> str:
    """Case-fold the column name `name`, and collapse its whitespace."""
    return " ".join(str(name).split()).casefold()


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Append a numeric suffix to each repeated name: `score`, `score_2`."""
    unique_names: dict[str, None] = {}
    for name in names:
        numbered, count = name, 1
        while numbered in unique_names:
            numbered = f"{name}_{(count := count + 1)}"
        unique_names[numbered] = None
    return list(unique_names)


def is_blank(cells: Iterable[Any]) -> bool:
    """Return whether all `cells` are empty or whitespace-only strings."""
    for cell in cells:  # noqa: SIM110 (a generator would cost more, on every row)
        if type(cell) is not str or cell.strip():
            return False
    return True


def is_missing(cell: Any) -> bool:
    """Return whether `cell` is None, NaN, NaT or pandas' NA."""
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return not hasattr(cell, "__len__") and bool(cell != cell)


def to_text(location: str, cell: Any) -> str:
    """Convert `cell` to a text, or raise an error that names `location`.

    A missing value becomes an empty text, and a list of words is joined by spaces.
    """
    if isinstance(cell, list | tuple) and all(isinstance(word, str) for word in cell):
        return " ".join(cell)
    if is_missing(cell):
        return ""
    if not isinstance(cell, _SCALAR_TYPES):
        raise SpellvecError(
            f"{location} contains {cell!r:.40}, which is not text. Give a column of strings."
        )
    return str(cell)
