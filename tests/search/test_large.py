"""Shards and candidates, with thresholds lowered so that a small catalog exceeds them."""

import pickle
import sys

import faiss
import numpy as np
import pytest

from spellvec import Index
from spellvec.search import candidates, shards, terms


@pytest.fixture(autouse=True)
def _low_limits(monkeypatch):
    monkeypatch.setattr(shards, "_MAX_EXHAUSTIVE_ROWS", 500)
    monkeypatch.setattr(shards, "_MAX_SMALL_SHARD_ROWS", 50)
    monkeypatch.setattr(shards, "_MAX_SINGLE_SHARD_ROWS", 50)
    monkeypatch.setattr(candidates, "_SPELLING_CANDIDATE_COUNT", 5)
    monkeypatch.setattr(candidates, "_SEMANTIC_CANDIDATE_COUNT", 5)
    monkeypatch.setattr(candidates, "_MAX_POSTINGS_PER_QUERY", 200)


@pytest.fixture(scope="module")
def queries(phrases):
    return [phrase[1:].replace("e", "a", 1).replace("-", "") for phrase in phrases[::10]]


def test_approximate_search_has_the_exhaustive_top_match_and_score(english, phrases, queries):
    index = Index(phrases, english)
    approximate, expected = index.search(queries, 5), index.search(queries, 5, exhaustive=True)
    assert approximate != expected
    assert [matches[0].position for matches in approximate] == [
        matches[0].position for matches in expected
    ]
    scores = [[matches[0].score for matches in results] for results in (approximate, expected)]
    np.testing.assert_allclose(*scores, atol=2e-4)
    assert Index(phrases, english, exhaustive=True).search(queries, 5) == expected


def test_candidates_include_semantic_matches(english, phrases):
    index = Index([*phrases, "sofa", "!?"], english)
    results = index.search(["couch", "!?", "", "?"], 1)
    assert [[match.text for match in matches] for matches in results] == [["sofa"], ["!?"], [], []]


def test_a_search_restores_the_callers_thread_count(english, phrases):
    index, original_count = Index(phrases, english), faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(3)
    try:
        index.search("couch")
        assert faiss.omp_get_max_threads() == 3
    finally:
        faiss.omp_set_num_threads(original_count)


def test_an_index_with_a_candidate_finder_can_be_pickled(english, phrases, queries):
    index = Index(phrases, english)
    assert pickle.loads(pickle.dumps(index)).search(queries) == index.search(queries)


def test_candidates_are_scored_by_their_written_forms(english, phrases):
    index = Index([*phrases, "Paint 25 L", "Paint 2.5 litre tin", "U.N.C.L.E.", "Uncles"], english)
    matches = index.search(["paint 2,5l", "UNCLE"], 1)
    assert [match.text for (match,) in matches] == ["Paint 2.5 litre tin", "U.N.C.L.E."]


def test_additions_are_searched_and_saved_in_every_shard(english, phrases, queries, tmp_path):
    index = Index(phrases[:1300], english)
    for start, stop in ((1300, 1440), (1440, 1450), (1450, 1490), (1490, 1491)):
        index.add(phrases[start:stop])
        assert index.search(phrases[stop - 1] + " x")[0].position == stop - 1
    index.add(phrases[1491:1495])
    index.save(tmp_path / "index")
    results = index.search(queries)
    assert [matches[0].position for matches in results] == list(range(0, 1500, 10))
    assert Index.load(tmp_path / "index").search(queries) == results


def test_without_the_extra_every_text_is_scored(english, phrases, queries, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.delitem(sys.modules, candidates.__name__)
    with pytest.warns(UserWarning, match="the search extra"):
        index = Index(phrases, english)
    assert index.search(queries) == index.search(queries, exhaustive=True)


def test_scores_do_not_depend_on_the_tokenization_batch_size(
    english, phrases, queries, monkeypatch
):
    expected = Index(phrases[:300], english).search(queries)
    monkeypatch.setattr(terms, "_TEXT_BATCH_SIZE", 100)
    assert Index(phrases[:300], english).search(queries) == expected


def test_near_duplicates_of_a_large_catalog_need_no_full_scan(english, phrases, monkeypatch):
    index = Index(phrases, english)
    index.add([f"{phrase} the" for phrase in phrases[:20]])
    expected = {pair[:2] for pair in index.near_duplicates(exhaustive=True)}
    monkeypatch.setattr("spellvec.search.index._MAX_UNBLOCKED_ROWS", 100)
    monkeypatch.delattr("spellvec.search.scoring.ShardScorer.score_all_rows")
    monkeypatch.delattr(candidates.CandidateFinder, "find_candidates")
    assert {pair[:2] for pair in index.near_duplicates()} == expected
    assert len(expected) >= 15
