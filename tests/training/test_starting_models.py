"""Runs that start from a base model: option validation, provenance and resuming."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError
from spellvec.training.loop import Run

SAVED_MODELS = Path(__file__).parents[1] / "formats" / "saved" / "v2"
RUNTIME_OPTIONS = {"quiet": True, "device": "cpu", "threads": 1}
ENCODER_OPTIONS = {"steps": 2, "batch_size": 32}
BASE_MODEL_FIXTURES = {
    "word2vec": "table_model",
    "glove": "table_model",
    "fasttext": "subword_model",
    "bicharaconv": "character_model",
}


@pytest.fixture
def new_lines(topics):
    return [" ".join([*topics[1], "a/b"])] * 40 + [" ".join(topics[2])] * 40


@pytest.fixture
def labeled_file(topics, tmp_path):
    rows = [f"{word} {word}\t{name}" for name, n in (("sea", 0), ("zoo", 3)) for word in topics[n]]
    (tmp_path / "rows.tsv").write_text("\n".join(["text\tlabel", *rows]))
    return tmp_path / "rows.tsv"


@pytest.mark.parametrize("command", ["train", "train from memory", "distill", "finetune"])
def test_a_run_that_replaces_its_source_finishes_once(
    table_model, new_lines, labeled_file, tmp_path, monkeypatch, command
):
    directory = tmp_path / "m"
    (spellvec.load(SAVED_MODELS / "bert") if command == "finetune" else table_model).save(directory)
    options = RUNTIME_OPTIONS | {"output": directory, "overwrite": True, "resume": True}
    run = {
        "train": lambda: spellvec.train(new_lines, "word2vec", init=directory, **options),
        "train from memory": lambda: spellvec.train(
            new_lines, "word2vec", init=spellvec.load(directory), **options
        ),
        "distill": lambda: spellvec.distill(directory, **ENCODER_OPTIONS, **options),
        "finetune": lambda: spellvec.finetune(directory, labeled_file, epochs=1, **options),
    }[command]
    before, first = spellvec.load(directory).fingerprint, run().fingerprint
    assert first != before
    monkeypatch.setattr(Run, "train", None)
    assert run().fingerprint == first


def test_a_first_in_place_run_is_distinct_from_the_previous_run(table_model, new_lines, tmp_path):
    table_model.save(tmp_path / "old" / "m")
    options = RUNTIME_OPTIONS | {"output": tmp_path / "m", "overwrite": True, "resume": True}
    for run_count, source in enumerate([tmp_path / "old" / "m", tmp_path / "m"], 1):
        assert spellvec.train(new_lines, "word2vec", init=source, **options).count("piano") == (
            table_model.count("piano") + 40 * run_count
        )


def test_finetuning_a_different_transformer_is_a_different_run(labeled_file, tmp_path):
    first, other = (spellvec.load(SAVED_MODELS / "bert", device="cpu") for _ in range(2))
    next(other.network.parameters()).data += 1
    options = RUNTIME_OPTIONS | {"output": tmp_path / "m", "resume": True, "epochs": 1}
    spellvec.finetune(first, labeled_file, **options)
    with pytest.raises(SpellvecError, match="already holds a model"):
        spellvec.finetune(other, labeled_file, **options)


def test_resuming_rejects_the_targets_file_of_another_teacher(table_model, subword_model, tmp_path):
    file = tmp_path / "targets.safetensors"
    options = RUNTIME_OPTIONS | {"save_targets": file, "targets_only": True}
    spellvec.distill(table_model, **options)
    options |= ENCODER_OPTIONS | {"output": tmp_path / "m", "resume": True, "targets_only": False}
    with pytest.raises(SpellvecError, match="holds other targets"):
        spellvec.distill(subword_model, **options)
    spellvec.distill(subword_model, overwrite=True, **options)
    spellvec.distill(subword_model, **options)
    np.testing.assert_allclose(spellvec.load(file).vectors, subword_model.vectors, atol=0.05)


def test_different_validation_text_is_a_different_run(train_language_model, sentences, tmp_path):
    valid = tmp_path / "valid.txt"
    options = {"output": tmp_path / "m", "valid": valid, "resume": True, "steps": 2}
    valid.write_text(sentences[0])
    train_language_model("nplm", **options)
    valid.write_text(sentences[1])
    with pytest.raises(SpellvecError, match="already holds a model"):
        train_language_model("nplm", **options)


@pytest.mark.parametrize("method", BASE_MODEL_FIXTURES)
def test_the_saved_tokenizer_is_the_one_that_read_the_corpus(request, new_lines, tmp_path, method):
    options = RUNTIME_OPTIONS | {"epochs": 1} | (ENCODER_OPTIONS if method == "bicharaconv" else {})
    base = request.getfixturevalue(BASE_MODEL_FIXTURES[method])
    spellvec.train(new_lines, method, init=base, split="spaces", output=tmp_path / "m", **options)
    model = spellvec.load(tmp_path / "m")
    assert model.text_tokenizer.tokenize("piano a/b") == ["piano", "a/b"]
    assert "a/b" in model.words


def test_imported_vectors_get_the_requested_tokenizer(table_model, new_lines):
    imported = spellvec.from_vectors(table_model.words, table_model.vectors)
    assert spellvec.train(new_lines, "word2vec", init=imported, **RUNTIME_OPTIONS).tokenizer is None
    model = spellvec.train(new_lines, "word2vec", init=imported, split="spaces", **RUNTIME_OPTIONS)
    assert model.tokenizer.split == "spaces"


def test_the_tokenizer_of_an_older_base_model_reads_the_corpus(new_lines):
    base = spellvec.load(SAVED_MODELS / "table")
    model = spellvec.train(
        [*new_lines, *["col·legi piano"] * 9], "word2vec", init=base, **RUNTIME_OPTIONS
    )
    assert model.tokenizer == base.tokenizer
    assert {"col", "legi"} <= set(model.words)


@pytest.mark.parametrize("method", ["word2vec", "fasttext", "glove"])
def test_the_state_is_kept_with_a_row_for_each_word(request, new_lines, tmp_path, method):
    base = request.getfixturevalue(BASE_MODEL_FIXTURES[method])
    spellvec.train(
        new_lines, method, init=base, keep_state=True, output=tmp_path / "m", **RUNTIME_OPTIONS
    )
    model = spellvec.load(tmp_path / "m")
    inputs, outputs = model.training_state["inputs"], model.training_state["outputs"]
    rows = inputs + outputs if method == "glove" else inputs
    scale = np.linalg.norm(rows) / np.linalg.norm(model.vectors)
    np.testing.assert_allclose(rows, model.vectors * scale, atol=1e-4)
    assert outputs[model.key_to_index["piano"]].any()
    assert not outputs[model.key_to_index["tiger"]].any()


@pytest.mark.parametrize(
    ("method", "option", "message"),
    [
        ("fasttext", {"min_n": 2}, "`min_n` is 2, and the model of `init` needs 3"),
        ("fasttext", {"max_n": 4}, "`max_n` is 4, and the model of `init` needs 6"),
        ("fasttext", {"buckets": 9}, "`buckets` is 9, and the model of `init` needs 5000"),
        ("glove", {"refine": True}, "Drop `refine`"),
        (
            "bicharaconv",
            {"size": "base"},
            "`size` is 'base', and the model of `init` needs 'small'",
        ),
    ],
)
def test_an_option_that_conflicts_with_the_base_model_is_rejected(
    request, new_lines, method, option, message
):
    with pytest.raises(SpellvecError, match=message):
        spellvec.train(
            new_lines, method, init=request.getfixturevalue(BASE_MODEL_FIXTURES[method]), **option
        )


def test_provenance_holds_the_effective_settings_and_an_older_config_reproduces(
    subword_model, new_lines, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    subword_model.save("base")
    model = spellvec.train(new_lines, "fasttext", init="base", **RUNTIME_OPTIONS)
    record = dataclasses.asdict(model.provenance)
    assert (record["settings"]["buckets"], record["settings"]["refine"]) == (5000, False)
    record["settings"] |= {"buckets": 2_000_000, "refine": True}  # as 0.2.0 wrote them
    Path("old.json").write_text(json.dumps(record))
    repeated = spellvec.train(new_lines, config="old.json", **RUNTIME_OPTIONS)
    assert (repeated.fingerprint, repeated.provenance) == (model.fingerprint, model.provenance)
    shutil.move("base", "moved")
    with pytest.raises(SpellvecError, match=r"old\.json records `init` base.*Pass `init`"):
        spellvec.train(new_lines, config="old.json", **RUNTIME_OPTIONS)
    moved = spellvec.train(new_lines, config="old.json", init="moved", **RUNTIME_OPTIONS)
    assert moved.fingerprint == model.fingerprint


@pytest.mark.parametrize("method", ["gpt", "bert"])
def test_saving_preserves_the_fingerprint_of_a_transformer(train_language_model, tmp_path, method):
    model = train_language_model(method, steps=1)
    before = model.fingerprint
    model.save(tmp_path / "m")
    assert before == model.fingerprint == spellvec.load(tmp_path / "m").fingerprint
