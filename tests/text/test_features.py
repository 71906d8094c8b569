import itertools
import random
import re

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from spellvec.text import distinct_pretokens, sparse_features
from spellvec.text.tfidf import compute_idf
from spellvec.text.tokenizer import Tokenizer

TEXTS = ["the cat sat on the mat", "", "naïve 猫 banana", "mat\ncat", "tac"]


def test_tfidf_cosines_match_scikit_learn():
    tokens = sparse_features.tokenize_texts(TEXTS, Tokenizer())
    hashes, offsets = sparse_features.hash_ngrams(tokens.words, 2, 3)
    unique_hashes, columns = np.unique(hashes, return_inverse=True)
    counts = tokens.to_count_matrix() @ sparse_features.build_count_matrix(
        columns, offsets, len(unique_hashes)
    )
    idf = compute_idf(np.bincount(counts.indices), len(TEXTS))
    actual = normalize(counts.toarray() * idf)
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3))
    expected = vectorizer.fit_transform(TEXTS).toarray()
    assert actual.shape == expected.shape
    assert actual @ actual.T == pytest.approx(expected @ expected.T, abs=1e-6)


def test_hashes_are_independent_of_batch():
    strings = ["a", "", "abc", "\ud800x", "cba"]
    hashes, offsets = sparse_features.hash_ngrams(strings, 2, 5)
    assert np.diff(offsets).tolist() == [3, 0, 10, 6, 10]
    for string, (start, stop) in zip(strings, itertools.pairwise(offsets), strict=True):
        assert (
            sparse_features.hash_ngrams([string], 2, 5)[0].tolist() == hashes[start:stop].tolist()
        )
    string_hashes = sparse_features.hash_strings(strings).tolist()
    assert string_hashes == [sparse_features.hash_strings([string])[0] for string in strings]
    assert len(set(string_hashes)) == len(strings)


def test_unknown_hashes_are_not_counted():
    indices = sparse_features.find_hash_indices(
        np.array([3, 8], np.uint64), np.array([8, 9, 8, 1, 3], np.uint64)
    )
    counts = sparse_features.build_count_matrix(indices, np.array([0, 3, 4, 5]), 2)
    assert counts.toarray().tolist() == [[0, 2], [0, 0], [1, 0]]


def test_empty_input_gives_empty_matrix():
    tokens = sparse_features.tokenize_texts([], Tokenizer())
    assert tokens.to_count_matrix().shape == (0, 0)
    assert sparse_features.hash_ngrams([], 2, 4)[1].tolist() == [0]


def test_chunks_are_cut_between_words(monkeypatch):
    unchunked = sparse_features.tokenize_texts(TEXTS, Tokenizer())
    monkeypatch.setattr(sparse_features, "CHUNK_CHARACTERS", 20)
    monkeypatch.setattr(sparse_features, "_CHUNK", re.compile(r".{1,5}\S*", re.DOTALL))
    chunked = sparse_features.tokenize_texts(TEXTS, Tokenizer())
    assert chunked.words == unchunked.words
    assert chunked.token_ids.tolist() == unchunked.token_ids.tolist()
    assert chunked.offsets.tolist() == unchunked.offsets.tolist() == [0, 6, 6, 9, 11, 12]


_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_PRETOKENS = ["a", "a\x00", "é\ud800", "猫", *("x" * n + end for n in (7, 14, 15) for end in "ab")]


@pytest.mark.parametrize("hash_bits", [1, 17])
def test_split_distinct_equals_str_split(hash_bits, monkeypatch):
    monkeypatch.setattr(distinct_pretokens, "_HASH_BITS", hash_bits)
    rng = random.Random(0)
    words = rng.choices([*_PRETOKENS, "x" * 271, "x" * 270 + "b", ""], k=2000)
    for text in ("", " ", "a", "".join(word + rng.choice(_SPACES) for word in words)):
        pretokens, inverse = distinct_pretokens.split_distinct(text)
        assert [pretokens[index] for index in inverse] == text.split()
        assert list(dict.fromkeys(pretokens)) == list(dict.fromkeys(text.split()))
    assert hash_bits == 1 or pretokens.count("a") == 1
