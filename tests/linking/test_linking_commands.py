import json
from pathlib import Path

import pytest

from spellvec import SpellvecError

CUSTOMERS = """id,name,city
1,Katherine Johnson,Hampton
2,=Grace Hopper,
3,Alan Turing,Wilmslow
4,Grace Hopper,Arlington
"""
SIGNUPS = """id;name;town
1;Turing, Alan;Wilmslow
2;Katharine Johnson;Hampton
"""


@pytest.fixture(autouse=True)
def _write_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("customers.csv").write_text(CUSTOMERS)
    Path("signups.csv").write_text(SIGNUPS)


def test_link_writes_every_left_row_and_reports_to_standard_error(cli):
    columns = "--column", "name", "--column", "city=town"
    result = cli("link", "customers.csv", "signups.csv", *columns, "--json")
    rows = list(map(json.loads, result.stdout.splitlines()))
    assert " ".join(rows[0]) == (
        "row id name city probability match_row match_id match_name match_town"
    )
    assert [row["match_row"] for row in rows] == [2, None, 1, None]
    assert result.stderr.startswith("Linked 2 of 4 rows. Estimated precision")


def test_link_names_the_columns_that_it_leaves_out(cli):
    stderr = cli("link", "customers.csv", "signups.csv").stderr
    assert "Left out as ids: id\nIn one table only: city, town." in stderr


def test_dedupe_keeps_the_most_complete_row(cli):
    lines = cli("dedupe", "customers.csv").stdout.splitlines()
    assert [line.split(",")[-1] for line in lines] == ["cluster_id", "0", "1", "2", "1"]
    lines = cli("dedupe", "customers.csv", "--keep-one").stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["id", "1", "3", "4"]


def test_a_reviewed_file_serves_as_labels(cli):
    cli("dedupe", "customers.csv", "--review", "review.csv")
    header, pair = Path("review.csv").read_text("utf-8-sig").splitlines()
    assert pair.startswith(",2,2,'=Grace Hopper,")
    Path("review.csv").write_text(f"{header}\nno{pair}\n")
    result = cli("dedupe", "customers.csv", "--labels", "review.csv")
    assert result.stderr.startswith("Found 4 clusters in 4 rows.")


def test_review_does_not_replace_an_input(cli):
    with pytest.raises(SpellvecError, match=r"customers\.csv"):
        cli("dedupe", "customers.csv", "--review", "customers.csv", "--overwrite")
    assert Path("customers.csv").read_text() == CUSTOMERS


def test_evaluate_reads_known_pairs_by_key(cli):
    Path("known.csv").write_text("id,match_id\n1,2\n3,1\n")
    tables = "--table", "customers.csv", "--table", "signups.csv"
    result = cli("evaluate", *tables, "--known-pairs", "known.csv", "--json")
    assert json.loads(result.stdout)["linking"]["f1"]["score"] == 1
