from pathlib import Path

import pandas as pd

from tilescope import Report, Workbench
from tilescope.model.report import Chip
from tilescope.views.tabs.memory import Memory

DATA = Path(__file__).parents[1] / "readers/ttnn/data"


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


def test_mlir_opens_at_its_peak_and_a_click_selects_an_op():
    bench = Workbench()
    bench.open(DATA / "attention.mlir")
    view = Memory(bench)
    assert "Who holds L1 at the peak" in view.holders.html and "input %2 from matmul_2" in view.holders.html
    assert "lower bound" in view.header.html
    view.click(3.5)
    assert bench.op == "relu_4" and "%3#1 from split_3" in view.holders.html


def test_a_long_name_on_the_axis_keeps_its_type_and_its_number():
    bench = Workbench()
    ops = pd.DataFrame({"name": [f"to_memory_config_{n}" for n in range(10, 18)], "l1_bytes": 1})
    bench.show_report(Report(ops=ops.assign(epoch=None)))
    axis = Memory(bench).figure.xaxis[0]
    assert axis.major_label_overrides[0.5] == "to_memor…_10"
    assert axis.major_label_orientation != "horizontal"  # Eight such names do not fit side by side.

    bench.show_report(Report(ops=ops.head(2).assign(epoch=None)))
    assert Memory(bench).figure.xaxis[0].major_label_orientation == "horizontal"
