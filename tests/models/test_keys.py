import gc
import weakref
from pathlib import Path

import numpy as np
import pytest

import spellvec
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary

KEYS = [
    "oak_NOUN",
    "oak",
    "TTG",
    "ttg",
    "🇳🇿",
    "❤️",
    "👍",
    "👍🏿",
    "u.s.",
    "#oak",
    ":)",
    "œuf",
    "well",
]
KEYS += [
    "san jose",
    "san jose state",
    "san",
    "jose",
    "10\u00a0km",
    "/c/en/elm",
    "the\u0301",
    "co",
    ".",
    "1️⃣",
]


def make_one_hot_model(words):
    return TableVectors(Vocabulary(words=words), np.eye(len(words), dtype=np.float32))


def test_text_of_one_key_embeds_as_that_key():
    assert np.array_equal(make_one_hot_model(KEYS).embed_texts(KEYS), np.eye(len(KEYS)))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("an oak_NOUN, (TTG) and Oak.", ["oak_NOUN", "TTG", "oak"]),
        ("TTG/ttg oak_NOUN's", ["TTG", "ttg", "oak_NOUN"]),
        ("oak👍🏿👍🇳🇿❤️!", ["oak", "👍🏿", "👍", "🇳🇿", "❤️"]),
        ("thé, (Thé)", ["the\u0301"]),
        ("👍🏻", ["👍"]),
        ('"U.S.", #oak! :)', ["u.s.", "#oak", ":)"]),
        ("Œuf (/c/en/elm)", ["œuf", "/c/en/elm"]),
        ("(San  Jose), san jose state's san", ["san jose", "san jose state", "san"]),
        ("san, jose 10\u00a0km", ["san", "jose", "10\u00a0km"]),
        ("well-known co\u00adop oak", ["oak"]),
    ],
)
def test_keys_are_found_in_a_text(text, keys):
    model = make_one_hot_model(KEYS)
    np.testing.assert_allclose(model.embed_texts([text])[0], model.embed(keys).mean(0), atol=1e-6)


def test_phrase_never_spans_two_texts():
    model = make_one_hot_model(KEYS)
    assert np.array_equal(model.embed_texts(["san", "jose"]), model.embed(["san", "jose"]))


def test_character_model_without_a_tokenizer_finds_keys():
    model = spellvec.load(Path(__file__).parents[1] / "formats" / "saved" / "v2" / "character")
    model.words[:2], model.counts, model.tokenizer = ["oak_NOUN", "san jose"], None, None
    expected = model.embed(["oak_NOUN", "san jose", "unheard"]).mean(0)
    np.testing.assert_allclose(
        model.embed_texts("oak_NOUN, san jose Unheard!"), expected, atol=1e-5
    )


def test_tokenizer_cache_does_not_prevent_garbage_collection():
    model = make_one_hot_model(KEYS)
    model.embed_texts(["oak"])
    model_reference = weakref.ref(model)
    del model
    gc.collect()
    assert model_reference() is None
