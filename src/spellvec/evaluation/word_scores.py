"""Word-level metrics from cosine similarity, with bootstrap confidence intervals.

With `paper=True`, items that have a word without a vector are skipped. Otherwise they count as
errors or, for similarity, as a cosine of 0.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from spellvec.core import arrays
from spellvec.core.arrays import Ints, get_nonzero_row_mask, normalize_rows
from spellvec.evaluation.rated_pairs import MIN_PAIR_COUNT, RatedWordPair
from spellvec.evaluation.results import Measure
from spellvec.models.word_vectors import WordVectors

RESAMPLE_COUNT = 200
_QUERY_BATCH_SIZE = 1000
_SPELLING_BATCH_SIZE = 256
_PAIR_BATCH_SIZE = 256  # small enough that a batch's vectors stay in the CPU cache


class Coverage(NamedTuple):
    """The fractions of a dataset's items that a model covers."""

    with_vectors: float
    in_vocabulary: float = math.nan
    """Items without an unknown word. An open-vocabulary model has vectors for the others too."""


@dataclasses.dataclass(frozen=True)
class BootstrapScore:
    """A metric's value and its bootstrap distribution."""

    samples: npt.NDArray[np.float64]
    """(1 + RESAMPLE_COUNT,): the value on all items, then on each resample. NaN if undefined."""
    coverage: Coverage

    @classmethod
    def from_coverage(cls, coverage: Coverage) -> Self:
        """Return an undefined (NaN) score, for a model that covers too few items."""
        return cls(np.full(1 + RESAMPLE_COUNT, np.nan), coverage)

    @classmethod
    def from_mean(cls, scores: Sequence[BootstrapScore]) -> Self:
        """Average `scores`, resample by resample, and their coverage."""
        coverage = Coverage(*np.mean([score.coverage for score in scores], axis=0).tolist())
        return cls(np.mean([score.samples for score in scores], axis=0), coverage)

    def to_measure(self) -> Measure:
        """Return the value, the 95% percentile interval and the coverage, rounded to 4 decimals."""
        value, interval = None, None
        if not np.isnan(self.samples[0]):
            value = round(float(self.samples[0]), 4)
            interval = np.percentile(np.nan_to_num(self.samples[1:]), [2.5, 97.5]).round(4).tolist()
        with_vectors, in_vocabulary = (round(fraction, 4) for fraction in self.coverage)
        measure: Measure = {"score": value, "interval": interval, "coverage": with_vectors}
        return measure if math.isnan(in_vocabulary) else measure | {"in_vocabulary": in_vocabulary}


def iter_bootstrap_indices(size: int) -> Iterator[Ints]:
    """Yield `arange(size)`, then RESAMPLE_COUNT resamples of it, drawn with replacement.

    The seed is `size`, so all models are scored on the same resamples.
    """
    rng = np.random.default_rng(size)
    yield np.arange(size)
    yield from (rng.integers(size, size=size) for _ in range(RESAMPLE_COUNT))


def compute_coverage(
    model: WordVectors, has_vectors: npt.NDArray[Any], items: Iterable[Iterable[str]]
) -> Coverage:
    """Return the mean of the mask `has_vectors`, and the fraction of `items` in the vocabulary.

    An item is a group of words. It is in the vocabulary if all are, as written or after folding.
    """
    vocabulary, items = model.key_to_index, list(items)
    unmatched = set(itertools.filterfalse(vocabulary.__contains__, itertools.chain(*items)))
    unknown = {word for word in unmatched if model.fold(word) not in vocabulary}
    in_vocabulary = sum(map(unknown.isdisjoint, items)) / max(len(items), 1)
    return Coverage(float(has_vectors.sum() / max(len(has_vectors), 1)), in_vocabulary)


def score_similarity(
    model: WordVectors, pairs: list[RatedWordPair], *, paper: bool
) -> BootstrapScore:
    """Compute Spearman's correlation between the cosines and the human ratings of `pairs`."""
    left, right, ratings = zip(*pairs, strict=True)
    word_ids = dict(zip(dict.fromkeys(left + right), itertools.count()))
    left_ids, right_ids = np.fromiter(map(word_ids.get, left + right), np.intp).reshape(2, -1)
    vectors = model.embed(list(word_ids), missing="zeros")
    has_vector, scales = get_nonzero_row_mask(vectors), arrays.compute_inverse_norms(vectors)
    is_covered = has_vector[left_ids] & has_vector[right_ids]
    coverage = compute_coverage(model, is_covered, zip(left, right, strict=True))
    if is_covered.sum() < MIN_PAIR_COUNT:
        return BootstrapScore.from_coverage(coverage)
    selected = is_covered if paper else slice(None)
    batches = arrays.iter_slices(len(pairs), _PAIR_BATCH_SIZE)
    products = [np.vecdot(vectors[left_ids[batch]], vectors[right_ids[batch]]) for batch in batches]
    cosines = np.concatenate(products) * (scales[left_ids] * scales[right_ids])
    return bootstrap_spearman(cosines[selected], np.array(ratings)[selected], coverage)


def bootstrap_spearman(
    cosines: npt.NDArray[Any], ratings: npt.NDArray[Any], coverage: Coverage
) -> BootstrapScore:
    """Compute Spearman's correlation of two (items,) arrays, on all items and on each resample."""
    x, y = (np.unique(values, return_inverse=True)[1] for values in (cosines, ratings))
    samples = [_compute_spearman(x[rows], y[rows]) for rows in iter_bootstrap_indices(len(x))]
    return BootstrapScore(np.array(samples), coverage)


def _compute_spearman(first: Ints, second: Ints) -> float:
    """Compute Spearman's correlation from dense ranks. Counting gives mid-ranks without a sort."""
    ranks = []
    for dense_ranks in (first, second):
        counts = np.bincount(dense_ranks)
        ranks.append((counts.cumsum() - (counts + len(dense_ranks)) / 2)[dense_ranks])
    (x, y), variance_product = ranks, math.prod(np.einsum("i,i", side, side) for side in ranks)
    return float(np.einsum("i,i", x, y) / math.sqrt(variance_product or math.nan))


def score_analogies(
    model: WordVectors, questions: list[list[str]], candidates: list[str], *, paper: bool
) -> BootstrapScore:
    """Compute the 3CosAdd accuracy on `questions` [a, b, c, d], which read a : b :: c : d.

    The prediction is the best of `candidates` other than a, b and c. Questions whose d is not a
    candidate are skipped.
    """
    words = list(dict.fromkeys(itertools.chain(candidates, *questions)))
    word_ids = {word: index for index, word in enumerate(words)}
    vectors = normalize_rows(model.embed(words, missing="zeros"))
    ids = np.array([[word_ids[word] for word in question] for question in questions])
    ids = ids[ids[:, 3] < len(candidates)]  # (questions, 4)
    # The questions have only a few hundred distinct terms, so their cosines are computed once.
    term_ids, rows = np.unique(ids[:, :3], return_inverse=True)
    added = vectors[term_ids] @ vectors[: len(candidates)].T  # (terms, candidates)
    subtracted = added.copy()
    is_candidate = term_ids < len(candidates)
    self_cosines = is_candidate, term_ids[is_candidate]
    added[self_cosines], subtracted[self_cosines] = -np.inf, np.inf  # excludes a, b and c
    predicted = [(added[b] + added[c] - subtracted[a]).argmax() for a, b, c in rows.reshape(-1, 3)]
    is_covered = get_nonzero_row_mask(vectors)[ids].all(axis=1)
    return _score_predictions(model, ids[:, 3] == predicted, is_covered, questions, paper=paper)


def score_typos(
    model: WordVectors, pairs: list[tuple[str, str]], candidates: list[str], *, paper: bool
) -> BootstrapScore:
    """Compute the fraction of (typo, word) `pairs` where `word` is the typo's nearest candidate.

    A pair is skipped if its typo is one of `candidates`, or if its word is not.
    """
    word_ids = {word: index for index, word in enumerate(candidates)}
    items = [[word] for _, word in pairs]
    pairs = [(typo, word) for typo, word in pairs if typo not in word_ids and word in word_ids]
    embeddings = normalize_rows(model.embed(candidates, missing="zeros"))
    queries = normalize_rows(model.embed([typo for typo, _ in pairs], missing="zeros"))
    batches = np.array_split(queries, len(queries) // _QUERY_BATCH_SIZE + 1)
    nearest = np.concatenate([(batch @ embeddings.T).argmax(axis=1) for batch in batches])
    is_correct = nearest == [word_ids[word] for _, word in pairs]
    return _score_predictions(model, is_correct, get_nonzero_row_mask(queries), items, paper=paper)


def score_spellings(
    model: WordVectors, pairs: list[tuple[str, str]], *, paper: bool
) -> BootstrapScore:
    """Compute the fraction of (typo, word) `pairs` where `word` is the typo's nearest neighbor.

    Unlike `score_typos`, this searches the whole vocabulary, through `most_similar_batch`.
    """
    is_covered = np.array([typo in model for typo, _ in pairs], bool)
    covered = list(itertools.compress(pairs, is_covered))
    nearest = map(dict, model.most_similar_batch([typo for typo, _ in covered], topn=1))
    is_correct = np.zeros(len(pairs), bool)
    is_correct[is_covered] = [word in top for (_, word), top in zip(covered, nearest, strict=True)]
    return _score_predictions(model, is_correct, is_covered, [[w] for _, w in pairs], paper=paper)


def score_spellings_by_edit_distance(
    model: WordVectors, pairs: list[tuple[str, str]]
) -> BootstrapScore:
    """Compute the baseline for `score_spellings`, which uses only the vocabulary of `model`.

    It predicts the most frequent of the words at the smallest optimal string alignment distance.
    """
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cdist

    nearest = []
    for batch in arrays.iter_slices(len(pairs) if model.words else 0, _SPELLING_BATCH_SIZE):
        typos = [typo for typo, _ in pairs[batch]]
        distances = cdist(
            typos, model.words, scorer=OSA.distance, score_cutoff=100, dtype=np.uint8, workers=-1
        )
        distances[distances == 0] = 255  # a word is not its own neighbor
        nearest += [model.words[index] for index in distances.argmin(axis=1)]
    is_correct = np.array([a == b for a, (_, b) in zip(nearest, pairs, strict=False)], bool)
    items = [[word] for _, word in pairs]
    return _score_predictions(model, is_correct, np.ones_like(is_correct), items, paper=False)


def _score_predictions(
    model: WordVectors,
    is_correct: npt.NDArray[Any],
    is_covered: npt.NDArray[Any],
    items: Iterable[Iterable[str]],
    *,
    paper: bool,
) -> BootstrapScore:
    """Compute the accuracy from two masks over the predictions, and the coverage of `items`."""
    coverage = compute_coverage(model, is_covered, items)
    is_correct = is_correct[is_covered] if paper else is_correct & is_covered
    return bootstrap_accuracy(is_correct, coverage)


def bootstrap_accuracy(is_correct: npt.NDArray[Any], coverage: Coverage) -> BootstrapScore:
    """Compute the mean of the (items,) mask `is_correct`, on all items and on each resample."""
    if not len(is_correct):
        return BootstrapScore.from_coverage(coverage)
    samples = [is_correct[rows].mean() for rows in iter_bootstrap_indices(len(is_correct))]
    return BootstrapScore(np.array(samples), coverage)
