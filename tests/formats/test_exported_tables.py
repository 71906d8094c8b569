"""Vector files as pandas, R, NumPy and spreadsheets write them."""

import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError

WORDS = ["oak", "elm", "1984"]
VECTORS = [[0.5, -1.25, 2], [3, 0.75, -4.5], [1, 1.5, 0.25]]
ROWS = "oak|0.5|-1.25|2\nelm|3|0.75|-4.5\n1984|1|1.5|0.25\n"
QUOTED_ROWS = '"oak"|0.5|-1.25|2\n"elm"|3|0.75|-4.5\n"1984"|1|1.5|0.25\n'
INDEXED_ROWS = "0|oak|0.5|-1.25|2\n1|elm|3|0.75|-4.5\n2|1984|1|1.5|0.25\n"


@pytest.fixture
def load_bytes(tmp_path):
    def load_content(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return spellvec.load(tmp_path / "table", **options)

    return load_content


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        QUOTED_ROWS,
        "word|0|1|2\n" + ROWS,
        "|0|1|2\n" + ROWS,
        "Token|0|1|2\n" + ROWS,
        "0|1|2|3\n" + ROWS,
        "mot|x|y|z\n" + ROWS,
        "V1|V2|V3|V4\n" + ROWS,
        '""|"V1"|"V2"|"V3"\n' + QUOTED_ROWS,
        '"V1"|"V2"|"V3"\n' + QUOTED_ROWS,
        "|word|0|1|2\n" + INDEXED_ROWS,
        "|name|x|y|z\n" + INDEXED_ROWS,
        "0|1|2|word\n0.5|-1.25|2|oak\n3|0.75|-4.5|elm\n1|1.5|0.25|1984\n",
        "\ufeffword|d0|d1|d2|\r\n" + ROWS.replace("\n", "|\r\n") + "||||\r\n",
    ],
)
def test_every_dialect_loads_the_same_vectors(load_bytes, content, delimiter):
    content = content.replace("|", delimiter)
    model = load_bytes(content)
    assert (model.words, model.vectors.tolist()) == (WORDS, VECTORS)
    assert load_bytes(content, limit=2).words == WORDS[:2]


@pytest.mark.parametrize("delimiter", ";\t")
@pytest.mark.parametrize("header", ["", "|V1|V2|V3\n"])
def test_decimal_commas_are_parsed(load_bytes, delimiter, header):
    model = load_bytes((header + ROWS).replace("|", delimiter).replace(".", ","))
    assert (model.words, model.vectors.tolist()) == (WORDS, VECTORS)


def test_decimal_comma_after_four_digits_is_not_a_thousands_separator(load_bytes):
    model = load_bytes("word;x;y\noak;1024,125;2\nelm;3;4\n")
    assert model.vectors.tolist() == [[1024.125, 2], [3, 4]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (',0,1\n",",1,2\n"""",3,4\nNA,5,6\n"a\nb",7,8\n', [",", '"', "NA", "a\nb"]),
        ('"V1" "V2"\n"\\"" 1 2\n"a b" 3 4\n"\\" 5 6\n', ['"', "a b", "\\"]),
        ('"\t1\t2\n""\t3\t4\n"a"\t5\t6\n', ['"', '""', '"a"']),
        ("route 66\t1\t2\nroute 9\t3\t4\n", ["route 66", "route 9"]),
        ("route 66\t1 2\nroute 9\t3 4\n", ["route 66", "route 9"]),
        ("top 10 list 1 2\nb 3 4\n", ["top 10 list", "b"]),
        ("word,0.0,1.0\na,1,2\n", ["a"]),
        ("size 2 or 3\t1\t2\nb\t3\t4\n", ["size 2 or 3", "b"]),
        ("17 1 2\n4 3 4\n", ["17", "4"]),
        ("\t0\t1\n17\t1\t2\n4\t3\t4\n", ["17", "4"]),
        ("word,a,b\n0.5,1,2\n1.5,3,4\n", ["0.5", "1.5"]),
        ("word\t1\t2\na\t1.0\t2.0\n", ["a"]),
        ("word 1 2\nother 3 4\n", ["word", "other"]),
        ("a, 1, 2\nb, 3, 4\n", ["a", "b"]),
    ],
)
def test_words_with_quotes_spaces_or_digits_are_preserved(load_bytes, content, words):
    model = load_bytes(content)
    assert model.words == words
    assert model.vectors.ravel().tolist() == list(range(1, 2 * len(words) + 1))


def test_count_column_is_excluded_from_vectors(load_bytes):
    with pytest.warns(UserWarning, match="'count' is not part"):
        model = load_bytes("word,count,d0,d1\noak,900,1,2\nelm,80,3,4\n")
    assert model.vectors.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0.5\t1.5\t2.5\n-0.25\t3.5\t1\n", "numbers and no words"),
        ("5.0e-01 1.5e+00 2e+00\n2.5e-01 3.5e+00 1e+00\n", "numbers and no words"),
        ("0,1,2\n0.5,1.5,2.5\n0.25,3.5,1\n", "numbers and no words"),
        ("x,y,z\n0.5,1.5,2.5\n0.25,3.5,1\n", "numbers and no words"),
        ("1 0 0\n0 1 0\n0 0 1\n0 1 1\n", "numbers and no words"),
        ("a 1 2\nb 3 4c 5 6\nd 7 8\n", "row 2: .* run together"),
        ("a 1 2\nb 3 4 c 5 6\nd 7 8\n", "row 2: .* run together"),
        ("3 3\na 1 2 3\nb 0.4217c 5 6 7\n", "row 2: .* run together"),
        ("a\t1\t2\nb\t3\t4c\t5\t6\nd\t7\t8\n", "row 2"),
        ("a,1,2\nb,3,4c,5,6\nd,7,8\ne,9,0\n", "row 2: it has 5 cells"),
        ("word,x,y\na,1,2\nb,,4\nc,5,6\n", "row 2: '' is not a number"),
        ('word,x,y\na,1,2\nb,"1,234",4.5\nc,5,6\n', "row 2: '1,234' is not a number"),
        ("word,x,y\na,1,2\n,3,4\n", "row 2: it has no word"),
        ('word,x,y\na,1,2\nb,1,2\nc,1,2\n"d,3,4\n', "row 4: its quotation marks"),
        ("word,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "row of totals"),
        ("a\t1\t2\nb\t3\t4\nTotal\t4\t6\n", "row of totals"),
        ("word,d0,d1\na,1,−2\nb,3,−4\n", "row 1: '−2' is not a number"),
        ("a\tNOUN\t1\t2\nb\tVERB\t3\t4\n", "two columns"),
        ("a,NOUN,1,2\nb,VERB,3,4\n", "columns 1 and 2"),
        ("mot\t0\t1\t2\nb\t3\t4\t5\n", "column names or a vector"),
    ],
)
def test_malformed_or_ambiguous_file_is_rejected(load_bytes, content, message):
    with pytest.raises(SpellvecError, match=message):
        load_bytes(content)


def encode_binary(vectors, row_terminator=b"\n", dim=None):
    rows = (
        b"w%d %b%b" % (index, row.tobytes(), row_terminator) for index, row in enumerate(vectors)
    )
    return b"%d %d\n" % (len(vectors), dim or vectors.shape[1]) + b"".join(rows)


@pytest.mark.parametrize("dtype", ["<f8", "<f2"])
@pytest.mark.parametrize("row_terminator", [b"\n", b""])
@pytest.mark.parametrize("shape", [(4, 3), (100, 50)])
def test_binary_float64_and_float16_are_detected(load_bytes, dtype, row_terminator, shape):
    vectors = np.random.default_rng(0).normal(size=shape).astype(dtype)
    for limit in (None, 1, 3):
        model = load_bytes(encode_binary(vectors, row_terminator), limit=limit)
        assert model.words == [f"w{index}" for index in range(len(vectors))][:limit]
        assert np.array_equal(model.vectors, vectors[:limit].astype(np.float32))


@pytest.mark.parametrize("row_terminator", [b"\n", b""])
@pytest.mark.parametrize("dim", [9, 11])
def test_wrong_binary_header_dim_is_rejected_with_a_limit(load_bytes, row_terminator, dim):
    vectors = np.random.default_rng(0).normal(size=(100, 10)).astype("<f4")
    with pytest.raises(SpellvecError, match="row"):
        load_bytes(encode_binary(vectors, row_terminator, dim), limit=3)


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "bœuf"), ("shift_jis", "表示")])
@pytest.mark.parametrize(
    "template", [b"%b 1 2\n", b"word,x,y\n%b,1,2\n", b"1 2\n%b " + np.float32([1, 2]).tobytes()]
)
def test_legacy_encoding_is_decoded_or_reported(load_bytes, recwarn, encoding, word, template):
    content = template % word.encode(encoding)
    assert load_bytes(content, encoding=encoding)[word].tolist() == [1, 2]
    assert not recwarn
    with pytest.warns(UserWarning, match="table: 1 words are not utf-8.*encoding="):
        assert word not in load_bytes(content)
