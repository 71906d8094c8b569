"""LSTMs over right-padded sequences.

The backward direction runs on reversed sequences, so padding comes last and affects no output.
torch's packed sequences would give the same result on a slower code path.
"""

import warnings
from typing import cast

import torch
from torch import Tensor, nn

LstmState = tuple[Tensor, Tensor]
"""The hidden state and the cell state."""


class Lstm(nn.LSTM):
    """A batch-first LSTM layer. With `cell_size`, its state is projected to `output_size`."""

    def __init__(self, input_size: int, output_size: int, cell_size: int | None = None) -> None:
        hidden_size, proj_size = (cell_size, output_size) if cell_size else (output_size, 0)
        super().__init__(input_size, hidden_size, batch_first=True, proj_size=proj_size)
        if cell_size:  # torch warns at the first step, and users cannot act on the warning
            warnings.filterwarnings("ignore", "LSTM with projections is not supported with oneDNN")
        with torch.no_grad():
            self.get_parameter("bias_ih_l0").chunk(4)[1].fill_(1)  # the forget gate starts open

    def run_float32(
        self, features: Tensor, state: LstmState | None = None
    ) -> tuple[Tensor, LstmState]:
        """Run on `features` (batch, positions, input_size) from `state`, with autocast disabled.

        A CPU compiles bfloat16 kernels for each input shape. On a GPU, autocast runs an LSTM in
        float16, in which small gradients underflow.
        """
        with torch.autocast(features.device.type, enabled=False):
            return cast(tuple[Tensor, LstmState], self(features.float(), state))


def reverse_sequences(features: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each sequence of `features` (batch, positions, channels) within its length."""
    positions = torch.arange(features.shape[1], device=features.device)
    positions = (lengths[:, None] - 1 - positions) % features.shape[1]
    return features.gather(1, positions[..., None].expand_as(features))


class BiLstm(nn.Module):
    """A bidirectional LSTM layer with `output_size` channels in each direction."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        # The forward and backward directions. The attribute names are saved as state_dict keys.
        self.ahead, self.behind = Lstm(input_size, output_size), Lstm(input_size, output_size)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        """Map `features` (batch, positions, input_size) to (batch, positions, 2 * output_size)."""
        backward_states, _ = self.behind.run_float32(reverse_sequences(features, lengths))
        forward_states, _ = self.ahead.run_float32(features)
        return torch.cat([forward_states, reverse_sequences(backward_states, lengths)], dim=2)
