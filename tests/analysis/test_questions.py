"""Each question about a report, on a small one whose answers can be seen by eye."""

import pandas as pd
import pytest
from support.netlists import fork_join

import tilescope as ts
from tilescope.analysis.extremes import extremes, first_divergence, worst_core, worst_first
from tilescope.analysis.neighbours import neighbours
from tilescope.analysis.overrides import for_all_like, legal_overrides, pending
from tilescope.analysis.shares import shares_by_advice, shares_by_type, time_column
from tilescope.knobs import OpOverrides
from tilescope.model.join import join
from tilescope.model.report import CORE_COLUMNS, Report
from tilescope.netlist import netlist_text


@pytest.fixture
def report():
    ops = {
        "name": ["matmul_1", "add_2", "matmul_3"],
        "type": ["matmul", "add", "matmul"],
        "inputs": [("x", "w"), ("matmul_1", "matmul_1"), ("add_2", "matmul_1")],
        "duration_us": [30.0, 40.0, 30.0],
        "pcc": [0.999, 0.95, 0.9],
        "rel_rms": [0.01, 0.3, 0.3],
        "advice": ["Shard • Widen", None, "Shard • Widen"],
        "advice_items": [("Shard", "Widen"), None, ("Shard", "Widen")],
        "grid": ["1x1", "1x2", "1x1"],
        "legal_grids": [("1x1", "2x1"), None, ("1x1",)],
    }
    cores = [(0, 0, 0, 0, "matmul_1", None), (0, 0, 1, 0, "add_2", 0.1), (0, 0, 2, 0, "add_2", 0.4)]
    cores += [(0, 1, 0, 0, "matmul_3", None)]
    return join([Report(pd.DataFrame(ops), pd.DataFrame(cores, columns=[*CORE_COLUMNS, "rel_rms"]))])


def rows(table):
    return list(table.itertuples(index=False, name=None))


def test_neighbours(report):
    assert rows(neighbours(report, "add_2")) == [("matmul_1", "producer"), ("matmul_3", "consumer")]
    assert list(neighbours(report, "matmul_1")["name"]) == ["x", "w", "add_2", "matmul_3"]
    assert neighbours(report, "absent").empty and neighbours(Report(), "a").empty


def test_a_netlists_edges_are_its_ops_operands(tmp_path):
    netlist = fork_join()
    (tmp_path / "netlist.yaml").write_text(netlist_text(netlist))
    edges = ts.open(tmp_path / "netlist.yaml").edges
    assert rows(edges[["producer", "consumer", "operand", "data_format"]]) == [
        (each.source, op.name, at, each.df) for op in netlist.ops() for at, each in enumerate(op.inputs)
    ]


def test_extremes_name_every_op_at_the_largest_value(report):
    assert rows(extremes(report)) == [
        ("Largest error", "rel_rms", 0.3, ("add_2", "matmul_3")),
        ("Longest", "duration_us", 40.0, ("add_2",)),
    ]


def test_the_worst_core_goes_by_its_own_value_and_else_by_its_ops(report):
    assert tuple(worst_core(report, "rel_rms")[["op", "x"]]) == ("add_2", 2)
    assert worst_core(report, "pcc")["op"] == "matmul_3"
    assert worst_core(report, "l1_bytes") is None


def test_worst_first_knows_which_way_is_better(report):
    assert list(worst_first(report.ops, "pcc")["pcc"]) == [0.9, 0.95, 0.999]
    assert list(worst_first(report.ops, "duration_us")["duration_us"]) == [40, 30, 30]


@pytest.mark.parametrize(("min_pcc", "op"), [(0.99, "add_2"), (0.92, "matmul_3"), (0.9, None)])
def test_first_divergence(report, min_pcc, op):
    assert first_divergence(report, min_pcc) == op


def test_shares(report):
    time = time_column(report)
    assert rows(shares_by_type(report.ops, time)) == [("matmul", 60, 2, 0.6), ("add", 40, 1, 0.4)]
    advice = shares_by_advice(report.ops, time)
    assert rows(advice[["items", "ops", "share"]]) == [(("Shard", "Widen"), 2, 0.6)]


def test_legal_overrides(report):
    assert rows(legal_overrides(report.ops)) == [
        ("matmul_1", "grid", "1x1"),
        ("matmul_1", "grid", "2x1"),
        ("matmul_1", "epoch_break", "before it"),
        ("matmul_3", "grid", "1x1"),
        ("matmul_3", "epoch_break", "before it"),
    ]


def test_an_override_for_all_like_ops_reaches_those_that_can_take_it(report):
    made = for_all_like(report.ops, OpOverrides(), report.ops.to_dict("records")[0], "grid", "2x1")
    assert made.entries == {"matmul_1": {"grid": "2x1"}}
    assert pending(report.ops, made)["grid"] == {0: "1x1 → 2x1"}
