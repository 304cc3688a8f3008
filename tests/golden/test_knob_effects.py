"""Each knob that is marked as acting on the golden device, with what it does to some model."""

# The tables read best with one case a line.
# ruff: noqa: E501

import re
from collections import Counter

import numpy as np
import pytest
from support.golden_runs import Compiler, saved
from support.placing import (
    CHIPS,
    Tiles,
    one_dense,
    one_op,
    ops,
    pinned,
    placed,
    short_cut,
    small_chip,
    unreadable_rows,
)

from tilescope.accuracy.file import read_accuracy
from tilescope.errors import InputError
from tilescope.golden.balancer import DoesNotFit
from tilescope.golden.balancer.policies.ribbon import Ribbon
from tilescope.golden.importer.examples import Sketch
from tilescope.knobs import pybuda
from tilescope.netlist import read_netlist

POLICY = "PYBUDA_BALANCER_POLICY_TYPE"
RIBBON = {POLICY: "Ribbon"}
LEGACY = RIBBON | {"PYBUDA_RIBBON_LEGACY": 1}
RANDOM = {POLICY: "Random"}
STREAMED = {POLICY: "MaximizeTMinimizeGrid"}
NO_ENLARGING = {"PYBUDA_RIBBON2_CONSERVATIVE_OPTIMIZATION_ITERATIONS": 0}
SMALLEST = {POLICY: "MinimizeGrid"}
LOW_TARGET = {"PYBUDA_NLP_MANUAL_TARGET": 45_000}
FROM_DRAM = {"PYBUDA_DEFAULT_DRAM_PARAMETERS": 1}
DETAILED = {"PYBUDA_LEGALIZER_DETAILED_DEBUGGING": 1}
FORK_JOIN_LOG = {"PYBUDA_FORK_JOIN_DEBUG_INFO": 1}
SMALL_FORK = {"PYBUDA_FORK_JOIN_EXPAND_FORK_OUTPUT_BUF": 0}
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


def behind_queues(result):
    return [op.name for op in result.netlist.ops() if op.inputs[0].source.startswith("buf_")]


def nops_by_round(result):
    return [int(amount) for amount in re.findall(r"nops are added: (\d+)", "\n".join(result.log))]


def logged_ends(result, end):
    return set(re.findall(rf"{end} (\w+)[,:]", "\n".join(result.log)))


def dropped_for(name, word):
    """The grids of the op's candidates that were dropped for a reason with this word in it."""

    def grids_dropped(result):
        verdicts = result.op_facts[name]["candidates"].items()
        return {label[:3] for verdict, labels in verdicts if word in verdict for label in labels}

    return grids_dropped


def tall_pair():
    net = Tiles()
    net.op("op", "exp", net.op("first", "nop", net.input(1, 256, 8)))
    return net


def uneven_weights():
    """One weight for each of the six channels, the first the largest, and then a seventh."""
    net = Tiles()
    x = net.input(1, 1, 8)
    for layer in range(7):
        x = net.dense(f"dense_{layer}", x, 1)
    return net


SMALL_CHIP = "arch_name: WORMHOLE_B0\nworker_l1_size: 1499136\nfunctional_workers: [1-1, 2-1, 1-2, 2-2]\n"

# Model, other knobs, the knob, its value, a measure, and the measure without the knob and with it.
EXACT = [
    ("mlp", CHIPS["grayskull"], "GOLDEN_WORMHOLE_B0", 1, lambda r: r.target.device.cols, 12, 8),
    ("mlp", CHIPS["grayskull"], "PYBUDA_GOLDEN_BLACKHOLE", 1, lambda r: r.netlist.arch, "grayskull", "blackhole"),
    (one_op("exp", 1, 10, 1), {POLICY: "CNN"}, "PYBUDA_FORCE_EMULATE_HARVESTED", 0, tallest, 10, 5),
    ("mlp", CHIPS["grayskull"], "PYBUDA_FORCE_EMULATE_HARVESTED", 1, lambda r: r.target.device.rows, 10, 8),
    ("mlp", {POLICY: "CNN"}, "TILESCOPE_HARVESTED_ROWS", 7, tallest, 4, 2),
    (one_dense(4, 12, 12), SMALLEST, "TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE", 131072, u_kts, 6, 4),
    (one_dense(4, 12, 12), SMALLEST, "PYBUDA_EXTRA_L1_MARGIN", 270000, u_kts, 6, 12),
    ("mlp", {}, "TILESCOPE_MICROBATCH", 2, lambda r: r.netlist.graphs[0].input_count, 64, 2),
    ("mlp", {}, "PYBUDA_SINGLE_OP_EPOCHS", 1, lambda r: r.epochs, 1, 6),
    ("mlp", {}, POLICY, "SingleOpPerEpoch", lambda r: r.epochs, 1, 6),
    (one_op("exp", 1, 12, 8), LOW_TARGET, POLICY, "CNN", grids, [(2, 2)], [(6, 1)]),
    (one_op("exp", 1, 12, 8), LOW_TARGET, POLICY, "MinimizeGrid", grids, [(2, 2)], [(1, 1)]),
    (one_op("exp", 1, 12, 8), {}, POLICY, "MaximizeTMinimizeGrid", each(lambda op: op.block.t), [1], [12]),
    (one_op("exp", 1, 12, 8), {POLICY: "MinimizeGrid"}, "PYBUDA_MAXIMIZE_GRID", 1, cores, 1, 48),
    (one_op("exp", 1, 12, 8), {}, "PYBUDA_NLP_MANUAL_TARGET", 45_000, cores, 2, 4),
    (one_op("exp", 1, 12, 8), LOW_TARGET, "PYBUDA_NLP_MANUAL_TARGET_PER_SUBGRAPH", "1,5,0,90000", cores, 4, 2),
    (one_op("exp", 1, 12, 8), LOW_TARGET, "PYBUDA_LIMIT_GRID_SHAPE_PER_SUBGRAPH", "0,1,8", grids, [(2, 2)], [(1, 4)]),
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
    (one_dense(7, 2, 2), SMALLEST, "PYBUDA_PAD_MM", "{7: 8}", lambda r: ops(r)["op"].shape.rows, 7, 8),
    (one_op("exp", 1, 1, 13), {}, "PYBUDA_PAD_OUTPUT_BUFFER", 1, most(lambda op: op.shape.cols), 13, 14),
    (one_op("exp", 1, 1, 13), {"PYBUDA_PAD_OUTPUT_BUFFER": 1}, "PYBUDA_PAD_OUTPUT_BUFFER_THRESHOLD_TILES", 14, most(lambda op: op.shape.cols), 14, 13),
    (one_dense(4, 12, 12), {}, "PYBUDA_DEFAULT_DRAM_PARAMETERS", 1, lambda r: r.netlist.graphs[0].preloaded, {"op.weight"}, set()),
    (one_dense(4, 12, 12), {}, "PYBUDA_DISABLE_L1_ACCUMULATE", 1, lambda r: r.graph.ops[0].attrs["l1_acc"], True, False),
    (one_dense(1, 4, 16), SMALLEST | FROM_DRAM, "PYBUDA_MIN_MATMUL_BUFFER_ALLOW_IN1", 1, lambda r: r.estimates["op"].l1_buffers["in1"] // 2080, 128, 64),
    (one_dense(16, 4, 1), SMALLEST, "PYBUDA_DISABLE_MIN_MATMUL_BUFFER", 1, lambda r: r.estimates["op"].l1_buffers["in0"] // 2080, 64, 128),
    ("mlp", {}, "PYBUDA_DISABLE_KERNEL_BROADCAST", 1, total(lambda op: any(i.kernel_broadcast_tiles for i in op.inputs)), 3, 0),
    ("mlp", {}, "PYBUDA_ENABLE_INPUT_QUEUES_ON_HOST", 0, lambda r: r.netlist.queues["x"].loc, "host", "dram"),
    ("mlp", {}, "PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST", 0, lambda r: queues(r, "output")[0].loc, "host", "dram"),
    ("mlp", {}, "PYBUDA_OVERRIDE_INPUT_QUEUE_ENTRIES", 300, lambda r: r.netlist.queues["x"].entries, 128, 300),
    ("mlp", {POLICY: "CNN"}, "PYBUDA_REBLOCK_INPUT_ACT", 1, lambda r: r.netlist.queues["x"].grid, (1, 1), (4, 1)),
    (unreadable_rows(2), {}, "PYBUDA_ENABLE_HOST_INPUT_NOP_BUFFERING", 1, total(lambda op: op.inputs[0].source == "x"), 2, 1),
    ("mlp", {}, "PYBUDA_DISABLE_DRAM0", 1, lambda r: min(channels(r)), 0, 1),
    (one_dense(4, 12, 12), pinned("2x2"), "PYBUDA_DRAM_CLOSEST", 1, channels, [0, 1, 2, 3], [0, 0, 0, 0]),
    (uneven_weights(), {}, "PYBUDA_DRAM_PICK_CAPACITY", 1, lambda r: channels(r)[-1], 0, 1),
    ("mlp", {}, "PYBUDA_PERF_SIMULATOR", 1, lambda r: r.log[-1].startswith("Expected perf"), False, True),
    ("mlp", {"PYBUDA_PERF_SIMULATOR": 1}, "PYBUDA_PERF_SIMULATOR_MICROBATCH", 4, lambda r: r.simulation.epochs[0].inputs, 64, 4),
    ("fork-join", {}, "PYBUDA_DISABLE_FORK_JOIN_BUF", 1, lambda r: r.hung, False, True),
    ("fork-join", {}, "PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS", 1, lambda r: (nops(r), r.hung), (0, False), (1, False)),
    # Once one path has a queue, the other is given one too.
    ("fork-join", NO_GROWTH, "PYBUDA_FORK_JOIN_BUF_QUEUES", 1, lambda r: (nops(r), len(queues(r, "buffering")), r.hung), (1, 0, False), (0, 2, False)),
    # 95% of L1 is 469 tiles. The join's other two buffers take 16 each, and its input grows by steps of 8.
    (short_cut(), SMALLEST, "PYBUDA_FORK_JOIN_EXPAND_OUTPUT_BUFFERS", 1, lambda r: (input_buffers(r), most(lambda op: op.buf_size_mb * op.name.startswith("buffer"))(r)), (432, 0), (0, 16)),
    # The long path fills two outputs of 64 tiles, one of 16 and the join's input of 16.
    (short_cut(), SMALLEST, "PYBUDA_MAX_FORK_JOIN_BUF", 0, lambda r: (input_buffers(r), r.hung), (432, False), (288, False)),
    (short_cut(), SMALLEST, "PYBUDA_FORK_JOIN_DEBUG_INFO", 1, lambda r: r.log[1:2], [], ["Fork fork, join join: the long path needs 288 tiles, and fork -> join holds 16"]),
    ("encoder", FORK_JOIN_LOG, "PYBUDA_FORK_JOIN_DEBUG_FORK_NAME", "_fused_op_0", lambda r: logged_ends(r, "Fork") == {"_fused_op_0"}, False, True),
    ("encoder", FORK_JOIN_LOG, "PYBUDA_FORK_JOIN_DEBUG_JOIN_NAME", "_fused_op_2", lambda r: logged_ends(r, "join") == {"_fused_op_2"}, False, True),
    (short_cut(), SMALLEST | NO_GROWTH | SMALL_FORK, "PYBUDA_DISABLE_FORK_JOIN_NOPS", 1, lambda r: (nops(r), r.hung), (1, False), (0, True)),
    (unreadable_rows(), {}, "PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE", "ProducerUserDataEdgesFirst", behind_queues, ["maximum0"], ["maximum0", "other0"]),
    (short_cut(), SMALLEST, "PYBUDA_FORK_JOIN_EXPAND_FORK_OUTPUT_BUF", 0, lambda r: ops(r)["fork"].buf_size_mb, 16, 2),
    # One core takes 2 x 8 x 1771 cycles, 14 times the target, and eight take 1.8 times it. Once those bands are ignored, a block of 8 tiles wins.
    (one_op("exp", 2, 1, 8), aiming_at(2000) | NO_ENLARGING, "PYBUDA_TEMP_BALANCER_DISABLE_TARGET_PROXIMITY", 1, grids, [(1, 8)], [(1, 1)]),
    # A core holds 494 tiles, and 5,272 are lacking. After placement they are added a few at a time, until enough.
    (short_cut(48, 8, 4), FORK_JOIN_LOG, "PYBUDA_DISABLE_INTERACTIVE_FJ_BUFFERING", 1, nops_by_round, [11], [2, 2, 2]),
    (short_cut(48, 8, 4), FORK_JOIN_LOG | {"PYBUDA_DISABLE_INTERACTIVE_FJ_BUFFERING": 1}, "PYBUDA_MAX_FORK_NOPS", 1, nops_by_round, [2] * 3, [1] * 6),
    (short_cut(), SMALLEST | NO_GROWTH, "PYBUDA_TEMP_DISABLE_FJ_NOP_SCHEDULE_FIX", 1, lambda r: list(ops(r)).index("buffer_0_fork_join"), 4, 2),
    # Within a fifth of the target NLP wants the largest block. Its older form wants only the slowest model.
    (one_dense(4, 12, 12), LOW_TARGET, "PYBUDA_DISABLE_INTERACTIVE_PLACER", 1, lambda r: ops(r)["op"].block.tiles == 48, True, False),
    # One core would gather 2,048 tiles from senders that take turns tile by tile: too many phases, if they are counted.
    (tall_pair(), SMALLEST | pinned("2x8", "first"), "PYBUDA_RESOURCE_USAGE_FALLBACK_MODE", 1, lambda r: ops(r)["op"].grid, (1, 4), (1, 1)),
    # One core cannot hold 512 tiles of weights.
    (one_dense(1, 64, 8), aiming_at(10**6) | NO_ENLARGING, "PYBUDA_BALANCER_PREPASS_DISABLED", 1, lambda r: ops(r)["op"].grid, (1, 2), (1, 1)),
    (one_dense(1, 64, 8), LEGACY | aiming_at(10**6), "PYBUDA_RIBBON1_PREPASS_ENABLED", 1, lambda r: ops(r)["op"].grid, (1, 1), (1, 2)),
    # Unsliced, two outputs of 500 tiles need three cores or more.
    (one_op("exp", 1, 500, 1), LEGACY, "PYBUDA_RIBBON_SKIP_STREAMING", 1, tallest, 1, 4),
    (one_op("exp", 1, 1, 8), RIBBON | NO_ENLARGING | DETAILED | {"PYBUDA_RIBBON2_CALCULATE_TARGET_CYCLES": 1}, "PYBUDA_RIBBON2_CALCULATE_TARGET_CYCLES_APPLY_FILTERING", 1, dropped_for("op", "wider"), set(), {"1x2", "1x4", "1x8"}),
    ("mlp", {}, "PYBUDA_LEGALIZER_DETAILED_DEBUGGING", 1, lambda r: sum("candidates" in facts for facts in r.op_facts.values()), 0, 6),
    ("mlp", DETAILED, "PYBUDA_LEGALIZER_DEBUG_NODE_NAME", "matmul_0", lambda r: sum(line.startswith("Candidates of") for line in r.log), 6, 1),
    ("mlp", {}, "PYBUDA_COLLECT_CONSTRAINT_INFO", 1, lambda r: list(r.debug_files), [], ["constraints.json"]),
    (one_op("exp", 1, 2, 3), pinned("2x3"), "PYBUDA_BALANCER_PLACER_DATA", 1, lambda r: r.log[3:6], [], ["  a a a . . . . .", "  a a a . . . . .", "  . . . . . . . ."]),
]  # fmt: skip

# The same, with the direction in which the measure moves.
MOVES = [
    ("encoder", RIBBON, "PYBUDA_RIBBON_TARGET_CYCLES", 5000, cores, +1),
    ("encoder", RIBBON, "PYBUDA_RIBBON2_TARGET_CYCLES_FOR_EPOCH0", 5000, lambda r: len(r.netlist.graphs[0].ops), -1),
    ("encoder", RIBBON, "PYBUDA_RIBBON2_CONSERVATIVE_OPTIMIZATION_ITERATIONS", 0, speed, -1),
    ("encoder", RANDOM, "PYBUDA_DISABLE_ENUMERATE_U_KT", 1, u_kts, +1),
    ("encoder", {}, "PYBUDA_SKIP_SMALL_UKT", 1, u_kts, +1),
    ("encoder", {}, "PYBUDA_ENABLE_OUTPUT_BUFFER_UPSIZING", 1, output_buffers, +1),
    ("encoder", {}, "PYBUDA_ENABLE_INPUT_BUFFER_SCALING_FOR_NOC_READERS", 1, l1_bytes, +1),
    ("encoder", {"PYBUDA_SINGLE_OP_EPOCHS": 1}, "PYBUDA_DISABLE_DYNAMIC_DRAM", 1, dram_top, +1),
    (one_dense(1, 12, 12), {}, "PYBUDA_DEFAULT_DRAM_PARAMETERS", 1, speed, -1),
    (one_dense(1, 12, 12), {}, "TILESCOPE_MICROBATCH", 1, speed, -1),
    ("encoder", aiming_at(10_000), "PYBUDA_RIBBON2_CALCULATE_TARGET_CYCLES", 1, speed, +1),
]  # fmt: skip

PADDING = [
    (one_dense(251, 1, 251), {}, "PYBUDA_DISABLE_PADDING_PASS", 1),
    (one_dense(251, 1, 251), {}, "PYBUDA_PADDING_PASS_DISABLE_BUDA_OP", 1),
    (one_dense(251, 1, 251), {}, "PYBUDA_PADDING_PASS_MATMUL", 0),
    (one_op("exp", 1, 251, 251), {}, "PYBUDA_PADDING_PASS_ELEMENT_WISE", 0),
]

# Other knobs, the knob, and a value with which the solver may not make both of the cuts that it needs.
CUTTING = [
    ({}, "PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE", "None"),
    ({}, "PYBUDA_DISABLE_SELF_CUT_FOR_SUBGRAPHS", "0"),
    ({"PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE": "ConsumerOperandDataEdgesFirst"}, "PYBUDA_MAX_GRAPH_CUT_RETRY", 2),
]

NO_VERIFY = {"PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT": 1}
BISECT = {"PYBUDA_BISECT_FUSING": 1}
UNFUSED = NO_VERIFY | {"PYBUDA_DISABLE_OP_FUSING": 1}
OVERFLOWS = {"PYBUDA_DISABLE_STABLE_SOFTMAX": 1}
SPLIT_SIGMOID = {"PYBUDA_DECOMPOSE_SIGMOID": 1}

# The nodes of the model `block`, as the fusing window counts them:
#   0 x, 1 weight, 2 bias, 3 matmul, 4 gelu, 5 sigmoid, 6 the constant 100, 7 multiply,
#   softmax as 8 reduce, 9 subtract, 10 exp, 11 ones, 12 matmul, 13 epsilon, 14 add, 15 reciprocal, 16 multiply,
#   17 sine, 18 abs, 19 splice.
# A fused op ends at exp and holds no matmul, reduce or splice, which leaves nine ops, these three among them.
GATE, POWERS, DIVISION = "gelu+sigmoid+multiply", "subtract+exp", "add+reciprocal+multiply"
# 0.5 x (1 + tanh(x (a x x + b))), from the inside out.
TANH_GELU = "multiply+multiply+add+multiply+tanh+add+multiply+multiply"

# Other knobs, the knob, its value, the ops of `block` that it takes away, and those that it adds.
OP_CHANGES = [
    ({}, "PYBUDA_DISABLE_STABLE_SOFTMAX", 1, f"{GATE} reduce {POWERS}", f"{GATE}+exp"),
    ({}, "PYBUDA_DECOMPOSE_GELU", 1, GATE, f"{TANH_GELU}+sigmoid+multiply"),
    ({}, "PYBUDA_DECOMPOSE_SIGMOID", 1, GATE, "gelu+multiply+exp add+reciprocal+multiply"),
    ({}, "PYBUDA_CONCAT_ON_HOST", 1, "splice_of_3", "host_concat nop"),
    ({}, "PYBUDA_MAX_CONCAT_INPUTS", 2, "splice_of_3", "splice_of_2 splice_of_2"),
    ({}, "PYBUDA_NO_FUSE_MATMUL_BIAS", 1, f"matmul_with_bias {GATE}", f"matmul add+{GATE}"),
    ({}, "PYBUDA_FUSE_MATMUL_GELU", 1, f"matmul_with_bias {GATE}", "matmul_with_bias_and_gelu sigmoid+multiply"),
    # An op that cannot be fused needs a matmul to spread a column over a tile.
    ({}, "PYBUDA_DISABLE_OP_FUSING", 1, f"{GATE} {POWERS} {DIVISION}", "gelu sigmoid multiply matmul subtract exp add reciprocal matmul multiply"),
    ({}, "PYBUDA_DISABLE_FUSE_TAGS", "softmax", f"{POWERS} {DIVISION}", "matmul subtract exp add reciprocal matmul multiply"),
    # The window is nodes 0 to (20 - 1) // 2 = 9, with both ends included.
    ({}, "PYBUDA_BISECT_FUSING", 1, f"{POWERS} {DIVISION}", "subtract exp add reciprocal multiply"),
    (BISECT, "PYBUDA_FUSE_OP_FIRST_IND", 5, GATE, "gelu sigmoid+multiply"),
    (BISECT, "PYBUDA_FUSE_OP_LAST_IND", 15, "subtract exp add reciprocal", f"{POWERS} add+reciprocal"),
    ({}, "PYBUDA_FUSE_REDUCE", 1, f"matmul {DIVISION}", f"matmul+{DIVISION}"),
    ({"PYBUDA_FUSE_REDUCE": 1}, "PYBUDA_NO_FUSE_MATMUL", 1, f"matmul+{DIVISION}", f"matmul {DIVISION}"),
    # Softmax and a decomposed sigmoid each multiply by a reciprocal, but only softmax broadcasts it.
    (SPLIT_SIGMOID, "PYBUDA_FUSE_DISABLE_BROADCAST", 1, DIVISION, "add+reciprocal multiply"),
    (SPLIT_SIGMOID, "PYBUDA_FUSE_STOP_ON_RECIPROCAL", 1, f"{DIVISION} {DIVISION}", "add+reciprocal multiply add+reciprocal multiply"),
    ({"TILESCOPE_OP_OVERRIDES": {"sigmoid_*": {"out_format": "Float32"}}}, "PYBUDA_FUSE_DF_OVERRIDE", 0, GATE, "gelu sigmoid multiply"),
]  # fmt: skip


def netlist_ops(run):
    (path,) = run["files"].glob("*_netlist.yaml")
    return list(read_netlist(path).ops())


def label(op):
    if op.fused:
        return "+".join(part.type for part in op.fused.parts)
    if op.type == "splice":
        return f"splice_of_{len(op.inputs)}"
    folded = [word for word in (op.attributes.get("bias") and "bias", op.attributes.get("sfpu_op")) if word]
    return f"{op.type}_with_{'_and_'.join(folded)}" if folded else op.type


def op_labels(run):
    return Counter(
        [*map(label, netlist_ops(run)), *(f"host_{op['type']}" for op in run["ops"] if op["host"])]
    )


def dense_formats(run):
    """Output, intermediate, accumulator and fidelity, and then the activation, the weight and the bias."""
    op = netlist_ops(run)[0]
    return " ".join(
        [op.out_df, op.intermed_df, op.acc_df, op.fidelity, *(operand.df for operand in op.inputs)]
    )


def tally(field):
    return lambda run: Counter(getattr(op, field) for op in netlist_ops(run))


def types_with(attribute):
    return lambda run: {op.type for op in netlist_ops(run) if op.attributes.get(attribute)}


def logged(pattern):
    return lambda run: re.findall(pattern, run["log"])


def log_lines(start):
    return lambda run: len(re.findall(f"(?m)^{start}", run["log"]))


def last_stage(run):
    return re.findall(r"Running compile stage (\w+)", run["log"])[-1], any(
        run["files"].glob("*_netlist.yaml")
    )


def scored_ops(run):
    """How many have an accumulated error, and how many an error of their own."""
    path = run["files"] / "accuracy.json"
    scores = read_accuracy(path).ops if path.exists() else []
    return len(scores), sum(bool(op.alone) for op in scores)


def dense_gain(run):
    return read_accuracy(run["files"] / "accuracy.json").ops[0].accumulated["1"].gain


def stays_on_2x2(run):
    return max(max(core) for op in netlist_ops(run) for core in op.cores) < 2


checked_stages = logged(r"Verifying stage (\w+)")
BF16_DENSE = "Float16_b Float16_b Float16_b HiFi3 Float16_b Float16_b Float16_b"
LOWERED, BALANCED, LAST = "post_initial_graph_pass", "balancer_pass", "backend_golden_verify"
STOPS_EARLY = NO_VERIFY | {"PYBUDA_COMPILE_DEPTH": BALANCED}

# A measure of a compile of `block`, other knobs, the knob, its value, and the measure without the knob and with it.
WHOLE = [
    (lambda run: [path.name for path in run["files"].glob("*_netlist.yaml")], NO_VERIFY, "PYBUDA_GRAPH_NAME_SUFFIX", "mine", ["model_netlist.yaml"], ["mine_model_netlist.yaml"]),
    # Breadth first, the three readers of x come first.
    (lambda run: [op.type for op in netlist_ops(run)[:3]], NO_VERIFY, "PYBUDA_SCHEDULER_POLICY", "Topological", ["matmul", "sine", "abs"], ["matmul", "fused_op", "reduce"]),
    (last_stage, NO_VERIFY, "PYBUDA_COMPILE_DEPTH", BALANCED, (LAST, True), (BALANCED, False)),
    (last_stage, STOPS_EARLY, "PYBUDA_FORCE_FULL_COMPILE_DEPTH", 1, (BALANCED, False), (LAST, True)),
    (lambda run: (*last_stage(run), run["status"]), OVERFLOWS | {"PYBUDA_FORCE_VERIFY_ALL": 1}, "PYBUDA_CONTINUE_ON_MISMATCH", 1, (LOWERED, False, "mismatch"), (LAST, True, "mismatch")),
    # Nine ops of one core each, on four cores, take three epochs.
    (lambda run: (stays_on_2x2(run), run["epochs"]), NO_VERIFY | {POLICY: "MinimizeGrid"}, "PYBUDA_OVERRIDE_DEVICE_YAML", "small.yaml", (False, 1), (True, 3)),
    # What goes to the host cannot be block float.
    (tally("out_df"), NO_VERIFY, "PYBUDA_DEFAULT_DF", "Bfp8_b", {"Float16_b": 9}, {"Bfp8_b": 8, "Float16_b": 1}),
    # The fused op that follows takes the matmul's output back to Float16_b.
    (dense_formats, NO_VERIFY, "PYBUDA_AMP_LEVEL", 1, BF16_DENSE, "Float16_b Bfp8_b Float16_b HiFi2 Float16_b Bfp8_b Bfp8_b"),
    (dense_formats, NO_VERIFY, "PYBUDA_AMP_LIGHT", 1, BF16_DENSE, "Float16_b Float16_b Float16_b HiFi2 Float16_b Bfp8_b Bfp8_b"),
    (dense_formats, NO_VERIFY, "PYBUDA_AMP_LIGHT", 3, BF16_DENSE, "Float16_b Float16_b Float16_b LoFi Float16_b Bfp4_b Bfp4_b"),
    (types_with("approximate_mode"), UNFUSED, "PYBUDA_EXP_APPROX", 1, set(), {"exp", "reciprocal"}),
    (types_with("srnd_fpu_en"), UNFUSED, "PYBUDA_ENABLE_STOCHASTIC_ROUNDING", 1, set(), {"matmul", "add", "subtract", "multiply"}),
    (tally("acc_df"), NO_VERIFY, "TILESCOPE_FP32_DEST", 1, {"Float16_b": 9}, {"Float32": 9}),
    (tally("fidelity"), NO_VERIFY, "TILESCOPE_FIDELITY", "LoFi", {"HiFi3": 9}, {"LoFi": 9}),
    # LoFi cuts bf16's 7 fraction bits to 4 in one operand and 6 in the other. Over a mantissa of about 1.44,
    # that loses ((2**-4 - 2**-7) + (2**-6 - 2**-7)) / 2 / 1.44 = 2.2%.
    (dense_gain, {}, "TILESCOPE_FIDELITY", "LoFi", pytest.approx(1, abs=0.005), pytest.approx(0.978, abs=0.005)),
    (lambda run: [op.name for op in netlist_ops(run) if op.fidelity == "LoFi"], NO_VERIFY, "TILESCOPE_OP_OVERRIDES", {"matmul_*": {"fidelity": "LoFi"}}, [], ["matmul_0"]),
    (scored_ops, {}, "PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT", 1, (9, 9), (0, 0)),
    (scored_ops, {}, "TILESCOPE_OP_ALONE", 0, (9, 9), (9, 0)),
    (checked_stages, NO_VERIFY, "PYBUDA_FORCE_VERIFY_ALL", 1, [], [LOWERED, "pre_lowering_pass", "buda_graph_pre_placer", BALANCED]),
    (checked_stages, NO_VERIFY, "PYBUDA_VERIFY_POST_AUTOGRAD_PASSES", 1, [], [LOWERED]),
    (checked_stages, NO_VERIFY, "PYBUDA_VERIFY_POST_PLACER", 1, [], [BALANCED]),
    # The dense layer, and softmax's sum as a matmul with one column.
    (logged(r"([\d,]+) FLOPs"), NO_VERIFY, "PYBUDA_SHOW_FLOPS_ESTIMATE", 1, [], [f"{2 * 64 * 64 * (64 + 1):,}"]),
    (log_lines("Match at"), {}, "SHOW_MATCHING", 1, 0, 9),
    # The op that overflows, and the three after it: the sum, the division and the splice.
    (log_lines("Mismatch at"), OVERFLOWS, "SHOW_ALL_FAILS", 1, 1, 4),
]  # fmt: skip

# The sum 256 + 1023 / 32. Near 256 bf16 has steps of 2, so a 16-bit dest, which takes 16 products at a time,
# never gets past 256. Rounded once, the sum is 288. (Smaller terms would be rounded before they reach dest:
# the adder holds eight products to a quarter here.) The knob, its value, and the sum that it gives.
TRUE_SUM = 256 + 1023 / 32
LONG_SUM = [
    ("TT_BACKEND_GOLDEN_QUANTIZE", None, pytest.approx(TRUE_SUM)),
    ("TILESCOPE_NUMERICS", "preview", pytest.approx(288)),
    ("TILESCOPE_FP32_DEST", 1, pytest.approx(288)),
    ("PYBUDA_ENABLE_STOCHASTIC_ROUNDING", 1, pytest.approx(TRUE_SUM, abs=1)),  # Right on average.
]
TESTED_WITH_SEVERAL_CHIPS = [  # In balancer/test_several_chips.py.
    "PYBUDA_ENABLE_ETH_DATACOPY_SERIALIZATION",
    "PYBUDA_ENABLE_ETH_SERIALIZATION",
    "PYBUDA_ETH_LINKS_NEBULA",
    "PYBUDA_MINIMIZE_REMOTE_DRAM_QUEUES",
    "PYBUDA_N300_DATA_PARALLEL",
    "PYBUDA_NEBULA_GALAXY_PLACER",
    "PYBUDA_OVERRIDE_NUM_CHIPS",
    "PYBUDA_PLACER_SNAKE",
    "PYBUDA_WORMHOLE_PIPELINED_PLACER",
]
TESTED_ON_THEIR_OWN = [
    *TESTED_WITH_SEVERAL_CHIPS,
    "PYBUDA_BALANCER_RANDOM_POLICY_SEED",
    "PYBUDA_GRAPHSOLVER_FAST",
    "PYBUDA_RIBBON2_DISABLE_CLEANUP_BUF_NOPS",
    "PYBUDA_TEMP_RIBBON2_LEGACY_UTIL_EVAL",
    "TILESCOPE_INPUT_SEED",
    "TILESCOPE_KV_CACHE",  # In test_decoders.py, since it needs torch.
]
# In lowering/test_convolution.py and balancer/test_sparse_matmuls.py.
OF_CONVOLUTIONS = [
    "PYBUDA_ALLOW_MULTICOLUMN_SPARSE_MATMUL",
    "PYBUDA_DISABLE_CAP_SPARSE_MM_FIDELITY",
    "PYBUDA_DISABLE_CONV_MULTI_OP_FRACTURE",
    "PYBUDA_DISABLE_DEPTHWISE_CONV2D_DECOMP",
    "PYBUDA_DISABLE_MIN_DEPTHWISE_BUFFER",
    "PYBUDA_FORCE_CONV_MULTI_OP_FRACTURE",
    "PYBUDA_FUSED_OP_MULTIPLIER",
    "PYBUDA_PADDING_PASS_SPARSE_MATMUL",
    "PYBUDA_PRESTRIDE_DISABLE",
    "PYBUDA_TEMP_BALANCER_MODEL_PCIE_BW",
    "PYBUDA_TEMP_DISABLE_MODEL_KB_PROLOGUE_BW",
    "PYBUDA_TEMP_ELT_UNARY_ESTIMATES_LEGACY",
    "PYBUDA_TEMP_ENABLE_NEW_FUSED_ESTIMATES",
    "PYBUDA_TEMP_ENABLE_NEW_SPARSE_ESTIMATES",
    "PYBUDA_TEMP_ENABLE_SPARSE_MM_SERIALIZATION_FACTOR",
    "PYBUDA_TEMP_SCALE_SPARSE_ESTIMATE_ARGS",
    "PYBUDA_TEMP_SPARSE_ESTIMATE_ARGS_PER_CORE",
]


def names(cases, column=2):
    return [case[column] for case in cases]


@pytest.mark.parametrize(
    ("model", "base", "knob", "value", "measure", "before", "after"), EXACT, ids=names(EXACT)
)
def test_exact_effect(model, base, knob, value, measure, before, after):
    assert before != after
    assert (measure(placed(model, **base)), measure(placed(model, **base | {knob: value}))) == (before, after)


@pytest.mark.parametrize(("model", "base", "knob", "value", "measure", "sign"), MOVES, ids=names(MOVES))
def test_direction_of_effect(model, base, knob, value, measure, sign):
    before, after = measure(placed(model, **base)), measure(placed(model, **base | {knob: value}))

    assert (after - before) * sign > 0


@pytest.mark.parametrize(("net", "base", "knob", "value"), PADDING, ids=names(PADDING))
def test_without_padding_prime_rows_and_columns_fit_no_grid(net, base, knob, value):
    assert placed(net, **base).op_facts["op"]["padded_tiles"] == [252, 252]
    with pytest.raises(DoesNotFit, match=f"unset {knob}"):
        placed(net, **base | {knob: value})


@pytest.mark.parametrize(("base", "knob", "value"), CUTTING, ids=names(CUTTING, 1))
def test_an_edge_that_may_not_be_cut_fails_the_compile(base, knob, value):
    assert behind_queues(placed(unreadable_rows(2), **base)) == ["maximum0", "maximum1"]
    with pytest.raises(DoesNotFit, match=rf"all constraints for edge: wide\d -> maximum\d.* {knob}"):
        placed(unreadable_rows(2), **base | {knob: value})


def test_fast_cut_makes_all_its_cuts_in_one_round():
    assert len(behind_queues(placed(unreadable_rows(2), PYBUDA_MAX_GRAPH_CUT_RETRY=2))) == 2


def test_the_fast_solver_keeps_what_an_earlier_epoch_ruled_out(tmp_path):
    """On one core each, these ops must all stream, and alike. The queue after the second lets that change."""
    net = Tiles()
    x = net.input(1, 64, 8)
    for number in range(5):
        x = net.op(f"op{number}", "exp", x)
    knobs = small_chip(tmp_path, 2) | SMALLEST | DETAILED | pinned("1x1", "*")

    def passed_over(result):
        return result.op_facts["op2"]["candidates"].get("legal, but the policy preferred another", [])

    thorough, fast = placed(net, **knobs), placed(net, **knobs, PYBUDA_GRAPHSOLVER_FAST=1)

    assert (len(passed_over(thorough)), len(passed_over(fast))) == (4, 0)


def test_ribbon_takes_out_a_nop_whose_join_it_pushed_into_the_next_epoch(tmp_path):
    knobs = small_chip(tmp_path, 5) | RIBBON | NO_GROWTH

    cleaned, kept = (
        placed(short_cut(), **knobs, PYBUDA_RIBBON2_DISABLE_CLEANUP_BUF_NOPS=off) for off in (0, 1)
    )

    assert [len(graph.ops) for graph in cleaned.netlist.graphs] == [4, 1]
    assert [len(graph.ops) for graph in kept.netlist.graphs] == [5, 1]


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


@pytest.fixture
def compile_block(block, capsys, monkeypatch):
    compile_, model = block
    monkeypatch.chdir(compile_.root)

    def compiled(knobs, acting="", **request):
        """`acting` is a knob that the run must not report as having done nothing."""
        run = compile_(model, knobs, min_pcc=0.5, **request)
        assert run["error"] is None
        assert acting not in run["ignored_knobs"] + run["idle_knobs"]
        return run | {"log": capsys.readouterr().out}

    return compiled


@pytest.mark.parametrize(("base", "knob", "value", "removed", "added"), OP_CHANGES, ids=names(OP_CHANGES, 1))
def test_effect_on_the_ops(compile_block, base, knob, value, removed, added):
    before = op_labels(compile_block(NO_VERIFY | base))
    after = op_labels(compile_block(NO_VERIFY | base | {knob: value}, knob))

    assert (before - after, after - before) == (Counter(removed.split()), Counter(added.split()))


@pytest.mark.parametrize(("measure", "base", "knob", "value", "before", "after"), WHOLE, ids=names(WHOLE))
def test_effect_on_a_whole_compile(compile_block, measure, base, knob, value, before, after):
    assert measure(compile_block(base)) == before
    assert measure(compile_block(base | {knob: value}, knob)) == after


@pytest.mark.parametrize(("knob", "value", "expected"), LONG_SUM, ids=names(LONG_SUM, 0))
def test_effect_on_a_long_sum(tmp_path, knob, value, expected):
    net, weights = Sketch(), np.full((1024, 32), 1 / 32, np.float32)
    weights[0] = 256
    model = net.model(net.op("MatMul", "sum", net.input("x", (32, 1024)), net.constant("w", weights)))
    np.savez(tmp_path / "ones.npz", x=np.ones((32, 1024)))
    compile_, one_chain = Compiler(tmp_path), {"PYBUDA_DISABLE_L1_ACCUMULATE": 1}

    def mean_sum(knobs):
        return TRUE_SUM * compile_(saved(model, tmp_path), knobs, inputs=str(tmp_path / "ones.npz"))["gain"]

    assert mean_sum(one_chain) == pytest.approx(256)
    assert mean_sum(one_chain | {knob: value}) == expected


@pytest.mark.parametrize("seed", [0, 1])
def test_the_input_seed_gives_that_seeds_normal_values(compile_block, tmp_path, seed):
    np.savez(tmp_path / "in.npz", x=np.random.default_rng(seed).standard_normal((64, 64)))

    seeded = compile_block({"TILESCOPE_INPUT_SEED": seed}, "TILESCOPE_INPUT_SEED")
    given = compile_block({}, inputs=str(tmp_path / "in.npz"))

    assert (seeded["inputs_token"], seeded["pcc"]) == (given["inputs_token"], given["pcc"])


def test_the_random_policys_seed_repeats_its_draw_and_seeds_reach_every_grid():
    def draws():
        net = one_op("exp", 1, 2, 2)
        return [
            grids(placed(net, **RANDOM, PYBUDA_BALANCER_RANDOM_POLICY_SEED=seed))[0] for seed in range(60)
        ]

    assert draws() == draws()
    assert set(draws()) == {(1, 1), (1, 2), (2, 1), (2, 2)}


@pytest.mark.parametrize(("legacy", "share"), [(0, 1 / 8), (1, 1 / 128)])
def test_the_share_of_a_core_that_ribbon_credits_to_an_op_that_is_no_matmul(monkeypatch, legacy, share):
    """An exp keeps its one core busy, so that share is the whole score of its epoch."""
    score, scores = Ribbon._score, []

    def recorded(ribbon, trial):
        scores.append(score(ribbon, trial))
        return scores[-1]

    monkeypatch.setattr(Ribbon, "_score", recorded)
    placed(one_op("exp", 1, 1, 1), **RIBBON, PYBUDA_TEMP_RIBBON2_LEGACY_UTIL_EVAL=legacy)

    assert scores == [pytest.approx(share, abs=1e-3)]


def test_the_tables_hold_every_marked_knob_and_no_other():
    catalogue = pybuda.catalogue()
    marked = {name for name, knob in catalogue.items() if knob.golden}
    in_tables = names(EXACT + MOVES + PADDING + WHOLE) + names(OP_CHANGES + CUTTING, 1) + names(LONG_SUM, 0)
    tested = {
        re.sub("EPOCH0$", "EPOCH<n>", name) for name in in_tables + TESTED_ON_THEIR_OWN + OF_CONVOLUTIONS
    }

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

    assert grids(result) == [(1, 1)] * 6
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
