"""The character encoder as a torch module that takes strings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.methods.bicharaconv.encoder_export import load_encoder_network
from spellvec.models.character.character_vectors import require_character_model
from spellvec.models.word_vectors import WordVectors
from spellvec.text.corpus_sources import PathName


class CharacterEmbedding(nn.Module):
    """An embedding layer for strings. It initially equals `model.embed`, and can be fine-tuned.

    Args:
        model: a character model, or a source that `load` reads one from.
        vocabulary: with it, the module also takes a tensor of indices, as `nn.Embedding` does.
        padding_idx: the index whose vector is zeros.
    """

    def __init__(
        self,
        model: WordVectors | PathName = "en",
        vocabulary: Sequence[str] = (),
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        self.source = require_character_model(ensure_model(model), "CharacterEmbedding")
        self.network = load_encoder_network(self.source.encoder)
        self.vocabulary, self.padding_idx = list(vocabulary), padding_idx
        self.num_embeddings, self.embedding_dim = len(self.vocabulary), self.source.dim

    def forward(self, words: Tensor | Sequence[str] | Sequence[Sequence[str]]) -> Tensor:
        """Embed `words` as (words, dim), or sentences as zero-padded (sentences, length, dim).

        A tensor of indices into `vocabulary` gets a last axis of size dim.
        """
        if isinstance(words, Tensor):
            indices, inverse = words.unique(return_inverse=True)
            if invalid := [i for i in indices.tolist() if not 0 <= i < self.num_embeddings]:
                raise SpellvecError(
                    f"Index {invalid[0]} is outside the vocabulary of {self.num_embeddings} words. "
                    "Pass a `vocabulary` that covers every index."
                )
            rows = self._embed([self.vocabulary[index] for index in indices.tolist()])
            if self.padding_idx is not None:
                rows = rows * (indices != self.padding_idx % self.num_embeddings).to(rows)[:, None]
            return nn.functional.embedding(inverse.to(rows.device), rows)
        if isinstance(words, str):
            return self._embed([words])[0]
        if all(isinstance(word, str) for word in words):
            return self._embed(list(map(str, words)))
        rows = self._embed([word for sentence in words for word in sentence])
        return nn.utils.rnn.pad_sequence(list(rows.split(list(map(len, words)))), batch_first=True)

    def _embed(self, words: list[str]) -> Tensor:
        """Return differentiable vectors of `words`, shape (words, dim)."""
        source, weight = self.source, next(self.parameters())
        if not words:
            return weight.new_zeros(0, self.embedding_dim)
        folded = list(map(source.fold, words))
        word_ids = {word: index for index, word in enumerate(dict.fromkeys(folded))}
        unique_words = list(word_ids)
        character_ids = source.encoder.alphabet.encode_characters(unique_words)
        rows = self.network(torch.as_tensor(character_ids, device=weight.device))
        if not source.is_pure_encoder:
            # The effect of the stored embeddings and the resolver is added as a constant residual.
            residuals = source.embed(unique_words) - source.encoder.encode(unique_words)
            rows = rows + rows.new_tensor(residuals)
        indices = torch.tensor([word_ids[word] for word in folded], device=rows.device)
        return nn.functional.embedding(indices, rows)
