import fnmatch
import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError

SAVED_MODELS = Path(__file__).parent / "saved" / "v2"


@pytest.fixture
def hub_repositories(monkeypatch, tmp_path):
    """A mock hub: directories by repository ID, filtered as by the real client."""
    repositories = {}

    def snapshot_download(name, revision, allow_patterns, ignore_patterns):
        name += f"@{revision}" if revision else ""
        if name not in repositories:
            raise OSError("404 Client Error")
        for path in filter(lambda path: path.is_file(), repositories[name].rglob("*")):
            file = path.relative_to(repositories[name])
            is_allowed, is_ignored = (
                any(fnmatch.fnmatch(file.as_posix(), p) for p in patterns)
                for patterns in (allow_patterns, ignore_patterns)
            )
            if is_allowed and not is_ignored:
                (tmp_path / "cache" / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, tmp_path / "cache" / file)
        return tmp_path / "cache"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.chdir(tmp_path)
    return repositories


def test_model_loads_by_hub_id(hub_repositories, language_directory, language_model, tmp_path):
    hub_repositories["someone/elmo"] = shutil.copytree(
        language_directory("elmo"), tmp_path / "repository"
    )
    (tmp_path / "repository" / "pytorch_model.bin").touch()
    np.testing.assert_allclose(
        spellvec.load("someone/elmo")["rivre"], language_model("elmo")["rivre"], atol=1e-5
    )
    assert not (tmp_path / "cache" / "pytorch_model.bin").exists()
    with pytest.raises(SpellvecError, match="Hugging Face hub failed"):
        spellvec.load("someone/else")


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/3"])
def test_revision_can_be_pinned(hub_repositories, revision):
    hub_repositories["someone/table"], hub_repositories[f"someone/table@{revision}"] = (
        SAVED_MODELS / "table",
        SAVED_MODELS / "subword",
    )
    assert spellvec.load(f"someone/table@{revision}").kind == "subword"
    assert spellvec.load("someone/table", revision=revision).kind == "subword"
    assert spellvec.load("someone/table").kind == "table"
    with pytest.raises(SpellvecError, match="one revision"):
        spellvec.load("someone/table@v2", revision=revision)


def test_sentence_transformer_modules_are_downloaded(hub_repositories, tmp_path):
    repository = hub_repositories["someone/encoder"] = tmp_path / "repository"
    shutil.copytree(SAVED_MODELS / "bert", repository / "0_Transformer")
    for name in ("1_Pooling", "onnx"):
        (repository / name).mkdir()
        (repository / name / "config.json").write_text('{"pooling_mode": ["cls", "max"]}')
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{path[2:]}"}
        for path in ("0_Transformer", "1_Pooling", "2_Normalize")
    ]
    (repository / "modules.json").write_text(json.dumps(modules))
    vector = spellvec.load("someone/encoder")["river"]
    assert (len(vector), np.linalg.norm(vector)) == (8, pytest.approx(1))
    assert not (tmp_path / "cache" / "onnx").exists()


@pytest.mark.parametrize("path", ["models/mistyped", "dta/vectors.txt", "mistyped", "./a/b"])
def test_mistyped_path_is_not_sent_to_the_hub(hub_repositories, tmp_path, path):
    (tmp_path / "models").mkdir()
    with pytest.raises(SpellvecError, match=r"does not exist\. Give"):
        spellvec.load(path)
