import csv
import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spellvec import SpellvecError
from spellvec.tabular.writer import format_lines, validate_output_is_not_input, write_table

DELIMITERS = {"csv": ",", "tsv": "\t"}


def format_table(table_format, rows):
    return "".join(format_lines(table_format, [f"c{i}" for i in range(len(rows[0]))], rows))


def parse_rows(content, delimiter):
    return list(csv.reader(io.StringIO(content, newline=""), delimiter=delimiter))[1:]


def read_workbook_cells(path):
    with zipfile.ZipFile(path) as archive:
        sheet = ElementTree.fromstring(archive.read("xl/worksheets/sheet1.xml"))
    return [(cell.get("t", "n"), "".join(cell.itertext())) for cell in sheet.iterfind(".//{*}c")]


@pytest.mark.parametrize("table_format", DELIMITERS)
@pytest.mark.parametrize(
    "text",
    [
        *("+33 1 09 75 83 51", "+1 (212) 555-0187", "+49(0)30 901820", "+(61) 2 5550 1234"),
        *("-12%", "-12,5 %", "-30% off!", "-7 °C", "-$4.50", "-€9", "-.5", "-1.5e-07", "+3.3V"),
        *("-33.86, -70.65", "-", "---", "+/-", "a;-4;b", "a;-;b", "x=1", "me@example.org"),
    ],
)
def test_text_that_cannot_run_is_unchanged(table_format, text):
    rows = [[text, "lamp (red)", text]]
    assert parse_rows(format_table(table_format, rows), DELIMITERS[table_format]) == rows


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("=2*3", "'=2*3"),
        ("  @SUM(A1)", "'  @SUM(A1)"),
        ("-5%+A1", "'-5%+A1"),
        ("+1 - 2", "'+1 - 2"),
        ("-1e3*B2", "'-1e3*B2"),
        ("+2app|'x'!A0", "'+2app|'x'!A0"),
        ("-\nNOW()", "'-\nNOW()"),
        ("＝1", "'＝1"),
        ("\x00=1", "'\x00=1"),
        ("a;=2*3;b", "a;'=2*3;b"),
        ('a;"=2*3"', 'a;\'"=2*3"'),
        ("a\t+B2", "a\t'+B2"),
        ("a\r\n=1\r=2", "a\r\n'=1\r'=2"),
        ("a,=1", "a,=1"),
    ],
)
def test_csv_escapes_every_formula_start(text, expected):
    assert parse_rows(format_table("csv", [[text]]), ",") == [[expected]]


@settings(max_examples=400)
@given(
    st.sampled_from(list(DELIMITERS)),
    st.lists(st.text(',;\t\r\n" =@a', max_size=6), min_size=1, max_size=3),
)
def test_no_delimiter_exposes_a_formula(table_format, row):
    content = format_table(table_format, [row])
    for delimiter in ",;\t":
        fields = [field for fields in parse_rows(content, delimiter) for field in fields]
        assert not [field for field in fields if field.lstrip(" ").startswith(("=", "@"))]


def test_adjacent_cells_do_not_form_a_formula_with_a_decimal_comma():
    assert format_table("csv", [[-1, "5+NOW()"], [-1, "5"]]) == 'c0,c1\n"-1","5+NOW()"\n-1,5\n'


def test_json_lines_are_valid_and_keep_all_digits():
    infinity, digits = float("inf"), Decimal("0.12345678901234567890")
    row = [infinity, Decimal("-Infinity"), np.float32("nan"), np.float32(0.9), np.True_]
    row += [{"a": [-infinity, float("nan"), digits]}]
    record = json.loads(
        format_table("jsonl", [row]), parse_float=Decimal, parse_constant=pytest.fail
    )
    expected = ["Infinity", "-Infinity", None, Decimal("0.9"), True]
    assert list(record.values()) == [*expected, {"a": ["-Infinity", None, digits]}]


def test_workbook_stores_strings_and_long_numbers_as_strings(tmp_path):
    strings = ["=2*3", "007", "1-2", "<r><t>x</t></r>", "http://example.com", 2**63, float("inf")]
    strings += [987654321098765.4, Decimal("0.1234567890123456789"), Decimal("1E-400")]
    numbers = [0.5, -12, 98765432109876.5, Decimal("19.99"), np.float32(0.9)]
    rows = [[cell] for cell in [*strings, None, *numbers]]
    write_table(tmp_path / "out.xlsx", ["value"], rows, overwrite=False)
    assert read_workbook_cells(tmp_path / "out.xlsx")[1:] == [
        *(("inlineStr", str(cell)) for cell in strings),
        *(("n", str(cell)) for cell in numbers),
    ]


def test_oversized_workbook_cell_is_rejected(tmp_path):
    with pytest.raises(SpellvecError, match="Row 2 does not fit a workbook"):
        write_table(tmp_path / "long.xlsx", ["text"], [["x" * 40_000]], overwrite=False)
    assert not list(tmp_path.iterdir())


def test_output_that_is_an_input_is_rejected(tmp_path, monkeypatch):
    source, other = tmp_path / "index" / "rows.csv", tmp_path / "other.csv"
    source.parent.mkdir()
    source.touch()
    other.touch()
    (tmp_path / "symbolic.csv").symlink_to(source)
    os.link(source, tmp_path / "hard.csv")
    for name in ("index/../index/rows.csv", "symbolic.csv", "hard.csv"):
        with pytest.raises(SpellvecError, match=r"would overwrite the input .*rows\.csv"):
            validate_output_is_not_input(tmp_path / name, [None, "en", other, source])
    with pytest.raises(SpellvecError, match=r"would overwrite the input .*index"):
        validate_output_is_not_input(source, [source.parent])
    with source.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(SpellvecError, match="standard input"):
            validate_output_is_not_input(source, ["-"])
        validate_output_is_not_input(other, [source, "-"])


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


WRITE_PAST_SIZE_LIMIT = """
import os, resource, sys
from pathlib import Path
import xlsxwriter, xopen
from spellvec import SpellvecError
from spellvec.tabular.writer import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
rows = ([os.urandom(500).hex()] for _ in range(int(sys.argv[2])))
try:
    write_table(Path(sys.argv[1]), ["text"], rows, overwrite=True)
except SpellvecError as error:
    sys.exit(str(error))
"""

SIGNAL_WHILE_WRITING = """
import signal, sys
from pathlib import Path
from spellvec.tabular.writer import write_table
rows = ([signal.raise_signal(int(sys.argv[2]))] for _ in range(2))
write_table(Path(sys.argv[1]), ["text"], rows, overwrite=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX resource limits")
@pytest.mark.parametrize(
    ("name", "row_count"), [("out.xlsx", 1), ("out.xlsx", 900), ("out.csv.gz", 900), ("out.csv", 3)]
)
def test_failed_write_gives_one_message_and_keeps_the_old_file(tmp_path, name, row_count):
    (tmp_path / name).write_text("old")
    result = run_python(WRITE_PAST_SIZE_LIMIT, name, str(row_count), cwd=tmp_path)
    (message,) = result.stderr.splitlines()
    assert message.startswith(f"Cannot write {name}: File too large. Free some disk space")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="requires /dev/full")
def test_full_standard_output_gives_one_message():
    code = (
        "from spellvec.cli.main import commands, main\n"
        "commands.command('write')(lambda: print('buffered'))\n"
        "main()"
    )
    with open("/dev/full", "w") as stdout:
        result = run_python(code, "write", stdout=stdout, env=os.environ | {"PYTHONUNBUFFERED": ""})
    assert result.stderr == "Error: standard output: No space left on device.\n"
    assert result.returncode == 1


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_sigterm_leaves_no_temporary_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    result = run_python(SIGNAL_WHILE_WRITING, name, str(signal.SIGTERM.value), cwd=tmp_path)
    assert (result.returncode, result.stderr) == (-signal.SIGTERM, "")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}
