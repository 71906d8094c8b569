"""Resolution of whole texts: each token becomes one word, or a mixture of a few words."""

from typing import NamedTuple, Self

import numpy as np

from spellvec.core.arrays import (
    Floats,
    Ints,
    average_bags,
    compute_offsets,
    get_nonzero_row_mask,
    iter_slices,
    normalize_rows,
    sum_bags,
)
from spellvec.core.system import map_parallel
from spellvec.models.character.context_resolution import (
    ContextModel,
    Hypotheses,
    resolve_in_context,
)
from spellvec.models.character.embedding_store import EmbeddingStore
from spellvec.models.character.resolver import TOP_CANDIDATE_COUNT, Resolver
from spellvec.spelling.bigram_model import UNKNOWN_WORD
from spellvec.text.token_indexer import split_lines

HYPOTHESIS_COUNT = TOP_CANDIDATE_COUNT + 1
_ROW_BATCH_SIZE = 2048


class ResolvedStrings(NamedTuple):
    """Distinct strings, resolved out of context."""

    hypotheses: Hypotheses
    vectors: Floats
    """(strings, dim) uncorrected vectors: of a vocabulary word, a new word or a compound."""
    pooling_weights: Floats
    """(strings,) weight of each of `vectors` in the mean of a text."""

    @classmethod
    def from_vectors(cls, word_ids: Ints, vectors: Floats, pooling_weights: Floats) -> Self:
        """Build strings without corrections. `word_ids` are vocabulary indices, or -1."""
        ids = np.zeros((len(word_ids), HYPOTHESIS_COUNT), np.intp)
        odds = np.zeros(ids.shape, np.float32)
        ids[:, -1], odds[:, -1] = np.where(word_ids >= 0, word_ids, UNKNOWN_WORD), 1
        pooling_weights = pooling_weights * get_nonzero_row_mask(vectors)
        return cls(Hypotheses(ids, odds, odds.copy()), vectors, pooling_weights)

    def take(self, indices: Ints) -> ResolvedStrings:
        """Return a copy of the strings at `indices`."""
        hypotheses = Hypotheses._make(array[indices] for array in self.hypotheses)
        return ResolvedStrings(hypotheses, self.vectors[indices], self.pooling_weights[indices])


class MixtureComponents(NamedTuple):
    """The words of each mixture, as a ragged array."""

    indices: Ints
    """(components,) indices in `ResolvedTexts.word_ids`."""
    offsets: Ints
    """(mixtures + 1,) offsets of each mixture's components."""
    probabilities: Floats
    mixture_weights: Floats


_NO_MIXTURES = MixtureComponents(
    np.zeros(0, np.intp), np.zeros(1, np.intp), np.zeros(0, np.float32), np.zeros(0, np.float32)
)


class ResolvedTexts(NamedTuple):
    """A batch of texts whose tokens index a matrix of word rows followed by mixture rows."""

    word_ids: Ints
    """(words,) vocabulary index, or `UNKNOWN_WORD`, of each word that a token may stand for."""
    rows: Floats
    """(words + mixtures, dim). `fill_mixture_rows` initializes the rows of the mixtures."""
    pooling_weights: Floats
    """(words,)."""
    mixtures: MixtureComponents
    token_rows: Ints
    """(tokens,) indices in `rows`."""
    offsets: Ints
    """(texts + 1,) offsets of each text in `token_rows`."""

    @property
    def vectors(self) -> Floats:
        """A (words, dim) view of the word rows."""
        return self.rows[: len(self.word_ids)]

    def fill_mixture_rows(self, threads: int | None) -> Floats:
        """Compute the mixture rows in place from the word rows, and return `rows`."""
        indices, offsets, _, weights = self.mixtures
        if len(indices):
            sum_bags(self.rows, indices, weights, offsets, threads, self.rows[len(self.word_ids) :])
        return self.rows

    def compute_row_weights(self) -> Floats:
        """Return the pooling weight of each of `rows`. A mixture's is its expected value."""
        indices, offsets, probabilities, _ = self.mixtures
        if not len(indices):
            return self.pooling_weights
        expected = np.add.reduceat(self.pooling_weights[indices] * probabilities, offsets[:-1])
        return np.concatenate([self.pooling_weights, expected])


class TextResolver:
    """Corrects the tokens of texts in context, and pools their vectors."""

    def __init__(
        self,
        embeddings: EmbeddingStore,
        pooling_weights: Floats,
        resolver: Resolver | None,
        context: ContextModel | None,
    ) -> None:
        self.embeddings, self.pooling_weights = embeddings, pooling_weights
        self._resolver, self.context = resolver, context

    @property
    def has_unit_embeddings(self) -> bool:
        """Whether mixtures and out-of-vocabulary strings are scaled to unit length in a mean."""
        return self._resolver is not None and self._resolver.center is None

    def resolve_strings(self, words: list[str], word_ids: Ints) -> ResolvedStrings:
        """Resolve distinct `words` out of context. `word_ids` are vocabulary indices, or -1."""
        assert self._resolver
        encoder, known_ids = self._resolver.encoder, np.maximum(word_ids, 0)
        vectors = np.empty((len(words), encoder.dim), np.float32)

        def fill_vectors(batch: slice) -> None:
            vectors[batch] = self.embeddings.get_rows(known_ids[batch])

        map_parallel(fill_vectors, list(iter_slices(len(words), _ROW_BATCH_SIZE)), encoder.threads)
        strings = ResolvedStrings.from_vectors(word_ids, vectors, self.pooling_weights[word_ids])
        (ids, odds, mixture_weights), _, pooling_weights = strings
        if self.context:
            ids[:, :-1], odds[:, :-1] = self.context.compute_correction_odds(
                known_ids, self._resolver.frequencies
            )
            mixture_weights[:] = odds
        if len(unknown := (word_ids < 0).nonzero()[0]):
            result = self._resolver.resolve_strings([words[i] for i in unknown.tolist()])
            vectors[unknown], ids[unknown, :-1] = result.literal_vectors, result.word_ids
            pooling_weights[unknown] = result.literal_pooling_weights
            # `COMPOUND` and `NEW_WORD` are summed into one hypothesis: the uncorrected string.
            starts = np.arange(HYPOTHESIS_COUNT)
            odds[unknown] = np.add.reduceat(result.probabilities, starts, axis=1)
            mixture_weights[unknown] = np.add.reduceat(result.mixture_weights, starts, axis=1)
        return strings

    def resolve_texts(self, strings: ResolvedStrings, tokens: Ints) -> ResolvedTexts:
        """Resolve `tokens` in context. They index `strings`, with `LINE_END` after each text."""
        hypotheses, rows, pooling_weights = strings
        word_ids = hypotheses.word_ids[:, -1]
        if not np.count_nonzero(hypotheses.odds[:, :-1]):
            return ResolvedTexts(
                word_ids, rows, pooling_weights, _NO_MIXTURES, *split_lines(tokens)
            )
        positions, probabilities, weights = resolve_in_context(hypotheses, tokens, self.context)
        mask = weights > 0
        mixture_ids, columns = mask.nonzero()
        indices = tokens[positions][mixture_ids].astype(np.intp)
        if len(positions):
            is_correction = columns < TOP_CANDIDATE_COUNT
            corrections = hypotheses.word_ids[indices[is_correction], columns[is_correction]]
            added_ids, inverse = np.unique(corrections, return_inverse=True)
            indices[is_correction] = inverse + len(word_ids)
            word_ids = np.concatenate([word_ids, added_ids])
            rows = np.empty((len(word_ids) + len(positions), rows.shape[1]), np.float32)
            added_rows = self.embeddings.get_rows(added_ids)
            np.concatenate([strings.vectors, added_rows], out=rows[: len(word_ids)])
            pooling_weights = np.concatenate([pooling_weights, self.pooling_weights[added_ids]])
            tokens = tokens.copy()
            tokens[positions] = np.arange(len(word_ids), len(rows))
        offsets = compute_offsets(mask.sum(axis=1))
        mixtures = MixtureComponents(indices, offsets, probabilities[mask], weights[mask])
        return ResolvedTexts(word_ids, rows, pooling_weights, mixtures, *split_lines(tokens))

    def compute_means(self, texts: ResolvedTexts, threads: int | None = 1) -> Floats:
        """Return the (texts, dim) weighted mean of the token vectors of each of `texts`."""
        rows, tokens = texts.fill_mixture_rows(threads), texts.token_rows
        if self.has_unit_embeddings:
            is_mixed = np.ones(len(rows), bool)
            np.less(texts.word_ids, 0, out=is_mixed[: len(texts.word_ids)])
            rows[is_mixed] = normalize_rows(rows[is_mixed])
        weights = texts.compute_row_weights()[tokens]
        return average_bags(rows, tokens, weights, texts.offsets, threads)
