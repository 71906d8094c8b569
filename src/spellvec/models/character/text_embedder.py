"""Embedding of tokenized texts, from a cache of everything that depends on a word alone."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Floats, Ints, normalize_rows
from spellvec.models.character.context_resolution import Hypotheses
from spellvec.models.character.text_network_runtime import WINDOW_SIZE, TextNetwork
from spellvec.models.character.text_resolution import (
    HYPOTHESIS_COUNT,
    ResolvedStrings,
    TextResolver,
)
from spellvec.models.character.window_resolution import TokenMixture, resolve_window
from spellvec.models.character.word_cache import MAX_STORED_BATCH_SIZE, WordCache
from spellvec.text.token_indexer import index_words

StringResolver = Callable[[list[str]], ResolvedStrings]
"""The model's method that resolves words out of context. Storing it would be a reference cycle."""


class TextEmbedder:
    """Embeds one text or a batch, with or without a text network. It is thread-safe.

    Args:
        words: the words that are cheap enough to prefetch, most frequent first.
        network: `None` gives the weighted mean.
    """

    def __init__(
        self,
        text_resolver: TextResolver,
        words: list[str],
        dim: int,
        network: TextNetwork | None,
    ) -> None:
        self._text_resolver = text_resolver
        self._get_frequent_words = lambda: words[:MAX_STORED_BATCH_SIZE]
        self._network = network
        self._record_type = np.dtype([
            ("vector", np.float32, (dim,)),
            ("features", np.float32, (network.architecture["width"] if network else 0,)),
            ("pooling_weight", np.float32),
            ("is_ambiguous", np.int32),  # whether it has a candidate correction
            ("word_ids", np.int32, (HYPOTHESIS_COUNT,)),
            ("odds", np.float32, (HYPOTHESIS_COUNT,)),
            ("mixture_weights", np.float32, (HYPOTHESIS_COUNT,)),
        ])  # fmt: skip
        self._cache = WordCache((), self._record_type)

    def embed_words(self, resolve: StringResolver, words: list[str], threads: int | None) -> Floats:
        """Return the (1, dim) vector of the text whose tokens are `words`.

        A text of one window is pooled directly from the records of its tokens.
        """
        if not 0 < len(words) <= WINDOW_SIZE:
            return self.embed(resolve, *index_words(words), threads)
        records, resolver = self._fetch_records(resolve, words), self._text_resolver
        word_ids, mixtures = records["word_ids"], []
        if any(is_ambiguous := records["is_ambiguous"].tolist()):
            positions = itertools.compress(itertools.count(), is_ambiguous)
            odds = {position: records["odds"][position].tolist() for position in positions}
            if mixtures := resolve_window(word_ids, odds, resolver.context):
                self._mix_records(records, mixtures)
        rows, weights = records["vector"], records["pooling_weight"]
        if not (total := sum(weights.tolist())):
            return np.zeros_like(rows[:1])
        if self._network:
            tokens = np.arange(len(words))[None]
            return self._network.embed_windows(rows, weights, records["features"], tokens)
        typed_ids = word_ids[:, -1].tolist()
        if (mixtures or min(typed_ids) < 0) and resolver.has_unit_embeddings:
            mixed = [mixture.position for mixture in mixtures]
            mixed += [position for position, word_id in enumerate(typed_ids) if word_id < 0]
            rows[mixed] = normalize_rows(rows[mixed])
        return cast(Floats, (weights / total)[None] @ rows)

    def embed(
        self, resolve: StringResolver, words: list[str], tokens: Ints, threads: int | None
    ) -> Floats:
        """Return (texts, dim) vectors. `tokens` index `words`, with `LINE_END` after each text."""
        records = self._fetch_records(resolve, words)
        strings = ResolvedStrings(
            _get_hypotheses(records), records["vector"], records["pooling_weight"]
        )
        texts = self._text_resolver.resolve_texts(strings, tokens)
        if (network := self._network) is None:
            return self._text_resolver.compute_means(texts, threads)
        features, added = records["features"], slice(len(words), None)
        rows, weights = texts.rows, texts.compute_row_weights()
        if len(rows) > len(words):  # Corrections and mixtures depend on the context.
            network.add_shifts(texts.vectors[added], texts.word_ids[added])
            texts.fill_mixture_rows(threads)
            added_features = network.compute_features(rows[added], weights[added], threads)
            features = np.concatenate([features, added_features])
        return network.embed(rows, weights, features, texts.token_rows, texts.offsets, threads)

    def fetch_hypotheses(self, resolve: StringResolver, words: list[str]) -> Hypotheses:
        """Return what each of `words` may stand for, out of context."""
        return _get_hypotheses(self._fetch_records(resolve, words))

    def _mix_records(self, records: npt.NDArray[Any], mixtures: list[TokenMixture]) -> None:
        """Overwrite the vector, weight and features of each token of `mixtures` in `records`."""
        rows, weights, network = records["vector"], records["pooling_weight"], self._network
        embeddings, word_weights = (
            self._text_resolver.embeddings,
            self._text_resolver.pooling_weights,
        )
        for position, probabilities, factors in mixtures:
            priors = records["mixture_weights"][position].tolist()
            odds = list(map(operator.mul, priors, factors, strict=True))
            row, total, ids = rows[position], sum(odds), records["word_ids"][position].tolist()
            row *= odds[-1] / total
            weight = probabilities[-1] * weights.item(position) if odds[-1] else 0
            for word_id, word_odds, probability in zip(ids[:-1], odds, probabilities, strict=False):
                if word_odds:
                    correction = embeddings.get_row(word_id)
                    if network:
                        network.add_shift(correction, word_id)
                    row += correction * (word_odds / total)
                    weight += probability * word_weights.item(word_id)
            weights[position] = weight
        if network:
            records["features"] = network.compute_features(rows, weights)

    def _fetch_records(self, resolve: StringResolver, words: list[str]) -> npt.NDArray[Any]:
        compute = functools.partial(self._compute_records, resolve)
        return self._cache.fetch(words, compute, self._get_frequent_words)

    def _compute_records(self, resolve: StringResolver, words: list[str]) -> npt.NDArray[Any]:
        """Return one record for each of `words`. With a network, its vector includes the shift."""
        hypotheses, vectors, weights = resolve(words)
        records = np.empty(len(words), self._record_type)
        if self._network:
            self._network.add_shifts(vectors, hypotheses.word_ids[:, -1])
            records["features"] = self._network.compute_features(vectors, weights)
        records["vector"], records["pooling_weight"] = vectors, weights
        records["word_ids"], records["odds"], records["mixture_weights"] = hypotheses
        records["is_ambiguous"] = hypotheses.odds[:, :-1].any(axis=1)
        return records


def _get_hypotheses(records: npt.NDArray[Any]) -> Hypotheses:
    return Hypotheses(records["word_ids"], records["odds"], records["mixture_weights"])
