"""A trained ELMo model: a character encoder, and a bidirectional language model on its vectors."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from spellvec.contextual.contextual_vectors import ContextualVectors, TokenSequence
from spellvec.contextual.generation import LogProbabilities, WordPredictor
from spellvec.contextual.language_model import LanguageModel, compute_unknown_word_loss
from spellvec.core.arrays import iter_slices
from spellvec.methods.elmo import elmo_network
from spellvec.methods.elmo.elmo_network import BOUNDARY_ID, FIRST_WORD_ID, LAYER_COUNT, UNKNOWN_ID
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.networks import torch_runtime
from spellvec.networks.torch_runtime import enter_inference_mode, get_network_device

_LINE_BATCH_SIZE = 256


class Elmo(ContextualVectors, WordPredictor, LanguageModel):
    """Forward and backward LSTM language models, over a character encoder."""

    kind = "elmo"
    _has_layer_mixing = True
    layers = LAYER_COUNT + 1

    def __init__(
        self, vocabulary: Vocabulary, encoder: WordVectors, network: elmo_network.BiLanguageModel
    ) -> None:
        super().__init__(vocabulary, 2 * network.config.width)
        self.encoder = encoder
        self.network = network.eval()

    def to_state(self) -> ModelState:
        config = {"architecture": dataclasses.asdict(self.network.config)}
        return ModelState(config, torch_runtime.get_network_weights(self.network), self.encoder)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        config = elmo_network.ElmoConfig(**files.config["architecture"])
        network = elmo_network.BiLanguageModel(config)
        network = torch_runtime.load_network_weights(network, files.weights, files.device)
        return cls(vocabulary, files.base, network)

    def _compute_batch_states(self, batch: list[TokenSequence], layers: list[int]) -> Tensor:
        vectors = self.encoder.embed_tokens(["", *words, ""] for words in batch)
        inputs = torch_runtime.pad_sequences(vectors, get_network_device(self.network))
        return cast(Tensor, self.network(*inputs)[layers, :, 1:])

    def _compute_text_scores(self, lines: list[str]) -> dict[str, float]:
        line_losses, unknown_counts = zip(*self._iter_token_losses(lines), strict=True)
        losses = torch.cat(line_losses, dim=1)
        forward, backward = losses.mean(1).exp().tolist()
        return {
            "perplexity": forward,
            "backward_perplexity": backward,
            "unknown_share": sum(unknown_counts) / losses.shape[1],
        }

    def _compute_line_losses(self, lines: list[str]) -> Iterable[tuple[float, int]]:
        for (forward, _), unknown_count in self._iter_token_losses(lines):
            loss = float(forward.sum()) + unknown_count * compute_unknown_word_loss(len(self))
            yield loss, len(forward) if len(forward) > 1 else 0

    def _iter_token_losses(self, lines: list[str]) -> Iterator[tuple[Tensor, int]]:
        """Yield each line's losses, (2 directions, words + 1), and its count of unknown words."""
        device = get_network_device(self.network)
        for batch in iter_slices(len(lines), _LINE_BATCH_SIZE):
            sentences = list(map(self.text_tokenizer.tokenize, lines[batch]))
            # The boundaries are passed as words, so that their states are returned too.
            states = self.compute_hidden_states([["", *s, ""] for s in sentences], [LAYER_COUNT])
            for words, (top_states,) in zip(sentences, states, strict=True):
                word_ids = self._get_word_ids(words)
                class_ids = np.where(word_ids < 0, UNKNOWN_ID, word_ids + FIRST_WORD_ID)
                targets = torch.tensor([BOUNDARY_ID, *class_ids, BOUNDARY_ID], device=device)
                features = torch.tensor(top_states, device=device)
                with enter_inference_mode(self.threads):
                    losses = self.network.compute_losses(features, targets)
                yield losses, int((word_ids < 0).sum())

    def _create_next_word_scorer(self) -> Callable[[list[str]], LogProbabilities]:
        states: elmo_network.LstmStates = [None] * LAYER_COUNT
        device = get_network_device(self.network)

        def score_next_word(words: list[str]) -> LogProbabilities:
            # A line starts with two boundaries, as in `_iter_token_losses`.
            new_words = words[-1:] if states[0] else ["", "", *words]
            vectors = torch.tensor(self.encoder.embed(new_words), device=device)
            with enter_inference_mode(self.threads):
                log_probabilities = self.network.predict_next(vectors, states)
            return np.delete(log_probabilities.cpu().numpy(), UNKNOWN_ID)

        return score_next_word
