import datetime

import numpy as np
import pandas as pd
import pytest

import spellvec
from spellvec import SpellvecError, link_records


def get_pairs(links):
    return [(link.left, link.right) for link in links]


@pytest.mark.parametrize(("count", "overlap"), [(10, 6), (200, 150), (200, 4), (200, 0), (1, 1)])
def test_links_the_shared_rows_and_no_others(people, noisy_people, count, overlap):
    start = count - overlap
    links = link_records(people[:count], noisy_people[start : start + count])
    expected = {(start + index, index) for index in range(overlap)}
    assert expected <= set(get_pairs(links))
    assert len(links) <= 1.01 * overlap
    assert {link[:2] for link in links if link.probability >= 0.9} <= expected


def test_swapping_the_tables_swaps_the_pairs(people, noisy_people):
    forward = link_records(people[:90], noisy_people[60:100])
    backward = link_records(noisy_people[60:100], people[:90])
    assert len(forward) == 30
    assert [(right, left, probability) for left, right, probability in backward] == forward


def test_an_uninformative_column_gets_the_lowest_weight(people, noisy_people):
    rng = np.random.default_rng(0)
    left, right = (
        pd.DataFrame(rows).assign(shift=rng.choice(["early", "late", "night"], len(rows)))
        for rows in (people, noisy_people)
    )
    summary = link_records(left, right).summary
    assert min(summary.weights, key=summary.weights.get) == "shift"
    assert sum(summary.weights.values()) == pytest.approx(1)
    assert min(summary.precision, summary.recall) > 0.98


@pytest.mark.parametrize(
    ("name", "create_id"),
    [("id", str), ("Unnamed: 0", int), ("line", int), ("customerId", "C-{:04}".format)],
)
def test_ids_are_not_evidence(people, noisy_people, name, create_id):
    ids = {name: list(map(create_id, range(30)))}
    left, right = pd.DataFrame(people[:30]), pd.DataFrame(noisy_people[15:45])
    links = link_records(left.assign(**ids), right.assign(**ids))
    assert links == link_records(left, right)
    assert links.summary.ignored_columns == [name]


def test_a_shared_key_is_evidence():
    left = {"name": ["Ann Lee", "Ann Lee", "Tom Fox"], "tax_id": [48213377, 90551204, 17760031]}
    right = {"name": ["Ann Lee", "Uma Roy"], "tax_id": [90551204, 33019845]}
    assert get_pairs(link_records(left, right)) == [(1, 0)]


@pytest.mark.parametrize(
    ("left_values", "right_values"),
    [
        (["1980-03-25", "1991-12-01"], ["01/12/1991", "25/03/1980"]),
        (["1980-03-25", "1991-12-01"], ["12/1/1991", "3/25/1980"]),
        ([19800325, 19911201], ["Dec 1st, 1991", "25 March 1980"]),
        ([datetime.datetime(1980, 3, 25), datetime.date(1991, 12, 1)], ["19911201", "19800325"]),
        (["$1,250.50", "$7.00"], ["7,0 €", "1.250,5 €"]),
        ([810.0, 4702.0], ["4702", "0810"]),
        (["WH-1000XM4", "KX TG6811"], ["kxtg-6811", "wh1000xm4"]),
    ],
)
def test_notations_of_one_value_are_equal(left_values, right_values):
    left = {"name": ["Ann Lee"] * 2, "value": left_values}
    right = {"name": ["Ann Lee"] * 2, "value": right_values}
    assert get_pairs(link_records(left, right)) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("columns", [{"name": "who"}, [("name", "who")], "name=who"])
def test_columns_pair_different_names(columns):
    left = {"name": ["Katherine Johnson", "Grace Hopper"], "note": ["a", "b"]}
    right = {"who": ["grace hopper", "Katharine Johnson"], "note": ["a", "b"]}
    links = link_records(left, right, columns)
    assert (get_pairs(links), links.summary.weights) == ([(0, 1), (1, 0)], {"name": 1})


def test_exact_and_excluded_columns(people):
    left = pd.DataFrame(people[:4]).assign(country=["US", "US", None, "FR"])
    right = left.assign(country=["us", "FR", None, "FR"])
    links = link_records(left, right, exact="country", exclude=["phone"])
    assert get_pairs(links) == [(0, 0), (3, 3)]
    assert list(links.summary.weights) == ["name", "street", "city", "born"]


def test_many_to_one(people, noisy_people):
    left = [people[0], noisy_people[0], people[0], people[1], people[50]]
    assert get_pairs(link_records(left, people[:9])) == [(0, 0), (3, 1)]
    links = link_records(left, people[:9], many_to_one=True)
    assert get_pairs(links) == [(0, 0), (1, 0), (2, 0), (3, 1)]


def test_equal_rows_pair_in_order_and_empty_rows_match_nothing():
    links = link_records(["Acme", "", "Acme", "N/A", "Acme"], [None, "acme", "n/a", "ACME"])
    assert get_pairs(links) == [(0, 1), (2, 3)]


@pytest.mark.parametrize(
    ("left", "right"), [([], ["a"]), (["a"], []), ([""], [""]), (["x"], ["y"])]
)
def test_tables_with_nothing_to_link(left, right):
    links = link_records(left, right)
    assert (links, links.summary.precision) == ([], None)


def test_labels_are_obeyed(people, noisy_people):
    labels = [(0, 0, False), (1, 9, True), (2, 2)]
    links = link_records(people[:5], noisy_people[:10], labels=labels)
    assert get_pairs(links) == [(1, 9), (2, 2), (3, 3), (4, 4)]
    assert links[0].probability == 1


def test_labels_change_unlabeled_pairs(people):
    """Relatives share a surname and an address, which passes for a match until some are labeled."""
    relatives = [
        person
        | {"name": f"{other['name'].split()[0]} {person['name'].split()[1]}"}
        | {"born": other["born"], "phone": other["phone"]}
        for person, other in zip(people[:100], people[100:200], strict=True)
    ]
    unlabeled = link_records(people[:100], relatives)
    labeled = link_records(people[:100], relatives, labels=[(i, i, False) for i in range(10)])
    assert len(unlabeled) > 50
    assert len(labeled) < 5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"columns": ["age"]}, "`left` has no column 'age'"),
        ({"exclude": ["age"]}, "no column 'age'"),
        ({"exclude": ["name"]}, "no columns to compare"),
        ({"min_probability": 2}, "`min_probability` is 2"),
        ({"labels": [(0, 5)]}, r"`labels`\[0\] is \(0, 5\)"),
        ({"labels": [(0, 0, True), (0, 0, False)]}, "contradicts"),
        ({"labels": {"row": [1], "match_row": [3]}}, "'3', which is not a row of `right`"),
        ({"labels": {"row": [1], "match_row": [1], "is_match": ["maybe"]}}, "expected yes or no"),
        ({"labels": {"a": [1], "b": [1]}}, "no column that identifies"),
    ],
)
def test_invalid_arguments(keywords, message):
    with pytest.raises(SpellvecError, match=message):
        link_records({"name": ["Ann", "Bob"]}, {"name": ["Ann", "Cy"]}, **keywords)


@pytest.mark.parametrize(
    ("known_pairs", "expected_scores"),
    [
        ([(0, 0), (1, 1), (4, 4)], [2 / 4, 2 / 3, 4 / 7]),
        ([(0, 0, True), (1, 1, False), (4, 4, True)], [1 / 2, 1 / 2, 1 / 2]),
    ],
)
def test_evaluate_scores_known_pairs(people, noisy_people, known_pairs, expected_scores):
    tables = people[:5], [*noisy_people[:4], people[99]]
    results = spellvec.evaluate(tables=tables, known_pairs=known_pairs)
    scores = [results["linking"][name]["score"] for name in ("precision", "recall", "f1")]
    assert scores == pytest.approx(expected_scores, abs=1e-4)
