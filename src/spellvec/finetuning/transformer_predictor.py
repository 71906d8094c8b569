"""A transformer with all layers fine-tuned, under a new linear output layer."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from spellvec.contextual.contextual_vectors import iter_overlapping_windows
from spellvec.core.arrays import Floats
from spellvec.finetuning.network_outputs import compute_network_outputs, compute_task_loss
from spellvec.finetuning.predictor import Predictor
from spellvec.finetuning.task import Task, Texts
from spellvec.methods.transformer.pretrained_io import (
    build_checkpoint_state,
    open_checkpoint,
    silence_transformers,
)
from spellvec.methods.transformer.transformer_encoder import TransformerEncoder
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary
from spellvec.networks.torch_runtime import (
    IGNORE_INDEX,
    create_length_mask,
    get_network_device,
    pad_sequences,
)
from spellvec.text.subword_tokenizer import replace_surrogates

_TOKEN_BATCH_SIZE = 4096


class TransformerPredictor(Predictor, TransformerEncoder):
    """A transformer with a sequence or token classification head, as `transformers` saves it."""

    kind = "task-transformer"

    def __init__(self, network: Any, tokenizer: Any, task: Task) -> None:
        super().__init__(network, tokenizer, None)
        self.task = task

    @classmethod
    def from_encoder(cls, base: TransformerEncoder, task: Task) -> Self:
        """Create an untrained head for `task` on a copy of the weights of `base`."""
        config = copy.deepcopy(base.network.config)
        config.id2label = dict(enumerate(task.labels or ["score"]))
        config.label2id = {label: label_id for label_id, label in config.id2label.items()}
        config.problem_type = "multi_label_classification" if task.kind == "multilabel" else None
        if config.pad_token_id is None:
            config.pad_token_id = base.subword_tokenizer.eos_token_id
        model_class: Any = (
            transformers.AutoModelForTokenClassification
            if task.kind == "tags"
            else transformers.AutoModelForSequenceClassification
        )
        with silence_transformers():
            network = model_class.from_config(config)
        # Not strict, because only some architectures' heads have a pooler.
        network.base_model.load_state_dict(base.network.base_model.state_dict(), strict=False)
        return cls(network, base.subword_tokenizer, task)

    def _compute_outputs(self, rows: Sequence[Texts]) -> Floats:
        return compute_network_outputs(TunedNetwork(self, 0).eval(), self.task, rows, self.threads)

    def to_state(self) -> ModelState:
        config = {"task": self.task.to_dict()}
        return build_checkpoint_state(self.network, self.subword_tokenizer, config)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        network, tokenizer, _ = open_checkpoint(files.directory, files.device)
        return cls(network, tokenizer, Task.from_dict(files.config["task"]))


class TunedNetwork(nn.Module):
    """The network of `model` as a module that takes text rows.

    `language_weight` scales GPT's auxiliary language modeling loss, which needs a causal model with
    tied embeddings.
    """

    def __init__(self, model: TransformerPredictor, language_weight: float) -> None:
        super().__init__()
        self.network = model.network
        self._model = model
        tied = model.causal and model.network.config.tie_word_embeddings
        self._language_weight = language_weight if tied else 0

    def forward(self, rows: Sequence[Texts]) -> Tensor:
        """Return the (rows, outputs) logits or scores; for tagging, a row per word."""
        if self._model.task.kind != "tags":
            return self._forward_rows(rows)[0]
        # A long row has too many windows for one batch.
        sequences, word_positions = self._split_into_windows([row[0] for row in rows])
        batch_size = max(_TOKEN_BATCH_SIZE // max(map(len, sequences)), 1)
        scores = [
            window
            for start in range(0, len(sequences), batch_size)
            for window in self._forward_sequences(sequences[start : start + batch_size])[0]
        ]
        logits = nn.utils.rnn.pad_sequence(scores, batch_first=True)
        return _gather_word_logits(logits, word_positions)

    def compute_loss(self, rows: Sequence[Texts], labels: Sequence[Any]) -> Tensor:
        """Return the mean task loss of a batch, plus the weighted language modeling loss."""
        outputs, states, tokens = self._forward_rows(rows)
        loss = compute_task_loss(self._model.task, outputs, labels)
        has_next_token = tokens[:, 1:] != IGNORE_INDEX
        if self._language_weight and has_next_token.any():
            scores = states[:, :-1][has_next_token] @ self.network.get_input_embeddings().weight.T
            language_loss = functional.cross_entropy(scores, tokens[:, 1:][has_next_token])
            loss = loss + self._language_weight * language_loss
        return loss

    def _forward_rows(self, rows: Sequence[Texts]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the task outputs of `rows`, the last hidden states, and the padded token ids."""
        if self._model.task.kind != "tags":
            sequences, segments = map(list, zip(*map(self._encode_row, rows), strict=True))
            return self._forward_sequences(sequences, segments)
        sequences, word_positions = self._split_into_windows([row[0] for row in rows])
        scores, states, tokens = self._forward_sequences(sequences)
        return _gather_word_logits(scores, word_positions), states, tokens

    def _forward_sequences(
        self, sequences: list[list[int]], segments: list[list[int]] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, last hidden states and token ids, which are padded by IGNORE_INDEX."""
        model, device = self._model, get_network_device(self.network)
        options: dict[str, Any] = {"use_cache": False} if model.causal else {}
        if segments and model.has_segments:
            options["token_type_ids"] = pad_sequences(segments, device)[0]
        tokens, lengths = pad_sequences(sequences, device, self.network.config.pad_token_id)
        mask = create_length_mask(lengths)
        outputs = self.network(tokens, attention_mask=mask, output_hidden_states=True, **options)
        return outputs.logits, outputs.hidden_states[-1], tokens.masked_fill(~mask, IGNORE_INDEX)

    def _encode_row(self, texts: Texts) -> tuple[list[int], list[int]]:
        """Return the token ids and segment ids of a text or pair. The longer is truncated first."""
        model, backend = self._model, self._model.backend_tokenizer
        parts = [backend.encode(replace_surrogates(t), add_special_tokens=False) for t in texts]
        special_count = max(backend.num_special_tokens_to_add(len(parts) == 2), len(parts) - 1)
        max_length = model.window + sum(model.special_tokens) - special_count
        if sum(map(len, parts)) > max_length:
            warnings.warn(
                f"Rows of over {max_length} subwords are cut to this model's limit.", stacklevel=1
            )
            for index, part in enumerate(sorted(parts, key=len)):
                # `truncate` keeps the overflow, and `post_process` pairs each overflow piece of
                # one text with each of the other. A second truncation leaves only one piece.
                part_length = max_length // (len(parts) - index)
                part.truncate(part_length + 1)
                part.truncate(part_length)
                max_length -= len(part)
        encoding = backend.post_process(parts[0], parts[1] if len(parts) == 2 else None)
        tokens = encoding.ids
        if len(parts) == 2 and not any(model.special_tokens):  # GPT has no separator between texts
            tokens = [*parts[0].ids, model.subword_tokenizer.eos_token_id, *parts[1].ids]
        return tokens or [self.network.config.pad_token_id], encoding.type_ids

    def _split_into_windows(
        self, sentences: list[list[str]]
    ) -> tuple[list[list[int]], list[tuple[int, int]]]:
        """Return the token id windows of `sentences`, and each word's (window, position) to tag."""
        model = self._model
        sequences: list[list[int]] = []
        word_positions = []
        for words in model.split_words(sentences):
            tokens = [token for word_tokens in words for token in word_tokens]
            # A causal model has seen the whole word only at its last sub-word.
            is_scored = [
                position == (len(word_tokens) - 1 if model.causal else 0)
                for word_tokens in words
                for position in range(len(word_tokens))
            ]
            for window in iter_overlapping_windows(len(tokens), model.window, causal=model.causal):
                shift = len(model.prefix_ids) - window.start
                word_positions += [
                    (len(sequences), position + shift)
                    for position in range(window.output_start, window.output_stop)
                    if is_scored[position]
                ]
                window_tokens = tokens[window.start : window.stop]
                sequences.append([*model.prefix_ids, *window_tokens, *model.suffix_ids] or [0])
        return sequences, word_positions


def _gather_word_logits(logits: Tensor, word_positions: list[tuple[int, int]]) -> Tensor:
    """Index the (windows, positions, tags) `logits` by `word_positions`, giving (words, tags)."""
    indices = torch.tensor(word_positions, dtype=torch.long, device=logits.device)
    return logits[indices.view(-1, 2).unbind(1)]
