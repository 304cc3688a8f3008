"""A filter matches what the cells show, or complains. A saved report's does the same."""

import random
from pathlib import Path

import pandas as pd
import pytest
from support.golden_runs import Compiler
from support.searching import warm_bench

import tilescope as ts
from tilescope.errors import InputError
from tilescope.model.schema import UNITS
from tilescope.views.export import report
from tilescope.views.kit.columns import Column, every_column, filled, known
from tilescope.views.kit.filtering import RowFilter
from tilescope.views.tabs import compare, op_perf, precision, propagation
from tilescope.views.tabs.constraints import results
from tilescope.views.tabs.op_table import ALL_COLUMNS
from tilescope.views.tabs.search.sweep import SweepPage

TESTS = Path(__file__).parents[1]
PRECISION = precision.columns("", 0.99, False)


@pytest.fixture(scope="module")
def compiles(tmp_path_factory):
    compile_ = Compiler(tmp_path_factory.mktemp("encoder"))
    changed = {"PYBUDA_AMP_LIGHT": 3, "PYBUDA_FUSE_STOP_ON_RECIPROCAL": 1}
    changed["TILESCOPE_OP_OVERRIDES"] = {"matmul_2": {"fp32_dest": True}}
    return [ts.open(compile_("example:encoder", knobs)["files"]) for knobs in ({}, changed)]


@pytest.fixture(scope="module")
def profile(corpus):
    return ts.open(corpus / "ttnn-perf/data/bh_p100_dlv3.csv.gz")


def names(ops, query, columns):
    return list(RowFilter(ops, filled(ops, columns), UNITS, ALL_COLUMNS).matching(query)["name"])


@pytest.mark.parametrize(
    ("query", "columns", "meant"),
    [
        ("l1>40%", op_perf.COLUMNS, "l1_pct > 40"),
        ("l1>40%", PRECISION, "l1_pct > 40"),
        ("l1>300 KiB", op_perf.COLUMNS, "l1_bytes > 307200"),
        ("L1 > 0.25MiB type=matmul", op_perf.COLUMNS, "l1_bytes > 262144 and type == 'matmul'"),
        ("l1_bytes>300000", op_perf.COLUMNS, "l1_bytes > 300000"),
        ("dest=16-bit", PRECISION, "fp32_dest == False"),
        ("dest=32-bit", PRECISION, "name == 'matmul_2'"),
        ("output=Float16_b weights=Bfp4_b", PRECISION, "weight_format == 'Bfp4_b'"),
        ("bound=NoC read in0", op_perf.COLUMNS, "bound == 'NoC read in0'"),
        ('bound by!="NoC read in0" epoch=0', op_perf.COLUMNS, "bound != 'NoC read in0' and epoch == 0"),
        ("bound=NoC read in0 nop", op_perf.COLUMNS, "bound == 'NoC read in0' and type == 'nop'"),
        ("bottleneck=slowest", op_perf.COLUMNS, "bottleneck == True"),
        ("pcc<0.999", op_perf.COLUMNS, "pcc < 0.999"),
        ("error>5%", PRECISION, "rel_rms > 0.05"),
    ],
)
def test_a_filter_means_what_it_says(compiles, query, columns, meant):
    ops = compiles[1].ops
    wanted = list(ops.query(meant)["name"])
    assert names(ops, query, columns) == wanted and 0 < len(wanted) < len(ops)


@pytest.mark.parametrize(
    ("query", "meant"), [("error>5%", "rel_rms > 0.05"), ("dest=32-bit", "name == 'matmul_2'")]
)
def test_a_column_of_another_tab_is_known_by_its_title(compiles, query, meant):
    table = op_perf.OpPerf(ts.Workbench.showing(compiles[1])).table
    table.toolbar.act("filter", query)
    assert list(table.rows["name"]) == list(compiles[1].ops.query(meant)["name"]) != []


def test_a_pattern_keeps_the_ops_of_its_modules(compiles):
    ops = compiles[0].ops
    modules = ops["module"].fillna("")
    in_up = list(ops["name"][modules.isin([f"layer.{n}.up" for n in range(3)])])
    in_second = list(ops["name"][modules.str.startswith("layer.1.")])

    assert in_up and names(ops, "*.up.*", PRECISION) == in_up
    assert in_second and names(ops, "module=layer.1.*", op_perf.COLUMNS) == in_second
    with pytest.raises(InputError, match=r"No cell matches “\*\.mlp\.\*”"):
        names(ops, "*.mlp.*", PRECISION)


def test_a_profile_is_filtered_by_the_type_on_show(profile):
    ops = profile.ops
    assert names(ops, "type=conv2d", op_perf.COLUMNS) == list(
        ops["name"][ops["type"] == "Conv2dDeviceOperation"]
    )
    assert names(ops, "time>0.1 ms", op_perf.COLUMNS) == list(ops["name"][ops["duration_us"] > 100]) != []


COMPLAINTS = {
    "l1>900": "Give l1 a unit",
    "l1>900 KB": "Give l1 a unit",
    "cycles>5%": "cycles is not in %",
    "l1>5 ms": "l1 is not in ms",
    "type=matmull": "No row has type=matmull. Its values: .*matmul",
    "bound!=NoC wirte": "No row has bound=noc",
    "type>5": "type holds text",
    "duration_us>5": "No row has a value for duration_us",
    "cylces > 5": "No column is called cylces",
    ">5": "Name a column",
    "zebra": "No cell holds “zebra”",
}


@pytest.mark.parametrize(("query", "complaint"), COMPLAINTS.items())
def test_a_filter_that_cannot_mean_anything_complains(compiles, query, complaint):
    with pytest.raises(InputError, match=complaint):
        names(compiles[0].ops, query, op_perf.COLUMNS)


def test_a_title_that_several_columns_share_is_not_guessed():
    frame = pd.DataFrame({"cycles_change": [1], "l1_change": [2]})
    with pytest.raises(InputError, match="Use cycles_change or l1_change"):
        RowFilter(frame, [Column(name, "Δ") for name in frame], UNITS, ALL_COLUMNS).matching("Δ>0")


def tables_of(opened):
    for columns in (op_perf.COLUMNS, PRECISION, precision.columns("_alone", 0.99, True)):
        yield opened.ops, columns
    yield from ((frame, every_column(frame)) for frame in opened.tables.values())


def filters_from_cells(frame, columns, rows=4):
    """Seeded: for some rows of each column, filters made from the text on show, with the row's position."""
    rng, titles = random.Random(0), [column.title for column in columns]
    for column in columns:
        cells = frame[column.name].astype(object)
        texts = [(at, column.write(value)) for at, value in enumerate(cells) if known(value)]
        texts = [(at, text) for at, text in texts if text.strip()]
        name = column.title if titles.count(column.title) == 1 else column.name
        for at, text in rng.sample(texts, min(rows, len(texts))):
            yield from ((at, query) for query in (text, f"{name}={text}", f"{column.name} = {text}"))
            if pd.api.types.is_any_real_numeric_dtype(frame[column.name]):
                yield from ((at, f"{name}{sign}{text}") for sign in ("<=", ">="))


def assert_cells_find_their_rows(tables):
    tried = 0
    for frame, columns in tables:
        frame, columns = frame.reset_index(drop=True), filled(frame, columns)
        row_filter = RowFilter(frame, columns, UNITS | compare._UNITS)
        for at, query in filters_from_cells(frame, columns):
            assert at in row_filter.matching(query).index, query
            tried += 1
    assert tried > 50


def test_a_filter_made_from_a_cell_keeps_its_row_in_a_compile_and_a_comparison(compiles):
    found = ts.compare(*compiles)
    changes = compare._rows(found.ops)
    assert_cells_find_their_rows([*tables_of(compiles[1]), (changes, compare._columns(found))])


def test_a_filter_made_from_a_cell_keeps_its_row_in_a_profile(profile):
    assert_cells_find_their_rows(tables_of(profile))


def test_a_filter_made_from_a_cell_keeps_its_row_in_the_other_tabs():
    data = [
        TESTS / "readers/ttnn/data/attention.mlir",
        TESTS / "readers/data/dace",
        TESTS / "readers/data/nvfuser",
    ]
    opened = [ts.open(path) for path in data]
    steps = propagation.PropagationView(ts.Workbench.showing(opened[2])).table
    candidates = pd.DataFrame(
        [["linear 1", "sharded", 123_456, 64, "height 32×64 on 8×8", "DRAM", "1D 8×8 MKN 1×2×4"]],
        columns=[column.name for column in results._COLUMNS],
    )
    tables = [(steps.frame, propagation.COLUMNS), (candidates, results._COLUMNS)]
    assert len(steps.frame)
    assert_cells_find_their_rows([*tables, *(table for each in opened for table in tables_of(each))])


def test_a_filter_made_from_a_cell_keeps_its_row_in_a_sweep():
    bench = warm_bench("example:mlp")
    ts.sweep(bench, {"AMP_LIGHT": [None, 1, 3], "DEFAULT_DF": ["Float16_b", "Lf8"]})
    table = SweepPage(bench, dict).table
    assert len(table.frame) == 6
    assert_cells_find_their_rows([(table.frame, table._columns)])


_TYPE_EACH = """([title, queries]) => {
  const sections = [...document.querySelectorAll("section.table")];
  const section = sections.find((each) => each.querySelector("h2").textContent === title);
  const input = section.querySelector("input"), status = section.querySelector("[role=status]");
  return queries.map((query) => {
    input.value = query;
    input.dispatchEvent(new Event("input"));
    const kept = [...section.querySelector("tbody").rows].filter((row) => !row.hidden);
    return status.className === "bad" ? status.textContent : kept.map((row) => row.dataset.key);
  });
}"""


@pytest.mark.browser
def test_a_saved_report_filters_as_python_does(compiles, profile, visit, tmp_path):
    typed = [
        "pcc<0.999",
        "l1>40%",
        "l1>300 KiB",
        "dest=16-bit",
        "bound=NoC write",
        "type=conv2d",
        *COMPLAINTS,
        *(
            "*.up.*",
            "module=layer.1.*",
            "module!=*.[!a-q]*",
            "layer.[0-1].*_norm",
            "*.no.*",
            "module=*.no",
            "[*",
        ),
    ]
    typed += ["", "epoch=", '"', "constructor", "constructor=1", "error>5", "fidelity!=LoFi", "cycles!=6,240"]
    for number, opened in enumerate([profile, compiles[1]]):
        report.save_report(opened, path := tmp_path / f"{number}.html")
        screen = visit(path.as_uri())
        for title, described in {
            "Op perf": op_perf.COLUMNS,
            "Precision": report._precision_columns(0.99),
        }.items():
            columns, rng = filled(opened.ops, described), random.Random(1)
            row_filter = RowFilter(opened.ops, columns, UNITS, ALL_COLUMNS)
            made = [query for _, query in filters_from_cells(opened.ops, columns, rows=2)]
            half_typed = [query[: rng.randrange(len(query))] for query in made]
            queries = [*typed, *made, *half_typed, *(" ".join(rng.sample(made, 2)) for _ in range(50))]
            for query, found in zip(queries, screen.page.evaluate(_TYPE_EACH, [title, queries]), strict=True):
                try:
                    wanted = list(row_filter.matching(query)["name"])
                except InputError as error:
                    wanted = str(error)
                assert found == wanted, query
    screen.page.get_by_label("Filter").first.fill("pcc<0.999")
    screen.page.get_by_label("Filter").nth(1).fill("dest=8-bit")
    screen.sees("Its values: 16-bit, 32-bit")
    screen.shot("report-filter")
