import numpy as np
import pytest
from gensim.models import KeyedVectors

import spellvec
from spellvec import SpellvecError
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary

WORDS = ["receive", "received", "recieve", *(f"w{index}" for index in range(400))]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 12)).astype(np.float32)
VECTORS[1:3] = VECTORS[0] + 0.01 * VECTORS[1:3]


@pytest.fixture
def model():
    return TableVectors(Vocabulary(words=WORDS, counts=np.arange(len(WORDS), 0, -1)), VECTORS)


@pytest.fixture
def gensim_model():
    keyed_vectors = KeyedVectors(12)
    keyed_vectors.add_vectors(WORDS, VECTORS)
    return keyed_vectors


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("most_similar", {"positive": "w1"}),
        ("most_similar", {"positive": ["w1", "w2"], "negative": ["w3"], "topn": 50}),
        ("most_similar", {"positive": [("w1", 2.0), VECTORS[9]], "negative": [("w3", -0.5)]}),
        ("most_similar", {"negative": "w1", "restrict_vocab": 20, "topn": 100}),
        ("most_similar_cosmul", {"positive": ["w1", "w2"], "negative": ["w3"]}),
        ("similar_by_vector", {"vector": VECTORS[7], "topn": 4}),
        ("similar_by_word", {"word": "w1", "topn": 4, "restrict_vocab": 50}),
    ],
)
def test_neighbor_searches_match_gensim(model, gensim_model, method, arguments):
    actual, expected = (getattr(vectors, method)(**arguments) for vectors in (model, gensim_model))
    assert [word for word, _ in actual] == [word for word, _ in expected]
    assert [score for _, score in actual] == pytest.approx(
        [score for _, score in expected], abs=1e-5
    )


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("similarity", ("w1", "w2")),
        ("n_similarity", (["w1", "w2"], ["w3", "absent", "w4"])),
        ("most_similar", ("w1", None, None)),
        ("get_mean_vector", (["w1", "absent", VECTORS[0]], [1, 2, -3])),
        ("get_mean_vector", (["w1", "w2"], None, False, True)),
        ("get_vector", ("w1", True)),
        ("distance", ("w1", "w2")),
        ("distances", ("w1",)),
        ("distances", (VECTORS[5], ["w3", "w1", "w3"])),
        ("rank", ("w1", "w2")),
        ("rank", ("w1", "w1")),
        ("closer_than", ("w1", "w2")),
        ("most_similar_to_given", ("w1", ["w2", "w3", "w4", "w5"])),
    ],
)
def test_similarity_methods_match_gensim(model, gensim_model, method, arguments):
    assert getattr(model, method)(*arguments) == pytest.approx(
        getattr(gensim_model, method)(*arguments), abs=1e-5
    )


def test_doesnt_match_and_attribute_aliases_match_gensim(model, gensim_model):
    assert model.doesnt_match(["receive", "w5", "received", "absent"]) == "w5"
    assert (model.key_to_index, model.index_to_key, model.vector_size) == (
        gensim_model.key_to_index,
        gensim_model.index_to_key,
        12,
    )


def test_batch_search_matches_single_searches(model):
    batch = model.most_similar_batch(["w1", ["w2", "w3"]], [None, "w4"])
    single = [model.most_similar("w1"), model.most_similar(["w2", "w3"], "w4")]
    assert [dict(actual) for actual in batch] == [pytest.approx(dict(actual)) for actual in single]


def test_search_limits_filter_neighbors(model):
    def find_nearest(**limits):
        return [word for word, _ in model.most_similar("receive", **limits)]

    assert set(find_nearest(topn=2)) == {"received", "recieve"}
    assert find_nearest(topn=3, exclude_variants=True) == find_nearest(topn=5)[2:]
    assert set(find_nearest(candidates=["w1", "w2", "absent", "receive"])) == {"w1", "w2"}
    assert set(find_nearest(min_count=model.count("w0"))) == {"received", "recieve", "w0"}
    assert find_nearest(min_count=model.count("w1"), candidates=["w1", "w2"]) == ["w1"]
    assert find_nearest(min_count=10**6) == []
    assert model.count("absent") == 0


def test_invalid_query_errors_state_the_cause(model):
    with pytest.raises(KeyError, match="'absent' is not in"):
        model.embed(["w1", "absent"])
    with pytest.raises(SpellvecError, match=r"\(12,\).*\(5,\)"):
        model.similar_by_vector(np.ones(5))
    with pytest.raises(SpellvecError, match="no word counts"):
        TableVectors(Vocabulary(words=WORDS), VECTORS).count("w1")
    assert not model.embed(["absent"], missing="zeros").any()


def test_vectors_for_all_matches_gensim(model, gensim_model):
    keys = ["w7", "absent", "w2", "w7"]
    actual, expected = (vectors.vectors_for_all(keys) for vectors in (model, gensim_model))
    assert actual.words == expected.index_to_key == ["w7", "w2"]
    np.testing.assert_array_equal(actual.vectors, expected.vectors)
    assert model.vectors_for_all(keys, copy_vecattrs=True).count("w2") == model.count("w2")


def test_open_vocabulary_queries_accept_unseen_words():
    model = spellvec.load("en", limit=300)
    subset = model.vectors_for_all(["the", "recieve"])
    np.testing.assert_allclose(
        subset.embed(["The", "recieve"]), model[["the", "recieve"]], atol=1e-5
    )
    assert model.vectors_for_all(["the", "recieve"], allow_inference=False).words == ["the"]
    closer_count = (model.distances("the") < model.distance("the", "recieve")).sum()
    assert model.rank("the", "recieve") == closer_count


def test_from_vectors_copies_its_input_and_round_trips(tmp_path):
    vectors = np.array([[1, 0], [0, 2], [3, 1]], np.float32)
    model = spellvec.from_vectors(
        np.array(["East", "north", "far east"]), vectors, counts=[9, 4, 1]
    )
    vectors[:] = 0
    model.save(tmp_path / "model")
    loaded = spellvec.load(tmp_path / "model")
    assert loaded.most_similar("East", topn=1) == [("far east", pytest.approx(3 / 10**0.5))]
    assert loaded.count("north") == 4


@pytest.mark.parametrize(
    ("words", "vectors", "message"),
    [
        (["a", "b"], [[1, 2]], r"2 words, .* \(1, 2\)"),
        ("ab", [[1], [2]], "1 words"),
        (["a", "a"], [[1], [2]], "'a' 2 times"),
        (["a", "b"], [[1], [1e300]], r"vectors\[1\] \(word 'b'\) contains NaN or infinity"),
        (["a", "b"], [[1], [2, 3]], "of one length"),
        (["a", 2], [[1], [2]], "must be a string"),
    ],
)
def test_from_vectors_rejects_invalid_input(words, vectors, message):
    with pytest.raises(SpellvecError, match=message):
        spellvec.from_vectors(words, vectors)


def test_string_argument_is_not_iterated_as_characters():
    model = spellvec.from_vectors(["a", "b", "c", "ab", "b c"], VECTORS[3:8])
    assert [word for word, _ in model.most_similar("c", candidates="ab")] == ["ab"]
    assert model.most_similar_to_given("a", "b c") == "b c"
    assert model.distances("c", "ab") == pytest.approx([model.distance("c", "ab")], abs=1e-6)
    assert model.most_similar_batch("c", "ab") == [model.most_similar("c", "ab")]
    for call, message in [
        (lambda: model.doesnt_match("a b c"), "Split it"),
        (lambda: model.most_similar("c", candidates="a b"), "Split it"),
        (lambda: model.n_similarity("a b", ["c"]), "Split it"),
        (lambda: model.most_similar_batch(["c", "c"], "ab"), "2 positives and 1 negatives"),
    ]:
        with pytest.raises(SpellvecError, match=message):
            call()


@pytest.mark.parametrize("method", ["most_similar", "most_similar_cosmul"])
def test_topn_and_restrict_vocab_accept_any_integral_number(model, method):
    search = getattr(model, method)
    assert search("w1", topn=np.uint8(255)) == search("w1", topn=255)
    assert search("w1", topn=np.int8(127), restrict_vocab=2e2) == search(
        "w1", topn=127, restrict_vocab=200
    )
    with pytest.raises(SpellvecError, match=r"topn is 2\.5"):
        search("w1", topn=2.5)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_non_finite_query_is_rejected(model, value):
    vector = np.array([value, *range(11)])
    for call in (
        lambda: model.most_similar(vector),
        lambda: model.most_similar_cosmul([vector]),
        lambda: model.most_similar([("w1", value)]),
        lambda: model.distances(vector),
        lambda: model.get_mean_vector(["w1"], [value]),
    ):
        with pytest.raises(SpellvecError, match="NaN or infinity"):
            call()
