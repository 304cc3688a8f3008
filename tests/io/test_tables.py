import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tilescope.errors import InputError
from tilescope.io import tables
from tilescope.io.export import json_rows, to_csv
from tilescope.io.tables import find_header, read_sheet

CLEAN = "name, cycles, rate,note\nmm é, 1234567, 8.5,x\nadd, 2500, 1250.25,\n"
ROWS = [["mm é", 1234567, 8.5], ["add", 2500, 1250.25]]


def read(folder, content):
    path = folder / "sheet.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_sheet(
        path, ["name", "cycles"], texts=["name"], wholes=["cycles"], decimals=["rate", "absent"]
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("name, cycles", "NAME,Cycles "),
        CLEAN.replace("\n", "\n\n,,,\n \n"),
        CLEAN.replace("x\n", '"two\nlines"\n'),
        CLEAN.replace("\nadd", "\nname, cycles, rate,note\nadd"),
        "Cycles by name\n\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        gzip.compress(CLEAN.encode()),
        "sep=;\nname;cycles;rate\nmm é;1.234.567;8,5\nadd;2.500;1.250,25\n",
        "name;cycles;rate\nmm é;1\u00a0234\u00a0567;8,5\nadd;2 500;1250,25\n",
        'name,cycles,rate\nmm é,"1,234,567",8.5\nadd,"2,500","1,250.25"\n',
        "name,cycles,rate\nmm é,1234567.000,8.500\nadd,2500.000,1250.250\n",
        "name,cycles,rate\nmm é,1.234567E+06,8.5\nadd,2500.0,1250.25\n",
    ],
)
def test_saved_forms_read_like_the_clean_file(tmp_path, content):
    sheet = read(tmp_path, content)
    assert (sheet.frame.to_numpy().tolist(), sheet.warnings) == (ROWS, [])


def test_between_semicolons_a_round_count_has_thousands(tmp_path):
    sheet = read(tmp_path, "name;cycles\na;88.000\n")
    assert (sheet.frame.cycles.item(), len(sheet.warnings)) == (88000, 1)


def test_rows_are_indexed_by_their_line(tmp_path):
    assert list(read(tmp_path, "Title\n" + CLEAN.replace("x\n", "x\n\n")).frame.index) == [3, 5]


def test_short_and_long_rows_keep_their_place(tmp_path):
    sheet = read(tmp_path, 'name,cycles,rate\n"a,",1\nb,2,2.5\nc,3,3.5,,\nd,4\ne,5,5.5\n')
    assert list(sheet.frame.fillna({"rate": 0}).itertuples(name=None)) == [
        (2, "a,", 1, 0),
        (3, "b", 2, 2.5),
        (4, "c", 3, 3.5),
        (5, "d", 4, 0),
        (6, "e", 5, 5.5),
    ]


def test_a_windows_character_may_first_come_late_in_a_file(tmp_path):
    text = "name,cycles\n" + "a,1\n" * 100_000 + "größe,1\xa0000\n"
    assert read(tmp_path, text.encode("cp1252")).frame.iloc[-1].tolist() == ["größe", 1000]


def test_a_header_alone_gives_no_rows(tmp_path):
    assert read(tmp_path, "name,cycles\n").frame.shape == (0, 2)
    assert read(tmp_path, "Title\nname,cycles").frame.shape == (0, 2)
    assert find_header("name and cycles\n", ["name", "cycles"]) is None


@pytest.mark.parametrize(
    ("content", "rows", "warning"),
    [
        (CLEAN + "exp, 12", 2, "half-written: line 4"),
        (gzip.compress(CLEAN.encode())[:-8], 2, "half-written"),
        (CLEAN.replace("2500", "soon"), 2, "line 3: cycles should be a number, not ' soon'"),
        (CLEAN.replace("2500", "\uff16\uff14"), 2, "line 3: cycles should be a number"),
        (CLEAN + ",soon,,\n", 3, "line 4: cycles should be a number"),
        (CLEAN.replace("1234567", "1.23E+06"), 2, "rounded cycles to scientific notation"),
        (CLEAN.replace(",x\n", "\n"), 2, "line 2: fewer cells"),
        (
            "name;cycles;rate\na;16.000;8.5\n",
            1,
            "line 2: cycles is a whole number, and 16.000 is read as 16.",
        ),
        ("name;cycles;rate\na;1;1,250\n", 1, "1,250 on line 2 could hold"),
    ],
)
def test_damage_is_reported(tmp_path, content, rows, warning):
    sheet = read(tmp_path, content)
    assert len(sheet.frame) == rows
    assert len(sheet.warnings) == 1
    assert warning in sheet.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n", "expected a header row with the columns name, cycles"),
        (CLEAN + "exp,1,2,5,x\n", "line 4: has 5 cells where the header has 4"),
        ("name;cycles;rate\na;1;8,5\nb;1;8.5\n", "mixes decimal points"),
        (gzip.compress(CLEAN.encode() + b"\n" * 3_000_000), "more than the 2,000,000 lines"),
        (CLEAN + "\n" * 3_000_000, "more than the 2,000,000 rows"),
        (CLEAN + "x" * 9 * 2**20, "row longer than"),
    ],
    ids=["header", "cells", "marks", "unpacked", "rows", "width"],
)
def test_what_cannot_be_read_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(st.text('abc ;,"\n', max_size=6).map("a{}z".format), st.integers(0, 10**15))),
    delimiter=st.sampled_from(",;\t"),
    block_bytes=st.integers(48, 200),
)
def test_block_boundaries_lose_nothing(tmp_path, monkeypatch, rows, delimiter, block_bytes):
    monkeypatch.setattr(tables, "BLOCK_BYTES", block_bytes)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("name", "cycles"), *rows])
    assert read(tmp_path, text.getvalue()).frame.to_numpy().tolist() == [list(row) for row in rows]


def test_exported_cells_are_never_formulas():
    frame = pd.DataFrame({"=name": ["=1+1", " @x", "a;-b", "mm"], "gap": [-1.5, 2, None, 3]})
    assert list(csv.reader(io.StringIO(to_csv(frame)))) == [
        ["'=name", "gap"],
        ["'=1+1", "-1.5"],
        ["' @x", "2"],
        ["a;'-b", ""],
        ["mm", "3"],
    ]


def test_names_that_never_repeat_are_quoted_as_any_text_is():
    frame = pd.DataFrame({"name": ['say "é"', None, "a,b", ""], "kind": ['"', None, '"', "x"]})
    assert to_csv(frame) == '"name","kind"\n"say ""é""",""""\n,\n"a,b",""""\n"","x"\n'


def test_padded_numbers_are_plain_only_where_nothing_could_be_a_thousands_separator(tmp_path):
    plain = read(tmp_path, "name, cycles, rate\na, 1234, 1.234\nb,, 2e-3\n")
    assert plain.frame.fillna({"cycles": -1}).to_numpy().tolist() == [["a", 1234, 1.234], ["b", -1, 0.002]]
    assert plain.warnings == []
    assert read(tmp_path, "name, cycles, rate\na, 1.234, 2\n").frame["cycles"].tolist() == [1234]
    assert "thousands separator" in read(tmp_path, "name;cycles;rate\na;1; 1.234\n").warnings[0]


def test_json_rows_are_strict_and_exact():
    columns = {"a": [0.1 + 0.2, None], "b": [float("inf"), 1e-30], "c": [{"in0": (1, float("nan"))}, None]}
    frame = pd.DataFrame(columns | {"d": pd.array([None, 7], "Int64"), "e": ['"é', None], "f": [True, False]})
    assert [json.loads(row) for row in json_rows(frame)] == [
        {"a": 0.1 + 0.2, "b": None, "c": {"in0": [1, None]}, "d": None, "e": '"é', "f": True},
        {"a": None, "b": 1e-30, "c": None, "d": 7, "e": None, "f": False},
    ]
