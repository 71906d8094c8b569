import csv
import io
import json

import pandas as pd
import pytest

import spellvec
from spellvec import SpellvecError

ORDERS = 'id,name\n007,"ofice chair, black"\n008,\n009,WH-1000XM4\n'
STOCK = "sku,title\nA,WH-1000XM5\nB,WH 1000 XM4\nC,Office chair\n"
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "＝1"]


@pytest.fixture(autouse=True)
def write_input(tmp_path, monkeypatch, english):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(spellvec, "load", lambda source, device: english)

    def write_file(name, content, encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return name

    write_file("orders.csv", ORDERS)
    write_file("stock.csv", STOCK)
    return write_file


@pytest.fixture
def match(cli):
    def run_match(*arguments, input=None):
        result = cli("match", *arguments, input=input)
        assert result.exit_code == 0, result.output
        return list(csv.DictReader(io.StringIO(result.stdout)))

    return run_match


def test_a_join_keeps_every_row_and_every_column(match):
    rows = match("orders.csv", "stock.csv")
    assert list(rows[0]) == ["row", "id", "name", "score", "match_row", "match_sku", "match_title"]
    assert [(row["row"], row["id"], row["match_row"], row["match_sku"]) for row in rows] == [
        ("1", "007", "3", "C"),
        ("2", "008", "", ""),
        ("3", "009", "2", "B"),
    ]
    assert rows[0]["name"] == "ofice chair, black"


def test_topn_and_min_score(match):
    rows = match("orders.csv", "stock.csv", "-n", 2)
    assert [row["match_sku"] for row in rows if row["id"] == "009"] == ["B", "A"]
    rows = match("orders.csv", "stock.csv", "--min-score", 1)
    assert [row["match_sku"] for row in rows] == ["", "", ""]


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.csv", STOCK.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        ("a.txt", STOCK.replace(",", "\t"), "utf-16"),
        ("export", STOCK.replace(",", ", "), "utf-8"),
        ("a.jsonl", pd.read_csv(io.StringIO(STOCK)).to_json(orient="records", lines=True), "utf-8"),
    ],
    ids=["semicolons", "excel-text", "spaced", "jsonl"],
)
def test_matches_do_not_depend_on_the_file_format(match, write_input, name, content, encoding):
    assert match("orders.csv", write_input(name, content, encoding)) == match(
        "orders.csv", "stock.csv"
    )


def test_lines_come_from_standard_input_or_a_text_file(match, write_input):
    rows = match("-", "stock.csv", input="chair, for the office\n\nwh1000xm5\n")
    assert [row["match_sku"] for row in rows] == ["C", "", "A"]
    write_input("wanted.txt", "name, rank and number\n")
    write_input("parts.csv", "sku,part\nA,number plate\n")
    (row,) = match("wanted.txt", "parts.csv", "--column", "part")
    assert (row["text"], row["match_sku"]) == ("name, rank and number", "A")


def test_a_column_is_never_guessed(match, write_input):
    write_input("bare.csv", "Office chair\nDesk\n")
    with pytest.raises(SpellvecError, match=r"Choose one with --catalogue-column, .* `lines=True`"):
        match("orders.csv", "bare.csv")
    assert match("orders.csv", "bare.csv", "--column", "name", "--lines")[0]["match_row"] == "1"
    with pytest.raises(SpellvecError, match=r"Which column of both\.csv"):
        match(write_input("both.csv", "name,title\nAda,Dr\n"))
    with pytest.raises(SpellvecError, match="has no column 'nmae'"):
        match("orders.csv", "stock.csv", "--column", "nmae")


def test_duplicate_column_names_keep_their_cells(match, write_input):
    (row,) = match(write_input("a.csv", "name,score,x,x\nchair,5,6,7\n"), "stock.csv")
    assert (row["score"], row["x"], row["x_2"]) == ("5", "6", "7")
    assert 0 < float(row["score_2"]) < 1


def test_one_file_gives_its_near_duplicates(match, write_input):
    write_input("firms.txt", "Acme Trading Ltd.\nsofa\nACME trading ltd\nGlobex\nsofa\n")
    pairs = [(row["row"], row["match_row"], row["match_text"]) for row in match("firms.txt")]
    assert pairs == [("1", "3", "ACME trading ltd"), ("2", "5", "sofa")]


def test_a_saved_index_is_accepted_as_catalog(match, cli):
    model = spellvec.from_vectors(["chair"], [[1.0, 0.0]])
    spellvec.Index(["desk", "chair"], model).save("index")
    assert match("orders.csv", "index")[0]["match_text"] == "chair"
    assert "has its own model" in cli("match", "orders.csv", "index", "-m", "en").output


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz"])
def test_formulas_are_escaped_in_delimited_output(cli, name):
    plain = ["-5", "-", "a\rb", 'say "hi"\tthen\ngo', "x=1"]
    data = pd.DataFrame({"text": FORMULAS + plain, "=header": "1"})
    data.to_json("in.jsonl", orient="records", lines=True)
    cli("match", "in.jsonl", "in.jsonl", "-o", name)
    written = pd.read_csv(name, sep="\t" if "tsv" in name else ",", dtype=str)
    expected = [f"'{text}" for text in FORMULAS] + plain
    assert list(written["text"]) == list(written["match_text"]) == expected
    assert "'=header" in written


def test_json_lines_keep_texts_and_numbers_as_they_were(cli, write_input):
    write_input("in.jsonl", '{"text": "=chair", "price": 1.10, "tags": ["a"], "gap": NaN}\n')
    printed = cli("match", "in.jsonl", "stock.csv", "--json").stdout
    assert '"text": "=chair", "price": 1.10, "tags": ["a"], "gap": null' in printed
    assert json.loads(printed)["match_row"] == 3


def test_a_failure_preserves_the_existing_output(cli, write_input, tmp_path):
    write_input("out.csv", "mine")
    with pytest.raises(SpellvecError, match="pass `overwrite=True`"):
        cli("match", "orders.csv", "stock.csv", "-o", "out.csv")
    with pytest.raises(SpellvecError, match="line 5 has 3 cells"):
        cli(
            "match",
            write_input("a.csv", ORDERS + "1,2,3\n"),
            "stock.csv",
            "-oout.csv",
            "--overwrite",
        )
    with pytest.raises(SpellvecError, match=r"End it in \.csv"):
        cli("match", "orders.csv", "stock.csv", "-o", "out.xls")
    assert (tmp_path / "out.csv").read_text() == "mine"


def test_several_catalog_columns_are_searched_together(match, write_input):
    write_input("parts.csv", "brand,kind\nAcme,kettle\nZenith,kettle\nZenith,toaster\n")
    options = "--catalogue-column", "kind", "--catalogue-column", "brand"
    (row,) = match(write_input("queries.txt", "zenith ketle\n"), "parts.csv", *options)
    assert row["match_row"] == "2"


def test_the_ids_of_a_saved_index_are_written(match, english):
    spellvec.Index(["Sofa", "Office chair"], english, ids=["s", "c"]).save("index")
    assert match("orders.csv", "index")[0]["match_id"] == "c"
