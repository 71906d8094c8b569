"""Detection of a corpus's misspellings: rare words spelled and used like more frequent ones.

A variant is a word of the corpus that is a misspelling, and its correction is the intended word.
"""

import math
from collections import Counter
from collections.abc import Collection, Container, Mapping
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from rapidfuzz.distance import Postfix, Prefix

from spellvec.core.arrays import Ints, iter_slices
from spellvec.core.system import map_parallel
from spellvec.spelling.candidate_generator import CandidateGenerator, Scores
from spellvec.spelling.context_similarity import compute_same_context_log_odds
from spellvec.spelling.edit_model import EditModel
from spellvec.spelling.letters import JOINERS, strip_accents
from spellvec.text.corpus import Corpus

VARIANT_THRESHOLD = 0.5
"""The probability from which a word is treated as a misspelling."""
_MIN_LOG_ODDS = math.log(0.1 / 0.9)
_MIN_COUNT_RATIO = 2
_MIN_EDIT_LOG_PROB = -12.0
_STRING_BATCH_SIZE = 256
_MIN_WORD_COUNT = 5
_TYPO_RATE_WORD_COUNT = 300
_TYPO_RATE_MIN_LENGTH = 6
_MIN_PRODUCTIVE_PAIRS = 6
_MIN_PRODUCTIVE_LENGTH = 5
_MAX_SHARED_SUFFIX_LENGTH = 3
# The log odds of a variant are a weighted sum. The weights were fitted by logistic regression, on
# chat and on edited English, French and German, labeled by dictionaries and by a model.
_BIAS = 1.1
_TYPO_RATE_WEIGHT = 1.23
_EDIT_WEIGHT = 0.48
_CORRECTION_COUNT_WEIGHT = 0.48
_TYPO_COUNT_WEIGHT = -0.56
_NGRAM_WEIGHT = -0.21
_LENGTH_WEIGHT = 0.55
_CONTEXT_WEIGHT = 0.26
_MAX_SCORED_LENGTH = 7
_MIN_NGRAM_LOG_PROB = -30.0
_MAX_CONTEXT_LOG_ODDS = 4.0
_SMALL_VOCABULARY_SIZE = 3000
"""Below this size, two words are increasingly unlikely to be similar by chance."""
_KNOWN_PAIR_LOG_ODDS = 3.0


class Variant(NamedTuple):
    """A misspelling found in a corpus, with the word that it stands for."""

    spelling: str
    word: str
    occurrences: int
    """The count of `spelling` in the corpus."""
    probability: float


class _VariantCandidates(NamedTuple):
    """Possible (typo, correction) pairs and their features, as (pairs,) arrays."""

    pairs: list[tuple[str, str]]
    typo_counts: Ints
    correction_counts: Scores
    edit_log_probs: Scores
    """log P(typo | correction) under the edit model."""
    typo_log_probs: Scores
    """Under the letter n-gram model, like `correction_log_probs`."""
    correction_log_probs: Scores


def find_variants(
    corpus: Corpus,
    edit_model: EditModel,
    trusted_frequencies: Mapping[str, float],
    known_pairs: Collection[tuple[str, str]] = (),
    threads: int | None = None,
) -> list[Variant]:
    """Find the words of `corpus` that may be misspellings ("variants") of more frequent words.

    Each word is paired with its best correction, and scored by logistic regression on their edit
    probability, counts and contexts, and the corpus's typo rate.

    Args:
        corpus: the text to search.
        edit_model: the probabilities of letter edits, which score a word against a correction.
        trusted_frequencies: correctly spelled words, with their relative frequencies in other text.
        known_pairs: (misspelling, word) pairs known from elsewhere, which get a higher score.
        threads: maximum thread count. `None` uses all cores.

    Returns:
        The variants with a probability above 0.1, most frequent first. Callers accept those that
        reach `VARIANT_THRESHOLD`.
    """
    lexicon = Counter({word: f * corpus.token_count for word, f in trusted_frequencies.items()})
    word_counts = zip(corpus.words, corpus.counts.tolist(), strict=True)
    lexicon |= Counter({word: count for word, count in word_counts if count >= _MIN_WORD_COUNT})
    if not lexicon:
        return []
    candidates = _find_candidate_pairs(corpus, edit_model, lexicon, trusted_frequencies, threads)
    pairs, typo_counts = candidates.pairs, candidates.typo_counts
    log_odds = (
        _BIAS
        + _TYPO_RATE_WEIGHT * np.log(_estimate_typo_rate(corpus, candidates))
        + _EDIT_WEIGHT * candidates.edit_log_probs
        + _CORRECTION_COUNT_WEIGHT * np.log(candidates.correction_counts)
        + _TYPO_COUNT_WEIGHT * np.log(typo_counts)
        + _NGRAM_WEIGHT * np.maximum(candidates.typo_log_probs, _MIN_NGRAM_LOG_PROB)
        + _LENGTH_WEIGHT * np.minimum([len(typo) for typo, _ in pairs], _MAX_SCORED_LENGTH)
        + max(math.log(_SMALL_VOCABULARY_SIZE / len(lexicon)), 0)
        + len(trusted_frequencies) / len(lexicon)  # absence from a large vocabulary is evidence
    )
    is_known = np.array([pair in known_pairs for pair in pairs], bool)
    log_odds[is_known] = np.maximum(log_odds[is_known], 0) + _KNOWN_PAIR_LOG_ODDS
    can_pass = log_odds > _MIN_LOG_ODDS - _CONTEXT_WEIGHT * _MAX_CONTEXT_LOG_ODDS
    log_odds += _CONTEXT_WEIGHT * _score_contexts(corpus, pairs, can_pass)
    variants = [
        Variant(*pair, count, round(1 / (1 + math.exp(-score)), 3))
        for pair, count, score in zip(pairs, typo_counts.tolist(), log_odds, strict=True)
        if score > _MIN_LOG_ODDS
    ]
    corrections = {v.spelling: v.word for v in variants if v.probability >= VARIANT_THRESHOLD}
    for index, variant in enumerate(variants):
        while variant.word in corrections:  # a misspelling of a misspelling
            variant = variants[index] = variant._replace(word=corrections[variant.word])
    return sorted(variants, key=lambda variant: (-variant.occurrences, variant.spelling))


def _find_candidate_pairs(
    corpus: Corpus,
    edit_model: EditModel,
    lexicon: Counter[str],
    trusted: Container[str],
    threads: int | None,
) -> _VariantCandidates:
    """Pair each possible typo in `corpus` with its most probable correction in `lexicon`.

    A correction is similarly spelled, and at least twice as frequent (as frequent, if trusted).
    Pairs that differ by a productive morphological alternation (`walk`, `walks`) are dropped.

    Args:
        corpus: the source of the possible typos, including words under its minimum count.
        edit_model: the probabilities of letter edits, which score a typo against a correction.
        lexicon: the possible corrections, with their counts.
        trusted: correctly spelled words, which are never typos.
        threads: maximum thread count. `None` uses all cores.

    Returns:
        The (typo, correction) pairs, with their counts and edit and n-gram log probabilities.
    """
    counts = dict(zip(corpus.words, corpus.counts.tolist(), strict=True)) | corpus.rare_counts
    typos = sorted((w for w in counts if w not in trusted and _is_wordlike(w)), key=len)
    typo_counts = np.array([counts[typo] for typo in typos], np.int64)
    words, word_counts = list(lexicon), np.array(list(lexicon.values()), float)
    frequencies = word_counts / word_counts.sum()
    generator = CandidateGenerator(edit_model, words, frequencies, use_all_words=True)
    batches = [typos[batch] for batch in iter_slices(len(typos), _STRING_BATCH_SIZE)]
    results = map_parallel(generator.generate_candidates, batches or [[""]], threads)
    *fields, _ = zip(*results, strict=True)
    ids, edit_log_probs, typo_log_probs = (np.concatenate(field)[: len(typos)] for field in fields)
    word_log_probs = generator.score_leave_one_out(words)
    word_to_id = {word: index for index, word in enumerate(words)}
    typo_ids = np.array([word_to_id.get(typo, -1) for typo in typos], np.intp)
    typo_log_probs = np.where(typo_ids < 0, typo_log_probs, word_log_probs[typo_ids])
    is_near, ratios = edit_log_probs > _MIN_EDIT_LOG_PROB, word_counts[ids] / typo_counts[:, None]

    # An alternation is productive if it often separates words of similar frequency.
    is_peer = is_near & (abs(np.log(ratios)) < np.log(4)) & (word_counts[ids] >= _MIN_WORD_COUNT)
    alternation_counts = Counter(
        _classify_alternation(typos[row], words[ids[row, column]])
        for row, column in zip(*is_peer.nonzero(), strict=True)
        if typo_counts[row] >= _MIN_WORD_COUNT and len(typos[row]) >= _MIN_PRODUCTIVE_LENGTH
    )
    del alternation_counts[()]

    min_ratios = np.where([word in trusted for word in words], 1, _MIN_COUNT_RATIO)
    is_eligible = is_near & (ratios >= min_ratios[ids])
    scores = np.where(is_eligible, edit_log_probs + np.log(word_counts[ids]), -np.inf)
    best = np.arange(len(typos)), scores.argmax(axis=1)
    pairs = [(typo, words[index]) for typo, index in zip(typos, ids[best].tolist(), strict=True)]
    rows = [
        row
        for row in np.flatnonzero(is_eligible[best]).tolist()
        if pairs[row][1][0].isalpha()
        and alternation_counts[_classify_alternation(*pairs[row])] < _MIN_PRODUCTIVE_PAIRS
    ]
    return _VariantCandidates(
        [pairs[row] for row in rows],
        typo_counts[rows],
        word_counts[ids[best][rows]],
        edit_log_probs[best][rows],
        typo_log_probs[rows],
        word_log_probs[ids[best][rows]],
    )


def _is_wordlike(token: str) -> bool:
    """Return whether `token` could be a misspelled word, unlike a number, code, emoji or `iii`.

    It must start with a letter, have at least two distinct letters, contain no space, and not end
    in a digit.
    """
    has_word_shape = token[0].isalpha() and not token[-1].isdigit() and " " not in token
    return has_word_shape and len(set(filter(str.isalpha, token))) > 1


def _classify_alternation(word: str, other: str) -> tuple[str, ...]:
    """Describe how two words differ, if the difference could be morphology rather than a typo.

    Returns:
        ("suffix", "prefix" or "accent", the shorter word's differing part, the longer word's):
        `walk` and `walks` give ("suffix", "", "s"). An empty tuple for any other difference, a
        doubled letter and a dropped apostrophe or hyphen included.
    """
    short, long = sorted((word, other), key=lambda text: (len(text), text))
    start = Prefix.similarity(short, long)
    end = Postfix.similarity(short[start:], long[start:])
    first, second = short[start : len(short) - end], long[start : len(long) - end]
    if not first and second in (short[start - 1 : start], *JOINERS):
        return ()
    if end <= _MAX_SHARED_SUFFIX_LENGTH:
        return "suffix", short[start:], long[start:]
    if not start or strip_accents(first) == strip_accents(second):
        return "accent" if start else "prefix", first, second
    return ()


def _estimate_typo_rate(corpus: Corpus, candidates: _VariantCandidates) -> float:
    """Estimate the fraction of tokens that are misspelled: about 0.008 in chat, 0.0006 in novels.

    It is the smoothed ratio of typo occurrences to correct occurrences, over the 300 most frequent
    words of `corpus` with 6 or more letters. Only the unambiguous (typo, correction) `candidates`
    count: the typo is rare, about one edit away, far less wordlike than its correction, and ends
    in the same letter.
    """
    pairs, counts, correction_counts, edit_log_probs, log_probs, correction_log_probs = candidates
    word_counts = zip(corpus.words, corpus.counts.tolist(), strict=True)
    long_words = [item for item in word_counts if len(item[0]) >= _TYPO_RATE_MIN_LENGTH]
    reference_counts = dict(long_words[:_TYPO_RATE_WORD_COUNT])
    is_rare = counts < np.minimum(correction_counts / 20, 5 + correction_counts / 200)
    is_typo = is_rare & (edit_log_probs > -9) & (log_probs < correction_log_probs - 5)
    # A different last letter may be an inflection.
    is_typo &= np.array([w in reference_counts and typo[-1] == w[-1] for typo, w in pairs], bool)
    return float((counts[is_typo].sum() + 10) / (sum(reference_counts.values()) + 3000))


def _score_contexts(
    corpus: Corpus, pairs: list[tuple[str, str]], mask: npt.NDArray[np.bool_]
) -> Scores:
    """Return the log odds that each typo has the same adjacent words in `corpus` as its correction.

    Args:
        corpus: the text in which adjacent words are counted.
        pairs: (typo, correction) strings.
        mask: (pairs,) which pairs to score.

    Returns:
        (pairs,) log odds in nats, capped at 4. A pair gets 0 if `mask` excludes it, or if either
        word is not in the corpus's vocabulary.
    """
    word_to_id = {word: index for index, word in enumerate(corpus.words)}
    ids = np.array([[word_to_id.get(word, -1) for word in pair] for pair in pairs]).reshape(-1, 2)
    mask = mask & (ids >= 0).all(axis=1)
    log_odds = np.zeros(len(pairs))
    if mask.any():
        log_odds[mask] = compute_same_context_log_odds(corpus, *ids[mask].T)
    return np.minimum(log_odds, _MAX_CONTEXT_LOG_ODDS)
