"""Decode text from a transformer: continuations from a causal model, mask fillings from BERT."""

import math
import re
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig

from spellvec.contextual.subword_encoding import encode_subwords
from spellvec.core.arrays import iter_slices
from spellvec.core.settings.inference_settings import SamplingSettings
from spellvec.errors import SpellvecError
from spellvec.methods.transformer.pretrained_io import silence_transformers
from spellvec.methods.transformer.token_losses import compute_masked_logits
from spellvec.methods.transformer.transformer_encoder import TransformerEncoder
from spellvec.networks import torch_runtime

_PROMPT_BATCH_SIZE = 16
_TOKEN_BATCH_SIZE = 1024
_MAX_MASK_COUNT = 64
_MIN_SAMPLING_TEMPERATURE = 1e-5
"""Below this temperature the logits would overflow, so decoding is greedy."""


class Filling(NamedTuple):
    """One candidate for filling the masks of a text."""

    words: tuple[str, ...]
    """One token for each mask."""
    probability: float
    """The joint probability of `words`."""
    text: str
    """The whole text, with the masks replaced by `words`."""


def generate_continuations(
    model: TransformerEncoder, prompts: list[str], sampling: SamplingSettings
) -> list[str]:
    """Return each of `prompts` with a sampled continuation. torch's random state is restored."""
    device, texts = torch_runtime.get_network_device(model.network), []
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch_runtime.seed_device(device.type, sampling.seed)
        for batch in iter_slices(len(prompts), _PROMPT_BATCH_SIZE):
            encoded = encode_subwords(model.backend_tokenizer, prompts[batch])
            generated = _generate_ids(model, encoded, sampling)
            for prompt, prompt_ids, new_ids in zip(prompts[batch], encoded, generated, strict=True):
                continuation = _decode_after(model, prompt_ids, new_ids)
                texts.append(prompt + continuation if prompt else continuation.lstrip())
    return texts


def _generate_ids(
    model: TransformerEncoder, prompts: list[list[int]], sampling: SamplingSettings
) -> list[list[int]]:
    """Sample the token ids that follow each of `prompts`, up to the end-of-sequence token.

    When a sequence exceeds the context window, generation restarts from the window's last half.
    """
    eos_id = model.subword_tokenizer.eos_token_id
    device = torch_runtime.get_network_device(model.network)
    do_sample = sampling.temperature >= _MIN_SAMPLING_TEMPERATURE
    generated: list[list[int]] = [[] for _ in prompts]
    active, length = list(range(len(prompts))), 0
    while active and (remaining := sampling.max_tokens - length) > 0:
        context_size = model.window - min(remaining, model.window // 2)
        contexts = [(prompts[row] + generated[row])[-context_size:] for row in active]
        # Reversing before and after `pad_sequences` pads on the left.
        reversed_ids = [[*model.prefix_ids, *context][::-1] or [eos_id] for context in contexts]
        token_ids, lengths = torch_runtime.pad_sequences(reversed_ids, device)
        mask = torch_runtime.create_length_mask(lengths).flip(1).long()
        new_count = min(model.window + len(model.prefix_ids) - token_ids.shape[1], remaining)
        with silence_transformers():
            config = GenerationConfig(
                max_new_tokens=new_count,
                min_new_tokens=min(max(sampling.min_tokens - length, 0), new_count),
                do_sample=do_sample,
                temperature=sampling.temperature if do_sample else 1.0,
                top_k=sampling.top_k,
                top_p=sampling.top_p,
                repetition_penalty=sampling.repetition_penalty,
                eos_token_id=eos_id,
                pad_token_id=eos_id,
                # If unset, these would come from the checkpoint's generation_config.json.
                num_beams=1,
                num_return_sequences=1,
                return_dict_in_generate=False,
            )
            outputs = model.network.generate(token_ids.flip(1), config, attention_mask=mask)
        for row, ids in zip(list(active), outputs[:, token_ids.shape[1] :].tolist(), strict=True):
            generated[row] += ids[: [*ids, eos_id].index(eos_id)]
            if eos_id in ids:
                active.remove(row)
        length += new_count
    return generated


def fill_masks(model: TransformerEncoder, text: str, topn: int) -> list[Filling]:
    """Return the `topn` most probable joint fillings of `text`, by left-to-right beam search."""
    tokenizer, mask_token = model.backend_tokenizer, model.subword_tokenizer.mask_token
    spans = re.split(rf"\[MASK\]|<mask>|{re.escape(mask_token)}", text, flags=re.IGNORECASE)
    if not 0 < len(spans) - 1 <= _MAX_MASK_COUNT:
        raise SpellvecError(
            f"The text {text!r:.60} has {len(spans) - 1} masks; expected 1 to {_MAX_MASK_COUNT}. "
            "Write [MASK] for each word to fill in."
        )
    # For RoBERTa, the space before a word is part of the token to predict.
    masked_text = "".join(span.rstrip(" ") + mask_token for span in spans[:-1]) + spans[-1]
    beams, totals = torch.tensor(encode_subwords(tokenizer, [masked_text])), torch.zeros(1)
    positions = (beams[0] == model.subword_tokenizer.mask_token_id).nonzero()[:, 0].tolist()
    for position in positions:
        scores = totals[:, None] + _predict_position(model, beams, position)  # (beams, vocabulary)
        totals, best = scores.flatten().topk(min(topn, int(scores.isfinite().sum())))
        beams = beams[best // scores.shape[1]]
        beams[:, position] = best % scores.shape[1]
    fillings = []
    for token_ids, total in zip(beams[:, positions].tolist(), totals.tolist(), strict=True):
        words = tuple(tokenizer.decode([token_id]).strip() for token_id in token_ids)
        fillings.append(Filling(words, math.exp(total), _join_spans(model, spans, token_ids)))
    return fillings


def _predict_position(model: TransformerEncoder, beams: Tensor, position: int) -> Tensor:
    """Return log probabilities (beams, vocabulary) at `position` of `beams` (beams, length).

    The context is a window centered on `position`. Special tokens get −∞.
    """
    start = max(min(position - model.window // 2, beams.shape[1] - model.window), 0)
    windows = beams[:, start : start + model.window].tolist()
    token_ids = [[*model.prefix_ids, *window, *model.suffix_ids] for window in windows]
    inputs = torch.tensor(token_ids, device=torch_runtime.get_network_device(model.network))
    logits = []
    for batch in inputs.split(max(_TOKEN_BATCH_SIZE // inputs.shape[1], 1)):
        is_masked = torch.zeros_like(batch, dtype=torch.bool)
        is_masked[:, len(model.prefix_ids) + position - start] = True
        logits.append(compute_masked_logits(model, batch, torch.ones_like(is_masked), is_masked))
    log_probabilities = torch.cat(logits).log_softmax(1).cpu()[:, : len(model.subword_tokenizer)]
    log_probabilities[:, model.subword_tokenizer.all_special_ids] = -torch.inf
    return log_probabilities


def _join_spans(model: TransformerEncoder, spans: list[str], token_ids: list[int]) -> str:
    """Insert decoded `token_ids` between `spans`. Suffixes and punctuation attach to the left."""
    text, (context_ids,) = spans[0], encode_subwords(model.backend_tokenizer, ["a"])
    for token_id, span in zip(token_ids, spans[1:], strict=True):
        decoded = _decode_after(model, context_ids, [token_id])
        text = (text if decoded.startswith(" ") else text.rstrip(" ")) + decoded.lstrip(" ") + span
    return text


def _decode_after(model: TransformerEncoder, context_ids: list[int], token_ids: list[int]) -> str:
    """Decode `token_ids` as they follow `context_ids`, which preserves a leading space."""
    decode = model.backend_tokenizer.decode
    return decode(context_ids + token_ids)[len(decode(context_ids)) :]
