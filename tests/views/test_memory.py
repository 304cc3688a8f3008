from pathlib import Path

import pandas as pd
import pytest

from tilescope import Report, Workbench
from tilescope.reports.model import Chip
from tilescope.views.memory import Memory

DATA = Path(__file__).parents[1] / "reports/ttnn/data"


def test_placed_ops_are_stacked_in_epoch_order_against_the_chips_l1():
    bench = Workbench()
    view = Memory(bench)
    assert not view._body.visible
    ops = [
        {
            "name": "<late>",
            "epoch": 1,
            "l1_bytes": 1100,
            "l1_buffers": {"in0": 100, "in1": 200, "output": 800},
        },
        {"name": "on host", "epoch": None, "l1_bytes": None},
        {"name": "early", "epoch": 0, "l1_bytes": 50, "l1_buffers": {"in1 preloaded": 50}},
    ]
    bench.show_report(Report(ops=pd.DataFrame(ops), chip=Chip("wormhole_b0", 8, 8, usable_l1_bytes=1000)))
    bars = view.bars.data
    assert [
        (int(left), low, high)
        for left, low, high in zip(bars["left"], bars["bottom"], bars["top"], strict=True)
    ] == [
        (0, 0, 50),
        (1, 0, 300),
        (1, 300, 1100),
    ]
    assert "110%" in view.header.html and "ops over it: 1" in view.legend.html
    assert "&lt;late&gt;" in view.holders.html
    view.click(0.5)
    assert (bench.op, view.marks.data["left"]) == ("early", [0])
    assert bench.error == ""


@pytest.mark.browser
def test_mlir_opens_at_its_peak_and_a_click_selects_everywhere(served):
    screen = served(DATA / "attention.mlir")
    screen.sees("Who holds L1 at the peak")
    screen.sees("input %2 from matmul_2", ".holders")
    screen.sees("lower bound")
    screen.shot("memory")
    screen.page.mouse.click(*screen.point("memory", 3.5, 1000))
    screen.sees("%3#1 from split_3", ".holders")
    screen.sees("The cores of relu_4")
