"""The triplet and orthogonalization losses of Luka, Soulier and Picard (equations 6 and 7).

In a triplet (q, p, n), the positive p is another word of the query q's sentence, and the negative n
is any word of another sentence in the same group. It is active if ‖q − p‖² + margin > ‖q − n‖².
`vectors` is (groups, sentences, words, dim). `mask` lacks the last axis, and is false at padding.
"""

import torch
from torch import Tensor


def _compute_distances(vectors: Tensor) -> Tensor:
    """Return ‖q − w‖² − ‖q‖² for all pairs in a group; ‖q‖² cancels out in a triplet.

    The result is (groups, sentences, words, sentences × words).
    """
    flat = vectors.flatten(1, 2)
    products = flat @ flat.mT
    squared_norms = products.diagonal(dim1=1, dim2=2)[:, None]
    return torch.unflatten(squared_norms.sub(products, alpha=2), 1, vectors.shape[1:3])


def _select_within_sentence(distances: Tensor) -> Tensor:
    """Keep the `distances` between words of one sentence: (groups, sentences, words, words)."""
    by_sentence = torch.unflatten(distances, 3, distances.shape[1:3])
    return by_sentence.diagonal(dim1=1, dim2=3).permute(0, 3, 1, 2)


@torch.no_grad()
def _count_per_pair(distances: Tensor, mask: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Count the active triplets of each (query, positive) pair and each (query, negative) pair.

    Given these counts, the loss is linear in `distances`, so triplets are never materialized.
    """
    _, sentence_count, word_count = mask.shape
    other_word = ~torch.eye(word_count, dtype=torch.bool, device=mask.device)
    other_sentence = ~torch.eye(sentence_count, dtype=torch.bool, device=mask.device)
    is_positive = mask[..., None] & mask[:, :, None] & other_word
    is_negative = (other_sentence[:, :, None] & mask[:, None]).flatten(2)[:, :, None]
    thresholds = (_select_within_sentence(distances) + margin).where(is_positive, -torch.inf)
    distances = distances.where(is_negative, torch.inf)
    as_positive, as_negative, active = [], torch.zeros_like(distances), torch.empty_like(distances)
    for threshold in thresholds.split(1, dim=3):
        as_negative += torch.lt(distances, threshold, out=active)
        as_positive.append(active.sum(3))
    return torch.stack(as_positive, dim=3), as_negative


def count_active_triplets(vectors: Tensor, mask: Tensor, margin: float) -> int:
    """Count the triplets with ‖q − p‖² + `margin` > ‖q − n‖²."""
    return int(_count_per_pair(_compute_distances(vectors), mask, margin)[0].sum(dtype=torch.long))


def compute_triplet_loss(vectors: Tensor, mask: Tensor, margin: float) -> Tensor:
    """Compute equation 6: the mean of ‖q − p‖² + `margin` − ‖q − n‖² over the active triplets."""
    distances = _compute_distances(vectors)
    as_positive, as_negative = _count_per_pair(distances, mask, margin)
    positive_sum = ((_select_within_sentence(distances) + margin) * as_positive).sum()
    return (positive_sum - (distances * as_negative).sum()) / as_positive.sum().clamp(min=1)


def compute_orthogonalization_loss(vectors: Tensor, counts: Tensor) -> Tensor:
    """Compute equation 7: the squared Frobenius norm of the batch's covariance minus the identity.

    Here `vectors` is (distinct words, dim), and `counts` holds each word's count in the batch.
    """
    weights = (counts / counts.sum())[:, None]
    centered = vectors - (weights * vectors).sum(0)
    covariance = (weights * centered).T @ centered
    return (covariance - torch.eye(len(covariance), device=vectors.device)).square().sum()
