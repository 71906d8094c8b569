"""`Index`: hybrid lexical and semantic search over a catalog of texts."""

import dataclasses
import itertools
import numbers
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from spellvec.core.arrays import iter_slices, iter_text_batches
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.models.arguments import validate_positive_int
from spellvec.models.word_vectors import WordVectors
from spellvec.search.blocking import find_similar_texts
from spellvec.search.catalog import IdMap, TextCatalog
from spellvec.search.embedding import SearchEmbedder
from spellvec.search.identifiers import IdentifierComparer
from spellvec.search.index_directory import IndexState, read_index, write_index
from spellvec.search.lexicon import build_lexicon
from spellvec.search.matches import IdentifiedMatch, Match, Pair, iter_duplicate_pairs, select_rows
from spellvec.search.records import (
    Columns,
    Ids,
    RecordId,
    RecordSchema,
    iter_ordered_texts,
    parse_columns,
    parse_ids,
)
from spellvec.search.retrieval import rank_by_name_score, rank_rows
from spellvec.search.scoring import Int8TextVectors
from spellvec.search.shards import ShardSet
from spellvec.tabular.frames import Frame

_TIE_BREAK_ROW_COUNT = 8
"""Rows retrieved beyond `topn`, which may be tied with the last match."""
_MAX_REMOVED_FRACTION = 1 / 8
"""Removed rows stay in the shards and their statistics until they exceed this fraction."""
_EMBEDDING_BATCH_SIZE = 1 << 16
_MAX_UNBLOCKED_ROWS = 15_000
_MIN_BLOCKED_SCORE = 0.6
_QUERY_BATCH_SIZE = 1024
_MAX_BATCH_CHARACTERS = 1 << 20
_MAX_BATCH_MATCHES = 1 << 20


class Index:
    """A catalog of names or documents, searched by spelling and meaning together.

    Args:
        catalogue: a list or column of texts, or a data frame. Missing values and empty texts keep
            their positions, and match nothing.
        model: the embedding model for semantic similarity, or anything that `load` accepts.
        columns: the data frame's columns to search, or a mapping from them to positive weights.
            By default it is the column `text`.
        ids: a distinct string or integer for each text, or the name of the data frame's column
            that has them. By default a text's id is its position.
        exhaustive: score every text for every query. Otherwise, above 100,000 distinct texts, only
            approximate candidates are scored, if the `search` extra is installed.
    """

    def __init__(
        self,
        catalogue: Iterable[str] | Frame = (),
        model: WordVectors | str | os.PathLike[str] = "en",
        *,
        columns: Columns | None = None,
        ids: Ids | None = None,
        exhaustive: bool = False,
    ) -> None:
        """Load `model` if necessary, then embed and index the texts of `catalogue`."""
        id_column = ids if isinstance(ids, str) else None
        self._schema = RecordSchema(parse_columns(columns), id_column)
        self.model = ensure_model(model)
        self._embedder = SearchEmbedder(self.model)
        self._catalog, self._id_map = TextCatalog(), IdMap([] if id_column else None)
        lexicon = build_lexicon(self.model.words)
        self._shards = ShardSet(lexicon, bool(exhaustive), self._schema.relative_weights)
        self._pending: list[Int8TextVectors] = []
        """The embeddings of the rows that are not yet in a shard."""
        self._is_synchronized = True
        """Whether the shards reflect every change to the catalog."""
        self._lock = threading.RLock()
        self.add(catalogue, ids=None if id_column else ids)
        self._synchronize()

    def __len__(self) -> int:
        """Return the number of positions, including duplicate, empty and removed texts."""
        return len(self._catalog.texts)

    def __getitem__(self, position: int) -> str:
        """Return the text at `position`."""
        return self._schema.format_record(self._catalog.texts[position])

    def __repr__(self) -> str:
        return f"<spellvec Index: {len(self):,} texts>"

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle, without the lock, and without removed texts."""
        with self._lock:
            self._synchronize(compact=True)
            return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the pickled attributes `state`, and create a new lock."""
        vars(self).update(state, _lock=threading.RLock())

    @property
    def ids(self) -> list[RecordId | None] | None:
        """A copy of the id at each position (None if removed), or None for an index without ids."""
        return None if self._id_map.ids is None else list(self._id_map.ids)

    def add(self, texts: Iterable[str] | Frame, *, ids: Ids | None = None) -> None:
        """Embed `texts`, and append them at the next positions.

        Args:
            texts: as `catalogue`. A string is one text, and a dictionary of cells is one record.
            ids: required if the index has ids, unless `texts` has its id column.
        """
        records, id_list = self._schema.read_records(texts, ids)
        with self._lock:
            if records or id_list is not None:
                self._id_map.validate_new_ids(id_list, len(self))
            self._embed_new_records(records)
            if id_list is not None:
                self._id_map.extend(id_list)
            self._catalog.extend(records)

    def update(self, texts: Iterable[str] | Frame, *, ids: Ids | None = None) -> None:
        """Replace the texts that have `ids` with `texts`, at the same positions.

        Args:
            texts: as for `add`.
            ids: one id or several; positions for an index without ids. They are required unless
                `texts` has the index's id column.
        """
        records, id_list = self._schema.read_records(texts, ids)
        if id_list is None:
            raise SpellvecError("update requires `ids`: the ids or positions of the old texts.")
        with self._lock:
            positions = self._id_map.find_positions(id_list, len(self))
            self._embed_new_records(records)
            for position, record in zip(positions, records, strict=True):
                self._catalog.replace(position, record)

    def remove(self, ids: Ids) -> None:
        """Remove the texts that have `ids`. Their positions stay, as empty texts.

        Args:
            ids: one id or several; positions for an index without ids.
        """
        with self._lock:
            positions = self._id_map.find_positions(parse_ids(ids), len(self))
            for position in positions:
                self._catalog.replace(position, "")
            self._id_map.remove(positions)
            self._is_synchronized = False

    @overload
    def search(  # type: ignore[overload-overlap]
        self, queries: str, topn: int = ..., *, min_score: float = ..., exhaustive: bool = ...
    ) -> list[Match]: ...
    @overload
    def search(
        self,
        queries: Iterable[str],
        topn: int = ...,
        *,
        min_score: float = ...,
        exhaustive: bool = ...,
    ) -> list[list[Match]]: ...
    def search(
        self,
        queries: Iterable[str],
        topn: int = 10,
        *,
        min_score: float = 0,
        exhaustive: bool = False,
    ) -> list[Match] | list[list[Match]]:
        """Return the best matches of each query, exact ones first; for a string, a single list.

        Args:
            queries: a list or column of texts. An empty text has no matches.
            topn: the maximum number of matches per query.
            min_score: omit matches with a lower score, on a scale from 0 to 1.
            exhaustive: score every text, whatever the size of the catalog.
        """
        results = list(self.search_iter(queries, topn, min_score=min_score, exhaustive=exhaustive))
        return results[0] if isinstance(queries, str) else results

    def search_iter(
        self,
        queries: Iterable[str],
        topn: int = 10,
        *,
        min_score: float = 0,
        exhaustive: bool = False,
    ) -> Iterator[list[Match]]:
        """Lazily yield the list of best matches of each query, for more queries than fit in memory.

        `queries`, `topn`, `min_score` and `exhaustive` are as for `search`.
        """
        _validate_search_limits(topn, min_score)
        topn = min(int(topn), max(len(self), 1))
        return self._iter_results(
            iter_ordered_texts(queries, "queries"), topn, min_score, exhaustive
        )

    def near_duplicates(
        self, topn: int = 10, *, min_score: float = 0.8, exhaustive: bool = False
    ) -> Iterator[Pair]:
        """Yield each pair of similar catalog texts once.

        The duplicates of a text are paired with its first occurrence, and that with the first
        occurrences of its `topn` best matches. Texts that differ in a number, a sign, a currency or
        a code are never paired. `min_score` and `exhaustive` are as for `search`.
        """
        _validate_search_limits(topn, min_score)
        catalog, shards = self._synchronize()
        topn = min(int(topn), len(self)) + 1  # the first match is the text itself
        results = self._search_catalog_rows(catalog, shards, topn, min_score, exhaustive)
        return iter_duplicate_pairs(catalog, results)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the texts, their ids and embeddings, and the model to the directory `path`.

        With `overwrite`, an existing index there is replaced. Removed texts are not written.
        """
        with self._lock:
            catalog, shards = self._synchronize(compact=True)
            state = IndexState(
                catalog.texts,
                self._id_map.ids,
                shards.vectors,
                self._schema,
                self._embedder,
                shards.exhaustive,
            )
            write_index(state, Path(path).expanduser(), overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "auto") -> Self:
        """Load the index saved in the directory `path`. A torch model runs on `device`."""
        state = read_index(Path(path).expanduser(), device)
        columns = state.schema.column_weights or None
        index = cls((), state.embedder.model, columns=columns, exhaustive=state.exhaustive)
        index._schema, index._embedder = state.schema, state.embedder
        index._catalog, index._id_map = TextCatalog(state.texts), IdMap(state.ids)
        for vectors in state.shards:
            index._shards = index._shards.with_new_shard(index._catalog.distinct_texts, vectors)
        return index

    def _embed_new_records(self, records: list[str]) -> None:
        """Queue the embeddings of the `records` that have no row. The caller must add them all."""
        new_records = self._catalog.filter_new_texts(records)
        self._embedder.learn_literal_words(new_records, self._schema)
        batches = (
            new_records[batch] for batch in iter_slices(len(new_records), _EMBEDDING_BATCH_SIZE)
        )
        self._pending += [
            Int8TextVectors.from_floats(self._embedder.embed_records(batch, self._schema))
            for batch in batches
        ]
        self._is_synchronized = False

    def _synchronize(self, *, compact: bool = False) -> tuple[TextCatalog, ShardSet]:
        """Apply the changes since the last call to the shards; return the catalog and its shards.

        Deferring this makes many small changes as cheap as one large one. With `compact`, or if
        many rows were removed, both are rebuilt as if from the current texts.
        """
        with self._lock:
            catalog, shards = self._catalog, self._shards
            max_removed = _MAX_REMOVED_FRACTION * len(catalog.distinct_texts)
            if (compact and catalog.has_replacements) or len(catalog.removed_rows) > max_removed:
                vectors = Int8TextVectors.concatenate([*shards.vectors, *self._pending])
                old_rows, catalog = catalog.rows, TextCatalog(catalog.texts)
                shards = dataclasses.replace(shards, entries=())
                texts = list(map(self._schema.format_record, catalog.distinct_texts))
                self._embedder.prune_literal_words(texts)
                if texts := catalog.distinct_texts:
                    rows = np.array([old_rows[text] for text in texts])
                    shards = shards.with_new_shard(texts, vectors.select(rows))
            elif not self._is_synchronized:
                if self._pending:
                    # Concatenating first frees the pieces before the peak of memory use.
                    self._pending = [Int8TextVectors.concatenate(self._pending)]
                    shards = shards.with_merged_rows(catalog.distinct_texts, self._pending)
                shards = shards.without_rows(catalog.removed_rows)
            self._catalog, self._shards = catalog, shards
            self._pending, self._is_synchronized = [], True
            return catalog, shards

    def _iter_results(
        self, queries: Iterable[str], topn: int, min_score: float, exhaustive: bool
    ) -> Iterator[list[Match]]:
        """Yield the up to `topn` matches of each of `queries` that reach `min_score`."""
        for batch in _iter_query_batches(queries, topn):
            catalog, shards = self._synchronize()
            vectors = self._embedder.embed_texts(batch, is_query=True)
            depth = topn + _TIE_BREAK_ROW_COUNT
            rankings = rank_rows(shards, batch, vectors, depth, exhaustive=exhaustive)
            for query, ranking in zip(batch, rankings, strict=True):
                scores_by_row = select_rows(catalog, query, ranking, topn, min_score)
                yield list(itertools.islice(self._iter_matches(catalog, scores_by_row), topn))

    def _iter_matches(self, catalog: TextCatalog, scores: dict[int, float]) -> Iterator[Match]:
        """Yield a `Match` for each position of the rows of `catalog` that are keys of `scores`."""
        ids = self._id_map.ids
        for row, score in scores.items():
            text = self._schema.format_record(catalog.distinct_texts[row])
            for position in catalog.iter_positions(row):
                if ids is None:
                    yield Match(position, text, score)
                elif (record_id := ids[position]) is not None:
                    match = IdentifiedMatch(position, text, score)
                    match.id = record_id
                    yield match

    def _search_catalog_rows(
        self, catalog: TextCatalog, shards: ShardSet, topn: int, min_score: float, exhaustive: bool
    ) -> Iterator[tuple[int, dict[int, float]]]:
        """Yield each row of `shards`, with up to `topn` similar rows and their name scores.

        A row whose numbers, symbols or codes conflict with the query's is omitted.
        """
        has_conflict = IdentifierComparer(shards.lexicon).has_conflict
        records = catalog.distinct_texts[: sum(map(len, shards.vectors))]
        depth = topn + _TIE_BREAK_ROW_COUNT
        # Blocking finds rows by their spelling, which a high `min_score` requires.
        can_block = len(records) > _MAX_UNBLOCKED_ROWS and min_score >= _MIN_BLOCKED_SCORE
        candidates = None
        if can_block and not (exhaustive or shards.exhaustive):
            candidates = iter(find_similar_texts(records, 2 * depth))
        for batch in _iter_query_batches(records, topn):
            vectors = self._embedder.embed_records(batch, self._schema)
            rows = list(itertools.islice(candidates, len(batch))) if candidates else None
            rankings = rank_by_name_score(
                shards,
                batch,
                vectors,
                depth,
                exhaustive=exhaustive,
                in_catalog=True,
                candidates=rows,
            )
            for record, ranking in zip(batch, rankings, strict=True):
                scores = select_rows(catalog, record, ranking, topn, min_score, has_conflict)
                yield catalog.rows[record], scores


def _iter_query_batches(queries: Iterable[str], topn: int) -> Iterator[list[str]]:
    """Batch `queries` so that their characters and their `topn` matches each fit in memory."""
    batch_size = min(_QUERY_BATCH_SIZE, _MAX_BATCH_MATCHES // topn + 1)
    return iter_text_batches(queries, _MAX_BATCH_CHARACTERS, batch_size)


def _validate_search_limits(topn: int, min_score: float) -> None:
    """Raise SpellvecError unless `topn` is a positive integer and `min_score` is from 0 to 1."""
    validate_positive_int("topn", topn)
    if not isinstance(min_score, numbers.Real) or not 0 <= min_score <= 1:
        raise SpellvecError(f"min_score is {min_score!r:.40}; expected a number from 0 to 1.")
