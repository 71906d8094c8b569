"""The bundled model, as it ships."""

import json
import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import spellvec
from spellvec.core.registry import ENGLISH_MODEL_DIRECTORY

FORK_SCRIPT = """
import multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np, spellvec
model = spellvec.load("en", threads=2)
words = [f"recieve{n}" for n in range(400)] + model.words[:50]
expected = model.embed(words[::2])

def check_vectors():
    with ThreadPoolExecutor(8) as threads:
        for vectors in threads.map(lambda _: model.embed(words), range(8)):
            assert np.abs(vectors[::2] - expected).max() < 1e-5

workers = [multiprocessing.get_context("fork").Process(target=check_vectors) for _ in range(8)]
[worker.start() for worker in workers]
[worker.join(120) for worker in workers]
print(*(worker.exitcode for worker in workers))
"""


@pytest.fixture(scope="module")
def english():
    return spellvec.load("en")


def test_model_is_small_and_excludes_common_misspellings(english):
    assert sum(path.stat().st_size for path in ENGLISH_MODEL_DIRECTORY.iterdir()) <= 32e6
    assert {"1990s", "café", "well-known", "don't"} <= set(english.words)
    assert not {"recieve", "definately", "seperate", "teh", "alot", "dont", "occured"} & set(
        english.words
    )


def test_model_covers_brands_drugs_chat_and_emoji(english):
    expected = {
        "tylenol": "ibuprofen",
        "venmo": "paytm",
        "thx": "thanks",
        "😡": "angry",
        "🇫🇷": "france",
    }
    for word, neighbor in expected.items():
        assert neighbor in dict(english.most_similar(word))


def test_neighbors_command_defaults_to_the_bundled_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "en").mkdir()  # a user's directory of English text
    neighbors = json.loads(cli("neighbors", "recieve", "goverment", "--json").stdout)
    assert [nearest[0][0] for nearest in neighbors.values()] == ["receive", "government"]
    assert spellvec.load("en").dim == 300


def test_vectors_do_not_depend_on_batch_or_cache(english):
    words = [*english.words[::1000], *(word + "x" for word in english.words[::500]), "y" * 200]
    words += ["credit crad", "waterbottle", "sooo", "g00d", ""]
    fresh_model = spellvec.load("en")
    unbatched = [fresh_model[word] for word in words]
    assert len(english.vectors) == len(english)
    for model in (english, spellvec.load("en", threads=1)):
        np.testing.assert_allclose(model.embed(words), unbatched, atol=1e-5, rtol=0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_compute_the_same_vectors():
    result = subprocess.run([sys.executable, "-c", FORK_SCRIPT], capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()) == (0, ["0"] * 8)


def test_the_onnx_file_works_as_documented(english, tmp_path):
    with pytest.warns(UserWarning, match="known words"):
        english.save(tmp_path / "en.onnx", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "en.onnx")
    alphabet = json.loads(session.get_modelmeta().custom_metadata_map["alphabet"])
    words = ["recieve", "猫x"]
    rows = [
        [1, *(alphabet.index(c) + 2 if c in alphabet else 16_384 + ord(c) for c in word), 1]
        for word in words
    ]
    (vectors,) = session.run(
        ["vectors"], {"characters": np.array([row + [0] * (20 - len(row)) for row in rows])}
    )
    np.testing.assert_allclose(vectors, english.encoder.encode(words), atol=1e-5)
