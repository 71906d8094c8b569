"""Selection, blending and tie-breaking of scored catalog rows."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from rapidfuzz import fuzz

from spellvec.core.arrays import Floats, Ints, find_kth_largest
from spellvec.search.folding import compute_exact_key

_MAX_FUZZY_SCORE = 0.999
_SCORE_DECIMALS = 4
_TIE_BREAK_CHARACTERS = 1000
"""The length of the prefixes whose edit distance breaks a tie."""

Ranking = tuple[Ints, Floats]
"""Row indices and their scores, by descending score and then ascending row."""


def select_near_top(scores: Floats, topn: int, factor: float = 1) -> Ints:
    """Return the indices of positive `scores` that reach `factor` times the `topn`-th highest."""
    min_score = find_kth_largest(scores, topn) * factor if topn < len(scores) else 0
    return (scores >= min_score if min_score > 0 else scores > 0).nonzero()[0]


def rank_top_rows(rows: Ints, scores: Floats, topn: int) -> Ranking:
    """Return up to `topn` of `rows` with their `scores`, highest first, omitting scores of 0.

    The top rows are selected in linear time before they are sorted.
    """
    indices = select_near_top(scores, topn)
    return sort_by_score(rows[indices], scores[indices], topn)


def sort_by_score(rows: Ints, scores: Floats, topn: int) -> Ranking:
    """Sort `rows` and `scores` by descending score, then ascending row; return the first `topn`."""
    order = np.lexsort((rows, -scores))[:topn]
    return rows[order], scores[order]


def merge_rankings(rankings: Sequence[Ranking], topn: int) -> Ranking:
    """Return the `topn` best rows of `rankings`, which are disjoint and at most `topn` long."""
    if len(rankings) == 1:
        return rankings[0]
    rows, scores = map(np.concatenate, zip(*rankings, strict=True))
    return sort_by_score(rows, scores, topn)


def blend_rankings(rankings: Sequence[Ranking], weights: Sequence[float], depth: int) -> Ranking:
    """Rank the rows of `rankings` by the weighted sum of their scores, and keep the best `depth`.

    A row that is absent from a ranking of `depth` rows gets that ranking's lowest score. If it is
    absent from a shorter ranking, which is therefore complete, it gets 0.
    """
    all_rows = np.unique(np.concatenate([rows for rows, _ in rankings]))
    blended = np.zeros(len(all_rows), np.float32)
    for (rows, scores), weight in zip(rankings, weights, strict=True):
        filled = np.full(len(all_rows), scores[-1] if len(rows) == depth else 0, np.float32)
        filled[all_rows.searchsorted(rows)] = scores
        blended += weight * filled
    return sort_by_score(all_rows, blended, depth)


def round_and_rerank(
    query: str, ranking: Ranking, get_text: Callable[[int], str]
) -> Iterator[tuple[float, int]]:
    """Yield the (score, row) pairs of `ranking`, with scores rounded and ties broken.

    Scores get four decimals and are capped at 0.999, since 1 is reserved for exact matches. Rows
    with equal scores are ordered by the edit similarity of `get_text(row)` to `query`.
    """

    def compute_similarity(row: int) -> float:
        """Return the edit similarity, from 0 to 100, of `query` and the text of `row`.

        Only their first 1,000 characters are compared, ignoring case and extra whitespace.
        """
        text = get_text(row)[:_TIE_BREAK_CHARACTERS]
        return fuzz.ratio(query[:_TIE_BREAK_CHARACTERS], text, processor=compute_exact_key)

    rows, scores = ranking
    rounded = np.minimum(scores.astype(float).round(_SCORE_DECIMALS), _MAX_FUZZY_SCORE).tolist()
    scored = zip(rounded, rows.tolist(), strict=True)
    if len(set(rounded)) == len(rounded):
        yield from scored
        return
    for _, group in itertools.groupby(scored, operator.itemgetter(0)):
        if len(tied := list(group)) > 1:
            tied.sort(key=lambda pair: (-compute_similarity(pair[1]), pair[1]))
        yield from tied
