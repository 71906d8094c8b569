"""The text network in torch: BiCharaConv's bilinear blocks, over words instead of characters."""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.methods.bicharaconv.compact_encoder import concatenate_neighbors

_EPSILON = 1e-9
_MAX_ATTENTION_LOGIT = 8.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextConfig:
    """The architecture of a `TextModule`. The field names are keys in config.json."""

    dim: int
    scale: float
    """The mean norm of a word vector."""
    width: int = 64
    """Features per token in the bilinear blocks."""
    blocks: int = 2
    hidden: int = 768
    """The width of the MLP after pooling."""


class WordFeatures(nn.Module):
    """Project a word's vector and pooling weight. Context-free, so it runs once per word type."""

    def __init__(self, config: TextConfig) -> None:
        super().__init__()
        self.gain = config.dim**0.5 / config.scale
        self.of_vector = nn.Linear(config.dim, config.width)
        self.of_weight = nn.Parameter(torch.randn(config.width) / 4)

    def forward(self, rows: Tensor, weights: Tensor) -> Tensor:
        # rows: (words, dim); weights: (words,)
        features: Tensor = self.of_vector(rows) * self.gain  # (words, width)
        return features + (weights + 1e-3).log()[:, None] * self.of_weight


class WordBilinearBlock(nn.Module):
    """A residual block that gates each token's state with a convolution of width 3."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(3 * width, width)
        self.value = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, states: Tensor) -> Tensor:
        # (windows, length, width) -> (windows, length, 3 × width) -> (windows, length, width)
        gate = functional.silu(self.gate(concatenate_neighbors(states)))
        update: Tensor = self.out(gate * self.value(states))
        return states + update


class WindowEncoder(nn.Module):
    """Encode windows of tokens as unit vectors. Untrained, it computes the weighted mean."""

    def __init__(self, config: TextConfig) -> None:
        super().__init__()
        self.gain = config.dim**0.5
        self.blocks = nn.ModuleList(WordBilinearBlock(config.width) for _ in range(config.blocks))
        self.score = nn.Parameter(torch.zeros(config.width))
        self.linear = nn.Linear(config.dim, config.dim)
        self.hidden = nn.Linear(config.dim + 2 * config.width, config.hidden)
        self.out = nn.Linear(config.hidden, config.dim, bias=False)
        for parameter in (*self.linear.parameters(), self.out.weight):
            nn.init.zeros_(parameter)

    def forward(self, rows: Tensor, weights: Tensor, features: Tensor, tokens: Tensor) -> Tensor:
        # rows: (words, dim); weights: (words,); features: (words, width)
        # tokens: (windows, length), indices into the other three. The result is (windows, dim).
        return self.project_pooled(*self.pool_windows(rows, weights, features, tokens))

    def pool_windows(
        self,
        rows: Tensor,
        weights: Tensor,
        features: Tensor,
        tokens: Tensor,
        mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Attention-pool the inputs of `forward`. `mask` (windows, length) is false at padding.

        Returns:
            The normalized mean of `rows`, (windows, dim), and the mean and maximum of the token
            states, (windows, 2 × width).
        """
        states = functional.embedding(tokens, features)  # (windows, length, width)
        weights = weights[tokens]  # (windows, length)
        for block in self.blocks:
            states = block(states if mask is None else states * mask[..., None])
        logits = (states @ self.score).clamp(-_MAX_ATTENTION_LOGIT, _MAX_ATTENTION_LOGIT)
        attention, masked = weights * logits.exp(), states
        if mask is not None:
            attention, masked = attention * mask, states.masked_fill(~mask[..., None], -torch.inf)
        attention = (attention / (attention.sum(1, keepdim=True) + _EPSILON))[:, None]
        mean = functional.normalize((attention @ functional.embedding(tokens, rows))[:, 0], dim=1)
        return mean, torch.cat([(attention @ states)[:, 0], masked.amax(1)], dim=1)

    def project_pooled(self, mean: Tensor, summary: Tensor) -> Tensor:
        """Map the results of `pool_windows` to unit vectors (windows, dim) by a residual MLP."""
        hidden = functional.silu(self.hidden(torch.cat([mean * self.gain, summary], dim=1)))
        return functional.normalize(mean + self.linear(mean) + self.out(hidden) / self.gain, dim=1)


class TextModule(nn.Module):
    """All parameters of a text network. A shift is a learned offset to one word's vector."""

    def __init__(self, config: TextConfig, shift_count: int) -> None:
        super().__init__()
        self.config = config
        self.features = WordFeatures(config)
        self.windows = WindowEncoder(config)
        # In units of `config.scale`. The last row, for words without a shift, stays zero.
        self.shifts = nn.Embedding(shift_count + 1, config.dim, padding_idx=shift_count)
        nn.init.zeros_(self.shifts.weight)
