"""One-vs-rest linear SVMs, trained by dual coordinate descent (Hsieh et al. 2008).

The loss is the squared hinge. A block of labels is solved at once in SIMD registers. Blocks share
no state, so the result does not depend on the thread count.
"""

from typing import Any

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Floats, Ints
from spellvec.finetuning.ngrams.ngram_features import SparseFeatures
from spellvec.kernels.jit import kernel
from spellvec.kernels.simd import allocate_padded_matrix, fma, load, splat, store

BLOCK_SIZE = 16
"""Labels per block. One feature's weights for them fill a cache line."""
_TOLERANCE = 0.1
_SHRINKING_MARGIN = 1.25
_FULL_PASS_INTERVAL = 4
_CsrMatrices = tuple[tuple[Ints, Ints, Floats], ...]  # words, their n-grams, word pairs


class SvmProblem:
    """The training data that all label blocks share.

    Args:
        dense: (rows, dim), additional dense features. `dim` may be 0.
        costs: (rows,), each row's C, the weight of its loss relative to the L2 penalty.
    """

    def __init__(self, features: SparseFeatures, dense: Floats, costs: Floats) -> None:
        self.sparse_feature_count = features.pairs.shape[1]
        self.dense = dense
        self.matrices = tuple(
            (m.indptr.astype(np.uint64), m.indices.astype(np.uint32), m.data)
            for m in (features.words, features.ngrams, features.pairs)
        )
        self.ridge = 0.5 / costs
        self.curvature = self.ridge + np.einsum("ij,ij->i", dense, dense)
        scratch = np.zeros(self.sparse_feature_count, np.float32)
        _add_squared_norms(self.matrices, scratch, self.curvature)


class SvmBlock:
    """The SVMs of up to `BLOCK_SIZE` labels. `weights` is (sparse + dense features, BLOCK_SIZE).

    Args:
        signs: (rows, BLOCK_SIZE): 1 where a row has the label, -1 where not, 0 for padding.
        intercept: a constant that is added to every score.
    """

    def __init__(self, problem: SvmProblem, signs: npt.NDArray[np.int8], intercept: float) -> None:
        self._problem, self._signs = problem, signs
        feature_count = problem.sparse_feature_count + problem.dense.shape[1]
        aligned = allocate_padded_matrix(feature_count // 4 + 1, 4 * BLOCK_SIZE)
        self.weights = aligned.reshape(-1, BLOCK_SIZE)[:feature_count]
        self.intercepts = np.full((1, BLOCK_SIZE), intercept, np.float32)
        self._duals = np.zeros(signs.shape, np.float32)
        self._is_shrunk = np.zeros(len(signs), bool)

    def fit(self, rows: Ints, epochs: int, rng: np.random.Generator) -> None:
        """Train on the row indices `rows` for up to `epochs`, starting from the current weights.

        Most epochs skip the rows that are far outside every margin (LIBLINEAR's shrinking).
        """
        is_full_pass, no_scores = True, np.zeros((0, BLOCK_SIZE), np.float32)
        for epoch in range(1, epochs + 1):
            order = rng.permutation(rows if is_full_pass else rows[~self._is_shrunk[rows]])
            has_converged = self._run_pass(order, no_scores) < _TOLERANCE
            if has_converged and is_full_pass:
                break
            is_full_pass = has_converged or epoch % _FULL_PASS_INTERVAL == 0

    def compute_scores(self, rows: Ints) -> Floats:
        """Return the (rows, BLOCK_SIZE) decision values of the row indices `rows`."""
        scores = np.zeros((len(rows), BLOCK_SIZE), np.float32)
        self._run_pass(rows, scores)
        return scores

    def _run_pass(self, rows: Ints, scores: Floats) -> float:
        """Call the kernel `_run_pass` on `rows` with this block's data and state."""
        problem = self._problem
        data = problem.matrices, problem.dense, problem.ridge, problem.curvature, self._signs
        state = self.intercepts, self.weights, self._duals, self._is_shrunk
        scratch = np.zeros((1, BLOCK_SIZE), np.float32)
        return float(_run_pass(*data, *state, rows.astype(np.uint32), scratch, scores))


@kernel
def _run_pass(
    matrices: _CsrMatrices,
    dense: Floats,
    ridge: Floats,
    curvature: Floats,
    signs: npt.NDArray[np.int8],
    intercepts: Floats,
    weights: Floats,
    duals: Floats,
    is_shrunk: Any,
    rows: Ints,
    scratch: Floats,
    scores: Floats,
) -> float:
    """Take a coordinate descent step on each of `rows`, and return the largest projected gradient.

    `weights`, `duals` and `is_shrunk` are updated in place. If `scores` is not empty, nothing is
    updated, and it receives the (rows, BLOCK_SIZE) decision values.
    """
    word_offsets, words, word_values = matrices[0]
    ngram_offsets, ngrams, ngram_values = matrices[1]
    pair_offsets, pairs, pair_values = matrices[2]
    dense_start, max_gradient = weights.shape[0] - dense.shape[1], np.float32(0)
    for position in range(rows.shape[0]):
        row = rows[position]
        sums = load(intercepts, 0, 0, BLOCK_SIZE)
        for i in range(word_offsets[row], word_offsets[row + 1]):
            word, word_sums = words[i], splat(0, BLOCK_SIZE)
            for j in range(ngram_offsets[word], ngram_offsets[word + 1]):
                weight = load(weights, ngrams[j], 0, BLOCK_SIZE)
                word_sums = fma(splat(ngram_values[j], BLOCK_SIZE), weight, word_sums)
            sums = fma(splat(word_values[i], BLOCK_SIZE), word_sums, sums)
        for j in range(pair_offsets[row], pair_offsets[row + 1]):
            weight = load(weights, pairs[j], 0, BLOCK_SIZE)
            sums = fma(splat(pair_values[j], BLOCK_SIZE), weight, sums)
        for j in range(dense.shape[1]):
            weight = load(weights, dense_start + j, 0, BLOCK_SIZE)
            sums = fma(splat(dense[row, j], BLOCK_SIZE), weight, sums)
        if scores.shape[0]:
            store(scores, position, 0, sums)
            continue

        store(scratch, 0, 0, sums)
        has_update, can_shrink = False, True
        for label in range(BLOCK_SIZE):
            sign, dual = np.float32(signs[row, label]), duals[row, label]
            margin = sign * scratch[0, label]
            step = (sign * sign - margin - ridge[row] * dual) / curvature[row]
            step = step if step > -dual else -dual
            duals[row, label] = dual + step
            scratch[0, label] = sign * step
            has_update |= step != 0
            can_shrink &= (dual == 0) & (margin >= sign * sign * np.float32(_SHRINKING_MARGIN))
            max_gradient = max(max_gradient, abs(step) * curvature[row])
        is_shrunk[row] = can_shrink
        if not has_update:
            continue

        steps = load(scratch, 0, 0, BLOCK_SIZE)
        for i in range(word_offsets[row], word_offsets[row + 1]):
            word, value = words[i], word_values[i]
            for j in range(ngram_offsets[word], ngram_offsets[word + 1]):
                weight = load(weights, ngrams[j], 0, BLOCK_SIZE)
                weight = fma(splat(value * ngram_values[j], BLOCK_SIZE), steps, weight)
                store(weights, ngrams[j], 0, weight)
        for j in range(pair_offsets[row], pair_offsets[row + 1]):
            weight = load(weights, pairs[j], 0, BLOCK_SIZE)
            store(weights, pairs[j], 0, fma(splat(pair_values[j], BLOCK_SIZE), steps, weight))
        for j in range(dense.shape[1]):
            weight = load(weights, dense_start + j, 0, BLOCK_SIZE)
            store(weights, dense_start + j, 0, fma(splat(dense[row, j], BLOCK_SIZE), steps, weight))
    return float(max_gradient)


@kernel
def _add_squared_norms(matrices: _CsrMatrices, scratch: Floats, squared_norms: Floats) -> None:
    """Add the squared L2 norm of each row's sparse features to `squared_norms`.

    The words of a row share n-grams, whose values are summed in `scratch` (zeros) before squaring.
    """
    word_offsets, words, word_values = matrices[0]
    ngram_offsets, ngrams, ngram_values = matrices[1]
    pair_offsets, _, pair_values = matrices[2]
    for row in range(squared_norms.shape[0]):
        squared_norm = np.float32(0)
        for i in range(word_offsets[row], word_offsets[row + 1]):
            for j in range(ngram_offsets[words[i]], ngram_offsets[words[i] + 1]):
                scratch[ngrams[j]] += word_values[i] * ngram_values[j]
        for i in range(word_offsets[row], word_offsets[row + 1]):
            for j in range(ngram_offsets[words[i]], ngram_offsets[words[i] + 1]):
                squared_norm += scratch[ngrams[j]] * scratch[ngrams[j]]
                scratch[ngrams[j]] = 0
        for j in range(pair_offsets[row], pair_offsets[row + 1]):
            squared_norm += pair_values[j] * pair_values[j]
        squared_norms[row] += squared_norm
