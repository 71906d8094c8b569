import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import spellvec
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary

WORDS = st.text(
    st.characters(exclude_categories=["Cs", "Cc"], exclude_characters=" \ufeff"), min_size=1
)


@pytest.mark.parametrize(
    "format", ["spellvec", "word2vec-text", "word2vec-binary", "glove", "fasttext-bin", "int8"]
)
@settings(max_examples=25)
@given(st.lists(WORDS, min_size=1, max_size=5, unique=True), st.integers(2, 5), st.data())
def test_any_static_model_round_trips(tmp_path_factory, format, words, dim, data):
    numbers = st.floats(-1e6, 1e6, width=32)
    vectors = data.draw(arrays.arrays(np.float32, (len(words), dim), elements=numbers))
    path = tmp_path_factory.mktemp("round_trip") / "vectors"
    TableVectors(Vocabulary(words=words), vectors).save(path, format)
    loaded = spellvec.load(path)
    assert loaded.words == words
    tolerance = (format == "int8") * (np.abs(vectors).max() / 50 + 1e-9)
    np.testing.assert_allclose(loaded.vectors, vectors, atol=tolerance, rtol=0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_mutated_files_load_or_raise_spellvec_error():
    script = Path(__file__).with_name("mutations.py")
    result = subprocess.run([sys.executable, script, "600"], capture_output=True, text=True)
    assert result.stdout == "600 cases, 0 failures\n"
