import pickle

import numpy as np
import pytest

import spellvec
from spellvec.core.arrays import normalize_rows
from spellvec.methods.bicharaconv import product_quantization
from spellvec.models.character.quantized_embeddings import QuantizedEmbeddings


@pytest.fixture
def embeddings():
    rng = np.random.default_rng(0)
    return normalize_rows((rng.normal(size=(900, 50)) * np.linspace(2, 1, 50)).astype(np.float32))


@pytest.fixture
def quantized(embeddings, monkeypatch):
    monkeypatch.setattr(product_quantization, "_MAX_EIGHT_BIT_SIZE", 0)
    monkeypatch.setattr(product_quantization, "_BAND_STARTS", (300, 600))
    return product_quantization.quantize_embeddings(embeddings)


def test_frequent_words_get_more_bits(embeddings, quantized):
    cosines = (quantized.to_matrix() * embeddings).sum(axis=1).reshape(3, 300).mean(axis=1)
    assert (cosines > [0.994, 0.975, 0.945]).all()
    assert len(quantized.codes) == 300 * (25 + 17 + 13)
    np.testing.assert_allclose(np.linalg.norm(quantized.to_matrix(), axis=1), 1, atol=1e-5)


def test_all_access_methods_decode_identical_rows(quantized):
    matrix, indices = quantized.to_matrix(), np.array([899, 0, 450, 0, 1, 2, 3, 600])
    quantized.get_row(0)[:] = 0  # the returned row must be a copy
    assert np.array_equal([quantized.get_row(index) for index in indices], matrix[indices])
    assert np.array_equal(pickle.loads(pickle.dumps(quantized)).get_rows(indices), matrix[indices])
    assert np.array_equal(
        QuantizedEmbeddings.from_state(quantized.to_state(), 400).to_matrix(), matrix[:400]
    )


def test_uncentered_embeddings_keep_their_scale(embeddings):
    shifted = embeddings * np.linspace(1, 9, len(embeddings), dtype=np.float32)[:, None] + 30
    errors = product_quantization.quantize_embeddings(shifted).to_matrix() - shifted
    assert (np.linalg.norm(errors, axis=1) < 0.05 * np.linalg.norm(shifted - 30, axis=1)).all()


def test_unchanged_rows_are_not_requantized(embeddings, quantized):
    source_rows = np.array([700, -1, 5, 400])
    extended = np.vstack(
        [quantized.get_row(700), -embeddings[0], quantized.get_row(5), quantized.get_row(400)]
    )
    requantized = product_quantization.requantize_embeddings(
        extended, quantized, source_rows
    ).to_matrix()
    assert np.array_equal(requantized[source_rows >= 0], extended[source_rows >= 0])
    assert requantized[1] @ extended[1] > 0.99


def test_known_words_do_not_run_the_encoder(character_directory, monkeypatch):
    model = spellvec.load(character_directory)
    monkeypatch.setattr(type(model.encoder), "encode", None)
    np.testing.assert_array_equal(model["tiger"], model.vectors[model.key_to_index["tiger"]])
    assert model.embed_texts(["the tiger"]).any()


def test_fingerprint_depends_on_the_vectors(character_model, character_directory, cli, tmp_path):
    character_model.save(tmp_path / "copy")
    assert spellvec.load(tmp_path / "copy").fingerprint == character_model.fingerprint
    assert character_model.fingerprint in cli("info", character_directory).stdout
    assert spellvec.load(character_directory, limit=9).fingerprint != character_model.fingerprint
    first, second = (spellvec.from_vectors(["a", "b"], np.eye(2) * scale) for scale in (1, 2))
    assert first.fingerprint != second.fingerprint
