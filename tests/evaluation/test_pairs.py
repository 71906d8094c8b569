import pytest

from spellvec import SpellvecError
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.evaluation.rated_pairs import read_pairs

PAIRS = [("cat", "dog", 7.5), ("été", "new york", 1.0), ("car", "911", -0.25), ("a", "b", 3.0)]
TSV_TEXT = "cat\tdog\t7.5\nété\tnew york\t1\ncar\t911\t-.25\na\tb\t3\n"


@pytest.fixture
def parse_pairs(tmp_path):
    def parse_text(text):
        (tmp_path / "pairs").write_bytes(text.encode())
        return read_pairs(tmp_path / "pairs", ReaderOptions())

    return parse_text


@pytest.mark.parametrize(
    "text",
    [
        TSV_TEXT,
        TSV_TEXT.replace("\t", ", "),
        "\ufeffmot 1;mot 2;note\r\n"
        + TSV_TEXT.replace("\t", ";").replace(".", ",").replace("\n", ";\r\n")
        + ";;;\r\n",
        "My ratings, 2026\n\nword1\tword2\tscore\n" + TSV_TEXT,
        '"cat","dog","7,5"\n"été","new york","1"\ncar,911,"-0,25"\na,b,3',
        "id,w1,w2,raters,score\n"
        + "".join(f"{n},{a},{b},9,{score}\n" for n, (a, b, score) in enumerate(PAIRS)),
    ],
)
def test_delimiters_headers_and_decimal_commas_give_the_same_pairs(parse_pairs, text):
    assert parse_pairs(text) == PAIRS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TSV_TEXT + "x\ty\thigh\n", "line 5"),
        (TSV_TEXT + "x\ty\n", "line 5"),
        ("x\ty\t\n" + TSV_TEXT, "line 1"),
        ("w1\tw2\tscore\nx\ty\tn/a\n" + TSV_TEXT, "line 2"),
        ('"two\nlines"\ty\t1\n' + TSV_TEXT, "line 2"),
        (TSV_TEXT.replace("\t", ",").replace(".", ",").replace("-,", "-0,"), "ambiguous"),
        ("just\nwords\n", "0 rows"),
    ],
)
def test_invalid_or_ambiguous_files_are_rejected(parse_pairs, text, message):
    with pytest.raises(SpellvecError, match=message):
        parse_pairs(text)


def test_thousands_separator_is_not_parsed_as_decimal_separator(parse_pairs):
    rows = "a\tb\t{}\nc\td\t2,400\ne\tf\t80\n"
    assert [pair.score for pair in parse_pairs(rows.format("0.5"))] == [0.5, 2400, 80]
    assert [pair.score for pair in parse_pairs(rows.format("0,5"))] == [0.5, 2.4, 80]
    with pytest.raises(SpellvecError, match="line 2: '2,400' could have decimals or thousands"):
        parse_pairs(rows.format("5"))
