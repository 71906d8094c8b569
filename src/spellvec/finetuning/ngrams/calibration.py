"""Calibration of SVM scores to logits, fitted on held-out rows (Platt 1999)."""

from typing import Any

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Floats

_PRIOR_FACTOR = 5.0
_PRIOR_WEIGHT = 0.5
"""The strength of the Gaussian prior, which prevents overconfidence on few or easy rows."""
_MIN_FACTOR = 0.01
_MAX_NEWTON_STEPS = 30
_MIN_RELATIVE_WEIGHT = 1e-12


def compute_prior_offsets(class_weights: Floats) -> Floats | None:
    """Return the (classes,) logs of the relative `class_weights`, or None if those are equal.

    Costs hardly move an SVM whose rows are separable, so weights must also shift the log priors.
    """
    relative_weights = class_weights / class_weights.max()
    return None if relative_weights.min() == 1 else np.log(relative_weights + _MIN_RELATIVE_WEIGHT)


def fit_calibration(
    scores: Floats,
    targets: npt.NDArray[np.bool_],
    *,
    multilabel: bool,
    weights: Floats | None = None,
    offsets: Floats | None = None,
) -> tuple[list[float], float]:
    """Fit `logits = Σ factors[m] * scores[m] + shift`, and return the MAP `factors` and `shift`.

    Args:
        scores: (models, rows, labels), the decision values.
        targets: (rows, labels), whether the row has the label.
        weights: (rows,), the rows' weights in training, without which `shift` would undo them.
        offsets: (rows, labels), a term that `shift` multiplies. `shift` is then not negative.
    """
    if weights is None or not len(weights):
        weights = np.ones(len(targets), np.float32)
    else:
        weights = weights / weights.mean()
    model_count = len(scores)
    prior = np.append(np.full(model_count, _PRIOR_FACTOR / model_count), 0)
    terms = np.concatenate([scores, np.ones_like(scores[:1]) if offsets is None else offsets[None]])
    if multilabel:  # each label of each row is a binary decision
        terms = np.stack([terms, np.zeros_like(terms)], axis=-1).reshape(model_count + 1, -1, 2)
        weights = weights.repeat(targets.shape[1])
        targets = np.stack([targets, ~targets], axis=-1).reshape(-1, 2)
    true_terms = (terms[:, targets] * weights).sum(axis=1, dtype=float)

    def compute_loss(factors: Any) -> tuple[float, Any]:
        """Return the negative log posterior of `factors`, and the (rows, labels) probabilities."""
        logits = np.tensordot(factors.astype(np.float32), terms, 1)
        maxima = logits.max(axis=1, keepdims=True)
        exponentials = np.exp(logits - maxima)
        totals = exponentials.sum(axis=1, keepdims=True)
        loss = ((maxima + np.log(totals)) * weights[:, None]).sum(
            dtype=float
        ) - factors @ true_terms
        return loss + _PRIOR_WEIGHT / 2 * np.sum((factors - prior) ** 2), exponentials / totals

    # Newton's method, with the step halved where it overshoots.
    factors, step_size = prior, 1.0
    loss, probabilities = compute_loss(factors)
    for _ in range(_MAX_NEWTON_STEPS):
        means = np.einsum("trl,rl->tr", terms, probabilities)
        centered = terms - means[..., None]
        covariances = np.einsum("trl,url->tur", centered * probabilities, centered)
        hessian = (covariances * weights).sum(2, dtype=float)
        gradient = (means * weights).sum(1, dtype=float) - true_terms
        gradient += _PRIOR_WEIGHT * (factors - prior)
        hessian += _PRIOR_WEIGHT * np.eye(model_count + 1)
        step = step_size * np.linalg.solve(hessian, gradient)
        if np.abs(step).max() < 0.01:
            break
        new_loss, new_probabilities = compute_loss(factors - step)
        if new_loss < loss:
            factors, loss, probabilities = factors - step, new_loss, new_probabilities
            step_size = 1.0
        else:
            step_size /= 2
    if offsets is not None and factors[-1] < 0:
        return fit_calibration(scores, targets, multilabel=multilabel, weights=weights)[0], 0.0
    return factors[:-1].clip(_MIN_FACTOR).tolist(), float(factors[-1])
