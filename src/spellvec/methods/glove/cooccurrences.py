"""Co-occurrence counts, weighted by 1/distance, in bounded memory.

A *cell* is a nonzero entry of the matrix. Word `w` belongs to partition `w % P`, which cuts the
matrix into P × P *blocks*. *Stratum* `s` is the blocks `(p, (p + s) % P)`. They share no row and no
column, so threads train on them in parallel without locks, and a block's rows stay in the cache.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from spellvec.core.arrays import Ints, compute_offsets
from spellvec.core.settings.static_settings import GloveSettings
from spellvec.kernels.jit import compiled
from spellvec.text.corpus import Corpus
from spellvec.text.disk_array import DiskArray
from spellvec.training.loop import Run
from spellvec.training.static.shard_sampler import ShardSampler

CELL_DTYPE = np.dtype([("word", "i4"), ("context", "i4"), ("log_count", "f4"), ("weight", "f4")])
_COUNT_DTYPE = np.dtype([("word", "i4"), ("context", "i4"), ("count", "f4")])
_PAIRS_PER_SHARD = 1 << 26
_PAIRS_PER_PARTITION = 1 << 24


@dataclasses.dataclass(frozen=True)
class Cooccurrences:
    """The co-occurrence matrix on disk, block by block."""

    cells: DiskArray
    block_offsets: Ints
    """Block (p, q) is segment `p × partition_count + q` of `cells`."""
    partition_count: int
    word_rows: Ints
    """(vocabulary,): the row of each word. Cells refer to rows, which are ordered by partition."""

    def read_stratum(self, stratum: int) -> tuple[NDArray[Any], Ints]:
        """Return the cells of `stratum`, and the offsets of its blocks among them."""
        partitions = np.arange(self.partition_count)
        blocks = partitions * self.partition_count + (partitions + stratum) % self.partition_count
        starts, stops = self.block_offsets[blocks], self.block_offsets[blocks + 1]
        return self.cells.read(starts, stops), compute_offsets(stops - starts)


@contextlib.contextmanager
def count_cooccurrences(
    corpus: Corpus, settings: GloveSettings, run: Run
) -> Iterator[Cooccurrences]:
    """Count the co-occurrences of `corpus` into a temporary file, which is deleted on exit."""
    word_count, pairs_per_token = len(corpus.words), 2 * settings.window
    pair_count = corpus.token_count * pairs_per_token
    # The partition count, which is the stride between the word IDs of a partition.
    stride = min(max(48, math.ceil(pair_count / _PAIRS_PER_PARTITION)), word_count)
    shard_size = _PAIRS_PER_SHARD // pairs_per_token
    shards = ShardSampler(corpus, sample=settings.sample, seed=settings.seed, shard_size=shard_size)
    groups = np.split(np.arange(stride), range(run.threads, stride, run.threads))
    with contextlib.closing(DiskArray(CELL_DTYPE)) as cells:
        with (
            contextlib.closing(DiskArray(_COUNT_DTYPE)) as counts,
            ThreadPoolExecutor(run.threads) as pool,
            run.progress.show_bar("counting", shards.steps_per_epoch) as advance,
        ):
            segment_sizes, block_sizes = [], []
            for step in range(shards.steps_per_epoch):
                word_ids, line_ids, raw_word_count = shards.read_shard(step)
                positions = np.argsort(word_ids, kind="stable")
                offsets = compute_offsets(np.bincount(word_ids, minlength=word_count))
                arguments = word_ids, line_ids, positions, offsets, settings.window, stride
                for group in groups:
                    for segment in pool.map(functools.partial(_count_partition, *arguments), group):
                        counts.append(segment)
                        segment_sizes.append(len(segment))
                advance(raw_word_count)
            offsets = compute_offsets(segment_sizes)
            merge = functools.partial(_merge_partition, word_count, stride, settings)
            for group in groups:
                raw = [counts.read(offsets[p:-1:stride], offsets[p + 1 :: stride]) for p in group]
                for partition_cells, sizes in pool.map(merge, raw, group):
                    cells.append(partition_cells)
                    block_sizes.append(sizes)
        ranks, partitions = np.divmod(np.arange(word_count), stride)
        word_rows = partitions * math.ceil(word_count / stride) + ranks
        yield Cooccurrences(cells, compute_offsets(np.concatenate(block_sizes)), stride, word_rows)


@compiled
def _count_partition(
    tokens: Ints, lines: Ints, positions: Ints, offsets: Ints, window: int, stride: int, first: int
) -> NDArray[Any]:
    """Return one shard's (word, context, count) records for the words `first, first + stride, ...`.

    `tokens` and `lines` hold each token's word ID and line ID. Word `w` occurs at the indices
    `positions[offsets[w] : offsets[w + 1]]`. Each context word within `window` on the same line
    adds 1/distance.
    """
    word_count = len(offsets) - 1
    capacity = 0
    for word in range(first, word_count, stride):
        capacity += min((offsets[word + 1] - offsets[word]) * 2 * window, word_count)
    records = np.empty(capacity, _COUNT_DTYPE)
    sums = np.zeros(word_count)
    size = 0
    for word in range(first, word_count, stride):
        start = size
        for center in positions[offsets[word] : offsets[word + 1]]:
            for other in range(max(center - window, 0), min(center + window + 1, len(tokens))):
                if other != center and lines[other] == lines[center]:
                    context = tokens[other]
                    if sums[context] == 0:
                        records[size].word, records[size].context = word, context
                        size += 1
                    sums[context] += 1 / abs(other - center)
        for record in records[start:size]:
            record["count"] = sums[record.context]
            sums[record.context] = 0
    return records[:size]


def _merge_partition(
    word_count: int, block_count: int, settings: GloveSettings, counts: NDArray[Any], partition: int
) -> tuple[NDArray[Any], Ints]:
    """Sum the (word, context, count) records of `partition` from all shards into weighted cells.

    Returns the cells ordered by block, and the size of each of the `block_count` blocks. A cell's
    loss weight is `min(count / x_max, 1) ** alpha`.
    """
    height = math.ceil(word_count / block_count)
    columns, blocks = np.divmod(counts["context"], block_count)
    rows = blocks * height + counts["word"] // block_count
    matrix = csr_array((counts["count"], (rows, columns)), shape=(block_count * height, height))
    blocks, rows = np.divmod(np.arange(block_count * height, dtype=np.int32), height)
    row_lengths = np.diff(matrix.indptr)
    cells = np.empty(matrix.nnz, CELL_DTYPE)
    cells["word"] = np.repeat(partition * height + rows, row_lengths)
    cells["context"] = np.repeat(blocks * height, row_lengths) + matrix.indices
    cells["log_count"] = np.log(matrix.data)
    cells["weight"] = np.minimum(matrix.data / settings.x_max, 1) ** settings.alpha
    return cells, np.diff(matrix.indptr[::height])
