"""CoVe's translator: a two-layer bi-LSTM over word vectors, and an attentional LSTM decoder."""

import dataclasses
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.networks.lstm import BiLstm, Lstm
from spellvec.networks.torch_runtime import IGNORE_INDEX, create_length_mask

BOUNDARY_ID = 0
"""The target token that both starts and ends a sentence."""
LAYER_COUNT = 2
_LABEL_SMOOTHING = 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class CoveConfig:
    """The architecture of a `Translator`. The field names are keys in config.json."""

    inputs: int
    """The dimension of the static word vectors."""
    width: int
    """The hidden size of each direction of the encoder."""
    decoder_width: int
    subwords: int
    """The target vocabulary size."""
    dropout: float


class EncoderMemory(NamedTuple):
    """The states that the decoder attends to, (batch, source, 2 × width), and their length mask."""

    states: Tensor
    mask: Tensor


class Translator(nn.Module):
    """An encoder-decoder with attention, whose output layer shares the target embeddings."""

    def __init__(self, config: CoveConfig) -> None:
        super().__init__()
        self.config = config
        memory_dim, width = 2 * config.width, config.decoder_width
        dim = 3 * width // 4
        self.encoder = nn.ModuleList(BiLstm(n, config.width) for n in (config.inputs, memory_dim))
        self.table = nn.Embedding(config.subwords, dim)
        self.bias = nn.Parameter(torch.zeros(config.subwords))
        # Attention is between the layers, so the upper one has a history of the attended states.
        self.lower, self.upper = Lstm(dim, width), Lstm(width + memory_dim, width)
        self.query = nn.Linear(width, memory_dim, bias=False)
        self.output = nn.Sequential(nn.Linear(width + memory_dim, dim), nn.LayerNorm(dim))
        self.drop = nn.Dropout(config.dropout)
        nn.init.normal_(self.table.weight, std=0.5 * dim**-0.5)

    def encode(self, vectors: Tensor, lengths: Tensor) -> list[Tensor]:
        """Map `vectors` (batch, source, inputs) to each layer's (batch, source, 2 × width)."""
        states = [functional.layer_norm(vectors, vectors.shape[-1:])]
        for layer, lstm in enumerate(self.encoder):
            state = lstm(self.drop(states[-1]), lengths)
            states.append(state + states[-1] if layer else state)
        return states[1:]

    def build_memory(self, vectors: Tensor, lengths: Tensor) -> EncoderMemory:
        """Encode the source `vectors`, and keep the top layer for the decoder."""
        return EncoderMemory(self.encode(vectors, lengths)[-1], create_length_mask(lengths))

    def decode(
        self, token_ids: Tensor, memory: EncoderMemory, state: Any = (None, None)
    ) -> tuple[Tensor, Any]:
        """Run the decoder on `token_ids` (batch, target), continuing from the LSTMs' `state`.

        Returns:
            The features that predict each next token, (batch, target, dim), and the new state.
        """
        embedded = self.table(token_ids) * self.table.embedding_dim**0.5
        lower, lower_state = self.lower.run_float32(self.drop(embedded), state[0])
        context = functional.scaled_dot_product_attention(
            self.query(lower), memory.states, memory.states, memory.mask[:, None], scale=0.25
        )  # (batch, target, 2 × width)
        upper_inputs = self.drop(torch.cat([lower, context], dim=2))
        upper, upper_state = self.upper.run_float32(upper_inputs, state[1])
        features = self.output(self.drop(torch.cat([upper + lower, context], dim=2)))
        return features, (lower_state, upper_state)

    def compute_logits(self, features: Tensor) -> Tensor:
        """Map decoder `features` (..., dim) to logits (..., subwords)."""
        return functional.linear(features, self.table.weight, self.bias)

    def forward(self, vectors: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
        """Return the mean loss. `targets` end with `BOUNDARY_ID`, then `IGNORE_INDEX` padding."""
        # vectors: (batch, source, inputs); lengths: (batch,); targets, shifted: (batch, target)
        shifted = functional.pad(targets[:, :-1].clamp(min=0), (1, 0), value=BOUNDARY_ID)
        features, _ = self.decode(shifted, self.build_memory(vectors, lengths))
        mask = targets != IGNORE_INDEX
        logits = self.compute_logits(features[mask])  # (target tokens, subwords)
        return functional.cross_entropy(logits, targets[mask], label_smoothing=_LABEL_SMOOTHING)


def run_beam_search(translator: Translator, memory: EncoderMemory, beams: int) -> list[list[int]]:
    """Return each sentence's hypothesis with the highest mean log probability, as token ids."""
    count, device = len(memory.states), memory.states.device
    max_lengths = (4 * memory.mask.sum(1) + 10).repeat_interleave(beams)
    memory = EncoderMemory(*(tensor.repeat_interleave(beams, dim=0) for tensor in memory))
    hypotheses = torch.full((count * beams, 1), BOUNDARY_ID, device=device)
    scores = torch.full((count, beams), -torch.inf, device=device)  # cumulative log probabilities
    scores[:, 0] = 0
    beam_offsets = torch.arange(count, device=device)[:, None] * beams
    is_finished, state = torch.zeros_like(max_lengths, dtype=torch.bool), (None, None)
    while not is_finished.all():
        features, state = translator.decode(hypotheses[:, -1:], memory, state)
        log_probs = translator.compute_logits(features[:, 0]).log_softmax(1)
        log_probs[is_finished | (hypotheses.shape[1] > max_lengths), BOUNDARY_ID + 1 :] = -torch.inf
        log_probs[is_finished, BOUNDARY_ID] = 0
        scores, best = (scores.view(-1, 1) + log_probs).view(count, -1).topk(beams)
        parents = (beam_offsets + best // log_probs.shape[1]).flatten()
        next_ids = best.flatten() % log_probs.shape[1]
        hypotheses = torch.cat([hypotheses[parents], next_ids[:, None]], dim=1)
        state = tuple(tuple(tensor[:, parents] for tensor in lstm) for lstm in state)  # type: ignore[assignment]
        is_finished = (next_ids == BOUNDARY_ID) | scores.flatten().isinf()
    mean_scores = scores / ((hypotheses != BOUNDARY_ID).sum(1) + 1).view_as(scores)
    best_rows = hypotheses[beam_offsets[:, 0] + mean_scores.argmax(1)].tolist()
    return [[token_id for token_id in row if token_id != BOUNDARY_ID] for row in best_rows]
