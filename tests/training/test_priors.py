import random

import numpy as np
import pytest

import spellvec
from spellvec.core.arrays import normalize_rows


@pytest.fixture(scope="module")
def base_and_adapted():
    """A base model, and its adaptation to text that uses tool0 and food0 in tool contexts."""
    rng, word_rng = np.random.default_rng(0), random.Random(0)
    topics = {name: [f"{name}{n}" for n in range(30)] for name in ("tool", "food", "town")}
    centers = normalize_rows(rng.normal(size=(3, 200)).astype("f4")).repeat(30, axis=0)
    vectors = normalize_rows(centers + normalize_rows(rng.normal(size=(90, 200)).astype("f4")))
    words = [word for topic in topics.values() for word in topic]
    counts = [1 if word in ("tool0", "food0") else 100_000 for word in words]
    base = spellvec.from_vectors(words, vectors, counts=counts)
    corpus_topics = [[*topics["tool"], "food0", "gadget"], topics["town"]]
    lines = [" ".join(word_rng.choices(corpus_topics[n % 2], k=10)) for n in range(600)]
    return base, spellvec.train(lines, "word2vec", init=base, device="cpu", quiet=True)


def compute_cosine(first, second):
    return normalize_rows(first) @ normalize_rows(second)


def test_a_more_frequent_word_in_the_same_contexts_keeps_its_sense(base_and_adapted):
    base, model = base_and_adapted
    assert compute_cosine(model["tool0"], base["tool0"]) > 0.7


@pytest.mark.parametrize("word", ["food0", "gadget"])
def test_a_new_sense_or_word_is_close_to_its_context_words(base_and_adapted, word):
    base, model = base_and_adapted
    tool_mean, food_mean = (
        base.get_mean_vector([f"{t}{n}" for n in range(1, 30)]) for t in ("tool", "food")
    )
    assert compute_cosine(model[word], tool_mean) > 0.75
    assert compute_cosine(model[word], food_mean) < 0.3
