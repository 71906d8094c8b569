"""The corpus in shuffled, subsampled shards, each a function of the seed and the step."""

import math
from typing import NamedTuple

import numpy as np

from spellvec.core.arrays import Floats, Ints, iter_slices
from spellvec.errors import SpellvecError
from spellvec.kernels.jit import compiled
from spellvec.text.corpus import Corpus
from spellvec.text.token_indexer import LINE_END

_MIN_FRACTION_WITH_CONTEXT = 0.1
_PAGE_BATCH_SIZE = 64


class CorpusShard(NamedTuple):
    """The tokens of some corpus pages that remain after subsampling."""

    word_ids: Ints
    line_ids: Ints
    """The line of each token; no context crosses a line."""
    raw_word_count: int
    """The token count before subsampling."""


class ShardSampler:
    """Reads the shard of each step. The shards of one epoch cover every page once.

    Args:
        corpus: the training text.
        sample: word2vec's frequency threshold for subsampling; 0 keeps every token.
        seed: the seed of the page order and of the subsampling.
        shard_size: the approximate token count of a shard, before subsampling.
        pages: the indices of the pages to use; all by default.
        min_line_length: lines with fewer words are dropped.
    """

    def __init__(
        self,
        corpus: Corpus,
        *,
        sample: float,
        seed: int,
        shard_size: int,
        pages: Ints | None = None,
        min_line_length: int = 1,
    ) -> None:
        self._corpus = corpus
        self._seed = seed
        self._pages = np.arange(corpus.page_count) if pages is None else pages
        self._min_line_length = min_line_length
        self._cached_order = (-1, self._pages)
        self.steps_per_epoch = min(math.ceil(corpus.token_count / shard_size), len(self._pages))
        self._keep_probabilities = np.ones(len(corpus.words), np.float32)
        if sample:  # the formula of word2vec's code, not of its paper
            ratio = sample * corpus.token_count / corpus.counts
            self._keep_probabilities = np.minimum(np.sqrt(ratio) + ratio, 1).astype(np.float32)
        self.subsampled_counts = corpus.counts * self._keep_probabilities.astype(np.float64)
        """(vocabulary,): the expected count of each word per epoch."""

    def read_shard(self, step: int) -> CorpusShard:
        """Read and subsample the pages of `step`. Several threads may call this at once."""
        epoch, index = divmod(step, self.steps_per_epoch)
        cached_epoch, order = self._cached_order
        if cached_epoch != epoch:
            order = self.create_rng(0, epoch).permutation(self._pages)
            self._cached_order = epoch, order
        tokens = self._corpus.read_pages(order[index :: self.steps_per_epoch])
        if self._min_line_length > 1:
            lengths = np.diff(np.flatnonzero(tokens == LINE_END), prepend=-1)
            tokens = tokens[np.repeat(lengths > self._min_line_length, lengths)]
        draws = self.create_rng(1, step).random(len(tokens), np.float32)
        return CorpusShard(*_subsample_tokens(tokens, self._keep_probabilities, draws))

    def create_rng(self, stream: int, step: int) -> np.random.Generator:
        """Return a generator seeded by the seed, `stream` (one ID per purpose) and `step`."""
        return np.random.default_rng([self._seed, stream, step])


def validate_has_context(corpus: Corpus) -> None:
    """Raise SpellvecError if almost every word of `corpus` is alone on its line, as in a list."""
    word_count = context_count = 0
    for pages in iter_slices(corpus.page_count, _PAGE_BATCH_SIZE):
        is_line_end = corpus.read_pages(np.arange(pages.start, pages.stop)) == LINE_END
        lengths = np.diff(np.flatnonzero(is_line_end), prepend=-1) - 1
        word_count += int(lengths.sum())
        context_count += int(lengths[lengths > 1].sum())
        if context_count >= _MIN_FRACTION_WITH_CONTEXT * corpus.tokens.size:
            return  # the remaining pages cannot change the result
    if context_count < _MIN_FRACTION_WITH_CONTEXT * word_count:
        raise SpellvecError(
            f"Almost no word of the corpus has a context: {context_count:,} of {word_count:,} share"
            " a line with another word of the vocabulary, and context never crosses a line. Pass "
            "running text, or join its lines with `paragraphs=True`."
        )


@compiled
def _subsample_tokens(tokens: Ints, probabilities: Floats, draws: Floats) -> tuple[Ints, Ints, int]:
    """Keep each token `i` with `draws[i] < probabilities[tokens[i]]`, and drop the line ends.

    Returns the word IDs and the line IDs of the kept tokens, and the word count of `tokens`.
    """
    word_ids, line_ids = np.empty(len(tokens), np.int32), np.empty(len(tokens), np.int32)
    size = line_id = 0
    for position, token in enumerate(tokens):
        word_ids[size], line_ids[size] = token, line_id
        line_id += token == LINE_END
        size += (token != LINE_END) & (draws[position] < probabilities[token])
    return word_ids[:size], line_ids[:size], len(tokens) - line_id
