"""Batches for the language models, from shards of shuffled pages; each word once per epoch."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from spellvec.core.arrays import Ints
from spellvec.core.settings.language_model_settings import NetworkSettings
from spellvec.text.corpus import Corpus
from spellvec.training.loop import Run

_WORDS_PER_SHARD = 1 << 20
_MAX_SAMPLE_WORDS = 20_000_000
_MIN_PAGES_PER_HELD_OUT_PAGE = 20
_MAX_HELD_OUT_WORDS = 50_000


def split_held_out(corpus: Corpus, run: Run) -> tuple[Ints, list[str]]:
    """Return the page indices to train on, and the held-out lines.

    The lines are `run.validation_lines` if set, and else those of a few evenly spaced pages.
    """
    pages = np.arange(corpus.page_count)
    if run.validation_lines is not None:
        return pages, run.validation_lines
    max_count = math.ceil(_MAX_HELD_OUT_WORDS * len(pages) / corpus.token_count)
    count = min(len(pages) // _MIN_PAGES_PER_HELD_OUT_PAGE, max_count)
    validation_pages = np.linspace(0, len(pages), count + 2).astype(int)[1:-1]
    by_rank = run.world.all_gather(corpus.decode_lines(corpus.read_pages(validation_pages)))
    return np.setdiff1d(pages, validation_pages), [line for lines in by_rank for line in lines]


def read_token_sample(corpus: Corpus, pages: Ints) -> Ints:
    """Return the token IDs of an evenly spaced subset of `pages`, up to about 20 million words."""
    return corpus.read_pages(pages[:: math.ceil(corpus.token_count / _MAX_SAMPLE_WORDS)])


class ShardedBatches[Batch]:
    """The batch of each step. The batches of one shard, about a million words, are cached."""

    def __init__(
        self,
        corpus: Corpus,
        pages: Ints,
        settings: NetworkSettings,
        run: Run,
        make_batches: Callable[[Ints, int, Generator], Sequence[Batch]],
    ) -> None:
        """`make_batches(token_ids, batch_count, rng)` splits one shard of `pages` into batches."""
        self._corpus = corpus
        self._pages = pages
        self._make_batches = make_batches
        self._seed = [settings.seed, run.world.rank]
        word_count = corpus.token_count * len(pages) / corpus.page_count
        self._shard_count = min(math.ceil(word_count / _WORDS_PER_SHARD), len(pages))
        self._batches_per_shard = math.ceil(word_count / self._shard_count / settings.batch_size)
        self.steps_per_epoch = self._shard_count * self._batches_per_shard
        self.steps = settings.steps or settings.epochs * self.steps_per_epoch
        self.words_per_batch = round(word_count / self.steps_per_epoch / run.world.size)
        self._cache: dict[int, Sequence[Batch]] = {}

    def __getitem__(self, step: int) -> Batch:
        shard, index = divmod(step, self._batches_per_shard)
        if shard not in self._cache:
            epoch, first_page = divmod(shard, self._shard_count)
            pages = np.random.default_rng([*self._seed, 0, epoch]).permutation(self._pages)
            token_ids = self._corpus.read_pages(pages[first_page :: self._shard_count])
            rng = np.random.default_rng([*self._seed, 1, shard])
            self._cache = {shard: self._make_batches(token_ids, self._batches_per_shard, rng)}
        return self._cache[shard][index]


def make_shuffled_batches(item_count: int, batch_count: int, rng: Generator) -> list[Ints]:
    """Shuffle `range(item_count)` into near-equal batches, repeating indices so none is empty."""
    indices = np.resize(rng.permutation(item_count), max(item_count, batch_count))
    return np.array_split(indices, batch_count)


def make_window_batches(tokens: Ints, length: int, batch_count: int, rng: Generator) -> list[Ints]:
    """Cut `tokens` into shuffled batches of shape (windows, length + 1), from a random offset.

    Each window ends with the token that starts the next. `length` shrinks for a short input.
    """
    length = max(min(length, len(tokens) // batch_count), 2)
    starts = np.arange(0, len(tokens), length) + rng.integers(length)
    windows = tokens.take(starts[:, None] + np.arange(length + 1), mode="wrap")
    return [windows[batch] for batch in make_shuffled_batches(len(windows), batch_count, rng)]


def make_length_bucketed_batches(lengths: Sequence[int], count: int, rng: Generator) -> list[Ints]:
    """Return `count` shuffled batches of indices into `lengths`, of about equal total length.

    The items of a batch have similar lengths, and no batch is empty.
    """
    order = np.resize(rng.permutation(len(lengths)), max(len(lengths), count))
    order = order[np.argsort(np.take(lengths, order), kind="stable")]
    totals = np.cumsum(np.take(lengths, order))
    min_splits = np.arange(1, count)
    excess = np.searchsorted(totals, totals[-1] * min_splits / count) - min_splits
    splits = np.maximum.accumulate(excess.clip(0, len(order) - count)) + min_splits
    batches = np.split(order, splits)
    return [batches[index] for index in rng.permutation(count)]
