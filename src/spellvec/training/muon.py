"""Muon (Jordan et al. 2024): momentum, with the update of each matrix orthogonalized."""

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5


def compute_muon_update(
    gradient: Tensor, state: dict[str, Tensor], refresh_interval: int
) -> tuple[Tensor, Tensor]:
    """Return the update direction for a (rows, columns) `gradient`, and its scalar multiplier.

    `state` starts empty and is updated in place. torch's Muon always iterates in bfloat16, which
    many CPUs emulate slowly. This one iterates on the smaller Gram matrix, and reuses the resulting
    whitening matrix for `refresh_interval` steps.
    """
    if not state:  # the count stays on the host, so that reading it does not synchronize the GPU
        state.update(count=torch.tensor(0), momentum=torch.zeros_like(gradient))
    momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
    update = gradient.lerp(momentum, _MOMENTUM)
    update /= update.norm() + 1e-12
    (rows, columns), step = update.shape, int(state["count"])
    state["count"] += 1
    if step % refresh_interval == 0 or step < 4 * refresh_interval:
        gram = update.T @ update if rows > columns else update @ update.T
        state["whitener"] = compute_whitening_matrix(gram)
    update = update @ state["whitener"].T if rows > columns else state["whitener"] @ update
    # Rescale to the norm of an exactly orthogonal update, however stale the whitening matrix is.
    target_norm = min(rows, columns) ** 0.5 * max(1, rows / columns) ** 0.5
    return update, target_norm / (update.norm() + 1e-12)


def compute_whitening_matrix(gram: Tensor) -> Tensor:
    """Return Q such that Q X is nearly orthogonal, by Newton-Schulz on `gram` = X Xᵀ, ‖X‖ = 1."""
    product = factor = _evaluate_polynomial(gram)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _evaluate_polynomial(gram)
        product = factor @ product
    return product


def _evaluate_polynomial(gram: Tensor) -> Tensor:
    """Return a I + b `gram` + c `gram`², with the Newton-Schulz coefficients (a, b, c)."""
    constant, linear, quadratic = _NEWTON_SCHULZ_COEFFICIENTS
    result = torch.addmm(gram, gram, gram, beta=linear, alpha=quadratic)
    result.diagonal().add_(constant)
    return result
