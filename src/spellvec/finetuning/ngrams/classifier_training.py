"""Training of the n-gram classifier: SVMs on all rows, evaluated and calibrated on folds."""

import dataclasses
import itertools
import math
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from spellvec.core.arrays import Floats, Ints, compute_offsets, normalize_rows
from spellvec.core.settings.finetune_settings import FinetuneSettings
from spellvec.finetuning import sampling
from spellvec.finetuning.error_analysis import analyze_top_labels, compute_top_labels
from spellvec.finetuning.examples import Examples
from spellvec.finetuning.ngrams.calibration import compute_prior_offsets, fit_calibration
from spellvec.finetuning.ngrams.ngram_classifier import (
    ClassifierWeights,
    NgramClassifier,
    Preprocessing,
    apply_literal_words,
    compute_centroid_similarity,
)
from spellvec.finetuning.ngrams.ngram_features import (
    SHARED_GROUP,
    NgramVectorizer,
    SparseFeatures,
    has_ideograph,
    tokenize_for_classifier,
)
from spellvec.finetuning.ngrams.redaction import embed_redacted_texts
from spellvec.finetuning.ngrams.scope import (
    estimate_in_scope_probabilities,
    fit_similarity_threshold,
)
from spellvec.finetuning.ngrams.scripts import detect_scripts
from spellvec.finetuning.ngrams.svm_solver import BLOCK_SIZE, SvmBlock, SvmProblem
from spellvec.finetuning.row_weights import extend_row_weights
from spellvec.finetuning.task import Task
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.word_vectors import WordVectors
from spellvec.text.sparse_features import TokenizedTexts, build_count_matrix, tokenize_texts
from spellvec.text.token_indexer import PretokenIndexer
from spellvec.text.tokenizer import Tokenizer
from spellvec.training.compiled_pretokens import CompiledPretokenIndexer
from spellvec.training.loop import Run

_BIAS_WEIGHT = 0.3
_SMALL_CLASS_SIZE = 20
"""Classes of about this many rows or fewer get higher row costs, and rely more on embeddings."""
_MIN_COST = 1e-12
_MAX_EMBEDDED_WORDS = 1_000_000
_MIN_CHARACTERS_TO_COMPILE = 10_000_000
_MAX_SPARSE_WEIGHTS = 5_000_000
_SYNONYM_MIN_COSINE = 0.8
_MAX_FOLD_COUNT = 5
_MIN_SCORED_GROUPS = 500
_WORD_SEPARATOR = re.compile(r"[_./:|-]+|(?<=[a-z])(?=[A-Z])")


def fill_ngram_defaults(settings: FinetuneSettings, examples: Examples) -> FinetuneSettings:
    """Return `settings` with the default `epochs` and `cost`, which fall as `examples` grow."""
    scale = min(math.sqrt(50_000 / len(examples)), 1)
    epochs = settings.epochs or max(round(16 * scale**2), 3)
    cost = settings.cost or round(0.5 * scale, 3)
    return dataclasses.replace(settings, head="ngrams", epochs=epochs, cost=cost)


def fit_classifier(
    base: WordVectors, task: Task, examples: Examples, settings: FinetuneSettings, run: Run
) -> NgramClassifier:
    """Train and calibrate a classifier on `examples`, and put its scores in `run.report`.

    Embedding dominates the training time, so above a million words only a sample of the rows is
    embedded. The model of that sample is then summed with a model of all rows' n-grams.
    """
    language = base.tokenizer.language if base.tokenizer else None
    segments = bool(base.tokenizer and base.tokenizer.segments)
    tokenizer = Tokenizer(split="punctuation", language=language, segments=segments)
    texts, targets = _build_training_set(task, examples)
    row_weights, label_weights = extend_row_weights(examples.weights, targets)
    is_large = sum(map(len, texts)) > _MIN_CHARACTERS_TO_COMPILE
    indexer = CompiledPretokenIndexer if is_large else PretokenIndexer
    tokens = tokenize_for_classifier(texts, tokenizer, indexer)
    rng = np.random.default_rng(settings.seed)
    group_ids = sampling.group_texts(examples.texts[0])
    folds = _select_calibration_folds(group_ids, targets[: len(examples)], rng)
    scored_rows = np.concatenate([np.zeros(0, np.intp), *folds])
    is_embedded = rng.random(len(texts)) * len(tokens.token_ids) < _MAX_EMBEDDED_WORDS
    is_embedded[scored_rows] = is_embedded[len(examples) :] = True
    embedded = np.flatnonzero(is_embedded)

    label_name_groups = np.full(len(texts) - len(examples), SHARED_GROUP, group_ids.dtype)
    group_ids = np.append(group_ids, label_name_groups)
    vectorizer, features = NgramVectorizer.fit(tokens, group_ids)
    scripts = detect_scripts(base)
    pool = ThreadPoolExecutor(run.threads)
    try:
        trainer = _SvmTrainer(task, features, targets, row_weights, folds, settings)
        jobs = (
            []
            if is_embedded.all()
            else [trainer.start_training(pool, np.zeros((len(texts), 0), "f4"))]
        )
        sample_trainer = trainer.select_rows(embedded) if jobs else trainer
        base_tokens, base_vectorizer = tokens, vectorizer
        keep_case = base.text_tokenizer.keep_case
        if keep_case or (any(map(has_ideograph, tokens.words)) and "CJK" in (scripts or ["CJK"])):
            # `base` needs the case and the multi-character words that `tokens` has lost.
            base_tokenizer = dataclasses.replace(tokenizer, keep_case=keep_case)
            base_tokens = tokenize_texts(texts, base_tokenizer)
            base_vectorizer, _ = NgramVectorizer.fit(base_tokens, group_ids)
        base_tokens = base_tokens.select_texts(embedded)
        literal_words = _find_literal_words(base, base_tokens, group_ids[embedded])
        embedder = apply_literal_words(base, literal_words)
        vectors = embed_redacted_texts(base_tokens, base_vectorizer, embedder, scripts)
        vector_weight = 1 + _SMALL_CLASS_SIZE / (
            _SMALL_CLASS_SIZE + len(examples) / task.output_count
        )
        jobs.append(sample_trainer.start_training(pool, vector_weight * vectors))
        with run.progress.show_bar("ngrams", sum(map(len, jobs))) as advance:
            for job in itertools.chain(*jobs):
                job.result()
                advance(len(tokens.token_ids) // sum(map(len, jobs)))
    finally:
        pool.shutdown(cancel_futures=True)

    models = [_concatenate_blocks([job.result() for job in blocks]) for blocks in jobs]
    centroids, similarities, similarity_threshold = sample_trainer.fit_centroids(vectors)
    scores = np.stack([model.scores * similarities for model in models])
    multilabel = task.kind == "multilabel"
    offsets = None if multilabel else compute_prior_offsets(label_weights)
    factors, shift = fit_calibration(
        scores,
        targets[scored_rows].toarray() > 0,
        multilabel=multilabel,
        weights=row_weights[scored_rows],
        offsets=None if offsets is None else offsets * similarities,
    )
    shifts = shift if offsets is None else shift * offsets
    logits = (np.tensordot(factors, scores, 1) + shifts * similarities).astype(np.float32)
    in_scope = np.ones_like(similarities)
    if similarity_threshold is not None:
        # A training text with any word is taken to have known n-grams.
        coverage = np.diff(features.words.indptr)[scored_rows].clip(max=1)
        scored_vectors = vectors[embedded.searchsorted(scored_rows)]
        in_scope = estimate_in_scope_probabilities(
            similarities, similarity_threshold, scored_vectors, coverage
        )

    matrix = sum(factor * model.sparse for factor, model in zip(factors, models, strict=True))
    bias = sum(factor * model.bias for factor, model in zip(factors, models, strict=True))
    weights = ClassifierWeights(
        sparse=_compress_weights(matrix),
        dense=factors[-1] * vector_weight * models[-1].dense,
        bias=np.asarray(bias + shifts, np.float32),
        centroids=centroids,
        similarity_threshold=similarity_threshold,
    )
    preprocessing = Preprocessing(
        embedded_scripts=scripts,
        synonym_min_cosine=_SYNONYM_MIN_COSINE,
        literal_words=literal_words,
    )
    classifier = NgramClassifier(base, task, tokenizer, vectorizer, weights, preprocessing)
    top_labels = compute_top_labels(task, logits, in_scope)
    expected = [examples.labels[row] for row in scored_rows]
    run.report.update(analyze_top_labels(classifier, top_labels, expected, examples.labels))
    run.report["scored_rows"] = len(scored_rows)
    return classifier


def _find_literal_words(base: WordVectors, tokens: TokenizedTexts, group_ids: Ints) -> list[str]:
    """Return the strings that `base` would correct, but that many groups of texts have.

    Repeats of a text count once, so that no word of a single text is stored.
    """
    if not isinstance(base, CharacterVectors):
        return []
    size, token_groups = len(tokens.words), group_ids.repeat(np.diff(tokens.offsets))
    pairs = token_groups.astype(np.int64) * size + tokens.token_ids
    counts = np.bincount(np.unique(pairs, sorted=False) % size, minlength=size)
    return base.find_literal_words(dict(zip(tokens.words, counts.tolist(), strict=True)))


def _select_calibration_folds(
    group_ids: Ints, targets: sparse.csr_array, rng: np.random.Generator
) -> list[Ints]:
    """Select one fold of a large training set, or fifths of a small one up to 500 groups."""
    group_count = int(group_ids.max()) + 1
    is_large = sampling.HELD_OUT_FRACTION * group_count >= _MIN_SCORED_GROUPS
    fraction = sampling.HELD_OUT_FRACTION if is_large else 1 / _MAX_FOLD_COUNT
    fold_size = min(math.ceil(fraction * group_count), sampling.MAX_HELD_OUT_GROUPS)
    fold_count = min(math.ceil(_MIN_SCORED_GROUPS / fold_size), _MAX_FOLD_COUNT)
    return sampling.select_folds(
        group_ids, targets, rng, fold_size=fold_size, fold_count=fold_count
    )


def _build_training_set(task: Task, examples: Examples) -> tuple[list[str], sparse.csr_array]:
    """Return the training texts and their binary (texts, labels) targets.

    Each label's name is appended as one more example of it, if the name has a word.
    """
    label_ids = {label: index for index, label in enumerate(task.labels)}
    names = {_WORD_SEPARATOR.sub(" ", label): index for label, index in label_ids.items()}
    names = {name: index for name, index in names.items() if re.search(r"[^\W\d]{2}", name)}
    labels: Any = examples.labels
    lengths = np.ones(len(labels) + len(names), np.intp)
    if task.kind == "multilabel":
        lengths[: len(labels)] = list(map(len, labels))
        labels = itertools.chain.from_iterable(labels)
    columns = np.fromiter(itertools.chain(map(label_ids.__getitem__, labels), names.values()), int)
    targets = build_count_matrix(columns, compute_offsets(lengths), len(label_ids))
    return [*examples.texts[0], *names], targets


class _FittedSvms(NamedTuple):
    """The weights and scores of some labels, which are the last axis of each array."""

    sparse: sparse.csc_array
    dense: Floats
    bias: Floats
    scores: Floats
    """(fold rows, labels), the out-of-fold decision values."""


@dataclasses.dataclass(frozen=True)
class _SvmTrainer:
    """A training set with its held-out `folds`, on which one-vs-rest SVMs are fitted."""

    task: Task
    features: SparseFeatures
    targets: sparse.csr_array
    row_weights: Floats
    folds: list[Ints]
    settings: FinetuneSettings

    def select_rows(self, rows: Ints) -> _SvmTrainer:
        """Return a trainer for the sorted row indices `rows`, which must include all folds."""
        words, pairs = self.features.words[rows], self.features.pairs[rows]
        features, weights = (
            SparseFeatures(words, self.features.ngrams, pairs),
            self.row_weights[rows],
        )
        folds: list[Ints] = [rows.searchsorted(fold) for fold in self.folds]
        return _SvmTrainer(self.task, features, self.targets[rows], weights, folds, self.settings)

    def start_training(self, pool: ThreadPoolExecutor, vectors: Floats) -> list[Any]:
        """Start training in `pool` with the dense features `vectors`; return a future per block."""
        costs = (np.float32(self.settings.cost) * self.row_weights).clip(_MIN_COST)
        if self.task.kind == "classes":
            costs *= np.sqrt(1 + _SMALL_CLASS_SIZE / (self.targets @ self.targets.sum(axis=0)))
        constant = np.full((len(vectors), 1), _BIAS_WEIGHT, np.float32)
        problem = SvmProblem(self.features, np.hstack([vectors, constant]), costs)
        by_label = self.targets.astype(np.int8).tocsc()
        return [
            pool.submit(self._fit_block, problem, by_label[:, start : start + BLOCK_SIZE])
            for start in range(0, self.task.output_count, BLOCK_SIZE)
        ]

    def fit_centroids(self, vectors: Floats) -> tuple[Floats, Floats, float | None]:
        """Return the class centroids, the fold rows' out-of-fold similarities, and their threshold.

        The centroids are scaled so that the median similarity is 1. Multilabel tasks have none.
        """
        scored = np.concatenate([np.zeros(0, np.intp), *self.folds])
        if self.task.kind == "multilabel":  # a logit of 0 would give a probability of 0.5
            return vectors[:0], np.ones((len(scored), 1), np.float32), None
        sums = (self.targets.T @ vectors).astype(np.float32)
        fold_sums = [sums - self.targets[fold].T @ vectors[fold] for fold in self.folds]

        def compute_fold_similarities(scale: float) -> Floats:
            pairs = zip(self.folds, map(normalize_rows, fold_sums), strict=True)
            parts = [compute_centroid_similarity(vectors[fold], c / scale) for fold, c in pairs]
            return np.concatenate([np.ones((0, 1), np.float32), *parts])

        cosines = compute_fold_similarities(1)[vectors[scored].any(axis=1)]
        median = float(np.median(cosines)) if len(cosines) else 1.0
        threshold = fit_similarity_threshold(cosines / median, median)
        return normalize_rows(sums) / median, compute_fold_similarities(median), threshold

    def _fit_block(self, problem: SvmProblem, targets: sparse.csc_array) -> _FittedSvms:
        """Score each fold with SVMs trained without it, then continue training on all rows."""
        row_count, label_count = targets.shape
        signs = np.zeros((row_count, BLOCK_SIZE), np.int8)
        signs[:, :label_count] = 2 * targets.toarray() - 1
        # A text without known features gets the mean sign, which is near -1 with many labels.
        intercept = 2 * self.targets.nnz / row_count / self.task.output_count - 1
        rng, epochs = np.random.default_rng(self.settings.seed), self.settings.epochs
        assert epochs
        fold_epochs = max(epochs // 3, min(epochs, 2)) if self.folds else 0
        block, scores = SvmBlock(problem, signs, intercept), [np.zeros((0, BLOCK_SIZE), np.float32)]
        for index, fold in enumerate(self.folds):
            block = SvmBlock(problem, signs, intercept) if index else block
            block.fit(np.delete(np.arange(row_count), fold), fold_epochs, rng)
            scores.append(block.compute_scores(fold))
        block.fit(np.arange(row_count), max(epochs - fold_epochs, 1), rng)
        weights = block.weights[:, :label_count]
        max_count = _MAX_SPARSE_WEIGHTS * label_count // self.task.output_count
        return _FittedSvms(
            _prune_weights(weights[: problem.sparse_feature_count], max_count),
            weights[problem.sparse_feature_count : -1].copy(),
            block.intercepts[0, :label_count] + _BIAS_WEIGHT * weights[-1],
            np.concatenate(scores)[:, :label_count],
        )


def _concatenate_blocks(blocks: list[_FittedSvms]) -> _FittedSvms:
    """Concatenate the results of label `blocks` along the label axis."""
    matrices, *others = zip(*blocks, strict=True)
    return _FittedSvms(sparse.hstack(matrices, format="csr"), *map(np.hstack, others))


def _estimate_pruning_threshold(magnitudes: Floats, max_count: int) -> float:
    """Estimate, from a strided sample, the value that about `max_count` of `magnitudes` exceed."""
    if magnitudes.size <= max_count:
        return 0
    sample = magnitudes.ravel()[:: magnitudes.size // 100_000 | 1]
    return float(np.quantile(sample, 1 - max_count / magnitudes.size))


def _prune_weights(weights: Floats, max_count: int) -> sparse.csr_array:
    """Return about `max_count` of `weights`, the largest in magnitude, as a sparse matrix."""
    magnitudes = np.abs(weights)
    indices = np.flatnonzero(magnitudes > _estimate_pruning_threshold(magnitudes, max_count))
    rows, columns = np.divmod(indices.astype(np.int32), weights.shape[1])
    offsets = compute_offsets(np.bincount(rows, minlength=len(weights))).astype(np.int32)
    return sparse.csr_array((weights[rows, columns], columns, offsets), shape=weights.shape)


def _compress_weights(matrix: sparse.csr_array) -> sparse.csr_array:
    """Prune `matrix` and round it to float16 in place, so that saving changes no prediction."""
    magnitudes = np.abs(matrix.data)
    matrix.data[magnitudes < _estimate_pruning_threshold(magnitudes, _MAX_SPARSE_WEIGHTS)] = 0
    matrix.data = matrix.data.astype(np.float16).astype(np.float32)
    matrix.eliminate_zeros()
    return matrix
