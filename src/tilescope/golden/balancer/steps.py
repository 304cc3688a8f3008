"""The steps of balancing and placement, in order."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from tilescope.golden.balancer.building import NetlistBuilder
from tilescope.golden.balancer.dram import allocate
from tilescope.golden.balancer.fork_join import ForkJoin
from tilescope.golden.balancer.host_nops import buffer_host_inputs
from tilescope.golden.balancer.l1_accumulate import accumulates_in_l1
from tilescope.golden.balancer.legalize import legalize
from tilescope.golden.balancer.overflows import overflowing
from tilescope.golden.balancer.placed import Placed
from tilescope.golden.balancer.placer import PlacedOp, Placer
from tilescope.golden.balancer.policies import POLICIES, Policy, Setting, policy_name
from tilescope.golden.balancer.rejections import grid_text
from tilescope.golden.balancer.rules import read_rules
from tilescope.golden.balancer.schedule import schedule
from tilescope.golden.balancer.spare_l1 import spend_spare_l1
from tilescope.golden.balancer.target import Target, choose_target, count
from tilescope.golden.ir.graph import Node, OpGraph
from tilescope.knobs import KnobValues
from tilescope.netlist import Netlist, Op, Simulation, estimate, find_deadlock, simulate
from tilescope.netlist.pipeline import pipelines

_CUT_TYPES = ("FastCut", "ConsumerOperandDataEdgesFirst", "ProducerUserDataEdgesFirst")


def place(graph: OpGraph, knobs: KnobValues) -> Placed:
    """Give every op a grid, cores and an epoch. If that cannot be done, DoesNotFit says why."""
    target = choose_target(knobs)
    notes: list[str] = []
    name = policy_name(knobs, notes)
    log = [f"Running Balancer with Policy: PolicyType::{name}"]
    prune = not knobs.flag("PYBUDA_BALANCER_PREPASS_DISABLED")
    rules = read_rules(target, knobs, every_model=not prune or name == "Random")
    buffer_inputs = rules.input_route == "host" and knobs.flag("PYBUDA_ENABLE_HOST_INPUT_NOP_BUFFERING")
    buffered = buffer_host_inputs(graph) if buffer_inputs else graph
    tasks = schedule(legalize(buffered, rules, knobs), knobs, notes)
    placer = Placer(
        target.device,
        auto_transpose=knobs.flag("PYBUDA_ENABLE_AUTO_TRANSPOSE"),
        may_cut=knobs.text("PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE") in _CUT_TYPES,
    )
    setting = Setting(buffered, tasks, rules, placer, knobs, prune, log)
    builder = _build_epochs(setting, POLICIES[name](setting))
    netlist = builder.netlist()
    if target.arch != "grayskull" and not knobs.flag("PYBUDA_DISABLE_L1_ACCUMULATE"):
        for op in filter(accumulates_in_l1, netlist.ops()):
            op.attributes["l1_acc"] = True
    allocate(netlist, target.device, knobs)

    if target.device.l1_reserved_bytes < 0:
        notes.append("PYBUDA_EXTRA_L1_MARGIN gives ops more L1 than a core has, so no card could run this.")
    notes += [
        _padding_note(placed) for placed in builder.placed_ops.values() if any(placed.task.work.padding)
    ]
    notes += _unchecked_edges(netlist)
    return Placed(
        graph.with_nodes(_with_blocking(node, builder.ops) for node in graph.nodes.values()),
        target,
        netlist,
        estimate(netlist, target.device),
        {op: _facts(placed) for op, placed in builder.placed_ops.items()},
        {task.name: overflowing(task.legal, rules) for task in tasks},
        _simulated(netlist, target, knobs, log),
        notes,
        log,
    )


def _build_epochs(setting: Setting, policy: Policy) -> NetlistBuilder:
    rules, knobs = setting.rules, setting.knobs
    builder = NetlistBuilder(setting.graph.name, rules, knobs)
    most_ops = rules.device.rows * rules.device.cols
    while upcoming := setting.tasks[len(builder.placed_ops) : len(builder.placed_ops) + most_ops]:
        epoch = policy(upcoming, len(builder.graphs))
        while True:
            draft = builder.draft(epoch)
            fork_join = ForkJoin(draft, setting.placer, rules, knobs)
            if fork_join.buffer():
                break
            # Either this frees cores for the nop, or in the end the join moves on and DRAM buffers the path.
            epoch.popitem()
        if fork_join.log and knobs.flag("PYBUDA_FORK_JOIN_DEBUG_INFO"):
            setting.log.extend(fork_join.log)
        spend_spare_l1(draft, rules.device.usable_l1_bytes, knobs)
        builder.commit(draft)
    return builder


def _simulated(netlist: Netlist, target: Target, knobs: KnobValues, log: list[str]) -> Simulation | None:
    """Every compile is checked for deadlock. It is timed too if it hangs, or on request."""
    if not knobs.flag("PYBUDA_PERF_SIMULATOR"):
        return simulate(netlist, target.device) if find_deadlock(netlist) else None
    inputs = count(knobs, "PYBUDA_PERF_SIMULATOR_MICROBATCH") or target.microbatch
    graphs = [replace(graph, input_count=inputs) for graph in netlist.graphs]
    simulation = simulate(replace(netlist, graphs=graphs), target.device)
    if simulation.cycles_per_input:
        total = sum(run.cycles for run in simulation.epochs)
        rate = target.device.clock_hz * inputs / total
        log.append(f"Expected perf: {rate:.1f} samples/s (Total cycles {total} for {inputs} inputs)")
    return simulation


def _unchecked_edges(netlist: Netlist) -> list[str]:
    reasons = Counter(reason for pipeline in pipelines(netlist) for _, _, reason in pipeline.unbounded)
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


def _facts(placed: PlacedOp) -> dict[str, Any]:
    facts = {
        "legal_grids": list(map(grid_text, placed.task.legal_grids)),
        "t_stream": list(placed.model.stream),
    }
    work = placed.task.work
    return {**facts, "padded_tiles": list(work.shape[1:])} if any(work.padding) else facts


def _padding_note(placed: PlacedOp) -> str:
    (_, rows, cols), padded = placed.task.node.tiles, placed.task.work.shape
    return f"{placed.task.name} is padded from {rows} x {cols} tiles to {padded.rows} x {padded.cols}."
