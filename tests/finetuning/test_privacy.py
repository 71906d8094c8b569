"""A saved classifier stores nothing that occurs in only one distinct training text."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import spellvec
from spellvec.text.sparse_features import hash_ngrams, hash_strings

PUBLIC_ROWS = [
    ("the parcel is late", "shipping"),
    ("where is the parcel", "shipping"),
    ("the driver called the office", "shipping"),
    ("the invoice is wrong", "billing"),
    ("the office called about the invoice", "billing"),
    ("my driver paid the invoice", "billing"),
]


@pytest.fixture(scope="module")
def train_and_read_arrays(tmp_path_factory):
    english = spellvec.load("en")

    def train(*texts):
        rows = PUBLIC_ROWS + [(text, "other") for text in texts]
        output_directory = tmp_path_factory.mktemp("classifier") / "model"
        data = [{"text": text, "label": label} for text, label in rows]
        spellvec.finetune(english, data, output=output_directory, quiet=True)
        return load_file(output_directory / "weights.safetensors")

    return train


def compute_keys(word):
    hashes = np.append(hash_strings([word]), hash_ngrams([word], 2, 5)[0])
    return set((hashes >> np.uint64(32)).tolist())


@pytest.mark.parametrize(
    "texts",
    [
        ["Kyzmuq Juxby has the code 730561"],
        ["Kyzmuq, Kyzmuqs, Juxby Juxby: 730561 and 7305610"],
        ["Kyzmuq Juxby has 730561", "kyzmuq  juxby has 730561!", "KYZMUQ-JUXBY has: 730 561 🙂"],
    ],
    ids=["once", "repeated in a text", "repeated texts"],
)
def test_no_ngram_of_a_single_text_is_stored(train_and_read_arrays, texts):
    arrays, public_arrays = train_and_read_arrays(*texts), train_and_read_arrays("?")
    saved_keys = set(arrays["ngrams"].tolist())
    public_keys = set().union(*(compute_keys(w) for text, _ in PUBLIC_ROWS for w in text.split()))
    assert compute_keys("parcel") <= saved_keys
    for word in ("kyzmuq", "juxby", "730561"):
        assert not (compute_keys(word) - public_keys) & saved_keys
    np.testing.assert_array_equal(arrays["pairs"], public_arrays["pairs"])


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("the code 730561", "the code 948275"),
        ("about driver wrong parcel late office", "about parcel wrong driver late office"),
    ],
    ids=["number", "word order"],
)
def test_no_array_depends_on_a_private_number_or_word_order(train_and_read_arrays, text, variant):
    arrays, variant_arrays = train_and_read_arrays(text), train_and_read_arrays(variant)
    assert arrays.keys() == variant_arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, variant_arrays[name], err_msg=name)


@pytest.mark.parametrize("name", ["margaret", "kowalski", "kyzmuq"])
def test_a_private_name_is_not_embedded(monkeypatch, name):
    english, embedded_texts = spellvec.load("en"), []
    embed_texts = english.embed_texts
    monkeypatch.setattr(
        english, "embed_texts", lambda texts: embedded_texts.extend(texts) or embed_texts(texts)
    )
    rows = [*PUBLIC_ROWS, (f"{name.title()} is late", "shipping"), (f"{name} is late!", "shipping")]
    spellvec.finetune(english, [{"text": t, "label": label} for t, label in rows], quiet=True)
    embedded_words = " ".join(embedded_texts).lower().split()
    assert "parcel" in embedded_words
    assert name not in embedded_words


@pytest.mark.parametrize(
    "words",
    [["Apfel", "Birne", "Hund", "Katze"], ["苹果", "梨子", "小狗", "小猫"]],
    ids=["case", "han"],
)
def test_redaction_keeps_the_words_of_a_closed_vocabulary(tmp_path, words):
    vectors = ["1 0 0.1", "1 0 -0.1", "0 1 0.1", "0 1 -0.1"]
    lines = [f"{word} {vector}\n" for word, vector in zip(words, vectors, strict=True)]
    (tmp_path / "vectors.txt").write_text("".join(lines), "utf-8")
    texts = [f"{word} {suffix}" for word in words[::2] for suffix in ("xx", "yy", word[0] + "zz")]
    data = {"text": texts, "label": [0, 0, 0, 1, 1, 1]}
    classifier = spellvec.finetune(tmp_path / "vectors.txt", data, quiet=True)
    assert classifier.predict(words[1::2], threshold=0.7) == [0, 1]


def test_the_config_has_no_hash_of_the_rows_and_resume_detects_other_rows(tmp_path):
    english = spellvec.load("en")

    def train(directory_name, text, **options):
        data = [{"text": t, "label": label} for t, label in [*PUBLIC_ROWS, (text, "billing")]]
        output_directory = tmp_path / directory_name
        spellvec.finetune(english, data, valid=data, output=output_directory, quiet=True, **options)
        return (output_directory / "config.json").read_text("utf-8")

    config = train("first", "the code 730561")
    assert train("second", "the code 948275") == config
    assert train("first", "the code 730561", resume=True) == config
    with pytest.raises(spellvec.SpellvecError, match="overwrite"):
        train("first", "the invoice is late", resume=True)
