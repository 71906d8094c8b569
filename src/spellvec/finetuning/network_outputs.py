"""The task loss and batched inference that all fine-tuned torch networks share."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.core.arrays import Floats, compute_offsets, concatenate_ranges
from spellvec.finetuning.task import Task, Texts, estimate_word_count
from spellvec.networks.torch_runtime import enter_inference_mode, iter_inference_batches

_WORD_BATCH_SIZE = 1024


def compute_task_loss(task: Task, outputs: Tensor, labels: Sequence[Any]) -> Tensor:
    """Return the mean loss of `outputs`: MSE, binary cross-entropy or cross-entropy, by task.

    `outputs` has a row for each of `labels` or, for tagging, for each word of each of them.
    """
    if task.kind == "scores":
        scores = outputs.new_tensor(labels, dtype=torch.float32)
        return functional.mse_loss(outputs[:, 0].float(), (scores - task.mean) / task.std)
    label_ids = {label: index for index, label in enumerate(task.labels)}
    if task.kind == "multilabel":
        multi_hot = torch.zeros(outputs.shape)
        for row, names in zip(multi_hot, labels, strict=True):
            row[[label_ids[name] for name in names]] = 1
        return functional.binary_cross_entropy_with_logits(
            outputs.float(), multi_hot.to(outputs.device), reduction="sum"
        ) / len(labels)
    names = itertools.chain(*labels) if task.kind == "tags" else labels
    targets = torch.tensor([label_ids[name] for name in names], device=outputs.device)
    return functional.cross_entropy(outputs, targets)


def compute_network_outputs(
    network: nn.Module, task: Task, rows: Sequence[Texts], threads: int | None
) -> Floats:
    """Run `network` on `rows` in batches, and return (rows or words, outputs) in input order."""
    counts = np.array([len(row[0]) if task.kind == "tags" else 1 for row in rows], np.intp)
    offsets = compute_offsets(counts)
    outputs = np.empty((offsets[-1], task.output_count), np.float32)
    with enter_inference_mode(threads):
        for batch in iter_inference_batches(list(map(estimate_word_count, rows)), _WORD_BATCH_SIZE):
            logits = network([rows[index] for index in batch]).float().cpu().numpy()
            outputs[concatenate_ranges(offsets[batch], counts[batch])] = logits
    return outputs
