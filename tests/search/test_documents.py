"""Search in texts that are much longer than the queries."""

import pickle
import random

import numpy as np
import pytest

import spellvec
from spellvec import Index
from spellvec.search import shards


@pytest.fixture(scope="module")
def lexical_model():
    """A model that has no vector for any word of these tests."""
    return spellvec.from_vectors(["the", "coach", "couch"], np.eye(3))


@pytest.fixture(scope="module")
def build_document(english):
    """A function that pads a phrase with common words to a document."""
    words = [word for word in english.words[300:900] if word.isalpha()]
    return lambda phrase, length=60: " ".join(
        [phrase, *random.Random(phrase).sample(words, length)]
    )


@pytest.fixture(scope="module")
def background(build_document):
    return [build_document(f"filler{'z' * index}") for index in range(20)]


def search_first(index, query):
    return index.search(query, 1)[0].position


def test_every_query_word_in_a_long_text_outranks_one_in_a_short_text(
    english, build_document, background
):
    texts = ["Walrus", build_document("walrus tusks ivory"), *background]
    assert search_first(Index(texts, english), "walrus tusks ivory") == 1


def test_scores_equal_bm25_over_the_total_idf(lexical_model):
    texts = [" ".join(["yak"] * count + [f"{index}" for index in range(40)]) for count in (3, 1, 0)]
    saturation = 1.2 * (0.25 + 0.75 * np.array([43, 41]) / (124 / 3))
    expected = 5 / 6 * np.array([3, 1]) / (np.array([3, 1]) + saturation)
    scores = [match.score for match in Index(texts, lexical_model).search("yak")]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("query", "expected", "distractor"),
    [
        ("infections", "infected", "inferno"),
        ("Gletschern", "Gletscher", "Gleis"),
        ("pengiun", "penguin", "pension"),
        ("fonograph", "fonograf", "paragraph"),
        ("kwartz", "qwartz", "kwanza"),
        ("p53", "p 53", "53 p"),
        ("glacier", "glacier", "glaciers"),
    ],
)
def test_word_forms_typos_and_codes_match(
    lexical_model, build_document, background, query, expected, distractor
):
    texts = [build_document(distractor), build_document(expected), *background]
    assert search_first(Index(texts, lexical_model), query) == 1


def test_a_common_word_is_not_corrected_to_a_catalog_word(build_document, background):
    model = spellvec.from_vectors(["couch"], np.ones((1, 2)))
    index = Index([build_document("pouch"), *background], model)
    assert search_first(index, "pouhc") == 0
    assert index.search("couch") == []


def test_a_text_without_any_query_word_matches_by_meaning(english, background):
    text = "A sofa with cushions, an armchair, a futon and a recliner furnish the lounge."
    assert search_first(Index([*background, text], english), "couch") == len(background)


def test_exact_and_equivalent_texts_keep_their_scores(english, background):
    index = Index([*background, "Walrus II", "walrus 2"], english)
    assert [match.score for match in index.search("walrus 2", 2)] == [1, 0.999]
    assert index.search(["", "?!"], min_score=0.2) == [[], []]


def test_a_near_copy_of_a_document_keeps_a_high_score(english, background):
    index = Index([*background, background[3] + " extra"], english)
    assert index.search(background[5] + " extra", 1)[0].score > 0.9
    assert [pair[:2] for pair in index.near_duplicates()] == [(3, len(background))]


def test_a_script_without_spaces_matches_inside_a_clause(lexical_model):
    rng = random.Random(0)
    clauses = ["".join(chr(0x4E00 + rng.randrange(2000)) for _ in range(9)) for _ in range(200)]
    texts = ["。".join(clauses[start : start + 50]) for start in range(0, 200, 50)]
    assert search_first(Index(texts, lexical_model), clauses[120][3:7]) == 2


def test_results_do_not_depend_on_the_batch_at_any_query_length(english, background):
    index = Index(background, english)
    queries = [" ".join(background[7].split()[1:length]) for length in (4, 25, 30, 55)]
    results = index.search(queries, 3)
    assert [matches[0].position for matches in results] == [7] * 4
    assert results == [index.search(query, 3) for query in queries]
    assert pickle.loads(pickle.dumps(index)).search(queries, 3) == results


def test_documents_are_found_in_approximate_shards_and_after_changes(
    english, build_document, background, monkeypatch
):
    for limit in ("_MAX_EXHAUSTIVE_ROWS", "_MAX_SMALL_SHARD_ROWS", "_MAX_SINGLE_SHARD_ROWS"):
        monkeypatch.setattr(shards, limit, 5)
    index = Index([build_document("walrus"), *background], english)
    assert index.search("walrus", 3) == index.search("walrus", 3, exhaustive=True)
    index.add(build_document("narwhal"))
    assert [search_first(index, query) for query in ("walrsu", "narwhals")] == [0, 21]
    index.remove(0)
    assert 0 not in [match.position for match in index.search("walrus")]
