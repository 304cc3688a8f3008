"""What a saved report says. test_share.py opens one in a browser."""

from pathlib import Path

import pytest

import tilescope as ts
from tilescope.cli import export
from tilescope.views.export.report import report_html

RELEASED = Path(__file__).parents[1] / "runs/released"


def text_of(subject):
    return report_html(ts.Workbench.showing(subject)).decode()


def test_it_has_the_error_that_each_op_makes_alone():
    assert "Error alone" in text_of(RELEASED / "bundle-format-1.zip")


def test_a_hung_run_is_not_said_to_have_a_throughput():
    bench = ts.Workbench("example:fork-join")
    bench.run(PYBUDA_DISABLE_FORK_JOIN_BUF=1)
    bench.close()
    assert "Throughput without the hang" in text_of(bench) and "The cycle of waits" in text_of(bench)


def test_a_baseline_that_was_named_counts_although_it_ran_something_else(tmp_path):
    for figure in (1, 2):
        ts.Workbench(command=["echo", f"tilescope figure: error = {figure}"], toolchain="plain").run()
    export.command(["1", "2"], tmp_path / "report.html")
    assert "against run 1 (echo" in (tmp_path / "report.html").read_text()


def test_a_format_that_is_not_written_is_refused(tmp_path):
    with pytest.raises(ts.InputError, match=r"\.zip .* \.html"):
        export.command(["example:wormhole-hang"], tmp_path / "report.pdf")


def test_it_names_the_knobs_that_a_command_inherited(monkeypatch):
    monkeypatch.setenv("PYBUDA_AMP_LEVEL", "2")
    assert "PYBUDA_AMP_LEVEL=2" in text_of(ts.Workbench(command=["true"], toolchain="pybuda").run())
