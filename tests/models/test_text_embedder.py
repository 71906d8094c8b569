"""The per-word cache behind `embed_texts`, and the scalar correction of one text."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spellvec
from spellvec.models.character import text_embedder, text_resolution, word_cache
from spellvec.models.character.quantized_embeddings import QuantizedEmbeddings
from spellvec.text.token_indexer import iter_line_chunks

POOLINGS = ["auto", "mean"]
MISSPELLED_TEXTS = [
    "teh bnak teh",
    "zqx9 wnat",
    "i wnat too cancle thee oder form yuo",
    "猫 creditcard",
]
FRAMES = ["{}", "it {} not work", "a low {} of aspirin", "we {} to go", "i paid {} the", "{} you"]


@pytest.fixture(scope="module")
def english():
    return spellvec.load("en")


@pytest.fixture(scope="module")
def texts(english):
    """Short texts around vocabulary words that have a confusion set, and misspelled ones."""
    word_ids = np.flatnonzero(english.context.confusion_sets.sizes)[:1800:40]
    words = ["dose", "wan", *(english.words[word_id] for word_id in word_ids)]
    return [frame.format(word) for word in words for frame in FRAMES] + MISSPELLED_TEXTS


@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("has_context", [True, False])
def test_one_text_gets_the_vector_that_it_gets_in_a_batch(english, texts, pooling, has_context):
    model = english if has_context else english.with_texts(None, english.text_network)
    vectors = [model.embed_texts(text, pooling) for text in texts]
    np.testing.assert_allclose(vectors, model.embed_texts(texts, pooling), atol=1e-5, rtol=0)


def test_context_factor_is_the_exponential_of_the_batched_pmi(english):
    bigrams, word_ids = english.context.bigrams, np.random.default_rng(0).zipf(1.2, (3, 500))
    word_ids = word_ids.clip(max=len(english)) - 3  # This includes `UNKNOWN_WORD` and `LINE_END`.
    left, center, right = bigrams.slots[word_ids]
    expected = np.exp(bigrams.compute_pmi(left, center) + bigrams.compute_pmi(center, right))
    factors = [bigrams.compute_context_factor(*ids) for ids in word_ids.T.tolist()]
    np.testing.assert_allclose(factors, expected, rtol=1e-4)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_repeated_clean_words_need_no_decoding_and_no_context_step(english, pooling, monkeypatch):
    expected = english.embed_texts(["a low dose of aspirin", "aspirin of a low dose"], pooling)
    monkeypatch.delattr(QuantizedEmbeddings, "get_rows")
    monkeypatch.delattr(text_resolution, "resolve_in_context")
    vector = english.embed_texts("A low dose of aspirin.", pooling)
    np.testing.assert_allclose(vector, expected[0], atol=1e-5, rtol=0)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_threads_share_a_cache_that_overflows(english, texts, pooling, monkeypatch):
    expected = english.embed_texts(texts, pooling)
    monkeypatch.setattr(word_cache, "MAX_CACHE_BYTES", 64_000)
    monkeypatch.setattr(text_embedder, "MAX_STORED_BATCH_SIZE", 100)
    model = spellvec.load("en")
    with ThreadPoolExecutor(4) as pool:
        vectors = list(pool.map(lambda text: model.embed_texts(text, pooling), texts))
    np.testing.assert_allclose(vectors, expected, atol=1e-5, rtol=0)
    assert len(model._text_embedders[pooling]._cache) < 100


def test_frequent_words_are_prefetched_after_many_small_misses(monkeypatch):
    model = spellvec.load("en", limit=3000)
    for word in model.words[:64]:
        model.embed_texts(word, "mean")
    expected = model["river"]
    monkeypatch.delattr(QuantizedEmbeddings, "get_rows")
    np.testing.assert_allclose(model.embed_texts("river", "mean"), expected, atol=1e-6)


def test_a_used_model_is_released_without_garbage_collection():
    model = spellvec.load("en", limit=1000)
    model.embed_texts("the", "mean")
    reference = weakref.ref(model)
    gc.disable()
    try:
        del model
        assert reference() is None
    finally:
        gc.enable()


@given(st.text(max_size=30) | st.text("aB'’-.,:)(\"$1 \n\x00\x1cΣİ\u0301", max_size=12))
def test_one_text_is_tokenized_as_in_a_batch(english, text):
    words, tokens = english.number_words([text])
    batch_words, batch_tokens = english.number_words([text, ""])
    assert (words, tokens.tolist()) == (batch_words, batch_tokens[:-1].tolist())


@given(st.lists(st.text("ab\n", max_size=6), max_size=8), st.integers(1, 12))
def test_line_chunks_have_each_text_on_one_line(texts, size):
    chunks = list(iter_line_chunks(texts, size))
    assert "".join(chunks).split("\n")[:-1] == [text.replace("\n", " ") for text in texts]
    assert max(map(len, chunks)) < size + 7
