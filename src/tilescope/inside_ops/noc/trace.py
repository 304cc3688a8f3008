"""Reading a NoC trace: the calls that each processor of one chip made during one op."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
import pandas as pd

from tilescope import wording
from tilescope.chips.floorplans import FLOOR_PLANS, WORMHOLE_VIRTUAL_ORIGIN, XY, FloorPlan
from tilescope.errors import InputError
from tilescope.inside_ops.noc.routes import NOCS
from tilescope.inside_ops.noc.traffic import BarrierWait, NocTraffic, Transfer
from tilescope.inside_ops.zones import marks
from tilescope.io.structured import load_json
from tilescope.io.text import read_head, read_text
from tilescope.model.status import Basis

MAX_BYTES = 2**29
_TRACED_CHIPS = ("wormhole_b0", "blackhole")
_CAPPED_BYTES = 131_040
_BARRIER = re.compile(r"(READ|WRITE)_BARRIER_(START|END)")


class _NocEvent(msgspec.Struct):
    proc: str
    sx: int
    sy: int
    timestamp: int
    type: str = ""
    noc: str = ""
    dx: int = -1
    dy: int = -1
    num_bytes: int = 0
    mcast_start_x: int = -1
    mcast_start_y: int = -1
    mcast_end_x: int = -1
    mcast_end_y: int = -1
    op_name: str = ""
    src_device_id: int = 0

    @property
    def far_end(self) -> tuple[XY, XY] | None:
        """The first and last tile of a rectangle. NoC 1 gives its corners the other way round."""
        xs, ys = (
            sorted((self.mcast_start_x, self.mcast_end_x)),
            sorted((self.mcast_start_y, self.mcast_end_y)),
        )
        if "MULTICAST" in self.type and min(xs[0], ys[0]) >= 0:
            return (xs[0], ys[0]), (xs[1], ys[1])
        return ((self.dx, self.dy), (self.dx, self.dy)) if min(self.dx, self.dy) >= 0 else None

    @property
    def leaves_the_chip(self) -> bool:
        return self.type.startswith("FABRIC")


def is_trace(head: str) -> bool:
    first = re.match(r"\s*\[\s*\{[^{}]*", head)
    return bool(first and all(f'"{key}"' in head for key in ("proc", "sx", "timestamp")))


def read_trace(path: Path, arch: str | None = None, chip: int | None = None) -> NocTraffic:
    """Of a file with several chips' events, the first event's chip is read unless another is asked for."""
    try:
        events = msgspec.convert(load_json(read_text(path, max_bytes=MAX_BYTES), path), list[_NocEvent])
    except msgspec.ValidationError as error:
        problem = f"is not a whole NoC trace ({error}). Open the file as the profiler wrote it."
        raise InputError(problem, path=path) from None
    warnings: list[str] = []
    events = _of_one_chip(events, chip, path, warnings)
    events.sort(key=lambda event: event.timestamp)
    plan = _plan(events, arch, path, warnings)
    began, ended = (events[0].timestamp, events[-1].timestamp) if events else (0, 0)
    transfers, waits = _transfers(events, plan, began, warnings), _waits(events, began, warnings)
    title = next((event.op_name for event in events if event.op_name), path.name)
    notes = [
        "Bytes and waits are measured. The profiler rounds a transfer up to 32 bytes, and records only "
        "when it was issued. Routes follow the chip's rules, and the floors use tt-npe's rates."
    ]
    return NocTraffic(
        title, plan, transfers, Basis.MEASURED, ended - began, waits, notes=notes, warnings=warnings
    )


def _of_one_chip(
    events: list[_NocEvent], chip: int | None, path: Path, warnings: list[str]
) -> list[_NocEvent]:
    if not events:
        warnings.append(f"{path.name} holds no event, so the op used no NoC or nothing was recorded.")
        return events
    chips = sorted({event.src_device_id for event in events if event.type} or {events[0].src_device_id})
    listed = wording.listing(list(map(str, chips)))
    if chip is not None and chip not in chips:
        raise InputError(f"has no event of chip {chip}, only of {listed}.", path=path)
    if chip is None:
        chip = next((event.src_device_id for event in events if event.type), chips[0])
        if chips[1:]:
            warnings.append(
                f"{path.name} has events of chips {listed}, and only chip {chip} is shown. "
                "`tilescope noc --device N` shows another."
            )
    return [event for event in events if event.src_device_id == chip]


def _plan(events: Sequence[_NocEvent], arch: str | None, path: Path, warnings: list[str]) -> FloorPlan:
    """A trace does not name its chip, so the device log beside it or the tiles that it uses must."""
    if arch is None and (beside := path.with_name(marks.FILE_NAME)).is_file():
        arch = marks.stated_chip(read_head(beside))[0]
    if arch in FLOOR_PLANS:
        return FLOOR_PLANS[arch]
    issuers = {(event.sx, event.sy) for event in events}
    ends = {tile for event in events if not event.leaves_the_chip for tile in event.far_end or ()}

    def misfits(plan: FloorPlan) -> int:
        kinds = plan.tile_kinds
        cannot_issue = sum(kinds.get(tile) not in ("worker", "ethernet") for tile in issuers)
        return cannot_issue + sum(kinds.get(tile) in (None, "router", "arc") for tile in ends)

    def starts_elsewhere(plan: FloorPlan) -> bool:
        return min(issuers, default=None) != (plan.worker_xs[0], plan.worker_ys[0])

    plans = [FLOOR_PLANS[name] for name in _TRACED_CHIPS]
    likeliest, other = sorted(plans, key=lambda plan: (misfits(plan), starts_elsewhere(plan)))
    if events and misfits(likeliest) == misfits(other):
        reason = "" if starts_elsewhere(likeliest) else ", since the first core is that chip's first worker"
        warnings.append(
            f"{path.name} does not say which chip it is from, and its tiles do not settle that. It is routed "
            f"as {likeliest.title}{reason}. If it is {other.title}, set Chip (arch=): {other.arch}."
        )
    return likeliest


def _transfers(events: Sequence[_NocEvent], plan: FloorPlan, began: int, warnings: list[str]) -> pd.DataFrame:
    rows: list[Transfer] = []
    left_out: Counter[str] = Counter()
    states: dict[tuple[int, int, str, bool], tuple[tuple[XY, XY] | None, int]] = {}
    for event in events:
        is_read = event.type.startswith("READ")
        holder, far_end, size = (event.sx, event.sy, event.proc, is_read), event.far_end, event.num_bytes
        if event.type.endswith("SET_STATE"):
            states[holder] = far_end, size or states.get(holder, (None, 0))[1]
            continue
        if is_stateful := "WITH_STATE" in event.type:
            kept_end, kept_size = states.get(holder, (None, 0))
            far_end, size = kept_end or far_end, size or kept_size
        if event.leaves_the_chip:
            left_out["go to another chip through the fabric"] += 1
        elif is_stateful and not (far_end and size):
            left_out["use a state that the trace does not set"] += 1
        elif size > 0 and (far_end is None or event.noc not in NOCS):
            left_out["name no NoC or no far end"] += 1
        elif size > 0 and far_end is not None:
            issuer = event.sx, event.sy
            if not all(tile in plan.tile_kinds for tile in (issuer, *far_end)):
                left_out[f"lie off the grid of {plan.title}"] += 1
                continue
            source, first, last = (far_end[0], issuer, issuer) if is_read else (issuer, *far_end)
            user, cycle = f"{event.sx}-{event.sy} {event.proc}", event.timestamp - began
            rows.append(Transfer(event.noc, *source, *first, *last, size, user, event.type, cycle))
    warnings += [f"Transfers that {reason} are not routed: {count:,}." for reason, count in left_out.items()]
    if plan.arch == "wormhole_b0" and any(
        min(each.sx, each.sy) >= WORMHOLE_VIRTUAL_ORIGIN for each in events
    ):
        warnings.append(
            "Cores from 18-18 up have translated coordinates, which do not say where on the NoC a core is. "
            "Routes need the physical ones, which the profiler's own noc_trace files have."
        )
    if capped := sum(row.bytes == _CAPPED_BYTES for row in rows):
        warnings.append(
            f"Transfers at the largest size that the profiler records, and perhaps larger: {capped:,}."
        )
    return pd.DataFrame(rows, columns=Transfer._fields)


def _waits(events: Sequence[_NocEvent], began: int, warnings: list[str]) -> pd.DataFrame:
    rows, waiting, marks_seen = [], {}, 0
    for event in events:
        if found := _BARRIER.fullmatch(event.type):
            marks_seen += 1
            waiter = event.sx, event.sy, event.proc, found[1].lower()
            if found[2] == "START":
                waiting[waiter] = event.timestamp
            elif (start := waiting.pop(waiter, None)) is not None:
                rows.append(BarrierWait(*waiter, start - began, event.timestamp - start))
    if unpaired := marks_seen - 2 * len(rows):
        warnings.append(f"Barrier starts or ends with no partner are left out of the waits: {unpaired:,}.")
    return pd.DataFrame(rows, columns=BarrierWait._fields)
