"""Name the tensors in the way of a memory error, from a capture or database of the same run."""

from __future__ import annotations

from collections.abc import Iterator

from tilescope.model.report import Report
from tilescope.readers.failures.templates import Facts
from tilescope.readers.l1 import Holder, L1Timeline


def could_name(facts: Facts, report: Report) -> bool:
    has_key = "l1_buffer_at" in facts or (facts.get("buffer_type") == "L1" and facts.get("allocated"))
    return bool(has_key) and report.part(L1Timeline) is not None


def in_the_way(facts: Facts, report: Report) -> Facts:
    """Nothing unless some op's tensors agree with the message to the byte, which shows it is the same run."""
    for op, tensors in _tensors_by_op(report):
        if "l1_buffer_at" in facts:
            placed = sorted((each for each in tensors if each.address), key=lambda each: each.address or 0)
            if placed and placed[0].address == facts["l1_buffer_at"]:
                end = max(facts.get("cb_end", 0), facts["l1_buffer_at"] + 1)
                overlapped = [each for each in placed if (each.address or 0) < end]
                return _described(op, overlapped) | {"op": op, "arch": report.chip and report.chip.arch}
        elif sum(each.bytes_per_core for each in tensors) == facts["allocated"]:
            return _described(op, sorted(tensors, key=lambda each: -each.bytes_per_core))
    return {}


def _tensors_by_op(report: Report) -> Iterator[tuple[str, list[Holder]]]:
    """The last op first, since a capture ends where its run failed."""
    for timeline in report.parts:
        if isinstance(timeline, L1Timeline):
            for op, l1 in reversed(list(timeline.maps.items())):
                yield op, [holder for holder in l1.holders if holder.role != "circular buffers"]


def _described(op: str, tensors: list[Holder]) -> Facts:
    rows = [
        {
            "name": each.label if each.label != each.role else f"{each.role} of {op}",
            "detail": each.detail,
            "address": each.address,
            "per_bank": each.bytes_per_core,
        }
        for each in tensors
    ]
    names = [f"{row['name']} ({row['per_bank']:,} B a core)" for row in rows]
    return {"in_the_way": rows, "tensor_names": names, "first_tensor": rows[0]["name"]}
