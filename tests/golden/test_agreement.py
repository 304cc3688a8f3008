"""The golden device's compile against compiles recorded from PyBuda itself."""

import csv
from pathlib import Path

import pytest
from support.recordings import SMALL_RECORDINGS, agreement, comparisons, compiles, recorded_netlist, table
from support.searching import warm_bench

import tilescope as ts
from tilescope.chips.devices import DEVICES
from tilescope.golden.agreement import measured_agreement
from tilescope.netlist import estimate
from tilescope.views.shell.headline import Headline

CASES = sorted(path.parent.name for path in SMALL_RECORDINGS.glob("*/netlist.yaml.gz"))


def described(netlist):
    """All that the balancer chose for each op, by its place. The names differ, and so are left out."""
    return {
        (graph.epoch, graph.devices, op.loc): (
            (op.type, op.grid, op.block, op.ublock_order, op.buf_size_mb, op.m_k, op.u_kt),
            (op.out_df, op.intermed_df, op.acc_df, op.fidelity, op.attributes.get("l1_acc")),
            [(each.df, each.min_buffer_tiles, each.kernel_broadcast_tiles) for each in op.inputs],
            [(part.type, part.inputs, part.output) for part in op.fused.parts] if op.fused else [],
        )
        for graph in netlist.graphs
        for op in graph.ops
    }


@pytest.mark.parametrize("name", CASES)
def test_every_op_has_pybudas_place_blocks_formats_and_buffers(name):
    [(_, _, _, ours)] = compiles(SMALL_RECORDINGS, f"^{name}$")

    assert described(ours.netlist) == described(recorded_netlist(SMALL_RECORDINGS, name))
    assert ours.notes == []


def test_the_small_cases_take_pybudas_cycles():
    found = agreement(comparisons(SMALL_RECORDINGS))

    assert (found.cases, found.worst_pct) == (len(CASES), 0)
    assert found.knob_pairs_moved_alike == found.knob_pairs > 10
    assert found.dense_matmuls_on_same_grid == found.dense_matmuls > 100


def test_the_published_figures_are_those_of_all_the_recordings(corpus):
    """After a change to the compile, run `python benchmarks/agreement.py --write`."""
    assert agreement(comparisons(corpus / "pybuda" / "recorded")) == measured_agreement()


def test_the_manual_gives_the_published_figures():
    figures = Path(__file__).parents[2] / "docs" / "figures.md"
    assert table(measured_agreement()) in figures.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name",
    ["bert_base_2-ribbon", "bert_large_1-default", "llama_2-default", "mlp-grayskull", "vit_small_2-default"],
)
def test_pybudas_own_placements_fit_l1_and_have_its_limiter_cycles(corpus, name):
    folder = corpus / "pybuda" / "recorded"
    netlist = recorded_netlist(folder, name)
    rows = csv.DictReader((folder / name / "op_perf.csv").read_text().splitlines(), skipinitialspace=True)

    estimates = estimate(netlist)

    fullest_bytes = max(sum(each.l1_buffers.values()) for each in estimates.values())
    assert 0.9 < fullest_bytes / DEVICES[netlist.arch].usable_l1_bytes <= 1
    # PyBuda rounds each part of a fused op down on its own.
    recorded = {row["name"]: pytest.approx(int(row["limiter_cycles"]), abs=5) for row in rows}
    assert {op: each.limiter.cycles for op, each in estimates.items()} == recorded


def test_a_run_says_beside_its_throughput_how_well_its_device_agrees():
    found = measured_agreement()
    headline = Headline(ts.Workbench.showing(warm_bench("example:mlp").run())).pane
    assert f"within 2% of PyBuda in {found.within_2_pct} of {found.cases} cases" in headline.html

    released = ts.Workbench.showing(Path(__file__).parents[1] / "runs/released/bundle-format-1.zip")
    assert {run.report.figures["inputs_per_s"].checked for run in released.runs[1:]} == {""}
