"""Turn trained embeddings into a static model."""

import numpy as np
from threadpoolctl import threadpool_limits

from spellvec.core.arrays import Arrays, Floats, iter_slices, normalize_rows
from spellvec.core.settings.static_settings import EmbeddingMatrixSettings
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary
from spellvec.text.corpus import Corpus
from spellvec.training.static.warm_start import WarmStart

FREQUENT_WORD_COUNT = 30_000
_WHITENING_EXPONENT = 0.11
_MINOR_AXIS_SCALE = 0.3
_ROW_BATCH_SIZE = 8192


def refine_embeddings(embeddings: Floats, frequent_vectors: Floats, token_count: int) -> None:
    """Center `embeddings` in place, and shrink their strongest and weakest principal axes.

    Both arrays are (rows, dim); the mean and the axes are those of `frequent_vectors`. The mean and
    the strongest axes reflect frequency and broad topic, and blur every cosine. The weakest are
    mostly noise, unless the corpus's `token_count` is large. The map is affine and invertible, so
    it commutes with averaging rows.
    """
    with threadpool_limits(1, "blas"):  # so that the bytes do not depend on the core count
        mean = frequent_vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        directions = normalize_rows(frequent_vectors - mean)
        variances, axes = np.linalg.eigh((directions.T @ directions).astype(np.float64))
        scales = np.maximum(variances / (variances.mean() or 1), 0.1) ** -_WHITENING_EXPONENT
        scales[: -max(round(200 * (token_count / 3e7) ** 0.2), 150)] *= _MINOR_AXIS_SCALE
        transform = ((axes * scales) @ axes.T).astype(np.float32)
        for rows in iter_slices(len(embeddings), _ROW_BATCH_SIZE):
            embeddings[rows] = (embeddings[rows] - mean) @ transform


def build_vocabulary(corpus: Corpus) -> Vocabulary:
    """Return the words, the counts and the tokenizer of `corpus` as a model's `Vocabulary`."""
    return Vocabulary(words=corpus.words, counts=corpus.counts, tokenizer=corpus.tokenizer)


def build_static_model(
    corpus: Corpus,
    settings: EmbeddingMatrixSettings,
    vectors: Floats,
    state: Arrays,
    warm_start: WarmStart | None,
) -> TableVectors:
    """Build a model from the trained `vectors`, which have one row per word of `corpus`.

    They are merged into the base model of `warm_start`, or else refined if `settings.refine`. The
    raw training `state` is attached if `settings.keep_state`.
    """
    if warm_start:
        model = TableVectors(*warm_start.merge_vectors(vectors))
        if settings.keep_state:
            state = warm_start.merge_training_state(state, vectors, model)
    else:
        model = TableVectors(build_vocabulary(corpus), vectors.copy())
        if settings.refine:
            frequent_vectors = model.vectors[:FREQUENT_WORD_COUNT]
            refine_embeddings(model.vectors, frequent_vectors, corpus.token_count)
    model.training_state = state if settings.keep_state else {}
    return model
