"""fastText and floret models, which embed a word as the mean of its hashed character n-grams."""

import dataclasses
import itertools
import re
from collections import defaultdict
from typing import Self

import numpy as np

from spellvec.core import arrays
from spellvec.core.arrays import Arrays, Floats, Ints
from spellvec.core.system import map_parallel
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.subword_ngrams import FloretNgramHasher, NgramHasher

_WORD_BATCH_SIZE = 2048
_FASTTEXT_WORD = re.compile(r"[^ \t-\r]+")


class NgramVectors(WordVectors):
    """A model whose word vector is the mean of the word's n-gram rows and its own row, if any."""

    _hasher_class: type[NgramHasher]

    def __init__(
        self,
        vocabulary: Vocabulary,
        ngrams: NgramHasher,
        word_rows: Floats,
        ngram_rows: Floats,
        buckets: Ints | None = None,
    ) -> None:
        """Create a model from its input embeddings.

        Args:
            vocabulary: the known words.
            ngrams: maps a word to the hash buckets of its n-grams.
            word_rows: shape (n, dim), for the first n known words.
            ngram_rows: shape (len(buckets), dim).
            buckets: the sorted buckets that have a row; the others are zero. None means all.
        """
        super().__init__(vocabulary, word_rows.shape[1])
        self.ngrams, self.buckets = ngrams, buckets
        self.word_rows, self.ngram_rows = word_rows, ngram_rows

    def to_state(self) -> ModelState:
        weights: Arrays = {"word_rows": self.word_rows, "ngram_rows": self.ngram_rows}
        if self.buckets is not None:
            weights["buckets"] = self.buckets
        return ModelState({"ngrams": dataclasses.asdict(self.ngrams)}, weights)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        ngrams, weights = cls._hasher_class(**files.config["ngrams"]), files.weights
        word_rows = weights["word_rows"][: len(vocabulary.words)]
        return cls(vocabulary, ngrams, word_rows, weights["ngram_rows"], weights.get("buckets"))

    def _embed_known(self, word_ids: Ints) -> Floats:
        sums, ngram_counts = self._sum_ngram_rows([self.words[word_id] for word_id in word_ids])
        has_row = word_ids < len(self.word_rows)
        sums[has_row] += self.word_rows[word_ids[has_row]]
        return np.divide(sums, np.maximum(ngram_counts + has_row[:, None], 1), out=sums)

    def _embed_unknown(self, words: list[str]) -> Floats:
        sums, ngram_counts = self._sum_ngram_rows(words)
        return np.divide(sums, np.maximum(ngram_counts, 1), out=sums)

    def _sum_ngram_rows(self, words: list[str]) -> tuple[Floats, Floats]:
        """Return the sums of n-gram rows, (len(words), dim), and their counts, (len(words), 1)."""
        sums = np.zeros((len(words), self.dim), np.float32)
        ngram_counts = np.empty((len(words), 1), np.float32)

        def sum_batch(batch: slice) -> None:
            buckets, offsets = self.ngrams.hash_words(words[batch])
            ngram_counts[batch, 0] = offsets[1:] - offsets[:-1]
            if len(self.ngram_rows):
                indices, weights = self._find_row_indices(buckets)
                arrays.sum_bags(self.ngram_rows, indices, weights, offsets, out=sums[batch])

        batches = list(arrays.iter_slices(len(words), _WORD_BATCH_SIZE))
        map_parallel(sum_batch, batches, self.threads)
        return sums, ngram_counts

    def _find_row_indices(self, buckets: Ints) -> tuple[Ints, Floats]:
        """Return each bucket's index in `ngram_rows`, and a weight: 1, or 0 if it has no row."""
        if self.buckets is None:
            return buckets, np.ones(len(buckets), np.float32)
        indices = np.searchsorted(self.buckets[:-1], buckets.astype(self.buckets.dtype))
        return indices, (self.buckets[indices] == buckets).astype(np.float32)

    def _pool_texts(self, texts: list[str]) -> Floats:
        """Pool `texts`; for an imported model, as `get_sentence_vector` of fastText and floret."""
        if self.tokenizer:
            return super()._pool_texts(texts)
        sentences = list(map(_FASTTEXT_WORD.findall, texts))
        unique_ids: dict[str, int] = defaultdict(itertools.count().__next__)
        indices = np.fromiter(map(unique_ids.__getitem__, itertools.chain(*sentences)), np.intp)
        vectors = arrays.normalize_rows(self.embed(unique_ids, missing="zeros"))
        weights = arrays.get_nonzero_row_mask(vectors).astype(np.float32)
        offsets = arrays.compute_offsets(list(map(len, sentences)))
        return arrays.average_bags(vectors, indices, weights[indices], offsets)


class FloretVectors(NgramVectors):
    """A floret model: a word and each of its n-grams hash to a few rows of one small matrix."""

    kind = "floret"
    open_vocabulary = True
    _hasher_class = FloretNgramHasher


class SubwordVectors(NgramVectors):
    """A fastText model: each known word has a row, and each n-gram hashes to one bucket's row."""

    kind = "subword"
    _hasher_class = NgramHasher

    @property
    def open_vocabulary(self) -> bool:  # type: ignore[override]
        """False for a model that was trained without n-grams."""
        return self.ngrams.buckets > 0 and self.ngrams.max_n > 0

    def with_vectors(self, vocabulary: Vocabulary, vectors: Floats) -> SubwordVectors:
        """Return a model with the same n-gram rows, which embeds `vocabulary` as `vectors`."""
        sums, ngram_counts = self._sum_ngram_rows(vocabulary.words)
        word_rows = vectors * (ngram_counts + 1) - sums
        return SubwordVectors(vocabulary, self.ngrams, word_rows, self.ngram_rows, self.buckets)

    def bucket_rows(self, start: int, stop: int) -> Floats:
        """Return the rows of the buckets in `range(start, stop)`, with zeros for unused buckets."""
        if self.buckets is None:
            return self.ngram_rows[start:stop]
        span = slice(*np.searchsorted(self.buckets, np.array([start, stop], self.buckets.dtype)))
        rows = np.zeros((stop - start, self.dim), np.float32)
        rows[self.buckets[span] - start] = self.ngram_rows[span]
        return rows

    def _get_fixed_options(self) -> dict[str, object]:
        # fastText's files may store 0 for a size of 1, or when the model has no n-grams.
        sizes = {name: max(getattr(self.ngrams, name), 1) for name in ("min_n", "max_n", "buckets")}
        return super()._get_fixed_options() | sizes
