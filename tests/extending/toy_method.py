"""A toy method: each word's vector is the sum of random vectors of its neighbors."""

import numpy as np

from spellvec.core.options import derived_option, option
from spellvec.core.settings.base_settings import Settings
from spellvec.models.table_vectors import TableVectors
from spellvec.training.loop import StepResult
from spellvec.training.static.postprocessing import build_vocabulary
from spellvec.training.static.shard_sampler import ShardSampler


class RandomIndexingSettings(Settings):
    min_count: int = option(1, "Drop words that occur fewer times than this.", minimum=1)
    dim: int = derived_option("The vector dimension.  [default: twice the vocabulary]", minimum=2)

    @classmethod
    def _compute_defaults(cls, requested, token_count, vocabulary_size, device):
        return {"dim": 2 * vocabulary_size}


class RandomIndexingStage:
    def __init__(self, corpus, settings):
        self.sampler = ShardSampler(corpus, sample=0, seed=settings.seed, shard_size=5000)
        self.steps = self.steps_per_epoch = self.sampler.steps_per_epoch
        shape = len(corpus.words), settings.dim
        self.index_vectors = np.random.default_rng(settings.seed).standard_normal(shape, np.float32)
        self.embeddings = np.zeros_like(self.index_vectors)

    def run_step(self, step):
        shard = self.sampler.read_shard(step)
        np.add.at(self.embeddings, shard.word_ids[1:], self.index_vectors[shard.word_ids[:-1]])
        return StepResult(loss=0, example_count=1, word_count=shard.raw_word_count)

    def get_state(self):
        return {"embeddings": self.embeddings}

    def load_state(self, state):
        self.embeddings = state["embeddings"]


def train(corpus, settings, run):
    stage = RandomIndexingStage(corpus, settings)
    run.train("indexing", stage)
    return TableVectors(build_vocabulary(corpus), stage.embeddings)
