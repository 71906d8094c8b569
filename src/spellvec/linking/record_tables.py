"""Read the tables to link, choose the columns to compare, and collapse equal rows."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from spellvec.core.arrays import Ints
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.linking.field_values import Field
from spellvec.tabular.frames import get_column_names, read_columns, to_columns
from spellvec.tabular.header import HeaderRule
from spellvec.tabular.reader import read_table
from spellvec.tabular.table import Table, deduplicate_names, to_text

ColumnNames = str | Sequence[str | tuple[str, str]] | Mapping[str, str]
"""Column names. A pair or a mapping gives a left table's name with the right table's."""

_ROW_ID_NAME = re.compile(
    r"(?i)[\W_]*((rec|record|row|unique)?[\W_]*(id|idx|index|uuid|guid|pk)"
    r"|row([\W_]*(number|num|no))?|unnamed: \d+)?"
)
_KEY_NAME = re.compile(r"(?i:.*[\W_]id|id[\W_].*)|.*[a-z]I[dD]|id[A-Z].*")
_UUID = re.compile(r"(?i)([0-9a-f]{4}-?){8}")
_SERIAL_NUMBER = re.compile(r"\D{0,12}(\d{1,18})(?:\.0)?")
_MIN_SERIAL_DENSITY = 0.25
_MIN_SERIAL_COUNT = 20


@dataclasses.dataclass(frozen=True)
class RecordTable:
    """A table in memory, by column."""

    header: Table
    """Its name and column names, with no rows."""
    columns: list[Sequence[Any]]

    @classmethod
    def from_source(
        cls, source: Any, name: str, options: ReaderOptions, column_names: Sequence[str] = ()
    ) -> Self:
        """Read a file, a data frame, a dictionary of columns, or a list of rows or of texts."""
        if isinstance(source, cls):
            return source
        if isinstance(source, set | frozenset):
            raise SpellvecError(f"{name} is a set, which has no row order. Pass a list or a table.")
        if isinstance(source, list) and source and all(isinstance(row, tuple) for row in source):
            source = [{f"column_{i}": cell for i, cell in enumerate(row, 1)} for row in source]
        source = to_columns(source)
        table = read_table(source, options, HeaderRule(column_names))
        if not isinstance(source, str | os.PathLike):
            table.name = name
        keys = list(source) if isinstance(source, Mapping) else get_column_names(source)
        if keys and len(set(keys)) < len(keys):
            raise SpellvecError(f"{name} has two columns of one name: {keys!r:.200}. Rename one.")
        columns: list[Sequence[Any]]
        if keys is not None:  # Already by column.
            columns = list(read_columns(source, keys))
        else:
            rows = [table.get_output_cells(*row) for row in table.rows]
            columns = list(zip(*rows, strict=True)) or [() for _ in table.columns]
        return cls(dataclasses.replace(table, rows=iter(())), columns)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def get_cells(self, position: int) -> list[Any]:
        return [column[position] for column in self.columns]

    def get_texts(self, index: int) -> list[str]:
        """Return the column at `index` as texts."""
        location = f"{self.header.name}, column {self.header.columns[index]!r},"
        return [c if type(c) is str else to_text(location, c) for c in self.columns[index]]


@dataclasses.dataclass(frozen=True)
class Records:
    """The distinct non-empty rows of each table, numbered through the tables in order."""

    fields: list[Field]
    group_ids: Ints | None
    """Shape (records,). Equal where the `exact` columns are equal."""
    record_ids: list[Ints]
    """For each table, the record of each row, or -1 for a row with nothing to compare."""
    counts: list[int]
    """The number of records of each table."""
    ignored_columns: list[str]
    unpaired_columns: list[str]

    @classmethod
    def from_tables(
        cls,
        tables: Sequence[RecordTable],
        columns: ColumnNames | None,
        exact: ColumnNames,
        exclude: str | Sequence[str],
        *,
        reverse: bool = False,
    ) -> Self:
        """Normalize the compared columns of `tables`. With `reverse`, the last table is first."""
        exact_indices = _find_columns(tables, exact, "`exact`")
        indices, ignored_columns = _select_columns(tables, columns, exclude)
        indices = [index for index in indices if index not in exact_indices] or exact_indices
        if not indices:
            headers = "; ".join(f"{t.header.name} has {t.header.columns!r:.200}" for t in tables)
            example = ", and pair different names as LEFT=RIGHT" * (len(tables) > 1)
            raise SpellvecError(
                f"There are no columns to compare, other than ids: {headers}. Name them with "
                f"`columns`{example}."
            )
        step = -1 if reverse else 1

        def build_fields(column_indices: list[tuple[int, ...]]) -> list[Field]:
            names = deduplicate_names(tables[0].header.columns[i[0]] for i in column_indices)
            return [
                Field.from_cells(name, _get_texts(tables, index)[::step])
                for name, index in zip(names, column_indices, strict=True)
            ]

        fields, exact_fields = build_fields(indices), build_fields(exact_indices)
        lengths = [len(table) for table in tables[::step]]
        table_ids = np.arange(len(tables)).repeat(lengths)
        has_values = np.any([field.value_ids > 0 for field in fields], axis=0)
        has_keys = np.all([field.value_ids > 0 for field in exact_fields], axis=0)
        rows = (has_values & has_keys).nonzero()[0]
        keys = [table_ids[rows], *(field.value_ids[rows] for field in (*exact_fields, *fields))]
        record_ids = np.full(len(table_ids), -1)
        record_ids[rows] = _compute_row_ids(keys)
        rows = rows[np.unique(record_ids[rows], return_index=True)[1]]
        group_keys = [field.value_ids[rows] for field in exact_fields]
        return cls(
            [field.select_rows(rows) for field in fields],
            _compute_row_ids(group_keys) if group_keys else None,
            np.split(record_ids, np.cumsum(lengths)[:-1]),
            np.bincount(table_ids[rows], minlength=len(tables)).tolist(),
            ignored_columns,
            []
            if to_name_pairs(columns)
            else _list_unpaired_columns(tables, exact_indices + indices),
        )


def to_name_pairs(names: ColumnNames | None) -> list[tuple[str, str]]:
    """Return each column's name in the left and in the right table."""
    if names is None or isinstance(names, str):
        return [] if names is None else [(names, names)]
    pairs = []
    for item in names.items() if isinstance(names, Mapping) else names:
        pair = tuple(item) if isinstance(item, tuple | list) else (item, item)
        if len(pair) != 2:
            raise SpellvecError(f"{item!r:.60} is not a column name or a pair of column names.")
        pairs.append((str(pair[0]), str(pair[1])))
    return pairs


def _find_columns(
    tables: Sequence[RecordTable], names: ColumnNames | None, option: str
) -> list[tuple[int, ...]]:
    """Return the index of each of `names` in each table. `a=b` is a pair, unless it is a name."""
    indices = []
    for pair in to_name_pairs(names):
        if "=" in pair[0] and not tables[0].header.find_columns(pair[:1]):
            pair = pair[0].partition("=")[::2]
        named_tables = zip(tables, pair, strict=False)
        indices.append(tuple(t.header.require_column([n], option) for t, n in named_tables))
    return list(dict.fromkeys(indices))


def _select_columns(
    tables: Sequence[RecordTable], columns: ColumnNames | None, exclude: str | Sequence[str]
) -> tuple[list[tuple[int, ...]], list[str]]:
    """Return the indices of the columns to compare, and the names of the id columns left out."""
    first, last = tables[0].header, tables[-1].header
    if to_name_pairs(columns):
        indices = _find_columns(tables, columns, "`columns`")
    elif len(tables) == 1 or len(first.columns) == len(last.columns) == 1:
        indices = [(index,) * len(tables) for index in range(len(first.columns))]
    else:
        shared_names = [name for name in first.columns if last.find_columns([name])]
        indices = _find_columns(tables, shared_names, "`columns`")
    for name, _ in to_name_pairs(exclude):
        if not (first.find_columns([name]) or last.find_columns([name])):
            first.require_column([name], "`exclude`")
        indices = [
            index
            for index in indices
            if index[0] not in first.find_columns([name])
            and index[-1] not in last.find_columns([name])
        ]
    if to_name_pairs(columns):
        return indices, []
    ids = [i for i in indices if _is_id_column(first.columns[i[0]], _get_texts(tables, i))]
    if ids == indices:  # With nothing else to compare, a key or a serial number is the data.
        ids = [index for index in ids if _ROW_ID_NAME.fullmatch(first.columns[index[0]])]
    return [i for i in indices if i not in ids], [first.columns[index[0]] for index in ids]


def _list_unpaired_columns(
    tables: Sequence[RecordTable], paired_indices: list[tuple[int, ...]]
) -> list[str]:
    """Return the columns, other than ids, that one table lacks, if the other has some too."""
    if len(tables) == 1:
        return []
    names = [
        [
            name
            for index, name in enumerate(table.header.columns)
            if not (other.header.find_columns([name]) or _ROW_ID_NAME.fullmatch(name))
            and all(indices[side] != index for indices in paired_indices)
        ]
        for side, (table, other) in enumerate(zip(tables, tables[::-1], strict=True))
    ]
    return names[0] + names[-1] if all(names) else []


def _get_texts(tables: Sequence[RecordTable], indices: Sequence[int]) -> list[list[str]]:
    return [table.get_texts(index) for table, index in zip(tables, indices, strict=True)]


def _is_id_column(name: str, columns: list[list[str]]) -> bool:
    """Return whether a column numbers its table's rows, so that equal values mean nothing.

    A key that two tables share, as a tax id, is evidence.
    """
    if _ROW_ID_NAME.fullmatch(name):
        return True
    value_sets = [set(column) for column in columns]
    if list(map(len, value_sets)) != list(map(len, columns)):
        return False
    is_key = bool(_KEY_NAME.fullmatch(name) or any(map(_UUID.fullmatch, columns[0][:1])))
    if is_key and (len(columns) == 1 or value_sets[0].isdisjoint(value_sets[1])):
        return True
    return all(_is_serial(column, is_key=is_key) for column in columns)


def _is_serial(values: list[str], *, is_key: bool) -> bool:
    """Return whether distinct `values` are a counter, with one prefix and perhaps some gaps."""
    prefixes, numbers = set(), []
    for value in values:
        if not (match := _SERIAL_NUMBER.fullmatch(value)):
            return False
        prefixes.add(value[: match.start(1)])
        numbers.append(int(match[1]))
    if len(prefixes) != 1 or " " in prefixes.pop() or len(numbers) < 3:
        return False
    if not is_key and len(numbers) < _MIN_SERIAL_COUNT:  # A few ages may be dense by chance.
        return numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return len(numbers) >= _MIN_SERIAL_DENSITY * (max(numbers) - min(numbers) + 1)


def _compute_row_ids(columns: Sequence[Ints]) -> Ints:
    """Return an id for each row of `columns`, numbered in lexicographic order."""
    ids = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        ids = np.unique(ids << 32 | column, return_inverse=True)[1]
    return ids
