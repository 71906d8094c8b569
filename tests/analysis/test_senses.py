import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError
from spellvec.analysis.senses import cluster_vectors
from spellvec.core.arrays import normalize_rows
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.text import corpus_sources
from spellvec.text.concordance import Occurrence, sample_occurrences

SAVED_MODELS = Path(__file__).parents[1] / "formats" / "saved" / "v2"


def find_occurrences(word, corpus, max_count=1000, seed=0, keep_case=False):
    return sample_occurrences(
        word,
        corpus_sources.read_chunks(corpus, CorpusReaderOptions()),
        max_count,
        seed,
        keep_case=keep_case,
    )


def test_occurrences_match_whole_words_in_any_case_within_a_line():
    text = "banks embank bank2\nThe  (Bank's)\tdoor\nbank"
    assert find_occurrences("bank", text) == (
        [Occurrence("The (", "Bank", "'s) door"), Occurrence("", "bank", "")],
        2,
    )
    assert find_occurrences("Bank", text, keep_case=True)[1] == 1
    assert find_occurrences("bank", [["a", "bank"], ["bank"]])[0] == [
        ("a ", "bank", ""),
        ("", "bank", ""),
    ]
    assert find_occurrences(" new  york", "New\xa0York, new\nyork")[1] == 1
    assert find_occurrences("c++", "c++ and ccc\nc")[1] == 1
    assert (
        find_occurrences("fiancé", unicodedata.normalize("NFD", "un ﬁan\xadcé\nfiance FIANCÉ"))[1]
        == 2
    )


def test_occurrences_do_not_depend_on_chunk_boundaries(monkeypatch):
    text = " ".join(f"w{number}" if number % 7 else "west bank" for number in range(1, 2000)) + "\n"
    expected = find_occurrences("west bank", [text])
    assert expected[1] == 285
    assert [len(part.split()) for part in expected[0][100]] == [12, 2, 12]
    for size in (13, 301, 1000):
        monkeypatch.setattr(corpus_sources, "CHUNK_CHARACTERS", size)
        assert find_occurrences("west bank", [text]) == expected


def test_the_sample_is_bounded_seeded_and_from_the_whole_corpus():
    lines = [f"{number} bank" for number in range(5000)]
    sample, count = find_occurrences("bank", lines, 200)
    assert (len(set(sample)), count) == (200, 5000)
    assert np.bincount([int(occurrence.before) // 1000 for occurrence in sample]).min() > 25
    assert (
        sample
        == find_occurrences("bank", lines, 200)[0]
        != find_occurrences("bank", lines, 200, seed=1)[0]
    )


def generate_clusters(sizes, common_scale):
    """Return unit rows in clusters of `sizes`, and labels. `common_scale` weights a shared mean."""
    rng = np.random.default_rng(0)
    true_labels = np.repeat(np.arange(len(sizes)), sizes)
    word, *centers = rng.normal(size=(1 + len(sizes), 200))
    rows = (
        common_scale * word
        + 1.3 * np.array(centers)[true_labels]
        + rng.normal(size=(len(true_labels), 200))
    )
    return normalize_rows(rows.astype(np.float32)), true_labels


@pytest.mark.parametrize("common_scale", [0, 2])
@pytest.mark.parametrize("sizes", [[1], [2], [200], [5, 5], [180, 20], [100, 50, 30, 10, 10]])
def test_cluster_count_is_detected_at_any_scale(sizes, common_scale):
    rows, true_labels = generate_clusters(sizes, common_scale)
    labels = cluster_vectors(rows)
    assert len(set(labels)) == len(set(zip(labels, true_labels, strict=True))) == len(sizes)


def test_outliers_are_merged_and_a_fixed_count_separates_the_largest_clusters():
    rows, true_labels = generate_clusters([100, 60, 20, 2], 1)
    assert len(set(cluster_vectors(rows))) == 3
    assert [len(set(cluster_vectors(rows, count))) for count in (1, 2, 6, 500)] == [1, 2, 6, 182]
    labels = cluster_vectors(rows, 2)
    assert {*labels[true_labels == 0]}.isdisjoint(labels[true_labels == 1])


@pytest.mark.parametrize("method", ["cove", "elmo", "gpt", "bert"])
def test_contextual_models_separate_two_topics(language_model, topics, method):
    water = [f"{word} fisherman beach wave current river ocean" for word in topics[2]]
    music = [f"{word} trumpet chorus guitar current violin piano" for word in topics[2][:6]]
    first, second = spellvec.senses("current", (water + music) * 2, language_model(method), count=2)
    assert (first.occurrences, first.share, second.occurrences) == (20, 20 / 32, 12)
    assert sorted(map(str, first.uses)) == sorted(water * 2)
    assert second.example in music


def test_only_the_sample_is_embedded(monkeypatch):
    model, embedded = spellvec.load(SAVED_MODELS / "elmo"), []
    embed = model.embed_tokens
    monkeypatch.setattr(
        model, "embed_tokens", lambda s, layer: embedded.extend(s) or embed(s, layer)
    )
    senses = spellvec.senses("river", (f"{n} river" for n in range(3000)), model, sample=20)
    assert len(embedded) == sum(len(sense.uses) for sense in senses) == 20
    assert sum(sense.occurrences for sense in senses) == 3000


def test_senses_command_prints_escaped_text_or_json(cli, tmp_path):
    (tmp_path / "a.csv").write_text("id,body\n1,the River \x1b[2J\n2,the River \x1b[2J\n3,piano\n")
    arguments = (
        "senses",
        "river",
        tmp_path / "a.csv",
        "-m",
        SAVED_MODELS / "bert",
        "--column",
        "body",
    )
    assert cli(*arguments).stdout == "sense 1: 100%\n  the [River] \\x1b[2J\n"
    occurrence = {"before": "the ", "word": "River", "after": " \x1b[2J"}
    senses = json.loads(cli(*arguments, "-n", 1, "--json").stdout)
    assert senses == [{"share": 1, "occurrences": 2, "uses": [occurrence]}]


@pytest.mark.parametrize(
    ("word", "model", "options", "message"),
    [
        ("zebra", "bert", {}, "'zebra' does not occur"),
        (" ", "bert", {}, "Give a word or a phrase"),
        ("river", "table", {}, "the same vector in every context"),
        ("river", "bert", {"layer": 9}, "`layer` is 9"),
        ("river", "bert", {"sample": 10**6}, "`sample` is 1000000"),
        ("river", "bert", {"clusters": 2}, "no option 'clusters'"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(word, model, options, message):
    with pytest.raises(SpellvecError, match=message):
        spellvec.senses(word, ["the river bank"], SAVED_MODELS / model, **options)
