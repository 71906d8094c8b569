"""GloVe training: fit w·c + b + b' to the logarithm of each co-occurrence count, by AdaGrad."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spellvec.core.arrays import Arrays, Floats
from spellvec.core.settings.static_settings import GloveSettings
from spellvec.core.system import map_parallel
from spellvec.kernels.jit import inlined, kernel
from spellvec.kernels.simd import allocate_padded_matrix, fma, load, reduce_sum, splat, store
from spellvec.methods.glove.cooccurrences import Cooccurrences, count_cooccurrences
from spellvec.methods.glove.glove_parameters import (
    BIAS,
    BIAS_SQUARES,
    MAX_GRADIENT,
    VECTOR_SQUARES,
    GloveParameters,
)
from spellvec.models.word_vectors import WordVectors
from spellvec.text.corpus import Corpus
from spellvec.training.loop import Run, StepResult
from spellvec.training.static.postprocessing import build_static_model
from spellvec.training.static.replica_merging import train_static_stage
from spellvec.training.static.shard_sampler import validate_has_context
from spellvec.training.static.warm_start import WarmStart

_LANES = 16
_DIVERGED_LOSS_RATIO = 10
"""Relative to the loss of an untrained model."""


def train(corpus: Corpus, settings: GloveSettings, run: Run) -> WordVectors:
    """Train GloVe on `corpus`, and return the summed word and context vectors as a static model."""
    validate_has_context(corpus)
    base = run.base_model
    warm_start = None if base is None else WarmStart.from_base_model(base, corpus, run.world)
    with count_cooccurrences(corpus, settings, run) as cooccurrences:
        stage = GloveStage(corpus, cooccurrences, settings, run, warm_start)
        train_static_stage(run, "glove", stage, corpus)
    state = stage.get_state()
    vectors = state["inputs"] + state["outputs"]
    return build_static_model(corpus, settings, vectors, state, warm_start)


class GloveStage:
    """A `StaticStage` that trains one stratum of the co-occurrence matrix per step and process."""

    def __init__(
        self,
        corpus: Corpus,
        cooccurrences: Cooccurrences,
        settings: GloveSettings,
        run: Run,
        warm_start: WarmStart | None = None,
    ) -> None:
        self._cooccurrences = cooccurrences
        self._settings = settings
        self._run = run
        self._words_per_step = corpus.token_count // cooccurrences.partition_count
        self.steps_per_epoch = math.ceil(cooccurrences.partition_count / run.world.size)
        self.steps = settings.epochs * self.steps_per_epoch
        rows, dim, rng = cooccurrences.word_rows, settings.dim, np.random.default_rng(settings.seed)
        row_count = int(rows.max()) + 1
        self._parameters: list[GloveParameters] = []
        self._state_views: Arrays = {}
        for name in ("input", "output"):
            vectors, scalars = allocate_padded_matrix(row_count, dim), np.ones((row_count, 4), "f4")
            vectors[rows, :dim] = (rng.random((len(rows), dim), np.float32) - 0.5) / dim
            scalars[:, BIAS] = 0
            if warm_start:  # a larger AdaGrad sum lowers the row's learning rate
                vectors[rows, :dim] += warm_start.initial_vectors / 2
                scalars[rows, VECTOR_SQUARES] = warm_start.lr_factors.clip(min=1e-3) ** -2
            self._parameters.append(GloveParameters(vectors, scalars))
            self._state_views |= {f"{name}s": vectors[:, :dim], f"{name}_scalars": scalars[:, :3]}
        self._initial_norms = np.linalg.norm(self._parameters[0].vectors, axis=1)
        self._gpu = None
        if run.device != "cpu":
            from spellvec.methods.glove.glove_gpu import GloveGpuBackend

            self._gpu = GloveGpuBackend(self._parameters, run.device)

    def run_step(self, step: int) -> StepResult:
        """Train on this process's stratum for `step`. The loss is infinite if training diverged."""
        settings, matrix, world = self._settings, self._cooccurrences, self._run.world
        epoch, index = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([settings.seed, epoch]).permutation(matrix.partition_count)
        cells, offsets = matrix.read_stratum(order[(index * world.size + world.rank) % len(order)])
        if self._gpu:
            loss = self._gpu.train_cells(cells, settings.learning_rate, settings.dim)
        else:
            scales = np.float32(settings.learning_rate), np.float32(1 / settings.dim)
            arguments, blocks = (*self._parameters, *scales), np.split(cells, offsets[1:-1])
            threads = self._run.threads
            loss = sum(map_parallel(lambda block: _train_block(*arguments, block), blocks, threads))
        loss = math.inf if self._has_diverged(loss, cells) else float(loss)
        return StepResult(loss, len(cells), self._words_per_step)

    def _has_diverged(self, loss: float, cells: NDArray[Any]) -> bool:
        """Return whether `loss` on `cells` far exceeds an upper bound on the untrained loss.

        Gradient clipping keeps the loss finite, however large the vectors have become.
        """
        if loss <= len(cells):  # a healthy run skips the pass below
            return False
        max_products = self._initial_norms[cells["word"]] * self._initial_norms[cells["context"]]
        untrained_losses = 0.5 * cells["weight"] * (np.abs(cells["log_count"]) + max_products) ** 2
        return bool(loss > _DIVERGED_LOSS_RATIO * float(untrained_losses.sum()))

    def get_weights(self) -> list[Any]:
        """Return the live parameters, as arrays or as tensors on their device."""
        return self._gpu.weights if self._gpu else [*self._parameters[0], *self._parameters[1]]

    def get_state(self) -> Arrays:
        """Return copies of `inputs`, `outputs`, `input_scalars` and `output_scalars` by word."""
        if self._gpu:
            self._gpu.download()
        rows = self._cooccurrences.word_rows
        return {name: view[rows] for name, view in self._state_views.items()}

    def load_state(self, state: Arrays) -> None:
        """Set the parameters from a result of `get_state`."""
        for name, view in self._state_views.items():
            view[self._cooccurrences.word_rows] = state[name]
        if self._gpu:
            self._gpu.upload()


@kernel
def _train_block(
    words: GloveParameters, contexts: GloveParameters, lr: float, inv_dim: float, cells: Any
) -> float:
    """Take one AdaGrad step on each of `cells` in order, and return their summed loss.

    `words` and `contexts` are updated in place. `lr` is the learning rate, `inv_dim` is 1 / dim,
    and `cells` has CELL_DTYPE.
    """
    loss = 0.0
    for cell in cells:
        word, context = np.uint32(cell.word), np.uint32(cell.context)
        products = word_squares = context_squares = splat(0, _LANES)
        for column in range(0, words.vectors.shape[1], _LANES):
            w = load(words.vectors, word, column, _LANES)
            c = load(contexts.vectors, context, column, _LANES)
            products = fma(w, c, products)
            word_squares, context_squares = fma(w, w, word_squares), fma(c, c, context_squares)
        score = reduce_sum(products) + words.scalars[word, BIAS] + contexts.scalars[context, BIAS]
        error = score - cell.log_count
        loss += 0.5 * cell.weight * error * error
        grad = min(max(cell.weight * error, np.float32(-MAX_GRADIENT)), np.float32(MAX_GRADIENT))
        mean_square = reduce_sum(context_squares) * inv_dim
        word_step = _apply_adagrad(words.scalars, word, grad, mean_square, lr)
        mean_square = reduce_sum(word_squares) * inv_dim
        context_step = _apply_adagrad(contexts.scalars, context, grad, mean_square, lr)
        for column in range(0, words.vectors.shape[1], _LANES):
            w = load(words.vectors, word, column, _LANES)
            c = load(contexts.vectors, context, column, _LANES)
            store(words.vectors, word, column, fma(splat(word_step, _LANES), c, w))
            store(contexts.vectors, context, column, fma(splat(context_step, _LANES), w, c))
    return loss


@inlined
def _apply_adagrad(scalars: Floats, row: int, grad: float, mean_square: float, lr: float) -> float:
    """Update the AdaGrad sums and the bias of `row`, and return the step factor for its vector.

    `grad` is the gradient of the loss in the cell's score, and `mean_square` the mean squared entry
    of the cell's other vector. The caller adds the result × that other vector to the row's vector.
    """
    scalars[row, BIAS_SQUARES] += grad * grad
    scalars[row, VECTOR_SQUARES] += grad * grad * mean_square
    scalars[row, BIAS] -= grad / math.sqrt(scalars[row, BIAS_SQUARES])
    return -lr * grad / math.sqrt(scalars[row, VECTOR_SQUARES])
