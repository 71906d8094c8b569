"""Train ELMo's character encoder and both language models jointly, on fixed-length windows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spellvec.core.arrays import Ints
from spellvec.core.settings.encoder_settings import EncoderSettings
from spellvec.core.settings.language_model_settings import ElmoSettings
from spellvec.methods.bicharaconv.corpus_variants import get_spellings
from spellvec.methods.bicharaconv.encoder_export import export_encoder, load_or_build_network
from spellvec.methods.bicharaconv.encoder_factory import EncoderNetwork, encode_length_buckets
from spellvec.methods.elmo import elmo_network
from spellvec.methods.elmo.elmo_model import Elmo
from spellvec.methods.elmo.elmo_network import FIRST_WORD_ID, BiLanguageModel, ElmoConfig
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.word_vectors import Vocabulary
from spellvec.spelling.typo_generator import TypoGenerator
from spellvec.text.alphabet import Alphabet
from spellvec.text.corpus import Corpus
from spellvec.text.token_indexer import LINE_END
from spellvec.training.language_stage import LanguageStage, report_held_out_scores
from spellvec.training.loop import Run
from spellvec.training.network_stage import configure_torch
from spellvec.training.sequence_batches import ShardedBatches, make_window_batches, split_held_out

_SEQUENCE_LENGTH = 32
_MIN_WORD_COUNT = 3
_MAX_VOCABULARY_SIZES = {"small": 30_000, "paper": 800_000}
_PAPER_CELL_SIZE_RATIO = 8
_PRETRAINED_RATE = 0.01
"""A pretrained encoder's learning rate, as a fraction of the language model's."""


class ElmoLoss(nn.Module):
    """The mean loss of both directions, from character ids."""

    def __init__(self, encoder: EncoderNetwork, language_model: BiLanguageModel) -> None:
        super().__init__()
        self.encoder = encoder
        self.language_model = language_model

    def forward(self, class_ids: Tensor, word_indices: Tensor, *buckets: Tensor) -> Tensor:
        # buckets: the distinct words' character ids, each (words, characters)
        # class_ids: (batch, length); word_indices: (batch, length), into the concatenated buckets
        vectors = nn.functional.embedding(word_indices, self.encoder(*buckets))
        lengths = torch.full_like(class_ids[:, 0], class_ids.shape[1])  # (batch,)
        top_states = self.language_model(vectors, lengths)[-1]  # (batch, length, 2 × width)
        return self.language_model.compute_losses(top_states, class_ids).mean()


class ElmoStage(LanguageStage):
    """Train `network` on windows from `pages`, with typos in the inputs but not in the targets."""

    def __init__(
        self,
        network: ElmoLoss,
        alphabet: Alphabet,
        corpus: Corpus,
        pages: Ints,
        settings: ElmoSettings,
        run: Run,
    ) -> None:
        def make_batches(token_ids: Ints, count: int, rng: np.random.Generator) -> list[Ints]:
            return make_window_batches(token_ids, _SEQUENCE_LENGTH, count, rng)

        batches = ShardedBatches(corpus, pages, settings, run, make_batches)
        rates = {"table.weight": 0.5, "patterns.weight": 2.0}
        if run.base_model is not None:
            for name, _ in network.encoder.named_parameters(prefix="encoder"):
                rates[name] = _PRETRAINED_RATE
        super().__init__(network, batches, settings, run, rates)
        self._alphabet, self._settings = alphabet, settings
        self._words = [*corpus.words, ""]  # `LINE_END` is -1, so it indexes the empty string
        self._class_count = network.language_model.config.classes
        edit_model = get_spellings(run.base_model, corpus.words).edit_model
        self._typo_generator = TypoGenerator(edit_model, corpus.words)

    def get_batch(self, step: int) -> Any:
        token_ids = self.batches[step].astype(np.int64)
        class_ids = token_ids + FIRST_WORD_ID
        class_ids[class_ids >= self._class_count] = elmo_network.UNKNOWN_ID
        class_ids[token_ids == LINE_END] = elmo_network.BOUNDARY_ID
        rng = np.random.default_rng([self._settings.seed, step])
        words = [self._words[token_id] for token_id in token_ids.ravel().tolist()]
        words = self._typo_generator.misspell_words(words, rng, self._settings.typo_rate)
        distinct_words = list(dict.fromkeys(words))
        buckets, rows = encode_length_buckets(self._alphabet, distinct_words, self.device)
        word_rows = dict(zip(distinct_words, rows.tolist(), strict=True))
        return class_ids, np.reshape([word_rows[word] for word in words], token_ids.shape), *buckets


def train(corpus: Corpus, settings: ElmoSettings, run: Run) -> Elmo:
    """Train ELMo on `corpus`, starting from the encoder of `run.base_model` if there is one."""
    frequent_count = int((corpus.counts >= _MIN_WORD_COUNT).sum())
    word_count = min(max(frequent_count, 1), _MAX_VOCABULARY_SIZES[settings.size])
    words, counts = corpus.words[:word_count], corpus.counts[:word_count]
    vocabulary = Vocabulary(words=words, counts=counts, tokenizer=corpus.tokenizer)
    pages, validation_lines = split_held_out(corpus, run)
    is_paper = settings.size == "paper"
    options = {"dim": settings.dim, "size": "base" if is_paper else "small", "keep_table": "none"}
    encoder_settings = EncoderSettings.resolve(options, corpus.token_count, word_count, run.device)
    with configure_torch(run, settings.seed):
        encoder, alphabet = load_or_build_network(run.base_model, encoder_settings, words)
        if run.base_model is not None and hasattr(encoder, "patterns"):
            # These embeddings memorize the base's words, most of which this corpus lacks.
            encoder.patterns.requires_grad_(False)
        config = ElmoConfig(
            classes=FIRST_WORD_ID + word_count,
            inputs=encoder.config.dim,
            width=settings.dim,
            cells=_PAPER_CELL_SIZE_RATIO * settings.dim if is_paper else None,
            dropout=settings.dropout,
        )
        network = BiLanguageModel(config)
        class_counts = [corpus.token_count // 50, corpus.counts[word_count:].sum(), *counts]
        network.softmax.initialize_bias(np.array(class_counts))
        loss = ElmoLoss(encoder, network)
        run.train("elmo", ElmoStage(loss, alphabet, corpus, pages, settings, run))
        character_model = CharacterVectors(vocabulary, export_encoder(encoder, alphabet))
        model = Elmo(vocabulary, character_model, network)
        report_held_out_scores(model, validation_lines, run)
    return model
