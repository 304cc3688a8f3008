"""The CSV and JSON samples here are made up: they follow PyBuda's writers, with invented numbers."""

import gzip
import json
from dataclasses import replace

import pytest
import yaml
from support.netlists import TWO_EPOCHS

from tilescope.chips.devices import DEVICES
from tilescope.errors import InputError
from tilescope.netlist import Netlist, descriptor_text, epoch_cycles, estimate, parse_netlist
from tilescope.readers.opening import read_paths
from tilescope.readers.pybuda import writers
from tilescope.readers.pybuda.reader import READER, kind_of

OP_PERF = """\
name, type, epoch, grid, tiles, cycles, limiter_cycles
dense, matmul, 0,2x1, 16, 4096, 50000
act, fused_op, 0,1x1, 16, 30000, 30000
tail, nop, 1,1x1, 16, 1500, 12500
"""
SCORES = "epoch, score\n0, 20000\n1, 8e+04\ntotal, 16000\n"
SILICON = """\
global_epoch_ids,graph_name,warnings,op_name,first_to_last_input,grid_size,kernel_total_runtime,\
kernel_math_utilization,slowest_operand,bw_bound_total_runtime,output_pipe_bw_0,required_output_pipe_bw_0,\
input_pipe_bw_0,required_input_bw_0,input_pipe_bw_1,required_input_bw_1
0,fwd_0,,dense,0->3,"[2,1]",16000,51.5,input-1,32000,16,4,10,11,5,10
0,fwd_0,N/A,act,1->3,"[1,1]",3000,N/A,N/A,N/A,,,,,,
1,fwd_1,,tail,0->3,"[1,1]",4000,N/A,output,8000,N/A,N/A,,,,
"""
HARVESTED = descriptor_text(replace(DEVICES["wormhole_b0"], rows=8))


@pytest.fixture
def opened(tmp_path):
    """Open some texts as a folder. The files' names say nothing, so only content can tell them apart."""

    def open_(*texts):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for index, text in enumerate(texts):
            (folder / f"file{index}").write_bytes(text.encode())
        return read_paths([folder], [READER])

    return open_


def test_a_gzipped_netlist_opens_unless_it_is_cut(tmp_path):
    path, zipped = tmp_path / "netlist.yaml.gz", gzip.compress(TWO_EPOCHS.encode())
    path.write_bytes(zipped)
    assert read_paths([path], [READER]).ops["name"].tolist() == ["dense", "act", "tail"]
    path.write_bytes(zipped[:-20])
    with pytest.raises(InputError, match="half-written gzip"):
        read_paths([path], [READER])


def test_all_real_netlists_open_with_the_expected_facts(corpus):
    expected = json.loads((corpus / "pybuda/data/expected.json").read_text())
    assert len(expected) == 15
    for name, facts in expected.items():
        report = read_paths([corpus / "pybuda/data/netlists" / name], [READER])
        ops, cores, netlist = report.ops, report.cores, report.part(Netlist)
        by_graph = ops.groupby("graph")
        found = {
            "ops": len(ops),
            "chips": sorted(set(cores.device)),
            "queues": len(report.tables["Queues"]),
            "programs": list(netlist.programs),
            "transposed_ops": ops.transposed.sum(),
            "gradient_ops": ops.gradient.sum(),
            "sparse_matmuls": (ops["sparse"] & (ops.cycles > 0)).sum(),
            "cores_summed_over_graphs": ops.cores.sum(),
            "rows_spanned": cores.y.max() + 1,
            "cols_spanned": cores.x.max() + 1,
            "overlapping_cores": cores.duplicated(["device", "epoch", "x", "y"]).sum(),
            "op_types": ops.type.value_counts().to_dict(),
            "out_df": ops.out_format.value_counts().to_dict(),
            "math_fidelity": ops.fidelity.value_counts().to_dict(),
        }
        assert found == {key: facts[key] for key in found}, name
        assert report.figures["epochs"].value == (facts["temporal_epochs_in_names"] or facts["graphs"])
        assert by_graph.cores.sum().to_dict() == {
            g: f["cores"] for g, f in facts["per_graph"].items() if f["ops"]
        }
        assert (ops.fused_parts.map(len) > 0).sum() == facts["op_types"].get("fused_op", 0)
        assert ops.l1_pct.between(0, 106).all()
        assert report.findings == report.warnings == [], name


def test_other_compilers_files_are_not_claimed(corpus):
    folders = ("evidence", "numerics", "other-compilers", "ttnn", "ttnn-perf", "watcher")
    paths = [path for folder in folders for path in (corpus / folder).rglob("*") if path.is_file()]
    heads = {}
    for path in paths:
        with path.open(errors="replace") as stream:
            heads[path] = kind_of(stream.read(8192), path)
    assert len(heads) > 100 and not any(heads.values())


def test_a_bare_netlist(opened):
    report = opened(TWO_EPOCHS)
    ops = report.ops.set_index("name")
    assert list(report.cores.query("op == 'dense'")[["x", "y"]].itertuples(index=False)) == [(2, 1), (3, 1)]
    assert ops.inputs.to_dict() == {"dense": ("x", "w"), "act": ("dense", "dense"), "tail": ("act",)}
    assert ops.fused_parts["act"] == ("sum (add)", "grow (exp)")
    assert ops.in_shapes["dense"] == ((1, 128, 256), (1, 256, 128))
    assert (ops.weight_format["dense"], ops.fp32_dest["dense"]) == ("Bfp8_b", True)
    assert list(ops.bottleneck) == [False, True, True]
    assert ops.l1_bytes["tail"] == (16 + 32) * 2080
    assert report.figures["inputs_per_s"].value == pytest.approx(1e9 / (29_381 + 3262), rel=1e-4)
    assert (report.basis["cycles"], report.chip.rows, report.chip.noc_ys, report.warnings) == (
        "estimated",
        10,
        (),
        [],
    )


def test_op_perf_wins_over_the_estimates_and_the_netlist_explains_it(opened):
    report = opened(TWO_EPOCHS, OP_PERF, SCORES, HARVESTED)
    assert list(report.ops.cycles) == [4096, 30000, 1500]
    assert list(report.ops.bound) == ["DRAM preload in1", "compute", "DRAM read in0"]
    assert (report.ops.flops_pct[0], report.chip.rows, report.warnings) == (50, 8, [])
    assert report.figures["inputs_per_s"].value == 16000
    assert list(report.tables["Epochs"]["balancer score"]) == [20000, 80000]
    assert report.tables["Epochs"]["utilisation %"][0] == pytest.approx(100 * (2 * 4096 + 30000) / 50000 / 64)


def test_stated_bandwidths_name_the_slow_transfer(opened):
    header = ", ".join([*writers.OP_PERF_COLUMNS, *writers.INPUT_BANDWIDTHS, writers.OUTPUT_BANDWIDTH])
    row = "tail, nop, 1,1x1, 16, 1500, 33280, 10.200000" + ", 0.000000" * 7 + ", 1.000000"
    report = opened(TWO_EPOCHS, f"{header}\n{row}\n")
    assert report.ops.bound[2] == "PCIe write"
    assert "no row for 2 of the 3 ops" in report.warnings[0]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(", ", ";").replace(",", ";").replace("4096", "4096,00"),
        lambda text: "Ops of run 7\n\n" + text.replace("name, type", "Name, TYPE") + ",,,,,,\n",
        lambda text: text.rstrip(),
    ],
)
def test_op_perf_alone_however_it_was_saved(opened, resave):
    report = opened(resave(OP_PERF))
    assert report.ops[["name", "epoch", "cores", "cycles", "bound"]].values.tolist() == [
        ["dense", 0, 2, 4096, "data movement"],
        ["act", 0, 1, 30000, "compute"],
        ["tail", 1, 1, 1500, "data movement"],
    ]
    assert not report.warnings


def test_what_the_golden_device_writes_changes_nothing_in_its_netlist(opened):
    netlist = parse_netlist(TWO_EPOCHS)
    estimates = estimate(netlist)
    report = opened(
        TWO_EPOCHS,
        writers.op_perf_text(netlist, estimates),
        writers.balancer_score_text(epoch_cycles(netlist, estimates)),
        writers.amp_settings_text(netlist),
    )
    assert report.ops.equals(opened(TWO_EPOCHS).ops)
    assert (len(report.sources), report.warnings) == (4, [])
    # The weights are not stored as the kernel reads them: 32 tiles of 1,120 bytes at 10.2 bytes a cycle.
    assert "\ndense, matmul, 0,2x1, 16, 2820, 3513, 10.200000, 10.200000, 0.0" in writers.op_perf_text(
        netlist, estimates
    )


def test_amp_settings_alone_where_zero_is_a_value(opened):
    nodes = {
        "a": {
            "op_type": "matmul",
            "output_df": 0,
            "accumulate_df": 255,
            "math_fidelity": 0,
            "tags": {"layer": "L"},
        },
        "b": {"op_type": "add", "output_df": 99, "math_fidelity": 4},
        "w": {"op_type": "queue", "output_df": 6},
        "other": {"tags": {}},
    }
    report = opened(json.dumps(nodes, indent=4))
    assert report.ops[["name", "out_format", "fidelity", "layer"]].fillna("").values.tolist() == [
        ["a", "Float32", "LoFi", "L"],
        ["b", "", "HiFi4", ""],
    ]
    assert "b has output_df 99" in report.warnings[0]


def test_placement_json_holds_the_netlist_and_the_chip(opened):
    placement = json.dumps({"netlist": yaml.safe_load(TWO_EPOCHS), "device_info": yaml.safe_load(HARVESTED)})
    for report in (opened(placement), opened(TWO_EPOCHS, placement, TWO_EPOCHS)):
        assert report.ops.equals(opened(TWO_EPOCHS).ops)
        assert (report.chip.rows, report.warnings) == (8, [])


def test_the_variables_in_force_move_usable_l1(opened):
    config = {"PYBUDA_EXTRA_L1_MARGIN": "1000", "TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE": "65536"}
    report = opened(TWO_EPOCHS, json.dumps(config))
    assert report.chip.usable_l1_bytes == 1_027_968 + 1000 - 65536
    assert dict(report.tables["Variables in force"].values) == config


def test_silicon_takes_over_the_timing_columns(opened):
    report = opened(TWO_EPOCHS, OP_PERF, SILICON)
    assert report.ops[["cycles", "duration_us", "bound", "estimated_cycles"]].fillna("").values.tolist() == [
        [4000, 8, "read in1", 4096],
        [1000, 1, "", 30000],
        [1000, 2, "write", 1500],
    ]
    figure = report.figures["inputs_per_s"]
    assert (figure.value, figure.basis, report.basis["cycles"]) == (1e5, "measured", "measured")
    assert (report.basis["estimated_cycles"], report.warnings) == ("estimated", [])
    assert list(opened(SILICON).ops.cores) == [2, 1, 1]


def test_lone_scores_and_a_lone_descriptor(opened):
    assert opened("epoch, score\ntotal, 1.5e+03\n").figures["balancer_score"].value == 1500
    assert list(opened(SCORES).tables["Epochs"]["balancer score"]) == [20000, 80000]
    assert opened(HARVESTED).chip.noc_ys == (1, 2, 3, 4, 5, 7, 8, 9)


@pytest.mark.parametrize(
    ("texts", "warning"),
    [
        ([OP_PERF[:-4]], "half-written: line 4 stops inside limiter_cycles"),
        ([OP_PERF[:-18]], "half-written: line 4"),
        ([SCORES[:-13]], "no `total` row"),
        ([SCORES[:-2]], "total does not follow"),
        ([OP_PERF, TWO_EPOCHS[:900]], "half-written"),
        ([TWO_EPOCHS, '{"a": {"output_df": 5, "op_'], "not valid JSON"),
        ([TWO_EPOCHS, OP_PERF.replace("2x1", "4x1")], "dense has grid 4x1 there and 2x1 elsewhere"),
        ([TWO_EPOCHS, OP_PERF.replace("\n", "\nother_")[:-6]], "does not belong"),
        ([TWO_EPOCHS, descriptor_text(DEVICES["grayskull"])], "does not belong with the netlist"),
        ([TWO_EPOCHS, "epoch, score\n0, 3\n1, 3\n2, 3\ntotal, 1\n"], "scores 3 epochs"),
        ([TWO_EPOCHS.replace("buf_size_mb: 2", "buf_size_mb: 64")], "L1 use is above what is usable for 3"),
        ([OP_PERF, OP_PERF.replace("4096", "4000")], "more than one compile"),
        ([TWO_EPOCHS.replace("grid_loc: [1, 2]", "grid_loc: [1, 7]")], "span 2x9 cores"),
    ],
)
def test_trouble_is_reported(opened, texts, warning):
    assert warning in opened(*texts).warnings[0]


def test_of_two_netlists_the_one_that_op_perf_describes_is_shown(opened):
    report = opened(TWO_EPOCHS.replace("dense", "older"), TWO_EPOCHS, OP_PERF)
    assert report.ops.name[0] == "dense"
    assert len(report.warnings) == 1 and "file0" in report.warnings[0]


def test_ops_on_one_core_are_a_finding(opened):
    (finding,) = opened(TWO_EPOCHS.replace("grid_loc: [1, 2]", "grid_loc: [0, 0]")).findings
    assert "dense and act share the core in row 0, column 0" in finding


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TWO_EPOCHS[: TWO_EPOCHS.index("graphs")], "half-written"),
        (TWO_EPOCHS.replace("[2, 1]", "[$TEMPLATE_rows, 1]"), "is a template"),
        (OP_PERF[:56], "no whole row"),
    ],
)
def test_a_lone_bad_file_is_an_error(opened, text, message):
    with pytest.raises(InputError, match=message):
        opened(text)
