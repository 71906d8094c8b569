"""A task head trained on top of a model's frozen word vectors."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from spellvec.core.arrays import Floats
from spellvec.finetuning.network_outputs import compute_network_outputs, compute_task_loss
from spellvec.finetuning.predictor import PredictorOnBase
from spellvec.finetuning.task import Task, Texts, estimate_word_count
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.networks.lstm import BiLstm
from spellvec.networks.torch_runtime import (
    create_length_mask,
    get_network_device,
    get_network_weights,
    iter_inference_batches,
    load_network_weights,
    pad_sequences,
)

_LSTM_SIZE = 96
_DROPOUT = 0.25
_MAX_PADDED_WORDS = 1 << 14


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeadConfig:
    layers: list[int]
    """The indices of the base model's layers that are mixed."""
    recurrent: bool


class Head(nn.Module):
    """A scalar mix of standardized layers, an optional BiLSTM, pooling, and an output layer.

    The buffers `mean` and `spread` (the standard deviation) are (layers, dim). Their names are
    saved keys.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, base: WordVectors, task: Task, config: HeadConfig) -> None:
        super().__init__()
        self.base, self.task, self.config = base, task, config
        self.register_buffer("mean", torch.zeros(len(config.layers), base.dim))
        self.register_buffer("spread", torch.ones(len(config.layers), base.dim))
        # ELMo's γ Σ s_j h_j, where s is the softmax of `mix`.
        self.mix = nn.Parameter(torch.zeros(len(config.layers)))
        self.gamma = nn.Parameter(torch.ones(1))
        self.lstm = BiLstm(base.dim, _LSTM_SIZE) if config.recurrent else None
        self.drop = nn.Dropout(_DROPOUT if config.recurrent else 0)
        input_size = (2 * _LSTM_SIZE if config.recurrent else base.dim) * len(task.columns) ** 2
        self.output: nn.Module = nn.Linear(input_size, task.output_count)
        if config.recurrent and len(task.columns) == 2:
            hidden = nn.Linear(input_size, 2 * _LSTM_SIZE)
            self.output = nn.Sequential(
                hidden, nn.ReLU(), nn.Linear(2 * _LSTM_SIZE, task.output_count)
            )

    def calibrate(self, rows: Sequence[Texts]) -> None:
        """Estimate each layer's mean and deviation on `rows`; models differ greatly in scale."""
        words = torch.tensor(np.concatenate(self._embed_layers([row[0] for row in rows])))
        self.mean.copy_(words.mean(0))
        std = words.std(0, correction=0)
        self.spread.copy_(std + 0.1 * std.mean() + 1e-9)

    def compute_loss(self, rows: Sequence[Texts], labels: Sequence[Any]) -> Tensor:
        """Return the mean task loss of a batch of `rows` and their `labels`."""
        lengths = list(map(estimate_word_count, rows))
        if len(rows) * max(lengths) <= _MAX_PADDED_WORDS:
            return compute_task_loss(self.task, self(rows), labels)
        # One very long row would pad all the others to its length.
        losses = [
            compute_task_loss(self.task, self([rows[i] for i in group]), [labels[i] for i in group])
            * len(group)
            for group in iter_inference_batches(lengths, _MAX_PADDED_WORDS)
        ]
        return torch.stack(losses).sum() / len(rows)

    def forward(self, rows: Sequence[Texts]) -> Tensor:
        """Return the (rows, outputs) logits or scores; for tagging, a row per word."""
        encoded = [self._encode_texts(texts) for texts in zip(*rows, strict=True)]
        if self.task.kind == "tags":
            ((states, mask),) = encoded
            has_words = mask.new_tensor([[bool(row[0])] for row in rows])
            return cast(Tensor, self.output(self.drop(states[mask & has_words])))
        if self.lstm:
            pooled = [states.masked_fill(~mask[..., None], -1).amax(1) for states, mask in encoded]
        else:
            pooled = [
                (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
                for states, mask in encoded
            ]
        if len(pooled) == 2:
            pooled += [(pooled[0] - pooled[1]).abs(), pooled[0] * pooled[1]]
        return cast(Tensor, self.output(self.drop(torch.cat(pooled, dim=1))))

    def _encode_texts(self, texts: Sequence[Any]) -> tuple[Tensor, Tensor]:
        """Return the padded (texts, words, dim) hidden states of `texts`, and their length mask."""
        layers, lengths = pad_sequences(self._embed_layers(texts), get_network_device(self))
        layer_weights = self.gamma * self.mix.softmax(0)[:, None]
        states = ((layers - self.mean) / self.spread * layer_weights).sum(2)
        states = self.lstm(self.drop(states), lengths) if self.lstm else states
        return states, create_length_mask(lengths)

    def _embed_layers(self, texts: Sequence[Any]) -> list[Floats]:
        """Return the base model's (words, layers, dim) vectors for each of `texts`."""
        tokenize = self.base.text_tokenizer.tokenize
        sentences = [(tokenize(text) if isinstance(text, str) else text) or [""] for text in texts]
        embedded = self.base.embed_tokens(sentences, "all")
        return [layers[self.config.layers].swapaxes(0, 1) for layers in embedded]


class HeadPredictor(PredictorOnBase):
    """A frozen base model with a trained `Head`."""

    kind = "task-head"

    def __init__(self, head: Head) -> None:
        super().__init__(head.base, head.task)
        self.head = head.eval()

    def _compute_outputs(self, rows: Sequence[Texts]) -> Floats:
        return compute_network_outputs(self.head, self.task, rows, self.threads)

    def to_state(self) -> ModelState:
        config = {"task": self.task.to_dict(), "architecture": dataclasses.asdict(self.head.config)}
        return ModelState(config, get_network_weights(self.head), self.base)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        task = Task.from_dict(files.config["task"])
        head = Head(files.base, task, HeadConfig(**files.config["architecture"]))
        return cls(load_network_weights(head, files.weights, files.device))
