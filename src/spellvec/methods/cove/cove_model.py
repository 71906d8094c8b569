"""A trained CoVe model: the translator's encoder states, concatenated with its input vectors."""

import dataclasses
from collections.abc import Iterable
from typing import Self, overload

import torch
from torch import Tensor

from spellvec.contextual.contextual_vectors import ContextualVectors, TokenSequence
from spellvec.core.settings.inference_settings import TranslationSettings
from spellvec.errors import SpellvecError
from spellvec.methods.cove.cove_network import LAYER_COUNT, CoveConfig, Translator, run_beam_search
from spellvec.models.arguments import to_string_list
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.networks import torch_runtime
from spellvec.text.subword_tokenizer import SubwordTokenizer

_TOKENIZER_FILE = "target-tokenizer.json"
_WORD_BATCH_SIZE = 1024
_MAX_SOURCE_WORDS = 512


class Cove(ContextualVectors):
    """A translation model. A token's vector joins its encoder state and its static vector."""

    kind = "cove"
    layers = LAYER_COUNT + 1

    def __init__(
        self,
        vocabulary: Vocabulary,
        static: WordVectors,
        network: Translator,
        subword_tokenizer: SubwordTokenizer,
    ) -> None:
        super().__init__(vocabulary, 2 * network.config.width + static.dim)
        self.static = static
        self.network = network.eval()
        self.subword_tokenizer = subword_tokenizer

    def to_state(self) -> ModelState:
        tokenizer = self.subword_tokenizer
        return ModelState(
            {"architecture": dataclasses.asdict(self.network.config)},
            torch_runtime.get_network_weights(self.network),
            self.static,
            write_files=lambda path: (path / _TOKENIZER_FILE).write_bytes(tokenizer.serialized),
        )

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        network = Translator(CoveConfig(**files.config["architecture"]))
        tokenizer = SubwordTokenizer((files.directory / _TOKENIZER_FILE).read_bytes())
        network = torch_runtime.load_network_weights(network, files.weights, files.device)
        return cls(vocabulary, files.base, network, tokenizer)

    @overload
    def translate(self, texts: str, beams: int = ...) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, texts: Iterable[str], beams: int = ...) -> list[str]: ...
    def translate(
        self, texts: Iterable[str], beams: int = TranslationSettings.beams
    ) -> str | list[str]:
        """Translate sentences into the language of the second training file.

        Args:
            texts: Sentences of at most 512 words. For a single string, the result is a string.
            beams: The beam width: how many hypotheses the search keeps at each step.
        """
        beams = TranslationSettings(beams=beams).beams
        sentences = self._split_texts(to_string_list(texts, "text"))
        if too_long := [words for words in sentences if len(words) > _MAX_SOURCE_WORDS]:
            raise SpellvecError(
                f"The text {' '.join(too_long[0][:6])!r:.60}… has {len(too_long[0]):,} words; "
                f"expected at most {_MAX_SOURCE_WORDS}. Give one sentence on each line."
            )
        translations, lengths = [""] * len(sentences), list(map(len, sentences))
        for batch in torch_runtime.iter_inference_batches(lengths, _WORD_BATCH_SIZE):
            if indices := [index for index in batch if sentences[index]]:
                with torch_runtime.enter_inference_mode(self.threads):
                    inputs = self._embed_batch([sentences[index] for index in indices])
                    ids = run_beam_search(self.network, self.network.build_memory(*inputs), beams)
                for index, text in zip(indices, self.subword_tokenizer.decode(ids), strict=True):
                    translations[index] = text.strip()
        return translations[0] if isinstance(texts, str) else translations

    def _embed_batch(self, batch: list[TokenSequence]) -> tuple[Tensor, Tensor]:
        """Return the padded static vectors (sentences, words, static dim), and the lengths."""
        device = torch_runtime.get_network_device(self.network)
        return torch_runtime.pad_sequences(self.static.embed_tokens(batch), device)

    def _compute_batch_states(self, batch: list[TokenSequence], layers: list[int]) -> Tensor:
        vectors, lengths = self._embed_batch(batch)
        states = self.network.encode(vectors, lengths)
        states.insert(0, torch.zeros_like(states[0]))  # layer 0 has only the static vectors
        return torch.stack([torch.cat([states[layer], vectors], dim=2) for layer in layers])
