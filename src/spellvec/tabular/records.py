"""JSON Lines, JSON arrays and Parquet: tables whose rows carry their column names."""

import decimal
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from spellvec.core.registry import translate_import_errors
from spellvec.errors import SpellvecError
from spellvec.tabular.table import ABSENT, SAMPLE_SIZE, Row, Table

# A Decimal keeps the digits as they were typed: 1.10 stays apart from 1.1.
_JSON = json.JSONDecoder(strict=False, parse_float=decimal.Decimal)


def parse_json(name: str, lines: Iterable[str], *, is_array: bool) -> Table:
    """Parse `lines` as JSON Lines or, with `is_array`, as one JSON array of objects.

    The columns are the keys of the first `SAMPLE_SIZE` objects. `name` is for error messages.
    """
    table = Table(name, [], iter(()), "row" if is_array else "line")

    def decode(text: str, line_number: int | None) -> Any:
        try:
            return _JSON.decode(text)
        except (ValueError, ArithmeticError, RecursionError) as error:
            location = table.locate_row(line_number) if line_number else name
            raise SpellvecError(
                f"{location} is not JSON ({error}). Give one complete object per line."
            ) from None

    def iter_objects() -> Iterator[tuple[int, dict[str, Any]]]:
        items: Iterable[tuple[int, Any]]
        if is_array:
            items = enumerate(decode("\n".join(lines), None), 1)
        else:
            items = ((n, decode(line, n)) for n, line in enumerate(lines, 1) if line.strip())
        for row_number, item in items:
            if not isinstance(item, dict):
                raise SpellvecError(
                    f"{table.locate_row(row_number)} is not a JSON object. Correct or remove it."
                )
            yield row_number, item

    objects = iter_objects()
    sample = list(itertools.islice(objects, SAMPLE_SIZE))
    keys = list(dict.fromkeys(key for _, item in sample for key in item))
    table.columns = [key.strip() for key in keys]
    table.rows = (
        (row_number, [*(item.pop(key, ABSENT) for key in keys), *item])
        for row_number, item in itertools.chain(sample, objects)
    )
    return table


def read_parquet(name: str, source: Any) -> Table:
    """Read Parquet from `source`, a path or a seekable binary file."""
    with translate_import_errors():
        from pyarrow import ArrowException, parquet
    read_errors = OSError, ValueError, ArrowException

    def create_error(error: Exception) -> SpellvecError:
        return SpellvecError(f"{name} is damaged Parquet ({error}). Copy or download it again.")

    def iter_rows() -> Iterator[Row]:
        try:
            with parquet.ParquetFile(source) as file:
                batches = ([c.to_pylist() for c in b.columns] for b in file.iter_batches(1024))
                rows = (list(cells) for batch in batches for cells in zip(*batch, strict=True))
                yield from enumerate(rows, 1)
        except read_errors as error:
            raise create_error(error) from None

    try:
        return Table(name, parquet.read_schema(source).names, iter_rows(), "row")
    except read_errors as error:
        raise create_error(error) from None
