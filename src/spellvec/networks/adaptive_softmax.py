"""Adaptive softmax: an exact two-level softmax over a large vocabulary (Grave et al. 2017)."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.core.arrays import Ints

_HEAD_SIZE = 1000


class AdaptiveSoftmax(nn.Module):
    """An output layer over `classes` that are sorted by descending frequency.

    The head predicts a frequent class or a tail cluster, and a second softmax predicts the class
    within that cluster. Each cluster is twice the size of the previous one. Unlike torch's
    `AdaptiveLogSoftmaxWithLoss`, every class has a row of the full `width`, so that the weights
    can be tied to an input embedding.
    """

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        starts = (_HEAD_SIZE * (2**n - 1) for n in itertools.count())
        self._cutoffs = [*itertools.takewhile(classes.__gt__, starts), classes]
        self._sizes = [stop - start for start, stop in itertools.pairwise(self._cutoffs)]
        # One row for each class, followed by one for each tail cluster.
        self.table = nn.Embedding(classes + len(self._sizes) - 1, width)
        self.bias = nn.Parameter(torch.zeros(len(self.table.weight)))
        nn.init.normal_(self.table.weight, std=0.05)

    @torch.no_grad()
    def initialize_bias(self, counts: Ints) -> None:
        """Set the bias to the unigram log probabilities of the class `counts`, add-one smoothed."""
        smoothed = torch.tensor(counts) + 1.0
        cluster_counts = [tail.sum(0, keepdim=True) for tail in smoothed.split(self._sizes)[1:]]
        self.bias.copy_(torch.cat([smoothed, *cluster_counts]).div(smoothed.sum()).log())

    def compute_log_probabilities(self, features: Tensor) -> Tensor:
        """Map `features` of shape (..., width) to log probabilities of shape (..., classes)."""
        logits = functional.linear(features, self.table.weight, self.bias)
        head, *tails, clusters = logits.split([*self._sizes, len(self._sizes) - 1], dim=-1)
        first_level = torch.cat([head, clusters], dim=-1).log_softmax(-1)
        head, *priors = first_level.split([self._sizes[0], *[1] * len(tails)], dim=-1)
        tails = [tail.log_softmax(-1) + prior for tail, prior in zip(tails, priors, strict=True)]
        return torch.cat([head, *tails], dim=-1)

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        """Return the negative log probability of each of `targets`, given `features` (n, width)."""
        sizes = [*self._sizes, len(self._sizes) - 1]
        weights, biases = self.table.weight.split(sizes), self.bias.split(sizes)
        cluster_ids = torch.bucketize(targets, targets.new_tensor(self._cutoffs[1:]), right=True)
        logits = functional.linear(
            features, torch.cat([weights[0], weights[-1]]), torch.cat([biases[0], biases[-1]])
        )
        head_targets = torch.where(cluster_ids == 0, targets, sizes[0] + cluster_ids - 1)
        losses = functional.cross_entropy(logits, head_targets, reduction="none")
        for tail in range(1, len(self._sizes)):
            (rows,) = torch.nonzero(cluster_ids == tail, as_tuple=True)
            logits = functional.linear(features.index_select(0, rows), weights[tail], biases[tail])
            tail_targets = targets[rows] - self._cutoffs[tail]
            tail_losses = functional.cross_entropy(logits, tail_targets, reduction="none")
            losses = losses.index_add(0, rows, tail_losses)
        return losses
