import json
import random
import signal

import numpy as np
import pandas
import pytest
import torch
import transformers

import spellvec
from spellvec import SpellvecError
from spellvec.finetuning import head_predictor
from spellvec.finetuning.network_tuning import TuningStage
from spellvec.training import network_stage

NAMES = ["sea", "music", "money", "zoo"]
LSTM_OPTIONS = {"quiet": True, "device": "cpu", "threads": 1, "epochs": 6, "learning_rate": 0.003}
LSTM_OPTIONS |= {"head": "lstm"}
DEFAULT_HEAD_OPTIONS = LSTM_OPTIONS | {"head": None}


@pytest.fixture(scope="module")
def files(tmp_path_factory, topics):
    rng, directory = random.Random(0), tmp_path_factory.mktemp("tasks")

    def sample_text(topic):
        return " ".join(rng.choices(topics[topic], k=rng.randrange(3, 7)))

    def sample_row(task):
        first = rng.randrange(4)
        if task == "tags":
            topic_ids = rng.choices(range(4), k=5)
            return {
                "tokens": [rng.choice(topics[n]) for n in topic_ids],
                "tags": [NAMES[n] for n in topic_ids],
            }
        if task == "pairs":
            return {
                "sentence1": "which one",
                "sentence2": sample_text(first),
                "label": NAMES[first],
            }
        if task == "multilabel":
            topic_ids = rng.sample(range(4), rng.randrange(1, 3))
            return {
                "text": " ".join(map(sample_text, topic_ids)),
                "labels": [NAMES[n] for n in topic_ids],
            }
        return {
            "text": sample_text(first),
            "label": NAMES[first] if task == "classes" else first + 0.5,
        }

    for task in ("classes", "scores", "pairs", "tags", "multilabel"):
        (directory / task).write_text(
            "".join(json.dumps(sample_row(task)) + "\n" for _ in range(300))
        )
    return directory


@pytest.mark.parametrize("task", ["classes", "scores", "pairs", "tags"])
@pytest.mark.parametrize("method", ["table", "gpt", "bert"])
def test_each_task_is_learned_and_saved(files, table_model, language_model, tmp_path, method, task):
    base = table_model if method == "table" else language_model(method)
    before = base.embed(["river"])
    tuned = spellvec.finetune(
        base,
        files / task,
        output=tmp_path / "tuned",
        **LSTM_OPTIONS if method in ("table", "elmo", "cove", "nplm") else DEFAULT_HEAD_OPTIONS,
    )
    assert tuned.provenance.report["held_out"]["pearson" if task == "scores" else "accuracy"] > 0.8
    rows = (
        [("which one", "tiger zebra monkey"), ("", "")]
        if task == "pairs"
        else ["tiger zebra monkey", ""]
    )
    predicted = spellvec.load(tmp_path / "tuned").predict(rows)
    if task == "scores":
        assert predicted == pytest.approx(tuned.predict(rows), abs=1e-4)
        assert predicted[0] > 2.5
    else:
        assert predicted == tuned.predict(rows)
        assert predicted == ([["zoo"] * 3, []] if task == "tags" else ["zoo", None])
        first = np.atleast_2d(tuned.predict_proba(rows)[0])
        assert {tuned.labels[index] for index in first.argmax(axis=1)} == {"zoo"}
        np.testing.assert_allclose(first.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(base.embed(["river"]), before)


@pytest.mark.parametrize("method", ["table", "gpt"])
def test_a_network_learns_a_multilabel_task(files, table_model, language_model, method):
    base = table_model if method == "table" else language_model(method)
    tuned = spellvec.finetune(base, files / "multilabel", **LSTM_OPTIONS | {"epochs": 10})
    (predicted,) = tuned.predict(["tiger zebra monkey rabbit violin piano melody singer"])
    assert sorted(predicted) == ["music", "zoo"]


def test_the_elmo_layer_mix_is_learned(files, language_model):
    tuned = spellvec.finetune(language_model("elmo"), files / "tags", **LSTM_OPTIONS)
    mix = tuned.provenance.report["layer_mix"]
    assert sum(mix["shares"]) == pytest.approx(1, abs=0.01)
    assert len(set(mix["shares"])) > 1
    assert mix["gamma"] != 1
    probe = spellvec.finetune(
        language_model("elmo"), files / "tags", layer=0, **LSTM_OPTIONS | {"head": "linear"}
    )
    assert "layer_mix" not in probe.provenance.report


def test_language_weight_adds_the_auxiliary_loss(files, language_model):
    options = DEFAULT_HEAD_OPTIONS | {"epochs": 1, "rows": 32}
    losses = [
        spellvec.finetune(
            language_model("gpt"), files / "classes", language_weight=weight, **options
        ).provenance.report["finetune_loss"][0]
        for weight in (0, 1)
    ]
    assert losses[1] > losses[0] + 1


@pytest.mark.parametrize("method", ["gpt", "bert"])
def test_predictions_match_the_transformers_library(files, language_model, tmp_path, method):
    tuned = spellvec.finetune(
        language_model(method),
        files / "scores",
        output=tmp_path / "tuned",
        **DEFAULT_HEAD_OPTIONS | {"epochs": 1},
    )
    network = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "tuned")
    encoded = transformers.AutoTokenizer.from_pretrained(tmp_path / "tuned")(
        "piano tiger", return_tensors="pt"
    )
    with torch.no_grad():
        expected = network(**encoded).logits.item() * tuned.task.std + tuned.task.mean
    assert tuned.predict(["piano tiger", "a longer text, to pad the first"])[0] == pytest.approx(
        expected, abs=1e-4
    )


def test_long_rows_are_fully_tagged_or_truncated_with_a_warning(files, language_model):
    options = DEFAULT_HEAD_OPTIONS | {"epochs": 1, "rows": 16}
    tagger = spellvec.finetune(language_model("bert"), files / "tags", **options)
    assert len(tagger.predict(["x y " * 3000])[0]) == 6000
    with pytest.warns(UserWarning, match="are cut"):
        spellvec.finetune(language_model("gpt"), files / "pairs", **options).predict(
            [("x " * 300, "y " * 200)]
        )


@pytest.mark.parametrize(
    ("method", "task"), [("cove", "pairs"), ("gpt", "scores"), ("bert", "tags")]
)
def test_finetuning_runs_in_mixed_precision(files, language_model, monkeypatch, method, task):
    monkeypatch.setattr(network_stage, "has_fast_bfloat16", lambda device: True)
    tuned = spellvec.finetune(
        language_model(method), files / task, **DEFAULT_HEAD_OPTIONS | {"rows": 16}
    )
    losses = tuned.provenance.report["finetune_loss"]
    assert losses[-1] < losses[0]


def test_finetuning_resumes(files, table_model, tmp_path, monkeypatch):
    uninterrupted, run_step = (
        spellvec.finetune(table_model, files / "scores", **LSTM_OPTIONS),
        TuningStage.run_step,
    )
    monkeypatch.setattr(
        TuningStage,
        "run_step",
        lambda self, n: (n == 9 and signal.raise_signal(signal.SIGINT)) or run_step(self, n),
    )
    with pytest.raises(KeyboardInterrupt):
        spellvec.finetune(table_model, files / "scores", output=tmp_path / "m", **LSTM_OPTIONS)
    resumed = spellvec.finetune(
        table_model, files / "scores", output=tmp_path / "m", resume=True, **LSTM_OPTIONS
    )
    assert resumed.predict(["tiger"]) == uninterrupted.predict(["tiger"])


def test_the_finetune_and_predict_commands(cli, files, character_directory, tmp_path):
    trained = cli(
        "finetune", character_directory, files / "classes", "-o", tmp_path / "m", "--epochs", 3
    )
    assert trained.stdout.startswith("accuracy\t1.0\n")
    for text in (
        "tigre zebra\r\norchestar piano",
        'id,Text\n1,"tigre, zebra"\n2,orchestar piano\n',
    ):
        assert cli("predict", tmp_path / "m", input=text).stdout == "zoo\nmusic\n"
    assert len(cli("predict", tmp_path / "m", files / "classes").stdout.splitlines()) == 300
    with pytest.raises(SpellvecError, match="not been fine-tuned"):
        cli("predict", character_directory, input="tiger")


def write_rows(path, rows):
    path.write_text("".join(json.dumps({"text": t, "label": label}) + "\n" for t, label in rows))
    return path


def test_a_class_with_one_repeated_text_is_learned(table_model, topics, tmp_path):
    rows = [("tiger zebra", "zoo")] * 60 + [(word, "sea") for word in topics[0]]
    tuned = spellvec.finetune(table_model, write_rows(tmp_path / "rows", rows), **LSTM_OPTIONS)
    assert tuned.provenance.corpus["rows"] == 68
    assert tuned.predict(["tiger zebra", "river"]) == ["zoo", "sea"]
    frame = pandas.DataFrame({"id": [1, 2, 3], "Text": ["river", "tiger zebra", None]})
    assert tuned.predict(frame) == ["sea", "zoo", *tuned.predict([""])]


def test_training_without_held_out_rows_reports_no_metrics(table_model, tmp_path):
    rows = write_rows(tmp_path / "rows", [("tiger", "zoo"), ("river", "sea")] * 20)
    tuned = spellvec.finetune(table_model, rows, **LSTM_OPTIONS)
    assert tuned.provenance.report["held_out"] == {}
    assert tuned.predict(["tiger", "river"]) == ["zoo", "sea"]


def test_a_saved_model_contains_no_directory_name(files, table_model, tmp_path):
    options = LSTM_OPTIONS | {"epochs": 1, "rows": 16, "valid": files / "classes"}
    tuned = spellvec.finetune(table_model, files / "classes", output=tmp_path / "m", **options)
    assert tuned.provenance.settings["valid"] == "classes"
    assert files.name not in (tmp_path / "m" / "config.json").read_text()


@pytest.mark.parametrize("task", ["classes", "tags"])
def test_short_rows_are_not_padded_to_a_long_one(table_model, tmp_path, monkeypatch, task):
    rows = [(f"river w{n}", "sea") for n in range(14)] + [("tiger " * 3000, "zoo")]
    if task == "tags":
        rows = [(text, [label] * len(text.split())) for text, label in rows]
    sizes, pad_sequences = [], head_predictor.pad_sequences

    def record_padded_size(sequences, device):
        sizes.append(len(sequences) * max(map(len, sequences)))
        return pad_sequences(sequences, device)

    monkeypatch.setattr(head_predictor, "pad_sequences", record_padded_size)
    spellvec.finetune(
        table_model, write_rows(tmp_path / "rows", rows), **LSTM_OPTIONS | {"epochs": 1}
    )
    assert sum(sizes) > 3000 >= max(sizes)


def test_the_head_option_selects_the_trained_head(files, language_model, table_model):
    options = {"epochs": 1, "rows": 16}
    with_lstm = spellvec.finetune(
        language_model("bert"), files / "scores", **LSTM_OPTIONS | options
    )
    assert with_lstm.head.lstm is not None
    whole = spellvec.finetune(
        language_model("bert"), files / "scores", **DEFAULT_HEAD_OPTIONS | options
    )
    assert (whole.kind, whole.provenance.settings["head"]) == ("task-transformer", "whole")
    with pytest.raises(SpellvecError, match="needs a transformer"):
        spellvec.finetune(table_model, files / "scores", **LSTM_OPTIONS | {"head": "whole"})
