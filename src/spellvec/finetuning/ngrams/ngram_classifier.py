"""The fitted n-gram classifier, whose inference needs only NumPy and SciPy."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from spellvec.core.arrays import Floats, iter_slices, normalize_rows
from spellvec.finetuning.ngrams.ngram_features import NgramVectorizer, tokenize_for_classifier
from spellvec.finetuning.ngrams.ngram_scoring import NgramScorer
from spellvec.finetuning.ngrams.scope import estimate_in_scope_probabilities, mix_with_uniform
from spellvec.finetuning.ngrams.scripts import remove_other_scripts
from spellvec.finetuning.predictor import PredictorOnBase
from spellvec.finetuning.task import Task, Texts
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.tokenizer import Tokenizer

_CORRECTION_COUNT = 5
_MIN_CORRECTION_PROBABILITY = 0.05
_MIN_CENTROID_SIMILARITY = 0.1
_SYNONYM_VOCABULARY_SIZE = 20_000
_SYNONYM_BATCH_SIZE = 1024
_PREFETCH_WORD_COUNT = 8192


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifierWeights:
    """A text's logits are its features @ `sparse` + its unit embedding @ `dense` + `bias`.

    They are then multiplied by its centroid similarity.
    """

    sparse: sparse.csr_array
    dense: Floats
    bias: Floats
    centroids: Floats
    """(classes, dim), scaled so that the median text's dot product with the nearest is 1."""
    similarity_threshold: float | None
    """A text with a lower centroid similarity is out of scope. None for multilabel and 0.3.0."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """Optional keys of `config.json`. None disables a step, as for a classifier saved by 0.3.0."""

    embedded_scripts: list[str] | None
    """Letters of other scripts are removed before a text is embedded."""
    synonym_min_cosine: float | None
    """The minimum cosine at which an unseen word is replaced by the nearest feature word."""
    literal_words: list[str] | None
    """Strings that are frequent in the training rows, which `base` would take for misspellings."""


def apply_literal_words(base: WordVectors, words: list[str] | None) -> WordVectors:
    """Return `base` as it embeds the user's texts, in which `words` are no misspellings."""
    return base.with_literal_words(words or ()) if isinstance(base, CharacterVectors) else base


def compute_centroid_similarity(vectors: Floats, centroids: Floats) -> Floats:
    """Return each vector's largest dot product with `centroids`, at least 0.1, as (texts, 1).

    It scales the logits, so a text far from every class gets flatter probabilities. It is 1 for a
    zero vector, or if there are no centroids.
    """
    nearest = (vectors @ centroids.T).max(axis=1, keepdims=True, initial=_MIN_CENTROID_SIMILARITY)
    return np.where(vectors.any(axis=1, keepdims=True) & centroids.any(), nearest, np.float32(1))


class NgramClassifier(PredictorOnBase):
    """A linear classifier on TF-IDF n-gram features and the text embeddings of `base`."""

    kind = "task-ngrams"

    def __init__(
        self,
        base: WordVectors,
        task: Task,
        tokenizer: Tokenizer,
        vectorizer: NgramVectorizer,
        weights: ClassifierWeights,
        preprocessing: Preprocessing,
    ) -> None:
        super().__init__(base, task)
        self._tokenizer, self._vectorizer, self._weights = tokenizer, vectorizer, weights
        self._preprocessing = preprocessing
        self._scorer = NgramScorer(vectorizer, weights.sparse)
        self._embedder = apply_literal_words(base, preprocessing.literal_words)

    def _compute_outputs(self, rows: Sequence[Texts]) -> Floats:
        """Return the (rows, labels) logits, flattened for out-of-scope texts."""
        texts, weights = [text for (text,) in rows], self._weights
        tokens = tokenize_for_classifier(texts, self._tokenizer)
        logits, coverage = self._scorer.score(
            tokens,
            lambda words: self._substitute_synonyms(self._correct_typos(words)),
            self._list_prefetched_words,
        )
        scripts = self._preprocessing.embedded_scripts
        vectors = normalize_rows(self._embedder.embed_texts(remove_other_scripts(texts, scripts)))
        logits += vectors @ weights.dense + weights.bias
        similarities = compute_centroid_similarity(vectors, weights.centroids)
        logits *= similarities
        if (threshold := weights.similarity_threshold) is None:
            return logits
        in_scope = estimate_in_scope_probabilities(similarities, threshold, vectors, coverage)
        return mix_with_uniform(logits, in_scope)

    def _list_prefetched_words(self) -> list[str]:
        words = self.base.words[:_PREFETCH_WORD_COUNT] + self._frequent_feature_words
        return list(dict.fromkeys(words))

    def _correct_typos(self, words: list[str]) -> list[str]:
        """Replace each word that is not a feature by its most probable correction that is one."""
        unseen_words = list(itertools.compress(words, ~self._vectorizer.has_words(words)))
        if not (unseen_words and self.base.has_resolver):
            return words
        candidates = [
            (word, self._tokenizer.fold(candidate))
            for word, corrections in zip(
                unseen_words, self.base.resolve(unseen_words, _CORRECTION_COUNT), strict=True
            )
            for candidate, probability in reversed(corrections)  # the most probable wins
            if probability >= _MIN_CORRECTION_PROBABILITY
        ]
        is_feature = self._vectorizer.has_words([candidate for _, candidate in candidates])
        replacements = dict(itertools.compress(candidates, is_feature))
        return [replacements.get(word, word) for word in words]

    def _substitute_synonyms(self, words: list[str]) -> list[str]:
        """Replace each vocabulary word that is not a feature by a near synonym that is."""
        min_cosine = self._preprocessing.synonym_min_cosine
        if min_cosine is None or not self.base.has_resolver:
            return words
        unseen_words = itertools.compress(words, ~self._vectorizer.has_words(words))
        queries = [word for word in unseen_words if word.isalpha() and word in self.base]
        if not (queries and self._synonym_candidates[0]):
            return words
        candidates, candidate_vectors = self._synonym_candidates
        synonyms = {}
        for batch in iter_slices(len(queries), _SYNONYM_BATCH_SIZE):
            cosines = normalize_rows(self.base.embed(queries[batch])) @ candidate_vectors.T
            for index in np.flatnonzero(cosines.max(axis=1) >= min_cosine):
                synonyms[queries[batch.start + index]] = candidates[cosines[index].argmax()]
        return [synonyms.get(word, word) for word in words]

    @functools.cached_property
    def _frequent_feature_words(self) -> list[str]:
        frequent_words = self.base.words[:_SYNONYM_VOCABULARY_SIZE]
        return list(itertools.compress(frequent_words, self._vectorizer.has_words(frequent_words)))

    @functools.cached_property
    def _synonym_candidates(self) -> tuple[list[str], Floats]:
        """The frequent words of `base` that are features, and their unit vectors."""
        words = self._frequent_feature_words
        return words, normalize_rows(self.base.embed(words))

    def to_state(self) -> ModelState:
        config = {
            "task": self.task.to_dict(),
            "ngram_tokenizer": self._tokenizer.to_dict(),
            **dataclasses.asdict(self._preprocessing),
            "similarity_threshold": self._weights.similarity_threshold,
        }
        # Absent keys are not written, so a classifier saved by 0.3.0 keeps its fingerprint.
        config = {key: value for key, value in config.items() if value is not None}
        matrix = self._weights.sparse
        arrays = self._vectorizer.to_state() | {
            "sparse.values": matrix.data.astype(np.float16),
            "sparse.labels": matrix.indices.astype(np.uint16),
            "sparse.counts": np.diff(matrix.indptr).astype(np.uint16),
            "dense": self._weights.dense,
            "bias": self._weights.bias,
            "centroids": self._weights.centroids,
        }
        return ModelState(config, arrays, self.base)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        task, arrays = Task.from_dict(files.config["task"]), files.weights
        vectorizer = NgramVectorizer.from_state(arrays)
        offsets = np.r_[0, arrays["sparse.counts"]].cumsum().astype(np.int32)
        values = arrays["sparse.values"].astype(np.float32)
        shape, labels = (len(vectorizer.idf) - 1, task.output_count), arrays["sparse.labels"]
        matrix = sparse.csr_array((values, labels.astype(np.int32), offsets), shape)
        matrix.check_format()  # SciPy's products trust the indices
        weights = ClassifierWeights(
            sparse=matrix,
            dense=arrays["dense"].reshape(files.base.dim, task.output_count),
            bias=arrays["bias"].reshape(task.output_count),
            centroids=arrays["centroids"].reshape(-1, files.base.dim),
            similarity_threshold=files.config.get("similarity_threshold"),
        )
        tokenizer = Tokenizer.from_config(files.config["ngram_tokenizer"])
        preprocessing = Preprocessing(
            embedded_scripts=files.config.get("embedded_scripts"),
            synonym_min_cosine=files.config.get("synonym_min_cosine"),
            literal_words=files.config.get("literal_words"),
        )
        return cls(files.base, task, tokenizer, vectorizer, weights, preprocessing)
