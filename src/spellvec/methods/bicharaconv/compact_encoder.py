"""The compact encoders: a narrow convolutional and bilinear trunk, then pooling and a wide MLP.

Most of an encoder's capacity goes into memorizing words. Parameters applied once per word do that
at a far lower cost than parameters applied at every character, and embedding lookups cost less
still.
"""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.methods.bicharaconv.patterns import PatternHasher
from spellvec.text.alphabet import PADDING_ID, UNSEEN_ID_OFFSET

_UNSEEN_BUCKET_COUNT = 251
"""Hash buckets for characters outside the alphabet."""
_POSITION_COUNT = 32


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompactConfig:
    """The architecture of a `CompactEncoder`. The field names are keys in config.json."""

    letters: int
    """The number of character ids."""
    dim: int
    bilinear: bool
    vowels: Sequence[int]
    """The character ids of the vowels."""
    sounds: Sequence[int]
    """For each character id, the id of its phonetic class."""
    channels: int
    """Features per character in the trunk."""
    pooled: int
    """Features per word after pooling."""
    pattern_rows: int
    pattern_channels: int
    """The width of the pattern embeddings; 0 disables them."""
    width: int
    """The width of the MLP's residual stream; `hidden` is that of its `blocks` gated layers."""
    hidden: int
    blocks: int
    rescaled: bool = False
    """Whether outputs have a center and a predicted norm, to match an unnormalized teacher."""


def concatenate_neighbors(features: Tensor) -> Tensor:
    """Map (batch, length, channels) to (batch, length, 3 × channels): previous, current, next.

    A `Linear` applied to the result is a convolution of width 3.
    """
    padded = functional.pad(features, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], features, padded[:, 2:]], dim=2)


class BilinearBlock(nn.Module):
    """h + O(silu(U * h) ⊙ V h): equation 5, with a gate. Without V, a plain convolution."""

    def __init__(self, channels: int, bilinear: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.neighbours = nn.Linear(3 * channels, channels)
        self.centre = nn.Linear(channels, channels) if bilinear else None
        self.out = nn.Linear(channels, channels, bias=False)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        # features: (words, length, channels); mask: (words, length, 1), 0 at padding
        normed = self.norm(features) * mask
        gate = functional.silu(self.neighbours(concatenate_neighbors(normed)))
        # (words, length, channels)
        return features.add(self.out(gate if self.centre is None else gate * self.centre(normed)))


class GatedBlock(nn.Module):
    """A residual SwiGLU layer, applied once per word."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.value = nn.Linear(width, hidden, bias=False)
        self.out = nn.Linear(hidden, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, features: Tensor) -> Tensor:
        normed = self.norm(features)  # (words, width)
        # (words, width) -> (words, hidden) -> (words, width)
        return features.add(self.out(functional.silu(self.gate(normed)) * self.value(normed)))


def sum_embeddings(embeddings: Tensor, indices: Tensor, mask: Tensor) -> Tensor:
    """Sum `embeddings[indices]` where `mask` is true: (bags, bag size) -> (bags, channels)."""
    if torch.compiler.is_exporting():
        return (mask[:, None].float() @ functional.embedding(indices, embeddings))[:, 0]
    if indices.is_cpu:
        offsets = (sizes := mask.sum(1)).cumsum(0) - sizes
        return functional.embedding_bag(indices[mask], embeddings, offsets, mode="sum")
    # A CUDA graph needs fixed shapes, so masked entries stay, with weight 0. They are distributed
    # over all rows, because a GPU accumulates the gradients of one row serially.
    filler = torch.arange(indices.numel(), device=indices.device).view_as(indices) % len(embeddings)
    indices, weights = indices.where(mask, filler), mask.float()
    return functional.embedding_bag(indices, embeddings, mode="sum", per_sample_weights=weights)


class CompactEncoder(nn.Module):
    """An MLP over a word's pooled character convolutions and its summed pattern embeddings."""

    centre: Tensor
    stem_starts: Tensor
    counts: Tensor

    def __init__(self, config: CompactConfig) -> None:
        super().__init__()
        self.config = config
        # A convolution of width 3 over one-hot characters is a sum of three embeddings. Two more
        # embeddings encode the position, counted from each end of the word.
        sizes = torch.tensor([config.letters + _UNSEEN_BUCKET_COUNT] * 3 + [_POSITION_COUNT] * 2)
        self.stem = nn.Embedding(int(sizes.sum()), config.channels)
        self.register_buffer("stem_starts", sizes.cumsum(0) - sizes, persistent=False)
        # Holding these sizes in a tensor keeps the traced graph independent of the corpus.
        self.register_buffer("counts", torch.tensor([config.letters, config.pattern_rows]), False)
        self.bilinear = BilinearBlock(config.channels, config.bilinear)
        self.trunk_norm = nn.LayerNorm(config.channels)
        self.expand = nn.Linear(config.channels, config.pooled, bias=False)
        if config.pattern_channels:
            self.patterns = nn.Embedding(config.pattern_rows, config.pattern_channels)
        self.find_patterns = PatternHasher(config.letters, config.vowels, config.sounds)
        self.pool_norm = nn.LayerNorm(config.pooled)
        self.narrow = nn.Linear(config.pooled + config.pattern_channels, config.width)
        blocks = [GatedBlock(config.width, config.hidden) for _ in range(config.blocks)]
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(config.width)
        self.project = nn.Linear(config.width, config.dim)
        if config.rescaled:
            self.log_length = nn.Linear(config.width, 1)
            nn.init.zeros_(self.log_length.weight)
            self.register_buffer("centre", torch.zeros(config.dim))
        nn.init.normal_(self.stem.weight, std=0.4)
        self.stem.weight.data[-2 * _POSITION_COUNT :] *= 0.25
        if config.pattern_channels:
            nn.init.normal_(self.patterns.weight, std=0.1)

    @torch.no_grad()
    def initialize_output_scale(self, targets: Tensor) -> None:
        """Set the output center and norm to the mean and median norm of `targets` (words, dim)."""
        self.centre.copy_(targets.mean(0))
        median_norm = (targets - self.centre).norm(dim=1).median()
        self.log_length.bias.fill_(median_norm.clamp(min=1e-12).log())

    def forward(self, *groups: Tensor) -> Tensor:
        """Encode `groups` of character ids, each (words, length), to (total words, dim)."""
        windows = list(map(self.find_patterns.gather_windows, groups))  # each (words, length, 6)
        # Group shapes change with every batch, and a CPU compiles a bfloat16 kernel for each shape.
        with torch.autocast("cpu", enabled=False) if len(groups) > 1 else contextlib.nullcontext():
            # (words, pooled)
            features = self.pool_norm(torch.cat(list(map(self._pool_characters, windows))))
        if self.config.pattern_channels:  # (words, pooled + pattern_channels)
            features = torch.cat([features, self._embed_patterns(windows)], dim=1)
        features = self.norm(self.blocks(self.narrow(features)))  # (words, width)
        directions = functional.normalize(self.project(features).float(), dim=1)  # (words, dim)
        if not self.config.rescaled:
            return directions
        return cast(Tensor, self.centre + directions * self.log_length(features).float().exp())

    def _pool_characters(self, windows: Tensor) -> Tensor:
        """Run the trunk and L2-pool over positions: (words, length, 6) -> (words, pooled)."""
        ids = windows[..., :3]  # (words, length, 3)
        mask = ids[..., 1:2] > PADDING_ID  # (words, length, 1)
        ids = torch.where(ids < UNSEEN_ID_OFFSET, ids, self.counts[:1] + ids % _UNSEEN_BUCKET_COUNT)
        from_start = mask.cumsum(1)
        positions = torch.cat([from_start, from_start[:, -1:] - from_start], dim=2)
        indices = torch.cat([ids, positions.clamp(max=_POSITION_COUNT - 1)], dim=2)
        features = self.stem(indices + self.stem_starts).sum(2)  # (words, length, channels)
        mask = mask.to(features.dtype)
        features = self.trunk_norm(self.bilinear(features, mask)) * mask
        activations = self.expand(features).relu_()  # (words, length, pooled)
        return torch.sqrt((activations * activations).sum(1) + 1e-6)  # faster than `vector_norm`

    def _embed_patterns(self, groups: list[Tensor]) -> Tensor:
        """Sum each word's pattern embeddings and divide by √count: (words, pattern_channels)."""
        windows = groups[0]
        if len(groups) > 1 and not windows.is_cpu:  # a GPU would look up the added padding too
            return torch.cat([self._embed_patterns([group]) for group in groups])
        if len(groups) > 1:  # a single lookup builds the dense gradient only once
            length = max(group.shape[1] for group in groups)
            windows = torch.cat([functional.pad(g, (0, 0, 0, length - g.shape[1])) for g in groups])
        hashes, mask = self.find_patterns(windows)  # both (words, patterns)
        summed = sum_embeddings(self.patterns.weight, hashes % self.counts[1:], mask)
        return cast(Tensor, summed * mask.float().sum(1, keepdim=True).rsqrt())
