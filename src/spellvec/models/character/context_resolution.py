"""Context-sensitive spelling correction with a bigram model: `teh cat`, `it dose not`."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from spellvec.core.arrays import Arrays, Floats, Ints
from spellvec.spelling.bigram_model import BigramModel
from spellvec.spelling.candidate_generator import Scores
from spellvec.spelling.confusion_sets import ConfusionSets
from spellvec.text.token_indexer import LINE_END

# These constants are part of format version 3: other values would change a saved model's vectors.
PRIOR_TYPO_RATE = 0.04
PRIOR_TOKEN_COUNT = 6.0
"""The weight of `PRIOR_TYPO_RATE`, in tokens."""
_MAX_CORRECTION_ODDS = 3.0
KEEP_THRESHOLD = 0.7
"""A vocabulary word with this probability of being correct is not mixed with its corrections."""


@dataclasses.dataclass(frozen=True)
class ContextModel:
    """The statistics with which tokens are corrected in context."""

    bigrams: BigramModel
    confusion_sets: ConfusionSets

    @classmethod
    def from_state(cls, weights: Arrays, vocabulary_size: int) -> Self | None:
        """Load it for the first `vocabulary_size` words; return `None` if `weights` has none."""
        if "bigram_words" not in weights:
            return None
        bigrams = BigramModel.from_state(weights, vocabulary_size)
        return cls(bigrams, ConfusionSets.from_state(weights, vocabulary_size))

    def to_state(self) -> Arrays:
        """Return the tensors for saving, by key."""
        return self.bigrams.to_state() | self.confusion_sets.to_state()

    def compute_correction_odds(self, word_ids: Ints, frequencies: Scores) -> tuple[Ints, Floats]:
        """Return the (n, 4) corrections of vocabulary words, and their odds at a typo rate of 1.

        Args:
            word_ids: (n,) the words as typed.
            frequencies: (vocabulary_size,) relative frequencies.
        """
        correction_ids, log_probs = self.confusion_sets.get_corrections(word_ids)
        odds = np.exp(log_probs) * (frequencies[correction_ids] / frequencies[word_ids, None])
        # A word's count includes its occurrences as a typo, so those cannot far exceed it.
        return correction_ids, np.minimum(odds, _MAX_CORRECTION_ODDS, dtype=np.float32)


class Hypotheses(NamedTuple):
    """What distinct strings may stand for, out of context.

    Arrays have shape (strings, 5): four corrections, and then the string itself.
    """

    word_ids: Ints
    """Vocabulary indices; `UNKNOWN_WORD` for an out-of-vocabulary string itself."""
    odds: Floats
    """Unnormalized probabilities."""
    mixture_weights: Floats
    """Unnormalized weights in the string's vector."""


def resolve_in_context(
    hypotheses: Hypotheses, tokens: Ints, context: ContextModel | None
) -> tuple[Ints, Floats, Floats]:
    """Find the tokens that are probably misspelled, and reweight their hypotheses by context.

    Args:
        hypotheses: the corrections of each distinct string.
        tokens: row indices in `hypotheses`, with `LINE_END` after each text.
        context: the bigram model. `None` keeps the out-of-context odds.

    Returns:
        The (n,) positions in `tokens` of the tokens that become mixtures, and their normalized
        (n, 5) probabilities and (n, 5) mixture weights.
    """
    is_ambiguous = np.append(hypotheses.odds[:, :-1].any(axis=1), False)
    positions = is_ambiguous[tokens].nonzero()[0]
    rows = tokens[positions]
    odds, is_known = hypotheses.odds[rows], hypotheses.word_ids[rows, -1] >= 0
    factors = np.ones(odds.shape, np.float32)
    if context and len(positions):
        rates = _estimate_typo_rates(tokens, positions, odds[:, :-1].sum(axis=1) * ~is_known)
        factors[is_known, :-1] = rates[is_known, None]
        factors *= _compute_bigram_factors(hypotheses, tokens, positions, odds, context.bigrams)
    probabilities = odds * factors
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    mixed = (~is_known | (probabilities[:, -1] < KEEP_THRESHOLD)).nonzero()[0]
    weights = hypotheses.mixture_weights[rows[mixed]] * factors[mixed]
    return positions[mixed], probabilities[mixed], weights / weights.sum(axis=1, keepdims=True)


def _estimate_typo_rates(tokens: Ints, positions: Ints, typo_probabilities: Floats) -> Floats:
    """Estimate the typo rate at each of `positions` from the out-of-vocabulary tokens of its text.

    `typo_probabilities` has one entry for each position, which is 0 for a vocabulary word.
    """
    ends = (tokens == LINE_END).nonzero()[0]
    text_ids = ends.searchsorted(positions)
    lengths = ends[text_ids] - np.where(text_ids > 0, ends[text_ids - 1], -1)
    counts = np.bincount(text_ids, typo_probabilities) + PRIOR_TYPO_RATE * PRIOR_TOKEN_COUNT
    return np.asarray(counts[text_ids] / (lengths + PRIOR_TOKEN_COUNT), np.float32)


def _compute_bigram_factors(
    hypotheses: Hypotheses, tokens: Ints, positions: Ints, odds: Floats, bigrams: BigramModel
) -> Floats:
    """Return the (positions, 5) factors by which the adjacent tokens multiply nonzero `odds`.

    A factor is exp(PMI with the previous word + PMI with the next word). An out-of-vocabulary
    neighbor counts as its most probable hypothesis.
    """
    word_ids = hypotheses.word_ids
    best_ids = word_ids[np.arange(len(word_ids)), hypotheses.odds.argmax(axis=1)]
    best_ids = np.append(np.where(word_ids[:, -1] >= 0, word_ids[:, -1], best_ids), LINE_END)
    rows, columns = odds.nonzero()
    centers, best_slots = positions[rows], bigrams.slots[best_ids]
    slots = bigrams.slots[word_ids[tokens[centers], columns]]
    # Before the first token, index -1 reads the last line end.
    previous, following = best_slots[tokens[centers - 1]], best_slots[tokens[centers + 1]]
    pmi = bigrams.compute_pmi(np.concatenate([previous, slots]), np.concatenate([slots, following]))
    factors = np.ones(odds.shape, np.float32)
    factors[rows, columns] = np.exp(pmi[: len(slots)] + pmi[len(slots) :])
    return factors
