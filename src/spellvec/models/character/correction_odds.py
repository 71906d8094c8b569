"""The odds with which a token is replaced: the model's, adjusted by its role and by its batch.

A wrong vector is a mixture that may still be useful, but a wrong replacement destroys a word. So
text correction also uses the evidence of capitals, and of the words of the user's own texts.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Floats, Ints
from spellvec.models.character.context_resolution import Hypotheses
from spellvec.models.character.resolver import Resolver
from spellvec.spelling.candidate_generator import Scores
from spellvec.text.typed_tokens import WordRole

_MODEL_FREQUENCY_WEIGHT = 1e5
"""In tokens, when the model's word frequencies are interpolated with those of a batch."""
_PSEUDO_COUNT = 10
"""Shrinks the estimates of a batch's noise toward 1."""
_TYPICAL_TYPO_RATE = 0.02
_UNKNOWN_FACTOR_RANGE = 0.2, 5
_KNOWN_FACTOR_RANGE = 0.5, 2
_MIN_PAIR_WORD_FREQUENCY = 1e-4
_MAX_TYPO_COUNT = 3
_MAX_TYPO_FRACTION = 0.03
"""One misspelling explains up to `_MAX_TYPO_COUNT` plus this fraction of its word's count,
at the typical typo rate."""
_APOSTROPHE_FACTOR = 30.0
"""For an unknown string, such as `thats`, an omitted apostrophe outweighs every other edit."""


class _RolePrior(NamedTuple):
    """How a `WordRole` changes the odds of a token's corrections."""

    known_factor: float
    """Multiplies them for a vocabulary word."""
    unknown_factor: float
    """Multiplies them for an out-of-vocabulary string."""
    log_frequency: float
    """With `log_frequency_per_letter`, the frequency that a correction must have to be as probable
    as a name or an acronym of arbitrary letters."""
    log_frequency_per_letter: float


_ROLE_PRIORS = np.array([
    _RolePrior(3, 1, -np.inf, 0),  # WORD
    _RolePrior(1, 0.3, -3, -1.4),  # WORD_OR_NAME
    _RolePrior(0, 0.03, -3, -0.8),  # NAME
    _RolePrior(0, 0.1, 1, -2.2),  # ACRONYM
    _RolePrior(0, 0, -np.inf, 0),  # LITERAL
])  # fmt: skip


class _Candidates(NamedTuple):
    """The possible corrections of a batch's tokens, with one element for each."""

    typed: list[str]
    words: list[str]
    frequencies: Scores
    """The model's frequencies of `words`."""
    adds_apostrophe: npt.NDArray[np.bool_]


def adjust_odds(
    hypotheses: Hypotheses,
    keys: list[str],
    roles: Ints,
    counts: Mapping[str, int],
    resolver: Resolver,
) -> None:
    """Adjust `hypotheses.odds` in place. An out-of-vocabulary string's still sum to 1.

    Args:
        hypotheses: (keys, 5) arrays, as the model gives them.
        keys: the tokens.
        roles: (keys,) `WordRole` values.
        counts: the count of each token in the batch.
        resolver: the source of the vocabulary and its frequencies.
    """
    word_ids, odds, _ = hypotheses
    is_unknown, (rows, columns) = word_ids[:, -1] < 0, odds[:, :-1].nonzero()
    candidate_ids, model_odds = word_ids[rows, columns], odds[rows, columns]
    typed = [keys[row] for row in rows.tolist()]
    words = [resolver.words[index] for index in candidate_ids.tolist()]
    pairs = list(zip(typed, words, strict=True))
    adds_apostrophe = np.array([word.replace("'", "") == key for key, word in pairs], bool)
    candidates = _Candidates(typed, words, resolver.frequencies[candidate_ids], adds_apostrophe)

    is_rejected = np.array([_is_rejected(*pair, resolver.word_to_id) for pair in pairs], bool)
    ambiguous = (is_unknown & (odds[:, :-1].max(axis=1) < 0.5)).nonzero()[0].tolist()
    pair_rows = [row for row in ambiguous if _is_word_pair(keys[row], resolver)]
    is_rejected |= np.isin(rows, pair_rows) & ~adds_apostrophe

    is_sampled = is_unknown & (roles == WordRole.WORD)
    sample_counts = [counts.get(key, 0) for key in itertools.compress(keys, is_sampled)]
    token_count = sum(counts.values())
    typo_odds, rate_ratio = _estimate_noise(1 - odds[is_sampled, -1], sample_counts, token_count)

    known_factors, unknown_factors, intercepts, slopes = _ROLE_PRIORS[roles[rows]].T
    # The resolver may give an unknown string itself no probability. It gets that of its rejected
    # corrections, and that of arbitrary letters as a name or an acronym.
    ratios = np.exp(intercepts + slopes * list(map(len, typed))) / candidates.frequencies
    literal_odds = model_odds * (is_rejected + unknown_factors * ratios**2 * ~adds_apostrophe)
    odds[:, -1] += np.bincount(rows, literal_odds, len(keys)) * is_unknown

    known_factors *= np.clip(rate_ratio, *_KNOWN_FACTOR_RANGE)
    unknown_factors *= np.clip(typo_odds, *_UNKNOWN_FACTOR_RANGE)
    unknown_factors[adds_apostrophe] *= _APOSTROPHE_FACTOR
    factors = ~is_rejected * np.where(is_unknown[rows], unknown_factors, known_factors)
    odds[rows, columns] *= factors * _compute_count_factors(candidates, counts, rate_ratio)
    odds[is_unknown] /= odds[is_unknown].sum(axis=1, keepdims=True)


def _compute_count_factors(
    candidates: _Candidates, counts: Mapping[str, int], rate_ratio: float
) -> Scores:
    """Return the factors for the odds of `candidates`, from the `counts` of their batch.

    A word of the batch is a more probable correction. A string that is more frequent than typos
    explain at the relative typo rate `rate_ratio` is probably a term. But a writer who omits
    apostrophes omits most of them.
    """
    typed_counts = np.array([counts.get(key, 0) for key in candidates.typed])
    word_counts = np.array([counts.get(word, 0) for word in candidates.words])
    weight, token_count = _MODEL_FREQUENCY_WEIGHT, sum(counts.values())
    frequency_ratios = (word_counts / candidates.frequencies + weight) / (token_count + weight)
    excess = typed_counts - _MAX_TYPO_COUNT - _MAX_TYPO_FRACTION * rate_ratio * word_counts
    penalties = np.where(candidates.adds_apostrophe, 1, np.maximum(excess, 1) ** 2)
    return np.asarray(frequency_ratios / penalties)


def _estimate_noise(
    typo_probabilities: Floats, counts: list[int], token_count: int
) -> tuple[float, float]:
    """Return the odds that an unknown string of a batch is a typo, and its relative typo rate.

    Most unknown strings are misspellings in learners' essays, and terms in an encyclopedia. Both
    results are near 1 for a short batch.

    Args:
        typo_probabilities: (strings,) for the batch's distinct out-of-vocabulary strings.
        counts: their counts.
        token_count: the count of all tokens.
    """
    typos, terms = typo_probabilities.sum(), (1 - typo_probabilities).sum()
    odds = (typos + _PSEUDO_COUNT) / (terms + _PSEUDO_COUNT)
    expected = _TYPICAL_TYPO_RATE * token_count
    rate_ratio = (typo_probabilities @ counts + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT)
    return float(odds), float(rate_ratio)


def _is_word_pair(typed: str, resolver: Resolver) -> bool:
    """Return whether `typed` is two frequent words without their space: `alot`, `infact`."""
    get_id = resolver.word_to_id.get
    return any(
        (first := get_id(typed[:index])) is not None
        and (second := get_id(typed[index:])) is not None
        and resolver.frequencies[[first, second]].min() >= _MIN_PAIR_WORD_FREQUENCY
        for index in range(1, len(typed) - 1)
    )


def _is_rejected(typed: str, word: str, word_to_id: Mapping[str, int]) -> bool:
    """Return whether `typed` is spelled as intended, however probable its correction `word` is."""
    is_foreign = word.isascii() and not typed.isascii()  # `μg` is not `mg`
    is_style = word.lower().replace("-", "") == typed.lower().replace("-", "")
    is_compound = "-" in typed and all(map(word_to_id.__contains__, typed.split("-")))
    return is_foreign or is_style or is_compound
