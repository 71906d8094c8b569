"""Train CoVe's translator on parallel text, with a static model's frozen vectors as input."""

import dataclasses
from typing import Any

import numpy as np

from spellvec.core.arrays import Ints
from spellvec.core.settings.language_model_settings import CoveSettings
from spellvec.methods.cove.cove_model import Cove
from spellvec.methods.cove.cove_network import BOUNDARY_ID, CoveConfig, Translator
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.networks.torch_runtime import IGNORE_INDEX, pad_sequences
from spellvec.text.corpus import Corpus
from spellvec.text.parallel_corpus import PAIR_SEPARATOR
from spellvec.text.subword_tokenizer import SubwordTokenizer
from spellvec.training import sequence_batches, subword_training
from spellvec.training.language_stage import LanguageStage
from spellvec.training.loop import Run
from spellvec.training.network_stage import configure_torch

_VOCABULARY_SIZES = {"small": 4000, "paper": 16_000}


class CoveStage(LanguageStage):
    """A `LanguageStage` that embeds each batch's source words with the `static` model."""

    def __init__(self, static: WordVectors, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._static = static

    def get_batch(self, step: int) -> Any:
        sources, targets = zip(*self.batches[step], strict=True)
        vectors, lengths = pad_sequences(self._static.embed_tokens(sources), "cpu")
        return vectors, lengths, pad_sequences(targets, "cpu", IGNORE_INDEX)[0]


def train(corpus: Corpus, settings: CoveSettings, run: Run) -> Cove:
    """Train CoVe on `corpus`, whose lines are sentence pairs, over `run.base_model`'s vectors."""
    static, pages = run.base_model, np.arange(corpus.page_count)
    assert static is not None
    tokenizer = static.text_tokenizer
    if tokenizer.split == "words":
        tokenizer = dataclasses.replace(tokenizer, split="punctuation")
    sample = corpus.decode_lines(sequence_batches.read_token_sample(corpus, pages))
    sample = [line.partition(PAIR_SEPARATOR)[2].strip() for line in sample]
    trained = subword_training.train_bpe_tokenizer(sample, _VOCABULARY_SIZES[settings.size], run)
    bpe = SubwordTokenizer(trained.to_str().encode())

    def make_batches(token_ids: Ints, count: int, rng: np.random.Generator) -> list[list[Any]]:
        """Return `count` batches of (source words, target token ids)."""
        lines = [line.partition(PAIR_SEPARATOR) for line in corpus.decode_lines(token_ids)]
        sources = [tokenizer.tokenize(source) or [""] for source, _, _ in lines]
        targets = [[*ids, BOUNDARY_ID] for ids in bpe.encode([line[2].strip() for line in lines])]
        pairs = list(zip(sources, targets, strict=True))
        lengths = [len(source) + len(target) for source, target in pairs]
        batches = sequence_batches.make_length_bucketed_batches(lengths, count, rng)
        return [[pairs[index] for index in batch] for batch in batches]

    config = CoveConfig(
        inputs=static.dim,
        width=settings.dim,
        decoder_width=settings.dim * (8 if settings.size == "small" else 10) // 5,
        subwords=bpe.vocabulary_size,
        dropout=settings.dropout,
    )
    with configure_torch(run, settings.seed):
        network = Translator(config)
        batches = sequence_batches.ShardedBatches(corpus, pages, settings, run, make_batches)
        run.train("cove", CoveStage(static, network, batches, settings, run, {"table.weight": 0.3}))
    vocabulary = Vocabulary(words=static.words, counts=static.counts, tokenizer=tokenizer)
    return Cove(vocabulary, static, network, bpe)
