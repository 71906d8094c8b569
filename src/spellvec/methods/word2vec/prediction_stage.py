"""Skip-gram and CBOW (Mikolov et al. 2013) as a training stage, with or without subwords."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spellvec.core.arrays import Arrays, Floats, Ints, compute_offsets, get_nonzero_row_mask
from spellvec.core.settings.static_settings import Word2VecSettings, compute_long_run_factor
from spellvec.core.system import map_parallel
from spellvec.methods.word2vec.batch import (
    SPAN_LENGTH,
    EmbeddingBackend,
    Objective,
    SpanBatch,
    SubwordBags,
)
from spellvec.methods.word2vec.cpu_backend import CpuBackend
from spellvec.text.corpus import Corpus
from spellvec.training.loop import Run, StepResult, compute_linear_decay
from spellvec.training.static.replica_merging import train_static_stage
from spellvec.training.static.shard_sampler import ShardSampler, validate_has_context
from spellvec.training.static.warm_start import WarmStart

_MAX_UNDAMPED_UPDATES = 2
"""A word's updates within a round, and an n-gram's within a shard, are all computed from the same
weights. More than this many would overshoot together, so they are scaled down."""
_MAX_SCORE_CHANGE = 4.0
_DIVERGED_LOSS_PER_NEGATIVE = 100.0
_MIN_ROUNDS_ON_CPU = 20_000
"""Rounds are enlarged, to keep many cores or a GPU busy, only while a run has this many."""
_MIN_ROUNDS_ON_GPU = 2_000
_MIN_SHARDS_PER_RUN = 48
"""N-gram rows are updated once per shard, which costs a pass over them."""
_MAX_PREFETCHED_BATCHES = 8


def train_embeddings(
    corpus: Corpus,
    settings: Word2VecSettings,
    run: Run,
    name: str,
    warm_start: WarmStart | None = None,
    subwords: tuple[Ints, Ints] | None = None,
) -> Arrays:
    """Train skip-gram or CBOW on `corpus`, and return the raw `inputs` and `outputs` embeddings.

    Args:
        corpus: the training text.
        settings: the hyperparameters.
        run: the device, the processes and the training loop.
        name: the name of the stage in progress output, checkpoints and the report.
        warm_start: initial vectors and learning-rate factors from a base model.
        subwords: the (indices, offsets) of each word's n-grams. `inputs` then has a row per n-gram
            after its row per word.
    """
    stage = PredictionStage(corpus, settings, run, subwords, warm_start)
    train_static_stage(run, name, stage, corpus)
    return stage.get_state()


class PredictionStage:
    """A `StaticStage` that trains skip-gram or CBOW on one corpus shard per step."""

    def __init__(
        self,
        corpus: Corpus,
        settings: Word2VecSettings,
        run: Run,
        subwords: tuple[Ints, Ints] | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        """Set up the shard sampler, the noise distribution and the backend for `run.device`.

        The input embeddings start random, or from `warm_start`, and the output embeddings at zero.
        `subwords` is the (indices, offsets) of each word's n-grams, numbered from zero.
        """
        validate_has_context(corpus)
        self._settings = settings
        word_count, on_gpu = len(corpus.words), run.device != "cpu"
        shards_per_epoch = math.ceil(_MIN_SHARDS_PER_RUN / settings.epochs)
        shard_size = int(np.clip(-(-corpus.token_count // shards_per_epoch), 1024, 1 << 21))
        if settings.loss == "softmax":  # every span lists the whole vocabulary
            shard_size = min(shard_size, max((1 << 26) // word_count, 1))
        self._sampler = ShardSampler(
            corpus, sample=settings.sample, seed=settings.seed, shard_size=shard_size
        )
        self.steps_per_epoch = self._sampler.steps_per_epoch
        self.steps = settings.epochs * self.steps_per_epoch

        noise = corpus.counts**settings.noise_power
        noise = noise / noise.sum()
        ends = np.rint(np.cumsum(noise) * max(16 * word_count, 1 << 20)).astype(np.int64)
        self._noise_ids = np.repeat(np.arange(word_count, dtype=np.int32), np.diff(ends, prepend=0))
        counts = self._sampler.subsampled_counts
        self._objective = _build_objective(settings, counts, noise, on_gpu=on_gpu)
        if warm_start:
            self._objective.input_lr_factors[:] *= warm_start.lr_factors
        bags = None if subwords is None else _build_bags(*subwords, counts / self.steps_per_epoch)
        if on_gpu:
            from spellvec.methods.word2vec.gpu_backend import GpuBackend

            backend: EmbeddingBackend = GpuBackend(self._objective, bags, settings.dim, run.device)
        else:
            backend = CpuBackend(self._objective, bags, settings.dim, run.threads)
        self._backend = backend
        self._prefetched: dict[int, tuple[SpanBatch, int]] = {}
        # One core cannot build batches as fast as a GPU consumes them.
        self._prefetch_count = min(run.threads, _MAX_PREFETCHED_BATCHES) if on_gpu else 1
        inputs = self._sampler.create_rng(2, 0).random((word_count, settings.dim), np.float32)
        inputs -= 0.5
        inputs *= (12 / settings.dim) ** 0.5  # rows of about unit norm
        if warm_start:
            base_vectors = warm_start.initial_vectors
            inputs = np.where(get_nonzero_row_mask(base_vectors)[:, None], base_vectors, inputs)
        else:
            inputs *= compute_long_run_factor(settings.epochs)
        self.load_state({"inputs": inputs, "outputs": inputs[:0]})

    def run_step(self, step: int) -> StepResult:
        """Train on the corpus shard of `step`, while the next batches are built.

        Returns the summed loss (infinite if training has diverged), the summed example weight, and
        the shard's word count before subsampling.
        """

        def prefetch_batches() -> None:
            """Build and cache the batches of the next steps, unless the next one is cached."""
            if step + 1 not in self._prefetched:
                steps = range(step + 1, self.steps)[: self._prefetch_count]
                batches = map_parallel(self._build_batch, steps)
                self._prefetched = dict(zip(steps, batches, strict=True))

        prefetched = self._prefetched.pop(step, None)
        batch, word_count = prefetched or self._build_batch(step)
        loss, example_count = self._backend.train_batch(batch, prefetch_batches)
        # Step clipping can keep the loss of a diverged run finite.
        max_loss = _DIVERGED_LOSS_PER_NEGATIVE * self._settings.negative * max(example_count, 1)
        return StepResult(math.inf if loss > max_loss else loss, example_count, word_count)

    def _build_batch(self, step: int) -> tuple[SpanBatch, int]:
        """Return the batch of `step`, and the word count of its corpus shard before subsampling.

        The shard is split into spans of SPAN_LENGTH center words, shuffled in groups of consecutive
        spans. Each span gets a random window size and negative samples, and each round of spans a
        linearly decaying learning rate. The result depends only on the seed and `step`.
        """
        settings, objective = self._settings, self._objective
        shard, rng = self._sampler.read_shard(step), self._sampler.create_rng(3, step)
        # The spans of a task are consecutive, so that they share the rows of their context.
        task_starts = np.arange(0, len(shard.word_ids), objective.spans_per_task * SPAN_LENGTH)
        rng.shuffle(task_starts[:-1])  # the last task may be short, and would misalign later ones
        starts = (task_starts[:, None] + np.arange(objective.spans_per_task) * SPAN_LENGTH).ravel()
        starts = starts[starts < len(shard.word_ids)]
        if objective.softmax:
            negatives = np.arange(objective.negative_count, dtype=np.int32)[None]
        else:
            shape = (len(starts), objective.negative_count)
            negatives = self._noise_ids[rng.integers(len(self._noise_ids), size=shape)]
        first, last = (compute_linear_decay(index, self.steps) for index in (step, step + 1))
        round_count = math.ceil(len(starts) / objective.spans_per_round)
        lr_factors = np.linspace(first, last, round_count, endpoint=False)
        padding = (settings.window, settings.window + SPAN_LENGTH)
        batch = SpanBatch(
            word_ids=np.pad(shard.word_ids, padding),
            line_ids=np.pad(shard.line_ids, padding, constant_values=-1),
            starts=starts,
            windows=_sample_windows(settings, rng.random(len(starts))),
            negatives=negatives,
            learning_rates=(settings.learning_rate * lr_factors).astype(np.float32),
        )
        return batch, shard.raw_word_count

    def get_weights(self) -> list[Any]:
        """Return the live input and output embeddings, as arrays or as tensors on their device."""
        return self._backend.weights

    def get_state(self) -> Arrays:
        """Return the embeddings in host memory, under the keys `inputs` and `outputs`."""
        return self._backend.get_state()

    def load_state(self, state: Arrays) -> None:
        """Overwrite the leading rows of the embeddings with `inputs` and `outputs` of `state`."""
        self._backend.load_state(state)


def _sample_windows(settings: Word2VecSettings, uniform_draws: NDArray[Any]) -> Ints:
    """Map each of `uniform_draws`, in [0, 1), to a window size from 1 to `settings.window`.

    This is word2vec's dynamic window. CBOW's sizes are equally likely. Skip-gram's have a
    probability proportional to the size, and their pairs get a lower weight in the loss: each
    distance then has word2vec's weight on average, and all centers take steps of one size.
    """
    weights = np.arange(1, settings.window + 1) ** (0 if settings.cbow else 1)
    return np.asarray(1 + np.searchsorted(weights.cumsum(), uniform_draws * weights.sum()))


def _build_objective(
    settings: Word2VecSettings, counts: NDArray[Any], noise: NDArray[Any], *, on_gpu: bool
) -> Objective:
    """Derive the constants of a run: batching sizes, score biases and learning-rate factors.

    Args:
        settings: the hyperparameters.
        counts: (vocabulary,); each word's expected count per epoch, after subsampling.
        noise: (vocabulary,); each word's probability of being drawn as a negative sample.
        on_gpu: whether to size the rounds (groups of spans trained in parallel) for a GPU.
    """
    word_count, softmax, negative = len(counts), settings.loss == "softmax", settings.negative
    frequencies, span_count = counts / counts.sum(), settings.epochs * counts.sum() / SPAN_LENGTH
    round_size = _choose_spans_per_round(word_count, span_count, on_gpu=on_gpu)
    # A skip-gram center has several positive pairs, which need more negatives between them.
    negative_count = negative + negative % 2 if settings.cbow else 2 * negative
    if softmax:
        round_size = min(round_size, 1 << max((22 if on_gpu else 17) - word_count.bit_length(), 1))
        negative_count, biases = word_count, np.zeros(word_count)
    elif settings.loss == "nce":  # the model, exp(score) / word_count, against k times the noise
        biases = -np.log(word_count * negative * noise)
    else:
        # The log-odds of a true pair if words were independent. If they had to be learned, they
        # would give all rows one large common direction, which makes steps overshoot.
        biases = np.log(frequencies / (negative * noise))
    target_frequencies = frequencies if softmax else (frequencies + noise) / 2
    return Objective(
        cbow=settings.cbow,
        softmax=softmax,
        max_window=settings.window,
        spans_per_round=round_size,
        spans_per_task=int(np.clip(round_size // 8, 1, 8)),
        negative_count=negative_count,
        negative_weight=negative / negative_count,
        max_score_change=_MAX_SCORE_CHANGE,
        score_biases=biases.astype(np.float32),
        input_lr_factors=_compute_damping(frequencies * round_size * SPAN_LENGTH),
        output_lr_factors=_compute_damping(target_frequencies * round_size * SPAN_LENGTH),
    )


def _choose_spans_per_round(vocabulary_size: int, span_count: float, *, on_gpu: bool) -> int:
    """Return how many spans (runs of center words) train in parallel from the same embeddings.

    Such a group is a round. It grows with `span_count`, the number of spans in the whole run, from
    a minimum set by `vocabulary_size` up to 512, or 2,048 on a GPU; a frequent word takes only a
    few full steps per round. A power of two splits evenly into tasks and among common core counts.
    """
    round_count, max_size = (_MIN_ROUNDS_ON_GPU, 2048) if on_gpu else (_MIN_ROUNDS_ON_CPU, 512)
    min_size = np.clip(vocabulary_size // 128, 1, 32)
    return 1 << round(math.log2(np.clip(span_count / round_count, min_size, max_size)))


def _build_bags(indices: Ints, offsets: Ints, counts_per_shard: NDArray[Any]) -> SubwordBags:
    """List the input rows of each word: its word row, and then the rows of its n-grams.

    The n-grams of word `w` are `indices[offsets[w] : offsets[w + 1]]`; their rows follow all word
    rows. `counts_per_shard` is (vocabulary,), each word's expected count in a shard. A row that
    many distinct words of a shard share gets a lower learning-rate factor.
    """
    word_count = len(offsets) - 1
    rows = np.insert(indices + word_count, offsets[:-1], np.arange(word_count)).astype(np.int32)
    sizes = np.diff(offsets) + 1
    words_per_row = np.bincount(rows, np.repeat(-np.expm1(-counts_per_shard), sizes))
    return SubwordBags(rows, compute_offsets(sizes), _compute_damping(words_per_row))


def _compute_damping(update_counts: NDArray[Any]) -> Floats:
    """Return each row's learning-rate factor, `min(1, _MAX_UNDAMPED_UPDATES / update_counts)`.

    `update_counts` is (rows,): the expected number of updates that are applied to a row at once.
    """
    factors = _MAX_UNDAMPED_UPDATES / np.maximum(update_counts, _MAX_UNDAMPED_UPDATES)
    return np.asarray(factors, np.float32)
