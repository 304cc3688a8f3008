"""When two reports' ops must be mapped rather than paired by name, and what to say of each op then."""

from __future__ import annotations

from tilescope import wording
from tilescope.analysis.mapping.ops import MappedSide, OpMapping, named_alike
from tilescope.model.report import Report
from tilescope.netlist import Netlist
from tilescope.readers.golden_file import GoldenSummary


def mapping_between(after: Report, before: Report) -> OpMapping | None:
    """None where names mean the same on both sides, or a side has no netlist to go by."""
    ours, theirs = after.part(Netlist), before.part(Netlist)
    if ours is None or theirs is None:
        return None
    if not _have_own_names(after, before) and named_alike(ours, theirs):
        return None
    return OpMapping(ours, theirs)


def mapping_warnings(after: Report, before: Report, mapping: OpMapping | None) -> list[str]:
    if mapping is not None:
        return mapping.warnings
    if _have_own_names(after, before) and all(report.fills("epoch") for report in (after, before)):
        return [
            "Ops are paired by name, which is wrong if one side is PyBuda's: its matmul_8 is another op than "
            "the golden device's. With both netlists, ops are paired by weights and structure."
        ]
    return []


def note_on(op: str, side: MappedSide, other: MappedSide) -> str | None:
    """How an op's work is divided in the other netlist, unless one op there does exactly that."""
    found = side.counterparts(op)
    if not found:
        return f"no counterpart: {side.why_unmapped(op)}"
    if op not in side.pairs:
        return f"{'split into' if found[1:] else 'part of'} {wording.some_of(found)}"
    partner = side.pairs[op]
    steps, other_steps = side.graph.steps_of[op], other.graph.steps_of[partner]
    is_same = found == [partner] and other.counterparts(partner) == [op] and len(steps) == len(other_steps)
    return None if is_same else "fused differently"


def _have_own_names(one: Report, other: Report) -> bool:
    """Whether only one is the golden device's, and the other is not just some of its files."""
    golden = [report for report in (one, other) if report.part(GoldenSummary)]
    if len(golden) != 1:
        return False
    rest = other if golden[0] is one else one
    return not rest.ops["name"].isin(golden[0].ops["name"]).all()
