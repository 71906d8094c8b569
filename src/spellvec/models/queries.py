"""Construction of query vectors from gensim-style keys: words, vectors and their weights."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Floats, normalize_rows
from spellvec.errors import SpellvecError
from spellvec.models.arguments import validate_finite_floats
from spellvec.tabular.frames import unwrap_column

Key = str | npt.NDArray[np.floating]
"""A word or a vector."""
Keys = Key | Iterable[Key | tuple[Key, float]] | None
"""One key or several, each with an optional weight."""
WeightedKeys = list[tuple[Any, float]]
"""One query as (key, weight) pairs."""


def parse_keys(keys: Any, default_weight: float) -> WeightedKeys:
    """Convert `keys`, in any form of `Keys`, to (key, weight) pairs."""
    return [
        (key[0], float(validate_finite_floats("A weight", key[1])))
        if isinstance(key, tuple | list) and len(key) == 2 and isinstance(key[0], Iterable)
        else (key, default_weight)
        for key in ([] if keys is None else _to_list(keys))
    ]


def parse_queries(positives: Any, negatives: Any) -> list[WeightedKeys]:
    """Combine each query's entry of `positives` (weight 1) and of `negatives` (weight -1)."""
    positives = _to_list(positives)
    negatives = [None] * len(positives) if negatives is None else _to_list(negatives)
    if len(positives) != len(negatives):
        raise SpellvecError(
            f"Got {len(positives)} positives and {len(negatives)} negatives; expected one of each "
            "for every query. Use None where a query has none."
        )
    queries = [
        parse_keys(positive, 1.0) + parse_keys(negative, -1.0)
        for positive, negative in zip(positives, negatives, strict=True)
    ]
    if not all(queries):
        raise SpellvecError("A query is empty. Give at least one positive or negative word.")
    return queries


def _to_list(keys: Any) -> list[Any]:
    """Wrap a single word or vector in a list, or list the elements of any other iterable."""
    if isinstance(keys, np.ndarray):
        is_single_key = keys.ndim == 1 and keys.dtype.kind in "fiu"
    else:
        is_single_key = isinstance(keys, str) or not isinstance(keys, Iterable)
    return [keys] if is_single_key else list(unwrap_column(keys))


@dataclasses.dataclass(frozen=True)
class QueryEncoder:
    """Converts keys to vectors, given a function that embeds words as (word_count, dim)."""

    embed_words: Callable[[list[str]], Floats]
    dim: int

    def encode_keys(self, keys: Sequence[Key], *, normalize_words: bool) -> Floats:
        """Return an array of shape (len(keys), dim).

        Words are embedded, at unit length if `normalize_words`. Vectors are used unchanged.
        """
        is_word = np.array([isinstance(key, str) for key in keys], bool)
        vectors = np.empty((len(keys), self.dim), np.float32)
        word_vectors = self.embed_words([key for key in keys if isinstance(key, str)])
        vectors[is_word] = normalize_rows(word_vectors) if normalize_words else word_vectors
        for index in np.flatnonzero(~is_word).tolist():
            if np.shape(keys[index]) != (self.dim,):
                raise SpellvecError(
                    f"A key must be a word or a vector of shape ({self.dim},); "
                    f"{keys[index]!r:.40} has shape {np.shape(keys[index])}."
                )
            vectors[index] = validate_finite_floats("A query vector", keys[index])
        return vectors

    def encode_queries(self, queries: list[WeightedKeys]) -> Floats:
        """Return each query's weighted sum of keys at unit length, as (len(queries), dim)."""
        keys = [key for query in queries for key, _ in query]
        vectors = iter(self.encode_keys(keys, normalize_words=True))
        sums = [sum(np.float32(weight) * next(vectors) for _, weight in query) for query in queries]
        return normalize_rows(validate_finite_floats("A query", sums).reshape(-1, self.dim))

    def compute_mean(
        self, keys: Sequence[Key], weights: Floats, *, normalize_words: bool
    ) -> Floats:
        """Return the weighted sum of `keys`, divided by the sum of the absolute `weights`."""
        vectors = self.encode_keys(keys, normalize_words=normalize_words)
        return weights @ vectors / np.float32(np.abs(weights).sum() or 1)
