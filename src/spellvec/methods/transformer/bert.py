"""Pretrain BERT with masked language modeling and next-sentence prediction."""

from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertConfig, BertForPreTraining, BertTokenizer, PreTrainedTokenizerFast

from spellvec.core.arrays import Ints
from spellvec.core.settings.language_model_settings import BertSettings
from spellvec.methods.transformer.architectures import get_transformer_shape, initialize_sinusoidal
from spellvec.methods.transformer.masking import MaskedPairs, SentenceStream
from spellvec.methods.transformer.token_losses import MASKING_PASS_COUNT
from spellvec.methods.transformer.transformer_model import Transformer
from spellvec.networks.torch_runtime import IGNORE_INDEX
from spellvec.text.corpus import Corpus
from spellvec.training import subword_training
from spellvec.training.language_stage import LanguageStage, report_held_out_scores
from spellvec.training.loop import Run
from spellvec.training.network_stage import configure_torch
from spellvec.training.sequence_batches import ShardedBatches, read_token_sample, split_held_out

_VOCABULARY_SIZES = {"small": 4096, "paper": 30_000}
_LENGTH_DIVISORS = (1, 2, 2, 4)
"""Each batch divides its sequence length by one of these, because users' texts are often short."""
_MAX_FULL_VALIDATION_WORDS = 2000
_WORDS_PER_EXCERPT = 250


class BertPretrainingLoss(nn.Module):
    """The sum of the masked-token and next-sentence losses of a `BertForPreTraining`."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor, type_ids: Tensor, labels: Tensor, is_random: Tensor) -> Tensor:
        # ids, type_ids, labels: (batch, length); is_random: (batch,)
        # states: (batch, length, dim); pooled: (batch, dim)
        states, pooled = self.network.bert(ids, token_type_ids=type_ids)[:2]
        mask = labels != IGNORE_INDEX  # scoring only these skips most of the softmax
        # token_logits: (masked tokens, vocabulary); pair_logits: (batch, 2)
        token_logits, pair_logits = self.network.cls(states[mask], pooled)
        token_loss = functional.cross_entropy(token_logits, labels[mask])
        return token_loss + functional.cross_entropy(pair_logits, is_random)


def _build_tokenizer(vocabulary: dict[str, int], max_positions: int) -> Any:
    """Build a WordPiece tokenizer of the generic class, with spellvec's normalizer.

    A `BertTokenizer` would restore its default normalizer when loaded.
    """
    template = BertTokenizer(vocabulary)
    template.backend_tokenizer.normalizer = subword_training.create_wordpiece_normalizer()
    return PreTrainedTokenizerFast(
        tokenizer_object=template.backend_tokenizer,
        model_max_length=max_positions,
        model_input_names=template.model_input_names,
        **template.special_tokens_map,
    )


def _subsample_validation(lines: list[str]) -> list[str]:
    """Keep a seventh of a long text, in excerpts, because scoring takes seven passes per line."""
    words = " \n ".join(lines).split(" ")
    if len(words) <= _MAX_FULL_VALIDATION_WORDS:
        return lines
    starts = range(0, len(words), MASKING_PASS_COUNT * _WORDS_PER_EXCERPT)
    return [" ".join(words[start : start + _WORDS_PER_EXCERPT]) for start in starts]


def train(corpus: Corpus, settings: BertSettings, run: Run) -> Transformer:
    """Train a WordPiece vocabulary and a BERT model on `corpus`."""
    shape = get_transformer_shape(settings, small_layer_count=2)
    pages, validation_lines = split_held_out(corpus, run)
    vocabulary = subword_training.train_wordpiece_vocabulary(
        corpus.decode_lines(read_token_sample(corpus, pages)), _VOCABULARY_SIZES[settings.size], run
    )
    tokenizer = _build_tokenizer(vocabulary, shape.max_positions)
    config: Any = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=settings.dim,
        intermediate_size=4 * settings.dim,
        num_hidden_layers=shape.layer_count,
        num_attention_heads=shape.head_count,
        max_position_embeddings=shape.max_positions,
        hidden_dropout_prob=settings.dropout,
        attention_probs_dropout_prob=0.0,
    )

    def make_batches(token_ids: Ints, count: int, rng: np.random.Generator) -> list[MaskedPairs]:
        stream = SentenceStream.from_lines(corpus.decode_lines(token_ids), tokenizer)
        size = len(stream.token_ids) // count  # tokens per batch
        max_length = min(shape.max_positions - 3, size // 2) // 2  # of one segment
        lengths = (max_length // rng.choice(_LENGTH_DIVISORS, count)).clip(min=1)
        return [
            stream.sample_pairs(max(size // (2 * length), 2), length, tokenizer, rng, training=True)
            for length in lengths.tolist()
        ]

    with configure_torch(run, settings.seed):
        network = BertForPreTraining(config)
        initialize_sinusoidal(network.bert.embeddings.position_embeddings.weight)
        batches = ShardedBatches(corpus, pages, settings, run, make_batches)
        loss = BertPretrainingLoss(network)
        rates = {"word_embeddings.weight": 0.5, "seq_relationship.weight": 0.2}
        run.train("bert", LanguageStage(loss, batches, settings, run, rates))
        model = Transformer(network, tokenizer, "masked+next")
        report_held_out_scores(model, _subsample_validation(validation_lines), run)
    return model
