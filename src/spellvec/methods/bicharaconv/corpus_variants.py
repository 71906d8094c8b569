"""Detect a corpus's spelling variants, and use them to adapt the edit model and the embeddings."""

import dataclasses
from collections.abc import Collection

import numpy as np

from spellvec.core.arrays import compute_inverse_norms, normalize_rows
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.character.resolver import MAX_TYPO_COUNT_RATIO
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.edit_learning import SpellingPairs, train_edit_model
from spellvec.spelling.edit_model import EditModel
from spellvec.spelling.letters import strip_marks
from spellvec.spelling.spelling_model import DEFAULT_WEIGHTS, FORMAT_3_WEIGHTS, SpellingModel
from spellvec.spelling.variant_detection import VARIANT_THRESHOLD, Variant, find_variants
from spellvec.text.corpus import Corpus

_MIN_BASE_PROBABILITY = 0.8
_CORPUS_WEIGHT = 0.5
_HALF_RELIABILITY_COUNT = 8
"""The word count at which a trained vector is half signal and half noise."""
_MIN_VARIANT_COUNT = 100
_MIN_VARIANT_FRACTION = 0.03
"""Of the vocabulary. Below either minimum, variants may be a clean corpus's false positives."""
_EDIT_PROBABILITY_FLOOR = 0.7
"""Keeps the edits that the corpus lacks probable, because queries may contain any of them."""


def get_spellings(model: WordVectors | None, words: list[str]) -> SpellingModel:
    """Return the spelling model to inherit from `model`, or the default one for `words`."""
    if not (isinstance(model, CharacterVectors) and model.spellings):
        return SpellingModel(build_default_edit_model(words))
    if model.spellings.weights == FORMAT_3_WEIGHTS:
        return dataclasses.replace(model.spellings, weights=DEFAULT_WEIGHTS)
    return model.spellings


def find_corpus_variants(
    corpus: Corpus, base: WordVectors | None, pairs: SpellingPairs, threads: int | None = None
) -> tuple[list[Variant], EditModel]:
    """Return the spelling variants in `corpus`, and an edit model trained on them and on `pairs`.

    Args:
        corpus: The text to search.
        base: A model whose vocabulary is trusted and whose edit model is the prior, or `None`.
        pairs: The user's (misspelling, word) pairs.
        threads: Maximum thread count. `None` uses all cores.
    """
    prior = get_spellings(base, corpus.words)
    words = corpus.words if base is None else base.words
    trusted = {} if base is None else dict(zip(base.words, base.frequencies.tolist(), strict=True))
    edit_model = train_edit_model(prior.edit_model, pairs, words)
    known_pairs = {*pairs, *prior.variants.items()}
    variants = find_variants(corpus, edit_model, trusted, known_pairs, threads)
    if base is not None:
        unaided, _ = find_corpus_variants(corpus, None, pairs, threads)
        variants = _drop_unsupported_variants(variants, unaided, corpus, base, known_pairs)
    accepted = [(v.spelling, v.word) for v in variants if v.probability >= VARIANT_THRESHOLD]
    if len(accepted) >= max(_MIN_VARIANT_COUNT, _MIN_VARIANT_FRACTION * len(corpus.words)):
        edit_model = train_edit_model(prior.edit_model, accepted, words, _EDIT_PROBABILITY_FLOOR)
        edit_model = train_edit_model(edit_model, pairs, words)
    return variants, edit_model


def _drop_unsupported_variants(
    variants: list[Variant],
    unaided: list[Variant],
    corpus: Corpus,
    base: WordVectors,
    known_pairs: Collection[tuple[str, str]],
) -> list[Variant]:
    """Return `variants`, less those that rest only on how frequent a word of `base` is elsewhere.

    `pope` is common in English, but that does not make `pppoe` its misspelling in a corpus on
    networks. A variant needs a correction that dominates it in `corpus` and that `base` is sure
    of. Otherwise it has only its probability in `unaided`, which were found without `base`.
    """
    counts = dict(zip(corpus.words, corpus.counts.tolist(), strict=True)) | corpus.rare_counts
    spellings = [variant.spelling for variant in variants]
    resolutions = base.resolve(spellings, 1) if base.has_resolver else [[]] * len(spellings)
    fallbacks, results = {variant.spelling: variant for variant in unaided}, []
    for variant, corrections in zip(variants, resolutions, strict=True):
        spelling, word, count, _ = variant
        is_certain = dict(corrections).get(word, 0) >= _MIN_BASE_PROBABILITY
        is_rare = count < MAX_TYPO_COUNT_RATIO * counts.get(word, 0)
        lacks_marks = strip_marks(spelling) == strip_marks(word)
        if (spelling, word) in known_pairs or (is_certain and (is_rare or lacks_marks)):
            results.append(variant)
        elif fallback := fallbacks.get(spelling):
            results.append(fallback)
    return results


def blend_ambiguous_variants(model: WordVectors, variants: list[Variant]) -> None:
    """Interpolate each variant's vector in `model` toward its correction's vector, in place.

    The weight follows the variant's probability. Norms are preserved.
    """
    vectors, word_ids = model.vectors, model.key_to_index
    for spelling, word, count, probability in variants:
        vector, correction = vectors[word_ids[spelling]], vectors[word_ids[word]]
        weight = (1 - probability) * count / (count + _HALF_RELIABILITY_COUNT)
        # Training has already moved a frequent true variant close to its correction.
        correction_weight = probability * min(_HALF_RELIABILITY_COUNT / count, 1)
        blend = weight * normalize_rows(vector) + correction_weight * normalize_rows(correction)
        vector[:] = normalize_rows(blend) / compute_inverse_norms(vector)


def adapt_spellings(
    spellings: SpellingModel, base: WordVectors, corpus: Corpus, words: list[str]
) -> SpellingModel:
    """Return `spellings` with the resolver's weights, lexicon and word features of `base`.

    The priors of `words` are their mean frequencies in `base` and `corpus`.
    """
    inherited = get_spellings(base, words)
    priors = inherited.frequencies
    frequencies = dict.fromkeys(words, 0.0)
    for source_words, weighted in (
        (base.words, (1 - _CORPUS_WEIGHT) * (base.frequencies if priors is None else priors)),
        (corpus.words, _CORPUS_WEIGHT * corpus.counts / corpus.token_count),
    ):
        for word, frequency in zip(source_words, weighted.tolist(), strict=True):
            frequencies[word] += frequency
    base_ids = np.array([base.key_to_index.get(word, -1) for word in words])
    return dataclasses.replace(
        inherited,
        edit_model=spellings.edit_model,
        variants=spellings.variants,
        frequencies=np.array(list(frequencies.values()), np.float32),
        word_features={
            name: array[base_ids] * (base_ids >= 0)
            for name, array in inherited.word_features.items()
        },
    )
