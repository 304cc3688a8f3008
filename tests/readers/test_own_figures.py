import math
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

import tilescope as ts
from tilescope.model.figures import change_text
from tilescope.model.report import Figure

PROGRAM = "import os; print('tilescope figure: error =', 0.5 if os.environ.get('B') else 1e-9)"


def test_the_forms_of_a_figure_and_lines_that_are_none(tmp_path):
    (tmp_path / "out.log").write_text(
        "noise\n" * 20_000
        + "tilescope figure: error = 9\n"
        + "test_a.py .tilescope figure: error=2.5e-3 (lower is better)\n"
        + "tilescope figure: rate = 12 GB/s (higher is better)\n"
        + "tilescope figure: used = 40%\n"
        + "tilescope figure: loss = nan\n"
        + '    print(f"tilescope figure: error = {error}")\n'
        + "tilescope figure: count = 1,234\n"
    )
    report = ts.open(tmp_path / "out.log")
    assert math.isnan(report.figures.pop("loss").value)
    assert report.figures == {
        "error": Figure("error", 0.0025, "stated", "", "lower"),
        "rate": Figure("rate", 12, "stated", "GB/s", "higher"),
        "used": Figure("used", 40, "stated", "%"),
    }
    assert "1 figure line could not be read (at 20007)" in report.warnings[0]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(allow_nan=False))
def test_any_float_survives_printing(tmp_path_factory, value):
    log = tmp_path_factory.mktemp("figure") / "out.log"
    log.write_text(f"tilescope figure: x = {value}\n")
    assert ts.open(log).figures["x"].value == value


def test_compare_and_bisect_see_the_figures_of_any_command():
    bench = ts.Workbench(command=[sys.executable, "-c", PROGRAM])
    found = ts.bisect(bench, good={}, bad={"A": 1, "B": 1}, fails_if="error>1e-6")
    assert found.knobs == {"B": "1"}
    figures = ts.compare(found.steps[0].run, found.failing).figures
    assert figures[["figure", "before", "after"]].values.tolist() == [["error", 1e-9, 0.5]]


def test_changes_that_are_huge_or_not_finite():
    assert change_text("error", 1e-8, 1e-2) == "×1,000,000"
    assert change_text("error", math.nan, 1.0) == change_text("error", 1.0, math.inf) == ""
