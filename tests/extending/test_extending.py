"""A new method or format needs only one module and one registry entry."""

import importlib
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import spellvec
from spellvec.core import registry


@pytest.fixture(autouse=True)
def _register_extensions(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    settings = importlib.import_module("toy_method").RandomIndexingSettings
    method = registry.Method("Random indexing.", settings, "toy_method:train")
    monkeypatch.setitem(registry.METHODS, "toy", method)
    monkeypatch.setitem(registry.FORMATS, "toy", registry.Format("toy_format"))


def run_command(module, command, *arguments):
    """Run `command` from a fresh execution of `module`, which reads the registry on import."""
    click_command = runpy.run_path(Path(spellvec.__file__).parent / "cli" / f"{module}.py")[command]
    result = CliRunner().invoke(click_command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_registered_method_supports_options_saving_and_the_command_line(
    corpus_file, topic_purity, tmp_path
):
    model = spellvec.train(corpus_file, "toy", quiet=True)
    assert model.dim == 2 * len(model)
    assert topic_purity(model) > 0.9
    with pytest.raises(spellvec.SpellvecError, match="`dim` is 1"):
        spellvec.train(corpus_file, "toy", dim=1)

    run_command("train_commands", "train", "toy", corpus_file, "--dim", 7, "-o", tmp_path / "model")
    retrained = spellvec.train(corpus_file, config=tmp_path / "model", quiet=True)
    assert (retrained.provenance.method, retrained.dim) == ("toy", 7)
    assert retrained.fingerprint == spellvec.load(tmp_path / "model").fingerprint


def test_registered_format_is_written_and_detected_by_content(table_model, tmp_path):
    table_model.save(tmp_path / "model")
    run_command(
        "vector_commands", "convert", tmp_path / "model", tmp_path / "vectors.gz", "--to", "toy"
    )
    loaded = spellvec.load(tmp_path / "vectors.gz", limit=5)
    assert loaded.words == table_model.words[:5]
    assert np.array_equal(loaded.vectors, table_model.vectors[:5])
