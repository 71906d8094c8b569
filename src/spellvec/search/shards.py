"""A catalog's rows in a few shards, so that adding texts does not rebuild the whole index."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spellvec.core import registry
from spellvec.core.arrays import Ints
from spellvec.errors import MissingExtraError
from spellvec.search.bm25 import Bm25Scorer
from spellvec.search.lexicon import Lexicon
from spellvec.search.scoring import CatalogStatistics, IndexShard, Int8TextVectors
from spellvec.search.terms import extract_terms

if TYPE_CHECKING:
    from spellvec.search.candidates import CandidateFinder

_MAX_EXHAUSTIVE_ROWS = 100_000
_MAX_SMALL_SHARD_ROWS = 5_000
"""A shard of this size is as fast to score in full as by candidates."""
_MIN_SHARD_SIZE_RATIO = 8
"""A shard is merged with the rows after it unless it is this many times larger."""
_MAX_SINGLE_SHARD_ROWS = 200
"""Up to this size, every addition rebuilds the whole catalog, so that its weights are exact."""


class ShardEntry(NamedTuple):
    """A shard, the catalog row at which it starts, and its candidate finder if it is large."""

    start: int
    shard: IndexShard
    finder: CandidateFinder | None
    removed_rows: Ints = np.empty(0, np.intp)
    """The rows whose texts were removed, as indices within the shard."""


@dataclasses.dataclass(frozen=True)
class ShardSet:
    """The shards of a catalog. Immutable, so a search can run while another thread adds texts."""

    lexicon: Lexicon
    exhaustive: bool
    column_weights: tuple[float, ...] = ()
    """The weight of each cell of a row; empty if rows are plain texts."""
    entries: tuple[ShardEntry, ...] = ()

    @property
    def vectors(self) -> list[Int8TextVectors]:
        """The quantized embeddings of each shard, in row order."""
        return [entry.shard.vectors for entry in self.entries]

    def with_merged_rows(
        self, texts: Sequence[str], new_vectors: list[Int8TextVectors]
    ) -> ShardSet:
        """Return a copy with new rows appended, merged with the trailing shards that are small.

        Shard sizes thus decrease geometrically, and there are few shards.

        Args:
            texts: the distinct texts of all rows, old and new.
            new_vectors: the embeddings of the new rows, which are the last of `texts`.
        """
        entries, pieces = list(self.entries), list(new_vectors)
        row_count = sum(map(len, pieces))
        while entries and (
            len(texts) <= _MAX_SINGLE_SHARD_ROWS
            or len(entries[-1].shard) < _MIN_SHARD_SIZE_RATIO * row_count
        ):
            pieces.insert(0, entries.pop().shard.vectors)
            row_count += len(pieces[0])
        before = dataclasses.replace(self, entries=tuple(entries))
        return before.with_new_shard(texts, Int8TextVectors.concatenate(pieces))

    def with_new_shard(self, texts: Sequence[str], vectors: Int8TextVectors) -> ShardSet:
        """Return a copy with one more shard, without merging or reweighting the existing ones.

        Args:
            texts: the distinct texts of all rows of the catalog.
            vectors: the embeddings of the new shard's rows, which follow those of the last shard.
        """
        start = sum(map(len, self.vectors))
        stop = start + len(vectors)
        terms = extract_terms(texts[start:stop], self.lexicon, self.column_weights)
        center = self.entries[0].shard.center if self.entries else vectors.compute_center()
        shard_terms = [*(entry.shard.terms for entry in self.entries), terms]
        shard = IndexShard(terms, vectors, CatalogStatistics(shard_terms, center))
        is_large = stop > _MAX_EXHAUSTIVE_ROWS and len(shard) > _MAX_SMALL_SHARD_ROWS
        finder = _build_candidate_finder(shard) if is_large and not self.exhaustive else None
        return dataclasses.replace(self, entries=(*self.entries, ShardEntry(start, shard, finder)))

    def without_rows(self, rows: Iterable[int]) -> ShardSet:
        """Return a copy in which exactly the catalog `rows` are excluded from all results."""
        removed = np.array(sorted(rows), np.intp)
        entries = []
        for entry in self.entries:
            first, last = removed.searchsorted([entry.start, entry.start + len(entry.shard)])
            entries.append(entry._replace(removed_rows=removed[first:last] - entry.start))
        return dataclasses.replace(self, entries=tuple(entries))

    @functools.cached_property
    def mean_length(self) -> float:
        """The mean number of distinct words in a row."""
        word_count = sum(entry.shard.terms.words.matrix.nnz for entry in self.entries)
        return float(word_count / max(sum(map(len, self.vectors)), 1))

    @functools.cached_property
    def bm25(self) -> Bm25Scorer:
        """The BM25 scorer of all rows. There must be at least one row that has a word."""
        return Bm25Scorer([entry.shard.inverted_index for entry in self.entries], self.lexicon)

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields to pickle, without the cached properties."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _build_candidate_finder(shard: IndexShard) -> CandidateFinder | None:
    """Build the approximate retriever of `shard`; warn and return None if Faiss is missing."""
    try:
        with registry.translate_import_errors():
            from spellvec.search.candidates import CandidateFinder
    except MissingExtraError as error:
        warnings.warn(
            f"Every text of this large catalog is scored, which is slow. {error}", stacklevel=2
        )
        return None
    return CandidateFinder(shard)
