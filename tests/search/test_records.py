"""Several columns, the caller's ids, removal and update."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest

import spellvec
from spellvec import Index, SpellvecError
from spellvec.search import shards

ARTICLES = {
    "sku": ["a1", "b2", "c3"],
    "title": ["Walrus facts", "Arctic ice", "Garden tools"],
    "body": ["Arctic ice", "Walrus facts", None],
}


@pytest.fixture
def model():
    return spellvec.from_vectors(["walrus", "arctic", "garden"], np.eye(3))


def get_ids(matches):
    return [match.id for match in matches]


@pytest.mark.parametrize(
    "table", [ARTICLES, pd.DataFrame(ARTICLES), pd.DataFrame(ARTICLES).to_dict("records")]
)
def test_several_columns_are_searched_as_one_text(model, table):
    index = Index(table, model, columns=["title", "body"], ids="sku")
    assert list(index) == ["Walrus facts Arctic ice", "Arctic ice Walrus facts", "Garden tools"]
    (match,) = index.search("arctic ice walrus facts", 1)
    assert (match, match.id) == ((1, "Arctic ice Walrus facts", 1), "b2")
    assert pickle.loads(pickle.dumps(match)).id == "b2"
    assert [pair[:2] for pair in index.near_duplicates()] == [(0, 1)]


@pytest.mark.parametrize("padding", ["", " ".join(map(str, range(80)))], ids=["names", "documents"])
@pytest.mark.parametrize("query", ["walrus", "facts"], ids=["embedded", "lexical"])
@pytest.mark.parametrize(("title_weight", "expected"), [(3, [0, 1]), (0.3, [1, 0])])
def test_a_match_in_a_heavier_column_comes_first(model, padding, query, title_weight, expected):
    columns = {"title": title_weight, "body": 1, "notes": 1}
    index = Index(ARTICLES | {"notes": [padding] * 3}, model, columns=columns)
    first, second = index.search(query, 2)
    assert get_ids([first, second]) == expected
    assert first.score > 1.2 * second.score


def test_columns_ids_and_changes_survive_saving(model, tmp_path):
    index = Index(ARTICLES, model, columns={"title": 2, "body": 1}, ids="sku")
    index.update({"sku": "a1", "title": "Narwhal facts", "body": ""})
    index.remove("c3")
    index.save(tmp_path / "index")
    loaded = Index.load(tmp_path / "index")
    assert loaded.ids == ["a1", "b2", None]
    assert loaded.search(["facts", "arctic"]) == index.search(["facts", "arctic"])
    assert loaded.search("garden tools", min_score=0.2) == []
    assert "Garden" not in (tmp_path / "index" / "texts.json").read_text()
    assert b"Garden" not in pickle.dumps(index)
    loaded.add([{"sku": "c3", "title": "Garden hose", "body": None}])
    assert [(match.id, match.position) for match in loaded.search("hose", 1)] == [("c3", 3)]


def test_ids_can_be_a_column_of_integers(model):
    index = Index(["walrus", "garden", "walrus"], model, ids=np.array([30, 10, 20]))
    index.remove(30)
    index.update("arctic", ids=10)
    assert [get_ids(matches) for matches in index.search(["walrus", "arctic"], 1)] == [[20], [10]]


@pytest.mark.parametrize("single_shard_rows", [0, 200])
def test_random_changes_match_a_list(model, single_shard_rows, monkeypatch):
    monkeypatch.setattr(shards, "_MAX_SINGLE_SHARD_ROWS", single_shard_rows)
    rng = random.Random(0)
    pool = [f"{word} {number}" for word in ("item", "ITEM") for number in range(20)]
    texts = rng.choices(pool, k=40)
    index = Index(texts, model)
    for _ in range(40):
        position, text = rng.randrange(len(texts)), rng.choice(pool)
        match rng.randrange(3):
            case 0:
                index.add(text)
                texts.append(text)
            case 1:
                index.update(text, ids=position)
                texts[position] = text
            case 2:
                index.remove([position])
                texts[position] = ""
        matches = index.search(text, len(texts))
        assert sorted(match[:2] for match in matches) == [(i, t) for i, t in enumerate(texts) if t]
        assert all((match.score == 1) == (match.text.lower() == text.lower()) for match in matches)
    assert all(texts[a].lower() == texts[b].lower() != "" for a, b, _ in index.near_duplicates())


def test_an_index_can_be_emptied_and_refilled(model, tmp_path):
    index = Index(["walrus"], model)
    index.remove(0)
    index.save(tmp_path / "index")
    assert index.search("walrus") == Index.load(tmp_path / "index").search("walrus") == []
    index.add("walrus")
    assert index.search("walrus") == [(1, "walrus", 1)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add("ice"), "new texts need them too"),
        (lambda index: index.add(["ice", "snow"], ids=["c", "a"]), "'a' is already in the index"),
        (lambda index: index.add(["ice", "snow"], ids=["c", "c"]), r"ids\[1\] repeats 'c'"),
        (lambda index: index.add(["ice", "snow"], ids=["c"]), "1 ids for 2 texts"),
        (lambda index: index.add(["ice"], ids=[None]), "expected a string or an integer"),
        (lambda index: index.update("ice"), "update requires `ids`"),
        (lambda index: index.update(["ice", "snow"], ids=["a", "z"]), "'z' is not in the index"),
        (lambda index: index.remove(["a", 1]), "1 is not in the index"),
    ],
)
def test_an_invalid_change_raises_and_changes_nothing(model, change, message):
    index = Index(["walrus", "garden"], model, ids=["a", "b"])
    with pytest.raises(SpellvecError, match=message):
        change(index)
    assert (list(index), index.ids) == (["walrus", "garden"], ["a", "b"])
    assert get_ids(index.search("walrus garden")) in (["a", "b"], ["b", "a"])


@pytest.mark.parametrize(
    ("catalog", "options", "message"),
    [
        (ARTICLES, {"columns": ["title", "summary"]}, "summary"),
        (ARTICLES, {"columns": {"title": 0}}, "positive, finite weight"),
        (ARTICLES, {"columns": []}, "columns is empty"),
        (["walrus"], {"columns": ["title"]}, "got plain texts"),
    ],
)
def test_invalid_columns_raise(model, catalog, options, message):
    with pytest.raises(SpellvecError, match=message):
        Index(catalog, model, **options)


def test_a_frequent_catalog_word_is_not_a_misspelling(english, tmp_path):
    assert english.resolve("kitchn")[0][0] == "kitchen"
    products = [f"Kitchn {item}" for item in ("app", "login", "plan", "refund", "invoice")]
    texts = ["stove", *products]

    def get_stove_score(index):
        return sum(match.score for match in index.search("kitchn") if match.text == "stove")

    corrected_score = get_stove_score(Index(["stove", "app", "login", "plan", "refund"], english))
    index = Index(texts, english)
    assert get_stove_score(index) < corrected_score / 2
    index.save(tmp_path / "index")
    for clone in (Index.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert clone.search("kitchn") == index.search("kitchn")
    index.remove(range(1, 6))
    index.save(tmp_path / "index", overwrite=True)
    assert "kitchn" not in (tmp_path / "index" / "index.json").read_text()
