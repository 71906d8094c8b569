import subprocess
import sys

import fasttext
import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors

import spellvec
from spellvec import SpellvecError
from spellvec.core.registry import list_writable_formats
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary


@pytest.mark.parametrize("name", ["plain", "packed.gz"])
@pytest.mark.parametrize(
    "format", sorted(set(list_writable_formats()) - {"int8", "onnx", "projector"})
)
def test_round_trips_are_exact(table_model, tmp_path, format, name):
    table_model.save(tmp_path / name, format)
    loaded = spellvec.load(tmp_path / name)
    assert loaded.words == table_model.words
    assert np.array_equal(loaded.vectors, table_model.vectors)
    with pytest.raises(SpellvecError, match="`overwrite=True`"):
        table_model.save(tmp_path / name, format)


@pytest.mark.parametrize("format", ["word2vec-text", "word2vec-binary", "glove"])
def test_gensim_reads_exported_vectors(character_model, tmp_path, format):
    with pytest.warns(UserWarning, match="unseen"):
        character_model.save(tmp_path / "out", format)
    reference = KeyedVectors.load_word2vec_format(
        tmp_path / "out", binary="binary" in format, no_header=format == "glove"
    )
    assert reference.index_to_key == character_model.words
    assert np.array_equal(reference.vectors, character_model.vectors)


@pytest.mark.parametrize("kind", ["subword_model", "table_model"])
def test_fasttext_and_gensim_read_exported_bin(request, tmp_path, kind):
    model, path = request.getfixturevalue(kind), str(tmp_path / "model.bin")
    model.save(path, "fasttext-bin")
    words = model.words + ["tigers", "naïveté"] * model.open_vocabulary
    for reference in (fasttext.load_model(path), load_facebook_vectors(path), spellvec.load(path)):
        np.testing.assert_allclose(
            [reference[word] for word in words], model.embed(words), atol=1e-5
        )


def test_bin_dictionary_larger_than_the_read_buffer_round_trips(tmp_path):
    words = [f"{index}{'é' * (index % 40)}" for index in range(30_000)]
    counts = np.arange(len(words), 0, -1)
    rows = np.random.default_rng(0).random((len(words), 2), np.float32)
    TableVectors(Vocabulary(words=words, counts=counts), rows).save(tmp_path / "a", "fasttext-bin")
    loaded = spellvec.load(tmp_path / "a")
    assert loaded.words == words
    assert np.array_equal(loaded.counts, counts)
    assert np.array_equal(loaded.vectors, rows)


def test_spacy_reads_exported_text(table_model, tmp_path):
    from spacy import load

    table_model.save(tmp_path / "vectors.txt", "word2vec-text")
    command = ["-m", "spacy", "init", "vectors", "xx", tmp_path / "vectors.txt", tmp_path / "nlp"]
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    vocab = load(tmp_path / "nlp").vocab
    assert np.array_equal([vocab[word].vector for word in table_model.words], table_model.vectors)


@pytest.mark.parametrize(
    "format",
    sorted(set(list_writable_formats()) - {"spellvec", "int8", "onnx", "csv", "projector"}),
)
def test_whitespace_in_a_word_is_replaced_with_a_warning(tmp_path, format):
    model = TableVectors(Vocabulary(words=["new york", "a b", "a_b"]), np.eye(3, dtype=np.float32))
    with pytest.warns(UserWarning, match="2 words get _ in its place; 1 of those are left out"):
        model.save(tmp_path / "out", format)
    loaded = spellvec.load(tmp_path / "out")
    assert loaded.words == ["new_york", "a_b"]
    assert loaded["a_b"].tolist() == [0, 0, 1]


def test_csv_and_projector_exports_round_trip_with_escaped_formulas(tmp_path):
    words = ["new york", 'a,"b"', "=1+1", "été", "two\tcells"]
    model = spellvec.from_vectors(words, np.arange(15).reshape(5, 3) / 7, counts=[5, 4, 3, 2, 1])
    model.save(tmp_path / "table.csv", "csv")
    loaded = spellvec.load(tmp_path / "table.csv")
    assert loaded.words == [*words[:2], "'=1+1", *words[3:]]
    np.testing.assert_array_equal(loaded.vectors, model.vectors)

    model.save(tmp_path / "projector", "projector")
    labels = (tmp_path / "projector" / "metadata.tsv").read_text("utf-8").splitlines()
    assert (labels[0], labels[5]) == ("word\tcount", "two cells\t1")
    rows = np.loadtxt(tmp_path / "projector" / "vectors.tsv", np.float32, delimiter="\t")
    np.testing.assert_array_equal(rows, model.vectors)
