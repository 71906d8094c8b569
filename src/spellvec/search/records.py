"""The conversion of a caller's texts, columns and ids to the records that an index stores."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from spellvec.errors import SpellvecError
from spellvec.search.tokenization import CELL_SEPARATOR
from spellvec.tabular import frames

RecordId = str | int
Columns = str | Iterable[str] | Mapping[str, float]
Ids = RecordId | Iterable[RecordId]


@dataclasses.dataclass(frozen=True)
class RecordSchema:
    """The columns that an index reads. A record is their cells, joined by `CELL_SEPARATOR`."""

    column_weights: dict[str, float]
    """Empty if a record is a plain text."""
    id_column: str | None = None

    @property
    def relative_weights(self) -> tuple[float, ...]:
        """The weight of each column, scaled so that the lowest is 1."""
        weights = self.column_weights.values()
        return tuple(weight / min(weights) for weight in weights)

    def read_records(self, data: Any, ids: Ids | None) -> tuple[list[str], list[RecordId] | None]:
        """Return the records of `data`, and their ids if `ids` or `id_column` gives any.

        Args:
            data: texts, a data frame, a dictionary of columns, or a list of dictionaries.
            ids: one for each record. If `data` is a table, a string names the column of ids.
        """
        if isinstance(data, Mapping) and any(isinstance(cell, str) for cell in data.values()):
            data = [data]  # a single record
        data = frames.to_columns(data)
        is_table = isinstance(data, Mapping) or frames.get_column_names(data) is not None
        if is_table and (isinstance(ids, str) or (ids is None and self.id_column)):
            ids = _read_named_columns(data, [str(ids or self.id_column)])[0]
        if not self.column_weights:
            records = list(iter_ordered_texts(data, "catalogue"))
        elif is_table:
            names = list(self.column_weights)
            columns = map(frames.iter_texts, _read_named_columns(data, names), names, strict=True)
            records = [
                CELL_SEPARATOR.join(cell.replace(CELL_SEPARATOR, " ") for cell in cells)
                for cells in zip(*columns, strict=True)
            ]
        elif records := list(iter_ordered_texts(data, "catalogue")):
            raise SpellvecError(
                f"The index has the columns {list(self.column_weights)}, but got plain texts. "
                "Pass a data frame, a dictionary of columns or a list of dictionaries."
            )
        id_list = None if ids is None else parse_ids(ids)
        if id_list is not None and len(id_list) != len(records):
            raise SpellvecError(
                f"Got {len(id_list):,} ids for {len(records):,} texts; expected one for each."
            )
        return records, id_list

    def format_record(self, record: str) -> str:
        """Return `record` as one text: itself, or its non-empty cells joined by spaces."""
        if not self.column_weights:
            return record
        return " ".join(filter(None, record.split(CELL_SEPARATOR)))


def parse_columns(columns: Columns | None) -> dict[str, float]:
    """Return the weight of each of `columns`, which is 1 unless they are a mapping to weights."""
    if columns is None:
        return {}
    names = [columns] if isinstance(columns, str) else columns
    weights = names if isinstance(names, Mapping) else dict.fromkeys(names, 1)
    if not weights:
        raise SpellvecError("columns is empty; expected at least one column name.")
    for name, weight in weights.items():
        if not isinstance(weight, numbers.Real) or not 0 < float(weight) < math.inf:
            raise SpellvecError(
                f"columns[{name!r}] is {weight!r:.40}; expected a positive, finite weight."
            )
    return {str(name): float(weight) for name, weight in weights.items()}


def parse_ids(ids: Ids) -> list[RecordId]:
    """Convert one id, or a list or column of them, to a list of distinct strings and integers."""
    is_single = isinstance(ids, str) or not isinstance(ids, Iterable)
    id_list, seen = frames.to_cells([ids] if is_single else ids), set()
    for index, record_id in enumerate(id_list):
        if isinstance(record_id, bool) or not isinstance(record_id, str | int):
            raise SpellvecError(
                f"ids[{index}] is {record_id!r:.40}; expected a string or an integer."
            )
        if record_id in seen:
            raise SpellvecError(f"ids[{index}] repeats {record_id!r:.40}; expected distinct ids.")
        seen.add(record_id)
    return id_list


def iter_ordered_texts(texts: Any, name: str) -> Iterator[str]:
    """Iterate over a list, column or data frame of `texts` as strings.

    Raise SpellvecError, naming the parameter `name`, for a set or dict, which has no positions.
    """
    if isinstance(texts := frames.unwrap_column(texts), set | frozenset | dict):
        raise SpellvecError(f"{name} is a {type(texts).__name__}; expected a list or a column.")
    return frames.iter_texts(texts, name)


def _read_named_columns(frame: Any, names: list[str]) -> list[list[Any]]:
    """Return the cells of each of the columns `names` of a data frame or a mapping of columns."""
    keys = frames.get_column_names(frame) or list(frame)
    table = frames.to_table(frame, frames.FRAME_NAME)
    return frames.read_columns(frame, [keys[table.require_column([name], None)] for name in names])
