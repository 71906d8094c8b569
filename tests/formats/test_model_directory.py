import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError
from spellvec.core import registry
from spellvec.formats import model_directory
from spellvec.io.atomic_write import lock_output
from spellvec.training.saved_settings import read_saved_settings

SAVED_MODELS = Path(__file__).parent / "saved"


@pytest.mark.parametrize("kind", ["table", "subword", "character"])
def test_format_version_1_models_load_unchanged(kind):
    """These directories were written once, and must never be regenerated."""
    model = spellvec.load(SAVED_MODELS / "v1" / kind)
    expected = json.loads((SAVED_MODELS / "v1" / "expected.json").read_text("utf-8"))[kind]
    assert model.words == expected["words"]
    assert model.counts.tolist() == expected["counts"]
    assert sorted(model.training_state) == expected["training_state"]
    for word, vector in expected["vectors"].items():
        assert model.embed([word], missing="zeros")[0] == pytest.approx(vector, abs=1e-4)
    for text, vector in expected["texts"].items():
        assert model.embed_texts([text])[0] == pytest.approx(vector, abs=1e-4)


@pytest.mark.parametrize(
    "path",
    sorted(SAVED_MODELS.glob("v[2-9]/*/")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_later_format_version_models_load_unchanged(path):
    """These directories were written once, and must never be regenerated."""
    model = spellvec.load(path)
    expected = json.loads((path.parent / "expected.json").read_bytes())[path.name]
    sentence = ["river", "ocaen", "猫", "piano"]
    assert model.words == expected["words"]
    np.testing.assert_allclose(
        model.embed_tokens([sentence], "all")[0], expected["tokens"], atol=1e-4
    )
    if "scores" in expected:
        assert model.score_text([" ".join(sentence)]) == pytest.approx(expected["scores"], rel=1e-3)
    if "labels" in expected:
        assert model.predict(sentence) == pytest.approx(expected["labels"], abs=1e-4)
    if probabilities := expected.get("probabilities"):
        np.testing.assert_allclose(
            model.predict_proba([*probabilities]), [*probabilities.values()], atol=1e-4
        )
    if strings := expected.get("strings"):
        np.testing.assert_allclose(model.embed(strings), list(strings.values()), atol=1e-4)
        np.testing.assert_allclose(
            model.embed_texts(" ".join(strings)), expected["text"], atol=1e-4
        )
    if "fingerprint" in expected:
        assert model.fingerprint == expected["fingerprint"]


@pytest.mark.parametrize("path", ["v1/character", "v2/character", "v2/rescaled"])
def test_old_character_model_round_trips_with_its_settings(path, tmp_path):
    old = spellvec.load(SAVED_MODELS / path)
    old.provenance.settings["init"] = str(tmp_path / "private" / "base")
    old.save(tmp_path / "copy")
    copy, words = spellvec.load(tmp_path / "copy"), [*old.words, "ocaen"]
    np.testing.assert_array_equal(copy.embed(words), old.embed(words))
    np.testing.assert_allclose([copy[word] for word in old.words], old.vectors, atol=1e-5)
    assert copy.provenance.settings["init"] == "base"
    if old.provenance.method == "bicharaconv":
        assert read_saved_settings(SAVED_MODELS / path, None)[1]["keep_table"] == "quantised"


def test_every_kind_has_a_saved_model():
    saved = {
        json.loads(path.read_bytes())["kind"] for path in SAVED_MODELS.glob("v[3-9]/*/config.json")
    }
    assert saved == set(registry.KINDS)


@pytest.mark.parametrize("kind", ["character_model", "subword_model", "table_model"])
def test_saved_model_loads_after_a_move_and_with_a_limit(request, tmp_path, kind):
    model = request.getfixturevalue(kind)
    model.save(tmp_path / "here")
    moved = (tmp_path / "here").rename(tmp_path / "there")
    loaded, words = spellvec.load(moved), ["TIGER", "tigre"]
    assert loaded.embed(words, missing="zeros") == pytest.approx(
        model.embed(words, missing="zeros"), abs=1e-6
    )
    assert loaded.provenance == model.provenance
    assert spellvec.load(moved, limit=5).vectors == pytest.approx(model.vectors[:5], abs=1e-6)


def test_overwrite_replaces_only_model_files(table_model, subword_model, tmp_path):
    table_model.save(tmp_path / "model")
    subword_model.save(tmp_path / "model", overwrite=True)
    assert spellvec.load(tmp_path / "model").provenance.method == "fasttext"
    (tmp_path / "model" / "notes.txt").write_text("mine")
    for directory, message in (
        (tmp_path / "model", r"notes\.txt"),
        (tmp_path, "not a model directory"),
    ):
        with pytest.raises(SpellvecError, match=message):
            table_model.save(directory, overwrite=True)
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"


def test_failed_save_preserves_the_previous_model(
    table_model, subword_model, tmp_path, monkeypatch
):
    def raise_disk_full(*arguments):
        raise OSError("No space left on device")

    table_model.save(tmp_path / "model")
    monkeypatch.setattr(model_directory, "save_arrays", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        subword_model.save(tmp_path / "model", overwrite=True)
    assert np.array_equal(spellvec.load(tmp_path / "model").vectors, table_model.vectors)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    "name",
    [
        model_directory.CONFIG_FILE,
        model_directory.WORDS_FILE,
        model_directory.WEIGHTS_FILE,
        "encoder.onnx",
        model_directory.CHECKSUMS_FILE,
    ],
)
def test_truncated_file_is_rejected(character_directory, tmp_path, name):
    copy = shutil.copytree(character_directory, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(SpellvecError, match="damaged"):
        spellvec.load(copy)


def test_newer_format_version_is_rejected(table_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_directory, "FORMAT_VERSION", 99)
        table_model.save(tmp_path / "model")
    with pytest.raises(SpellvecError, match="format version 99"):
        spellvec.load(tmp_path / "model")


def test_crlf_line_endings_pass_the_checksums(character_directory, tmp_path):
    copy = shutil.copytree(character_directory, tmp_path / "copy")
    for path in copy.glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert spellvec.load(copy).words == spellvec.load(character_directory).words


@pytest.mark.parametrize(
    "patched_function", ["model_directory.checksums.write_checksums", "atomic_write.shutil.rmtree"]
)
def test_process_exit_during_save_leaves_a_complete_model(
    table_model, character_directory, tmp_path, patched_function
):
    """The process exits just before the staging directory is renamed, or just after."""
    table_model.save(tmp_path / "model")
    code = f"""
import os, sys, spellvec
from spellvec.formats import model_directory
from spellvec.io import atomic_write
original = {patched_function}
{patched_function} = lambda path, **options: (
    os._exit(9) if ".saving" in str(path) and path.exists() else original(path, **options)
)
spellvec.load(sys.argv[1]).save(sys.argv[2], overwrite=True)
"""
    assert (
        subprocess.run(
            [sys.executable, "-c", code, character_directory, tmp_path / "model"]
        ).returncode
        == 9
    )
    assert spellvec.load(tmp_path / "model").kind == (
        "table" if "checksums" in patched_function else "character"
    )
    table_model.save(tmp_path / "model", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_concurrent_save_to_one_directory_is_rejected(character_directory, tmp_path):
    command = [
        sys.executable,
        "-m",
        "spellvec",
        "convert",
        character_directory,
        tmp_path / "model",
        "--to",
        "spellvec",
    ]
    with lock_output(tmp_path / "model"):
        result = subprocess.run(command, capture_output=True, text=True)
    assert "Another run is writing" in result.stderr
    assert not list(tmp_path.iterdir())
