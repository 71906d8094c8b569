"""`compare`: detection of words whose usage differs significantly between two models."""

import dataclasses

import numpy as np
import numpy.typing as npt
from scipy.special import ndtr

from spellvec.core.arrays import Floats, get_nonzero_row_mask, normalize_rows
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.models.aligned_vectors import find_shared_words
from spellvec.models.arguments import validate_optional_int
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.corpus_sources import PathName

_Doubles = npt.NDArray[np.float64]
_ANCHOR_COUNT = 5000
_WORDS_PER_BIN = 150
_MAX_BINS = 40
_MIN_SHARED_WORDS = 20
_SHRINKAGE_COUNT = 10
"""The effective count at which a word's change score is halved."""
_FALSE_DISCOVERY_RATE = 0.05
_EPSILON = 1e-5


@dataclasses.dataclass(frozen=True)
class Change:
    """How one word's usage differs between two models."""

    word: str
    """The word, as both models spell it."""
    change: float
    """The log ratio of its distance to the median at its frequency: 0.7 is about twice that."""
    significant: bool
    """Whether the change is significant at a false discovery rate of 5%."""
    counts: tuple[int | None, int | None]
    """The word's count in each model, or `None` if the model has no counts."""
    _models: tuple[WordVectors, WordVectors] = dataclasses.field(repr=False, compare=False)

    def neighbours(self, topn: int = 5) -> tuple[list[str], list[str]]:
        """Return the word's `topn` nearest neighbors in each model, among the compared words."""
        first, second = (
            [word for word, _ in model.most_similar([self.word], topn=topn, exclude_variants=True)]
            for model in self._models
        )
        return first, second


def compare(
    first: WordVectors | PathName, second: WordVectors | PathName, *, min_count: int = 10
) -> list[Change]:
    """Score the semantic change of the words that two static models share, largest change first.

    Each word is tested against the words of similar frequency, most of which must be unchanged.

    Args:
        first: a model, or any source that `load` accepts.
        second: the model to compare it with, in the same form.
        min_count: exclude words with a lower count in either model.
    """
    min_count = validate_optional_int("min_count", min_count) or 0
    models = ensure_model(first, device="cpu"), ensure_model(second, device="cpu")
    word_ids = np.array(find_shared_words(*models))  # (2, shared words)
    vectors = [model.vectors[ids] for model, ids in zip(models, word_ids, strict=True)]
    counts = np.array([_estimate_counts(m)[ids] for m, ids in zip(models, word_ids, strict=True)])
    mask = np.all([*(counts >= min_count), *map(get_nonzero_row_mask, vectors)], axis=0)
    if mask.sum() < _MIN_SHARED_WORDS:
        raise SpellvecError(
            f"{mask.sum()} words occur at least {min_count} times in both models; the significance "
            f"test needs {_MIN_SHARED_WORDS}. Lower `min_count`, or train on more text."
        )
    word_ids, counts, vectors = word_ids[:, mask], counts[:, mask], [v[mask] for v in vectors]
    vocabulary = Vocabulary(words=[models[0].words[index] for index in word_ids[0].tolist()])
    subsets = TableVectors(vocabulary, vectors[0]), TableVectors(vocabulary, vectors[1])
    # The variance of a difference is the sum of the variances in both models.
    effective_counts = 1 / (1 / counts.clip(min=1)).sum(axis=0)
    log_distances = np.log(_compute_second_order_distances(*vectors).clip(min=_EPSILON))
    residuals = log_distances - _compute_binned_quantile(log_distances, effective_counts, 0.5)
    std = _compute_binned_quantile(residuals, effective_counts, ndtr(1)).clip(min=_EPSILON)
    is_significant = _select_significant(ndtr(-residuals / std))
    scores = residuals * effective_counts / (effective_counts + _SHRINKAGE_COUNT)
    raw_counts = [
        [None] * len(ids) if model.counts is None else model.counts[ids].tolist()
        for model, ids in zip(models, word_ids, strict=True)
    ]
    rows = zip(vocabulary.words, scores.tolist(), is_significant.tolist(), *raw_counts, strict=True)
    changes = [Change(word, score, flag, (a, b), subsets) for word, score, flag, a, b in rows]
    return sorted(changes, key=lambda change: -change.change)


def _estimate_counts(model: WordVectors) -> _Doubles:
    """Return the word counts of `model`, or Zipf's law estimates that give the last word 10."""
    if model.counts is None:
        return np.asarray(10 * model.frequencies / model.frequencies[-1], np.float64)
    return model.counts.astype(np.float64)


def _compute_second_order_distances(first: Floats, second: Floats) -> _Doubles:
    """Return, for each word, 1 − the correlation of its cosines to the anchors in two spaces.

    `first` and `second` are (words, dim) embeddings of the same words, and the anchors are the
    first 5,000. This needs no alignment, and down-weights low-variance directions, which are mostly
    noise. So is a word whose cosines hardly vary, so each distance is scaled by their variation.
    """
    spaces = map(normalize_rows, (first, second))
    a, b = (normalize_rows(rows - rows[:_ANCHOR_COUNT].mean(axis=0)) for rows in spaces)

    def compute_covariances(left: Floats, right: Floats) -> _Doubles:
        """Return the dot product of each word's anchor cosines in `left` with those in `right`."""
        mapped = left @ (left[:_ANCHOR_COUNT].T @ right[:_ANCHOR_COUNT])
        return np.asarray(np.einsum("ij,ij->i", mapped, right), np.float64)

    scales = np.sqrt(compute_covariances(a, a) * compute_covariances(b, b)).clip(min=_EPSILON)
    return np.asarray((1 - compute_covariances(a, b) / scales) * np.sqrt(scales / scales.mean()))


def _compute_binned_quantile(values: _Doubles, counts: _Doubles, quantile: float) -> _Doubles:
    """Return, for each word, the `quantile` of `values` among the words with similar `counts`."""
    log_counts, bin_count = np.log(counts), min(max(len(values) // _WORDS_PER_BIN, 1), _MAX_BINS)
    bins = np.array_split(log_counts.argsort(kind="stable"), bin_count)
    centers = [np.median(log_counts[indices]) for indices in bins]
    quantiles = [np.quantile(values[indices], quantile) for indices in bins]
    return np.asarray(np.interp(log_counts, centers, quantiles))


def _select_significant(p_values: _Doubles) -> npt.NDArray[np.bool_]:
    """Return a mask of the `p_values` that pass the Benjamini-Hochberg (1995) procedure at 5%."""
    ordered = np.sort(p_values)
    passes = ordered <= _FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)
    return np.asarray(p_values <= ordered[passes].max(initial=-1))
