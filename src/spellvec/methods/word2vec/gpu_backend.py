"""The GPU backend of skip-gram and CBOW: the arithmetic of span_step.py, one round at a time."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from spellvec.core.arrays import Arrays
from spellvec.methods.word2vec.batch import SPAN_LENGTH, Objective, SpanBatch, SubwordBags


class GpuBackend:
    """An `EmbeddingBackend` on tensors. A round is batched matrix products in one CUDA graph."""

    def __init__(
        self, objective: Objective, bags: SubwordBags | None, dim: int, device: str
    ) -> None:
        """Allocate zeroed embeddings of `dim` columns on `device`, and capture the training graph.

        With `bags` (fastText), the input embeddings are the word and n-gram rows that it indexes.
        On the device "cpu", the step runs without a CUDA graph.
        """
        self._objective = objective
        self._device = device
        self._to_tensor = functools.partial(torch.as_tensor, device=device)
        zeros = functools.partial(torch.zeros, device=device)
        word_count = len(objective.score_biases)
        self._outputs, self._word_vectors = zeros(word_count, dim), zeros(word_count, dim)
        self._inputs = self._word_vectors if bags is None else zeros(len(bags.lr_factors), dim)
        self.weights = [self._inputs, self._outputs]
        self._bags = None if bags is None else list(map(self._to_tensor, bags))
        self._biases = self._to_tensor(objective.score_biases)
        self._input_lr_factors = self._to_tensor(objective.input_lr_factors)
        self._output_lr_factors = self._to_tensor(objective.output_lr_factors)
        self._centers = slice(objective.max_window, objective.max_window + SPAN_LENGTH)
        self._positions = torch.arange(SPAN_LENGTH + 2 * objective.max_window, device=device)
        self._distances = (self._positions[self._centers, None] - self._positions).abs()
        # A round reads its input from these buffers, so that one captured graph serves all rounds.
        span_count = objective.spans_per_round
        self._word_ids = zeros(span_count, len(self._positions), dtype=torch.long)
        self._line_ids = torch.zeros_like(self._word_ids)
        negative_rows = 1 if objective.softmax else span_count
        self._negatives = zeros(negative_rows, objective.negative_count, dtype=torch.long)
        self._windows = torch.ones(span_count, 1, 1, device=device)
        self._rate, self._totals = zeros(()), zeros(2, dtype=torch.float64)
        self._graph = None if device == "cpu" else _capture_graph(self._train_round)

    def train_batch(self, batch: SpanBatch, callback: Callable[[], object]) -> list[float]:
        """Train on `batch`, and return the summed loss and the summed weight of its examples.

        The spans (runs of center words) are uploaded and trained in rounds of a fixed size. With
        subwords, word vectors are composed from their n-gram rows first, and their updates are
        added back to those rows afterward. `callback` is called once, while the GPU computes.
        """
        to_tensor, round_count = self._to_tensor, len(batch.learning_rates)
        word_ids, line_ids = to_tensor(batch.word_ids).long(), to_tensor(batch.line_ids)
        # The last round is filled with spans that lie in the padding, and so have no effect.
        padding = 0, round_count * self._objective.spans_per_round - len(batch.starts)
        starts = to_tensor(np.pad(batch.starts, padding, constant_values=len(word_ids) - 1))
        shape = round_count, *self._windows.shape
        positions = (starts.view(shape[:3]) + self._positions).clamp(max=len(word_ids) - 1)
        windows = to_tensor(np.pad(batch.windows, padding, constant_values=1)).view(shape)
        negatives = to_tensor(batch.negatives)
        if self._objective.softmax:
            negatives = negatives.expand(round_count, 1, -1)
        else:
            negatives = functional.pad(negatives, (0, 0, *padding))
            negatives = negatives.view(round_count, *self._negatives.shape)
        if self._bags is not None:
            indices, offsets, lr_factors = self._bags
            unique_ids = word_ids.unique()
            sizes = offsets[unique_ids + 1] - offsets[unique_ids]
            bag_ids, bag_starts = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
            ranks = torch.arange(len(bag_ids), device=self._device) - bag_starts[bag_ids]
            rows = indices[offsets[unique_ids][bag_ids] + ranks].long()
            snapshot = functional.embedding_bag(rows, self._inputs, bag_starts)
            self._word_vectors[unique_ids] = snapshot

        self._totals.zero_()
        buffers = self._word_ids, self._line_ids, self._windows, self._negatives, self._rate
        inputs = word_ids[positions], line_ids[positions], windows, negatives
        for round_inputs in zip(*inputs, to_tensor(batch.learning_rates), strict=True):
            for buffer, value in zip(buffers, round_inputs, strict=True):
                buffer.copy_(value)
            self._train_round() if self._graph is None else self._graph.replay()

        if self._bags is not None:
            deltas = self._word_vectors[unique_ids] - snapshot
            self._inputs.index_add_(0, rows, deltas[bag_ids].mul_(lr_factors[rows, None]))
        callback()
        return self._totals.tolist()

    def _train_round(self) -> None:
        """Take one clipped SGD step of skip-gram or CBOW on the round in the input buffers.

        A round is `spans_per_round` spans of SPAN_LENGTH center words, all scored against the same
        embeddings. Their updates are added to the input and output embeddings in place, and their
        loss and example weight to `_totals`.
        """
        objective, rate = self._objective, self._rate
        word_ids, line_ids, negatives = self._word_ids, self._line_ids, self._negatives
        center_lines = line_ids[:, self._centers, None]
        # (spans, SPAN_LENGTH, context positions)
        in_window = (self._distances > 0) & (self._distances <= self._windows)
        context = (in_window & (center_lines == line_ids[:, None]) & (center_lines >= 0)).float()
        if not objective.cbow:
            context *= (objective.max_window + 1) / (2 * self._windows)
        center_weights = context.sum(2, keepdim=True)
        if objective.cbow:
            sources, targets = word_ids, word_ids[:, self._centers]
            hidden = context / center_weights.clamp(min=1e-6) @ self._word_vectors[sources]
            source_counts, center_weights = center_weights, (center_weights > 0).float()
            weights = torch.diag_embed(center_weights[..., 0])
        else:
            sources, targets = word_ids[:, self._centers], word_ids
            source_counts, weights = torch.ones_like(center_weights), context
            hidden = self._word_vectors[sources]

        positive_rows, negative_rows = self._outputs[targets], self._outputs[negatives]
        positive_scores = hidden @ positive_rows.mT + self._biases[targets][:, None]
        negative_scores = hidden @ negative_rows.mT + self._biases[negatives][:, None]
        if objective.softmax:
            loss = (weights * (negative_scores.logsumexp(2, keepdim=True) - positive_scores)).sum()
            positive_errors, negative_errors = weights, -center_weights * negative_scores.softmax(2)
        else:
            negative_weights = center_weights * objective.negative_weight
            loss = (weights * functional.softplus(-positive_scores)).sum()
            loss += (negative_weights * functional.softplus(negative_scores)).sum()
            positive_errors = weights * (-positive_scores).sigmoid()
            negative_errors = -negative_weights * negative_scores.sigmoid()

        updates = positive_errors @ positive_rows + negative_errors @ negative_rows
        squares = hidden.square().sum((1, 2), keepdim=True)
        sensitivity = squares / (SPAN_LENGTH * objective.max_score_change)
        error_sums = positive_errors.sum(2, keepdim=True) - negative_errors.sum(2, keepdim=True)
        updates /= (rate * error_sums * source_counts * sensitivity).clamp(min=1)
        if objective.cbow:
            updates = context.mT @ updates
        updates *= rate * self._input_lr_factors[sources][..., None]
        self._word_vectors.index_add_(0, sources.flatten(), updates.flatten(0, 1))
        for rows, errors in ((targets, positive_errors), (negatives, negative_errors)):
            steps = rate * self._output_lr_factors[rows][:, None]
            divisors = (steps * errors.abs().sum(1, keepdim=True) * sensitivity).clamp(min=1)
            # The softmax's single row of negatives serves every span.
            scaled_errors = (errors * steps / divisors).reshape(len(rows), -1, rows.shape[1])
            deltas = scaled_errors.mT @ hidden.reshape(len(rows), -1, hidden.shape[2])
            self._outputs.index_add_(0, rows.flatten(), deltas.flatten(0, 1))
        self._totals += torch.stack([loss, center_weights.sum()])

    def get_state(self) -> Arrays:
        """Return the (rows, dim) embeddings on the host, under the keys `inputs` and `outputs`."""
        return {"inputs": self._inputs.cpu().numpy(), "outputs": self._outputs.cpu().numpy()}

    def load_state(self, state: Arrays) -> None:
        """Overwrite the leading rows of the embeddings with `inputs` and `outputs` of `state`."""
        for name, embeddings in (("inputs", self._inputs), ("outputs", self._outputs)):
            embeddings[: len(state[name])] = self._to_tensor(state[name])


def _capture_graph(function: Callable[[], None]) -> torch.cuda.CUDAGraph:
    """Capture the GPU kernels of `function` as a CUDA graph, which replays them in one launch.

    `function` also runs once as a warm-up, so it must have no effect on its current inputs.
    """
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):  # cuBLAS must initialize for a stream outside the capture
        function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        function()
    return graph
