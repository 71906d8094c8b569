"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman 1998), stored in sorted arrays.

Tokens are class ids, and id 0 both ends a line and starts the next. An n-gram's key is the index of
its first n − 1 tokens among the (n − 1)-grams, times the class count, plus its last token.
"""

import dataclasses
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Arrays, Ints

BOUNDARY_ID = 0
_MISSING = -1
Probabilities = npt.NDArray[np.floating[Any]]


@dataclasses.dataclass(frozen=True)
class KneserNey:
    """An n-gram language model."""

    arrays: Arrays
    """For each order n: the sorted n-gram keys in `keys.n`, their discounted probabilities in
    `shares.n`, and the backoff weight of each (n − 1)-gram context in `left.n`."""

    @classmethod
    def fit(cls, token_ids: Ints, class_count: int, order: int) -> Self:
        """Estimate the model from `token_ids`: whole lines, each ending with `BOUNDARY_ID`."""
        keys: list[Ints] = [np.arange(class_count)]
        ngram_ids: list[Ints] = [token_ids]  # by order, the n-gram that ends at each position
        for n in range(2, order + 1):
            contexts = _get_context_ids(token_ids, ngram_ids[-1], n)
            is_valid = contexts != _MISSING
            all_keys = contexts[is_valid] * class_count + token_ids[is_valid]
            ngram_ids.append(np.full(len(token_ids), _MISSING))
            distinct_keys, ngram_ids[-1][is_valid] = np.unique(all_keys, return_inverse=True)
            keys.append(distinct_keys)
        arrays: Arrays = {}
        for n, (distinct_keys, ids) in enumerate(zip(keys, ngram_ids, strict=True), 1):
            counts = np.bincount(ids[ids != _MISSING], minlength=len(distinct_keys))
            if n < order:  # use continuation counts, except for n-grams that start a line
                longer_ids, positions = np.unique(ngram_ids[n], return_index=True)
                suffix_ids = ids[positions[longer_ids != _MISSING]]
                continuation_counts = np.bincount(suffix_ids, minlength=len(distinct_keys))
                counts = np.where(continuation_counts > 0, continuation_counts, counts)
            discounts = _estimate_discounts(counts)[counts.clip(max=3)]
            contexts, context_count = distinct_keys // class_count, len(keys[n - 2]) if n > 1 else 1
            totals = np.bincount(contexts, counts, context_count)
            backoff_weights = np.bincount(contexts, discounts, context_count) / totals.clip(min=1)
            probabilities = (counts - discounts) / totals[contexts].clip(min=1)
            arrays[f"keys.{n}"] = distinct_keys.astype(np.int64)
            arrays[f"shares.{n}"] = probabilities.astype(np.float32)
            arrays[f"left.{n}"] = np.where(totals > 0, backoff_weights, 1).astype(np.float32)
        return cls(arrays)

    def compute_probabilities(self, token_ids: Ints) -> Probabilities:
        """Return the probability of each of `token_ids`, given the preceding tokens of its line."""
        arrays, class_count = self.arrays, len(self.arrays["keys.1"])
        probabilities = arrays["shares.1"][token_ids] + arrays["left.1"].astype(float) / class_count
        ngram_ids = token_ids
        for n in range(2, len(arrays) // 3 + 1):
            keys, contexts = arrays[f"keys.{n}"], _get_context_ids(token_ids, ngram_ids, n)
            if not len(keys):
                break
            queries = contexts * class_count + token_ids
            indices = np.searchsorted(keys, queries).clip(max=len(keys) - 1)
            ngram_ids = np.where(keys[indices] == queries, indices, _MISSING)
            probabilities *= np.where(contexts == _MISSING, 1, arrays[f"left.{n}"][contexts])
            probabilities += np.where(ngram_ids == _MISSING, 0, arrays[f"shares.{n}"][indices])
        return np.asarray(probabilities)

    def predict_next(self, prefix_ids: Ints) -> Probabilities:
        """Return the distribution over the next class, for a line that starts with `prefix_ids`."""
        arrays, class_count = self.arrays, len(self.arrays["keys.1"])
        probabilities = arrays["shares.1"] + arrays["left.1"].astype(float) / class_count
        history = [BOUNDARY_ID, *prefix_ids.tolist()]
        for n in range(2, min(len(arrays) // 3, len(history) + 1) + 1):
            if (context := self._find_ngram(history[1 - n :])) == _MISSING:
                break
            keys, first_key = arrays[f"keys.{n}"], context * class_count
            observed = slice(*np.searchsorted(keys, [first_key, first_key + class_count]))
            probabilities *= arrays[f"left.{n}"][context]
            probabilities[keys[observed] % class_count] += arrays[f"shares.{n}"][observed]
        return np.asarray(probabilities)

    def _find_ngram(self, ngram: list[int]) -> int:
        """Return the index of `ngram` among the keys of its order, or `_MISSING`."""
        index = ngram[0]
        for n, token_id in enumerate(ngram[1:], 2):
            keys, key = self.arrays[f"keys.{n}"], index * len(self.arrays["keys.1"]) + token_id
            index = int(np.searchsorted(keys, key))
            if index == len(keys) or keys[index] != key:
                return _MISSING
        return index


def _get_context_ids(token_ids: Ints, ngram_ids: Ints, n: int) -> Ints:
    """Return the index of the (n − 1)-gram before each position, or `_MISSING` across lines.

    `ngram_ids` holds the index of the (n − 1)-gram that ends at each position.
    """
    ids = np.roll(ngram_ids, 1).astype(np.int64)
    return ids if n == 2 else np.where(np.roll(token_ids, 1) == BOUNDARY_ID, _MISSING, ids)


def _estimate_discounts(counts: Ints) -> Probabilities:
    """Return the discounts for counts of 0, 1, 2, and 3 or more, from the counts of `counts`."""
    n = np.bincount(counts.clip(max=5), minlength=6)[1:5].clip(min=1)  # the paper's n₁ to n₄
    k = np.arange(1, 4)
    discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
    return np.append(0, discounts.clip(0.1, k - 0.01))  # a tiny corpus can give invalid values
