import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

import spellvec

WITHOUT_EXTRAS_SCRIPT = """
import sys
class MissingExtrasFinder:
    def find_spec(name, *args):
        if name in "torch numba onnx rich sklearn pooch transformers tokenizers".split():
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, MissingExtrasFinder)
from spellvec.cli.main import main
main()
"""


def run_process(*arguments, code="from spellvec.cli.main import main; main()", **options):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        **options,
    )


def test_model_trained_from_stdin_works_in_other_commands(cli, lines, tmp_path):
    model = tmp_path / "new" / "model"
    text = "\n".join(lines).replace("tiger", "IŞIK")
    options = ["--dim", 8, "--epochs", 2, "--language", "tr"]
    result = cli("train", "word2vec", "-", "-o", model, *options, input=text)
    assert (result.exit_code, result.stdout) == (0, "")
    assert "words/s, loss" in result.stderr
    assert cli("tokenize", "-m", model, input="IŞIK, l’eau\r\n\nx").stdout == "ışık l' eau\n\nx\n"
    assert json.loads(cli("info", model, "--json").stdout)["settings"]["epochs"] == 2
    assert "language: tr" in cli("info", model).stdout
    assert (
        len(json.loads(cli("neighbors", "IŞIK", "-m", model, "-n", 3, "--json").stdout)["IŞIK"])
        == 3
    )
    assert (
        cli("convert", model, tmp_path / "glove.txt", "--to", "glove", "--limit", 4).exit_code == 0
    )
    assert spellvec.load(tmp_path / "glove.txt").words == spellvec.load(model).words[:4]


def test_neighbors_reports_out_of_vocabulary_words(cli, character_directory):
    result = cli("neighbors", "orchestar", "Piano", "-m", character_directory)
    assert result.stdout.splitlines()[1].endswith("orchestra")
    assert "'orchestar' is not a known word" in result.stderr
    assert "Piano" not in result.stderr


def test_embed_prints_one_vector_per_input_line(cli, character_directory, character_model):
    text = "\ufeffTigre \r\n\r\nthe river bank\r\n"
    rows = [
        line.split("\t")
        for line in cli("embed", "-m", character_directory, input=text).stdout.splitlines()
    ]
    assert [label for label, _ in rows] == ["Tigre", "", "the river bank"]
    expected = [character_model["tigre"], *character_model.embed_texts(["", "the river bank"])]
    np.testing.assert_allclose(
        [np.float32(numbers.split()) for _, numbers in rows], expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.txt", "-o", "m"], "absent.txt does not exist"),
        (["corpus.txt", "-o", "occupied"], "not a model directory"),
        (["corpus.txt", "-o", "corpus.txt/m"], "Cannot write"),
        (["corpus.txt", "-o", "m", "--dim", "0"], "--dim is 0"),
        (["corpus.txt", "-o", "m"], "Too few words"),
        pytest.param(
            ["corpus.txt", "-o", "m", "--device", "cuda"],
            "no CUDA GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_user_error_prints_one_message_and_writes_no_file(tmp_path, arguments, message):
    (tmp_path / "occupied").mkdir()
    (tmp_path / "occupied" / "thesis.txt").write_text("mine")
    (tmp_path / "corpus.txt").write_text("a few words")
    paths_before = sorted(tmp_path.rglob("*"))
    result = run_process("train", "word2vec", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert sorted(tmp_path.rglob("*")) == paths_before


def test_base_install_runs_queries_and_names_missing_extras(
    character_directory, corpus_file, tmp_path
):
    assert (
        "orchestra"
        in run_process(
            "neighbors", "orchestar", "-m", character_directory, code=WITHOUT_EXTRAS_SCRIPT
        ).stdout
    )
    trained = run_process(
        "train", "bicharaconv", corpus_file, "-o", tmp_path / "m", code=WITHOUT_EXTRAS_SCRIPT
    )
    assert 'pip install ".[train]"' in trained.stderr
    probed = run_process(
        "evaluate", character_directory, "--task", "features", code=WITHOUT_EXTRAS_SCRIPT
    )
    assert 'pip install ".[evaluate]"' in probed.stderr


def test_startup_does_not_import_numerical_libraries():
    code = "import sys, spellvec.cli.main; print(*sys.modules)"
    imported = set(run_process(code=code).stdout.split())
    assert "spellvec.core.registry" in imported
    assert not imported & {"torch", "numba", "numpy", "onnxruntime"}


def test_embed_looks_up_phrases_and_names_unknown_words(cli, tmp_path):
    path = tmp_path / "cities.txt"
    path.write_text("san jose 1 0\nsan 0 2\njose 0 4\n10\u00a0km 5 5\n", "utf-8")

    def embed(text, *options):
        return cli("embed", "-m", path, *options, input=text).stdout

    assert (
        embed("san  jose\n10\u00a0km\n\n") == "san jose\t1.0 0.0\n10\u00a0km\t5.0 5.0\n\t0.0 0.0\n"
    )
    assert embed("jose san") == "jose san\t0.0 3.0\n"
    assert embed("san diego", "--texts") == "0.0 2.0\n"
    assert embed("el paso", "--missing", "zeros") == "el paso\t0.0 0.0\n"
    for text, *options in (["diego san"], ["diego rivera"], ["diego rivera", "--texts"]):
        with pytest.raises(KeyError, match="'diego' is not in"):
            embed(text, *options)


def test_control_characters_from_files_are_escaped(cli, tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("oak 1 0\n\x1b]0;owned\x07 1 1\n\x9b2J\u202e 0 1\n", "utf-8")
    output = cli("neighbors", "oak", "-m", path).stdout
    assert output == "oak\n  0.707  \\x1b]0;owned\\x07\n  0.000  \\x9b2J\\u202e\n"
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.txt", "")
        archive.writestr("\x1b[2J.txt", "")
    assert "holds a.txt, \\x1b[2J.txt" in run_process("info", tmp_path / "two.zip").stderr


def test_commands_accept_model_encoding(cli, tmp_path):
    path, options = tmp_path / "old.txt", ["--model-encoding", "cp1252"]
    path.write_bytes(b"th\xe9 1 0\ncaf\xe9 1 1\n")
    assert cli("neighbors", "thé", "-m", path, *options).stdout == "thé\n  0.707  café\n"
    cli("convert", path, tmp_path / "new.txt", "--to", "glove", *options)
    assert spellvec.load(tmp_path / "new.txt").words == ["thé", "café"]


def test_paper_protocol_prints_measures_without_a_published_score(cli, tmp_path):
    (tmp_path / "rated.csv").write_text("cat,dog,8\ncat,car,2\nsea,ocean,9\nsea,pen,1\n", "utf-8")
    result = cli("evaluate", "en", "--pairs", tmp_path / "rated.csv", "--protocol", "paper")
    assert result.exit_code == 0, result.output
    assert "paper: GloVe" in result.stdout
    assert "rated" in result.stdout


def test_neighbors_accepts_an_analogy(cli):
    assert cli("neighbors", "king - man + woman", "-n", 1).stdout.split()[-1] == "queen"
