"""Each knob that is marked as acting on the golden device, with what it does to some model."""

# The tables read best with one case a line.
# ruff: noqa: E501

import re

import pytest
from support.golden_runs import Compiler, saved
from support.placing import CHIPS, Tiles, one_dense, one_op, ops, pinned, placed

from tilescope.errors import InputError
from tilescope.golden.balancer import DoesNotFit
from tilescope.golden.importer.examples import Sketch
from tilescope.knobs import pybuda

POLICY = "PYBUDA_BALANCER_POLICY_TYPE"
RIBBON = {POLICY: "Ribbon"}
LEGACY = RIBBON | {"PYBUDA_RIBBON_LEGACY": 1}
RANDOM = {POLICY: "Random"}
STREAMED = {POLICY: "MaximizeTMinimizeGrid"}
NO_GROWTH = {"PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS": 1}


def aiming_at(cycles):
    return RIBBON | {"PYBUDA_RIBBON_TARGET_CYCLES": cycles}


def each(measure):
    return lambda result: [measure(op) for op in result.netlist.ops()]


def total(measure):
    return lambda result: sum(each(measure)(result))


def most(measure):
    return lambda result: max(each(measure)(result))


def queues(result, role):
    return [queue for queue in result.netlist.queues.values() if queue.role == role]


def channels(result):
    return [c for queue in result.netlist.queues.values() if queue.loc == "dram" for c, _ in queue.addresses]


def dram_top(result):
    return max(
        address for q in result.netlist.queues.values() if q.loc == "dram" for _, address in q.addresses
    )


def l1_bytes(result):
    return sum(sum(estimate.l1_buffers.values()) for estimate in result.estimates.values())


def speed(result):
    return result.inputs_per_s


cores = total(lambda op: len(op.cores))
grids = each(lambda op: op.grid)
tallest = most(lambda op: op.grid[0])
nops = total(lambda op: op.name.startswith("buffer_"))
input_buffers = total(lambda op: sum(operand.min_buffer_tiles for operand in op.inputs))
output_buffers = total(lambda op: op.buf_size_mb)
u_kts = total(lambda op: op.u_kt)


def big_fork(heads=32):
    """The short path must hold `heads` x 32 tiles, which is more than the L1 of a core or two."""
    net = Tiles()
    fork = net.op("fork", "nop", net.input(heads, 8, 4))
    merged = net.op("merge", "nop", (net.op("long", "nop", fork), ("hstack", heads)))
    net.op("join", "add", net.op("split", "nop", (merged, ("hslice", heads))), fork)
    return net


def uneven_weights():
    """One weight for each of the six channels, the first the largest, and then a seventh."""
    net = Tiles()
    x = net.input(1, 1, 8)
    for layer in range(7):
        x = net.dense(f"dense_{layer}", x, 1)
    return net


def merged_heads():
    """On one core, `heads` cannot hold all that `merged` stacks. The edge is cut, or ends the epoch."""
    net = Tiles()
    net.op("merged", "nop", (net.op("heads", "nop", net.input(32, 4, 4)), ("hstack", 32)))
    return net


SMALL_CHIP = "arch_name: WORMHOLE_B0\nworker_l1_size: 1499136\nfunctional_workers: [1-1, 2-1, 1-2, 2-2]\n"
SMALL_ENDS = {"TILESCOPE_OP_OVERRIDES": {"fork": {"grid": "2x2"}, "join": {"grid": "1x1"}}}

# Model, other knobs, the knob, its value, a measure, and the measure without the knob and with it.
EXACT = [
    ("mlp", CHIPS["grayskull"], "GOLDEN_WORMHOLE_B0", 1, lambda r: r.target.device.cols, 12, 8),
    ("mlp", CHIPS["grayskull"], "PYBUDA_GOLDEN_BLACKHOLE", 1, lambda r: r.netlist.arch, "grayskull", "blackhole"),
    (one_op("exp", 1, 10, 1), {POLICY: "CNN"}, "PYBUDA_FORCE_EMULATE_HARVESTED", 0, tallest, 10, 5),
    ("mlp", CHIPS["grayskull"], "PYBUDA_FORCE_EMULATE_HARVESTED", 1, lambda r: r.target.device.rows, 10, 8),
    ("mlp", {POLICY: "CNN"}, "TILESCOPE_HARVESTED_ROWS", 7, tallest, 4, 2),
    (one_dense(4, 12, 12), pinned("1x1"), "TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE", 131072, u_kts, 6, 4),
    (one_dense(4, 12, 12), pinned("1x1"), "PYBUDA_EXTRA_L1_MARGIN", 270000, u_kts, 6, 12),
    ("mlp", {}, "TILESCOPE_MICROBATCH", 2, lambda r: r.netlist.graphs[0].input_count, 64, 2),
    ("mlp", {}, "PYBUDA_SINGLE_OP_EPOCHS", 1, lambda r: r.epochs, 1, 5),
    ("mlp", {}, POLICY, "SingleOpPerEpoch", lambda r: r.epochs, 1, 5),
    (one_op("exp", 1, 12, 8), {}, POLICY, "CNN", grids, [(2, 2)], [(6, 1)]),
    (one_op("exp", 1, 12, 8), {}, POLICY, "MinimizeGrid", grids, [(2, 2)], [(1, 1)]),
    (one_op("exp", 1, 12, 8), {}, POLICY, "MaximizeTMinimizeGrid", each(lambda op: op.block.t), [1], [12]),
    (one_op("exp", 1, 12, 8), {POLICY: "MinimizeGrid"}, "PYBUDA_MAXIMIZE_GRID", 1, cores, 1, 48),
    (one_op("exp", 1, 12, 8), {}, "PYBUDA_NLP_MANUAL_TARGET", 90_000, cores, 4, 2),
    (one_op("exp", 1, 12, 8), {}, "PYBUDA_NLP_MANUAL_TARGET_PER_SUBGRAPH", "1,5,0,90000", cores, 4, 2),
    (one_op("exp", 1, 12, 8), {}, "PYBUDA_LIMIT_GRID_SHAPE_PER_SUBGRAPH", "0,1,8", grids, [(2, 2)], [(1, 4)]),
    (one_op("exp", 1, 12, 8), RIBBON, "PYBUDA_RIBBON2_RIBBON_FOR_EPOCH0", 3, lambda r: tallest(r) == 3, False, True),
    (one_op("exp", 1, 12, 8), RIBBON, "PYBUDA_RIBBON_LEGACY", 1, lambda r: tallest(r) == 1, False, True),
    (one_op("exp", 1, 12, 8), LEGACY, "PYBUDA_RIBBON_TARGET_CYCLES", 95_000, grids, [(1, 4)], [(1, 2)]),
    (one_op("exp", 1, 12, 8), LEGACY, "PYBUDA_RIBBON_MAXIMIZE", 1, tallest, 1, 6),
    (one_op("exp", 1, 12, 8), LEGACY | {"PYBUDA_RIBBON_MAXIMIZE": 1}, "PYBUDA_RIBBON_MAX_HEIGHT", 5, tallest, 6, 4),
    (one_op("exp", 1, 12, 8), LEGACY | {"PYBUDA_RIBBON_MAXIMIZE": 1}, "PYBUDA_RIBBON_MIN_TILE_HEIGHT", 4, tallest, 6, 3),
    (one_op("exp", 1, 12, 8), LEGACY | {"PYBUDA_DISABLE_STREAM_OUTPUT": 1}, "PYBUDA_RIBBON_MAX_TILE_HEIGHT", 3, tallest, 1, 4),
    (one_op("exp", 1, 8, 8), pinned("1x1"), "PYBUDA_LEGACY_UBLOCK_SHAPE", 1, most(lambda op: op.block[3:]), (1, 8), (2, 4)),
    (one_dense(12, 2, 2), STREAMED, "PYBUDA_SUPRESS_T_FACTOR_MM", 4, most(lambda op: op.block.t), 12, 4),
    (one_op("exp", 1, 12, 8), STREAMED, "PYBUDA_DISABLE_STREAM_OUTPUT", 1, most(lambda op: op.block.t), 12, 1),
    (one_op("exp", 1, 1, 251), {}, "PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK", 1, output_buffers, 2, 1),
    (one_op("exp", 1, 4, 1), {POLICY: "CNN"}, "PYBUDA_ENABLE_AUTO_TRANSPOSE", 0, each(lambda op: op.footprint), [(4, 1)], [(1, 4)]),
    (one_dense(7, 2, 2), {}, "PYBUDA_PAD_MM", "{7: 8}", most(lambda op: op.shape.rows), 7, 8),
    (one_op("exp", 1, 1, 13), {}, "PYBUDA_PAD_OUTPUT_BUFFER", 1, most(lambda op: op.shape.cols), 13, 14),
    (one_op("exp", 1, 1, 13), {"PYBUDA_PAD_OUTPUT_BUFFER": 1}, "PYBUDA_PAD_OUTPUT_BUFFER_THRESHOLD_TILES", 14, most(lambda op: op.shape.cols), 14, 13),
    (one_dense(4, 12, 12), {}, "PYBUDA_DEFAULT_DRAM_PARAMETERS", 1, lambda r: r.netlist.graphs[0].preloaded, {"op.weight"}, set()),
    (one_dense(4, 12, 12), {}, "PYBUDA_DISABLE_L1_ACCUMULATE", 1, lambda r: r.graph.ops[0].attrs["l1_acc"], True, False),
    (one_dense(1, 4, 16), pinned("1x1"), "PYBUDA_MIN_MATMUL_BUFFER_ALLOW_IN1", 1, lambda r: r.estimates["op"].l1_buffers["in1"] // 2080, 128, 64),
    (one_dense(16, 4, 1), pinned("1x1"), "PYBUDA_DISABLE_MIN_MATMUL_BUFFER", 1, lambda r: r.estimates["op"].l1_buffers["in0"] // 2080, 64, 128),
    ("mlp", {}, "PYBUDA_DISABLE_KERNEL_BROADCAST", 1, total(lambda op: any(i.kernel_broadcast_tiles for i in op.inputs)), 3, 0),
    ("mlp", {}, "PYBUDA_ENABLE_INPUT_QUEUES_ON_HOST", 0, lambda r: r.netlist.queues["x"].loc, "host", "dram"),
    ("mlp", {}, "PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST", 0, lambda r: queues(r, "output")[0].loc, "host", "dram"),
    ("mlp", {}, "PYBUDA_OVERRIDE_INPUT_QUEUE_ENTRIES", 300, lambda r: r.netlist.queues["x"].entries, 128, 300),
    ("mlp", {POLICY: "CNN"}, "PYBUDA_REBLOCK_INPUT_ACT", 1, lambda r: r.netlist.queues["x"].grid, (1, 1), (4, 1)),
    ("mlp", {}, "PYBUDA_ENABLE_HOST_INPUT_NOP_BUFFERING", 1, lambda r: next(r.netlist.ops()).type, "matmul", "nop"),
    ("mlp", {}, "PYBUDA_DISABLE_DRAM0", 1, lambda r: min(channels(r)), 0, 1),
    (one_dense(4, 12, 12), pinned("2x2"), "PYBUDA_DRAM_CLOSEST", 1, channels, [0, 1, 2, 3], [0, 0, 0, 0]),
    (uneven_weights(), {}, "PYBUDA_DRAM_PICK_CAPACITY", 1, lambda r: channels(r)[-1], 0, 1),
    ("mlp", {}, "PYBUDA_PERF_SIMULATOR", 1, lambda r: r.log[-1].startswith("Expected perf"), False, True),
    ("mlp", {"PYBUDA_PERF_SIMULATOR": 1}, "PYBUDA_PERF_SIMULATOR_MICROBATCH", 4, lambda r: r.simulation.epochs[0].inputs, 64, 4),
    ("fork-join", {}, "PYBUDA_DISABLE_FORK_JOIN_BUF", 1, lambda r: r.hung, False, True),
    ("fork-join", {}, "PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS", 1, lambda r: (nops(r), r.hung), (0, False), (1, False)),
    ("fork-join", NO_GROWTH, "PYBUDA_FORK_JOIN_BUF_QUEUES", 1, lambda r: (nops(r), len(queues(r, "buffering")), r.hung), (1, 0, False), (0, 1, False)),
    ("fork-join", {}, "PYBUDA_FORK_JOIN_EXPAND_OUTPUT_BUFFERS", 1, lambda r: (input_buffers(r), ops(r)["gelu_0"].buf_size_mb, r.hung), (128, 2, False), (0, 6, False)),
    ("fork-join", {}, "PYBUDA_MAX_FORK_JOIN_BUF", 0, lambda r: (input_buffers(r), r.hung), (128, False), (48, False)),
    ("fork-join", {}, "PYBUDA_FORK_JOIN_DEBUG_INFO", 1, lambda r: "lacks 32 tiles" in r.log[-1], False, True),
    ("fork-join", NO_GROWTH, "PYBUDA_DISABLE_FORK_JOIN_NOPS", 1, lambda r: r.hung, False, True),
    (merged_heads(), pinned("1x1", "heads"), "PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE", "None", lambda r: (r.epochs, len(queues(r, "buffering"))), (1, 1), (2, 0)),
    (big_fork(), SMALL_ENDS, "PYBUDA_FORK_JOIN_EXPAND_FORK_OUTPUT_BUF", 0, lambda r: (nops(r) > 0, r.hung), (False, False), (True, False)),
    (big_fork(48), SMALL_ENDS | NO_GROWTH, "PYBUDA_MAX_FORK_NOPS", 1, nops, 2, 1),
]  # fmt: skip

# The same, with the direction in which the measure moves.
MOVES = [
    ("encoder", RIBBON, "PYBUDA_RIBBON_TARGET_CYCLES", 5000, cores, +1),
    ("encoder", RIBBON, "PYBUDA_RIBBON2_TARGET_CYCLES_FOR_EPOCH0", 5000, lambda r: len(r.netlist.graphs[0].ops), -1),
    ("encoder", RIBBON, "PYBUDA_RIBBON2_CONSERVATIVE_OPTIMIZATION_ITERATIONS", 0, speed, -1),
    ("encoder", {}, "PYBUDA_BALANCER_PREPASS_DISABLED", 1, u_kts, -1),
    ("encoder", RANDOM, "PYBUDA_DISABLE_ENUMERATE_U_KT", 1, u_kts, +1),
    ("encoder", {"PYBUDA_BALANCER_PREPASS_DISABLED": 1}, "PYBUDA_SKIP_SMALL_UKT", 1, u_kts, +1),
    ("encoder", {}, "PYBUDA_ENABLE_OUTPUT_BUFFER_UPSIZING", 1, output_buffers, +1),
    ("encoder", {}, "PYBUDA_ENABLE_INPUT_BUFFER_SCALING_FOR_NOC_READERS", 1, l1_bytes, +1),
    ("encoder", {"PYBUDA_SINGLE_OP_EPOCHS": 1}, "PYBUDA_DISABLE_DYNAMIC_DRAM", 1, dram_top, +1),
    (one_dense(1, 12, 12), {}, "PYBUDA_DEFAULT_DRAM_PARAMETERS", 1, speed, -1),
    (one_dense(1, 12, 12), {}, "TILESCOPE_MICROBATCH", 1, speed, -1),
    ("encoder", RANDOM, "PYBUDA_BALANCER_RANDOM_POLICY_SEED", 1, grids, None),
    ("encoder", aiming_at(10_000), "PYBUDA_RIBBON2_CALCULATE_TARGET_CYCLES", 1, speed, +1),
    ("encoder", aiming_at(1000), "PYBUDA_TEMP_RIBBON2_LEGACY_UTIL_EVAL", 1, grids, None),
    ("encoder", aiming_at(10_000), "PYBUDA_TEMP_BALANCER_DISABLE_TARGET_PROXIMITY", 1, grids, None),
]  # fmt: skip

PADDING = [
    (one_dense(1, 1, 251), {}, "PYBUDA_DISABLE_PADDING_PASS", 1),
    (one_dense(1, 1, 251), {}, "PYBUDA_PADDING_PASS_DISABLE_BUDA_OP", 1),
    (one_dense(1, 1, 251), {}, "PYBUDA_PADDING_PASS_MATMUL", 0),
    (one_op("exp", 1, 1, 251), {}, "PYBUDA_PADDING_PASS_ELEMENT_WISE", 0),
]

NO_VERIFY = {"PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT": 1}
BISECT = NO_VERIFY | {"PYBUDA_BISECT_FUSING": 1}
OVERFLOWS = {"PYBUDA_FORCE_VERIFY_ALL": 1, "PYBUDA_DISABLE_STABLE_SOFTMAX": 1}

# Whole compiles of `block`: what must differ (the netlist, the accuracy or the log), other knobs, the knob, its value.
WHOLE = [
    ("netlist", NO_VERIFY, "PYBUDA_DISABLE_STABLE_SOFTMAX", 1),
    ("netlist", NO_VERIFY, "PYBUDA_DECOMPOSE_GELU", 1),
    ("netlist", NO_VERIFY, "PYBUDA_DECOMPOSE_SIGMOID", 1),
    ("netlist", NO_VERIFY, "PYBUDA_CONCAT_ON_HOST", 1),
    ("netlist", NO_VERIFY, "PYBUDA_MAX_CONCAT_INPUTS", 2),
    ("netlist", NO_VERIFY, "PYBUDA_NO_FUSE_MATMUL_BIAS", 1),
    ("netlist", NO_VERIFY, "PYBUDA_FUSE_MATMUL_GELU", 1),
    ("netlist", NO_VERIFY, "PYBUDA_DISABLE_OP_FUSING", 1),
    ("netlist", NO_VERIFY, "PYBUDA_DISABLE_FUSE_TAGS", "softmax"),
    ("netlist", NO_VERIFY, "PYBUDA_BISECT_FUSING", 1),
    ("netlist", BISECT, "PYBUDA_FUSE_OP_FIRST_IND", 7),
    ("netlist", BISECT, "PYBUDA_FUSE_OP_LAST_IND", 99),
    ("netlist", NO_VERIFY, "PYBUDA_FUSE_REDUCE", 1),
    ("netlist", NO_VERIFY | {"PYBUDA_FUSE_REDUCE": 1}, "PYBUDA_NO_FUSE_MATMUL", 1),
    ("netlist", NO_VERIFY, "PYBUDA_FUSE_DISABLE_BROADCAST", 1),
    ("netlist", NO_VERIFY, "PYBUDA_FUSE_STOP_ON_RECIPROCAL", 1),
    ("netlist", NO_VERIFY | {"TILESCOPE_OP_OVERRIDES": {"sigmoid_*": {"out_format": "Float32"}}}, "PYBUDA_FUSE_DF_OVERRIDE", 0),
    ("netlist", NO_VERIFY, "PYBUDA_GRAPH_NAME_SUFFIX", "mine"),
    ("netlist", NO_VERIFY, "PYBUDA_SCHEDULER_POLICY", "Topological"),
    ("netlist", NO_VERIFY, "PYBUDA_COMPILE_DEPTH", "balancer_pass"),
    ("netlist", NO_VERIFY | {"PYBUDA_COMPILE_DEPTH": "balancer_pass"}, "PYBUDA_FORCE_FULL_COMPILE_DEPTH", 1),
    ("netlist", NO_VERIFY, "PYBUDA_OVERRIDE_DEVICE_YAML", "small.yaml"),
    ("netlist", OVERFLOWS, "PYBUDA_CONTINUE_ON_MISMATCH", 1),
    ("accuracy", {}, "PYBUDA_DEFAULT_DF", "Bfp8_b"),
    ("accuracy", {}, "PYBUDA_AMP_LEVEL", 1),
    ("accuracy", {}, "PYBUDA_AMP_LIGHT", 1),
    ("accuracy", {}, "PYBUDA_EXP_APPROX", 1),
    ("accuracy", {}, "PYBUDA_ENABLE_STOCHASTIC_ROUNDING", 1),
    ("accuracy", {}, "PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT", 1),
    ("accuracy", {}, "TT_BACKEND_GOLDEN_QUANTIZE", None),
    ("accuracy", {}, "TILESCOPE_FIDELITY", "LoFi"),
    ("accuracy", {}, "TILESCOPE_FP32_DEST", 1),
    ("accuracy", {}, "TILESCOPE_NUMERICS", "preview"),
    ("accuracy", {}, "TILESCOPE_INPUT_SEED", 1),
    ("accuracy", {}, "TILESCOPE_OP_ALONE", 0),
    ("accuracy", {}, "TILESCOPE_OP_OVERRIDES", {"matmul_*": {"fidelity": "LoFi"}}),
    ("log", NO_VERIFY, "PYBUDA_FORCE_VERIFY_ALL", 1),
    ("log", NO_VERIFY, "PYBUDA_VERIFY_POST_AUTOGRAD_PASSES", 1),
    ("log", NO_VERIFY, "PYBUDA_VERIFY_POST_PLACER", 1),
    ("log", NO_VERIFY, "PYBUDA_SHOW_FLOPS_ESTIMATE", 1),
    ("log", {}, "SHOW_MATCHING", 1),
    ("log", {"PYBUDA_DISABLE_STABLE_SOFTMAX": 1}, "SHOW_ALL_FAILS", 1),
]  # fmt: skip


def names(cases):
    return [case[2] for case in cases]


@pytest.mark.parametrize(
    ("model", "base", "knob", "value", "measure", "before", "after"), EXACT, ids=names(EXACT)
)
def test_exact_effect(model, base, knob, value, measure, before, after):
    assert before != after
    assert (measure(placed(model, **base)), measure(placed(model, **base | {knob: value}))) == (before, after)


@pytest.mark.parametrize(("model", "base", "knob", "value", "measure", "sign"), MOVES, ids=names(MOVES))
def test_direction_of_effect(model, base, knob, value, measure, sign):
    before, after = measure(placed(model, **base)), measure(placed(model, **base | {knob: value}))

    assert before != after
    assert sign is None or (after - before) * sign > 0


@pytest.mark.parametrize(("net", "base", "knob", "value"), PADDING, ids=names(PADDING))
def test_without_padding_a_prime_width_fits_no_grid(net, base, knob, value):
    assert placed(net, **base).op_facts["op"]["padded_tiles"] == [1, 252]
    with pytest.raises(DoesNotFit, match=f"unset {knob}"):
        placed(net, **base | {knob: value})


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    """Its softmax overflows unless the row maximum is taken off."""
    folder, net = tmp_path_factory.mktemp("block"), Sketch()
    (folder / "small.yaml").write_text(SMALL_CHIP)
    x = net.input("x", (64, 64))
    gate = net.op("Sigmoid", "sigmoid", net.op("Gelu", "gelu", net.dense("dense", x, 64, 64)))
    scores = net.op("Softmax", "softmax", net.op("Mul", "scale", gate, 100.0))
    joined = net.op("Concat", "joined", scores, net.op("Sin", "sin", x), net.op("Abs", "abs", x), axis=1)
    return Compiler(folder), saved(net.model(joined), folder)


@pytest.mark.parametrize(("aspect", "base", "knob", "value"), WHOLE, ids=names(WHOLE))
def test_effect_on_a_whole_compile(block, capsys, monkeypatch, aspect, base, knob, value):
    compile_, model = block
    monkeypatch.chdir(compile_.root)

    def outcome(knobs):
        run, log = compile_(model, knobs), capsys.readouterr().out
        assert run["error"] is None
        assert knob not in run["ignored_knobs"] + run["idle_knobs"]
        if aspect == "log":  # Progress is reported by the clock.
            return re.sub(r"Verified .*\n", "", log)
        return [path.read_text() for path in run["files"].glob(f"*{aspect}.*")]

    assert outcome(base) == outcome(base) != outcome(base | {knob: value})


def test_the_tables_hold_every_marked_knob_and_no_other():
    catalogue = pybuda.catalogue()
    marked = {name for name, knob in catalogue.items() if knob.golden}
    tested = {re.sub("EPOCH0$", "EPOCH<n>", name) for name in names(EXACT + MOVES + PADDING + WHOLE)}

    assert tested == marked
    assert sum(catalogue[name].toolchain == "pybuda" for name in marked) >= 45


def test_each_scheduler_gives_its_own_order():
    net = Tiles()
    side, first = net.op("side", "exp", net.input(1, 1, 1)), net.op("first", "exp", "x")
    second, late = net.op("second", "exp", first), net.op("late", "exp", "x")
    net.op("end", "add", net.op("join", "add", side, second), late)

    def order(name):
        return list(ops(placed(net, PYBUDA_SCHEDULER_POLICY=name)))[:4]

    assert order("ModuleInputsBFS") == ["side", "first", "late", "second"]
    assert order("Topological") == ["side", "first", "second", "late"]
    assert order("LongestPath") == ["first", "second", "side", "join"]


def test_unknown_names_fall_back_as_in_pybuda_and_say_so():
    result = placed("mlp", PYBUDA_BALANCER_POLICY_TYPE="ribbon", PYBUDA_SCHEDULER_POLICY="dfs")

    assert grids(result) == [(1, 1)] * 5
    assert ["so MinimizeGrid ran" in result.notes[0], "so ModuleInputsBFS ran" in result.notes[1]] == [
        True,
        True,
    ]


def test_overrides_pin_grids_and_break_epochs():
    overrides = {"matmul_*": {"grid": "4x2"}, "gelu_*": {"epoch_break": True}}

    before, after = placed("mlp"), placed("mlp", TILESCOPE_OP_OVERRIDES=overrides)

    assert {op.grid for op in after.netlist.ops() if op.type == "matmul"} == {(4, 2)}
    assert [graph.ops[0].type for graph in after.netlist.graphs] == ["matmul", "gelu"]
    assert [f["legal_grids"] for f in after.op_facts.values()] == [
        f["legal_grids"] for f in before.op_facts.values()
    ]


def test_a_device_yaml_sets_the_grid_and_must_match_the_chip(tmp_path):
    chip = tmp_path / "small.yaml"
    chip.write_text(SMALL_CHIP)

    result = placed("mlp", PYBUDA_OVERRIDE_DEVICE_YAML=str(chip))

    assert {core for op in result.netlist.ops() for core in op.cores} <= {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert result.epochs > placed("mlp").epochs
    with pytest.raises(InputError, match="set GOLDEN_WORMHOLE_B0=1"):
        placed("mlp", **CHIPS["grayskull"], PYBUDA_OVERRIDE_DEVICE_YAML=str(chip))


def test_tenstorrents_descriptor_of_a_harvested_board(corpus):
    chip = corpus / "pybuda" / "data" / "soc" / "wormhole_b0_9x8_harvested.yaml"

    result = placed(one_op("exp", 1, 90, 1), PYBUDA_OVERRIDE_DEVICE_YAML=str(chip), **{POLICY: "CNN"})

    assert tallest(result) == 9


def test_a_hang_names_the_fork_and_the_join():
    result = placed("fork-join", PYBUDA_DISABLE_FORK_JOIN_BUF=1)
    fork, *_, join = ops(result)

    assert (result.simulation.deadlock.cycle[0].op, result.simulation.deadlock.cycle[0].peer) == (fork, join)
    assert fork in result.findings[0]
    assert not placed("fork-join", PYBUDA_DISABLE_FORK_JOIN_NOPS=1).hung
