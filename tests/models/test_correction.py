import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spellvec
from spellvec import SpellvecError
from spellvec.models.character.text_correction import TextCorrector
from spellvec.spelling.variant_detection import Variant


@pytest.fixture(scope="module")
def english():
    return spellvec.load("en")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Teh parcel never arived.", "The parcel never arrived."),
        ("TEH", "THE"),
        ("teh Teh TEH", "the The THE"),
        ("TEH PARCEL NEVER ARIVED", "THE PARCEL NEVER ARRIVED"),
        ("we saw Teh parcel and TEH box", "we saw The parcel and THE box"),
        (
            "  teh\tparcel \r\n\r\n(arived)\u00a0late\r",
            "  the\tparcel \r\n\r\n(arrived)\u00a0late\r",
        ),
        ("“It’s the goverment’s”, and I dont mind", "“It’s the government’s”, and I don’t mind"),
        (
            "late,becuase...its *probaly* lost :( 😀thnaks",
            "late,because...its *probably* lost :( 😀thanks",
        ),
        ("i cant find it, thats a pity", "i can't find it, that's a pity"),
    ],
)
def test_misspellings_are_corrected_and_the_rest_is_as_typed(english, text, expected):
    assert english.correct_texts([text]) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "see https://example.org/teh?arived=1 or www.becuase.example or teh.txt",
        "write to becuase@example.org, @becuase or #becuase",
        r"open /var/becuase, C:\becuase or ~/teh with --becuase",
        "call becuase() with teh_value, tehValue, $becuase, {becuase} and <becuase>",
        "run `grep becuase log` or\n```\nteh becuase\n```\n",
        "order becuase5, g00d or 4teh",
        "ask Dr. Jhonson and Tuomas Virtanan about the SWA and CSCE forms",
        "ID: 5\nid card\nI feel ill",
        "thanks alot",
        "give 5 μg, naïve or high-latitude",
        "Не знаю, ＴＨＥ ﬁle, cafe\u0301",
    ],
)
def test_non_prose_names_and_foreign_words_are_unchanged(english, text):
    assert english.correct_texts([text]) == [text]


def test_context_selects_the_correction(english):
    texts = ["as fare as i know", "the bus fare is high", "a pair of shose", "one of shose days"]
    expected = ["as far as i know", "the bus fare is high", "a pair of shoes", "one of those days"]
    assert english.correct_texts(texts) == expected


def test_protected_words_are_unchanged_in_any_case(english):
    text = "Becuase becuase's parcel arived"
    expected = "Becuase becuase's parcel arrived"
    assert english.correct_texts(text, protected_words=["BECUASE"]) == expected
    assert english.correct_texts(text, "becuase", variants={"becuase": "since"}) == expected


def test_variants_are_always_replaced_in_prose(english, tmp_path):
    path = tmp_path / "variants.tsv"
    path.write_text("spelling\tword\tcount\tprobability\npcl\tparcel\t9\t0.91\nl8\tlate\t2\t0.70\n")
    pairs = [("pcl", "parcel"), ("l8", "late")]
    text = "Pcl or PCL arived l8, see /pcl/l8"
    for variants in (path, str(path), dict(pairs), [Variant(*pair, 1, 0.5) for pair in pairs]):
        result = english.correct_texts(text, variants=variants)
        assert result == "Parcel or PARCEL arrived late, see /pcl/l8"
    result = english.correct_texts(text, min_probability=1, variants=path)
    assert result == "Parcel or PARCEL arived late, see /pcl/l8"


def test_min_probability_keeps_ambiguous_words(english):
    assert english.correct_texts("shose, becuase", min_probability=0.95) == "shose, because"


def test_term_in_many_contexts_is_unchanged_but_copies_of_a_typo_are_corrected(english):
    nouns = [
        "parcel",
        "invoice",
        "order",
        "driver",
        "printer",
        "account",
        "refund",
        "server",
        "ticket",
        "form",
    ]
    verbs = "restart", "check", "update", "install"
    texts = [f"{verb} mplayer {noun}" for verb in verbs for noun in nouns]
    assert english.correct_texts(texts) == texts
    numbered = english.correct_texts([f"parcel {number} arived" for number in range(99)])
    assert numbered == [f"parcel {number} arrived" for number in range(99)]


def test_words_of_the_other_texts_are_preferred_as_corrections(english):
    assert english.correct_texts(["the matterss"]) == ["the matters"]
    adjectives = ("soft", "firm", "new", "old", "cheap", "large", "foam")
    texts = [f"{word} mattress {verb}" for word in adjectives for verb in ("sags", "fits", "sells")]
    assert english.correct_texts([*texts, "the matterss"])[-1] == "the mattress"


def test_noisy_batch_is_corrected_more_readily(english):
    words = [word for word in english.words[1000:3000] if len(word) > 8 and word.isalpha()]
    typos = [word[:4] + word[5] + word[4] + word[6:] for word in words[:200]]
    corrector = TextCorrector(english._get_correction_model())
    (alone,) = corrector.find_corrections(["no mater what"])[-1]
    (in_noise,) = corrector.find_corrections([*typos, "no mater what"])[-1]
    assert alone.word == in_noise.word == "matter"
    assert 1 - in_noise.probability < 0.7 * (1 - alone.probability)


def test_accepts_what_embed_texts_accepts(english):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": ["teh end", None, " "]})
    assert english.correct_texts(frame) == ["the end", "", " "]
    assert english.correct_texts([]) == []
    assert english.correct_texts("") == ""


def test_invalid_arguments_are_refused(english, table_model):
    with pytest.raises(SpellvecError, match="min_probability is 80"):
        english.correct_texts(["teh"], min_probability=80)
    with pytest.raises(SpellvecError, match="variants has 'teh'"):
        english.correct_texts(["teh"], variants=["teh", "the"])
    with pytest.raises(SpellvecError, match="has no resolver"):
        table_model.correct_texts(["teh"])


def test_trained_and_aligned_models_correct_to_their_own_words(character_model, table_model):
    for model in (character_model, character_model.aligned_to(table_model)):
        assert model.correct_texts("Tigerr, tiger!") == "Tiger, tiger!"


@settings(max_examples=40)
@given(st.lists(st.text(' \t\r\n\x0c\x1c\x85\u2028\u00a0\x00.,!"(😀5'), min_size=3, max_size=3))
def test_only_the_misspelled_spans_change(english, fillers):
    template = "İß5{} becuase {} becuase {}"
    expected = template.replace("becuase", "because").format(*fillers)
    assert english.correct_texts([template.format(*fillers)] * 2) == [expected] * 2
