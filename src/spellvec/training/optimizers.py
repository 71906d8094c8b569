"""The optimizer of most networks: Muon for the hidden matrices, and AdamW for the rest."""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from spellvec.training.muon import compute_muon_update

CPU_REFRESH_INTERVAL = 8
"""The number of steps for which Muon reuses a whitening matrix on a CPU."""
_DEFAULT_ADAM_LR_FACTOR = 0.2
_ADAM_OPTIONS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-10, "amsgrad": False}


class Optimizer(Protocol):
    """The subset of `torch.optim.Optimizer` that training uses."""

    param_groups: list[dict[str, Any]]

    def step(self) -> Any: ...

    def zero_grad(self) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: dict[str, Any]) -> None: ...


class MuonAdam:
    """An `Optimizer` that uses AdamW for embeddings, norms and biases, and Muon for the rest.

    It does not subclass `torch.optim.Optimizer`, whose constructor imports torch's compiler, which
    takes two seconds and 200 MB.

    Args:
        network: the network to optimize, which is moved to `device`.
        learning_rate: Muon's learning rate.
        device: the device to train on.
        adam_rates: maps a suffix of parameter names to a multiple of `learning_rate`; those
            parameters use AdamW at that rate.
        weight_decay: applied to parameters of two or more dimensions.
        refresh_interval: the number of steps for which Muon reuses a whitening matrix on a CPU.
    """

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float,
        device: str,
        adam_rates: Mapping[str, float],
        weight_decay: float = 0.0,
        refresh_interval: int = CPU_REFRESH_INTERVAL,
    ) -> None:
        self._refresh_interval = refresh_interval if device == "cpu" else 1
        self.param_groups: list[dict[str, Any]] = []
        self._states: dict[int, dict[str, Tensor]] = {}
        embedding_ids = {id(m.weight) for m in network.modules() if isinstance(m, nn.Embedding)}
        for name, weight in network.to(device).named_parameters():
            factor = next((f for suffix, f in adam_rates.items() if name.endswith(suffix)), None)
            is_vector = math.prod(weight.shape) == max(weight.shape, default=1)
            is_adam = bool(factor or is_vector or id(weight) in embedding_ids)
            lr = learning_rate * (factor or _DEFAULT_ADAM_LR_FACTOR) if is_adam else learning_rate
            decay = weight_decay * (weight.ndim > 1)
            self.param_groups.append({"weight": weight, "lr": lr, "decay": decay, "adam": is_adam})

    @torch.no_grad()
    def step(self) -> None:
        """Update each parameter that has a gradient."""
        for index, group in enumerate(self.param_groups):
            weight, lr, decay = group["weight"], group["lr"], group["decay"]
            if weight.grad is None:
                continue
            state = self._states.setdefault(index, {})
            if group["adam"]:
                _apply_adamw(weight, weight.grad, state, lr, decay)
            else:
                gradient = weight.grad.flatten(1)
                update, scale = compute_muon_update(gradient, state, self._refresh_interval)
                weight.mul_(1 - lr * decay).addcmul_(update.view_as(weight), scale, value=-lr)

    def zero_grad(self) -> None:
        for group in self.param_groups:
            group["weight"].grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"state": self._states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for index, state in state_dict["state"].items():
            device = self.param_groups[index]["weight"].device
            self._states[index] = {k: v if k == "count" else v.to(device) for k, v in state.items()}


def _apply_adamw(
    weight: Tensor, gradient: Tensor, state: dict[str, Tensor], lr: float, decay: float
) -> None:
    """Take one fused AdamW step on `weight`. `state` starts empty and is updated in place."""
    if not state:
        state.update({name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")})
        state["step"] = torch.zeros((), device=weight.device)
    tensors = [weight], [gradient], [state["exp_avg"]], [state["exp_avg_sq"]]
    options: dict[str, Any] = _ADAM_OPTIONS | {"lr": lr, "weight_decay": decay}
    adamw(*tensors, [], [state["step"]], fused=True, maximize=False, **options)
