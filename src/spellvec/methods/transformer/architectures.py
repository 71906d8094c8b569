"""The transformer dimensions for each `size`, and the initialization of position embeddings."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from spellvec.core.settings.language_model_settings import NetworkSettings
from spellvec.errors import SpellvecError


class TransformerShape(NamedTuple):
    """The dimensions of a transformer, apart from its width."""

    layer_count: int
    head_count: int
    max_positions: int


def get_transformer_shape(settings: NetworkSettings, small_layer_count: int) -> TransformerShape:
    """Return the shape for `settings.size`. The "small" size has `small_layer_count` layers."""
    if settings.dim % 4:
        raise SpellvecError(f"`dim` is {settings.dim}; the attention heads need a multiple of 4.")
    if settings.size == "small":
        return TransformerShape(small_layer_count, 4, 128)
    return TransformerShape(12, math.gcd(settings.dim, 12), 512)


@torch.no_grad()
def initialize_sinusoidal(embeddings: Tensor) -> None:
    """Fill the position `embeddings` (positions, dim) with sinusoids, in place.

    From a random initialization, a model takes thousands of steps to learn which are adjacent.
    """
    count, dim = embeddings.shape
    angles = torch.arange(count)[:, None] * 1.5 * 200 ** -torch.linspace(0, 1, dim // 2)
    embeddings.copy_(0.04 * torch.cat([angles.sin(), angles.cos()], dim=1))
