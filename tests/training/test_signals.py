import signal

import pytest

import spellvec
from spellvec.formats import model_directory
from spellvec.methods import fasttext
from spellvec.methods.bicharaconv import recipes
from spellvec.methods.word2vec.prediction_stage import PredictionStage
from spellvec.training import loop


@pytest.fixture(autouse=True)
def _raise_on_unhandled_sigterm():
    def raise_error(*_):
        raise InterruptedError

    previous_handler = signal.signal(signal.SIGTERM, raise_error)
    yield
    assert signal.signal(signal.SIGTERM, previous_handler) is raise_error


def send_sigterm_before(monkeypatch, module, function_name):
    function = getattr(module, function_name)

    def signal_and_call(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return function(*arguments)

    monkeypatch.setattr(module, function_name, signal_and_call)


def test_sigterm_after_the_last_encoder_step_saves_the_model(
    corpus_file, character_directory, tiny, tmp_path, monkeypatch
):
    send_sigterm_before(monkeypatch, recipes, "assemble_model")
    options = tiny | {"init": character_directory, "steps": 3, "batch_size": 32}
    with pytest.raises(KeyboardInterrupt, match="The model is saved"):
        spellvec.train(corpus_file, output=tmp_path / "model", **options)
    assert "tiger" in spellvec.load(tmp_path / "model").words
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_sigterm_while_saving_a_classifier_saves_it(table_model, topics, tmp_path, monkeypatch):
    send_sigterm_before(monkeypatch, model_directory, "_write_files")
    examples = {"text": topics[0] + topics[1], "label": ["sea"] * 10 + ["music"] * 10}
    with pytest.raises(KeyboardInterrupt, match="The model is saved"):
        spellvec.finetune(table_model, examples, output=tmp_path / "model", quiet=True)
    assert spellvec.load(tmp_path / "model").predict(["violin piano"]) == ["music"]


def test_sigterm_after_a_long_stage_resumes_without_training(
    corpus_file, tiny, tmp_path, monkeypatch
):
    options = tiny | {"output": tmp_path / "model", "buckets": 500}
    train_model = fasttext.train
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_FINAL_CHECKPOINT_MIN_SECONDS", 0)
        patch.setattr(
            fasttext,
            "train",
            lambda *arguments: (train_model(*arguments), signal.raise_signal(signal.SIGTERM)),
        )
        with pytest.raises(InterruptedError):
            spellvec.train(corpus_file, "fasttext", **options)
    monkeypatch.delattr(PredictionStage, "run_step")
    assert "tiger" in spellvec.train(corpus_file, "fasttext", resume=True, **options).words
