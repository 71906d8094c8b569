"""Metrics on whole texts: similarity, linear probes, classification, abstention and matching."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import Ints
from spellvec.evaluation import word_scores
from spellvec.evaluation.task_definitions import JOBS
from spellvec.evaluation.texts.baselines import NO_MATCH, EmbeddingSystem, fit_linear_svm
from spellvec.evaluation.texts.text_datasets import (
    ClassificationDataset,
    MatchingDataset,
    SimilarityDataset,
    TextDataset,
)
from spellvec.evaluation.word_scores import BootstrapScore, Coverage, iter_bootstrap_indices

# The names below are those of the benchmark's files. Other datasets are in no aggregate.
_FEW_SHOT_MEASURES = {"banking": "intents"}
"""The datasets whose probe is few-shot, each with the name of its measure."""
_SHOTS_PER_LABEL = 5
_FEW_SHOT_TRIAL_COUNT = 3
_NDCG_DEPTH = 10
_CHAT_DATASETS = ("sofmattress", "powerplay11")
_CHAT_ABSTENTION_MEASURES = tuple(f"{name}-abstain" for name in _CHAT_DATASETS)
_AGGREGATES = {
    "vectors": {
        "clean": ("sts", "intents", "sentiment"),
        "noisy": ("sts-noisy", "intents-noisy", "sentiment-noisy"),
        "chat": _CHAT_DATASETS,
    },
    "classifier": {"chat": _CHAT_DATASETS, "chat-abstain": _CHAT_ABSTENTION_MEASURES},
}
"""For each job, the measures that are means of other measures."""

NamedScores = Iterator[tuple[str, BootstrapScore]]


def score_texts(
    system: EmbeddingSystem, datasets: Mapping[str, TextDataset], jobs: Sequence[str] = JOBS
) -> dict[str, BootstrapScore]:
    """Score `system` on `datasets`. The keys are "job: measure", each job's aggregates first."""
    results: dict[str, BootstrapScore] = {}
    for job in jobs:
        scores = dict(pair for item in datasets.items() for pair in _run_job(job, system, *item))
        means = {
            name: BootstrapScore.from_mean([scores[measure] for measure in measures])
            for name, measures in _AGGREGATES.get(job, {}).items()
            if name not in scores and scores.keys() >= set(measures)
        }
        results |= {f"{job}: {name}": score for name, score in (means | scores).items()}
    return results


def _run_job(job: str, system: EmbeddingSystem, name: str, data: TextDataset) -> NamedScores:
    """Yield the measures of `job` on the dataset `name`; none if `job` does not apply to it."""
    match job, data:
        case "vectors", SimilarityDataset():
            yield from _score_similarity(system, name, data)
        case "vectors", ClassificationDataset() if name in _FEW_SHOT_MEASURES:
            seeds = range(_FEW_SHOT_TRIAL_COUNT)
            samples = (_sample_rows(data.train_labels, seed, _SHOTS_PER_LABEL) for seed in seeds)
            trials = [dict(_run_probe(system, _FEW_SHOT_MEASURES[name], data, s)) for s in samples]
            for measure in trials[0]:
                yield measure, BootstrapScore.from_mean([trial[measure] for trial in trials])
        case "vectors", ClassificationDataset():
            yield from _run_probe(system, name, data, _sample_rows(data.train_labels, 0))
        case "classifier", ClassificationDataset():
            yield from _score_classifier(system, name, data)
        case "matching", [MatchingDataset(gains=[*gains]) as graded]:
            yield f"{name}-ndcg@{_NDCG_DEPTH}", _score_ranking(system, graded, gains)
        case "matching", list():
            yield name, BootstrapScore.from_mean([_score_matching(system, part) for part in data])


def _list_test_sets(name: str, clean: list[str], noisy: list[str]) -> list[tuple[str, list[str]]]:
    """Return (measure name, texts) for `clean` and, unless it is empty, for `noisy`."""
    return [(name, clean), (f"{name}-noisy", noisy)] if noisy else [(name, clean)]


def _score_similarity(system: EmbeddingSystem, name: str, data: SimilarityDataset) -> NamedScores:
    """Yield Spearman's correlation between the cosines of the text pairs and their ratings."""
    embed = system.fit_embedder(data.left + data.right)
    left = embed(data.left)
    for measure, texts in _list_test_sets(name, data.right, data.noisy):
        right = embed(texts)
        coverage = Coverage(float(np.mean(_has_vector(left) & _has_vector(right))))
        cosines = _sum_rows(left.multiply(right) if sparse.issparse(left) else left * right)
        yield measure, word_scores.bootstrap_spearman(cosines, np.array(data.scores), coverage)


def _sample_rows(labels: list[str], seed: int, max_per_label: int | None = None) -> Ints:
    """Return shuffled indices into `labels`, grouped by label, at most `max_per_label` of each."""
    rows_by_label: dict[str, list[int]] = {label: [] for label in sorted(set(labels))}
    for row in np.random.default_rng(seed).permutation(len(labels)):
        rows_by_label[labels[row]].append(row)
    return np.array([row for rows in rows_by_label.values() for row in rows[:max_per_label]])


def _run_probe(
    system: EmbeddingSystem, name: str, data: ClassificationDataset, train_rows: Ints
) -> NamedScores:
    """Fit a linear SVM on the embeddings of `train_rows`, and yield its test accuracy."""
    train_texts = [data.train[row] for row in train_rows]
    embed = system.fit_embedder(train_texts)
    svm = fit_linear_svm(embed(train_texts), [data.train_labels[row] for row in train_rows])
    for measure, texts in _list_test_sets(name, data.test, data.noisy):
        vectors = embed(texts)
        is_correct = svm.predict(vectors) == data.test_labels
        yield measure, _score_accuracy(is_correct, _has_vector(vectors))


def _score_classifier(
    system: EmbeddingSystem, name: str, data: ClassificationDataset
) -> NamedScores:
    """Yield the classifier's test accuracy, and its ROC AUC at detecting out-of-scope texts."""
    classifier = system.fit_classifier(data.train, data.train_labels)
    for measure, texts in _list_test_sets(name, data.test, data.noisy):
        predicted = np.array(classifier.predict(texts), object)
        yield measure, _score_accuracy(predicted == data.test_labels, predicted.astype(bool))
    if data.out_of_scope:
        confidences = map(classifier.compute_confidence, (data.test, data.out_of_scope))
        yield f"{name}-abstain", _bootstrap_roc_auc(*confidences)


def _bootstrap_roc_auc(positives: npt.NDArray[Any], negatives: npt.NDArray[Any]) -> BootstrapScore:
    """Compute P(positive score > negative score), where a tie counts half. Resample each class."""
    areas = []
    resamples = iter_bootstrap_indices(len(positives)), iter_bootstrap_indices(len(negatives))
    for positive_rows, negative_rows in zip(*resamples, strict=True):
        ordered, values = np.sort(negatives[negative_rows]), positives[positive_rows]
        ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
        areas.append(ranks.mean() / (2 * len(ordered)))
    return BootstrapScore(np.array(areas), Coverage(1.0))


def _score_matching(system: EmbeddingSystem, data: MatchingDataset) -> BootstrapScore:
    """Compute the fraction of queries whose top match is one of their answers."""
    indices = system.match_queries(data.catalog, data.queries)
    is_correct = [index in answers for index, answers in zip(indices, data.answers, strict=True)]
    return _score_accuracy(np.array(is_correct), np.array(indices) != NO_MATCH)


def _score_ranking(
    system: EmbeddingSystem, data: MatchingDataset, gains: list[list[float]]
) -> BootstrapScore:
    """Compute the mean nDCG@10, with the linear `gains` of `data.answers` and 0 for other texts."""
    rankings = system.rank_texts(data.catalog, data.queries, _NDCG_DEPTH)
    scores = [
        compute_ndcg(ranking, dict(zip(answers, answer_gains, strict=True)))
        for ranking, answers, answer_gains in zip(rankings, data.answers, gains, strict=True)
    ]
    return _score_accuracy(np.array(scores), np.array(list(map(bool, rankings))))


def compute_ndcg(ranking: Sequence[int], gains: Mapping[int, float]) -> float:
    """Return the nDCG@10 of the text indices `ranking`. One of `gains` must be positive."""
    discounts = 1 / np.log2(np.arange(_NDCG_DEPTH) + 2)
    actual = [gains.get(index, 0) for index in ranking[:_NDCG_DEPTH]]
    ideal = sorted(gains.values(), reverse=True)[:_NDCG_DEPTH]
    return float(discounts[: len(actual)] @ actual / (discounts[: len(ideal)] @ ideal))


def _score_accuracy(is_correct: npt.NDArray[Any], is_covered: npt.NDArray[Any]) -> BootstrapScore:
    return word_scores.bootstrap_accuracy(is_correct, Coverage(float(is_covered.mean())))


def _has_vector(matrix: Any) -> npt.NDArray[np.bool_]:
    """Return the mask of the nonzero rows of a dense or sparse `matrix`."""
    return _sum_rows(abs(matrix)) > 0


def _sum_rows(matrix: Any) -> npt.NDArray[Any]:
    return np.asarray(matrix.sum(axis=1)).ravel()
