import os
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import spellvec
from spellvec.formats import model_directory
from spellvec.training.checkpoints import Checkpoints, has_checkpoints
from spellvec.training.distributed import ProcessGroup

SAVED_MODELS = Path(__file__).parent / "saved" / "v2"
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(scope="module")
def saved_model():
    return spellvec.load(SAVED_MODELS / "table")


@requires_posix
@pytest.mark.parametrize("format", ["glove", "word2vec-binary", "fasttext-bin", "int8"])
@pytest.mark.parametrize("expected_mode", [0o600, 0o664])
def test_overwritten_file_keeps_its_mode(saved_model, tmp_path, format, expected_mode):
    path = tmp_path / "vectors"
    path.touch()
    path.chmod(expected_mode)
    os.utime(path, (0, 0))
    saved_model.save(path, format, overwrite=True)
    assert get_mode(path) == expected_mode
    assert path.stat().st_mtime > 0


@requires_posix
def test_private_directory_stays_private_during_and_after_save(saved_model, tmp_path, monkeypatch):
    path, staging_modes, save_arrays = tmp_path / "model", [], model_directory.save_arrays
    path.mkdir(mode=0o700)
    monkeypatch.setattr(
        model_directory,
        "save_arrays",
        lambda arrays, file: (
            staging_modes.append(min(map(get_mode, file.parents[:3]))) or save_arrays(arrays, file)
        ),
    )
    saved_model.save(path)
    assert {get_mode(path), *staging_modes} == {0o700}
    for file in path.iterdir():
        file.chmod(0o600)
    spellvec.load(SAVED_MODELS / "character").save(path, overwrite=True)
    assert (path / "encoder.onnx").exists()
    assert (get_mode(path), set(map(get_mode, path.iterdir()))) == (0o700, {0o600})
    Checkpoints(tmp_path / "model.checkpoints", {}, ProcessGroup(), 0).save(
        "a", 1, {"x": np.zeros(1)}
    )
    assert get_mode(tmp_path / "model.checkpoints") == 0o700


def test_clearing_checkpoints_preserves_user_files(tmp_path):
    directory = tmp_path / "model.checkpoints"
    (directory / "partial").mkdir(parents=True)
    (directory / "partial" / "draft.txt").write_text("mine")
    (directory / "notes.safetensors").write_text("mine")
    safetensors.numpy.save_file({"x": np.ones(2)}, directory / "best.safetensors")
    assert not has_checkpoints(directory)
    checkpoints = Checkpoints(directory, {}, ProcessGroup(), 0)
    checkpoints.save("glove", 1, {"x": np.zeros(1)})
    (directory / "copy.safetensors").write_bytes((directory / "glove.safetensors").read_bytes())
    assert has_checkpoints(directory)
    checkpoints.clear()
    remaining = {path.stem for path in directory.rglob("*")}
    assert remaining == {"partial", "draft", "notes", "best", "copy"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's list of mapped files")
@pytest.mark.parametrize(
    ("kind", "format"), [("subword", "spellvec"), ("subword", "fasttext-bin"), ("bert", "spellvec")]
)
def test_loaded_model_maps_no_file_on_windows(tmp_path, monkeypatch, kind, format):
    original = spellvec.load(SAVED_MODELS / kind)
    original.save(tmp_path / "model", format)
    monkeypatch.setattr("spellvec.io.tensor_files.sys", type("sys", (), {"platform": "win32"}))
    model = spellvec.load(tmp_path / "model")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    np.testing.assert_allclose(model["river"], original["river"], atol=1e-6)
