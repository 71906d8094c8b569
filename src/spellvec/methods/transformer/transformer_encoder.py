"""Contextual vectors from a transformers network, trained by spellvec or published."""

import itertools
from pathlib import Path
from typing import Any, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor

from spellvec.contextual.contextual_vectors import ContextualVectors, TokenSequence
from spellvec.contextual.subword_encoding import encode_subwords
from spellvec.methods.transformer import pretrained_io
from spellvec.methods.transformer.pretrained_io import PretrainingObjective
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary
from spellvec.networks.torch_runtime import create_length_mask, get_network_device, pad_sequences


class TransformerEncoder(ContextualVectors):
    """A transformer as a source of hidden states, regardless of its pretraining objective."""

    _can_tune_all_layers = True

    def __init__(self, network: Any, tokenizer: Any, objective: PretrainingObjective) -> None:
        """Wrap a `network` and a `tokenizer` of the transformers library."""
        self.network, self.subword_tokenizer, self.objective = network.eval(), tokenizer, objective
        self.backend_tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend_tokenizer.no_truncation()
        self.backend_tokenizer.no_padding()
        config, words = network.config, _list_single_token_words(self.backend_tokenizer)
        super().__init__(Vocabulary(words=words), config.hidden_size)
        self.layers = config.num_hidden_layers + 1
        self.causal = any(getattr(module, "is_causal", False) for module in network.modules())
        self.has_segments = getattr(config, "type_vocab_size", 0) > 1
        # Encoding an example reveals the special tokens that surround a text.
        example = self.backend_tokenizer.encode("a")
        span = [i for i, sequence_id in enumerate(example.sequence_ids) if sequence_id is not None]
        self.prefix_ids, self.suffix_ids = example.ids[: span[0]], example.ids[span[-1] + 1 :]
        self.special_tokens = len(self.prefix_ids), len(self.suffix_ids)
        # RoBERTa's position ids start after its padding index.
        offset = getattr(getattr(network.base_model, "embeddings", None), "padding_idx", -1) + 1
        self.max_positions = config.max_position_embeddings - offset
        self.window = min(self.max_positions, tokenizer.model_max_length) - sum(self.special_tokens)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"network": pretrained_io.to_pickled_state(self.network)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, network=pretrained_io.from_pickled_state(*state["network"]))

    @classmethod
    def from_directory(cls, directory: Path, device: str) -> Self:
        """Load the transformers checkpoint in `directory` onto `device`."""
        return cls(*pretrained_io.open_checkpoint(directory, device))

    def to_state(self) -> ModelState:
        return pretrained_io.build_checkpoint_state(self.network, self.subword_tokenizer, {})

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        model = cls.from_directory(files.directory, files.device)
        model.words = vocabulary.words
        return model

    def _split_texts(self, texts: list[str]) -> list[TokenSequence]:
        return list(encode_subwords(self.backend_tokenizer, texts))

    def split_words(self, sentences: list[list[str]]) -> list[list[TokenSequence]]:
        words = list(dict.fromkeys(itertools.chain(*sentences)))
        # GPT's tokenizer treats the leading space as part of a word; BERT's ignores it.
        encoded = encode_subwords(self.backend_tokenizer, [f" {word}" for word in words])
        unknown_id = self.subword_tokenizer.unk_token_id or 0
        token_ids = {word: ids or [unknown_id] for word, ids in zip(words, encoded, strict=True)}
        return [[token_ids[word] for word in sentence] for sentence in sentences]

    def _compute_batch_states(self, batch: list[TokenSequence], layers: list[int]) -> Tensor:
        token_ids = [[*self.prefix_ids, *ids, *self.suffix_ids] for ids in batch]
        outputs, _ = self._run_base_model(token_ids, output_hidden_states=True)
        return torch.stack([outputs.hidden_states[layer] for layer in layers])

    def _run_base_model(self, batch: list[list[int]], **options: bool) -> tuple[Any, Tensor]:
        """Pad `batch` and run the network without its head. Return the outputs and the lengths."""
        token_ids, lengths = pad_sequences(batch, get_network_device(self.network))
        options |= {"use_cache": False} if self.causal else {}
        mask = create_length_mask(lengths)
        return self.network.base_model(token_ids, attention_mask=mask, **options), lengths


def _list_single_token_words(tokenizer: Tokenizer) -> list[str]:
    """Return the alphabetic words that `tokenizer` encodes as exactly one token."""
    tokens = tokenizer.decode_batch([[token_id] for token_id in range(tokenizer.get_vocab_size())])
    words = [word for word in dict.fromkeys(map(str.strip, tokens)) if word.isalpha()]
    encoded = encode_subwords(tokenizer, [f" {word}" for word in words])
    return [word for word, ids in zip(words, encoded, strict=True) if len(ids) == 1]
