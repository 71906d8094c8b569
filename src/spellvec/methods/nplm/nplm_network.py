"""The NPLM network: y = b + Wx + U tanh(d + Hx), where x joins the preceding words' vectors."""

import dataclasses
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from spellvec.core.arrays import Ints
from spellvec.methods.nplm.kneser_ney import BOUNDARY_ID, Probabilities
from spellvec.networks.adaptive_softmax import AdaptiveSoftmax
from spellvec.networks.torch_runtime import get_network_device

_INPUT_GAIN = 4.0
_TOKEN_BATCH_SIZE = 4096


@dataclasses.dataclass(frozen=True, kw_only=True)
class NplmConfig:
    """The architecture of an `NplmNetwork`. The field names are keys in config.json."""

    classes: int
    window: int
    dim: int
    hidden: int
    direct: bool
    """Whether the network has the direct connections W."""
    tied: bool
    """Whether the output layer shares the input embeddings, which the paper's does not."""
    dropout: float


def build_contexts(token_ids: Ints, window: int) -> Ints:
    """Return the preceding ids (tokens, window), nearest first; 0 before the start of a line."""
    contexts = np.stack([np.roll(token_ids, shift) for shift in range(1, window + 1)], axis=1)
    return np.asarray(contexts * np.cumprod(contexts != BOUNDARY_ID, axis=1))


class NplmNetwork(nn.Module):
    """A feed-forward language model over a fixed window of preceding words."""

    def __init__(self, config: NplmConfig) -> None:
        super().__init__()
        self.config = config
        input_dim = config.window * config.dim
        width = config.hidden + input_dim * config.direct
        self.hidden = nn.Linear(input_dim, config.hidden)
        self.narrow = nn.Linear(width, config.dim, bias=False) if config.tied else nn.Identity()
        self.softmax = AdaptiveSoftmax(config.classes, config.dim if config.tied else width)
        self.untied = None if config.tied else nn.Embedding(config.classes, config.dim)
        self.drop = nn.Dropout(config.dropout)
        nn.init.normal_(self.input_embeddings.weight, std=0.05)

    @property
    def input_embeddings(self) -> nn.Embedding:
        return self.untied or self.softmax.table

    def forward(self, contexts: Tensor, targets: Tensor) -> Tensor:
        # contexts: (tokens, window); targets: (tokens,); the result is a scalar
        return self.compute_losses(contexts, targets).mean()

    def compute_losses(self, contexts: Tensor, targets: Tensor) -> Tensor:
        """Return the negative log probability of each of `targets`, (tokens,)."""
        return cast(Tensor, self.softmax(self.compute_features(contexts), targets))

    def compute_features(self, contexts: Tensor) -> Tensor:
        """Map `contexts` (tokens, window) to the softmax's input, (tokens, features)."""
        inputs = self.drop(self.input_embeddings(contexts).flatten(1) * _INPUT_GAIN)
        features = self.drop(self.hidden(inputs).tanh())  # (tokens, hidden)
        if self.config.direct:
            features = torch.cat([features, inputs], dim=1)  # (tokens, hidden + window × dim)
        return cast(Tensor, self.narrow(features))

    @torch.no_grad()
    def compute_probabilities(self, token_ids: Ints) -> Probabilities:
        """Return the probability of each of `token_ids`, given the preceding tokens of its line."""
        contexts, targets = (
            torch.as_tensor(array, device=get_network_device(self)).split(_TOKEN_BATCH_SIZE)
            for array in (build_contexts(token_ids, self.config.window), token_ids)
        )
        losses = torch.cat(list(map(self.compute_losses, contexts, targets, strict=True)))
        return np.exp(-losses.cpu().double().numpy())

    @torch.no_grad()
    def predict_next(self, prefix_ids: Ints) -> Probabilities:
        """Return the distribution over the next class, for a line that starts with `prefix_ids`."""
        context = build_contexts(np.append(prefix_ids, BOUNDARY_ID), self.config.window)[-1:]
        features = self.compute_features(torch.as_tensor(context, device=get_network_device(self)))
        return self.softmax.compute_log_probabilities(features[0]).cpu().double().exp().numpy()
