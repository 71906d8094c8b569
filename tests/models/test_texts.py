"""Whole texts in the bundled model: correction in context, and the text network."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spellvec
from spellvec import SpellvecError
from spellvec.core.arrays import normalize_rows
from spellvec.models.character.text_network_runtime import WINDOW_SIZE
from spellvec.spelling.bigram_model import CorpusBigrams
from spellvec.text.token_indexer import LINE_END

POOLINGS = ["auto", "mean"]
TEXTS = [
    "my crad dose not work",
    "",
    "teh",
    "How do I top up my account with a cheque?",
    "猫 😡 rtx4090",
    " \n ",
    "the river runs by the old mill " * 30,
    "i wnat to cancle my oder",
]


@pytest.fixture(scope="module")
def english():
    return spellvec.load("en")


def compute_cosine(model, first, second, pooling="auto"):
    left, right = normalize_rows(model.embed_texts([first, second], pooling))
    return left @ right


def correct_text(model, text):
    """Return `text` with each token replaced by its most probable word."""
    words, tokens = model.number_words([text])
    resolved = model.reader.resolve_texts(model.strings(words), tokens)
    indices, offsets, probabilities, _ = resolved.mixtures
    mixtures = [
        indices[start + probabilities[start:stop].argmax()]
        for start, stop in itertools.pairwise(offsets)
    ]
    rows = np.append(np.arange(len(resolved.word_ids)), mixtures).astype(int)[resolved.token_rows]
    return " ".join(model.words[resolved.word_ids[row]] for row in rows)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("it dose not work", "it does not work"),
        ("a low dose of aspirin", "a low dose of aspirin"),
        ("my credit crad was stolen", "my credit card was stolen"),
        ("a sandy bech", "a sandy beach"),
        ("the park bech", "the park bench"),
    ],
)
def test_tokens_are_corrected_in_context(english, typed, expected):
    assert correct_text(english, typed) == expected


@pytest.mark.parametrize("pooling", POOLINGS)
def test_typo_has_the_pooling_weight_of_its_correction(english, pooling):
    assert compute_cosine(english, "teh cat adn teh dog", "the cat and the dog", pooling) > 0.98


@pytest.mark.parametrize("pooling", POOLINGS)
def test_vectors_do_not_depend_on_batch_or_thread_count(english, pooling):
    single_threaded = spellvec.load("en", threads=1)
    unbatched = [single_threaded.embed_texts(text, pooling) for text in TEXTS]
    batched = english.embed_texts(TEXTS * 40, pooling)
    np.testing.assert_allclose(batched, unbatched * 40, atol=1e-5, rtol=0)
    assert batched.any(axis=1)[: len(TEXTS)].tolist() == [bool(text.strip()) for text in TEXTS]
    assert english.embed_texts([], pooling).shape == (0, 300)


@given(st.lists(st.text(max_size=40), max_size=4))
def test_any_text_gets_a_unit_vector_or_zeros(english, texts):
    lengths = np.linalg.norm(english.embed_texts(texts), axis=1)
    assert all(length == 0 or abs(length - 1) < 1e-4 for length in lengths)


def test_text_network_is_order_sensitive_and_stays_in_the_word_space(english):
    pair = "chocolate milk", "milk chocolate"
    assert compute_cosine(english, *pair, "mean") > 0.9999 > 0.995 > compute_cosine(english, *pair)
    vector = english.embed_texts("we sailed the boat into the harbour")
    assert {"harbour", "boat"} & set(dict(english.most_similar(vector)))


def test_long_texts_are_not_truncated(english):
    start = "the committee met again on monday to discuss the budget . " * WINDOW_SIZE
    end = "volcanoes erupt with lava and ash . " * (WINDOW_SIZE // 2)
    gain = compute_cosine(english, start + end, "volcano") - compute_cosine(
        english, start, "volcano"
    )
    assert gain > 0.15


def test_limited_and_pickled_models_embed_texts(english):
    text = "it dose not work with my crad"
    limited = spellvec.load("en", limit=20_000)
    assert limited.embed_texts(text) @ english.embed_texts(text) > 0.98
    copy = pickle.loads(pickle.dumps(limited))
    np.testing.assert_array_equal(copy.embed_texts(text), limited.embed_texts(text))


def test_pooling_is_validated_and_available_on_the_command_line(english, cli):
    with pytest.raises(SpellvecError, match="'auto' or 'mean'"):
        english.embed_texts(["a"], "max")
    for pooling in POOLINGS:
        printed = cli("embed", "--texts", "--pooling", pooling, input="a lost card\n").stdout
        expected = english.embed_texts("a lost card", pooling)
        np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-5)


def test_bigram_model_computes_smoothed_pmi():
    lines = np.array([0, 1, LINE_END] * 8 + [1, 2, LINE_END] * 4)
    bigrams = CorpusBigrams.from_token_ids(["a", "b", "c"], [lines]).bigrams
    pmi = bigrams.compute_pmi(bigrams.slots[[0, 2]], bigrams.slots[[1, 0]])
    seen, unseen = 8.5 / (8 * 12 / 36 + 0.5), 1.0
    assert pmi == pytest.approx(np.log([seen, unseen]), abs=1e-5)
