"""Probing tasks: how well an SVM predicts a word's properties from its vector.

With `paper=True`, the vectors are not normalized.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.svm import SVR, LinearSVC

from spellvec.core.arrays import Ints, get_nonzero_row_mask, normalize_rows
from spellvec.core.system import map_parallel
from spellvec.evaluation.word_scores import BootstrapScore, compute_coverage, iter_bootstrap_indices
from spellvec.models.word_vectors import WordVectors

_FOLD_COUNT = 5
_MIN_WORD_COUNT = 50


def score_concreteness(
    model: WordVectors, ratings: dict[str, float], *, paper: bool
) -> BootstrapScore:
    """Compute the mean R² of RBF support vector regression on `ratings`, in 5 unshuffled folds."""
    vectors = model.embed(ratings, missing="zeros")
    has_vector = get_nonzero_row_mask(vectors)
    coverage = compute_coverage(model, has_vector, zip(ratings))
    if has_vector.sum() < _MIN_WORD_COUNT:
        return BootstrapScore.from_coverage(coverage)
    x, y = vectors[has_vector], np.array(list(ratings.values()))[has_vector]
    if not paper:
        x = normalize_rows(x) - normalize_rows(x).mean(axis=0)

    def score_fold(split: tuple[Ints, Ints]) -> Any:
        train, test = split
        predicted = SVR(gamma="auto" if paper else "scale").fit(x[train], y[train]).predict(x[test])
        rows = np.stack(list(iter_bootstrap_indices(len(test))), axis=1)  # (test words, resamples)
        return r2_score(y[test][rows], predicted[rows], multioutput="raw_values")

    fold_scores = map_parallel(score_fold, list(KFold(_FOLD_COUNT).split(x)))
    return BootstrapScore(np.mean(fold_scores, axis=0), coverage)


def score_feature_norms(
    model: WordVectors, words: list[str], categories: list[str], labels: Ints, *, paper: bool
) -> dict[str, BootstrapScore]:
    """Train a linear SVM per feature in 5 stratified folds; return each category's mean F1.

    Args:
        model: The model whose vectors are probed.
        words: The annotated words.
        categories: The category of each feature.
        labels: (features, words), 1 where the word has the feature.
        paper: Do not normalize the vectors.
    """
    vectors = model.embed(words, missing="zeros")
    has_vector = get_nonzero_row_mask(vectors)
    x = vectors[has_vector] if paper else normalize_rows(vectors[has_vector])
    coverage = compute_coverage(model, has_vector, zip(words))
    # (resamples, words) multiplicities. The features have the same words, so also these resamples.
    weights = np.stack([np.bincount(i, minlength=len(x)) for i in iter_bootstrap_indices(len(x))])
    scores: dict[str, list[BootstrapScore]] = {category: [] for category in sorted(categories)}
    for category, y in zip(categories, labels[:, has_vector], strict=True):
        if min(y.sum(), len(y) - y.sum()) < 2 or len(y) < _MIN_WORD_COUNT:
            scores[category].append(BootstrapScore.from_coverage(coverage))
            continue
        class_folds = [np.array_split(np.flatnonzero(y == label), _FOLD_COUNT) for label in (0, 1)]
        for test in map(np.concatenate, zip(*class_folds, strict=True)):
            train = np.setdiff1d(np.arange(len(y)), test)
            svm = LinearSVC(class_weight="balanced", dual=True, random_state=0)
            with warnings.catch_warnings(action="ignore"):
                predicted = svm.fit(x[train], y[train]).predict(x[test])
            true_positives = weights[:, test] @ (predicted * y[test])
            f1 = 2 * true_positives / np.maximum(weights[:, test] @ (predicted + y[test]), 1)
            scores[category].append(BootstrapScore(f1, coverage))
    return {category: BootstrapScore.from_mean(folds) for category, folds in scores.items()}
