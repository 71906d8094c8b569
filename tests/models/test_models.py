import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spellvec.models.character import word_cache


@pytest.fixture(scope="module", params=["character_model", "subword_model", "table_model"])
def model(request):
    return request.getfixturevalue(request.param)


def test_queries_are_folded_like_the_corpus(model):
    assert np.array_equal(model["E\u0301CONOMIE"], model["économie"])
    assert "Tiger" in model
    assert model.count("TIGER") == model.counts[model.words.index("tiger")]
    assert "tiger" not in dict(model.most_similar("Tiger"))


def test_text_vector_is_the_inverse_frequency_weighted_mean(model):
    words = ["the", "tiger"]
    weights = [1e-3 / (1e-3 + model.count(word) / model.counts.sum()) for word in words]
    pooled = model.embed_texts(["The\nTIGER!", "", "?!"])
    assert pooled[0] == pytest.approx(np.average(model.embed(words), 0, weights), abs=1e-5)
    assert pooled.dtype == np.float32
    assert not pooled[1:].any()
    assert model.embed_texts([]).shape == model.embed([]).shape == (0, model.dim)


@given(st.lists(st.text(st.characters()), max_size=4))
def test_any_string_has_a_finite_batch_independent_vector(model, words):
    batch_vectors = model.embed([*words, "x" * 300], missing="zeros")
    assert batch_vectors.dtype == np.float32
    assert np.isfinite(batch_vectors).all()
    for word, vector in zip(words, batch_vectors, strict=False):
        assert model.embed([word], missing="zeros")[0] == pytest.approx(vector, abs=1e-5)
    assert np.isfinite(model.embed_texts(words)).all()


def test_model_is_thread_safe_and_picklable(model):
    words = [f"tiger{index}" for index in range(600)] + model.words
    expected = model.embed(words, missing="zeros")
    with ThreadPoolExecutor(4) as workers:
        for vectors in workers.map(lambda _: model.embed(words, missing="zeros"), range(4)):
            assert vectors == pytest.approx(expected, abs=1e-5)
    assert pickle.loads(pickle.dumps(model)).embed(words, missing="zeros") == pytest.approx(
        expected, abs=1e-5
    )


def test_data_frame_is_embedded_by_its_text_column(model):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": ["tiger", "piano", "river"]})
    for embed in (model.embed, model.embed_texts):
        np.testing.assert_array_equal(embed(frame), embed(["tiger", "piano", "river"]))


def test_unseen_scripts_and_long_words_stay_distinct(character_model):
    long_word = "rindfleischetikettierungsüberwachungsaufgabenübertragungsgesetz"
    vectors = character_model.embed(
        ["猫", "犬", "собака", "молоко", long_word, long_word[:40] + "x" + long_word[41:]]
    )
    assert np.triu(vectors @ vectors.T, 1).max() < 0.9999


def test_word_cache_is_bounded_and_computes_each_word_once(monkeypatch):
    monkeypatch.setattr(word_cache, "MAX_CACHE_BYTES", 5 * (4 * 2 + 256))
    cache, computed_words = word_cache.WordCache(2), []

    def compute_vectors(words):
        computed_words.extend(words)
        return np.float32([[len(word), ord(word[0])] for word in words])

    cache.fetch(["a", "bb"], compute_vectors)[:] = 0  # a caller may mutate the returned array
    assert cache.fetch(["ccc", "a"], compute_vectors).tolist() == [[3, 99], [1, 97]]
    assert computed_words == ["a", "bb", "ccc"]
    assert len(cache.fetch(list("defghijklm"), compute_vectors)) == 10
    assert len(cache) == 5
