"""The CPU backend of skip-gram and CBOW, with fastText's subword composition."""

from collections.abc import Callable

import numpy as np

from spellvec.core.arrays import Arrays, Floats, Ints
from spellvec.core.system import map_parallel
from spellvec.kernels import simd
from spellvec.kernels.jit import kernel
from spellvec.kernels.simd import WIDE_LANES, fma, load, prefetch, splat, store
from spellvec.methods.word2vec.batch import Objective, SpanBatch, SubwordBags
from spellvec.methods.word2vec.rounds import RoundScheduler

_COMPOSE_BATCH_SIZE = 2048


class CpuBackend:
    """An `EmbeddingBackend` on padded arrays in main memory."""

    def __init__(
        self, objective: Objective, bags: SubwordBags | None, dim: int, threads: int
    ) -> None:
        """Allocate zeroed input and output embeddings of `dim` columns, for `threads` threads.

        With `bags` (fastText), the input embeddings are the word and n-gram rows that it indexes.
        """
        self._bags = bags
        self._threads = threads
        self._scheduler = RoundScheduler(objective, dim, threads)
        matrix, word_count = self._scheduler.matrix, len(objective.input_lr_factors)
        inputs = word_vectors = matrix[word_count : 2 * word_count]
        if bags is not None:
            inputs = simd.allocate_padded_matrix(len(bags.lr_factors), dim)
            snapshot = simd.allocate_padded_matrix(word_count, dim)
            self._subword_arrays = inputs, bags, word_vectors, snapshot
        self.weights = [inputs[:, :dim], matrix[:word_count, :dim]]

    def train_batch(self, batch: SpanBatch, callback: Callable[[], object]) -> list[float]:
        """Train on `batch`, and return the summed loss and the summed weight of its examples.

        With subwords, the batch's word vectors are composed from their n-gram rows first, and their
        updates are added back to those rows afterward. `callback` is called once, while the other
        threads train.
        """
        if self._bags is not None:
            arrays, word_ids = self._subword_arrays, np.flatnonzero(np.bincount(batch.word_ids))
            chunks = np.array_split(word_ids, len(word_ids) // _COMPOSE_BATCH_SIZE + 1)
            threads = min(self._threads, len(chunks))
            map_parallel(lambda chunk: _compose_word_vectors(*arrays, chunk), chunks, threads)
        losses = self._scheduler.train_batch(batch, callback)
        if self._bags is not None:
            map_parallel(lambda i: _scatter_updates(*arrays, word_ids, i, threads), range(threads))
        return list(map(float, losses.sum(axis=0, dtype=np.float64)))

    def get_state(self) -> Arrays:
        """Return (rows, dim) views of the live embeddings, with the keys `inputs` and `outputs`."""
        return {"inputs": self.weights[0], "outputs": self.weights[1]}

    def load_state(self, state: Arrays) -> None:
        """Overwrite the leading rows of the embeddings with `inputs` and `outputs` of `state`."""
        for name, embeddings in self.get_state().items():
            embeddings[: len(state[name])] = state[name]


@kernel
def _compose_word_vectors(
    inputs: Floats, bags: SubwordBags, vectors: Floats, snapshot: Floats, word_ids: Ints
) -> None:
    """Set the vector of each word in `word_ids` to the mean of its word row and n-gram rows.

    `bags` lists each word's rows in `inputs`, which is (input rows, width). The mean is written to
    both `vectors` and `snapshot`, each (vocabulary, width); the snapshot later gives the update.
    """
    for word_id in word_ids:
        start, stop = bags.offsets[word_id], bags.offsets[word_id + 1]
        scale = splat(1 / (stop - start), WIDE_LANES)
        for column in range(0, inputs.shape[1], WIDE_LANES):
            mean = splat(0, WIDE_LANES)
            for index in range(start, stop):
                mean = fma(scale, load(inputs, bags.indices[index], column, WIDE_LANES), mean)
            store(vectors, word_id, column, mean)
            store(snapshot, word_id, column, mean)


@kernel
def _scatter_updates(
    inputs: Floats,
    bags: SubwordBags,
    vectors: Floats,
    snapshot: Floats,
    word_ids: Ints,
    partition: int,
    partition_count: int,
) -> None:
    """Add the change in each word's composed vector to its word row and n-gram rows.

    For each `w` in `word_ids` and each row `r` that `bags` lists for it, performs
    `inputs[r] += bags.lr_factors[r] × (vectors[w] - snapshot[w])`. `vectors` and `snapshot` are the
    (vocabulary, width) word vectors after and before training. Only rows with
    `r % partition_count == partition` are updated, so each thread can take one partition.
    """
    rows = bags.indices
    for word_id in word_ids:
        index = _find_next_in_partition(rows, bags.offsets[word_id], partition, partition_count)
        while index < bags.offsets[word_id + 1]:
            row = rows[index]
            index = _find_next_in_partition(rows, index + 1, partition, partition_count)
            factor, next_row = splat(bags.lr_factors[row], WIDE_LANES), rows[index % len(rows)]
            for column in range(0, inputs.shape[1], WIDE_LANES):
                prefetch(inputs, next_row, column, True)
                trained = load(vectors, word_id, column, WIDE_LANES)
                delta = trained - load(snapshot, word_id, column, WIDE_LANES)
                updated = fma(factor, delta, load(inputs, row, column, WIDE_LANES))
                store(inputs, row, column, updated)


@kernel
def _find_next_in_partition(rows: Ints, index: int, partition: int, partition_count: int) -> int:
    """Return the first `i >= index` with `rows[i] % partition_count == partition`.

    Returns `len(rows)` if there is none.
    """
    while index < len(rows) and np.uint32(rows[index]) % np.uint32(partition_count) != partition:
        index += 1
    return index
