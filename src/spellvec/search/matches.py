"""The results of an index: a query's matches, and pairs of near-duplicates."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from spellvec.search.catalog import TextCatalog
from spellvec.search.ranking import Ranking, round_and_rerank
from spellvec.search.records import RecordId


class Match(NamedTuple):
    """A search result: a catalog text, with its position and score."""

    position: int
    """The index of the text in the catalog, from 0."""
    text: str
    """The text as it was added. Several columns are joined by spaces."""
    score: float
    """Above 0. Only an exact match has 1."""

    @property
    def id(self) -> RecordId:
        """The text's id if the index has ids, and otherwise its position."""
        return self.position


class IdentifiedMatch(Match):
    """A match from an index with ids. It unpacks to the same three fields."""

    id: RecordId = ""

    def __repr__(self) -> str:
        position, text, score = self
        return f"Match(id={self.id!r}, {position=}, {text=}, {score=})"


class Pair(NamedTuple):
    """The positions of two near-duplicate texts, with `first` < `second`, and their score."""

    first: int
    second: int
    score: float


def select_rows(
    catalog: TextCatalog,
    query: str,
    ranking: Ranking,
    topn: int,
    min_score: float,
    has_conflict: Callable[[str, str], bool] | None = None,
) -> dict[int, float]:
    """Return up to `topn` rows of `catalog` with their final scores, best first.

    The exact matches of `query` come first. The rows of `ranking` follow if they reach `min_score`,
    unless `has_conflict(query, row's text)` is true.
    """
    scores, texts = dict.fromkeys(catalog.find_exact_rows(query, topn), 1.0), catalog.distinct_texts
    for score, row in round_and_rerank(query, ranking, texts.__getitem__):
        if len(scores) == topn or not score or score < min_score:
            break
        if row not in scores and not (has_conflict and has_conflict(query, texts[row])):
            scores[row] = score
    return scores


def iter_duplicate_pairs(
    catalog: TextCatalog, results: Iterable[tuple[int, dict[int, float]]]
) -> Iterator[Pair]:
    """Yield each pair of near-duplicate positions of `catalog` once.

    Identical texts are paired with their first occurrence, with a score of 1.

    Args:
        results: each row, ascending, with the `select_rows` of its own text, which starts with it.
    """
    reported = set()
    for row, matches in results:
        if not (positions := list(catalog.iter_positions(row))):
            continue
        yield from (Pair(positions[0], repeat, 1.0) for repeat in positions[1:])
        for other, score in itertools.islice(matches.items(), 1, None):
            if other > row:
                reported.add((row, other))
            elif (other, row) in reported:
                reported.remove((other, row))
                continue
            for position in itertools.islice(catalog.iter_positions(other), 1):
                yield Pair(min(positions[0], position), max(positions[0], position), score)
