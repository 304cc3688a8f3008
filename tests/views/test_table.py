import pandas as pd
import pytest

from tilescope.views import op_perf
from tilescope.views.columns import Column
from tilescope.views.filtering import matching
from tilescope.views.markup import h, prose
from tilescope.views.table import PAGE_ROWS, Table
from tilescope.workbench import Workbench

COLUMNS = [Column("name", "Op"), Column("cycles", "Cycles"), Column("pcc", "PCC")]


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame({"name": [f"op_{n}" for n in range(100_000)], "cycles": range(100_000), "pcc": None})


@pytest.fixture
def table(frame):
    made = Table(Workbench(), "ops")
    made.show(frame, COLUMNS)
    return made


def test_the_browser_gets_one_page_and_no_empty_column(table):
    assert table.grid.value.shape == (PAGE_ROWS, 2)


def test_columns_are_wide_enough_for_later_pages(table):
    widths = {each["field"]: each["minWidth"] for each in table.grid._configuration["columns"]}
    assert widths["name"] > 7 * len("op_99999")


def test_a_column_widens_for_an_override_in_any_row():
    table = Table(Workbench(), "ops")
    columns = [Column("fidelity", "Fidelity", choices=lambda row: ["LoFi"])]
    table.show(pd.DataFrame({"fidelity": ["HiFi3"] * 1000}), columns)
    drawn = table.grid
    table.show(pd.DataFrame({"fidelity": ["LoFi"] * 1000}), columns)
    assert table.grid is drawn
    table.show(pd.DataFrame({"fidelity": ["HiFi3"] * 999 + ["HiFi3 → LoFi"]}), columns)
    assert table.grid._configuration["columns"][0]["minWidth"] > 7 * len("HiFi3 → LoFi")


def test_sorting_is_by_value_over_all_pages(table):
    table.grid.sorters = [{"field": "cycles", "dir": "desc"}]
    assert list(table.page["cycles"][:2]) == [99_999, 99_998]


def test_a_filter_takes_words_and_comparisons(table):
    table.filter("OP_77 cycles < 772")
    assert list(table.rows["cycles"]) == [77, 770, 771]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("pcc<0.99 epoch=2", "b"),
        ("error > 5%", "b"),
        ("math>=50%", "a"),
        ("time>1,000", "b"),
        ("l1>900KiB", "a"),
        ("type=MATMUL", "a"),
        ("type!=matmul", "bc"),
        ("epoch!=2", "a"),
        ("grid=1x2", "b"),
        ("slowest", "b"),
        ("epoch=", "abc"),
    ],
)
def test_a_comparison_takes_units_titles_and_columns_that_are_not_on_show(query, names):
    ops = pd.DataFrame(
        [
            ("a", "matmul", 0, "1x1", 0.999, 0.01, 80, 900, 950 * 1024, False),
            ("b", "matmul_bw", 2, "1x2", 0.98, 0.2, 20, 1500, 900 * 1024, True),
            ("c", "cast", *[None] * 8),
        ],
        columns="name type epoch grid pcc rel_rms flops_pct duration_us l1_bytes bottleneck".split(),  # noqa: SIM905
    )
    shown = [each for each in (*op_perf.COLUMNS, Column("rel_rms", "Error")) if each.name in ops]
    assert "".join(matching(ops, query, shown)["name"]) == names


@pytest.mark.parametrize(
    ("query", "complaint"), [("cylces>5", "No column is called cylces"), ("cycles>many", "compares numbers")]
)
def test_a_comparison_that_cannot_be_made_says_why(table, query, complaint):
    table.filter(query)
    assert table.rows.empty and complaint in table.toolbar.html


def test_selecting_a_row_turns_to_its_page_and_drops_a_filter_that_hides_it(table):
    table.filter("op_1")
    table.select("op_54321")
    assert table.page.iloc[table.grid.selection[0]]["name"] == "op_54321"


def test_users_text_stays_text(table):
    attack = '<img src=x onerror="alert(1)">'
    table.show(pd.DataFrame({"name": [attack]}), COLUMNS)
    for html in (table.grid.value["name"][0], h("p", [attack], title=attack), prose(f"`{attack}` {attack}")):
        assert "<img" not in html
        assert 'onerror="' not in html
