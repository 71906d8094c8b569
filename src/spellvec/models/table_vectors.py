"""Closed-vocabulary static models, as word2vec and GloVe produce."""

import collections
from collections.abc import Iterable
from typing import cast

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Floats, Ints
from spellvec.errors import SpellvecError
from spellvec.models.arguments import to_string_list
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary, WordVectors


class TableVectors(WordVectors):
    """A closed-vocabulary model, as from word2vec or GloVe: one vector for each known word."""

    kind = "table"

    def __init__(self, vocabulary: Vocabulary, embeddings: Floats) -> None:
        super().__init__(vocabulary, embeddings.shape[1])
        self._vectors = embeddings

    def to_state(self) -> ModelState:
        return ModelState(weights={"vectors": self._vectors})

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> TableVectors:
        return cls(vocabulary, files.weights["vectors"][: len(vocabulary.words)])

    def _embed_known(self, word_ids: Ints) -> Floats:
        return self._vectors[word_ids]

    def _get_known_vector(self, word_id: int) -> Floats:
        return cast(Floats, self._vectors[word_id].copy())


def from_vectors(
    words: Iterable[str], vectors: npt.ArrayLike, *, counts: npt.ArrayLike | None = None
) -> WordVectors:
    """Create a closed-vocabulary model from your own vectors. Words are looked up exactly as given.

    Args:
        words: distinct strings, the most frequent first.
        vectors: shape (len(words), dim). They are copied, as float32.
        counts: how often each word occurs, for `count`, `min_count` and `embed_texts`' weights.
    """
    words = to_string_list(words)
    try:
        with np.errstate(over="ignore"):
            embeddings = np.asarray(vectors, np.float32).copy()
    except (TypeError, ValueError) as error:
        raise SpellvecError(f"vectors must be numeric rows of one length: {error}") from None
    if embeddings.ndim != 2 or len(embeddings) != len(words) or not embeddings.size:
        raise SpellvecError(
            f"Got {len(words):,} words, and vectors of shape {embeddings.shape}; expected at least "
            "one word, and one row for each."
        )
    if not (is_finite := np.isfinite(embeddings).all(axis=1)).all():
        raise SpellvecError(
            f"vectors[{is_finite.argmin()}] (word {words[is_finite.argmin()]!r}) contains NaN or "
            "infinity; expected finite values."
        )
    word, occurrences = collections.Counter(words).most_common(1)[0]
    if occurrences > 1:
        raise SpellvecError(
            f"words contains {word!r} {occurrences} times; expected distinct words."
        )
    word_counts = None if counts is None else _validate_counts(np.asarray(counts), len(words))
    return TableVectors(Vocabulary(words=words, counts=word_counts), embeddings)


def _validate_counts(counts: Ints, word_count: int) -> Ints:
    """Return `counts` as int64, if they are `word_count` non-negative integers."""
    if counts.shape != (word_count,) or counts.dtype.kind not in "iu" or counts.min() < 0:
        raise SpellvecError(
            f"counts must be {word_count:,} non-negative integers, one for each word; got "
            f"{counts.dtype} of shape {counts.shape}."
        )
    return counts.astype(np.int64)
