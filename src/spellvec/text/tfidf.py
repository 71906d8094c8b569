"""TF-IDF weighting of sparse count matrices, shared by the search index and the classifier."""

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import Floats


def compute_idf(document_frequencies: npt.ArrayLike, document_count: int) -> Floats:
    """Return each feature's smoothed inverse document frequency, as scikit-learn defines it.

    Frequencies are clipped to `document_count`, because that of a character n-gram is estimated
    by counting a document once for each of its words that contains the n-gram.
    """
    clipped = np.minimum(document_frequencies, document_count)
    return np.asarray(np.log((1 + document_count) / (1 + clipped)) + 1, np.float32)


def scale_columns(matrix: sparse.csr_array, factors: npt.ArrayLike) -> sparse.csr_array:
    """Return `matrix` with column j multiplied by `factors[j]`. The index arrays are not copied."""
    data = matrix.data * np.asarray(factors, np.float32)[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)
