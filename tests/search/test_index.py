import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spellvec
from spellvec import Index, SpellvecError

CATALOG = ["office chair", "Café Müller", "sofa", "refrigerator", "running shoes", "John Smith"]


def get_positions(matches):
    return [match.position for match in matches]


@pytest.fixture(scope="module")
def catalog_index(english):
    return Index(CATALOG, english)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("ofice chiar", "office chair"),
        ("cafe muller", "Café Müller"),
        ("couch", "sofa"),
        ("sneakers", "running shoes"),
        ("Smith, Jon", "John Smith"),
    ],
)
def test_search_matches_by_spelling_and_by_meaning(catalog_index, query, expected):
    best = catalog_index.search(query)[0]
    assert (best.position, best.text) == (CATALOG.index(expected), expected)
    assert 0 < best.score < 1


@pytest.mark.parametrize(
    ("query", "same", "other"),
    [
        ("WH-1000XM4", "WH 1000 XM4", "WH-1000XM5"),
        ("wh1000xm4", "Sony WH-1000XM4 headphones", "WH1000XM5"),
        ("KX TG-6572", "kxtg6572", "KX TG-6573"),
        ("RTX4070", "RTX 4070", "RTX4080"),
        ("DCD 771 C2 drill", "DCD771C2 drill", "DCD 777 C2 drill"),
        ("iphone15 case", "iPhone 15 case", "iphone14 case"),
        ("1.5mm drill bit", "1.5 mm drill bit", "15mm drill bit"),
    ],
)
def test_a_code_outranks_a_similar_code_regardless_of_spacing(english, query, same, other):
    for others in ([], CATALOG):
        matches = Index([other, same, *others], english).search(query, 2)
        assert [match.text for match in matches] == [same, other]


def test_exact_matches_come_first_and_alone_score_one(english):
    index = Index(["new york!", "NEW  YORK", "New York", "york new", "New York"], english)
    matches = index.search("New York")
    assert get_positions(matches)[:3] == [2, 4, 1]
    assert [match.score == 1 for match in matches] == [True, True, True, False, False]
    assert get_positions(index.search("New York", 1)) == [2]


def test_empty_texts_keep_their_positions_and_match_nothing(english):
    index = Index(["", None, " ", float("nan"), "sofa"], english)
    assert [get_positions(matches) for matches in index.search(["sofa", "", None])] == [[4], [], []]
    assert (len(index), index[4]) == (5, "sofa")
    assert Index([], english).search(["sofa"]) == [[]]
    assert index.search([]) == []


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(pd.Series(["desk", None, "sofa"], index=[7, 8, 9]), id="series"),
        pytest.param(pd.Series(["desk", None, "sofa"], dtype="string"), id="nullable"),
        pytest.param(pd.DataFrame({"id": [1, 2, 3], "text": ["desk", "", "sofa"]}), id="frame"),
        pytest.param(pa.array(["desk", None, "sofa"]), id="arrow"),
        pytest.param(np.array(["desk", "", "sofa"]), id="numpy"),
    ],
)
def test_columns_are_accepted_as_catalog_and_queries(english, column):
    matches = Index(column, english).search(column, 1)
    assert matches == [[(0, "desk", 1)], [], [(2, "sofa", 1)]]


def test_results_do_not_depend_on_the_batch_or_on_topn(english, phrases):
    index = Index(phrases, english)
    queries = [phrase[2:] for phrase in phrases[:20]]
    batched = index.search(queries)
    assert batched == [index.search(query) for query in queries]
    assert [matches[:1] for matches in batched] == index.search(queries, 1)


def test_min_score_filters_matches(catalog_index):
    matches = catalog_index.search("ofice chiar")
    assert catalog_index.search("ofice chiar", min_score=matches[0].score) == matches[:1] != matches


def test_incremental_additions_equal_a_single_build(english, catalog_index):
    index = Index(CATALOG[:2], english)
    index.add(CATALOG[2])
    assert get_positions(index.search("couch", 1)) == [2]
    index.add(iter(CATALOG[3:]))
    assert index.search(["couch", "Jon"]) == catalog_index.search(["couch", "Jon"])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda index: pickle.loads(pickle.dumps(index))])
def test_a_pickled_or_copied_index_is_complete_and_independent(english, clone):
    index = Index(CATALOG[:2], english)
    index.add(CATALOG[2:])
    cloned = clone(index)
    assert cloned.search(["couch", "Jon"]) == index.search(["couch", "Jon"])
    cloned.add("desk")
    assert cloned.search("desks")[0].position == len(index) == len(CATALOG)


def test_an_invalid_addition_leaves_the_index_unchanged(english):
    index = Index(["sofa"], english)
    with pytest.raises(SpellvecError, match=r"catalogue\[1\] contains b'bed'"):
        index.add(["desk", b"bed"])
    assert (len(index), get_positions(index.search("desk sofa"))) == (1, [0])


def test_search_iter_reads_queries_lazily(catalog_index):
    queries = (f"sofa {number}" for number in itertools.count())
    assert next(catalog_index.search_iter(queries))[0].text == "sofa"
    assert int(next(queries).split()[1]) <= 2000


def test_near_duplicates_gives_each_pair_once(english):
    texts = ["Acme Trading Ltd.", "sofa", "ACME trading ltd", "", "sofa", "", "desk", "sofa"]
    pairs = Index(texts, english).near_duplicates()
    assert sorted(pair[:2] for pair in pairs) == [(0, 2), (1, 4), (1, 7)]
    assert not list(Index([], english).near_duplicates())


def test_a_closed_vocabulary_matches_unknown_words_by_spelling():
    model = spellvec.from_vectors(["cat", "kitten", "car"], np.array([[1, 0], [1, 0.1], [0, 1]]))
    index = Index(["car", "kitten", "zorblax"], model)
    assert [matches[0].text for matches in index.search(["zorblux", "kiten"])] == [
        "zorblax",
        "kitten",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": "a", "topn": 0}, "topn is 0"),
        ({"queries": "a", "min_score": 80}, "min_score is 80"),
        ({"queries": {"a", "b"}}, "queries is a set"),
        ({"queries": None}, "queries is of type NoneType"),
    ],
    ids=["topn", "min_score", "set", "none"],
)
def test_errors_name_the_invalid_argument(catalog_index, options, message):
    with pytest.raises(SpellvecError, match=message):
        catalog_index.search(**options)


@settings(max_examples=30)
@given(st.lists(st.text(max_size=12), max_size=6))
def test_any_text_finds_itself_first(english, texts):
    for text, matches in zip(texts, Index(texts, english).search(texts), strict=True):
        assert matches[:1] == ([(texts.index(text), text, 1)] if text.strip() else [])
        scores = [match.score for match in matches]
        assert scores == sorted(scores, reverse=True)
        assert len(set(get_positions(matches))) == len(matches)


@pytest.mark.parametrize(
    ("query", "same", "other"),
    [
        ("Dog bites man!", "dog bites man", "man bites dog"),
        ("galaxy s9+ case", "Galaxy S9+", "Galaxy S9"),
        ("AC/DC", "AC/DC.", "(ac) (dc)"),
    ],
)
def test_word_order_and_signs_distinguish_similar_texts(english, query, same, other):
    assert Index([other, same], english).search(query, 1)[0].text == same
