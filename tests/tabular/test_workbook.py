import datetime
import zipfile

import pytest
import xlsxwriter

from spellvec import SpellvecError
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.tabular.reader import read_table, read_texts
from spellvec.tabular.table import to_text

LAMPS = [["id", "text"], [1, "Floor lamp"]]
RUGS = [["id", "text"], [2, "Wool rug"]]


@pytest.fixture
def write_workbook(tmp_path):
    def write(origin=(0, 0), **sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for row_index, row in enumerate(rows, origin[0]):
                    sheet.write_row(row_index, origin[1], row)
                if name == "hidden":
                    sheet.hide()
        return path

    return write


def test_cells_are_read_as_shown(write_workbook):
    cells = ["007", 12, 0.1 + 0.2, 1e-5, 4006381333931, True, datetime.date(2021, 3, 4)]
    cells += [datetime.datetime(2021, 3, 4, 5, 6), None]
    path = write_workbook((2, 1), data=[["Stock"], [], list("abcdefghi"), cells, [], cells, []])
    with pytest.warns(UserWarning, match="row 5 is taken"):
        table = read_table(path, ReaderOptions())
    expected = ["007", "12", "0.3", "0.00001", "4006381333931", "TRUE", "2021-03-04"]
    assert table.columns == list("abcdefghi")
    assert [(number, [to_text("", c) for c in row]) for number, row in table.rows] == [
        (number, [*expected, "2021-03-04 05:06:00", ""]) for number in (6, 8)
    ]


def test_several_tables_need_sheet(write_workbook):
    path = write_workbook(lamps=LAMPS, Rugs=RUGS)
    with pytest.raises(SpellvecError, match=r"'lamps', 'Rugs'\. Choose one with `sheet`"):
        read_texts(path, ReaderOptions())
    with pytest.raises(SpellvecError, match="no sheet 'mats'"):
        read_texts(path, ReaderOptions(sheet="mats"))
    for sheet in ("rugs", "2"):
        assert list(read_texts(path, ReaderOptions(sheet=sheet))) == ["Wool rug"]


def test_notes_empty_and_hidden_sheets_are_skipped(write_workbook):
    path = write_workbook(notes=[["Exported in March"]], empty=[], lamps=LAMPS, hidden=RUGS)
    with pytest.warns(UserWarning, match="reading the sheet 'lamps'"):
        assert list(read_texts(path, ReaderOptions())) == ["Floor lamp"]


def test_sheet_without_header_is_read_as_lines(write_workbook):
    path = write_workbook(data=[["lamp"], [], [7]])
    assert list(read_texts(path, ReaderOptions(lines=True))) == ["lamp", "", "7"]


def test_opendocument_is_read(tmp_path):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    rows = "".join(
        '<table:table-row><table:table-cell office:value-type="string">'
        f"<text:p>{text}</text:p></table:table-cell></table:table-row>"
        for text in ("text", "Wool rug")
    )
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="rugs">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert list(read_texts(tmp_path / "book.ods", ReaderOptions())) == ["Wool rug"]


def test_truncated_workbook_is_rejected(write_workbook):
    path = write_workbook(lamps=LAMPS)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(SpellvecError, match="not a readable workbook"):
        read_texts(path, ReaderOptions())
