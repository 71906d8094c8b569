"""A saved model contains no directory path of the machine that trained it."""

import shutil
import sys
from pathlib import Path

import pytest

import spellvec

SAVED_MODELS = Path(__file__).parents[1] / "formats" / "saved" / "v2"
RUNTIME_OPTIONS = {"quiet": True, "device": "cpu", "threads": 1}
ENCODER_OPTIONS = {"steps": 2, "batch_size": 32}


@pytest.fixture
def home(tmp_path, table_model, sentences, topics):
    home = tmp_path / "home-of-alice"
    table_model.save(home / "table")
    (home / "valid.txt").write_text("\n".join(sentences[:20]), "utf-8")
    (home / "pairs.tsv").write_text("pianno\tpiano\n")
    rows = [f"{word}\t{name}" for name, n in (("sea", 0), ("zoo", 3)) for word in topics[n]]
    (home / "rows.tsv").write_text("\n".join(["text\tlabel", *rows]))
    return home


def assert_no_private_paths(directory, **expected_settings):
    private_paths = "home-of-alice", sys.prefix, str(Path(spellvec.__file__).parent)
    files = [path for path in directory.rglob("*") if path.is_file()]
    assert not [
        (f.name, text) for f in files for text in private_paths if text.encode() in f.read_bytes()
    ]
    settings = spellvec.load(directory).provenance.settings
    assert {name: settings[name] for name in expected_settings} == expected_settings


def test_init_is_recorded_by_base_name(home, lines):
    spellvec.train(
        lines,
        "word2vec",
        init=home / "table",
        output=home / "m",
        dim=24,
        epochs=1,
        **RUNTIME_OPTIONS,
    )
    assert_no_private_paths(home / "m", init="table")


@pytest.mark.parametrize("method", ["nplm", "gpt"])
def test_valid_is_recorded_by_base_name(home, train_language_model, method):
    train_language_model(method, valid=home / "valid.txt", steps=2, output=home / "m")
    assert_no_private_paths(home / "m", valid="valid.txt")


def test_vectors_is_recorded_by_base_name(home, sentences):
    pairs = [(line, line.upper()) for line in sentences[:100]]
    options = RUNTIME_OPTIONS | {"dim": 8, "steps": 2, "output": home / "m"}
    spellvec.train(pairs, "cove", vectors=home / "table", **options)
    assert_no_private_paths(home / "m", vectors="table")


def test_spellings_and_teachers_are_recorded_by_base_name(home, lines):
    options = ENCODER_OPTIONS | {"spellings": home / "pairs.tsv"}
    spellvec.train(lines, output=home / "trained", **options, dim=24, epochs=1, **RUNTIME_OPTIONS)
    assert_no_private_paths(home / "trained", spellings="pairs.tsv")
    spellvec.distill(home / "table", output=home / "distilled", **options, **RUNTIME_OPTIONS)
    assert_no_private_paths(home / "distilled", spellings="pairs.tsv", teachers=["table"])


@pytest.mark.parametrize("base", ["table", "bert", "gpt"])
def test_finetuning_records_valid_by_base_name(home, base):
    shutil.copytree(SAVED_MODELS / base, home / "base")
    rows = home / "rows.tsv"
    spellvec.finetune(
        home / "base", rows, valid=rows, epochs=1, output=home / "m", **RUNTIME_OPTIONS
    )
    assert_no_private_paths(home / "m", valid="rows.tsv")


@pytest.mark.parametrize("base", ["bert", "gpt"])
def test_a_resaved_transformer_has_no_private_paths(home, base):
    shutil.copytree(SAVED_MODELS / base, home / "base")
    spellvec.load(home / "base").save(home / "m")
    assert_no_private_paths(home / "m")
