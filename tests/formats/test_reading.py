import gzip
import pickle
import zipfile
from pathlib import Path

import fasttext
import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from gensim.test.utils import datapath

import spellvec
from spellvec import SpellvecError

ROWS = {"2010": [1, 2.5, -3], "Paris": [4, 5, 6e-3], "paris": [7, 8, 9]}
GLOVE = b"2010 1 2.5 -3\nParis 4 5 6e-3\nparis 7 8 9\n"
TEXT = b"3 3\n" + GLOVE


def encode_binary(rows=ROWS, end=b"\n", count=3):
    packed = (
        word.encode() + b" " + np.array(row, "<f4").tobytes() + end for word, row in rows.items()
    )
    return b"%d 3\n" % count + b"".join(packed)


@pytest.fixture
def load_bytes(tmp_path):
    def load_content(content, **options):
        (tmp_path / "vectors.bin").write_bytes(content)
        return spellvec.load(tmp_path / "vectors.bin", **options)

    return load_content


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        TEXT,
        b"\xef\xbb\xbf" + GLOVE,
        b"\xef\xbb\xbf" + TEXT.replace(b"\n", b" \r\n") + b"\r\n\r\n",
        TEXT.replace(b" ", b"\t").rstrip(),
        TEXT.replace(b"\n", b"\r"),
        gzip.compress(TEXT, mtime=0),
        encode_binary(),
        encode_binary(end=b""),
        gzip.compress(encode_binary(), mtime=0),
    ],
)
def test_every_layout_loads_the_same_vectors(load_bytes, content):
    model = load_bytes(content)
    assert model.words == list(ROWS)
    assert np.array_equal(model.vectors, np.array(list(ROWS.values()), np.float32))
    assert "PARIS" not in model
    assert load_bytes(content, limit=2).words == ["2010", "Paris"]


@pytest.mark.parametrize(
    "word", [". . .", "\u00a0", "a\u00a0b", "at name@host", "\u2028", "#", '"', " "]
)
@pytest.mark.parametrize("header", [b"", b"4 3\n"])
def test_words_with_spaces_or_punctuation_are_preserved(load_bytes, header, word):
    model = load_bytes(header + word.encode() + b" 0 1 2\n" + GLOVE)
    assert model.words == [word, *ROWS]
    assert model[word].tolist() == [0, 1, 2]


def test_words_that_are_not_utf8_stay_distinct(load_bytes, tmp_path):
    content = b"caf\xe9 1.0 2.0\ncaf\xe8 3.0 4.0\ncaf\xc3 5.0 6.0\n"
    with pytest.warns(UserWarning, match="3 words are not utf-8"):
        load_bytes(content).save(tmp_path / "model")
    spellvec.load(tmp_path / "model").save(tmp_path / "exported", "glove")
    assert (tmp_path / "exported").read_bytes() == content


def test_duplicate_word_keeps_its_first_vector(load_bytes):
    with pytest.warns(UserWarning, match="1 rows repeat"):
        model = load_bytes(GLOVE + b"Paris 0 0 0\n")
    assert (len(model), model["Paris"][0]) == (3, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html>\n<html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (pickle.dumps({}), "pickle"),
        (b"", "empty"),
        (b"just some prose\nand more of it\n", "not a vector file"),
        (b"\x00\x01\x02" * 99, "no format"),
        (b"4 3\n" + GLOVE, "row 4: the file ends"),
        (b"2 3\n" + GLOVE, "row 3: the file continues"),
        (b"999999999 3\n" + GLOVE, "row 4"),
        (TEXT[:-3], "row 3: 'paris' is followed by 2 numbers"),
        (GLOVE.replace(b"4 5", b"4 4 5"), "row 2: 'Paris' is followed by 4 numbers"),
        (TEXT.replace(b"8", b"nan"), "row 3: a number is NaN"),
        (encode_binary()[:-5], "row 3: the file is cut short"),
        (encode_binary(count=2), "row 3: the file continues"),
        (encode_binary(ROWS | {"Paris": [1, np.nan, 2]}), "row 2: a number is NaN"),
        (gzip.compress(TEXT, mtime=0)[:-9], "cut short"),
    ],
)
def test_unreadable_file_error_states_the_cause(load_bytes, content, message):
    with pytest.raises(SpellvecError, match=message):
        load_bytes(content)


def test_zip_entry_is_selected_by_path(tmp_path):
    path = tmp_path / "glove.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", GLOVE)
        archive.writestr("README", "About these vectors")
    assert spellvec.load(path).words == list(ROWS)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.txt", "only 1 2\n")
    with pytest.raises(SpellvecError, match=r"holds a\.txt, b\.txt\. Choose"):
        spellvec.load(path)
    assert spellvec.load(path / "b.txt").words == ["only"]


def find_gensim_files(*patterns):
    names = {path.name for pattern in patterns for path in Path(datapath("")).glob(pattern)}
    # pretrained.vec declares 3 rows and has 1, so gensim rejects it too.
    return sorted(names - {"pretrained.vec"})


@pytest.mark.parametrize(
    "name",
    [
        *find_gensim_files("*.vec", "*.1-10.cbow1_wind5_*.txt", "*.kv.txt", "*.kv.bin"),
        "word2vec_pre_kv_c",
        "euclidean_vectors.bin",
        "poincare_vectors.bin",
        "test_glove.txt",
    ],
)
def test_gensim_vector_files_match_gensim(name):
    options = {
        "binary": name.endswith(".bin"),
        "no_header": "glove" in name,
        "unicode_errors": "surrogateescape",
    }
    reference, model = (
        KeyedVectors.load_word2vec_format(datapath(name), **options),
        spellvec.load(datapath(name)),
    )
    assert model.words == reference.index_to_key
    np.testing.assert_allclose(model.vectors, reference.vectors, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    find_gensim_files("*fasttext*.bin", "crime-and-punishment.bin", "toy-model*.bin"),
)
def test_gensim_fasttext_files_match_gensim(name):
    if "polarity" in name:
        with pytest.raises(SpellvecError, match="supervised"):
            spellvec.load(datapath(name))
        return
    reference, model = load_facebook_vectors(datapath(name)), spellvec.load(datapath(name))
    word_ids = [
        index for index, word in enumerate(model.words) if word == reference.index_to_key[index]
    ]
    word_ids = [
        index for index in word_ids if model.words[index] != "</s>"
    ]  # gensim gives it n-grams
    assert len(model) == len(reference)
    assert len(word_ids) > len(model) / 2
    np.testing.assert_allclose(model.vectors[word_ids], reference.vectors[word_ids], atol=1e-5)
    unseen = ["unseenword", "naïveté", "неизвестный", "猫😀"]
    np.testing.assert_allclose(model.embed(unseen), reference[unseen], atol=1e-5)


def test_imported_fasttext_model_matches_fasttext(load_bytes):
    path = Path(datapath("crime-and-punishment.bin"))
    reference = fasttext.load_model(str(path))
    texts = ["Он был, и в\tхозяйка", "a\u00a0b  Unseen!\rwords </s>", "", " "]
    for model in (spellvec.load(path), load_bytes(gzip.compress(path.read_bytes()))):
        expected = [reference.get_sentence_vector(text) for text in texts]
        np.testing.assert_allclose(model.embed_texts(texts), expected, atol=1e-5)
        np.testing.assert_allclose(
            model.vectors, [reference[word] for word in reference.words], atol=1e-5
        )
    for end in (30, 200, path.stat().st_size // 2, -1):
        with pytest.raises(SpellvecError, match="cut short"):
            load_bytes(path.read_bytes()[:end])


def test_quantized_classifier_is_rejected(tmp_path, lines):
    (tmp_path / "labeled").write_text(
        "".join(f"__label__{len(line) % 2} {line}\n" for line in lines[:50]), "utf-8"
    )
    classifier = fasttext.train_supervised(
        str(tmp_path / "labeled"), dim=4, bucket=300, wordNgrams=2, thread=12, verbose=0
    )
    classifier.quantize()
    classifier.save_model(str(tmp_path / "model.ftz"))
    with pytest.raises(SpellvecError, match="quantized"):
        spellvec.load(tmp_path / "model.ftz")


def test_binary_file_with_a_text_prefix_is_rejected(load_bytes):
    with pytest.raises(SpellvecError, match="in no format"):
        load_bytes(b"x" * 300 + b"\x00\x01 3.25")
