import csv
import gzip
import io
import json
import tempfile
from pathlib import Path

import hypothesis
import pandas
import pyarrow.parquet
import pytest
from hypothesis import strategies

from spellvec import SpellvecError
from spellvec.core.settings.base_settings import CorpusReaderOptions, ReaderOptions
from spellvec.spelling.spelling_pairs import read_spellings
from spellvec.tabular.reader import InputFile
from spellvec.text.parallel_corpus import PAIR_SEPARATOR, read_parallel_corpus

TEXTS = ['"Été," she said; twice', "two\nlines, here", "", "plain words"]
ROWS = [{"id": index, "body": text} for index, text in enumerate(TEXTS)]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def format_delimited(**dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([["id", "body"], *enumerate(TEXTS)])
    return file.getvalue()


def serialize_parquet():
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), file)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        JSON_LINES.encode(),
        gzip.compress(JSON_LINES.replace('""', "null").replace("\n", "\r\n\r\n").encode(), mtime=0),
        json.dumps(ROWS, indent=1).encode(),
        format_delimited().encode("utf-8-sig"),
        (format_delimited(quoting=csv.QUOTE_ALL) + ",\r\n\r\n").encode(),
        ("sep=;\r\n" + format_delimited(delimiter=";")).encode(),
        format_delimited(delimiter=";").replace("body", " Body ").encode(),
        format_delimited(delimiter="\t").encode("utf-16"),
        'id\tbody\n0\t"Été," she said; twice\n1\t"two\n2\tlines, here\n3\tplain words'.encode(),
        serialize_parquet(),
    ],
    ids=range(10),
)
def test_all_table_formats_give_same_corpus(tmp_path, open_corpus, content):
    (tmp_path / "rows").write_bytes(content)
    corpus = open_corpus(tmp_path / "rows", reader_options=CorpusReaderOptions(column="body"))
    assert corpus.sha256 == open_corpus(TEXTS).sha256


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", format_delimited().encode()),
        ("a.txt", JSON_LINES.encode()),
        ("a", serialize_parquet()),
    ],
    ids=range(3),
)
def test_table_is_not_read_as_plain_text(tmp_path, open_corpus, name, content):
    (tmp_path / name).write_bytes(content)
    assert open_corpus(tmp_path / name).sha256 == open_corpus(TEXTS).sha256


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,body\n1,a, b\n", "line 2 has 3 cells"),
        (b'id,body\n1,a\n2,"b\n3,c\n', "line 3: a quotation mark"),
        (b"body,body\na,b\n", "two columns"),
        (JSON_LINES.encode()[:-9], "line 4 is not JSON"),
        (b'{"body": {"a": 1}}', "not text"),
        (serialize_parquet()[:-20], "damaged Parquet"),
        (b'{"body": "a"}\n{"Body": "b"}', "line 2 has no body"),
        (b'body\tid\n"Go home.\t1\nNow."\t2\n', "lines 2 to 3 could be a row each"),
    ],
    ids=range(8),
)
def test_malformed_table_error_states_cause(tmp_path, open_corpus, content, message):
    (tmp_path / "rows").write_bytes(content)
    with pytest.raises(SpellvecError, match=message):
        open_corpus(tmp_path / "rows", reader_options=CorpusReaderOptions(column="body"))


def read_rows(content, name="rows"):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, name)).write_bytes(content.encode())
        return [cells for _, cells in InputFile(path, ReaderOptions()).read_table().rows]


@pytest.mark.parametrize(("separator", "name"), [(",", "rows.csv"), ("\t", "rows.tsv")])
@pytest.mark.parametrize("columns", [["text"], ["text", "id"], ["id", "text"]])
@hypothesis.settings(max_examples=15)
@hypothesis.given(texts=strategies.lists(strategies.sampled_from(["", "text", 'a "b"', "a\n\nb"])))
def test_rows_written_by_pandas_round_trip(separator, name, columns, texts):
    texts = [*texts, '"', "a\tb", "a\nb\tc", '"a"', ""]
    frame = pandas.DataFrame({"text": texts, "id": "id"})[columns]
    content = frame.to_csv(sep=separator, index=False, lineterminator="\n")
    assert read_rows(content, name) == frame.values.tolist()


def test_multiline_cell_after_sample_is_parsed():
    first_rows = "".join(f"row {index}\tx\n" for index in range(1500))
    rows = read_rows(f'text\tlabel\n{first_rows}"first\nsecond"\ty\nlast\tz')
    assert rows[1500:] == [["first\nsecond", "y"], ["last", "z"]]


def test_unquoted_tsv_keeps_quotation_across_rows():
    rows = [['"Go home.', "1"], ['Now."', "2"], ['She said "no" again', "3"], ['"Well, yes"', "4"]]
    assert read_rows("\n".join(map("\t".join, [["text", "id"], *rows]))) == rows


def test_only_trailing_empty_rows_are_dropped():
    assert read_rows("text\na\n\nb\n\n") == [["a"], [""], ["b"]]
    assert read_rows("x,y\na,b\n\n,\nc,d\n,\n,") == [["a", "b"], ["", ""], ["c", "d"]]


@pytest.mark.parametrize("column", ["text", None])
def test_blank_sides_keep_pairs_aligned(tmp_path, column):
    sides = {"en.csv": 'text\none\n""\nthree\nfour', "fr.csv": "text\nun\ndeux\n\nquatre"}
    for name, content in sides.items():
        (tmp_path / name).write_text(content)
    with pytest.warns(UserWarning, match="2 pairs are left out"):
        text = "".join(
            read_parallel_corpus(
                [tmp_path / name for name in sides], CorpusReaderOptions(column=column)
            )
        )
    assert text.replace(PAIR_SEPARATOR, "=") == "one = un\nfour = quatre\n"


@pytest.mark.parametrize(
    "content",
    [
        "teh\tthe\n\nalot\ta, lot\n",
        'teh, the\r\nalot,"a, lot"\r\n,\r\n',
        '\ufeff"teh";"the";\n"alot";"a, lot";',
    ],
)
def test_spellings_file_needs_no_header(tmp_path, content):
    (tmp_path / "words").write_bytes(content.encode())
    assert read_spellings(tmp_path / "words") == [("teh", "the"), ("alot", "a, lot")]


def test_row_of_wrong_width_is_reported(tmp_path):
    (tmp_path / "words").write_text("teh\tthe\n\nalot\n")
    with pytest.raises(SpellvecError, match=r"line 3: \['alot'\] is not a spelling and"):
        read_spellings(tmp_path / "words")
