import functools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spellvec import SpellvecError
from spellvec.spelling.candidate_generator import CandidateGenerator
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.edit_learning import train_edit_model
from spellvec.spelling.edit_model import BAND_RADIUS, DELETE, FIRST_REPLACEMENT, KEEP, SWAP
from spellvec.spelling.spelling_pairs import normalize_spelling_pairs, read_spellings
from spellvec.spelling.typo_generator import TypoGenerator
from spellvec.spelling.word_forms import is_variant

WORDS = ["receive", "recede", "économie", "rtx4090ti", "1.5litre", "at", "form", "from", "4x4x4"]
FRENCH_WORDS = [
    "tête",
    "fête",
    "bête",
    "hôtel",
    "île",
    "vite",
    "vote",
    "vieux",
    "vivre",
    "avoir",
    "savoir",
    "rivage",
    "rouge",
    "bette",
]


def compute_cost(model, word, typed):
    encode = model.alphabet.encode_strings
    return int(model.compute_costs(encode([word]), encode([typed]))[0])


def compute_reference_cost(model, word, typed):
    """Return the lowest cost of all alignments in the band, with up to 2 insertions in a row."""
    word, typed = (
        model.alphabet.encode_strings([text]).letter_ids.tolist() for text in (word, typed)
    )

    def get_operation_cost(position, operation):
        previous, letter, following = (
            word[position - 1] if position else 0,
            *word[position : position + 2],
        )
        left_cost = int(model.left_costs[previous, letter, operation])
        return max(left_cost + int(model.right_costs[letter, following, operation]), 0)

    @functools.cache
    def compute_min_cost(i, j, insertions=2):
        if min(i, j) < 0 or abs(i - j) > BAND_RADIUS:
            return np.inf
        costs = [0 if i == j == 0 else np.inf]
        if i and j:
            operation = KEEP if word[i] == typed[j] else FIRST_REPLACEMENT + typed[j]
            costs.append(compute_min_cost(i - 1, j - 1) + get_operation_cost(i, operation))
        if i:
            costs.append(compute_min_cost(i - 1, j) + get_operation_cost(i, DELETE))
        if j and insertions:
            costs.append(
                compute_min_cost(i, j - 1, insertions - 1)
                + get_operation_cost(i, model.first_insertion + typed[j])
            )
        if min(i, j) > 1 and word[i - 1 : i + 1] == typed[j - 1 : j + 1][::-1]:
            costs.append(compute_min_cost(i - 2, j - 2) + get_operation_cost(i - 1, SWAP))
        return min(costs)

    return compute_min_cost(len(word) - 2, len(typed) - 2)


@pytest.fixture(scope="module")
def french_models():
    pairs = [("teste", "tête"), ("feste", "fête"), ("auoir", "avoir"), ("viure", "vivre")] * 5
    prior = build_default_edit_model(FRENCH_WORDS)
    return prior, train_edit_model(prior, pairs, FRENCH_WORDS)


@given(st.lists(st.tuples(*[st.text("aetv", min_size=2, max_size=5)] * 2), min_size=1, max_size=4))
def test_batched_costs_match_the_recursive_reference(french_models, pairs):
    model = french_models[1]
    pairs = [pair for pair in pairs if not re.search(r"(.)\1\1", pair[1])] or [("ta", "at")]
    words, typed = (model.alphabet.encode_strings(side) for side in zip(*pairs, strict=True))
    assert model.compute_costs(words, typed).tolist() == [
        compute_reference_cost(model, *p) for p in pairs
    ]


def test_trained_edits_generalize_to_other_words_and_letters(french_models):
    default, trained = french_models
    for word, typed in (("bête", "beste"), ("hôtel", "hostel"), ("rivage", "riuage")):
        assert compute_cost(trained, word, typed) < compute_cost(default, word, typed) - 10
    assert compute_cost(default, "bette", "beste") < compute_cost(default, "bête", "beste") + 10
    assert compute_cost(trained, "bête", "beste") < compute_cost(trained, "bette", "beste") - 10


def test_typo_generator_samples_the_trained_edits(french_models):
    rng = np.random.default_rng(0)
    default, trained = (
        TypoGenerator(model, FRENCH_WORDS).misspell_words(["bête"] * 400, rng)
        for model in french_models
    )
    assert trained.count("beste") > 80 + default.count("beste")


def test_unalignable_pairs_leave_the_model_unchanged(french_models):
    trained = train_edit_model(french_models[0], [("x", "x" * 50), ("", "rivage")], FRENCH_WORDS)
    assert np.array_equal(trained.left_costs, french_models[0].left_costs)


def sample_typos(word):
    generator = TypoGenerator(build_default_edit_model(WORDS), WORDS)
    return generator.misspell_words([word] * 300, np.random.default_rng(0))


@pytest.mark.parametrize("word", ["rtx4090ti", "1.5litre", "4x4x4"])
def test_digits_and_adjacent_letters_are_never_edited(word):
    digit_span = re.search(r"\D?\d.*\d\D?", word)[0]
    assert all(digit_span in typo for typo in sample_typos(word))


def test_typos_are_varied_and_never_vocabulary_words():
    assert len(set(sample_typos("receive"))) > 80
    assert "from" not in sample_typos("form")
    assert set(sample_typos("at")) == {"at"}
    assert "economie" in sample_typos("économie")


@given(st.lists(st.text(max_size=6), max_size=5))
def test_arbitrary_strings_can_be_misspelled(words):
    generator = TypoGenerator(build_default_edit_model(words), words)
    assert len(generator.misspell_words(words, np.random.default_rng(0))) == len(words)


@pytest.mark.parametrize(
    ("words", "typed"),
    [
        ("молоко молодой много", "малако"),
        ("ελληνικά ελιά λέξη", "ελινικα"),
        ("안녕하세요 안경 하세요", "안녕하새요"),
        ("हिन्दी हिम्मत दीवार", "हिन्दि"),
        ("việt viện vật", "viet"),
        ("rindfleischetikettierung rindfleisch ring", "rindfleishetiketierung"),
    ],
)
def test_top_candidate_is_correct_in_any_script(words, typed):
    words = words.split()
    candidates = CandidateGenerator(
        build_default_edit_model(words), words, np.full(3, 1 / 3)
    ).generate_candidates([typed])
    assert np.isfinite(candidates.edit_log_probs[0].max())
    assert candidates.word_ids[0, candidates.edit_log_probs[0].argmax()] == 0


@pytest.mark.parametrize(
    "content",
    [
        "Teh\tthe\nwierd\tweird\n",
        "\ufefftypo,correction\r\nteh,the\r\n\r\n wierd , weird\r\nsame,same\r\n",
        'word;misspelling\n"the";teh\nweird;wierd\nthe;teh',
    ],
)
def test_pair_files_are_read_in_common_formats(tmp_path, content):
    (tmp_path / "pairs").write_text(content, "utf-8", newline="")
    pairs = normalize_spelling_pairs(
        "pairs", read_spellings(tmp_path / "pairs"), str.lower, {"the", "weird"}
    )
    assert pairs == [("teh", "the"), ("wierd", "weird")]


def test_malformed_or_swapped_pair_files_are_rejected(tmp_path):
    (tmp_path / "pairs").write_text("teh\tthe\nwierd\n")
    with pytest.raises(SpellvecError, match="line 2"):
        read_spellings(tmp_path / "pairs")
    with pytest.raises(SpellvecError, match="Put the spelling first"):
        normalize_spelling_pairs(
            "pairs", [(word, word + "x") for word in FRENCH_WORDS], str.lower, FRENCH_WORDS
        )


def test_is_variant_matches_only_forms_of_the_same_word():
    assert all(is_variant("receive", other) for other in ("recieve", "Received", "recéive"))
    assert is_variant("cat", "cats")
    assert not any(is_variant("cat", other) for other in ("car", "category", "dog"))
