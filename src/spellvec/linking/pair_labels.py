"""Read the pairs of rows that a user knows to be matches or non-matches."""

import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.linking.record_tables import RecordTable
from spellvec.tabular.frames import get_column_names, to_columns

LABEL_COLUMN = "is_match"
MATCH_PREFIX = "match_"
_LABEL_VALUES = {
    **dict.fromkeys(["1", "1.0", "true", "yes", "y"], True),
    **dict.fromkeys(["0", "0.0", "false", "no", "n"], False),
}


def read_pair_labels(
    source: Any, tables: Sequence[RecordTable], option: str
) -> dict[tuple[int, int], bool]:
    """Return whether each known pair of positions in the first and the last table is a match.

    Args:
        source: tuples `(left, right)` or `(left, right, is_match)` of positions, or a mapping from
            pairs to `is_match`. Or a table with the columns `row` and `match_row`, which count
            from 1, or with a key column of each table, as `id` and `match_id`. Without a column
            `is_match`, all of its pairs are matches.
        tables: the one or two tables that the pairs refer to.
        option: the name of the parameter, for messages.
    """
    if isinstance(source, Mapping) and all(isinstance(key, tuple) for key in source):
        source = [(*pair, is_match) for pair, is_match in source.items()]
    source = to_columns(source)
    if isinstance(source, str | os.PathLike | Mapping) or get_column_names(source) is not None:
        names = ["row", f"{MATCH_PREFIX}row", LABEL_COLUMN]
        rows = _iter_table(RecordTable.from_source(source, option, ReaderOptions(), names), tables)
    else:
        rows = _iter_tuples(() if source is None else source, tables, option)
    labels: dict[tuple[int, int], bool] = {}
    for location, left, right, is_match in rows:
        pair = (right, left) if len(tables) == 1 and right < left else (left, right)
        if labels.setdefault(pair, is_match) != is_match:
            raise SpellvecError(f"{location} contradicts an earlier label of its pair. Remove one.")
    return labels


def _iter_tuples(
    items: Iterable[Any], tables: Sequence[RecordTable], option: str
) -> Iterator[tuple[str, int, int, bool]]:
    lengths = len(tables[0]), len(tables[-1])
    for index, item in enumerate(items):
        location = f"{option}[{index}]"
        values = tuple(item) if isinstance(item, Iterable) else ()
        if len(values) not in (2, 3) or not all(
            isinstance(position, numbers.Integral) and 0 <= int(position) < length
            for position, length in zip(values, lengths, strict=False)
        ):
            raise SpellvecError(
                f"{location} is {item!r:.60}; expected (left, right) or (left, right, is_match), "
                f"with positions under {lengths[0]:,} and {lengths[1]:,}."
            )
        is_match = len(values) == 2 or _parse_label(location, str(values[2]))
        yield location, int(values[0]), int(values[1]), is_match


def _iter_table(
    pairs: RecordTable, tables: Sequence[RecordTable]
) -> Iterator[tuple[str, int, int, bool]]:
    sides = _read_keys(pairs, tables[0], ""), _read_keys(pairs, tables[-1], MATCH_PREFIX)
    label_indices = pairs.header.find_columns([LABEL_COLUMN, "label"])
    labels = pairs.get_texts(label_indices[0]) if label_indices else ["1"] * len(pairs)
    for index, label in enumerate(labels):
        location = f"{pairs.header.name}, pair {index + 1:,},"
        if label.strip() and all(keys[index] for keys, _, _ in sides):
            for keys, positions, description in sides:
                if keys[index] not in positions:
                    raise SpellvecError(
                        f"{location} has {keys[index]!r:.40}, which is not {description}. Correct "
                        "or remove the pair."
                    )
            left, right = (positions[keys[index]] for keys, positions, _ in sides)
            yield location, left, right, _parse_label(location, label)


def _read_keys(
    pairs: RecordTable, table: RecordTable, prefix: str
) -> tuple[list[str], dict[str, int], str]:
    """Return one side's keys in `pairs`, each key's position in `table`, and what a key is."""

    def normalize_keys(texts: Iterable[str]) -> list[str]:
        return [text.strip().removesuffix(".0") for text in texts]

    for index, name in [(None, "row"), *enumerate(table.header.columns)]:
        if pair_indices := pairs.header.find_columns([prefix + name]):
            row_numbers = map(str, range(1, len(table) + 1))
            keys = normalize_keys(row_numbers if index is None else table.get_texts(index))
            positions = {key: position for position, key in enumerate(keys)}
            if len(positions) == len(table):
                description = f"a {name} of {table.header.name}"
                return normalize_keys(pairs.get_texts(pair_indices[0])), positions, description
    raise SpellvecError(
        f"{pairs.header.name} has no column that identifies the rows of {table.header.name}. Name "
        f"its columns row and {MATCH_PREFIX}row for row numbers from 1, or after the tables' "
        f"unique keys, as id and {MATCH_PREFIX}id."
    )


def _parse_label(location: str, label: str) -> bool:
    if (is_match := _LABEL_VALUES.get(label.strip().lower())) is None:
        raise SpellvecError(f"{location} has {label!r:.40} for {LABEL_COLUMN}; expected yes or no.")
    return is_match
