"""What lies where on the device while each call of a program runs."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from tilescope import wording
from tilescope.readers.l1 import MAX_GRID_SIDE, Cores, Holder, L1Map, Role, parse_cores
from tilescope.readers.program.calls import Allocation, ProgramCall, ProgramRun
from tilescope.readers.program.records import LiveBuffer, Ranges

CIRCULAR_BUFFERS: Role = "circular buffers"
_COLUMNS = [
    *("address", "bytes", "holder", "role", "source", "op", "variables"),
    *("on_core", "in_the_way", "used_again"),
]


@functools.lru_cache(maxsize=1024)
def cores_in(ranges: Ranges | None) -> Cores:
    return frozenset(
        (x, y)
        for x0, y0, x1, y1 in ranges or ()
        for x in range(max(x0, 0), min(x1, MAX_GRID_SIDE) + 1)
        for y in range(max(y0, 0), min(y1, MAX_GRID_SIDE) + 1)
    )


def l1_maps(program: ProgramRun) -> Iterator[L1Map]:
    """One for each call."""
    starting, ending = defaultdict(list), defaultdict(list)
    for allocation in program.allocations:
        if allocation.record.type == "L1" and allocation.first < allocation.end:
            starting[allocation.first].append(allocation)
            ending[allocation.end].append(allocation)
    # A tensor's holder is made once for each role, and shared by all the calls that it lives through.
    live: dict[Allocation, dict[Role, Holder]] = {}
    for call in program.calls:
        for allocation in ending.pop(call.position, ()):
            del live[allocation]
        live.update({allocation: {} for allocation in starting.pop(call.position, ())})
        holders = []
        for allocation, by_role in live.items():
            if (role := _role(allocation, call)) not in by_role:
                by_role[role] = _holder(allocation, role)
            holders.append(by_role[role])
        passing = ((call.done and call.done.l1_peak) or 0) - sum(each.bytes_per_core for each in holders)
        if passing > 0:
            holders.append(Holder("the op's own temporaries", "temporary", passing))
        if size := circular_buffer_bytes(program, call):
            cores = cores_in(tuple(each for one in call.form.circular_buffers or () for each in one.cores))
            holders.insert(0, Holder(CIRCULAR_BUFFERS, CIRCULAR_BUFFERS, size, cores or None))
        yield L1Map(tuple(holders))


def circular_buffer_bytes(program: ProgramRun, call: ProgramCall, core: tuple[int, int] | None = None) -> int:
    """On the core that has most, or on one `core` as far as that is known."""
    most = call.form.cb_bytes or 0
    if (refusal := call.refusal) and refusal.cb_end and program.devices:
        most = refusal.cb_end - program.devices[0].l1_base
    if core is not None and refusal and (named := parse_cores(refusal.message)):
        return most if core in named else 0
    if core is None or not (buffers := call.form.circular_buffers):
        return most
    return min(most, sum(each.size for each in buffers if core in cores_in(each.cores)))


def _role(allocation: Allocation, call: ProgramCall) -> Role:
    return (
        "input" if allocation in call.inputs else "output" if allocation in call.outputs else "other tensor"
    )


def _description(allocation: Allocation) -> str:
    record = allocation.record
    return (
        "a buffer of ttnn's own" if record.shape is None else f"{wording.shape(record.shape)} {record.dtype}"
    )


def _holder(allocation: Allocation, role: Role) -> Holder:
    record, label = allocation.record, allocation.maker.name if allocation.maker else "ttnn"
    cores = cores_in(record.cores) or None
    return Holder(label, role, record.bank_bytes, cores, _description(allocation), record.address)


def address_map(
    program: ProgramRun, call: ProgramCall, core: tuple[int, int] | None = None, *, dram: bool = False
) -> pd.DataFrame:
    """A row for each thing in L1, or in a DRAM bank, during a call. The lowest address comes first."""
    told = {each.buffer: each for each in call.refusal.live} if call.refusal else {}
    rows: list[dict[str, object]] = []
    if not dram and program.devices and (size := circular_buffer_bytes(program, call, core)):
        where = {"address": program.devices[0].l1_base, "bytes": size, "on_core": True, "in_the_way": False}
        made = {"source": call.source, "op": call.name, "variables": ()}
        rows.append({**where, **made, "holder": CIRCULAR_BUFFERS, "role": CIRCULAR_BUFFERS})
    last = next((each for each in reversed(program.calls) if each.process == call.process), call)
    for allocation in program.allocations:
        record, maker = allocation.record, allocation.maker
        if (record.type == "DRAM") == dram and allocation.first <= call.position < allocation.end:
            live = told.get(record.buffer)
            rows.append(
                {
                    "address": record.address,
                    "bytes": record.bank_bytes,
                    "holder": _description(allocation),
                    "role": _role(allocation, call),
                    "source": maker and maker.source,
                    "op": maker and maker.name,
                    "variables": tuple(dict.fromkeys(each.name for each in live.holders)) if live else (),
                    "on_core": dram or core is None or not record.cores or core in cores_in(record.cores),
                    "in_the_way": bool(live and live.in_the_way),
                    "used_again": _used_again(allocation, call, live, has_ended=last.done is not None),
                }
            )
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=object)
    table = table.astype({"address": int, "bytes": int, "on_core": bool, "in_the_way": bool})
    return table.sort_values("address", ignore_index=True).replace({float("nan"): None})


def _used_again(
    allocation: Allocation, call: ProgramCall, live: LiveBuffer | None, *, has_ended: bool
) -> str:
    """Where ttnn stopped the program, its future is read from its code. Elsewhere it was seen."""
    if live is not None:
        return live.used_again
    if allocation.last_use >= call.position or allocation in call.outputs:
        return "yes"
    return "no" if has_ended and allocation.record.shape is not None else "unknown"
