"""Build a new model's components for whole texts: its context model and its text network."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from spellvec.core.arrays import Ints, normalize_rows
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.character.context_resolution import ContextModel
from spellvec.models.character.text_network_runtime import TextNetwork
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.bigram_model import UNKNOWN_WORD, BigramModel, CorpusBigrams
from spellvec.spelling.confusion_sets import ConfusionSets

_CORPUS_COUNT_RATIO = 0.2
"""A small corpus's counts are scaled toward this fraction of the base's, to keep its bigrams."""
_MAX_CORPUS_WEIGHT = 4.0
_MIN_SAME_MEANING_COSINE = 0.7


def build_context(
    model: CharacterVectors, bigrams: CorpusBigrams | None, base: WordVectors | None
) -> ContextModel | None:
    """Build the bigram model and confusion sets of `model`, from `bigrams` and those of `base`.

    The result is `None` if neither provides bigrams, or if `model` has no resolver.
    """
    sources = [bigrams] if bigrams else []
    if isinstance(base, CharacterVectors) and base.context:
        sources.append(CorpusBigrams(base.words, base.context.bigrams))
    if not (sources and model.resolver):
        return None
    counts, *others = (b.remap_counts(_get_ids(words, model), len(model)) for words, b in sources)
    for other in others:
        weight = _CORPUS_COUNT_RATIO * other.unigram_counts.sum() / counts.unigram_counts.sum()
        counts = other.add_weighted(counts, float(np.clip(weight, 1, _MAX_CORPUS_WEIGHT)))
    bigram_model = BigramModel.from_counts(counts)
    generator, priors = model.resolver.candidate_generator, model.resolver.frequencies
    return ContextModel(bigram_model, ConfusionSets.from_vocabulary(generator, model.words, priors))


def inherit_text_network(model: CharacterVectors, base: WordVectors | None) -> TextNetwork | None:
    """Remap the text network of `base`, if it has one, to the vocabulary of `model`.

    A word loses its learned shift if its vectors in the two models are dissimilar.
    """
    if not (isinstance(base, CharacterVectors) and base.text_network):
        return None
    network = base.text_network
    base_ids = np.where(network.shifted_word_ids < len(base), network.shifted_word_ids, -1)
    word_ids = _get_ids([base.words[word_id] for word_id in base_ids.tolist()], model)
    base_vectors = normalize_rows(base.rows.get_rows(base_ids.clip(0)))
    cosines = (base_vectors * normalize_rows(model.rows.get_rows(word_ids.clip(0)))).sum(1)
    is_kept = (base_ids >= 0) & (word_ids >= 0) & (cosines > _MIN_SAME_MEANING_COSINE)
    shifted_ids = np.where(is_kept, word_ids, -1).astype(np.int32)
    return dataclasses.replace(network, shifted_word_ids=shifted_ids, vocabulary_size=len(model))


def _get_ids(words: Sequence[str], model: WordVectors) -> Ints:
    """Return the id of each of `words` in `model`, or `UNKNOWN_WORD`."""
    word_ids = model.key_to_index
    return np.array([word_ids.get(word, UNKNOWN_WORD) for word in words])
