"""The distillation targets of the bundled model: one vector per word, from its teachers."""

from collections import Counter

import numpy as np
from wordnet_senses import compute_sense_vectors

from spellvec.core.arrays import get_nonzero_row_mask, iter_slices, normalize_rows
from spellvec.distillation.teachers import merge_embeddings
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary
from spellvec.text.tokenizer import Tokenizer
from spellvec.training.static.postprocessing import FREQUENT_WORD_COUNT

DIM = 300
SENSE_WEIGHT = 0.7
NEIGHBOR_WEIGHT = 0.3
_NEIGHBOR_COUNT = 10
_DESCRIBED_WORD_TEACHER_WEIGHT = 0.6
"""The weight of a described word's teacher vector, relative to its description's vector."""


def build_targets(frequencies, descriptions, glove, encoder, wordnet):
    """Return a static model with the target vector of each word.

    Args:
        frequencies: Maps each word to its frequency, the most frequent first.
        descriptions: Maps the words that the teachers lack to a short description.
        glove: The static teacher.
        encoder: The transformer teacher.
        wordnet: The directory of the WordNet database.
    """
    words, counts = list(frequencies), np.array(list(frequencies.values()))
    texts = list(dict.fromkeys(descriptions.values()))
    static = np.vstack([glove.embed(words, missing="zeros"), _embed_descriptions(texts, glove)])
    merged = merge_embeddings([static, encoder.embed([*words, *texts])], DIM)
    vectors = merged[: len(words)]
    text_vectors = dict(zip(texts, merged[len(words) :], strict=True))
    for index, word in enumerate(words):
        if word in descriptions:  # an emoji is an unknown token to the teachers, so its weight is 0
            weight = _DESCRIBED_WORD_TEACHER_WEIGHT * any(map(str.isalpha, word))
            blend = text_vectors[descriptions[word]] + weight * vectors[index]
            vectors[index] = normalize_rows(blend)

    senses = compute_sense_vectors(wordnet, words, counts / counts.sum(), vectors)
    senses[[word in descriptions for word in words]] = 0
    has_senses = get_nonzero_row_mask(senses)
    mean = senses[has_senses][:FREQUENT_WORD_COUNT].mean(axis=0)
    senses[has_senses] = normalize_rows(senses[has_senses] - mean)
    vectors = normalize_rows(vectors + SENSE_WEIGHT * senses)
    vectors = normalize_rows(vectors + NEIGHBOR_WEIGHT * _average_neighbors(vectors))
    return TableVectors(Vocabulary(words=words, counts=counts, tokenizer=Tokenizer()), vectors)


def _embed_descriptions(texts, model):
    """Sum each text's unit word vectors, downweighting words that many texts have, like `face`."""
    bags = [sorted(set(filter(model.__contains__, Tokenizer().tokenize(text)))) for text in texts]
    document_frequency = Counter(word for bag in bags for word in bag)
    vectors = np.zeros((len(texts), model.dim), np.float32)
    for vector, bag in zip(vectors, bags, strict=True):
        weights = np.float32([1 / (1 + document_frequency[word] / 20) for word in bag])
        vector += weights @ normalize_rows(model.embed(bag))
    return vectors


def _average_neighbors(vectors):
    """Return the mean of each row's nearest frequent words, which smooths the teachers' noise."""
    means, frequent = np.empty_like(vectors), vectors[:FREQUENT_WORD_COUNT]
    for batch in iter_slices(len(vectors), 1000):
        ranking = np.argpartition(vectors[batch] @ frequent.T, -_NEIGHBOR_COUNT, axis=1)
        means[batch] = frequent[ranking[:, -_NEIGHBOR_COUNT:]].mean(axis=1)
    return means
