"""The steps of balancing and placement, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tilescope.golden.balancer.building import NetlistBuilder
from tilescope.golden.balancer.diagnostics import Diagnostics
from tilescope.golden.balancer.dram import DramOverflow, allocate
from tilescope.golden.balancer.epochs import Epochs
from tilescope.golden.balancer.fork_join.deadlocks import break_deadlocks
from tilescope.golden.balancer.l1_accumulate import accumulates_in_l1
from tilescope.golden.balancer.legalize import Legalizer
from tilescope.golden.balancer.multichip.cluster import read_cluster
from tilescope.golden.balancer.multichip.spreading import Spreading
from tilescope.golden.balancer.multichip.steps import spread
from tilescope.golden.balancer.network import Network
from tilescope.golden.balancer.nops import with_nops
from tilescope.golden.balancer.overflows import overflowing
from tilescope.golden.balancer.placed import Placed
from tilescope.golden.balancer.placed_ops import Epoch, PlacedOp
from tilescope.golden.balancer.placer import Placer
from tilescope.golden.balancer.policies import POLICIES, Setting, policy_name
from tilescope.golden.balancer.rejections import grid_text
from tilescope.golden.balancer.rules import Rules, read_rules
from tilescope.golden.balancer.schedule import schedule_for
from tilescope.golden.balancer.solver import Cutter
from tilescope.golden.balancer.spare_l1 import spend_spare_l1
from tilescope.golden.balancer.target import Target, choose_target, count
from tilescope.golden.departures import Departure
from tilescope.golden.ir.graph import Node, OpGraph
from tilescope.knobs import KnobValues
from tilescope.netlist import Netlist, Op, Simulation, estimate, find_deadlock, simulate
from tilescope.netlist.pipeline import Pipeline, pipelines
from tilescope.wording import some_of


def place(graph: OpGraph, knobs: KnobValues) -> Placed:
    """Give every op a grid, cores and an epoch. If that cannot be done, DoesNotFit says why.

    Unless the user set the microbatch, it is made smaller until the queues fit DRAM.
    """
    usual = target = choose_target(knobs)
    while True:
        try:
            placed = _place(graph, target, knobs)
            break
        except DramOverflow as overflow:
            if knobs.is_set("TILESCOPE_MICROBATCH") or not overflow.fitting_microbatch:
                raise
            target = replace(target, microbatch=overflow.fitting_microbatch)
    if target != usual:
        placed.notes.append(
            f"The microbatch is {target.microbatch * target.copies}, since the queues of the usual "
            f"{usual.microbatch * usual.copies} do not fit DRAM. Choose another with TILESCOPE_MICROBATCH."
        )
    return placed


def _place(graph: OpGraph, target: Target, knobs: KnobValues) -> Placed:
    rules = read_rules(target, knobs)
    notes: list[str] = []
    log: list[str] = []
    builder = NetlistBuilder(graph.name, rules, knobs)
    spreading, epochs = Spreading(read_cluster(target, knobs)), []
    filling = _epochs(graph, rules, spreading, knobs, notes, log)
    for epoch, buffering, buffering_log in filling:
        epochs.append(epoch)
        log += buffering_log
        draft = builder.draft(epoch, buffering.rooms)
        spend_spare_l1(draft, rules.device.usable_l1_bytes, knobs)
        builder.commit(draft)
    netlist, placed_ops = builder.netlist(), builder.placed_ops
    notes += spread(netlist, epochs, spreading, knobs)
    modelled = pipelines(netlist)
    hangs = any(pipeline.run(1) for pipeline in modelled) and _still_hangs(netlist, target, knobs, notes)
    if target.arch != "grayskull" and not knobs.flag("PYBUDA_DISABLE_L1_ACCUMULATE"):
        for op in filter(accumulates_in_l1, netlist.ops()):
            op.attributes["l1_acc"] = True
    allocate(netlist, target.device, knobs)

    if target.device.l1_reserved_bytes < 0:
        notes.append("PYBUDA_EXTRA_L1_MARGIN gives ops more L1 than a core has, so no card could run this.")
    if rules.cycle_model.sparse_counts == "slowest" and any(op.is_sparse for op in netlist.ops()):
        notes.append(
            Departure(
                "PYBUDA_TEMP_SPARSE_ESTIMATE_ARGS_PER_CORE acts here as PyBuda's README says. By its source, "
                "PyBuda itself would stop with an error."
            )
        )
    diagnostics = Diagnostics(epochs, rules, knobs)
    notes += [*_op_notes(epochs), *_unchecked_edges(modelled), *diagnostics.notes, *filling.filter_notes()]
    log += diagnostics.log
    own = {name: placed.task for name, placed in placed_ops.items() if name in graph.nodes}
    return Placed(
        graph.with_nodes(_with_blocking(node, builder.ops) for node in graph.nodes.values()),
        target,
        netlist,
        estimate(netlist, target.device, rules.cycle_model),
        {name: _facts(placed, diagnostics) for name, placed in placed_ops.items()},
        {name: overflowing(task.legal, task.allowed, rules) for name, task in own.items()},
        _simulated(netlist, target, rules, knobs, log, hangs=hangs),
        notes,
        log,
        diagnostics.files,
    )


def _epochs(
    graph: OpGraph, rules: Rules, spreading: Spreading, knobs: KnobValues, notes: list[str], log: list[str]
) -> Epochs:
    name = policy_name(knobs, notes)
    log.append(f"Running Balancer with Policy: PolicyType::{name}")
    buffer_inputs = rules.input_route == "host" and knobs.flag("PYBUDA_ENABLE_HOST_INPUT_NOP_BUFFERING")
    graph = with_nops(
        graph, rules.device.arch, buffer_inputs=buffer_inputs, untilize=rules.output_route == "host"
    )
    graph = spreading.with_nops(graph, knobs)
    legalizer = Legalizer(graph, rules, knobs, output_side=spreading.cluster.output_side)
    network = legalizer.repaired(Network.of(graph))
    schedule = spreading.reordered(schedule_for(network, knobs, notes), network)
    cutter = Cutter(legalizer, rules, knobs)
    network, whole_graph = cutter.solve(network, schedule.upcoming(network, (), len(graph.ops)), {})
    placer = Placer(
        rules.device, spreading, knobs.flag("PYBUDA_ENABLE_AUTO_TRANSPOSE"), keeps_pairs=name == "Ribbon"
    )
    setting = Setting(whole_graph, rules, placer, knobs, log)
    policy = POLICIES[name](setting)
    spreading.by_whole_chips = policy.chooses_before_placing
    return Epochs(network, setting, policy, schedule, cutter)


def _still_hangs(netlist: Netlist, target: Target, knobs: KnobValues, notes: list[str]) -> bool:
    """A deadlock is mended unless the user turned buffering off."""
    if knobs.flag("PYBUDA_DISABLE_FORK_JOIN_BUF") or knobs.flag("PYBUDA_DISABLE_FORK_JOIN_NOPS"):
        return True
    if edges := break_deadlocks(netlist, target.device):
        notes.append(
            Departure(
                "With the fork-join buffering that PyBuda's rules give, the pipeline deadlocks (simulated). "
                f"So these edges were given more room: {some_of(edges, 3)}."
            )
        )
    return find_deadlock(netlist) is not None


def _simulated(
    netlist: Netlist, target: Target, rules: Rules, knobs: KnobValues, log: list[str], *, hangs: bool
) -> Simulation | None:
    """A compile is timed if it hangs, or on request."""
    if not knobs.flag("PYBUDA_PERF_SIMULATOR"):
        return simulate(netlist, target.device) if hangs else None
    inputs = count(knobs, "PYBUDA_PERF_SIMULATOR_MICROBATCH") or target.microbatch
    graphs = [replace(graph, input_count=inputs) for graph in netlist.graphs]
    simulation = simulate(replace(netlist, graphs=graphs), target.device, rules.cycle_model)
    if simulation.cycles_per_input:
        total = sum(run.cycles for run in simulation.epochs)
        rate = target.device.clock_hz * inputs * target.copies / total
        log.append(f"Expected perf: {rate:.1f} samples/s (Total cycles {total} for {inputs} inputs)")
    return simulation


def _unchecked_edges(modelled: list[Pipeline]) -> list[str]:
    reasons = Counter(reason for pipeline in modelled for _, _, reason in pipeline.unbounded)
    return [
        f"The deadlock check gave unlimited room to {edges} of the edges, because {reason}."
        for reason, edges in reasons.items()
    ]


def _with_blocking(node: Node, ops: dict[str, Op]) -> Node:
    """What the arithmetic depends on: how a matmul's inner dimension is cut up and added."""
    if node.kind != "op" or not node.op_kind.is_product:
        return node
    op = ops[node.name]
    blocking = {"m_k": op.m_k, "u_kt": op.u_kt, "l1_acc": op.attributes.get("l1_acc", False)}
    return replace(node, attrs={**node.attrs, **blocking})


def _facts(placed: PlacedOp, diagnostics: Diagnostics) -> dict[str, Any]:
    task, stream = placed.task, placed.model.stream
    facts: dict[str, Any] = {
        "legal_grids": list(map(grid_text, task.legal_grids)),
        "t_stream": [stream.rows, stream.cols],
    }
    if any(task.work.padding):
        facts["padded_tiles"] = list(task.work.shape[1:])
    if task.name in diagnostics.candidates:
        facts["candidates"] = diagnostics.candidates[task.name]
    return facts


def _op_notes(epochs: list[Epoch]) -> Iterator[str]:
    forced = []
    for epoch in epochs:
        for name, placed in epoch.ops.items():
            (_, rows, cols), work = placed.task.node.tiles, placed.task.work
            if any(work.padding):
                yield f"{name} is padded from {rows} x {cols} tiles to {work.shape.rows} x {work.shape.cols}."
            if trouble := epoch.solver.overloaded.get(name):
                yield Departure(
                    f"PyBuda's compile would fail, as no model of {name} keeps to the limits: {trouble}."
                )
            if work.rereads_strips:
                yield Departure(
                    f"PyBuda's compile would fail, as {name} fits L1 only if it reads parts of the image "
                    "twice. The estimate leaves that time out. A smaller image may fit."
                )
            if work.is_forced:
                forced.append(name)
    if forced:
        yield Departure(
            f"PyBuda would refuse the grids that TILESCOPE_OP_OVERRIDES gives {some_of(forced, 3)}. They are "
            "followed here. Those that it accepts are in the op table's legal_grids."
        )
