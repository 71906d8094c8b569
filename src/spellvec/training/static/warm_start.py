"""Continued training of a static model: initial vectors, per-word learning rates, and merging."""

import dataclasses
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from spellvec.core.arrays import Arrays, Floats, get_nonzero_row_mask, normalize_rows
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.corpus import Corpus
from spellvec.training.distributed import ProcessGroup
from spellvec.training.static.priors import compute_prior_vectors

_TRAINED_VECTOR_NORM = 2.5
_NOVEL_FREQUENCY_RATIO = 20.0
_MAX_SHRINK_FRACTION = 0.9
_NOVELTY_PSEUDOCOUNT = 10
_CENTROID_WORD_COUNT = 10_000


@dataclasses.dataclass(frozen=True)
class WarmStart:
    """The initial vectors and learning rates of the words of `corpus`, given `base_model`.

    Words that the base model knows well barely move, so they anchor its space for the others.
    """

    base_model: WordVectors
    corpus: Corpus
    initial_vectors: Floats
    """(corpus words, dim): the base model's vectors, scaled to the norm that training produces."""
    scale: float
    """The factor from the base model's vectors to the training vectors."""
    lr_factors: Floats
    """(corpus words,): from 0, for a word on which the corpus adds nothing, to 1 for a new word."""
    is_novel: NDArray[np.bool_]
    """(corpus words,): whether a word is new, or many times more frequent than it was."""
    priors: Floats
    """(novel words, dim): added to the trained direction of each novel word."""

    @classmethod
    def from_base_model(cls, model: WordVectors, corpus: Corpus, world: ProcessGroup) -> WarmStart:
        """Prepare to train `model` on `corpus`; words that became more frequent move the most."""
        vectors, counts = model.embed(corpus.words, missing="zeros"), corpus.counts
        indices = np.array([model.key_to_index.get(word, -1) for word in corpus.words])
        # A word that is many times more frequent than before has a domain-specific sense.
        expected_counts = np.where(indices < 0, 0, model.frequencies[indices] * corpus.token_count)
        novelty = (1 - _NOVEL_FREQUENCY_RATIO * expected_counts / counts).clip(min=0)
        novelty *= counts / (counts + _NOVELTY_PSEUDOCOUNT)
        lr_factors = novelty
        if model.counts is not None:
            lr_factors = np.maximum(novelty, counts / (counts + model.counts[indices]))
        norms = np.linalg.norm(vectors[get_nonzero_row_mask(vectors)], axis=1)
        scale = _TRAINED_VECTOR_NORM / float(np.median(norms)) if len(norms) else 1.0
        is_novel, frequent_vectors = novelty > 0, model.vectors[:_CENTROID_WORD_COUNT]
        priors = compute_prior_vectors(corpus, vectors, frequent_vectors, is_novel, world)
        priors *= novelty[is_novel, None]
        # Training adds a sense but would never remove the old one, so novel words are shrunk.
        vectors *= (scale * (1 - _MAX_SHRINK_FRACTION * novelty))[:, None]
        lr_factors = np.where(indices < 0, 1, lr_factors).astype(np.float32)
        return cls(model, corpus, vectors, scale, lr_factors, is_novel, priors)

    def merge_vectors(self, trained: Floats) -> tuple[Vocabulary, Floats]:
        """Return the union of both vocabularies, and its vectors in the base model's space.

        `trained` is (corpus words, dim); it replaces the base model's vectors of those words.
        """
        base, corpus, is_novel = self.base_model, self.corpus, self.is_novel
        words = list(dict.fromkeys([*base.words, *corpus.words]))
        vectors = np.zeros((len(words), base.dim), np.float32)
        vectors[: len(base)] = base.vectors
        word_to_index = {word: index for index, word in enumerate(words)}
        trained = trained / np.float32(self.scale)
        norms = np.linalg.norm(trained[is_novel], axis=1, keepdims=True)
        trained[is_novel] = normalize_rows(normalize_rows(trained[is_novel]) + self.priors) * norms
        vectors[[word_to_index[word] for word in corpus.words]] = trained
        # Imported vectors have no tokenizer, and keep matching their keys exactly.
        tokenizer = base.tokenizer if corpus.tokenizer == base.text_tokenizer else corpus.tokenizer
        if base.counts is None:
            return Vocabulary(words=words, tokenizer=tokenizer), vectors
        counts = Counter(dict(zip(base.words, base.counts.tolist(), strict=True)))
        counts.update(dict(zip(corpus.words, corpus.counts.tolist(), strict=True)))
        words, totals = map(list, zip(*counts.most_common(), strict=True))
        vocabulary = Vocabulary(words=words, counts=np.array(totals), tokenizer=tokenizer)
        return vocabulary, vectors[[word_to_index[word] for word in words]]

    def merge_training_state(self, state: Arrays, trained: Floats, model: WordVectors) -> Arrays:
        """Expand `state` to one row per word of `model`, which is `merge_vectors(trained)`.

        Words outside the corpus get their scaled vector in `inputs`, and zeros elsewhere.
        """
        merged = {k: np.zeros((len(model), rows.shape[1]), np.float32) for k, rows in state.items()}
        merged["inputs"][:] = model.vectors * np.float32(self.scale)
        indices = [model.key_to_index[word] for word in self.corpus.words]
        for name, rows in state.items():
            merged[name][indices] = rows
        # The input rows include the priors too, so that the state still gives the model's vectors.
        merged["inputs"][indices] += model.vectors[indices] * np.float32(self.scale) - trained
        return merged
