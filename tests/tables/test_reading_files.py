import csv
import io
import json
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoptic.errors import InputError
from otoptic.tables import parse_table, read_table, reading, to_csv, workbooks
from support import damaged_copies

CLEAN = "case,truth,score\n007,0,0.25\nJosé,1,0.5\nc3,1,12.5\n"
DECIMAL_COMMAS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [["case", "truth", "score"], ["007", 0, 0.25], ["José", 1, 0.5], ["c3", 1, 12.5]]


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def parsed(content):
    return parse_table(
        content.encode() if isinstance(content, str) else content,
        "t.csv",
        needs=[["score", "truth"]],
    )


SPELLINGS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "decimal commas": DECIMAL_COMMAS,
    "quoted decimal commas": 'case,truth,score\n007,0,"0,25"\nJosé,1,"0,5"\nc3,1,"12,5"\n',
    "sep line": f"sep=;\n{DECIMAL_COMMAS}",
    "title": f"Results, final\n\n{CLEAN}",
    "padded title": f"Results;;\n;;\n{DECIMAL_COMMAS};;\n;;\n",
    "totals": f"{CLEAN}\nTotal,2,13.25\n",
    "total with a count": f"{CLEAN}Total (n=3),2,13.25\n",
    "title with a comma": f"Model B, external\n{DECIMAL_COMMAS}",
    "wide title": f"Study, ENT, site two, spring\n{CLEAN}",
    "inch mark": 'case,truth,score,note\n007,0,0.25,2" scar\nJosé,1,0.5,\nc3,1,12.5,scar 3"\n',
    "numbered column": CLEAN.replace("\n", ",2023\n", 1),
    "codebook": workbook([["name", "meaning"], ["truth", "1 = ill"]], ROWS),
    "codebook with scores": workbook([["name", "score"], ["case", "-"], ["truth", "-"]], ROWS),
    "header case": CLEAN.replace("case,truth,score", "Case , TRUTH,Score "),
    "spaces": 'case, truth, score\n"007", 0, 0.25\nJosé, "1", 0.5\n  \n\nc3, 1, 12.5',
    "row numbers": '"","case","truth","score"\n1,007,0,0.25\n2,José,1,0.5\n3,c3,1,12.5\n',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "percent": "case,truth,score\n007,0,25%\nJosé,1,50 %\nc3,1,1250%\n",
    "xlsx": workbook([["A title"], [], *ROWS]),
    "json lines": "\n".join(json.dumps(dict(zip(ROWS[0], r, strict=True))) for r in ROWS[1:]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(spelling):
    table = parsed(SPELLINGS[spelling])
    assert table.frame[table.require("case")].to_list() == ["007", "José", "c3"]
    assert table.frame[table.require("truth")].to_list() == ["0", "1", "1"]
    assert table.numbers(table.require("score")).tolist() == [0.25, 0.5, 12.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("case,score\n", "no rows"),
        ("case,score,score\na,1,2\n", "more than one column is named score"),
        ("case,score\na,0.5\nb,about 3\n", "row 3, column 'score': 'about 3' is not a number"),
        ("case,score\na,0.5\nb,inf\n", "row 3"),
        ("case;score\na;0.5\nb;1,5\n", "row 3.*decimal points"),
        ("case;score\na;12\nb;1,234\n", "decimal or a thousands comma"),
        ("case,score\na,12\nb,50%\n", "row 2.*%"),
        ("case,score\na,1\nb,0,5\nc,1\nd,1\n", "row 3 has more cells"),
        ("case,score\na,0,25\nb,0,5\nc,1,5\n", "row 2 has more cells"),
        ("case,points\na,1\n", "no column 'score'; the columns are case, points"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not a table"),
        (workbook(ROWS, ROWS), "several sheets.*--sheet"),
        ('case,score,note\na,1,"\nb,2,x\nc,3,"\n', 'line 2 has a lone "'),
        ('case,score\n"a,1\nb,2\n', "quotation mark"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_or_wrong_is_named(content, cause):
    with pytest.raises(InputError, match=f"^t.csv: .*{cause}"):
        table = parsed(content)
        table.numbers(table.require("score"))


def test_a_sheet_is_chosen_by_name(monkeypatch):
    book = workbook(ROWS, ROWS[:2])
    assert parse_table(book, "t", sheet="sheet2").frame.height == 1
    monkeypatch.setenv("OTOPTIC_SHEET", "Ears:Sheet1")
    assert parsed(book).frame.height == 3
    with pytest.raises(InputError, match="no sheet is named Ears; the sheets are Sheet1, Sheet2"):
        parse_table(book, "t", sheet="Ears")


def test_a_workbooks_memory_follows_its_filled_cells():
    book, out = openpyxl.load_workbook(io.BytesIO(workbook(ROWS))), io.BytesIO()
    book["Sheet1"]["XFD100000"] = " "  # 1.6 billion cells
    book.save(out)
    assert parsed(out.getvalue()).rows.tolist() == [2, 3, 4]


@given(st.text(st.characters(categories=["L", "Sm", "So"]), min_size=1), st.integers(1, 30))
def test_utf_8_is_never_misread(word, count):
    word = unicodedata.normalize("NFC", f"x{word}x")
    assert parsed("case,truth\n" + f'a,"{word}"\n' * count).frame["truth"][-1] == word


def test_text_that_is_not_unicode_is_shown_as_it_was_read(caplog):
    parsed(CLEAN)
    assert not caplog.text
    parsed(SPELLINGS["windows"])
    assert all(word in caplog.text for word in ("Windows-1252", "'José'", "UTF-8 or .xlsx"))


def test_total_may_be_a_value():
    grades = "grade,score\nsmall,1\nsmall,2\ntotal,3\n"
    assert parsed(grades).frame["grade"].to_list() == ["small", "small", "total"]


def test_rows_keep_their_numbers_below_quoted_line_breaks():
    table = parsed('Title\n\ncase,note\na,"two\nlines"\n\nb,x\n')
    assert (table.rows.tolist(), table.frame["case"].to_list()) == ([4, 6], ["a", "b"])


def test_missing_cells_are_null_but_none_is_a_class():
    table = parsed("label,score\nnone,NA\nn/a,1\nx,\n")
    assert table.frame["label"].to_list() == ["none", None, "x"]
    np.testing.assert_equal(table.numbers("score"), [np.nan, 1, np.nan])


def test_one_column_and_nested_records():
    assert parsed("image\na b.jpg\nc.jpg\n").records() == [{"image": "a b.jpg"}, {"image": "c.jpg"}]
    assert parsed('{"scores": {"a": 0.5}}').records() == [{"scores": '{"a":0.5}'}]


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")


def test_limits(monkeypatch):
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(10**6))
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 10**5)
    with pytest.raises(InputError, match="unpacks to more"):
        parsed(bomb.getvalue())
    monkeypatch.setattr(reading, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        parsed(CLEAN)


@pytest.mark.parametrize("spelling", ["spaces", "unicode text", "xlsx", "json lines"])
def test_damage_gives_a_table_or_an_input_error(spelling):
    content = SPELLINGS[spelling]
    refused = 0
    for copy in damaged_copies(content if isinstance(content, bytes) else content.encode(), 60):
        try:
            assert parsed(copy).frame.height
        except InputError:
            refused += 1
    assert refused


def test_written_csv_holds_no_live_formula():
    rows = [{"=name": "=1+1", "n": -0.5, "x": "@a"}, {"=name": "-2+3", "n": np.nan, "x": ["a"]}]
    written = list(csv.reader(io.StringIO(to_csv(rows).decode())))
    assert written == [["'=name", "n", "x"], ["'=1+1", "-0.5", "'@a"], ["'-2+3", "", '["a"]']]


CELL = st.text("ab1é中=+-@'\",;|\t\n. ", min_size=1, max_size=8).map(
    lambda text: f"{text.strip()}x"
)


@given(st.lists(st.fixed_dictionaries({"case": CELL, "note": CELL}), min_size=1, max_size=8))
def test_what_we_write_reads_back(rows):
    assert parsed(to_csv(rows)).records() == rows
