"""The systems that are scored on whole texts: a spellvec model, TF-IDF, or any text embedder."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import regex
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import safe_sparse_dot

import spellvec
from spellvec.core.arrays import iter_slices, select_top_k
from spellvec.models.word_vectors import WordVectors

EmbedFunction = Callable[[list[str]], Any]
"""Maps texts to a dense or sparse matrix of shape (texts, features)."""
NO_MATCH = -1
_MAX_COSINES_PER_BATCH = 1 << 23
_INNER_PUNCTUATION_PATTERN = regex.compile(r"(?<=\w)[-/.](?=\w)")
_NON_WORD_PATTERN = regex.compile(r"\W+")


class FittedClassifier(NamedTuple):
    """The inference functions of a trained text classifier."""

    predict: Callable[[list[str]], Any]
    compute_confidence: Callable[[list[str]], npt.NDArray[Any]]
    """Returns the confidence in each text's top label. Only the order of the values is used."""


class EmbeddingSystem:
    """A text embedder, which classifies with a linear SVM and matches by cosine similarity."""

    def __init__(self, embed: EmbedFunction) -> None:
        self._embed = embed

    def fit_embedder(self, corpus: list[str]) -> EmbedFunction:
        """Return a function that gives L2-normalized vectors. Subclasses may fit on `corpus`."""
        return lambda texts: normalize(self._embed(texts))

    def fit_classifier(self, texts: list[str], labels: list[str]) -> FittedClassifier:
        """Train a classifier that predicts `labels` from `texts`."""
        embed = self.fit_embedder(texts)
        svm = fit_linear_svm(embed(texts), labels)

        def compute_confidence(inputs: list[str]) -> Any:
            margins = svm.decision_function(embed(inputs))
            return margins.max(axis=1) if margins.ndim > 1 else np.abs(margins)

        return FittedClassifier(lambda inputs: svm.predict(embed(inputs)), compute_confidence)

    def match_queries(self, catalog: list[str], queries: list[str]) -> list[int]:
        """Return the index in `catalog` of each query's best match, or NO_MATCH."""
        return [
            ranking[0] if ranking else NO_MATCH for ranking in self.rank_texts(catalog, queries, 1)
        ]

    def rank_texts(self, catalog: list[str], queries: list[str], topn: int) -> list[list[int]]:
        """Return the indices in `catalog` of each query's up to `topn` best matches, best first."""
        return _find_nearest(self.fit_embedder(catalog), catalog, queries, topn)


class SpellvecSystem(EmbeddingSystem):
    """A model behind the public `embed_texts`, `finetune` and `Index`, with their defaults."""

    def __init__(self, model: WordVectors) -> None:
        super().__init__(model.embed_texts)
        self._model = model

    def fit_classifier(self, texts: list[str], labels: list[str]) -> FittedClassifier:
        """Train a classifier with `spellvec.finetune`."""
        columns = {"text": texts, "label": labels}
        model: Any = spellvec.finetune(self._model, columns, task="classes", quiet=True)
        return FittedClassifier(model.predict, lambda inputs: model.predict_proba(inputs).max(1))

    def rank_texts(self, catalog: list[str], queries: list[str], topn: int) -> list[list[int]]:
        """Rank with `spellvec.Index`."""
        results = spellvec.Index(catalog, model=self._model).search(queries, topn)
        return [[match.position for match in matches] for matches in results]


class TfIdfSystem(EmbeddingSystem):
    """The baseline: TF-IDF of word and character n-grams."""

    def __init__(self) -> None:
        pass

    def fit_embedder(self, corpus: list[str]) -> EmbedFunction:
        """Fit TF-IDF of word 1- and 2-grams and of character 2- to 5-grams on `corpus`."""
        words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|\S", sublinear_tf=True)
        union = make_union(words, _create_character_tfidf(5)).fit(corpus)
        return lambda texts: normalize(union.transform(texts))

    def rank_texts(self, catalog: list[str], queries: list[str], topn: int) -> list[list[int]]:
        """Rank by character 2- to 4-grams, which are more accurate here without word n-grams."""
        tfidf = _create_character_tfidf(4).set_params(preprocessor=_strip_punctuation).fit(catalog)
        return _find_nearest(tfidf.transform, catalog, queries, topn)


def _create_character_tfidf(max_length: int) -> TfidfVectorizer:
    return TfidfVectorizer(analyzer="char_wb", ngram_range=(2, max_length), sublinear_tf=True)


def _strip_punctuation(text: str) -> str:
    """Lowercase `text` and remove its punctuation, so that the codes AB-12 and AB12 are equal."""
    joined = _INNER_PUNCTUATION_PATTERN.sub("", text.lower())
    return _NON_WORD_PATTERN.sub(" ", joined).strip() or text


def fit_linear_svm(features: Any, labels: Any) -> LinearSVC:
    """Fit a seeded linear SVM on the dense or sparse `features` of shape (texts, features)."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # With many classes and few rows, scikit-learn warns that this may be a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return LinearSVC(dual=True, tol=1e-2, random_state=0).fit(features, labels)


def _find_nearest(
    embed: EmbedFunction, catalog: list[str], queries: list[str], topn: int
) -> list[list[int]]:
    """Return each query's `topn` indices in `catalog` of highest cosine; none if all are zero."""
    catalog_vectors, query_vectors = embed(catalog).T, embed(queries)
    indices: list[list[int]] = []
    for batch in iter_slices(len(queries), max(_MAX_COSINES_PER_BATCH // len(catalog), 1)):
        cosines = safe_sparse_dot(query_vectors[batch], catalog_vectors, dense_output=True)
        indices += [select_top_k(row, topn).tolist() if row.any() else [] for row in cosines]
    return indices
