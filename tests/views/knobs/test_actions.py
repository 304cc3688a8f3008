import pytest

from tilescope.views.shell.knobs import actions
from tilescope.workbench import Workbench


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\r\n", b"# only a comment\n", b"#!/bin/sh\nmake\n"])
def test_a_file_with_no_knobs_leaves_the_knobs_alone(content):
    bench = Workbench(knobs={"PYBUDA_AMP_LIGHT": 3})
    notice = actions.load(bench, "empty.env", content)
    assert bench.knobs["PYBUDA_AMP_LIGHT"] == "3"
    assert notice.text == "No knob was found in empty.env, so your knobs stay as they are."


def test_dropping_all_that_a_file_sets_leaves_the_knobs_alone():
    bench = Workbench(command=["true"], knobs={"PYBUDA_AMP_LIGHT": 3})
    assert "stay as they are" in actions.load(bench, "theirs.env", b"LD_PRELOAD=x.so", "drop").text
    assert bench.knobs["PYBUDA_AMP_LIGHT"] == "3"
