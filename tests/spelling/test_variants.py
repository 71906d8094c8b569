import json
import random

import numpy as np
import pytest

import spellvec

TYPOS = {"orchestar": "orchestra", "fisherrman": "fisherman", "elephnt": "elephant"}
FAST_TRAINING = {"steps": 20, "batch_size": 128}


@pytest.fixture(scope="module")
def noisy_file(tmp_path_factory, sentences):
    """A corpus with typos in 2% of long words. `trumped` resembles one, in distinct contexts."""
    rng = random.Random(0)
    typo_by_word = {word: typo for typo, word in TYPOS.items()}

    def add_typo(word):
        if word in typo_by_word and rng.random() < 0.04:
            return typo_by_word[word]
        if len(word) > 5 and word.isalpha() and rng.random() < 0.02:
            position = rng.randrange(1, len(word) - 1)
            return word[:position] + rng.choice("qzjx") + word[position:]
        return word

    lines = [" ".join(map(add_typo, line.split())) for line in sentences * 2]
    lines += ["his ace trumped her king"] * 12 + ["the rtx4080 leopard"] * 6
    rng.shuffle(lines)
    path = tmp_path_factory.mktemp("noisy") / "chat.txt"
    path.write_text("\n".join(lines), "utf-8")
    return path


def test_typos_are_variants_and_distinct_words_are_not(noisy_file, topics):
    variants = {variant.spelling: variant for variant in spellvec.variants(noisy_file)}
    assert {typo: variants[typo].word for typo in TYPOS} == TYPOS
    assert variants["elephnt"].occurrences == noisy_file.read_text("utf-8").split().count("elephnt")
    assert not variants.keys() & {"trumped", "rtx4080", *(word for t in topics for word in t)}


def test_similar_words_in_clean_novels_are_not_variants(test_data):
    novels = sorted((test_data / "data" / "corpora").glob("fr-novels-*"))
    variants = {variant.spelling: variant.word for variant in spellvec.variants(novels)}
    assert variants["chateau"] == "château"
    assert not variants.keys() & {"pendre", "prêter", "au-dessous", "ayons", "farce", "coussin"}


def test_inflections_are_not_variants(noisy_file, topics):
    plurals = [f"{word}s" for word in topics[3]] * 150 + ["violins"] * 6
    lines = [*noisy_file.read_text("utf-8").splitlines(), *plurals]
    assert "violins" not in {variant.spelling for variant in spellvec.variants(lines)}


def test_variants_command_prints_tsv_solr_or_json(cli, noisy_file):
    header, *rows = cli("variants", noisy_file, "--min-count", 8).stdout.splitlines()
    assert header.split("\t") == ["spelling", "word", "count", "probability"]
    assert dict(row.split("\t")[:2] for row in rows) == TYPOS
    synonyms = cli("variants", noisy_file, "--format", "solr").stdout.splitlines()
    (line,) = (line for line in synonyms if line.startswith("elephant, "))
    assert line.startswith("elephant, elephnt, ")
    assert "=>" not in "".join(synonyms)
    first = json.loads(cli("variants", noisy_file, "--json").stdout)[0]
    assert TYPOS[first["spelling"]] == first["word"]


def test_model_vocabulary_is_never_a_variant(noisy_file):
    model = spellvec.from_vectors(["orchestar", "elephant"], np.eye(2))
    variants = {variant.spelling for variant in spellvec.variants(noisy_file, model)}
    assert variants & TYPOS.keys() == {"fisherrman", "elephnt"}


@pytest.mark.parametrize("init", [False, True])
def test_training_merges_variants_into_their_words(
    noisy_file, tiny, character_model, tmp_path, init
):
    options = tiny | FAST_TRAINING | ({"init": character_model} if init else {})
    spellvec.train(noisy_file, output=tmp_path / "m", **options)
    model = spellvec.load(tmp_path / "m")
    assert not TYPOS.keys() & set(model.words)
    assert {"trumped", "rtx4080"} <= set(model.words)
    assert model.resolve(TYPOS) == [[(word, 1.0)] for word in TYPOS.values()]
    np.testing.assert_allclose(model.embed(TYPOS), model.embed(TYPOS.values()), atol=1e-6)
    tokens = noisy_file.read_text("utf-8").split()
    expected_count = tokens.count("elephant") + tokens.count("elephnt")
    assert model.count("elephant") == expected_count + init * character_model.count("elephant")


def test_variants_false_keeps_typos_in_the_vocabulary(noisy_file, tiny):
    model = spellvec.train(noisy_file, variants=False, **tiny | FAST_TRAINING)
    assert TYPOS.keys() <= set(model.words)


def test_a_starting_model_does_not_merge_a_term_with_a_word_that_the_corpus_lacks(noisy_file):
    lines = [*noisy_file.read_text("utf-8").splitlines(), *["the peoplr daemon"] * 6]
    variants = {variant.spelling: variant.word for variant in spellvec.variants(lines, "en")}
    assert "peoplr" not in variants
    assert variants["elephnt"] == "elephant"
