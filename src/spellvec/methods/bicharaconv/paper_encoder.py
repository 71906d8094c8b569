"""The encoder of Luka, Soulier and Picard, section 3, and its ablations of section 6.1."""

import dataclasses
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.text.alphabet import PADDING_ID

_WORD_LENGTH = 25
_ONE_HOT_SIZE = 256
_CONV_KERNEL_SIZE = 7
_BILINEAR_KERNEL_SIZE = 11


@dataclasses.dataclass(frozen=True, kw_only=True)
class PaperConfig:
    """The architecture of a `PaperEncoder`. The field names are keys in config.json."""

    letters: int
    """The number of character ids."""
    dim: int
    bilinear: bool = True
    channels: int = 512
    slope: float = 0.1
    """The negative slope of the leaky ReLUs."""
    average_pooling: bool = False
    """Whether average pooling replaces the final projection; `channels` must then equal `dim`."""


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Conv1d:
    return nn.Conv1d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False)


def _add_activation(layer: nn.Module, config: PaperConfig) -> nn.Sequential:
    """Return `layer` followed by batch normalization and a leaky ReLU."""
    return nn.Sequential(layer, nn.BatchNorm1d(config.channels), nn.LeakyReLU(config.slope))


class BilinearProduct(nn.Module):
    """Equation 5: BP(x_t) = Σ_k ⟨Λ, [⟨x_{t-k}, u_{i,k}⟩ ⟨x_t, v_i⟩]_i⟩, a Λ for each output."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        self.u = _build_convolution(channels, channels, kernel_size)
        self.v = _build_convolution(channels, channels, 1)
        self.weights = _build_convolution(channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        # (words, channels, length) throughout
        return cast(Tensor, self.weights(self.u(features) * self.v(features)))


class ScaleBlock(nn.Module):
    """One of the paper's scales of analysis: a residual block (OR), then a bilinear block (AND)."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        channels = config.channels
        layers = (_build_convolution(channels, channels, _CONV_KERNEL_SIZE) for _ in range(2))
        self.convolutions = nn.Sequential(*(_add_activation(layer, config) for layer in layers))
        product = (
            BilinearProduct(channels, _BILINEAR_KERNEL_SIZE)
            if config.bilinear
            else _build_convolution(channels, channels, _BILINEAR_KERNEL_SIZE)
        )
        self.product = _add_activation(product, config)

    def forward(self, features: Tensor) -> Tensor:
        features = features.add(self.convolutions(features))  # (words, channels, length)
        return features.add(self.product(features))  # (words, channels, length)


class PaperEncoder(nn.Module):
    """One-hot characters, a convolution, two `ScaleBlock`s, and a projection."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.config = config
        stem = _build_convolution(_ONE_HOT_SIZE, config.channels, _CONV_KERNEL_SIZE)
        self.stem = _add_activation(stem, config)
        self.scales = nn.Sequential(ScaleBlock(config), ScaleBlock(config))
        self.project = (
            nn.Sequential(nn.AdaptiveAvgPool1d(1), nn.Flatten())
            if config.average_pooling
            else nn.Sequential(nn.Flatten(), nn.Linear(_WORD_LENGTH * config.channels, config.dim))
        )

    def forward(self, *groups: Tensor) -> Tensor:
        """Encode `groups` of character ids, each (words, length), to unit vectors."""
        one_hot = torch.cat([self.encode_one_hot(group) for group in groups])  # (words, 256, 25)
        # (words, 256, 25) -> (words, channels, 25) -> (words, dim)
        return functional.normalize(self.project(self.scales(self.stem(one_hot))).float(), dim=1)

    def encode_one_hot(self, character_ids: Tensor) -> Tensor:
        """Repeat or truncate each word to 25 characters: (words, length) -> (words, 256, 25)."""
        # Consecutive repetitions share one boundary marker.
        period = (character_ids != PADDING_ID).sum(1, keepdim=True) - 1
        positions = torch.arange(_WORD_LENGTH, device=character_ids.device) % period
        repeated = character_ids.gather(1, positions)
        # No padding remains, so its id can represent unknown characters.
        repeated = torch.where(repeated < _ONE_HOT_SIZE, repeated, PADDING_ID)
        all_ids = torch.arange(_ONE_HOT_SIZE, device=character_ids.device)
        return (repeated[:, None] == all_ids[:, None]).float()
