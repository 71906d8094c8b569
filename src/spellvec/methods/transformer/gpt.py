"""Pretrain GPT with next-token prediction."""

import json
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

from spellvec.contextual.subword_encoding import encode_subwords
from spellvec.core.arrays import Ints
from spellvec.core.settings.language_model_settings import GptSettings
from spellvec.methods.transformer.architectures import get_transformer_shape, initialize_sinusoidal
from spellvec.methods.transformer.transformer_model import Transformer
from spellvec.text.corpus import Corpus
from spellvec.training import sequence_batches, subword_training
from spellvec.training.language_stage import LanguageStage, report_held_out_scores
from spellvec.training.loop import Run
from spellvec.training.network_stage import configure_torch

_VOCABULARY_SIZES = {"small": 4096, "paper": 40_000}
_EOS_ID = 0
"""The token that ends each line."""


class NextTokenLoss(nn.Module):
    """The mean next-token cross-entropy of a causal language model."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, token_ids: Tensor) -> Tensor:
        # token_ids: (batch, length + 1); logits: (batch, length, vocabulary)
        logits = self.network(token_ids[:, :-1], use_cache=False).logits
        return functional.cross_entropy(logits.flatten(0, 1), token_ids[:, 1:].flatten())


def train(corpus: Corpus, settings: GptSettings, run: Run) -> Transformer:
    """Train a BPE tokenizer and a GPT-2 model on `corpus`."""
    shape = get_transformer_shape(settings, small_layer_count=3)
    pages, validation_lines = sequence_batches.split_held_out(corpus, run)
    sample = corpus.decode_lines(sequence_batches.read_token_sample(corpus, pages))
    bpe = subword_training.train_bpe_tokenizer(sample, _VOCABULARY_SIZES[settings.size], run)
    del sample
    bpe_model = json.loads(bpe.to_str())["model"]
    merges = list(map(tuple, bpe_model["merges"]))
    tokenizer = GPT2Tokenizer(
        bpe_model["vocab"], merges, add_prefix_space=True, model_max_length=shape.max_positions
    )
    config: Any = GPT2Config(
        vocab_size=bpe.get_vocab_size(),
        n_positions=shape.max_positions,
        n_embd=settings.dim,
        n_layer=shape.layer_count,
        n_head=shape.head_count,
        activation_function="gelu_pytorch_tanh",
        resid_pdrop=settings.dropout,
        embd_pdrop=settings.dropout,
        initializer_range=(2 * settings.dim) ** -0.5,
        attn_pdrop=0.0,
        bos_token_id=_EOS_ID,
        eos_token_id=_EOS_ID,
    )

    def make_batches(token_ids: Ints, count: int, rng: np.random.Generator) -> list[tuple[Ints]]:
        lines = encode_subwords(bpe, corpus.decode_lines(token_ids))
        stream = np.array([subword_id for line in lines for subword_id in (*line, _EOS_ID)])
        batches = sequence_batches.make_window_batches(stream, shape.max_positions, count, rng)
        return [(batch,) for batch in batches]

    with configure_torch(run, settings.seed):
        network = GPT2LMHeadModel(config)
        initialize_sinusoidal(network.transformer.wpe.weight)
        batches = sequence_batches.ShardedBatches(corpus, pages, settings, run, make_batches)
        loss, rates = NextTokenLoss(network), {"wte.weight": 1.0}
        run.train("gpt", LanguageStage(loss, batches, settings, run, rates, refresh_interval=1))
        model = Transformer(network, tokenizer, "causal")
        report_held_out_scores(model, validation_lines, run)
    return model
