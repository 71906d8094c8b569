import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spellvec import SpellvecError
from spellvec.contextual.contextual_vectors import iter_overlapping_windows


@pytest.fixture(scope="module", params=["cove", "elmo", "gpt", "bert"])
def model(request, language_model):
    return language_model(request.param)


@settings(max_examples=15)
@given(st.lists(st.lists(st.text(st.characters(), max_size=12), max_size=5), max_size=4))
def test_each_word_gets_one_finite_vector_independent_of_batching(model, sentences):
    batched = model.embed_tokens([*sentences, ["river"] * 9], "all")
    for sentence, layers in zip(sentences, batched, strict=False):
        assert (layers.shape, layers.dtype) == (
            (model.layers, len(sentence), model.dim),
            np.float32,
        )
        assert np.isfinite(layers).all()
        np.testing.assert_allclose(model.embed_tokens([sentence], 1)[0], layers[1], atol=1e-4)
    texts = list(map(" ".join, sentences))
    assert np.isfinite(model.embed_texts(texts)).all()
    assert model.embed(texts).shape == (len(texts), model.dim)


def test_word_vector_depends_on_context(model):
    first, second = model.embed_tokens([["river", "wave"], ["piano", "wave"]])
    assert abs(first[1] - second[1]).max() > 1e-3


def test_long_text_is_embedded_completely_in_windows(model, sentences, monkeypatch):
    monkeypatch.setattr(model, "window", 16)
    words = " ".join(sentences[:30]).split()
    (rows,) = model.embed_tokens([words])
    assert len(rows) == len(words)
    last_window_start = next(
        start
        for start in range(len(words))
        if sum(map(len, model.split_words([words[start:]])[0])) <= 16
    )
    np.testing.assert_allclose(
        rows[-2:], model.embed_tokens([words[last_window_start:]])[0][-2:], atol=1e-4
    )
    pooled = model.embed_texts([" ".join(words), " ".join([*words[:-1], "tiger"])])
    assert abs(pooled[0] - pooled[1]).max() > 1e-4


@given(st.integers(1, 200), st.integers(2, 40), st.booleans())
def test_windows_output_each_token_once_with_context(length, size, causal):
    windows = list(iter_overlapping_windows(length, size, causal=causal))
    assert [
        index for window in windows for index in range(window.output_start, window.output_stop)
    ] == list(range(length))
    for start, stop, output_start, output_stop in windows:
        assert stop - start == min(size, length)
        assert output_start - start >= min(output_start, size // 4)
        assert causal or stop - output_stop >= min(length - output_stop, size // 4)


def test_invalid_arguments_raise_specific_errors(model):
    with pytest.raises(SpellvecError, match="lists of words"):
        model.embed_tokens(["the", "river"])
    with pytest.raises(SpellvecError, match="layer is 9"):
        model.embed_tokens([["the"]], 9)


def test_a_static_model_has_one_layer(table_model):
    first, empty = table_model.embed_tokens([["river", "unheard"], []])
    np.testing.assert_array_equal(first, table_model.embed(["river", "unheard"], missing="zeros"))
    assert empty.shape == (0, table_model.dim)
