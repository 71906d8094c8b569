"""With a simulated GPU available, a test fails if any network is moved to it."""

from pathlib import Path

import pytest
import torch

import spellvec

SAVED = Path(__file__).parents[1] / "formats" / "saved" / "v2"
ON_CPU = {"quiet": True, "device": "cpu", "threads": 1}


@pytest.fixture(autouse=True)
def _forbid_gpu(monkeypatch):
    move = torch.nn.Module.to

    def move_to_cpu_only(network, *arguments, **options):
        assert "cuda" not in arguments
        return move(network, *arguments, **options)

    monkeypatch.setattr(torch.nn.Module, "to", move_to_cpu_only)
    monkeypatch.setattr("spellvec.networks.devices._has_gpu", lambda: True)
    monkeypatch.setattr("spellvec.networks.devices._probe_gpu", lambda index: None)


@pytest.fixture
def rows(topics, tmp_path):
    lines = [f"{word}\t{name}" for name, n in (("sea", 0), ("zoo", 3)) for word in topics[n]]
    (tmp_path / "rows.tsv").write_text("\n".join(["text\tlabel", *lines]))
    return tmp_path / "rows.tsv"


@pytest.mark.parametrize("name", ["task-head", "task-transformer"])
def test_predict_stays_on_the_cpu(cli, name):
    with pytest.raises(AssertionError):
        spellvec.load(SAVED / name)
    (label,) = spellvec.load(SAVED / name, device="cpu").predict(["river"])
    assert cli("predict", SAVED / name, "--device", "cpu", input="river\n").stdout == f"{label}\n"


@pytest.mark.parametrize("name", ["elmo", "bert"])
def test_finetune_and_resume_stay_on_the_cpu(rows, tmp_path, name):
    options = ON_CPU | {"output": tmp_path / "m", "resume": True, "epochs": 1}
    first, resumed = (spellvec.finetune(SAVED / name, rows, **options) for _ in range(2))
    assert resumed.predict(["river", "zebra"]) == first.predict(["river", "zebra"])


def test_distillation_teachers_stay_on_the_cpu(corpus_file):
    targets = spellvec.distill(SAVED / "bert", words=corpus_file, targets_only=True, **ON_CPU)
    assert len(targets) == 41


def test_nplm_scores_on_its_training_device(train_language_model):
    assert train_language_model("nplm", steps=2).score_text(["river ocean"])["perplexity"] > 1


def test_the_init_model_stays_on_the_cpu(lines):
    model = spellvec.train(lines, "word2vec", init=SAVED / "task-head", epochs=1, **ON_CPU)
    assert "zebra" in model.words
