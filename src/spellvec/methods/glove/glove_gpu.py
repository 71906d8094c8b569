"""GloVe's step in torch, for GPUs: AdaGrad on large batches of co-occurrence cells."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from spellvec.methods.glove.glove_parameters import (
    BIAS,
    BIAS_SQUARES,
    MAX_GRADIENT,
    VECTOR_SQUARES,
    GloveParameters,
)

_MIN_BATCHES_PER_STRATUM = 4
_CELL_BATCH_SIZE = 1 << 19


class GloveGpuBackend:
    """A copy of the word and the context parameters on `device`, and the step that updates it."""

    def __init__(self, parameters: list[GloveParameters], device: str) -> None:
        self._device = device
        self._arrays = [array for side in parameters for array in side]
        self.weights = [torch.tensor(array, device=device) for array in self._arrays]
        self.parameters = [GloveParameters(*self.weights[:2]), GloveParameters(*self.weights[2:])]

    def upload(self) -> None:
        """Copy the host arrays that were passed to the constructor to the device."""
        for array, tensor in zip(self._arrays, self.weights, strict=True):
            tensor.copy_(torch.from_numpy(array))

    def download(self) -> None:
        """Copy the device's parameters into the host arrays that were passed to the constructor."""
        for array, tensor in zip(self._arrays, self.weights, strict=True):
            array[:] = tensor.cpu().numpy()

    def train_cells(self, cells: NDArray[Any], learning_rate: float, dim: int) -> float:
        """Train on `cells`, an array of CELL_DTYPE, in several batches; return the summed loss."""
        # One transfer of the records' bytes; splitting the fields on the host would cost a copy.
        records = torch.as_tensor(cells.view(np.uint8).reshape(-1, 16), device=self._device)
        indices, values = records.view(torch.int32)[:, :2], records.view(torch.float32)[:, 2:]
        batch_count = max(_MIN_BATCHES_PER_STRATUM, len(cells) // _CELL_BATCH_SIZE)
        loss = torch.zeros((), device=self._device)
        for first in range(batch_count):
            batch = slice(first, None, batch_count)  # strided, to distribute the cells of each row
            loss += self._train_batch(indices[batch].long(), values[batch], learning_rate, dim)
        return float(loss)

    def _train_batch(
        self, indices: torch.Tensor, values: torch.Tensor, learning_rate: float, dim: int
    ) -> Any:
        """Take one AdaGrad step on a batch of cells, and return its loss as a scalar tensor.

        `indices` is (cells, 2): the word row and the context row. `values` is (cells, 2): the log
        count and the loss weight.
        """
        sides = list(zip(self.parameters, indices.unbind(1), strict=True))
        log_counts, weights = values.unbind(1)
        gathered = [side.vectors[rows] for side, rows in sides]
        errors = (gathered[0] * gathered[1]).sum(1) - log_counts
        for side, rows in sides:
            errors += side.scalars[rows, BIAS]
        gradients = (weights * errors).clamp(-MAX_GRADIENT, MAX_GRADIENT)
        for ((vectors, scalars), rows), other in zip(sides, reversed(gathered), strict=True):
            other.mul_(gradients[:, None])
            vector_grads = torch.zeros_like(vectors).index_add_(0, rows, other)
            bias_grads = vectors.new_zeros(len(vectors)).index_add_(0, rows, gradients)
            scalars[:, VECTOR_SQUARES] += vector_grads.square().sum(1) / dim
            scalars[:, BIAS_SQUARES] += bias_grads.square()
            denominators = scalars[:, VECTOR_SQUARES, None].sqrt()
            vectors.addcdiv_(vector_grads, denominators, value=-learning_rate)
            scalars[:, BIAS] -= bias_grads / scalars[:, BIAS_SQUARES].sqrt()
        return 0.5 * (weights * errors.square()).sum()
