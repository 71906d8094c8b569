"""Evaluation metrics of predictions against held-out labels."""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spellvec.core.settings.finetune_settings import TaskKind


def compute_metrics(
    kind: TaskKind, predicted: Sequence[Any], expected: Sequence[Any]
) -> dict[str, float]:
    """Return the metrics for a task of `kind`, rounded to four decimals; none if there are no rows.

    scikit-learn is not used, because importing it takes longer than training a small classifier.
    """
    if not expected:
        return {}
    if kind == "tags":
        predicted, expected = list(itertools.chain(*predicted)), list(itertools.chain(*expected))
    by_kind = {"scores": _compute_correlations, "multilabel": _compute_set_metrics}
    with warnings.catch_warnings(action="ignore"):  # constant labels give NaN
        metrics = by_kind.get(kind, _compute_class_metrics)(predicted, expected)
    return {name: round(float(np.nan_to_num(value)), 4) for name, value in metrics.items()}


def _compute_correlations(predicted: Sequence[Any], expected: Sequence[Any]) -> dict[str, Any]:
    """Return the Pearson and Spearman correlations."""
    from scipy.stats import spearmanr

    pearson = np.corrcoef(predicted, expected)[0, 1]
    return {"pearson": pearson, "spearman": spearmanr(predicted, expected)[0]}


def _compute_class_metrics(predicted: Sequence[Any], expected: Sequence[Any]) -> dict[str, Any]:
    """Return the accuracy, macro F1 and Matthews correlation of single-label predictions."""
    hits = [left for left, right in zip(predicted, expected, strict=True) if left == right]
    fractions = _count_labels(hits, predicted, expected) / len(expected)
    true_positives, predicted_counts, support = fractions
    variances = (1 - predicted_counts @ predicted_counts) * (1 - support @ support)
    return {
        "accuracy": true_positives.sum(),
        "macro_f1": np.mean(2 * true_positives / (predicted_counts + support)),
        "matthews": (true_positives.sum() - predicted_counts @ support) / np.sqrt(variances),
    }


def _compute_set_metrics(predicted: Sequence[Any], expected: Sequence[Any]) -> dict[str, Any]:
    """Return the subset accuracy, micro F1 and macro F1 of multilabel predictions."""
    pairs = list(zip(map(set, predicted), map(set, expected), strict=True))
    hits = (left & right for left, right in pairs)
    label_lists = map(itertools.chain.from_iterable, (hits, predicted, expected))
    true_positives, predicted_counts, support = _count_labels(*label_lists)
    return {
        "accuracy": np.mean([left == right for left, right in pairs]),
        "micro_f1": 2 * true_positives.sum() / (predicted_counts.sum() + support.sum()),
        "macro_f1": np.mean(2 * true_positives / (predicted_counts + support)),
    }


def _count_labels(*lists: Iterable[Any]) -> Any:
    """Return the (lists, labels) count matrix of the labels that occur in any of `lists`."""
    counters = list(map(Counter, lists))
    labels = dict.fromkeys(itertools.chain(*counters))
    return np.array([[counter[label] for label in labels] for counter in counters], float)
