"""The data of the report's charts: the variance spectrum, and accuracy under typos."""

import numpy as np
from sklearn.decomposition import PCA

from spellvec.core.arrays import Floats, get_nonzero_row_mask, normalize_rows
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.typo_generator import TypoGenerator

_MAX_EDIT_COUNT = 3
_TYPO_SAMPLE_SIZE = 1000
_MIN_TYPO_WORD_LENGTH = 6


def compute_cumulative_variance(model: WordVectors, words: list[str]) -> Floats:
    """Return the cumulative PCA explained variance ratio of the normalized vectors of `words`."""
    vectors = normalize_rows(model.embed(words, missing="zeros"))
    return np.cumsum(PCA().fit(vectors[get_nonzero_row_mask(vectors)]).explained_variance_ratio_)


def compute_typo_accuracies(model: WordVectors, candidates: list[str]) -> list[float]:
    """Return the top-1 retrieval accuracy among `candidates` after 0, 1, 2 and 3 random edits.

    The queries are a seeded sample of the long alphabetic candidates. Without any, return [].
    """
    rng = np.random.default_rng(0)
    generator = TypoGenerator(build_default_edit_model(candidates), candidates)
    long_words = [w for w in candidates if len(w) >= _MIN_TYPO_WORD_LENGTH and w.isalpha()]
    words = [long_words[index] for index in rng.permutation(len(long_words))[:_TYPO_SAMPLE_SIZE]]
    embeddings, accuracies = normalize_rows(model.embed(candidates, missing="zeros")), []
    for edit_count in range(_MAX_EDIT_COUNT + 1 if words else 0):
        queries = model.embed(generator.apply_random_edits(words, edit_count, rng), missing="zeros")
        nearest = np.array(candidates)[(queries @ embeddings.T).argmax(1)]
        accuracies.append(float(np.mean((nearest == words) & get_nonzero_row_mask(queries))))
    return accuracies
