"""Every method on a GPU: a real one if there is one, and otherwise a simulated device."""

import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import spellvec
from spellvec import SpellvecError
from spellvec.networks import devices

HAS_GPU = torch.cuda.is_available()
STATIC_OPTIONS = {"dim": 24, "sample": 0, "epochs": 1}
ENCODER_OPTIONS = STATIC_OPTIONS | {"size": "small", "steps": 4, "batch_size": 64}


@pytest.fixture(scope="module")
def train_on_gpu(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)
        child = importlib.import_module("gpu_process")
        initializer = None if HAS_GPU else child.start_simulated_gpu
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer) as process:

            def train(corpus, method, **options):
                directory = tmp_path_factory.mktemp("gpu") / method
                process.submit(child.train_and_embed, corpus, method, directory, options).result()
                return spellvec.load(directory, device="cpu")

            yield train


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("word2vec", {}),
        ("word2vec", {"cbow": True}),
        ("word2vec", {"loss": "softmax"}),
        ("fasttext", {"buckets": 500}),
    ],
)
def test_static_embeddings_match_the_cpu(train_on_gpu, lines, method, options):
    options = STATIC_OPTIONS | options | {"refine": False}
    on_cpu = spellvec.train(lines[:150], method, device="cpu", quiet=True, **options)
    on_gpu = train_on_gpu(lines[:150], method, **options)
    np.testing.assert_allclose(on_gpu.vectors, on_cpu.vectors, atol=0.02)


def test_glove_learns(train_on_gpu, lines, topic_purity):
    assert topic_purity(train_on_gpu(lines, "glove", **STATIC_OPTIONS | {"epochs": 2})) > 0.8


@pytest.mark.parametrize(
    "options", [{"keep_table": "none"}, {"recipe": "end-to-end", "batch_size": 110}]
)
def test_an_encoder_learns(train_on_gpu, lines, topic_purity, options):
    """The encoder alone gives the vectors. Without patterns, it starts from random weights."""
    options = ENCODER_OPTIONS | {"steps": 20, "epochs": 4, "patterns": False} | options
    long_word_lines = ["x" * 60 + " river"] * 5  # wider than the captured graph
    model = train_on_gpu([*lines[:600], *long_word_lines], "bicharaconv", **options)
    assert topic_purity(model) > 0.7


def test_the_triplet_objective_learns(train_on_gpu, lines, topic_purity):
    options = ENCODER_OPTIONS | {"objective": "triplet", "epochs": 12}
    assert topic_purity(train_on_gpu(lines[:600], "bicharaconv", **options)) > 0.7


@pytest.mark.parametrize("method", ["nplm", "cove", "elmo", "gpt", "bert"])
def test_a_language_model_learns(train_on_gpu, sentences, table_model, tmp_path, method):
    corpus, options = sentences[:200], {"dim": 32, "steps": 6, "batch_size": 256}
    if method == "cove":
        table_model.save(tmp_path / "table")
        corpus, options["vectors"] = [(s, s.upper()) for s in corpus], str(tmp_path / "table")
    curve = train_on_gpu(corpus, method, **options).provenance.report[f"{method}_curve"]
    assert curve[-1] < curve[0]


@pytest.fixture
def unsupported_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=RuntimeError("no kernel image\nmore")))
    monkeypatch.setattr(devices, "_probe_gpu", devices._probe_gpu.__wrapped__)


@pytest.mark.usefixtures("unsupported_gpu")
def test_an_unusable_gpu_falls_back_to_the_cpu_with_a_warning():
    with pytest.warns(UserWarning, match=r"\(no kernel image\), so the CPU is used"):
        assert devices.resolve_device("auto") == "cpu"
    with pytest.raises(SpellvecError, match="no kernel image"):
        devices.resolve_device("cuda")


def test_more_processes_than_gpus_are_rejected(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    devices.validate_gpu_count("auto", 2)
    devices.validate_gpu_count("cpu", 3)
    with pytest.raises(SpellvecError, match="3 processes, and has GPUs for 2"):
        devices.validate_gpu_count("auto", 3)


@pytest.fixture
def working_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    monkeypatch.setattr(devices, "_probe_gpu", lambda index: None)


@pytest.mark.usefixtures("working_gpu")
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("word2vec", STATIC_OPTIONS),
        ("fasttext", STATIC_OPTIONS),
        ("glove", STATIC_OPTIONS),
        ("bicharaconv", ENCODER_OPTIONS),
    ],
)
def test_auto_keeps_static_methods_on_the_cpu(lines, method, options):
    model = spellvec.train(lines[:150], method, quiet=True, **options)
    assert model.provenance.settings["device"] == "cpu"


@pytest.mark.usefixtures("working_gpu")
def test_auto_distills_an_encoder_on_the_cpu(table_model):
    model = spellvec.distill(table_model, steps=2, batch_size=64, quiet=True)
    assert model.provenance.settings["device"] == "cpu"
