"""scikit-learn estimators: a text vectorizer and a text classifier."""

import numbers
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Self, cast

import numpy as np
import numpy.typing as npt
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_random_state, column_or_1d

import spellvec
from spellvec.core.arrays import Floats, normalize_rows
from spellvec.core.system import get_core_count
from spellvec.errors import SpellvecError
from spellvec.finetuning.labels import normalize_label
from spellvec.formats.loading import ensure_model
from spellvec.models.word_vectors import WordVectors
from spellvec.tabular.frames import Frame, iter_texts
from spellvec.text.corpus_sources import PathName

Texts = Iterable[str] | Frame
"""A list of texts, or one column of them."""


class _TextEstimator(BaseEstimator):  # type: ignore[misc]
    """The base class of estimators whose input is one column of strings."""

    def _validate_texts(self, X: Any) -> Any:
        """Return `X` as a list of strings; raise for a single string or several columns."""
        if isinstance(X, str):
            raise SpellvecError("X is one string; expected a list of texts, or one column.")
        return list(iter_texts(X, "X"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


class TextVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _TextEstimator):  # type: ignore[misc]
    """A Pipeline transformer that calls `embed_texts`. Fitting only loads the model.

    Args:
        model: a model, or any source for `load`. Once fitted, a pickle contains the model itself.
        normalize: scale each text's vector to unit L2 norm.
    """

    def __init__(self, model: WordVectors | PathName = "en", *, normalize: bool = False) -> None:
        self.model = model
        self.normalize = normalize

    def fit(self, X: Texts, y: object = None) -> Self:
        """Load the model. `X` and `y` are ignored."""
        self.model_ = ensure_model(self.model)
        self._n_features_out = self.model_.dim
        return self

    def transform(self, X: Texts) -> Floats:
        """Return the vectors of the texts `X`, shape (texts, dim)."""
        check_is_fitted(self)
        vectors = self.model_.embed_texts(self._validate_texts(X))
        return normalize_rows(vectors) if self.normalize else vectors


def _create_class_labels(classes: Iterable[object]) -> list[str]:
    """Return a distinct label for each of `classes` that `finetune` leaves unchanged.

    The classifier also learns from the label text, so each label stays close to its class value.
    """
    names, keys = [], set()
    for value in classes:
        name = unicodedata.normalize("NFC", " ".join(str(value).split())) or "_"
        name += "_" * name.endswith(".0")  # `finetune` reads 1.0 as 1
        while normalize_label(name) in keys:
            name += "_"
        keys.add(normalize_label(name))
        names.append(name)
    return names


class TextClassifier(ClassifierMixin, _TextEstimator):  # type: ignore[misc]
    """The n-gram classifier of `finetune`, with one class per text. It needs the `classify` extra.

    The fitted spellvec model is `model_`, which can be saved as a directory.

    Args:
        model: a model, or any source for `load`.
        cost: the SVM's C. The default depends on the number of rows.
        class_weight: "balanced", or a mapping from classes to weights, which multiply `cost`.
        random_state: the seed, a `RandomState` to draw it from, or None for NumPy's global one.
        n_jobs: the thread count for fitting. None uses all cores, and -2 all but one.
    """

    def __init__(
        self,
        model: WordVectors | PathName = "en",
        *,
        cost: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.cost = cost
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Texts, y: npt.ArrayLike, sample_weight: npt.ArrayLike | None = None) -> Self:
        """Train on the texts `X` and their classes `y`, with each loss times `sample_weight`."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, class_ids = np.unique(y, return_inverse=True)
        names = _create_class_labels(self.classes_)
        class_weight = self.class_weight
        if isinstance(class_weight, Mapping):
            weights = compute_class_weight(dict(class_weight), classes=self.classes_, y=y)
            class_weight = dict(zip(names, weights.tolist(), strict=True))
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        threads = self.n_jobs
        if threads is not None and threads < 0:
            threads = max(get_core_count() + 1 + threads, 1)
        self.model_ = spellvec.finetune(
            self.model,
            {
                "text": self._validate_texts(X),
                "label": [names[index] for index in class_ids.tolist()],
            },
            task="classes",
            head="ngrams",
            cost=self.cost,
            class_weight=class_weight,
            sample_weight=sample_weight,
            seed=cast(int, seed),
            threads=threads,
            quiet=True,
        )
        self._label_indices = list(map(self.model_.labels.index, names))
        return self

    def predict_proba(self, X: Texts) -> Floats:
        """Return the class probabilities of `X`, shape (texts, classes), in `classes_` order."""
        check_is_fitted(self)
        return np.take(
            self.model_.predict_proba(self._validate_texts(X)), self._label_indices, axis=1
        )

    def predict(self, X: Texts) -> npt.NDArray[np.generic]:
        """Return the most probable class of each text of `X`. This never abstains."""
        class_ids = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_ids])
