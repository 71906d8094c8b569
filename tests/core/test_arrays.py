import tracemalloc

import numpy as np
import pytest

from spellvec.core.arrays import iter_length_batches, sum_bags

ROW_COUNT = 50_000
DIM = 16


@pytest.mark.parametrize(
    "embeddings",
    [
        np.ones((ROW_COUNT, DIM + 4), np.float32)[:, :DIM],
        np.frombuffer(b"x" + np.ones((ROW_COUNT, DIM), "f4").tobytes(), "f4", offset=1).reshape(
            -1, DIM
        ),
    ],
    ids=["padded", "unaligned, as in a mapped fastText file"],
)
def test_sum_bags_does_not_copy_the_embedding_matrix(embeddings):
    tracemalloc.start()
    sums = sum_bags(embeddings, np.array([3, 5, 8]), np.ones(3, np.float32), np.array([0, 2, 3]))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sums[:, 0].tolist() == [2, 1]
    assert peak_bytes < embeddings.nbytes / 10


@pytest.mark.parametrize(("max_positions", "max_padding"), [(30, 0), (100, 12), (10_000, 40)])
def test_length_batches_partition_the_items_within_the_limits(max_positions, max_padding):
    lengths = np.random.default_rng(0).integers(0, 40, 300)
    batches = list(iter_length_batches(lengths, max_positions, max_padding))
    assert sorted(np.concatenate(batches)) == list(range(300))
    for batch_lengths in map(lengths.take, batches):
        assert len(batch_lengths) == 1 or len(batch_lengths) * batch_lengths.max() <= max_positions
        assert (batch_lengths.max() - batch_lengths).sum() <= max_padding
