"""The adapter for data in memory: data frames, columns, arrays and lists.

The types of pandas, Polars, Arrow and `datasets` are duck-typed, so none of them is imported.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from spellvec.errors import SpellvecError
from spellvec.tabular.table import Table, is_missing, to_text

FRAME_NAME = "The data frame"


class Frame(Protocol):
    """A data frame, or a dictionary of columns."""

    def __getitem__(self, column: str, /) -> object: ...


TableSource = Frame | Iterable[object] | os.PathLike[str]
"""A data frame, a dictionary of columns, a list of rows or of texts, or the path of a file."""


def get_column_names(data: Any) -> list[Any] | None:
    """Return the column names of a data frame or a dictionary of columns, or else None."""
    if isinstance(data, Mapping):
        return list(data) if _is_column_mapping(data) else None
    for attribute in ("column_names", "columns"):
        if (names := getattr(data, attribute, None)) is not None:
            return list(names)
    return None


def select_columns(frame: Any, names: Sequence[str], *, by_name: bool = False) -> list[list[Any]]:
    """Return the cells of the columns `names`, with None for a missing value.

    Unless `by_name`, a frame with exactly `len(names)` columns and none of `names` gives its
    columns in order, and a single name falls back to `Table.select_text_column`.
    """
    keys = get_column_names(frame) or []
    table = to_table(frame, FRAME_NAME)
    if not (by_name or table.find_columns(names)) and len(set(keys)) == len(keys) == len(names):
        indices = list(range(len(keys)))
    elif len(names) == 1 and not by_name:
        indices = [table.select_text_column(None, names, None)]
    else:
        indices = [table.require_column([name], None) for name in names]
    return [to_cells(frame[keys[index]]) for index in indices]


def unwrap_column(data: Any) -> Iterable[Any]:
    """Return the cells of a data frame's text column, or of a column or array of strings.

    Anything else, such as a list or an array of vectors, is returned as it is.
    """
    if isinstance(data, list | tuple | str):
        return data
    if get_column_names(data) is not None:
        return select_columns(data, ["text"])[0]
    is_numeric = getattr(getattr(data, "dtype", None), "kind", None) in ("f", "i", "u")
    return to_cells(data) if _is_array(data) and not is_numeric else data


def iter_texts(data: Any, name: str) -> Iterator[str]:
    """Yield the texts of a string, an iterable, a column or a data frame.

    A missing value is an empty text. `name` identifies `data` in error messages.
    """
    data = [data] if isinstance(data, str) else unwrap_column(data)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise SpellvecError(f"{name} is of type {type(data).__name__}; expected a list.")
    return (
        cell if type(cell) is str else to_text(f"{name}[{index}]", to_cell(cell))
        for index, cell in enumerate(data)
    )


def to_table(data: Any, name: str) -> Table:
    """Adapt a data frame, a dictionary of columns, a list of dictionaries or a list of texts."""
    data = to_columns(data)
    names = list(data) if isinstance(data, Mapping) else get_column_names(data)
    if names is None:
        names, data = ["text"], {"text": list(iter_texts(data, name))}

    def iter_rows() -> Iterator[list[Any]]:  # Lazy, since some callers need only the names.
        yield from map(list, zip(*read_columns(data, names), strict=True))

    return Table(name, list(map(str, names)), enumerate(iter_rows()), "row at index")


def to_columns(data: Any) -> Any:
    """Transpose a list of dictionaries to a dictionary of columns. Return other data as it is."""
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return {key: [row.get(key) for row in data] for key in keys}
    return data


def read_columns(frame: Any, keys: Sequence[Any]) -> list[list[Any]]:
    """Return the cells under each of `keys`, after checking that they are columns of one length."""
    columns = []
    for key in keys:
        column = frame[key]
        if isinstance(column, str | Mapping | set) or not isinstance(column, Iterable):
            raise SpellvecError(
                f"The column {key!r} is {column!r:.40}. Give a list, with a cell for each row."
            )
        columns.append(to_cells(column))
    if len(set(map(len, columns))) > 1:
        lengths = (f"{key!r} has {len(cells):,}" for key, cells in zip(keys, columns, strict=True))
        raise SpellvecError(
            f"The columns differ in length: {' and '.join(lengths)} rows. Expected equal lengths."
        )
    return columns


def to_cells(column: Any) -> list[Any]:
    """Convert one column to Python values, with None for every kind of missing value."""
    if (shape := getattr(column, "shape", ()))[1:]:
        if shape[1:] != (1,):
            raise SpellvecError(f"An array has the shape {shape}. Give one column of texts.")
        rows = column.to_numpy() if hasattr(column, "to_numpy") else column
        column = [cell for (cell,) in rows.tolist()]
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            column = getattr(column, method)()
            break
    return [cell if type(cell) in (str, int) else to_cell(cell) for cell in column]


def to_cell(cell: Any) -> Any:
    """Convert a NumPy or Arrow value to a Python one, and a missing value to None."""
    for method in ("as_py", "tolist"):
        if hasattr(cell, method):
            cell = getattr(cell, method)()
    return None if is_missing(cell) else cell


def _is_array(data: Any) -> bool:
    return hasattr(data, "to_pylist") or bool(getattr(data, "shape", ()))


def _is_column_mapping(mapping: Mapping[Any, Any]) -> bool:
    """Return whether `mapping` holds columns, and not words with their counts or vectors."""
    values = mapping.values()
    return (
        all(isinstance(v, Collection) and not isinstance(v, str | Mapping) for v in values)
        and len(set(map(len, values))) == 1
        and any(
            isinstance(first := to_cell(next(iter(v), "")), str | list) or first is None
            for v in values
        )
    )
