"""Two processes over gloo on loopback. Each runs all the methods, to pay for start-up only once."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch.distributed

import spellvec
from spellvec import SpellvecError
from spellvec.training.distributed import ProcessGroup

WORKER_SCRIPT = """
import json, os, sys
import spellvec
from spellvec.methods.word2vec.prediction_stage import PredictionStage

runs, exit_step = json.loads(sys.argv[1]), int(sys.argv[2])
run_step = PredictionStage.run_step
def exit_or_run_step(self, step):
    if step == exit_step and os.environ["RANK"] == "1":
        os._exit(9)
    return run_step(self, step)
PredictionStage.run_step = exit_or_run_step
for port, options in runs:
    os.environ["MASTER_PORT"] = str(port)
    options["output"] = options["output"].format(rank=os.environ["RANK"])  # separate machines
    try:
        print(spellvec.train(**options).fingerprint, file=sys.stderr)
    except spellvec.SpellvecError as error:
        sys.exit(f"Error: {error}")
"""


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def run_processes(runs, exit_step=-1):
    runs_json = json.dumps([(find_free_port(), options) for options in runs], default=str)
    variables = {
        "MASTER_ADDR": "127.0.0.1",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    if sys.platform == "linux":
        variables["GLOO_SOCKET_IFNAME"] = "lo"
    command = [sys.executable, "-c", WORKER_SCRIPT, runs_json, str(exit_step)]
    workers = [
        subprocess.Popen(
            command, env=os.environ | variables | {"RANK": rank}, stderr=subprocess.PIPE, text=True
        )
        for rank in "01"
    ]
    try:
        return [(worker.communicate(timeout=600)[1], worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def test_every_method_trains_in_two_processes(
    corpus_file, table_model, tiny, topic_purity, tmp_path
):
    table_model.save(tmp_path / "table")
    (tmp_path / "phrases.txt").write_text("river ocean\n")
    network_options = {"dim": 16, "epochs": 2, "batch_size": 1024, "quiet": True, "device": "cpu"}
    methods = {
        "word2vec": tiny | {"phrases": True},
        "fasttext": tiny | {"buckets": 5000, "phrase_list": tmp_path / "phrases.txt"},
        "glove": tiny | {"epochs": 15},
        "bicharaconv": tiny | {"steps": 40, "batch_size": 128},
        **dict.fromkeys(["nplm", "elmo", "gpt", "bert"], network_options),
        "cove": network_options | {"vectors": tmp_path / "table", "corpus": [corpus_file] * 2},
    }
    runs = [
        {"corpus": corpus_file, "method": name, "output": tmp_path / name} | options
        for name, options in methods.items()
    ]
    results = run_processes(runs)
    assert [code for _, code in results] == [0, 0], results
    assert "river ocean" in spellvec.load(tmp_path / "fasttext").words
    for name, options in methods.items():
        model = spellvec.load(tmp_path / name)
        if options is network_options or name == "cove":
            first, second = model.provenance.report[f"{name}_loss"]
            assert second < first
        else:
            assert topic_purity(model) > 0.9
            assert model.count("tiger") == table_model.count("tiger")


def test_a_group_fails_cleanly_and_resumes_when_a_worker_exits(corpus_file, tiny, tmp_path):
    options = tiny | {
        "corpus": corpus_file,
        "method": "word2vec",
        "checkpoint_seconds": 0,
        "resume": True,
    }
    resumed, complete = (options | {"output": tmp_path / name} for name in ("resumed", "complete"))
    (message, code), _ = run_processes([resumed], exit_step=20)
    assert code == 1
    assert "Another process of this run has stopped" in message
    assert "Traceback" not in message
    (message, _), _ = run_processes([resumed | {"quiet": False}, complete])
    assert "resuming after step 20" in message
    assert spellvec.load(tmp_path / "resumed").vectors == pytest.approx(
        spellvec.load(tmp_path / "complete").vectors, abs=0
    )


def test_a_worker_without_the_output_directory_receives_the_model(corpus_file, tiny, tmp_path):
    options = tiny | {"corpus": corpus_file, "method": "word2vec", "resume": True}
    results = run_processes([options | {"output": tmp_path / "machine-{rank}"}] * 2)
    saved = spellvec.load(tmp_path / "machine-0").fingerprint
    assert [message.split().count(saved) for message, _ in results] == [2, 2], results
    assert not (tmp_path / "machine-1").exists()


@pytest.mark.parametrize(
    "variables",
    [{"WORLD_SIZE": "4"}, {"RANK": "3"}, {"WORLD_SIZE": "4", "RANK": "3"}, {"WORLD_SIZE": ""}],
)
def test_incomplete_launcher_variables_give_a_single_process(
    corpus_file, table_model, tiny, tmp_path, monkeypatch, variables
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    spellvec.train(corpus_file, "word2vec", output=tmp_path / "model", **tiny)
    assert spellvec.load(tmp_path / "model").fingerprint == table_model.fingerprint


@pytest.fixture
def torchrun_environment(monkeypatch):
    variables = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("torchrun_environment")
def test_an_initialized_torch_group_gives_a_single_process(monkeypatch):
    assert ProcessGroup.from_environment() == ProcessGroup(rank=1, size=2, local_rank=0)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    assert ProcessGroup.from_environment() == ProcessGroup()


@pytest.mark.usefixtures("torchrun_environment")
@pytest.mark.parametrize(("rank", "message"), [("x", "RANK is 'x'"), ("2", "below WORLD_SIZE")])
def test_an_invalid_rank_is_reported(monkeypatch, rank, message):
    monkeypatch.setenv("RANK", rank)
    with pytest.raises(SpellvecError, match=message):
        ProcessGroup.from_environment()


@pytest.mark.parametrize(
    ("message", "is_lost_peer"),
    [
        ("NCCL error: remote process exited or there was a network_options error", True),
        ("[gloo/transport/tcp/pair.cc:547] Connection closed by peer", True),
        ("NCCL error: unhandled cuda error\nCuda failure 2 'out of memory'", False),
        ("NCCL error: invalid usage\nDuplicate GPU detected", False),
        ("ProcessGroupGloo::allreduce: unsupported device type", False),
    ],
)
def test_only_a_lost_peer_is_reported_as_one(monkeypatch, message, is_lost_peer):
    for name in ("init_process_group", "destroy_process_group"):
        monkeypatch.setattr(torch.distributed, name, lambda *arguments: None)
    with (
        pytest.raises((SpellvecError, RuntimeError)) as raised,
        ProcessGroup(size=2).initialize("cpu"),
    ):
        raise RuntimeError(message)
    assert str(raised.value).startswith("Another process" if is_lost_peer else message)
