"""Detection of the header, the delimiter, the encoding and the text column."""

import re

import pytest

from spellvec import SpellvecError
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.spelling.spelling_pairs import read_spellings
from spellvec.tabular.reader import read_table, read_texts

pytestmark = pytest.mark.filterwarnings("ignore:.*skipped as titles")
BODY = "code,name\nA1,Floor lamp\nB2,Rug\n"


@pytest.fixture
def read(tmp_path):
    def read_content(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_texts(tmp_path / name, ReaderOptions(**options)))

    return read_content


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("name", ["stock.csv", "stock.txt"])
@pytest.mark.parametrize(
    "title",
    [
        "",
        "Stock\n",
        "Stock,\n,\n",
        "# Exported: 2021-03-04\n# Source: shop\n",
        "Title,Spring stock\n",
        "Author,Kim\nDate,2021-03-04\n\n",
        "Name,\n",
        "Details,\n",
    ],
)
def test_title_rows_are_skipped(read, title, name, delimiter):
    assert read(name, (title + BODY).replace(",", delimiter)) == ["Floor lamp", "Rug"]


def test_title_with_other_delimiter_is_skipped(read):
    content = "Stock, spring, north\n" + BODY.replace(",", ";")
    assert read("stock.csv", content) == ["Floor lamp", "Rug"]


def test_requested_column_identifies_header(read):
    content = "Bestand,\nNummer,Artikel\nA,Lampe\n"
    assert read("stock.csv", content, column="artikel") == ["Lampe"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("text\nname\ntitle\n", ["name", "title"]),
        ("name,kind\ntitle,text\nindex,id\n", ["title", "index"]),
        ("name,size\nquery,big\nlamp,40 cm\n", ["query", "lamp"]),
        (",text\n0,name\n1,Title\n", ["name", "Title"]),
        ("text,label\nquestion,id\nname,score\n", ["question", "name"]),
        ("name,2020,2021\nlamp,1,2\n", ["lamp"]),
    ],
)
def test_data_that_resembles_header_is_kept(read, content, expected):
    assert read("rows.csv", content) == expected


@pytest.mark.parametrize(
    "content",
    [
        "A paragraph.\n" * 6 + "id,name\n1,lamp\n",
        "Title\nA story\n",
        "text\nword\n",
        "1\tFirst line\n2\tSecond line\n",
        "Well, text, or call\nYes, no, maybe\n",
        "a cat\tun chat\na dog\tun chien\n",
        "the 120\nof 80\n",
        "Hello, world\nChapter, 1\n",
    ],
)
def test_plain_text_keeps_first_line(read, content):
    assert read("notes.txt", content) == content.splitlines()


def test_text_file_with_header_is_table(read):
    assert read("calls.txt", "Case\tComment\n7\tno signal\n") == ["no signal"]
    with pytest.raises(SpellvecError, match="Its columns are 'Case', 'Remark'"):
        read("calls.txt", "Case\tRemark\n7\tno signal\n")
    assert len(read("calls.txt", "Case\tRemark\n7\tno signal\n", lines=True)) == 2


def test_short_named_column_is_not_taken_beside_longer_one(read):
    with pytest.raises(SpellvecError, match="Choose one with `column`"):
        read("calls.csv", "name,complaint\nKim,the line is dead again\n")


def test_windows_1252_is_read_with_or_without_encoding(read):
    content = "text\nGrüße – 5 € für ’s Café\n"
    expected = content.splitlines()[1:]
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert read("a.csv", content.encode("cp1252")) == expected
    for file_encoding in ("cp1252", "utf-8", "utf-8-sig"):
        assert read("a.csv", content.encode(file_encoding), encoding="cp1252") == expected


@pytest.mark.parametrize("text", ["été", "œuf", "où", "Größe", "ß", "España", "¿Dónde?", "5 €"])
@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("cp1252", ["Windows-1252"]), ("utf-16", []), ("utf-8", []), ("utf-8-sig", [])],
)
def test_short_table_encoding_is_detected_and_reported(read, recwarn, text, encoding, labels):
    assert read("a.csv", f"text\r\n{text}\r\n".encode(encoding)) == [text]
    assert [re.findall(r"read as ([\w-]+)", str(w.message))[0] for w in recwarn] == labels


def test_utf8_character_may_span_blocks(read, monkeypatch):
    monkeypatch.setattr("spellvec.io.streams._BLOCK_BYTES", 64)
    assert read("a.csv", "text\n" + "é" * 100) == ["é" * 100]


def test_windows_1252_is_found_after_long_ascii_start(read, monkeypatch):
    monkeypatch.setattr("spellvec.io.streams._BLOCK_BYTES", 64)
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert read("a.csv", b"text\n" + b"plain\n" * 50 + b"d\xe9j\xe0 vu\n")[-1] == "déjà vu"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("настольная лампа", "cp1251"), ("επιτραπέζια λάμπα", "cp1253"), ("電気スタンド", "cp932")],
)
def test_other_code_page_is_rejected_until_named(read, text, encoding):
    content = f"id,text\n1,{text}\n2,USB {text}\n3,{text}\n".encode(encoding)
    with pytest.raises(SpellvecError, match=f"encoding='{encoding}'"):
        read("a.csv", content)
    assert read("a.csv", content, encoding=encoding)[-1] == text
    assert read("a.csv", f"text\n{text}\n", encoding=encoding) == [text]


def test_damaged_utf8_and_legacy_prose_are_rejected(read):
    with (
        pytest.warns(UserWarning, match="not UTF-8"),
        pytest.raises(SpellvecError, match="encoding"),
    ):
        read("a.csv", "text\ndéjà vu\n".encode() + b"caf\xe9\n")
    with pytest.raises(SpellvecError, match="not utf-16 text"):
        read("a.csv", "text\nlamp\n", encoding="utf-16")
    with pytest.raises(SpellvecError, match="not utf-8 text"):
        read("a.txt", "déjà vu\n".encode("cp1252"))


@pytest.mark.parametrize(
    "content",
    [
        "Mis-spelled,Corrected\nfreind,friend\neror,error\n",
        "Correct spelling;Typed as\nfriend;freind\nerror;eror\n",
        "Faute\tMot\nfreind\tfriend\neror\terror\n",
        "My list\n\ntypo,word,note\nfreind,friend,common\neror,error,\n",
        "id,incorrect,correct\n1,freind,friend\n2,eror,error\n",
        "word,correction\nfreind,friend\neror,error\n",
        "eror,error,3\nfreind,friend,12\n",
        '{"word": "error", "typo": "eror"}\n{"word": "friend", "typo": "freind"}\n',
    ],
)
def test_spellings_header_is_not_read_as_pair(tmp_path, content):
    (tmp_path / "pairs").write_text(content)
    assert sorted(read_spellings(tmp_path / "pairs")) == [("eror", "error"), ("freind", "friend")]


@pytest.mark.parametrize(
    "source", [["lamp", None], {"text": ["lamp", ""]}, [{"text": "lamp"}, {"text": float("nan")}]]
)
def test_read_table_adapts_data_in_memory(source):
    table = read_table(source, ReaderOptions())
    assert (table.columns, list(table.iter_texts(0))) == (["text"], ["lamp", ""])


def test_units_and_totals_rows_warn(read):
    with pytest.warns(UserWarning, match="looks like a row of") as records:
        assert read("a.csv", "text,weight\n,kg\nlamp,2\nTotal,2\n") == ["", "lamp", "Total"]
    assert [str(record.message).split(", ")[1] for record in records] == [
        "line 2 looks like a row of units",
        "line 4 looks like a row of totals",
    ]


def test_leading_spaces_are_kept_unless_the_file_pads_its_delimiters(read):
    assert read("a.csv", "id,text\n1,  indented\n2,plain\n") == ["  indented", "plain"]
    assert read("a.csv", "id, text\n1, padded\n") == ["padded"]
    assert read("a.csv", 'id,text\n1, "quoted, padded"\n') == ["quoted, padded"]
