"""Resolution of out-of-vocabulary strings, in the bundled model and in tiny models."""

import json
import pickle

import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError
from spellvec.core.arrays import normalize_rows
from spellvec.spelling.affixes import Affixes

FAST_TRAINING = {"steps": 20, "batch_size": 128, "quiet": True, "device": "cpu"}


@pytest.fixture(scope="module")
def english():
    return spellvec.load("en")


@pytest.mark.parametrize(
    "pairs",
    [
        "teh:the hte:the adn:and yuo:you waht:what",
        "sooo:so goood:good pleeeeeeease:please",
        "didnt:didn't does'nt:doesn't cliche\u0300:cliché",
        "\u0440\u0430ssword:password \u03bf\u03bden:oven",
        "h3llo:hello g00d:good p@ssw0rd:password m0ney:money",
        "DEFINATELY:definitely well-knwon:well-known hello!:hello u.s.a:usa",
    ],
    ids=["short", "elongated", "marks", "homoglyphs", "digits", "others"],
)
def test_each_typo_type_resolves_to_its_word(english, pairs):
    expected = dict(pair.split(":") for pair in pairs.split())
    results = english.resolve(expected)
    assert {typed: words[0][0] for typed, words in zip(expected, results, strict=True)} == expected
    assert all(english.similarity(*pair) > 0.9 for pair in expected.items())


def test_numbers_and_codes_are_not_corrected(english):
    codes = [
        "12346",
        "3.14159",
        "2024-01-05",
        "2024-05-01",
        "rtx4090",
        "rtx4080",
        "mx5",
        "ps1x",
        "-57",
    ]
    assert english.resolve(codes) == [[]] * len(codes)
    vectors = english.embed([*codes, "57"])
    assert np.triu(vectors @ vectors.T, 1).max() < 0.999


@pytest.mark.parametrize(
    "strings",
    [
        "hypokalemic desloratadine caveolae",
        "Oluwatobi Marjatta",
        "unarchived desync reauth unsynced prelogin",
        "week5 form5 task1 card0 5pack",
        "\u043d\u0435\u0442 \u043e\u043d \u0442\u043e \u0432\u0441\u0435 \u03c4\u03bf",
    ],
    ids=["terms", "names", "prefixes", "numbers", "scripts"],
)
def test_real_words_without_a_row_are_not_corrected(english, strings):
    words = strings.split()
    assert not any(word.lower() in english.key_to_index for word in words)
    assert dict(zip(words, english.resolve(words), strict=True)) == {word: [] for word in words}


def test_a_prefixed_word_is_near_its_stem_but_keeps_its_negation(english):
    assert english.similarity("unarchived", "archived") < 0.9
    assert english.similarity("unarchived", "unpublished") > english.similarity(
        "archived", "unpublished"
    )
    assert english.similarity("reauth", "auth") > english.similarity("reauth", "breath") + 0.3


@pytest.mark.parametrize(
    ("typed", "word"), [("nolege", "knowledge"), ("sycology", "psychology"), ("kamra", "camera")]
)
def test_candidates_are_found_by_sound(english, typed, word):
    assert word in dict(english.resolve(typed))


def test_frequent_strings_of_the_users_texts_are_literal(english):
    counts = {"tha": 40, "the": 900, "lgoin": 4, "nwa": 9, "wrok": 30, "work": 20, "didnt": 50}
    assert english.find_literal_words(counts) == ["wrok"]
    adapted = english.with_literal_words(["wrok"])
    assert adapted.resolve(["wrok", "teh"], 1) == [[], english.resolve("teh", 1)]
    for model, is_corrected in ((adapted, False), (english, True)):
        copy = pickle.loads(pickle.dumps(model))
        for vectors in (model.embed_texts(["wrok", "work"]), copy.embed(["wrok", "work"])):
            assert (np.prod(normalize_rows(vectors), axis=0).sum() > 0.95) == is_corrected


def test_a_classifier_tells_its_own_term_from_the_word_that_it_resembles(english, tmp_path):
    frames = ["{} today", "about {}", "is {} open", "my {} is late", "new {}", "{} again please"]
    rows = [(frame.format(word), word) for word in ("wrok", "work") for frame in frames]
    texts, labels = zip(*rows, strict=True)
    spellvec.finetune(english, {"text": texts, "label": labels}, quiet=True).save(tmp_path / "m")
    assert json.loads((tmp_path / "m" / "config.json").read_bytes())["literal_words"] == ["wrok"]
    assert spellvec.load(tmp_path / "m").predict_proba(["wrok"]).max() > 0.7


def test_a_new_model_has_the_rules_for_numbers_and_scripts(character_model):
    assert character_model.resolve("tigre", 1)[0][0] == "tiger"
    assert character_model.resolve(["tiger5", "\u043e\u0441\u0435\u0430\u043f"]) == [[], []]


def test_affixes_are_learned_from_related_pairs():
    rng = np.random.default_rng(0)
    stems = [f"st{a}{b}m" for a in "aeiou" for b in "lnrp"]
    vectors, shift = rng.normal(size=(40, 64)), rng.normal(size=64)
    words = [*stems, *(f"un{stem}" for stem in stems[1:]), *(f"{stem}ix" for stem in stems)]
    matrix = np.vstack([vectors[:20], vectors[1:20] + shift / 2, vectors[20:]]).astype(np.float32)
    affixes = Affixes.from_vocabulary(words, matrix)
    assert affixes.patterns == ["un-"]
    assert affixes.find_derivations("unstalm", {"stalm": 0}) == [(0, 0)]
    (derived,) = normalize_rows(affixes.derive_vectors(np.array([0]), matrix[:1]))
    assert derived @ normalize_rows(matrix[0] + shift / 2) > 0.99


def test_new_words_are_not_corrected(english):
    words = ["zorblax", "kowalczyk", "собака", "猫"]
    assert english.resolve(words) == [[]] * len(words)
    cosines = (english.embed(words) * english.encoder.encode(words)).sum(axis=1)
    assert cosines.min() > 0.7
    assert max(results[0][1] for results in english.most_similar_batch(words, topn=1)) < 0.9


@pytest.mark.parametrize(
    ("string", "text"),
    [
        *(
            (f"credit{separator}card", "credit card")
            for separator in ("", " ", "_", "/", "\u00a0 ")
        ),
        ("CreditCardNumber", "credit card number"),
        ("the_waterbottle", "the water bottle"),
        ("credit crad", "credit card"),
        ("l'amour", "l amour"),
        ("😂🍕", "😂 🍕"),
    ],
)
def test_compounds_get_the_mean_of_their_words(english, string, text):
    assert english[string] @ normalize_rows(english.embed_texts(text, "mean")) > 0.97


def test_typo_has_the_pooling_weight_of_its_correction(english):
    clean, noisy = english.embed_texts(["the cat and the dog", "teh cat adn hte dog"])
    assert normalize_rows(clean) @ normalize_rows(noisy) > 0.99


def test_resolve_returns_sorted_probabilities_and_validates_arguments(english, table_model):
    known, ambiguous = english.resolve(["Cat", "becuse"], topn=2)
    assert known == [("cat", 1.0)]
    assert english.resolve("becuse", topn=1) == ambiguous[:1]
    probabilities = [probability for _, probability in english.resolve("sllow", topn=9)]
    assert len(probabilities) > 1
    assert probabilities == sorted(probabilities, reverse=True)
    assert 0.5 < sum(probabilities) <= 1 + 1e-9
    assert english.resolve([]) == []
    with pytest.raises(SpellvecError, match="topn"):
        english.resolve(["cat"], topn=0)
    with pytest.raises(SpellvecError, match="no resolver"):
        table_model.resolve(["tiger"])


def test_neighbors_command_reports_the_correction(cli):
    assert "it may be 'the'" in cli("neighbors", "teh").stderr


def test_cased_model_preserves_the_typed_case(table_model):
    words = [*table_model.words, "Tiger", "TIGER"]
    static_model = spellvec.from_vectors(
        words, table_model.embed([*table_model.words, "piano", "wave"])
    )
    model = spellvec.distill(static_model, **FAST_TRAINING)
    results = model.resolve(["tigre", "Tigre", "TIGRE", "Rabbit"], topn=1)
    assert [words[0][0] for words in results] == ["tiger", "Tiger", "TIGER", "rabbit"]


@pytest.mark.parametrize("command", ["train", "distill"])
def test_spelling_pairs_train_the_edit_model(
    cli, corpus_file, table_model, topics, tmp_path, command
):
    def substitute_letters(word):
        return word.replace("r", "v").replace("e", "b")

    words = [word for topic in topics for word in topic if word not in ("river", "beaver")]
    pairs = tmp_path / "pairs.tsv"
    pairs.write_text("".join(f"{substitute_letters(word)}\t{word}\n" for word in words), "utf-8")
    table_model.save(tmp_path / "table")
    source = ["bicharaconv", corpus_file, "--dim", 24, "--epochs", 2]
    source = source if command == "train" else [tmp_path / "table"]
    cli(command, *source, "-o", tmp_path / "m", "--spellings", pairs, "--steps", 20)
    results = spellvec.load(tmp_path / "m").resolve(["vivbv", "bbavbv"], topn=1)
    assert results == [[(word, pytest.approx(1, abs=0.05))] for word in ("river", "beaver")]


def test_evaluate_scores_pairs_with_an_edit_distance_baseline(
    cli, character_directory, table_model, tmp_path
):
    table_model.save(tmp_path / "table")
    pairs = tmp_path / "pairs.tsv"
    pairs.write_text("tigre\ttiger\nViolni\tviolin\ntiiiiiiiiiger\ttiger\npiano\tunheard\n")
    result = cli(
        "evaluate", character_directory, tmp_path / "table", "--spellings", pairs, "--json"
    )
    character_scores, static_scores = json.loads(result.stdout).values()
    baseline_key = f"{pairs}, by edit distance"
    assert list(character_scores) == [str(pairs), baseline_key]
    assert (character_scores[str(pairs)]["score"], static_scores[str(pairs)]["score"]) == (0.75, 0)
    assert character_scores[baseline_key]["score"] == static_scores[baseline_key]["score"] == 0.75
