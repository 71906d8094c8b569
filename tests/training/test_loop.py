import random
import signal
import subprocess
import sys

import pytest
import torch

import spellvec
from spellvec import SpellvecError
from spellvec.methods.bicharaconv.encoder_training import FittingStage
from spellvec.methods.glove.glove_training import GloveStage
from spellvec.methods.word2vec.prediction_stage import PredictionStage
from spellvec.training.muon import compute_whitening_matrix
from spellvec.training.network_stage import NetworkStage


def interrupt_at(monkeypatch, stage, interrupt_step):
    run_step = stage.run_step

    def signal_and_run_step(self, step):
        if step == interrupt_step:
            signal.raise_signal(signal.SIGTERM)
        return run_step(self, step)

    monkeypatch.setattr(stage, "run_step", signal_and_run_step)


def read_files(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize(
    ("method", "stage"),
    [("word2vec", PredictionStage), ("fasttext", PredictionStage), ("glove", GloveStage)],
)
def test_a_resumed_run_ends_with_the_same_bytes(
    corpus_file, tiny, tmp_path, monkeypatch, method, stage
):
    spellvec.train(corpus_file, method, output=tmp_path / "complete", **tiny)
    options = tiny | {"output": tmp_path / "resumed"}
    interrupt_at(monkeypatch, stage, 20)  # a run that restarted would be interrupted again
    with pytest.raises(KeyboardInterrupt, match="`resume=True`"):
        spellvec.train(corpus_file, method, **options)
    with pytest.raises(SpellvecError, match="unfinished run"):
        spellvec.train(corpus_file, method, **options)
    with pytest.raises(SpellvecError, match="seed was 0 and is now 1"):
        spellvec.train(corpus_file, method, resume=True, seed=1, **options)
    spellvec.train(corpus_file, method, resume=True, **options)
    assert read_files(tmp_path / "resumed") == read_files(tmp_path / "complete")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["complete", "resumed"]


def test_stage_two_resumes_with_the_same_bytes(
    corpus_file, character_directory, tiny, tmp_path, monkeypatch
):
    options = tiny | {"output": tmp_path / "resumed", "steps": 60, "batch_size": 128}
    interrupt_at(monkeypatch, FittingStage, 45)
    with pytest.raises(KeyboardInterrupt):
        spellvec.train(corpus_file, **options)
    monkeypatch.setattr(PredictionStage, "run_step", None)  # stage one must not run again
    spellvec.train(corpus_file, resume=True, **options)
    assert read_files(tmp_path / "resumed") == read_files(character_directory)


@pytest.mark.parametrize("method", ["nplm", "cove", "elmo", "gpt", "bert"])
def test_language_models_resume_with_the_same_bytes(
    train_language_model, language_directory, tmp_path, monkeypatch, method
):
    expected_directory = language_directory(method)
    interrupt_at(monkeypatch, NetworkStage, 40)
    with pytest.raises(KeyboardInterrupt):
        train_language_model(method, output=tmp_path / "resumed")
    train_language_model(method, output=tmp_path / "resumed", resume=True)
    assert read_files(tmp_path / "resumed") == read_files(expected_directory)


def test_resuming_reports_a_changed_corpus_or_version_and_a_corrupt_checkpoint(
    lines, tiny, tmp_path, monkeypatch
):
    options = tiny | {"output": tmp_path / "model", "resume": True}
    interrupt_at(monkeypatch, PredictionStage, 3)
    with pytest.raises(KeyboardInterrupt):
        spellvec.train(lines, "word2vec", **options)
    with pytest.raises(SpellvecError, match="the data's words was 18000 and is now 17988"):
        spellvec.train(lines[1:], "word2vec", **options)
    with monkeypatch.context() as patch:
        patch.setattr("spellvec.training.job._get_package_versions", lambda: {"spellvec": "99"})
        with pytest.raises(SpellvecError, match=r"spellvec was .* and is now '99'"):
            spellvec.train(lines, "word2vec", **options)
    (checkpoint,) = (tmp_path / "model.checkpoints").iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:-2] + b"!!")
    with pytest.raises(SpellvecError, match="is damaged"):
        spellvec.train(lines, "word2vec", **options)


def test_resuming_a_finished_run_trains_nothing(lines, tiny, tmp_path, monkeypatch):
    options = tiny | {"output": tmp_path / "model", "resume": True}
    first = spellvec.train(lines, "word2vec", **options)
    monkeypatch.setattr(PredictionStage, "run_step", None)
    assert (spellvec.train(lines, "word2vec", **options).vectors == first.vectors).all()
    with pytest.raises(SpellvecError, match="already holds a model"):
        spellvec.train(lines, "word2vec", seed=1, **options)


def test_config_reproduces_a_run(cli, corpus_file, tiny, tmp_path):
    spellvec.train(
        corpus_file, "fasttext", output=tmp_path / "first", keep_case=True, buckets=99, **tiny
    )
    config = tmp_path / "first" / "config.json"
    cli("train", "--config", config, corpus_file, "-o", tmp_path / "again", "--device", "cpu")
    assert read_files(tmp_path / "again") == read_files(tmp_path / "first")
    cli("train", "fasttext", corpus_file, "--config", config, "--dim", 6, "-o", tmp_path / "other")
    other = spellvec.load(tmp_path / "other")
    assert (other.dim, other.ngrams.buckets) == (6, 99)
    with pytest.raises(SpellvecError, match="a run of fasttext, not of train glove"):
        spellvec.train(corpus_file, "glove", config=config)


@pytest.mark.parametrize(
    ("method", "base"),
    [("word2vec", "table_model"), ("glove", "table_model"), ("fasttext", "subword_model")],
)
def test_continued_training_extends_the_vocabulary(request, topics, tiny, method, base):
    base, rng = request.getfixturevalue(base), random.Random(0)
    lines = [
        " ".join(rng.choices([*topics[1], "zorblax"] if line % 2 else topics[2], k=8))
        for line in range(300)
    ]
    model = spellvec.train(lines, method, init=base, **tiny | {"epochs": 15})
    assert set(model.words) == {*base.words, "zorblax"}
    assert model.count("piano") > base.count("piano")
    assert model.most_similar("zorblax")[0][0] in topics[1]
    assert model.embed(topics[0]) == pytest.approx(base.embed(topics[0]), abs=1e-4)


def test_running_out_of_gpu_memory_names_the_setting(train_language_model, monkeypatch):
    def raise_out_of_memory(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(NetworkStage, "run_step", raise_out_of_memory)
    with pytest.raises(SpellvecError, match=r"GPU ran out of memory.*`batch_size`"):
        train_language_model("nplm")


def test_muon_equalizes_singular_values():
    matrix = (
        torch.randn(16, 40, generator=torch.Generator().manual_seed(0))
        * torch.logspace(0, -1.5, 16)[:, None]
    )
    matrix /= matrix.norm()
    singular_values = torch.linalg.svdvals(compute_whitening_matrix(matrix @ matrix.T) @ matrix)
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.25


def test_training_leaves_openmp_nesting_disabled(corpus_file):
    code = f"""
import spellvec, threadpoolctl
spellvec.train({str(corpus_file)!r}, "word2vec", dim=8, epochs=1, quiet=True)
import torch
for library in threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers:
    print(library.dynlib.omp_get_nested())
"""
    nested_flags = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True
    ).stdout
    assert set(nested_flags.split()) == {b"0"}
