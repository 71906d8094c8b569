"""Reimplement the `Pooling` module of sentence-transformers, and the modules that follow it."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.networks.torch_runtime import create_length_mask

# By the flag names of older releases, in the order in which several modes are concatenated.
MODES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
POOLING_SETTINGS = {
    *MODES,
    *("pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension"),
}
_LAYER_SETTINGS = {
    *("in_features", "out_features", "bias", "activation_function", "use_residual"),
    *("dimension", "dropout", "module_input_name", "module_output_name"),
}
_ACTIVATIONS = {
    f"{cls.__module__}.{cls.__name__}": cls
    for cls in (nn.Identity, nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.ELU)
}


def get_pooling_modes(config: dict[str, Any]) -> list[str]:
    """Return the modes that a `Pooling` module's `config` enables; the default is the mean."""
    modes = config.get("pooling_mode") or [mode for flag, mode in MODES.items() if config.get(flag)]
    return [modes] if isinstance(modes, str) else modes or ["mean"]


def pool_states(states: Tensor, lengths: Tensor, modes: list[str], skip_count: int) -> Tensor:
    """Pool (texts, tokens, dim) to (texts, modes × dim), ignoring the first `skip_count` tokens."""
    mask = create_length_mask(lengths)[..., None]
    mask[:, :skip_count] = False

    def apply_mode(mode: str) -> Tensor:
        if mode == "cls":
            return states[:, skip_count]
        if mode == "lasttoken":
            return states[torch.arange(len(states)), lengths - 1]
        if mode == "max":
            return states.masked_fill(~mask, -torch.inf).amax(1)
        weights = mask.float()
        if mode == "weightedmean":
            weights *= torch.arange(1, mask.shape[1] + 1, device=mask.device)[:, None]
        divisor = weights.sum(1).sqrt() if mode == "mean_sqrt_len_tokens" else weights.sum(1)
        return (states * weights).sum(1) / divisor

    return torch.cat(list(map(apply_mode, modes)), dim=1)


def build_layer(name: str, config: dict[str, Any]) -> nn.Module | None:
    """Build the post-pooling module `name`, or return `None` if it or `config` is unsupported.

    Its parameters have the names that sentence-transformers saves.
    """
    feature_names = config.get("module_input_name"), config.get("module_output_name")
    uses_pooled = all(feature in (None, "sentence_embedding") for feature in feature_names)
    if config.keys() - _LAYER_SETTINGS or not uses_pooled:
        return None
    if name == "Dense":
        activation = config.get("activation_function", "torch.nn.modules.activation.Tanh")
        return Dense(config, _ACTIVATIONS[activation]()) if activation in _ACTIVATIONS else None
    if name == "LayerNorm":
        return nn.Sequential(OrderedDict(norm=nn.LayerNorm(config["dimension"])))
    return {"Normalize": Normalize(), "Dropout": nn.Identity()}.get(name)


class Dense(nn.Module):
    """A linear layer and an activation, with an optional residual connection."""

    def __init__(self, config: dict[str, Any], activation: nn.Module) -> None:
        super().__init__()
        sizes = config["in_features"], config["out_features"]
        self.linear = nn.Linear(*sizes, config.get("bias", True))
        self.activation = activation
        self.residual: nn.Module | None = None
        if config.get("use_residual"):
            self.residual = nn.Identity() if sizes[0] == sizes[1] else nn.Linear(*sizes, bias=False)

    def forward(self, vectors: Tensor) -> Tensor:
        # (..., in_features) -> (..., out_features)
        outputs: Tensor = self.activation(self.linear(vectors))
        return outputs if self.residual is None else outputs.add(self.residual(vectors))


class Normalize(nn.Module):
    """L2 normalization."""

    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors, dim=-1)  # (..., dim)
