"""Redaction of the training texts before they are embedded.

Dense weights and centroids are linear combinations of training vectors, and a combination of a few
vectors can be decomposed into its words. So the vectors come from texts that have only the words
and word pairs that are features, which two or more distinct texts share.
"""

import itertools
from collections import defaultdict

import numpy as np

from spellvec.core.arrays import Floats, iter_slices, normalize_rows
from spellvec.finetuning.ngrams.ngram_features import NgramVectorizer
from spellvec.finetuning.ngrams.scripts import find_other_letters, remove_other_scripts
from spellvec.models.word_vectors import WordVectors
from spellvec.text.sparse_features import TokenizedTexts

_SUBSTITUTE_VOCABULARY_SIZE = 10_000
_SEARCH_BATCH_SIZE = 1024
_PRIVATE_WEIGHT = 0.5
"""Scales the cosine of a candidate that is private itself, so that others are preferred."""


def embed_redacted_texts(
    tokens: TokenizedTexts,
    vectorizer: NgramVectorizer,
    base: WordVectors,
    scripts: list[str] | None,
) -> Floats:
    """Return the unit vectors of the redacted texts, from their letters in `scripts`."""
    words = _substitute_private_words(tokens, vectorizer, base, scripts)
    texts = _sort_phrases(tokens, vectorizer, words)
    return normalize_rows(base.embed_texts(remove_other_scripts(texts, scripts)))


def _sort_phrases(
    tokens: TokenizedTexts, vectorizer: NgramVectorizer, words: list[str]
) -> list[str]:
    """Return the texts, spelled with `words`, without the word order that is not a feature.

    Each text is cut between the words of every pair that is not a feature, and its phrases are
    sorted, longest first. The first phrase stays first if it also starts another text.
    """
    token_strings = list(map(words.__getitem__, tokens.token_ids.tolist()))
    has_pair = vectorizer.has_pairs(tokens).tolist()
    texts = []
    for start, stop in itertools.pairwise(tokens.offsets.tolist()):
        offsets = [start, *(i for i in range(start + 1, stop) if not has_pair[i]), stop]
        phrases = [" ".join(token_strings[i:j]) for i, j in itertools.pairwise(offsets)]
        fixed_count = int(start < stop and has_pair[start])
        others = sorted(phrases[fixed_count:], key=lambda phrase: (-phrase.count(" "), phrase))
        text = " ".join(phrases[:fixed_count] + others)
        texts.append(text.replace(" 's", "'s"))  # the clitic is a token only after its word
    return texts


def _substitute_private_words(
    tokens: TokenizedTexts,
    vectorizer: NgramVectorizer,
    base: WordVectors,
    scripts: list[str] | None,
) -> list[str]:
    """Return `tokens.words`, with each word that is not a feature replaced or empty.

    The substitute is the nearest other word that is a feature or is frequent in `base`, so a label
    with few examples keeps their topic. A word with a digit or without a vector has no substitute.
    """
    is_shared = vectorizer.has_words(tokens.words)
    # Letters of other scripts are left for `remove_other_scripts`, which counts them.
    foreign_letters = find_other_letters(tokens.words, scripts)
    is_foreign = np.array([not foreign_letters.isdisjoint(word) for word in tokens.words], bool)
    words = [
        word if shared else "".join(filter(foreign_letters.__contains__, word)) if foreign else ""
        for word, shared, foreign in zip(tokens.words, is_shared, is_foreign, strict=True)
    ]
    used_ids = np.flatnonzero(np.bincount(tokens.token_ids, minlength=len(words)) * ~is_foreign)
    private_ids = [
        i
        for i in used_ids[~is_shared[used_ids]].tolist()
        if not any(map(str.isnumeric, tokens.words[i]))
    ]
    private_words = {tokens.words[i].lower() for i in private_ids}
    shared_words = [words[i] for i in used_ids[is_shared[used_ids]][:_SUBSTITUTE_VOCABULARY_SIZE]]
    frequent_words = base.words[:_SUBSTITUTE_VOCABULARY_SIZE]
    candidates = list(filter(str.isalpha, dict.fromkeys([*frequent_words, *shared_words])))
    candidate_indices = defaultdict(list)
    for index, word in enumerate(candidates):
        candidate_indices[word.lower()].append(index)
    if not (private_ids and candidates):
        return words
    candidate_vectors = normalize_rows(base.embed(candidates, missing="zeros"))
    candidate_vectors[[word.lower() in private_words for word in candidates]] *= _PRIVATE_WEIGHT
    for batch in iter_slices(len(private_ids), _SEARCH_BATCH_SIZE):
        vectors = base.embed([tokens.words[i] for i in private_ids[batch]], missing="zeros")
        for i, similarities in zip(private_ids[batch], vectors @ candidate_vectors.T, strict=True):
            similarities[candidate_indices.get(tokens.words[i].lower(), [])] = 0
            index = similarities.argmax()
            words[i] = candidates[index] if similarities[index] > 0 else ""
    return words
