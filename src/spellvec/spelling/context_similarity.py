"""A Bayesian test of whether two words have the same distribution of adjacent words."""

import numpy as np

from spellvec.core.arrays import Ints, iter_slices
from spellvec.spelling.bigram_model import MAX_SAMPLED_TOKENS, PAGE_BATCH_SIZE
from spellvec.spelling.candidate_generator import Scores
from spellvec.text.corpus import Corpus
from spellvec.text.pair_counts import merge_pair_counts

# A Dirichlet concentration is the occurrence count at which observed neighbors outweigh the prior.
_CORRECTION_CONCENTRATION = 300.0
_CONCENTRATIONS = (200.0, 25.0, 25.0)
"""By hypothesis: the same word, an unrelated word, a related word."""


def compute_same_context_log_odds(corpus: Corpus, typo_ids: Ints, correction_ids: Ints) -> Scores:
    """Compute the log odds that each possible typo occurs in the same contexts as its correction.

    A word's contexts are its left and right neighbors in `corpus`. Two alternative hypotheses say
    that the typo is a distinct word: either its neighbors are unrelated to the correction's, or
    they are related but drift from them, as for `kubuntu` and `ubuntu`. Each hypothesis is a
    Dirichlet process.

    Args:
        corpus: the text in which neighbors are counted.
        typo_ids: (pairs,) distinct indices in `corpus.words`.
        correction_ids: (pairs,) index of the word that each may be a misspelling of.

    Returns:
        (pairs,) log odds in nats. Positive values favor a misspelling.
    """
    size = len(corpus.words) + 1
    bigram_keys, bigram_counts = _count_bigrams(corpus, np.union1d(typo_ids, correction_ids))
    first, second = np.divmod(bigram_keys, size)
    frequencies = np.append(corpus.counts / corpus.token_count, 0.1)
    correction_by_id = np.full(size, -1)
    correction_by_id[typo_ids] = correction_ids
    log_likelihoods = np.zeros((3, size))
    for words, neighbors in ((first, second), (second, first)):
        order = np.argsort(words * size + neighbors)
        words, neighbors, counts = words[order], neighbors[order], bigram_counts[order]
        keys, word_counts = words * size + neighbors, np.bincount(words, counts, size)
        rows = np.flatnonzero(correction_by_id[words] >= 0)
        typos, neighbors, corrections = words[rows], neighbors[rows], correction_by_id[words[rows]]
        positions = keys.searchsorted(corrections * size + neighbors).clip(max=len(keys) - 1)
        shared_counts = counts[positions] * (keys[positions] == corrections * size + neighbors)
        # P(neighbor | correction), smoothed toward the unigram distribution.
        conditional = shared_counts + _CORRECTION_CONCENTRATION * frequencies[neighbors]
        conditional /= word_counts[corrections] + _CORRECTION_CONCENTRATION
        priors = (conditional, 0.8 * frequencies[neighbors] + 0.2 * conditional, conditional)
        for total, prior, alpha in zip(log_likelihoods, priors, _CONCENTRATIONS, strict=True):
            terms = _compute_log_rising_factorial(alpha * prior, counts[rows])
            total += np.bincount(typos, terms, size)
            total -= _compute_log_rising_factorial(np.full(size, alpha), word_counts)
    same, unrelated, related = log_likelihoods[:, typo_ids]
    return np.asarray(same - np.logaddexp(unrelated + np.log(0.8), related + np.log(0.2)))


def _count_bigrams(corpus: Corpus, word_ids: Ints) -> tuple[Ints, Ints]:
    """Count the bigrams that contain one of `word_ids`, in up to 20 million tokens of `corpus`.

    Returns:
        The (bigrams,) distinct keys, first_id × (len(corpus.words) + 1) + second_id, in which a
        line end has the id len(corpus.words); and their (bigrams,) counts.
    """
    size = len(corpus.words) + 1
    is_selected = np.isin(np.arange(size), word_ids)
    pages, batch_counts = corpus.sample_pages(MAX_SAMPLED_TOKENS), []
    for batch in iter_slices(len(pages), PAGE_BATCH_SIZE):
        tokens = corpus.read_pages(pages[batch]).astype(np.int64) % size
        keys = (tokens[:-1] * size + tokens[1:])[is_selected[tokens[:-1]] | is_selected[tokens[1:]]]
        batch_counts.append(np.unique(keys, return_counts=True))
    return merge_pair_counts(batch_counts)


def _compute_log_rising_factorial(start: Scores, factor_count: Ints | Scores) -> Scores:
    """Return log(`start` × (`start` + 1) × ...), with `factor_count` factors, elementwise."""
    return _approximate_log_gamma(start + factor_count) - _approximate_log_gamma(start)


def _approximate_log_gamma(x: Scores) -> Scores:
    """Approximate log Γ(`x`), up to an additive constant, by Stirling's series at `x` + 1.

    `x` must be positive. SciPy's exact `gammaln` would change the bytes of trained models.
    """
    y = x + 1
    return np.asarray((y - 0.5) * np.log(y) - y + 1 / (12 * y) - np.log(x))
