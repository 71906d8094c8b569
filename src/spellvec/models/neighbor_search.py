"""Exhaustive nearest-neighbor search over word vectors, by cosine similarity."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TypedDict

from spellvec.core.arrays import Floats, iter_slices, select_top_k
from spellvec.spelling.word_forms import is_variant

Neighbors = list[tuple[str, float]]
"""(word, score) pairs, highest score first."""
SearchResult = Neighbors | Floats
"""With `topn=None`, a search returns the score of every searched word instead of the top pairs."""

_MAX_SCORES_PER_BATCH = 1 << 25
_MIN_QUERY_BATCH_SIZE = 128


class Filters(TypedDict, total=False):
    """Keyword arguments that restrict the words that a search returns."""

    candidates: Iterable[str] | None
    """Search only these words. An open-vocabulary model accepts any strings."""
    min_count: int | None
    """Search only words that occurred at least this many times in training."""
    exclude_variants: bool
    """Exclude spelling variants and inflections of the query's words."""


class SearchLimits(Filters, total=False):
    """The `Filters`, and gensim's limit on the vocabulary."""

    restrict_vocab: int | None
    """Search only this many words from the start of the vocabulary."""


@dataclasses.dataclass(frozen=True)
class NeighborSearch:
    """Scores queries against a fixed list of words, and selects the top words."""

    words: list[str]
    vectors: Floats
    """Shape (len(words), dim), not normalized."""
    inverse_norms: Floats
    """Shape (len(words),): the factors that scale `vectors` to unit length."""
    exclude_variants: bool = False

    def iter_cosines(self, query_vectors: Floats) -> Iterator[Floats]:
        """Yield the cosines with all `words`, for each unit-length row of `query_vectors`."""
        batch_size = max(_MAX_SCORES_PER_BATCH // max(len(self.words), 1), _MIN_QUERY_BATCH_SIZE)
        for batch in iter_slices(len(query_vectors), batch_size):
            for scores in query_vectors[batch] @ self.vectors.T:
                scores *= self.inverse_norms
                yield scores

    def compute_cosmul_scores(self, key_vectors: Floats, positive_count: int) -> Floats:
        """Return the 3CosMul score (Levy and Goldberg 2014) of each of `words`.

        Args:
            key_vectors: shape (key_count, dim), the positive keys and then the negative ones.
            positive_count: the number of positive keys.
        """
        shifted = (1 + key_vectors @ self.vectors.T * self.inverse_norms) / 2
        scores: Floats = shifted[:positive_count].prod(0) / (
            shifted[positive_count:].prod(0) + 1e-6
        )
        return scores

    def select_neighbors(
        self, scores: Floats, topn: int | None, query_words: set[str]
    ) -> SearchResult:
        """Return the `topn` words by `scores`, excluding `query_words`; or `scores` for None."""
        if topn is None:
            return scores
        candidate_count = topn + len(query_words)
        while topn > 0:
            neighbors = [
                (word, float(scores[index]))
                for index in select_top_k(scores, candidate_count)
                if (word := self.words[index]) not in query_words
                and not (self.exclude_variants and any(is_variant(word, w) for w in query_words))
            ]
            if len(neighbors) >= topn or candidate_count >= len(self.words):
                return neighbors[:topn]
            candidate_count *= 4
        return []
