import random

import numpy as np
import pytest

import spellvec
from spellvec import cluster_duplicates
from spellvec.linking.agglomeration import build_dendrogram
from spellvec.search import blocking
from spellvec.search.blocking import CandidatePairs


@pytest.mark.parametrize(("count", "duplicate_count"), [(7, 3), (400, 200), (400, 2), (400, 0)])
def test_duplicates_share_a_cluster_id(people, noisy_people, count, duplicate_count):
    cluster_ids = cluster_duplicates(people[:count] + noisy_people[:duplicate_count])
    assert cluster_ids == [*range(count), *range(duplicate_count)]


def test_a_row_that_mixes_two_people_does_not_chain_them(people, noisy_people):
    mixed = people[0] | {name: people[1][name] for name in ("born", "phone", "city")}
    cluster_ids = cluster_duplicates(people[:50] + noisy_people[:50] + [mixed])
    assert cluster_ids[:100] == [*range(50)] * 2


def test_a_cluster_larger_than_the_candidate_list_stays_whole(people):
    name = people[0]["name"]
    variants = [
        people[0] | {"name": name[:index] + letter + name[index + 1 :]}
        for index in range(10)
        for letter in "cjqwx"
    ]
    assert cluster_duplicates(people[:100] + variants) == [*range(100), *[0] * 50]


def test_a_single_text_column():
    groups = [
        ["Northwind Traders", "NORTHWIND TRADERS LTD", "Northwnid Traders"],
        ["Contoso", "Contosso"],
        ["Café Müller", "Cafe Muller"],
        ["Order 20417"],
        ["Order 20418"],
        ["Pixel 8 128GB"],
        ["Pixel 8 256GB"],
        [""],
        [""],
    ]
    cluster_ids = cluster_duplicates([text for group in groups for text in group])
    assert cluster_ids == [index for index, group in enumerate(groups) for _ in group]


@pytest.mark.parametrize(("texts", "expected"), [([], []), (["a"], [0]), (["a", "A"], [0, 0])])
def test_tiny_tables(texts, expected):
    assert cluster_duplicates(texts) == expected


def test_representatives_are_the_most_complete_rows(people, noisy_people):
    assert cluster_duplicates([noisy_people[0], people[1], people[0]]).representatives == [2, 1]


def test_labels_and_exact_columns_constrain_clusters(people, noisy_people):
    rows = people[:3] + noisy_people[:2]
    assert cluster_duplicates(rows, labels=[(3, 0, False)]) == [0, 1, 2, 3, 1]
    assert cluster_duplicates(people[:3], labels=[(1, 2, True)]) == [0, 1, 1]
    rows = [row | {"shop": shop} for row, shop in zip(rows, "aaaab", strict=True)]
    assert cluster_duplicates(rows, exact="shop") == [0, 1, 2, 0, 3]


def test_evaluate_counts_every_pair_of_a_cluster(people, noisy_people):
    rows = [people[0], people[1], noisy_people[0], people[0]]
    scores = spellvec.evaluate(tables=[rows], known_pairs=[(2, 0)])["linking"]
    assert (scores["precision"]["score"], scores["recall"]["score"]) == (0.3333, 1)


def test_missing_pairs_lower_the_mean_score_between_clusters():
    pairs = CandidatePairs(np.array([0, 2, 1]), np.array([1, 3, 2]))
    tree = build_dendrogram(pairs, np.float32([0.9, 0.95, 0.8]), np.full(4, 0.1), 0.35)
    assert tree.pair_merges.tolist() == [0, 1, -1]
    assert tree.rival_scores == pytest.approx([(0.8 + 3 * 0.1) / 4] * 2)


def test_blocking_finds_a_rare_pair_of_common_tokens(monkeypatch):
    monkeypatch.setattr(blocking, "_TOTAL_POSTINGS", 0)
    monkeypatch.setattr(blocking, "_MIN_POSTINGS", 10)
    texts = [f"a{first} b{second}" for first in range(40) for second in range(40)]
    texts.append("b7 other a31")
    pairs, _ = blocking.find_candidate_pairs(texts, blocking.build_token_matrix(texts)[0], 1)
    assert pairs.second[pairs.first == 1600].tolist() == [31 * 40 + 7]


@pytest.mark.parametrize(
    "create_value",
    [
        lambda rng, lines: rng.choice(lines),
        lambda rng, lines: " ".join(rng.sample(lines, 4)),
        lambda rng, lines: f"20{rng.randint(10, 24)}-0{rng.randint(1, 9)}-{rng.randint(10, 28)}",
        lambda rng, lines: f"2024-05-{rng.randint(10, 28)} {rng.randint(10, 23)}:15:00",
        lambda rng, lines: f"{rng.getrandbits(128):032x}",
    ],
    ids=["note", "description", "date", "timestamp", "uuid"],
)
def test_an_irrelevant_column_changes_nothing(people, noisy_people, lines, create_value):
    rng = random.Random(0)
    rows = [row | {"extra": create_value(rng, lines)} for row in people + noisy_people[:100]]
    cluster_ids = cluster_duplicates(rows)
    assert cluster_ids == [*range(400), *range(100)]
    assert cluster_ids.summary.weights.get("extra", 0) == 0


def test_values_that_resemble_ids_or_missing_values_are_compared():
    assert cluster_duplicates(["A1", "A2", "A3"]) == [0, 1, 2]
    assert cluster_duplicates(["Nat", "Nan", "Nat", "NaN", "NaN"]) == [0, 1, 0, 2, 3]
    rows = [("Ann Lee", 31), ("Bo Ek", 33), ("Cy Roy", 32)]
    assert cluster_duplicates(rows).summary.ignored_columns == []


def test_one_pair_does_not_join_two_large_clusters():
    first, second = np.triu_indices(30, 1)
    pairs = CandidatePairs(np.r_[first, first + 30, 0], np.r_[second, second + 30, 30])
    scores = np.float32([0.9] * 2 * len(first) + [0.85])
    assert build_dendrogram(pairs, scores, np.full(60, 0.85), 0.35).sizes.max() == 30
