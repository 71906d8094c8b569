"""The paper's triplet objective. A sentence here is a run of up to 11 words from one line."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.core.arrays import Floats, Ints, concatenate_ranges
from spellvec.core.settings.encoder_settings import BiCharaConvSettings
from spellvec.errors import SpellvecError
from spellvec.methods.bicharaconv import paper_losses
from spellvec.text.corpus import Corpus
from spellvec.training.loop import Run, compute_linear_decay
from spellvec.training.network_stage import NetworkStage, configure_torch
from spellvec.training.optimizers import Optimizer
from spellvec.training.static.shard_sampler import CorpusShard, ShardSampler

SENTENCE_LENGTH = 11
_MIN_LINE_LENGTH = 10
_PAPER_BATCH_SIZE = 50
"""In sentences."""
_GROUP_SIZE = 10
"""A batch larger than the paper's is split into groups of this many sentences. The expected loss
is unchanged, and its cost is no longer quadratic in the batch size."""
_PADDING = -1
_EMBEDDING_LEARNING_RATE = 0.02


def split_into_sentences(shard: CorpusShard) -> Ints:
    """Split the lines of `shard` into (sentences, 11) word ids, padded with -1.

    A remainder of one word is dropped.
    """
    line_starts = np.flatnonzero(np.diff(shard.line_ids, prepend=-1))
    line_lengths = np.diff(line_starts, append=len(shard.line_ids))
    positions = concatenate_ranges(np.zeros_like(line_starts), line_lengths) % SENTENCE_LENGTH
    sentences = np.full((np.count_nonzero(positions == 0), SENTENCE_LENGTH), _PADDING)
    sentences[np.cumsum(positions == 0) - 1, positions] = shard.word_ids
    return sentences.compress(sentences[:, 1] != _PADDING, axis=0)


def load_shuffled_sentences(sampler: ShardSampler, shard_index: int) -> Ints:
    """Return the sentences of one shard, (sentences, 11), in a seeded random order."""
    sentences = split_into_sentences(sampler.read_shard(shard_index))
    return sentences[sampler.create_rng(4, shard_index).permutation(len(sentences))]


def build_sentence_sampler(
    corpus: Corpus, settings: BiCharaConvSettings, pages: Ints
) -> ShardSampler:
    """Build a sampler over `pages` of `corpus` that skips lines shorter than 10 words."""
    return ShardSampler(
        corpus,
        sample=settings.sample,
        seed=settings.seed,
        shard_size=1 << 21,
        pages=pages,
        min_line_length=_MIN_LINE_LENGTH,
    )


class SentenceBatch(NamedTuple):
    """Sentences as indices into their distinct words, so that each word is encoded once."""

    word_ids: Ints
    """The distinct words; `counts` holds their counts in the batch."""
    counts: Tensor
    word_indices: Tensor
    """(groups, sentences, 11): indices into `word_ids`."""
    mask: Tensor
    """(groups, sentences, 11): false at padding."""
    token_count: int

    @classmethod
    def from_sentences(cls, sentences: Ints, to_tensor: Callable[[Ints], Tensor]) -> Self:
        """Group `sentences` (count, 11), dropping those of an incomplete last group."""
        size = len(sentences) if len(sentences) <= _PAPER_BATCH_SIZE else _GROUP_SIZE
        groups = sentences[: len(sentences) // size * size].reshape(-1, size, SENTENCE_LENGTH)
        mask = groups != _PADDING
        word_ids, inverse, counts = np.unique(groups[mask], return_inverse=True, return_counts=True)
        # Padding points to varying words, because a GPU accumulates one row's gradients serially.
        indices = np.arange(groups.size).reshape(groups.shape) % len(word_ids)
        indices[mask] = inverse
        return cls(word_ids, to_tensor(counts), to_tensor(indices), to_tensor(mask), len(inverse))

    def gather_token_vectors(self, vectors: Tensor) -> Tensor:
        """Map the `vectors` of `word_ids`, (words, dim), to (groups, sentences, 11, dim)."""
        # Unlike indexing, `embedding` accumulates its gradients in a deterministic order.
        return functional.embedding(self.word_indices, vectors)


class TripletStage(NetworkStage):
    """Train a network on equation 8, with `batch_size` sentences per step from `pages`."""

    def __init__(
        self,
        network: nn.Module,
        optimizer: Optimizer,
        corpus: Corpus,
        pages: Ints,
        batch_size: int,
        settings: BiCharaConvSettings,
        run: Run,
    ) -> None:
        super().__init__(network, optimizer, run, settings.seed)
        self.settings, self._batch_size = settings, batch_size
        self._sampler = build_sentence_sampler(corpus, settings, pages)
        self._first_shard = load_shuffled_sentences(self._sampler, 0)
        self._shard_index, self._shard = 0, self._first_shard
        if len(self._first_shard) < 2:
            raise SpellvecError(
                f"The triplet objective needs lines of {_MIN_LINE_LENGTH} words or more, and the "
                "corpus has almost none. Use the default objective, or `paragraphs=True`."
            )
        sentence_count = sum(run.world.all_gather(len(self._first_shard)))
        self._steps_per_shard = math.ceil(sentence_count / run.world.size / batch_size)
        self.steps_per_epoch = self._steps_per_shard * self._sampler.steps_per_epoch
        self.steps = settings.epochs * self.steps_per_epoch

    def get_batch(self, step: int) -> SentenceBatch:
        """Return the sentences for `step`, wrapping around if the shard is too short."""
        index, batch_index = divmod(step, self._steps_per_shard)
        if self._shard_index != index:
            self._shard_index, self._shard = index, load_shuffled_sentences(self._sampler, index)
        sentences = self._shard if len(self._shard) else self._first_shard
        rows = batch_index * self._batch_size + np.arange(min(self._batch_size, len(sentences)))
        return SentenceBatch.from_sentences(sentences[rows % len(sentences)], self.to_tensor)

    def compute_paper_loss(self, vectors: Tensor, batch: SentenceBatch) -> Tensor:
        """Compute equation 8 from the unit `vectors` of `batch.word_ids`, (words, dim)."""
        token_vectors = batch.gather_token_vectors(vectors)
        loss = paper_losses.compute_triplet_loss(token_vectors, batch.mask, self.settings.margin)
        penalty = paper_losses.compute_orthogonalization_loss(vectors, batch.counts)
        return loss + self.settings.gamma * penalty


class TripletEmbeddingStage(TripletStage):
    """Stage one with `objective="triplet"`: train a plain embedding matrix."""

    network: nn.Embedding

    def __init__(self, corpus: Corpus, settings: BiCharaConvSettings, run: Run) -> None:
        # NCCL does not support sparse gradients, and dense updates are cheap on a GPU.
        is_cpu = run.device == "cpu"
        embeddings = nn.Embedding(len(corpus.words), settings.dim, sparse=is_cpu)
        nn.init.normal_(embeddings.weight, std=0.1)
        optimizer_type = torch.optim.SparseAdam if is_cpu else torch.optim.Adam
        optimizer = optimizer_type(embeddings.to(run.device).parameters(), _EMBEDDING_LEARNING_RATE)
        pages, batch_size = np.arange(corpus.page_count), _PAPER_BATCH_SIZE * (1 if is_cpu else 8)
        super().__init__(embeddings, optimizer, corpus, pages, batch_size, settings, run)

    def get_lr_factor(self, step: int) -> float:
        return compute_linear_decay(step, self.steps)

    def compute_loss(self, step: int) -> tuple[Tensor, int]:
        batch = self.get_batch(step)
        vectors = functional.normalize(self.network(self.to_tensor(batch.word_ids)), dim=1)
        return self.compute_paper_loss(vectors, batch), batch.token_count


def train_triplet_embeddings(corpus: Corpus, settings: BiCharaConvSettings, run: Run) -> Floats:
    """Run stage one with the triplet objective, and return the (words, dim) embedding matrix."""
    with configure_torch(run, settings.seed):
        stage = TripletEmbeddingStage(corpus, settings, run)
        run.train("table", stage)
    return stage.network.weight.numpy(force=True)
