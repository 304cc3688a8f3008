import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilescope as ts
from tilescope.readers.nvfuser import Propagation
from tilescope.readers.nvfuser.propagation import Trail
from tilescope.readers.nvfuser.steps import StepReader
from tilescope.readers.nvfuser.tensors import parse_tensor

DATA = Path(__file__).with_name("data") / "nvfuser"
SHARDINGS, BLOCKS = DATA / "CONSTRUCTED_shardings.log", DATA / "CONSTRUCTED_sibling_mostinlined.log"

HEADER = (
    "Fus#  NSegs CuEvtTm(ms) HstTm(ms) CmpTm(ms) KerTm(ms) EffBw(GB/s) %PkBw   S-Seg# S-KerTm(ms) "
    "S-EffBw(GB/s) S-%PkBw S-In(MB) S-Out(MB) S-Smem[Dyn,Stat] S-Regs S-Grid S-Block S-KerName\n"
)
LAUNCH = "100.000 5.00 1.000 1.000 [0, 16] 32 [8, 1, 1] [128, 1, 1]"
ROWS = (
    f"0 2 50.000 49.000 40.000 0.040 100.000 5.00 0 0.010 {LAUNCH} nvfuser_inner_persistent_f0_c1_r0_g0\n"
    f"- - - - - - - - 1 0.030 {LAUNCH} nvfuser_pointwise_f0_c1_r0_g1\n"
    "the program's own output\n"
    f"1 2 2.000 1.000 0.000 0.060 100.000 5.00 0 0.020 {LAUNCH} nvfuser_inner_persistent_f0_c1_r0_g0\n"
    f"- - - - - - - - 1 0.040 {LAUNCH} nvfuser_pointwise_f0_c1_r0_g1\n"
)


def opened(tmp_path, text):
    (tmp_path / "fuser.log").write_text(text)
    return ts.open(tmp_path / "fuser.log")


def steps_of(report):
    return [step for fusion in report.part(Propagation).fusions for step in fusion.steps.values()]


def samples(corpus, key):
    folder = corpus / "other-compilers" / "data" / "nvfuser"
    listed = json.loads((folder / "index.json").read_text())["samples"]
    found = [(folder / s["file"], s["expected"][key]) for s in listed if key in s.get("expected", ())]
    assert found
    return found


def block(direction, source, target, result):
    return [
        f"TransformPropagator::propagate{direction}",
        f"  from: T{source}_l[ iS{source}{{8}} ] @ 1",
        f"  to: T{target}_l[ iS{target}{{8}} ]",
        f"  replayed: T{target}_l[ iS9{target}{{8}} ] @ 1"
        if result
        else "  replay skipped. result position: 1",
    ]


def test_published_blocks_match_an_independent_parse(corpus):
    for path, events in samples(corpus, "events"):
        report = ts.open(path)
        assert report.warnings == []
        for step, event in zip(steps_of(report), events, strict=True):
            if event["kind"] == "sharding":
                assert (step.source.name, step.target.name) == (event["ref"]["name"], event["target"]["name"])
                assert (step.direction, list(step.permitted)) == (event["direction"], event["parallel_types"])
                continue
            assert (step.kind, step.direction) == (event["propagator"], event["kind"])
            assert step.outcome == event["outcome"].replace("incomplete", "no result")
            assert (step.source_position, step.result_position) == (
                event["from_pos"],
                event.get("result_pos"),
            )
            for key, tensor in (("from", step.source), ("to", step.target), ("result", step.result)):
                assert (tensor and [axis.id for axis in tensor.axes]) == event.get(f"{key}_axis_ids")


def test_published_profiles_match_an_independent_parse(corpus):
    for path, rows in samples(corpus, "rows"):
        table = ts.open(path).tables["nvFuser profile"]
        for read, expected in zip(table.values.tolist(), rows, strict=True):
            for cell, wanted in zip(read, expected, strict=True):
                assert wanted in (None, "-") or (list(cell) if isinstance(cell, tuple) else cell) == wanted


def test_published_tensors(corpus):
    folder = corpus / "other-compilers" / "data" / "nvfuser"
    listed = json.loads((folder / "index.json").read_text())["samples"]
    (expected,) = (each["expected"] for each in listed if each["file"] == "real_tensor_strings.txt")
    for line, wanted in zip(
        (folder / "real_tensor_strings.txt").read_text().splitlines(), expected, strict=True
    ):
        axes = [(a["iter"], a["parallel"], a["id"]) for a in wanted["axes"]]
        tensor = parse_tensor(line)
        assert (tensor.dtype, [(a.kind, a.parallel, a.id) for a in tensor.axes]) == (wanted["dtype"], axes)


def test_awkward_tensors():
    tensor = parse_tensor(
        "T9_sym_Array<float, 4, 1>[rdeviceIdx.y1{( ceilDiv(f(T0)[1], 2) )}rf_p, iStream2{1 ex 4}, "
        "iS3Ragged{extents=T1_g_int[iS0{2}]}] compute_with( T1, T2, 1 ) (DeviceMesh{0, 1, })"
    )
    assert [axis.extent for axis in tensor.axes] == [
        "( ceilDiv(f(T0)[1], 2) )",
        "1 ex 4",
        "extents=T1_g_int[iS0{2}]",
    ]
    assert (tensor.memory, tensor.dtype, tensor.sharding) == ("sym", "Array<float, 4, 1>", ("Stream",))
    assert parse_tensor("T0_g[ ]").axes == ()


def test_how_each_tensor_got_its_sharding():
    propagation = ts.open(SHARDINGS).part(Propagation)
    assert list(propagation.table()["effect"]) == [
        *["gave deviceIdx.x"] * 2,
        *["no change"] * 2,
        "may give deviceIdx.x, deviceIdx.y",
        *["no change"] * 2,
    ]
    (trail,) = propagation.explain("T2")
    assert (str(trail), trail.steps) == ("T2 got its deviceIdx.x from T0, through T1.", (1, 2))
    assert propagation.explain("T0")[0].steps == ()
    assert str(propagation.explain("T4")[0]) == "T4 may have got its deviceIdx.x from T3."
    assert propagation.explain("T8") == []
    with pytest.raises(ts.InputError, match="no tensor 'T99'"):
        propagation.explain("T99")


def test_a_permitted_type_that_did_not_arrive_is_not_credited(tmp_path):
    sharded, bare = "T{}_g[ideviceIdx.x{}{{2}}] (DeviceMesh{{0 1}})", "T1_g[iS1{2}]"
    line = "Propagating shardings from {} to {} in Forward for deviceIdx.x\n"
    text = line.format(sharded.format(0, 0), bare)
    text += line.format(sharded.format(2, 2), f"{bare} (DeviceMesh{{0 1}})")
    text += line.format(sharded.format(1, 5), "T3_g[iS3{2}]")
    (trail,) = opened(tmp_path, text).part(Propagation).explain("T1")
    assert (trail.tensors, trail.steps, trail.confirmed) == (("T2", "T1"), (2,), True)


def test_names_that_start_again_are_another_fusion(tmp_path):
    propagation = opened(tmp_path, SHARDINGS.read_text() * 2).part(Propagation)
    assert [list(fusion.steps) for fusion in propagation.fusions] == [[*range(1, 8)], [*range(8, 15)]]
    assert propagation.explain("T2", fusion=2)[0].steps == (8, 9)


def test_blocks_of_both_propagators():
    propagation = ts.open(BLOCKS).part(Propagation)
    assert propagation.table()[["source", "target", "direction", "effect"]].values.tolist() == [
        ["T1", "T2", "Sibling", "replayed"],
        ["T1", "T0", "C2P", "replayed"],
        ["T1", "T2", "Sibling", "skipped"],
    ]
    assert str(propagation.explain("T0")[0]) == "T0 got its loop transforms from T1."


def test_a_replay_with_no_result_is_a_finding_and_cut_lines_are_counted(tmp_path):
    lines = [*block("P2C", 1, 2, True)[:3], *block("C2P", 3, 4, True), SHARDINGS.read_text()[:120]]
    report = opened(tmp_path, "\n".join([*lines, *block("C2P", 5, 6, True)[:2]]))
    assert [step.outcome for step in steps_of(report)] == ["no result", "replayed"]
    assert "line 1: the replay from T1 to T2 has no result" in report.findings[0]
    assert "3 propagation lines could not be read (at 8, 9, 10)" in report.warnings[0]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.permutations([0] * 4 + [1] * 4), st.booleans(), st.booleans())
def test_interleaved_blocks_are_read_rightly_or_counted(order, first_replays, second_replays):
    blocks = [iter(block("P2C", 1, 2, first_replays)), iter(block("C2P", 3, 4, second_replays))]
    reader = StepReader()
    for number, which in enumerate(order, 1):
        reader.take(number, next(blocks[which]))
    reader.close()
    outcomes = {True: "replayed", False: "skipped"}
    true = {("P2C", "T1", "T2", outcomes[first_replays]), ("C2P", "T3", "T4", outcomes[second_replays])}
    assert {(s.direction, s.source.name, s.target.name, s.outcome) for s in reader.steps} <= true
    assert 4 * len(reader.steps) + len(reader.unread) == 8


@pytest.mark.parametrize("header", [HEADER, HEADER.replace("PkBw", "PeakBw"), ""])
def test_profiler_rows_become_kernels(tmp_path, header):
    report = opened(tmp_path, header + ROWS + ROWS[:130])
    assert report.ops[["type", "duration_us", "spread_us", "calls", "share_pct"]].values.tolist() == [
        ["inner_persistent", 15, 5, 2, 30],
        ["pointwise", 35, 5, 2, 70],
    ]
    assert list(report.tables["nvFuser profile"]["Fus#"]) == [0, 0, 1, 1]
    figures = {key: figure.value for key, figure in report.figures.items()}
    assert figures == {"device_time_us": 100, "host_time_ms": 50, "compile_time_ms": 40}
    assert "1 profiler row could not be read" in report.warnings[0]


def test_the_verbose_layout_has_a_device_name_with_spaces_and_blank_cells(tmp_path):
    segment = f"0.010 1.000 {LAUNCH} [0, 0, 0]"
    report = opened(
        tmp_path,
        f"0 2 5.000 4.000 3.000 0.020 9.000 1.00 1.000 1.000 0 {segment} reduction 0 7 2039.00 "
        f"NVIDIA A100 80GB PCIe nvfuser_reduction_f0_c1_r0_g0\n{'- ' * 10}1 {segment} 0 7 2039.00\n",
    )
    assert report.tables["nvFuser profile"]["S-DeviceName"][0] == "NVIDIA A100 80GB PCIe"
    assert list(report.ops["name"]) == ["nvfuser_reduction_f0_c1_r0_g0", "segment 1 with no kernel"]


def test_the_five_column_layout(tmp_path):
    report = opened(tmp_path, f"{HEADER[:43]}\n    0     1      64.000    63.000    62.000\n")
    assert report.ops[["type", "duration_us"]].values.tolist() == [["whole fusion", 64000]]


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_other_line_endings_read_alike(tmp_path, ending):
    text = SHARDINGS.read_text() + HEADER + ROWS
    clean = opened(tmp_path, text)
    saved = opened(tmp_path, text.replace("\n", ending))
    assert len(steps_of(saved)) == 7 and steps_of(saved) == steps_of(clean)
    assert saved.ops["calls"].tolist() == [2, 2] and not saved.warnings


def test_a_device_type_that_lands_on_a_reduction_axis_is_traced(tmp_path):
    weight = "T0_g_float[ideviceIdx.x5{2}, iS6{4}] (DeviceMesh{0 1})"
    summed = "T1_l_float[rdeviceIdx.x7{2}, rS8{4}] (DeviceMesh{0 1})"
    steps = [(weight, "T1_l_float[rS1{8}]"), (summed, "T2_g_float[]"), (weight, summed), (summed, weight)]
    text = "".join(f"Propagating shardings from {a} to {b} in Forward for deviceIdx.x\n" for a, b in steps)
    found = opened(tmp_path, text).part(Propagation)
    assert list(map(str, found.explain("T1"))) == ["T1 got its deviceIdx.x from T0."]
    effects = ["gave deviceIdx.x", "may give device mesh", "no change", "no change"]
    assert found.table()["effect"].tolist() == effects


def test_a_long_trail_names_only_its_last_tensors():
    trail = Trail("mesh", tuple(f"T{n}" for n in range(101)), tuple(range(1, 101)), confirmed=True)
    assert str(trail) == "T100 got its mesh from T0, through 94 others, T95, T96, T97, T98, T99."
