import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
from scipy.stats import spearmanr

import spellvec
from spellvec import SpellvecError
from spellvec.evaluation import datasets, word_scores
from spellvec.evaluation.task_definitions import PAPER_FIGURES
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary


@pytest.fixture
def benchmark_data(test_data, monkeypatch):
    monkeypatch.setenv("SPELLVEC_DATA", str(test_data / "data" / "downloads"))
    return test_data


def test_user_pairs_match_scipy_under_both_protocols(table_model, tmp_path):
    pairs = [
        ("tiger", "zebra", 9),
        ("Piano", "violin", 8),
        ("river", "taxes", 2),
        ("wave", "absent", 7),
        ("beach", "profit", 1),
    ]
    path = tmp_path / "pairs.csv"
    path.write_text("".join(f"{a},{b},{score}\n" for a, b, score in pairs))
    cosines = np.array(
        [table_model.similarity(a, b) if b in table_model else 0 for a, b, _ in pairs]
    )
    ratings = np.array([score for *_, score in pairs])
    for protocol, selected in (("default", slice(None)), ("paper", cosines != 0)):
        result = spellvec.evaluate({"ours": table_model}, pairs=path, protocol=protocol)["ours"][
            str(path)
        ]
        assert result["score"] == pytest.approx(
            spearmanr(cosines[selected], ratings[selected])[0], abs=1e-4
        )
        assert result["interval"][0] <= result["score"] <= result["interval"][1]
        assert result["coverage"] == 0.8


def test_analogies_exclude_the_question_words():
    words = ["man", "woman", "king", "queen", "apple"]
    vectors = np.float32([[1, 0, 0], [1, 0.1, 0], [1, 0, 1], [0.5, 0.6, 1], [-1, 0, 0]])
    questions = [words[:4], [*words[:3], "apple"], ["absent", *words[1:4]]]
    model = TableVectors(Vocabulary(words=words), vectors)
    assert word_scores.score_analogies(model, questions, words, paper=False).samples[0] == 1 / 3
    assert word_scores.score_analogies(model, questions, words, paper=True).samples[0] == 1 / 2


def test_downloads_are_verified_and_cached(tmp_path, monkeypatch):
    (tmp_path / "men.txt").write_bytes(content := b"Sun moon 3\nsun moon 4\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("SPELLVEC_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        entry = {"url": f"http://127.0.0.1:{server.server_port}/men.txt", "sha256": "0" * 64}
        monkeypatch.setattr(datasets, "read_manifest", lambda: {"men.txt": entry})
        with pytest.raises(SpellvecError, match="SHA-256 mismatch"):
            datasets.fetch_file("men.txt")
        assert not list((tmp_path / "data").iterdir())
        entry["sha256"] = hashlib.sha256(content).hexdigest()
        datasets.fetch_file("men.txt")
        server.shutdown()
    assert datasets.load_similarity_pairs("men") == [("sun", "moon", 4)]


def test_paper_protocol_reproduces_the_published_glove_scores(benchmark_data):
    extract = benchmark_data / "data" / "vectors" / "glove-6b-300d-extract.txt"
    (results,) = spellvec.evaluate(
        extract, tasks=["similarity", "features"], protocol="paper"
    ).values()
    for measure, (glove, *_) in PAPER_FIGURES.items():
        if measure.startswith("features") or measure in ("semsim", "vissim"):
            assert results[measure]["score"] == pytest.approx(glove, abs=0.0051), measure


def test_low_coverage_warns_and_published_scores_require_the_paper_protocol(
    benchmark_data, character_directory, cli
):
    result = cli("evaluate", character_directory, "--task", "similarity", "--task", "analogies")
    assert "Low coverage" in result.stderr
    assert "paper" not in result.stdout
    assert (
        "paper: GloVe"
        in cli(
            "evaluate", character_directory, "--task", "similarity", "--protocol", "paper"
        ).stdout
    )
