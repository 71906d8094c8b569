"""Fine-tuning with torch: a head on frozen vectors, or all layers of a transformer."""

import dataclasses
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spellvec.core.arrays import Ints
from spellvec.core.settings.finetune_settings import FinetuneSettings
from spellvec.errors import SpellvecError
from spellvec.finetuning.examples import Example
from spellvec.finetuning.head_predictor import Head, HeadConfig, HeadPredictor
from spellvec.finetuning.predictor import Predictor
from spellvec.finetuning.task import Task, estimate_word_count
from spellvec.models.word_vectors import WordVectors
from spellvec.training.loop import Run, compute_linear_decay
from spellvec.training.network_stage import NetworkStage, configure_torch

_MAX_TAGGED_ROW_WORDS = 512
_SPLIT_ROW_WORDS = 128
_BATCHES_PER_BUCKET = 20
_CALIBRATION_ROW_COUNT = 256


def tune_network(
    base: WordVectors, task: Task, examples: list[Example], settings: FinetuneSettings, run: Run
) -> Predictor:
    """Train the head that `settings.head` names, or all layers of `base`, on `examples`."""
    tune = _tune_transformer if settings.head == "whole" else _tune_head
    with configure_torch(run, settings.seed):
        return tune(base, task, _split_long_rows(task, examples), settings, run)


class TuningStage(NetworkStage):
    """Minibatch training of `network` with AdamW, warmup and linear decay."""

    max_grad_norm = 1.0
    find_unused_parameters = True  # a pretrained network may have some

    def __init__(
        self, network: Any, examples: list[Example], settings: FinetuneSettings, run: Run
    ) -> None:
        assert settings.batch_size and settings.epochs and settings.learning_rate  # noqa: PT018
        parameters = list(network.to(run.device).parameters())
        matrices = [parameter for parameter in parameters if parameter.ndim > 1]
        others = [parameter for parameter in parameters if parameter.ndim <= 1]
        groups = [{"params": matrices, "weight_decay": 0.01}, {"params": others, "weight_decay": 0}]
        optimizer = torch.optim.AdamW(groups, settings.learning_rate, fused=True)
        super().__init__(network, optimizer, run, settings.seed)
        self._examples = examples
        self._batch_size = settings.batch_size
        self._lengths = np.array([estimate_word_count(example.texts) for example in examples])
        self._epoch: tuple[int, list[Ints]] = -1, []
        self.steps_per_epoch = math.ceil(len(examples) / settings.batch_size)
        self.steps = settings.epochs * self.steps_per_epoch

    def get_lr_factor(self, step: int) -> float:
        return compute_linear_decay(step, self.steps, warmup_fraction=0.1)

    def compute_loss(self, step: int) -> tuple[Tensor, int]:
        epoch, batch_index = divmod(step, self.steps_per_epoch)
        if self._epoch[0] != epoch:
            self._epoch = epoch, self._build_batches(np.random.default_rng([self._seed, epoch]))
        batch = self._epoch[1][batch_index]
        batch = batch[self.world.rank % len(batch) :: self.world.size]
        rows, labels = zip(*(self._examples[index] for index in batch), strict=True)
        with self.enable_mixed_precision():
            return self.network.compute_loss(rows, labels), int(self._lengths[batch].sum())  # type: ignore[operator]

    def _build_batches(self, rng: np.random.Generator) -> list[Ints]:
        """Return one epoch's shuffled batches of row indices, bucketed by length to cut padding."""
        size, order = self._batch_size, rng.permutation(len(self._examples))
        buckets = np.arange(len(order)) // (size * _BATCHES_PER_BUCKET)
        order = order[np.lexsort([self._lengths[order], buckets])]
        batches = np.split(order, range(size, len(order), size))
        return [batches[index] for index in rng.permutation(len(batches))]


def _split_long_rows(task: Task, examples: list[Example]) -> list[Example]:
    """Split tagging rows of over 512 words, because a step keeps the activations of all words."""
    if task.kind != "tags":
        return examples
    split = []
    for (words,), tags in examples:
        size = _SPLIT_ROW_WORDS if len(words) > _MAX_TAGGED_ROW_WORDS else len(words)
        split += [
            Example((words[start : start + size],), tags[start : start + size])
            for start in range(0, len(words), size)
        ]
    return split


def fill_network_defaults(
    settings: FinetuneSettings, base: WordVectors, row_count: int
) -> FinetuneSettings:
    """Return `settings` with defaults for `head`, `batch_size`, `epochs` and `learning_rate`."""
    can_tune_all = base._can_tune_all_layers and settings.layer is None
    tunes_all = settings.head == "whole" or (can_tune_all and not settings.head)
    if tunes_all and not can_tune_all:
        raise SpellvecError("`head='whole'` needs a transformer, and takes no `layer`. Drop it.")
    if settings.layer is not None and settings.layer >= base.layers:
        raise SpellvecError(f"`layer` is {settings.layer}; this model has 0 to {base.layers - 1}.")
    batch_size = settings.batch_size or (32 if row_count >= 2000 else 16)
    steps = 200 if tunes_all else 1500
    defaults: dict[str, Any] = {
        "head": "whole" if tunes_all else "lstm",
        "batch_size": batch_size,
        "epochs": min(max(round(steps * batch_size / row_count), 2), 30),
        # Narrow transformers need a higher learning rate.
        "learning_rate": min(5e-5 * 768 / base.dim, 1e-3) if tunes_all else 3e-3,
    }
    values = {name: getattr(settings, name) or default for name, default in defaults.items()}
    return dataclasses.replace(settings, **values)


def _tune_transformer(
    base: WordVectors, task: Task, examples: list[Example], settings: FinetuneSettings, run: Run
) -> Predictor:
    """Fine-tune all layers of a copy of `base`."""
    from spellvec.finetuning.transformer_predictor import TransformerPredictor, TunedNetwork

    tuned = TransformerPredictor.from_encoder(base, task)  # type: ignore[arg-type]
    network = TunedNetwork(tuned, settings.language_weight)
    run.train("finetune", TuningStage(network, examples, settings, run))
    tuned.network.eval()
    return tuned


def _tune_head(
    base: WordVectors, task: Task, examples: list[Example], settings: FinetuneSettings, run: Run
) -> Predictor:
    """Train a head on the frozen `base`, and report the learned mix of layers."""
    layers = list(range(base.layers)) if base._has_layer_mixing else [base.layers - 1]
    layers = layers if settings.layer is None else [settings.layer]
    head = Head(base, task, HeadConfig(layers=layers, recurrent=settings.head == "lstm"))
    head.calibrate([example.texts for example in examples[:_CALIBRATION_ROW_COUNT]])
    run.train("finetune", TuningStage(head, examples, settings, run))
    if len(head.mix) > 1:
        run.report["layer_mix"] = {
            "gamma": round(head.gamma.item(), 3),
            "shares": [round(s, 3) for s in head.mix.softmax(0).tolist()],
        }
    return HeadPredictor(head)
