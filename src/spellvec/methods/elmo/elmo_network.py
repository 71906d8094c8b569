"""ELMo's forward and backward language models, which share their input layer and their softmax."""

import dataclasses
from typing import cast

import torch
from torch import Tensor, nn

from spellvec.networks.adaptive_softmax import AdaptiveSoftmax
from spellvec.networks.lstm import Lstm, reverse_sequences

# The softmax's class ids. In the input, a line boundary is the empty string.
BOUNDARY_ID = 0
UNKNOWN_ID = 1
FIRST_WORD_ID = 2
LAYER_COUNT = 2
LstmStates = list[tuple[Tensor, Tensor] | None]
"""Each layer's hidden and cell state, or `None` at the start of a sequence."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ElmoConfig:
    """The architecture of a `BiLanguageModel`. The field names are keys in config.json."""

    classes: int
    inputs: int
    """The dimension of the character encoder's vectors."""
    width: int
    cells: int | None
    """The LSTM cell size, which is projected to `width`. `None` means no projection."""
    dropout: float


class BiLanguageModel(nn.Module):
    """Two independent residual LSTM stacks, one for each direction."""

    def __init__(self, config: ElmoConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.entry = nn.Sequential(nn.LayerNorm(config.inputs), nn.Linear(config.inputs, width))
        self.ahead = nn.ModuleList(Lstm(width, width, config.cells) for _ in range(LAYER_COUNT))
        self.behind = nn.ModuleList(Lstm(width, width, config.cells) for _ in range(LAYER_COUNT))
        self.norm = nn.LayerNorm(width)
        self.softmax = AdaptiveSoftmax(config.classes, width)
        self.drop = nn.Dropout(config.dropout)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """Return all layers' states. Layer 0 is context-free, and equal in both directions."""
        inputs = self.entry(vectors).float()  # (batch, length, inputs) -> (batch, length, width)
        forward = self._run_stack(self.ahead, inputs)
        backward = self._run_stack(self.behind, reverse_sequences(inputs, lengths))
        pairs = zip(forward, backward, strict=True)
        # (LAYER_COUNT + 1, batch, length, 2 × width)
        return torch.stack([torch.cat([f, reverse_sequences(b, lengths)], dim=2) for f, b in pairs])

    def predict_next(self, vectors: Tensor, states: LstmStates) -> Tensor:
        """Advance `states` in place over `vectors` (words, inputs); return (classes,) log probs."""
        top_states = self._run_stack(self.ahead, self.entry(vectors[None]), states)[-1]
        return self.softmax.compute_log_probabilities(self.norm(top_states[0, -1]))

    def _run_stack(
        self, lstms: nn.ModuleList, inputs: Tensor, states: LstmStates | None = None
    ) -> list[Tensor]:
        """Return `inputs` and each layer's output, all (batch, length, width). Update `states`."""
        outputs, states = [inputs], states or [None] * LAYER_COUNT
        for layer, lstm in enumerate(lstms):
            output, states[layer] = lstm.run_float32(self.drop(outputs[-1]), states[layer])  # type: ignore[operator]
            outputs.append(output + outputs[-1] if layer else output)
        return outputs

    def compute_losses(self, top_states: Tensor, class_ids: Tensor) -> Tensor:
        """Return the losses of predicting the next and the previous class: (2, predictions).

        `top_states` is (..., length, 2 × width), and `class_ids` is (..., length).
        """
        forward, backward = top_states.chunk(2, dim=-1)
        states = torch.stack([forward[..., :-1, :], backward[..., 1:, :]]).flatten(0, -2)
        targets = torch.stack([class_ids[..., 1:], class_ids[..., :-1]]).flatten()
        return cast(Tensor, self.softmax(self.drop(self.norm(states)), targets).view(2, -1))
