"""Helpers for torch networks: weights as NumPy arrays, devices, threads, inference and padding."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from spellvec.core.arrays import Arrays, Ints, iter_length_batches
from spellvec.networks.devices import is_forked_after_openmp, resolve_device

IGNORE_INDEX = -100
"""The target value that torch's losses ignore."""
_MAX_PADDING_FRACTION = 0.075
_KEY_PREFIX = "network."


def get_network_weights(network: nn.Module) -> Arrays:
    """Return the state dict of `network` as NumPy arrays, under the keys of a saved model."""
    return {_KEY_PREFIX + key: tensor.cpu().numpy() for key, tensor in network.state_dict().items()}


def load_network_weights[Module: nn.Module](
    network: Module, weights: Arrays, device: str = "auto"
) -> Module:
    """Load `weights` from `get_network_weights`; return `network` on `device`, in eval mode."""
    state_dict = {key: torch.tensor(weights[_KEY_PREFIX + key]) for key in network.state_dict()}
    network.load_state_dict(state_dict)
    return network.to(resolve_device(device)).eval()


def seed_device(device: str, seed: int) -> None:
    """Seed the random generator of `device` only, whereas `torch.manual_seed` seeds all devices."""
    (torch.default_generator.manual_seed if device == "cpu" else torch.cuda.manual_seed)(seed)


def get_network_device(network: nn.Module) -> torch.device:
    """Return the device of the parameters of `network`."""
    return next(network.parameters()).device


@contextlib.contextmanager
def use_torch_threads(threads: int | None) -> Iterator[None]:
    """Set torch's thread count to `threads` in the block; None keeps it. A fork uses 1 thread."""
    with contextlib.ExitStack() as stack:
        if threads := 1 if is_forked_after_openmp() else threads:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield


@contextlib.contextmanager
def enter_inference_mode(threads: int | None) -> Iterator[None]:
    """Run the block on `threads` threads, with gradients and autocast disabled."""
    with (
        use_torch_threads(threads),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


def iter_inference_batches(lengths: Sequence[int], positions: int) -> Iterator[Ints]:
    """Yield batches of indices into `lengths`, each up to `positions` with little padding."""
    return iter_length_batches(lengths, positions, _MAX_PADDING_FRACTION * positions)


def pad_sequences(
    rows: Sequence[Any], device: torch.device | str, value: float = 0
) -> tuple[Tensor, Tensor]:
    """Right-pad `rows` with `value`; return (batch, positions, ...) and lengths, on `device`."""
    tensors = [torch.as_tensor(row) for row in rows]
    lengths = torch.tensor([len(tensor) for tensor in tensors], device=device)
    return nn.utils.rnn.pad_sequence(tensors, True, value).to(device), lengths


def create_length_mask(lengths: Tensor) -> Tensor:
    """Return a mask of shape (batch, max(lengths)) that is True for tokens, False for padding."""
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
