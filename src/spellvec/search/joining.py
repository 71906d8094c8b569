"""The output tables of `spellvec match`: a fuzzy join, or one table's near-duplicates."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, Self

from spellvec.models.word_vectors import WordVectors
from spellvec.search.index import Index
from spellvec.tabular.table import Table, deduplicate_names


@dataclasses.dataclass(frozen=True)
class IndexedTable:
    """A table's column names and row cells, with a search index over its text column."""

    columns: list[str]
    cells: list[tuple[Any, ...]]
    index: Index

    @classmethod
    def from_table(
        cls, table: Table, text_indices: list[int], model: WordVectors, *, exhaustive: bool
    ) -> Self:
        """Consume all rows of `table`, keep their cells, and index the texts of some columns.

        Args:
            text_indices: the zero-based indices of the columns to be searched as one text.
            model: embeds the texts.
            exhaustive: make every search score all rows. If false, a catalog of over 100,000
                distinct texts is searched approximately.
        """
        texts, cells = [], []
        for row in table.rows:
            texts.append(" ".join(table.get_text(*row, index) for index in text_indices))
            cells.append(tuple(table.get_output_cells(*row)))
        return cls(table.columns, cells, Index(texts, model, exhaustive=exhaustive))

    @classmethod
    def from_index(cls, index: Index) -> Self:
        """Wrap an existing `index` as a table with the column `text`, after `id` if it has ids."""
        texts = [index[position] for position in range(len(index))]
        if (ids := index.ids) is None:
            return cls(["text"], [(text,) for text in texts], index)
        return cls(["id", "text"], list(zip(ids, texts, strict=True)), index)


def build_joined_columns(left: list[str], right: list[str]) -> list[str]:
    """Return the header of a join of two tables that have the columns `left` and `right`.

    It is `row`, the `left` names, `score`, `match_row`, and the `right` names prefixed by `match_`.
    If names collide, the `left` ones are kept and the others get a numeric suffix.
    """
    added_columns = ["row", "score", "match_row", *(f"match_{name}" for name in right)]
    names = deduplicate_names([*left, *added_columns])
    return [names.pop(len(left)), *names]


def iter_joined_rows(
    queries: Table, text_index: int, catalog: IndexedTable, **options: Any
) -> Iterator[tuple[Any, ...]]:
    """Search `catalog` for each row of `queries`, and yield the rows of the left outer join.

    Each is (row number, *query cells, score, match row number, *catalog cells), with row numbers
    from 1. A query without a match yields one row, padded with None.

    Args:
        text_index: the index of the text column of `queries`.
        **options: passed to `Index.search_iter`.
    """
    rows, query_rows = itertools.tee(queries.rows)
    texts = (queries.get_text(*row, text_index) for row in query_rows)
    results = catalog.index.search_iter(texts, **options)
    missing_values = (None,) * (2 + len(catalog.columns))
    for row_number, (row, matches) in enumerate(zip(rows, results, strict=True), 1):
        cells = queries.get_output_cells(*row)
        if not matches:
            yield row_number, *cells, *missing_values
        for position, _, score in matches:
            yield row_number, *cells, score, position + 1, *catalog.cells[position]


def iter_duplicate_rows(table: IndexedTable, **options: Any) -> Iterator[tuple[Any, ...]]:
    """Yield an output row for each pair of near-duplicate rows of `table`, in table order.

    Each is (first row number, *its cells, score, second row number, *its cells), with row numbers
    from 1. `options` are passed to `Index.near_duplicates`.
    """
    for first, second, score in sorted(table.index.near_duplicates(**options)):
        yield first + 1, *table.cells[first], score, second + 1, *table.cells[second]
