import re

import pandas as pd
import pytest

from tilescope.model.schema import UNITS
from tilescope.views.kit.columns import Column
from tilescope.views.kit.filtering import RowFilter
from tilescope.views.kit.markup import h, prose
from tilescope.views.kit.table import PAGE_ROWS, Table
from tilescope.views.tabs import op_perf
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
    assert (table.body.html.count("<td"), table.body.html.count("<th ") + table.body.html.count("<th>")) == (
        2 * PAGE_ROWS,
        2,
    )


def test_a_click_on_a_row_of_the_table_that_was_there_before_picks_nothing(frame):
    picked = []
    table = Table(Workbench(), "ops", on_pick=lambda row: picked.append(row["name"]))
    table.show(frame[:3], COLUMNS)
    second_row = re.findall(r'<tr data-action="pick" data-value="([^"]+)"', table.body.html)[1]
    table.body.act("pick", second_row)
    table.show(frame[3:6], COLUMNS)
    table.body.act("pick", second_row)
    assert picked == ["op_1"]


def test_sorting_is_by_value_over_all_pages(table):
    table.sort("cycles")
    table.sort("cycles")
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
    assert "".join(RowFilter(ops, shown, UNITS).matching(query)["name"]) == names


@pytest.mark.parametrize(
    ("query", "complaint"), [("cylces>5", "No column is called cylces"), ("cycles>many", "compares numbers")]
)
def test_a_comparison_that_cannot_be_made_says_why(table, query, complaint):
    table.filter(query)
    assert table.rows.empty and complaint in table.toolbar.html


def test_selecting_a_row_turns_to_its_page_and_drops_a_filter_that_hides_it(table):
    table.filter("op_1")
    table.select("op_54321")
    assert re.search(r'<tr aria-selected="true"[^>]*><td>op_54321<', table.body.html)


def test_users_text_stays_text(table):
    attack = '<img src=x onerror="alert(1)">'
    table.show(pd.DataFrame({"name": [attack]}), COLUMNS)
    for html in (table.body.html, h("p", [attack], title=attack), prose(f"`{attack}` {attack}")):
        assert "<img" not in html
        assert 'onerror="' not in html
