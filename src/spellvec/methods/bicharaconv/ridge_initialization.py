"""Initialize an encoder with the ridge regression from a word's patterns to its target vector.

Gradient descent would spend most of a short run on learning the same linear map.
"""

from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from spellvec.core.arrays import Floats, Ints, compute_offsets, iter_length_batches, iter_slices
from spellvec.methods.bicharaconv.compact_encoder import CompactEncoder
from spellvec.text.alphabet import Alphabet

_SOLVER_ITERATIONS = 10
_RIDGE_PENALTY = 1.0
_PATTERN_FEATURE_SCALE = 10.0
"""Relative to the character features, which are only noise at initialization."""
_MAX_PCA_ROWS = 20_000
_CHARACTER_BATCH_SIZE = 8192
_COLUMN_BATCH_SIZE = 32
"""Small enough for the solver's arrays to stay in the CPU cache."""


@torch.no_grad()
def initialize_from_regression(
    network: CompactEncoder,
    alphabet: Alphabet,
    words: list[str],
    directions: Floats,
    weights: npt.NDArray[Any],
) -> None:
    """Regress the pattern embeddings of `network` onto the principal components of `directions`.

    The two projection layers are then set to pass that prediction to the output. `directions` is
    (words, dim), and `weights` holds the sampling weight of each of `words`.
    """
    order, matrix = _build_pattern_matrix(network, alphabet, words)
    # Unseen words resemble rare words, so the square root gives those more weight.
    weights = np.sqrt(weights[order])
    root_weights = torch.from_numpy(np.sqrt(weights / weights.mean())).float()[:, None]
    vectors = torch.from_numpy(directions)
    sample = vectors[:: len(words) // _MAX_PCA_ROWS + 1]
    rank = min(network.config.pattern_channels, network.config.dim)
    components = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, -rank:]  # (dim, rank)
    scales = root_weights * torch.from_numpy(np.diff(matrix.indptr)).float().rsqrt()[:, None]
    transpose, embeddings = matrix.T.tocsr(), network.patterns.weight[:, -rank:]
    for columns in iter_slices(rank, _COLUMN_BATCH_SIZE):
        targets = (vectors @ components[:, columns])[order].mul_(root_weights)
        solution = _solve_ridge(matrix, transpose, scales, targets)
        embeddings[:, columns] = solution * (_PATTERN_FEATURE_SCALE * rank**0.5)

    # The blocks between these two layers start as the identity. The random weights are scaled
    # down rather than zeroed, so that gradients still reach the convolutions.
    basis = torch.nn.init.orthogonal_(torch.empty(network.config.width, rank), gain=0.7)
    network.narrow.weight.mul_(0.5)[:, -rank:] = basis
    network.project.weight.mul_(0.3).add_(components @ basis.T)
    network.narrow.bias.zero_()
    network.project.bias.zero_()


def _build_pattern_matrix(
    network: CompactEncoder, alphabet: Alphabet, words: list[str]
) -> tuple[Ints, csr_array]:
    """Return a permutation of `words`, and the (words, pattern rows) incidence matrix under it."""
    lengths = np.fromiter(map(len, words), np.intp)
    batches = list(iter_length_batches(lengths, _CHARACTER_BATCH_SIZE))
    hasher, row_count = network.find_patterns, network.config.pattern_rows
    indices, counts = [], []
    for batch in batches:
        character_ids = alphabet.encode_characters([words[index] for index in batch.tolist()])
        hashes, mask = hasher(hasher.gather_windows(torch.from_numpy(character_ids)))
        indices.append((hashes.numpy()[mask.numpy()] % row_count).astype(np.int32))
        counts.append(mask.sum(1).numpy())
    columns = np.concatenate(indices)
    offsets = compute_offsets(np.concatenate(counts)).astype(np.int32)
    matrix = csr_array((np.ones(len(columns), bool), columns, offsets), (len(words), row_count))
    return np.concatenate(batches), matrix


def _solve_ridge(
    matrix: csr_array, transpose: csr_array, scales: Tensor, targets: Tensor
) -> Tensor:
    """Return the X that minimizes ‖scales ⊙ (matrix X) − targets‖² + `_RIDGE_PENALTY` ‖X‖².

    This runs preconditioned conjugate gradients on all columns together, which SciPy's solvers
    cannot do. `scales` is (words, 1), and `targets` is (words, columns).
    """
    squares = scales.square()
    preconditioner = 1 / (_multiply_sparse(transpose, squares) + _RIDGE_PENALTY)
    residuals = _multiply_sparse(transpose, targets * scales)
    solution = torch.zeros_like(residuals)
    direction, previous_norm = torch.zeros_like(solution), torch.ones(())
    for _ in range(_SOLVER_ITERATIONS):
        preconditioned = preconditioner * residuals
        norm = (residuals * preconditioned).sum(0).clamp(min=1e-30)
        direction = preconditioned.addcmul_(direction, norm / previous_norm)
        product = _multiply_sparse(transpose, _multiply_sparse(matrix, direction).mul_(squares))
        product.add_(direction, alpha=_RIDGE_PENALTY)
        step, previous_norm = norm / (direction * product).sum(0).clamp(min=1e-30), norm
        solution.addcmul_(step, direction)
        residuals.addcmul_(step, product, value=-1)
    return solution


def _multiply_sparse(matrix: csr_array, dense: Tensor) -> Tensor:
    """Compute `matrix @ dense` on all of torch's threads. Every entry of `matrix` counts as 1."""
    indices, offsets = torch.from_numpy(matrix.indices), torch.from_numpy(matrix.indptr[:-1])
    return functional.embedding_bag(indices, dense, offsets, mode="sum")
