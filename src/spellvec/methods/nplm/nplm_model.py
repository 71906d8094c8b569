"""A trained NPLM: static word vectors, plus a network and an n-gram model that predict text."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from spellvec.contextual.generation import LogProbabilities, WordPredictor
from spellvec.contextual.language_model import LanguageModel, compute_unknown_word_loss
from spellvec.core.arrays import Arrays, Floats, Ints
from spellvec.core.registry import translate_import_errors
from spellvec.methods.nplm.kneser_ney import BOUNDARY_ID, KneserNey, Probabilities
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary
from spellvec.text.tokenizer import UNKNOWN_TOKEN

if TYPE_CHECKING:
    from spellvec.methods.nplm.nplm_network import NplmNetwork

NGRAM_KEY_PREFIX = "ngrams."


class Nplm(TableVectors, WordPredictor, LanguageModel):
    """Static word vectors, with a language model that mixes a network and Kneser-Ney n-grams."""

    kind = "nplm"

    def __init__(
        self,
        vocabulary: Vocabulary,
        embeddings: Floats,
        architecture: dict[str, Any],
        weights: Arrays,
        device: str = "auto",
    ) -> None:
        super().__init__(vocabulary, embeddings)
        self.device = device
        """The device on which the network predicts text."""
        self.network_share = 0.5
        """The network's weight in the mixture with the n-gram model."""
        self._architecture = architecture
        self._weights = weights

    def __getstate__(self) -> dict[str, Any]:
        """Omit the network, so that unpickling does not need torch."""
        return {name: value for name, value in vars(self).items() if name != "_network"}

    def to_state(self) -> ModelState:
        config = {"architecture": self._architecture, "network_share": self.network_share}
        return ModelState(config, self._weights | super().to_state().weights)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> TableVectors:
        embeddings, architecture = files.weights["vectors"], files.config["architecture"]
        if len(vocabulary.words) < len(embeddings):  # the network needs the full vocabulary
            return TableVectors.from_state(vocabulary, files)
        model = cls(vocabulary, embeddings, architecture, files.weights, files.device)
        model.network_share = files.config["network_share"]
        return model

    def _compute_text_scores(self, lines: list[str]) -> dict[str, float]:
        token_ids = self.numbered(lines)
        network, ngrams = self.probabilities(token_ids)
        mixture = self._mix_probabilities(network, ngrams)
        models = {"perplexity": mixture, "network_perplexity": network, "ngram_perplexity": ngrams}
        scores = {name: float(np.exp(-np.log(p).mean())) for name, p in models.items()}
        is_unknown = token_ids == self.key_to_index[UNKNOWN_TOKEN] + 1
        return scores | {"unknown_share": float(is_unknown.mean())}

    def _compute_line_losses(self, lines: list[str]) -> Iterable[tuple[float, int]]:
        token_ids = self.numbered(lines)
        losses = -np.log(self._mix_probabilities(*self.probabilities(token_ids)))
        is_unknown = token_ids == self.key_to_index[UNKNOWN_TOKEN] + 1
        losses[is_unknown] += compute_unknown_word_loss(len(self))
        for line in np.split(losses, np.flatnonzero(token_ids == BOUNDARY_ID)[:-1] + 1):
            yield float(line.sum()), len(line) if len(line) > 1 else 0

    def _create_next_word_scorer(self) -> Callable[[list[str]], LogProbabilities]:
        network, ngrams = self._network, self._ngrams

        def score_next_word(words: list[str]) -> LogProbabilities:
            ids = np.array(self._get_class_ids(words[-network.config.window :]), np.int64)
            mixture = self._mix_probabilities(network.predict_next(ids), ngrams.predict_next(ids))
            return np.log(mixture)

        return score_next_word

    def numbered(self, lines: list[str]) -> Ints:
        """Encode `lines` as class ids: each word's index plus 1, and 0 after each line."""
        sentences = map(self.text_tokenizer.tokenize, lines)
        return np.array([i for s in sentences for i in (*self._get_class_ids(s), BOUNDARY_ID)])

    def probabilities(self, tokens: Ints) -> tuple[Probabilities, Probabilities]:
        """Return the network's and the n-gram model's probability of each class id in `tokens`."""
        network, ngrams = self._network, self._ngrams
        return network.compute_probabilities(tokens), ngrams.compute_probabilities(tokens)

    def _get_class_ids(self, words: list[str]) -> list[int]:
        unknown_id = self.key_to_index[UNKNOWN_TOKEN]
        return [self.key_to_index.get(word, unknown_id) + 1 for word in words]

    def _mix_probabilities(self, network: Probabilities, ngrams: Probabilities) -> Probabilities:
        return self.network_share * network + (1 - self.network_share) * ngrams

    @functools.cached_property
    def _network(self) -> NplmNetwork:
        with translate_import_errors():  # the static vectors alone do not need torch
            from spellvec.methods.nplm.nplm_network import NplmConfig, NplmNetwork
            from spellvec.networks.torch_runtime import load_network_weights

        network = NplmNetwork(NplmConfig(**self._architecture))
        return load_network_weights(network, self._weights, self.device)

    @property
    def _ngrams(self) -> KneserNey:
        keys = [key for key in self._weights if key.startswith(NGRAM_KEY_PREFIX)]
        return KneserNey({key.removeprefix(NGRAM_KEY_PREFIX): self._weights[key] for key in keys})
