"""A torch network as a training stage: precision, optimizer, graph capture and state."""

import abc
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from spellvec.core.arrays import Arrays
from spellvec.networks.torch_runtime import seed_device, use_torch_threads
from spellvec.training.loop import Run, StepResult
from spellvec.training.optimizers import Optimizer

_OPTIMIZER_KEY = "optimiser"
"""The prefix of the optimizer's tensors in checkpoints."""


@contextlib.contextmanager
def configure_torch(run: Run, seed: int) -> Iterator[None]:
    """Seed torch, enable gradients and set its thread count; restore the caller's state on exit."""
    gpus = [] if run.device == "cpu" else [torch.cuda.current_device()]
    with torch.random.fork_rng(devices=gpus), torch.enable_grad(), use_torch_threads(run.threads):
        torch.default_generator.manual_seed(seed)
        yield


def has_fast_bfloat16(device: str) -> bool:
    """Return whether `device` has native bfloat16 arithmetic; emulation is slow."""
    if device != "cpu":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


class _LossModule(nn.Module):
    """The whole forward pass of a step as one module, for DistributedDataParallel to wrap."""

    def __init__(self, network: nn.Module, forward: Callable[[int], tuple[Tensor, int]]) -> None:
        super().__init__()
        self.network = network
        self.forward = forward


class NetworkStage(abc.ABC):
    """A `Stage` for a torch network. A subclass sets the step counts and defines `compute_loss`."""

    steps: int
    steps_per_epoch: int
    max_grad_norm: float | None = None
    find_unused_parameters = False

    def __init__(self, network: nn.Module, optimizer: Optimizer, run: Run, seed: int) -> None:
        self.network = network.train()
        self.device = run.device
        self.world = run.world
        self._seed = seed
        # Storing `self.compute_loss` here would make a reference cycle, which retains memory.
        self._distributed_loss: nn.Module | None = None
        if run.world.size > 1:
            module = _LossModule(network, self.compute_loss)
            self._distributed_loss = nn.parallel.DistributedDataParallel(
                module, find_unused_parameters=self.find_unused_parameters
            )
        self._optimizer = optimizer
        self._peak_lrs = [group["lr"] for group in optimizer.param_groups]
        self._use_bfloat16 = has_fast_bfloat16(run.device)
        self._graph: Any = None

    @abc.abstractmethod
    def compute_loss(self, step: int) -> tuple[Tensor, int]:
        """Return the mean loss of the batch of `step`, and the number of words in it."""

    def get_lr_factor(self, step: int) -> float:
        """Return the learning rate at `step` as a fraction of the peak."""
        return 1.0

    def to_tensor(self, array: Any) -> Tensor:
        """Return `array` as a tensor on the training device."""
        return torch.as_tensor(array).to(self.device, non_blocking=True)

    def enable_mixed_precision(self) -> torch.autocast:
        """Return a context that autocasts to bfloat16, if the device supports it natively."""
        use_cache = self.device == "cpu"  # graph capture forbids the cache of converted weights
        return torch.autocast(self.device, torch.bfloat16, self._use_bfloat16, use_cache)

    def run_graphed_forward(self, inputs: Tensor) -> Tensor:
        """Run the network on a GPU by replaying a CUDA graph. `inputs` must keep one shape."""
        if self.world.size > 1:  # a capture would trigger DDP's hooks
            return cast(Tensor, self.network(inputs))
        if self._graph is None:
            wrapper = nn.Sequential(self.network)  # the capture replaces the module's `forward`
            self._graph = torch.cuda.make_graphed_callables(wrapper, (inputs.clone(),))
        return cast(Tensor, self._graph(inputs))

    def run_step(self, step: int) -> StepResult:
        """Compute the loss of `step`, backpropagate it, and take one optimizer step."""
        # Reseeding makes dropout independent of where the run was resumed.
        seed = int(np.random.SeedSequence([self._seed, self.world.rank, step]).generate_state(1)[0])
        seed_device(self.device, seed)
        loss, word_count = (self._distributed_loss or self.compute_loss)(step)
        loss.backward()
        if self.max_grad_norm:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.max_grad_norm)
        for group, peak_lr in zip(self._optimizer.param_groups, self._peak_lrs, strict=True):
            group["lr"] = peak_lr * self.get_lr_factor(step)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return StepResult(loss.item(), 1, word_count)

    def get_state(self) -> Arrays:
        """Return the state of the network and the optimizer, as host arrays."""
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for index, values in self._optimizer.state_dict()["state"].items():
            for name, value in values.items():
                tensors[f"{_OPTIMIZER_KEY}/{index}/{name}"] = torch.as_tensor(value)
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def load_state(self, state: Arrays) -> None:
        """Restore the network and the optimizer from a result of `get_state`."""
        self.network.load_state_dict(
            {name: torch.tensor(state[f"network/{name}"]) for name in self.network.state_dict()}
        )
        optimizer_state: dict[int, dict[str, Tensor]] = {}
        for key in (key for key in state if key.startswith(f"{_OPTIMIZER_KEY}/")):
            _, index, name = key.split("/")
            optimizer_state.setdefault(int(index), {})[name] = torch.tensor(state[key])
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": optimizer_state})
