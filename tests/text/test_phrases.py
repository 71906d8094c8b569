import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spellvec
from spellvec.text import collocations
from spellvec.text.phrases import PhraseTokenIndexer, PhraseTrie
from spellvec.text.token_indexer import iter_tokenized_text
from spellvec.text.tokenizer import Tokenizer

FAST_OPTIONS = {"dim": 16, "epochs": 1, "quiet": True, "device": "cpu"}


@pytest.fixture(scope="module")
def texts():
    rng, words = random.Random(0), [f"w{n}" for n in range(400)]
    extras = ["New York", "machine à coudre", "à", "à", "chef d'orchestre", "new", "10 000"]
    return [
        " ".join([*rng.sample(words, 6), rng.choice(extras), *rng.sample(words, 20), f"d'eau{n}"])
        for n in range(700)
    ]


@pytest.fixture(scope="module")
def model(texts, tmp_path_factory):
    directory = tmp_path_factory.mktemp("phrases") / "model"
    spellvec.train(texts, "word2vec", phrases=True, output=directory, **FAST_OPTIONS)
    return directory


def test_collocations_and_their_words_are_in_vocabulary(model, texts):
    model = spellvec.load(model)
    assert {word for word in model.words if " " in word} == {
        "new york",
        "machine à coudre",
        "chef d' orchestre",
    }
    count = sum("New York" in text for text in texts)
    assert model.count("New  York") == model.count("new_york") == model.count("york") == count
    assert model.count("chef d’orchestre") > 0
    assert model.counts.tolist() == sorted(model.counts, reverse=True)
    np.testing.assert_allclose(model.embed_texts("New York!"), model["new york"], atol=1e-6)


def test_phrases_survive_glove_round_trip(model, cli, tmp_path):
    with pytest.warns(UserWarning, match="get _ in its place"):
        spellvec.load(model).save(tmp_path / "vectors.txt", "glove")
    for source in (model, tmp_path / "vectors.txt"):
        result = cli("tokenize", "-m", source, input="In New York, a new\nyork machine à coudre\n")
        assert result.output.rstrip() == "in new_york a new\nyork machine_à_coudre"
    imported = spellvec.load(tmp_path / "vectors.txt")
    np.testing.assert_array_equal(imported["new york"], spellvec.load(model)["new york"])


def test_continued_training_keeps_phrases(model, texts):
    continued = spellvec.train(texts, "word2vec", init=model, **FAST_OPTIONS)
    assert continued.count("new york") == 2 * spellvec.load(model).count("new york")


def test_phrase_list_is_used_and_rare_entries_warn(texts, tmp_path):
    (tmp_path / "list.txt").write_text("\ufeffNew_York \r\n\r\nold york\r\n", "utf-8")
    with pytest.warns(UserWarning, match="'old york'"):
        model = spellvec.train(texts, "fasttext", phrase_list=tmp_path / "list.txt", **FAST_OPTIONS)
    assert [word for word in model.words if " " in word] == ["new york"]


def test_frequent_phrases_survive_candidate_pruning(texts, open_corpus, monkeypatch):
    monkeypatch.setattr(collocations, "MAX_CANDIDATE_PAIRS", 200)
    monkeypatch.setattr(collocations, "_PAGE_BATCH_SIZE", 8)
    corpus = open_corpus(texts, mark_boundaries=True)
    assert "new york" in collocations.find_collocations(corpus, 1, lambda value: [value])


def test_joining_phrases_keeps_pages_aligned_with_lines(texts, open_corpus):
    original = open_corpus(texts, mark_boundaries=True)
    with collocations.join_phrases(original, ["new york"], 1, lambda o: [o]) as corpus:
        lines = corpus.decode_lines(corpus.read_pages(np.arange(corpus.page_count)))
    assert lines == [" ".join(Tokenizer().tokenize(text)) for text in texts]


def train_phrases(snippets, **options):
    """Train on random words with one of `snippets` in each line; return its phrases."""
    rng, words = random.Random(1), [f"w{index}" for index in range(400)]
    lines = [
        " ".join([*rng.sample(words, 30), snippet.format(index), *rng.sample(words, 30)])
        for index in range(30)
        for snippet in snippets
    ]
    model = spellvec.train(lines, "word2vec", **FAST_OPTIONS, **options)
    return {word for word in model.words if " " in word}


@pytest.mark.parametrize("split", ["words", "punctuation", "spaces"])
def test_no_collocation_spans_punctuation_or_dropped_word(split):
    snippets = ["stir. Bake", "salt, pepper", "oven (hot)", "chill — slice", "whisk rare{} eggs"]
    phrases = train_phrases([*snippets, "olive oil"], phrases=True, split=split)
    assert phrases == {"olive oil"}


def test_longer_phrases_replace_their_fragments():
    snippets = ["Sierra Nevada range", "Rio Grande do Sul state", "San Luis Obispo"]
    phrases = train_phrases([*snippets, "San Luis", "St. Kitts"], phrases=True)
    assert phrases == {
        *("sierra nevada range", "rio grande do sul state"),
        *("san luis obispo", "san luis", "st kitts"),
    }


@pytest.mark.parametrize(
    "text",
    ["new. York", "new, york", "new (York)", 'new" york', "new—york", "new;york", "new - york"],
)
def test_phrase_matching_stops_at_punctuation(model, text):
    model = spellvec.load(model)
    expected = model.embed_texts("york new")
    np.testing.assert_allclose(model.embed_texts(text), expected, atol=1e-6)


def test_listed_phrase_may_contain_punctuation(tmp_path):
    (tmp_path / "list.txt").write_text("Paris, Texas\nred wine!\n", "utf-8")
    snippets = ["Paris, Texas", "red wine", "red. Wine"]
    train_phrases(snippets, phrase_list=tmp_path / "list.txt", output=tmp_path / "model")
    model = spellvec.load(tmp_path / "model")
    assert model.count("paris texas") == model.count("red wine") == 30
    np.testing.assert_allclose(model.embed_texts("Paris, Texas."), model["paris texas"], atol=1e-6)


_WORDS = st.sampled_from("abc")


@given(st.lists(st.lists(_WORDS, min_size=2, max_size=4), max_size=5), st.lists(_WORDS))
def test_leftmost_longest_phrase_is_matched(phrases, words):
    expected, position = [], 0
    while position < len(words):
        matches = [p for p in phrases if words[position : position + len(p)] == p]
        expected.append(max(matches, key=len, default=[words[position]]))
        position += len(expected[-1])
    indexer = PhraseTokenIndexer(Tokenizer(), PhraseTrie(map(" ".join, phrases), Tokenizer()))
    tokenized = "".join(iter_tokenized_text([" ".join(words) + "\n"], indexer))
    assert tokenized.split() == list(map("_".join, expected))
