"""Compute a transformer's token losses and language-modeling metrics on lines of text."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spellvec.contextual.contextual_vectors import iter_overlapping_windows
from spellvec.contextual.language_model import compute_perplexity
from spellvec.contextual.subword_encoding import encode_subwords
from spellvec.core.arrays import Ints, iter_slices
from spellvec.errors import SpellvecError
from spellvec.methods.transformer.masking import MASK_FRACTION, SentenceStream
from spellvec.methods.transformer.transformer_encoder import TransformerEncoder
from spellvec.networks import torch_runtime
from spellvec.networks.torch_runtime import create_length_mask, get_network_device, pad_sequences

MASKING_PASS_COUNT = round(1 / MASK_FRACTION)
"""A masked model scores a line in this many passes, each of which masks every seventh token."""
_CAUSAL_LINE_BATCH_SIZE = 64
_MASKED_LINE_BATCH_SIZE = 1024
_TOKEN_BATCH_SIZE = 1024
_MAX_SEGMENT_LENGTH = 62


def compute_causal_metrics(model: TransformerEncoder, lines: list[str]) -> dict[str, float]:
    """Return the perplexity per word, which is comparable across tokenizers, and per token."""
    loss, word_count, token_count = map(sum, zip(*iter_causal_losses(model, lines), strict=True))
    counts = {"perplexity": word_count, "token_perplexity": token_count}
    return {name: compute_perplexity(loss, count) for name, count in counts.items()}


def iter_causal_losses(
    model: TransformerEncoder, lines: list[str]
) -> Iterator[tuple[float, int, int]]:
    """Yield each line's total loss, whitespace-separated word count and token count.

    Both counts include the end of the line.
    """
    head, eos_id = model.network.get_output_embeddings(), model.subword_tokenizer.eos_token_id
    device = get_network_device(model.network)
    for batch in iter_slices(len(lines), _CAUSAL_LINE_BATCH_SIZE):
        sentences = [line.split() for line in lines[batch]]
        encoded = encode_subwords(model.backend_tokenizer, list(map(" ".join, sentences)))
        inputs = [[eos_id, *ids] for ids in encoded]
        outputs = model.compute_hidden_states(inputs, [model.layers - 1])
        states = torch.tensor(np.concatenate([layers[0] for layers in outputs]), device=device)
        targets = torch.tensor([i for ids in encoded for i in (*ids, eos_id)], device=device)
        losses = [
            functional.cross_entropy(head(states[rows]), targets[rows], reduction="none")
            for rows in iter_slices(len(targets), _TOKEN_BATCH_SIZE)
        ]
        by_line = torch.cat(losses).cpu().split([len(ids) + 1 for ids in encoded])
        for words, line_losses in zip(sentences, by_line, strict=True):
            yield float(line_losses.sum()), len(words) + 1, len(line_losses)


def compute_masked_metrics(model: TransformerEncoder, lines: list[str]) -> dict[str, float]:
    """Return the pseudo-perplexity, the masked-token accuracy and its majority-class baseline.

    A model with a next-sentence head also gets that head's accuracy.
    """
    loss = correct_count = 0.0
    token_counts: Counter[int] = Counter()
    for line_loss, line_correct_count, token_ids in iter_masked_losses(model, lines):
        loss, correct_count = loss + line_loss, correct_count + line_correct_count
        token_counts.update(token_ids)
    if not (total := token_counts.total()):
        raise SpellvecError("There is no text to score. Give at least one line with words.")
    metrics = {
        "perplexity": compute_perplexity(loss, total),
        "masked_accuracy": correct_count / total,
        "commonest_token_share": max(token_counts.values()) / total,
    }
    if model.objective == "masked+next":
        metrics["next_sentence_accuracy"] = _compute_next_sentence_accuracy(model, lines)
    return metrics


def iter_masked_losses(
    model: TransformerEncoder, lines: list[str]
) -> Iterator[tuple[float, int, list[int]]]:
    """Yield each line's total loss, its count of correctly predicted tokens, and its token ids.

    Each token is masked and predicted exactly once, from its own line, so this is deterministic.
    """
    device = get_network_device(model.network)
    for line_batch in iter_slices(len(lines), _MASKED_LINE_BATCH_SIZE):
        encoded = encode_subwords(model.backend_tokenizer, lines[line_batch])
        passes = [(*p, i) for i, ids in enumerate(encoded) for p in _iter_passes(model, ids)]
        losses, correct_counts = np.zeros(len(encoded)), np.zeros(len(encoded), int)
        pass_lengths = [len(window) for window, _, _ in passes]
        for batch in torch_runtime.iter_inference_batches(pass_lengths, _TOKEN_BATCH_SIZE):
            windows, masks, line_ids = zip(*(passes[index] for index in batch), strict=True)
            token_ids, lengths = pad_sequences(windows, device)
            is_masked, _ = pad_sequences(masks, device)
            inputs = token_ids.masked_fill(is_masked, model.subword_tokenizer.mask_token_id)
            logits = compute_masked_logits(model, inputs, create_length_mask(lengths), is_masked)
            labels = token_ids[is_masked]
            token_lines = np.repeat(line_ids, is_masked.sum(1).tolist())
            token_losses = functional.cross_entropy(logits, labels, reduction="none")
            np.add.at(losses, token_lines, token_losses.cpu().numpy())
            np.add.at(correct_counts, token_lines, (logits.argmax(1) == labels).cpu().numpy())
        yield from zip(losses.tolist(), correct_counts.tolist(), encoded, strict=True)


def _iter_passes(model: TransformerEncoder, ids: list[int]) -> Iterator[tuple[Ints, Any]]:
    """Yield (a window of `ids` with special tokens, its boolean mask), masking each id once."""
    for window in iter_overlapping_windows(len(ids), model.window, causal=False):
        inputs = np.array([*model.prefix_ids, *ids[window.start : window.stop], *model.suffix_ids])
        offset = len(model.prefix_ids) - window.start
        positions = np.arange(window.output_start, window.output_stop) + offset
        for first in range(min(MASKING_PASS_COUNT, len(positions))):
            is_masked = np.zeros(len(inputs), bool)
            is_masked[positions[first::MASKING_PASS_COUNT]] = True
            yield inputs, is_masked


def compute_masked_logits(
    model: TransformerEncoder, input_ids: Tensor, attention_mask: Tensor, is_masked: Tensor
) -> Tensor:
    """Return logits (masked tokens, vocabulary) where `is_masked`. Inputs are (batch, length)."""
    if model.objective == "masked+next":  # BERT's head is known, so it can skip the other tokens
        states = model.network.base_model(input_ids, attention_mask=attention_mask)[0]
        return cast(Tensor, model.network.cls.predictions(states[is_masked]))
    return cast(Tensor, model.network(input_ids, attention_mask=attention_mask)[0][is_masked])


def _compute_next_sentence_accuracy(model: TransformerEncoder, lines: list[str]) -> float:
    """Return the accuracy on seeded segment pairs that total about as many tokens as `lines`."""
    network, tokenizer = model.network, model.subword_tokenizer
    stream, rng = SentenceStream.from_lines(lines, tokenizer), np.random.default_rng(0)
    length = max(min((model.window - 1) // 2, _MAX_SEGMENT_LENGTH, len(stream.token_ids) // 4), 1)
    pair_count, device = _TOKEN_BATCH_SIZE // (2 * length), get_network_device(network)
    is_correct = []
    for _start in range(0, len(stream.token_ids), _TOKEN_BATCH_SIZE):
        pairs = stream.sample_pairs(pair_count, length, tokenizer, rng, training=False)
        input_ids, type_ids, _, is_random = (torch.tensor(array, device=device) for array in pairs)
        pooled = network.base_model(input_ids, token_type_ids=type_ids * model.has_segments)[1]
        is_correct.append(network.cls.seq_relationship(pooled).argmax(1) == is_random)
    return float(torch.cat(is_correct).float().mean())
