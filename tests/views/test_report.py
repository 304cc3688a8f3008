"""What a saved report says. test_share.py opens one in a browser."""

from pathlib import Path

import tilescope as ts
from tilescope.views.report import report_html

RELEASED = Path(__file__).parents[1] / "runs/released"


def text_of(subject):
    return report_html(ts.Workbench.showing(subject)).decode()


def test_it_has_the_error_that_each_op_makes_alone():
    assert "Error alone" in text_of(RELEASED / "bundle-format-1.zip")


def test_a_hung_run_is_not_said_to_have_a_throughput():
    bench = ts.Workbench("example:fork-join")
    bench.run(PYBUDA_DISABLE_FORK_JOIN_BUF=1)
    bench.close()
    assert "Throughput without the hang" in text_of(bench)


def test_it_names_the_knobs_that_a_command_inherited(monkeypatch):
    monkeypatch.setenv("PYBUDA_AMP_LEVEL", "2")
    assert "PYBUDA_AMP_LEVEL=2" in text_of(ts.Workbench(command=["true"], toolchain="pybuda").run())
