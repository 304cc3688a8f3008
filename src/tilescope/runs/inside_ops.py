"""What happens inside an op, as tables: the zones on each core, and the traffic on the NoC."""

from __future__ import annotations

import os
from typing import TypeAlias

import pandas as pd

from tilescope.analysis.epoch_traffic import epoch_traffic
from tilescope.errors import InputError
from tilescope.inside_ops.noc.traffic import NocTraffic
from tilescope.inside_ops.zones.cores import ALL_KERNELS, core_table
from tilescope.inside_ops.zones.log import ZoneFile, ZoneLog
from tilescope.model.report import Report
from tilescope.readers.inside_ops import NocTraces
from tilescope.runs.opening import report_of
from tilescope.runs.run import Run

Subject: TypeAlias = "str | os.PathLike[str] | Run | Report"


def zones(
    subject: Subject, by: str = "zone", *, launch: int | None = None, zone: str | None = None
) -> pd.DataFrame:
    """The zones of the device profiler's log, in cycles. All figures are measured.

    Args:
        subject: A profile_log_device.csv, or a folder, run or report that holds one.
        by: "zone" for a row for each zone of each processor, "launch" for each launch, "core" for each core.
        launch: Only this launch, counting from 1.
        zone: For "core", a zone's name, or a processor and a name as in "BRISC BRISC-KERNEL".
            All kernels if left out.
    """
    check_zone_is_used(by, zone)
    return zone_rows(log_of(subject), by, launch, zone)


def noc(
    subject: Subject,
    by: str = "link",
    *,
    trace: str | None = None,
    epoch: int | None = None,
    device: int | None = None,
    arch: str | None = None,
) -> pd.DataFrame:
    """The load on the NoC: measured in a trace, or estimated for one input through an epoch of a netlist.

    Args:
        subject: A NoC trace or a netlist, or a folder, run or report that holds them.
        by: "link" for each link, the busiest first; "tile" for each tile's bytes and waits; "transfer" for
            each transfer; "floor" for the least time that the busiest link and DRAM controller need.
        trace: Of several traces, a part of one's file name.
        epoch: Of a netlist, the epoch. The first if left out.
        device: Of an epoch on several chips, the chip.
        arch: "wormhole_b0" or "blackhole", where a trace's tiles do not settle that.
    """
    return traffic_rows(traffic_of(subject, trace, epoch, device, arch), by)


def check_zone_is_used(by: str, zone: str | None) -> None:
    if zone is not None and by != "core":
        raise InputError(f"A zone is chosen only for the list by core, and this list is by {by}.")


def log_of(subject: Subject) -> ZoneLog:
    report = report_of(subject)
    if (file := report.part(ZoneFile)) is None:
        what = "There is no device log here."
        if report.part(NocTraces) is not None:
            what = "There is a NoC trace here, which `tilescope noc` reads, but no device log."
        raise InputError(
            f"{what} Run with TT_METAL_DEVICE_PROFILER=1, and open "
            "generated/profiler/.logs/profile_log_device.csv."
        )
    return file.read()


def zone_rows(log: ZoneLog, by: str, launch: int | None, zone: str | None) -> pd.DataFrame:
    chosen = log.of(launch)
    if by == "zone":
        return log.zone_table(chosen)
    if by == "launch":
        return log.launch_table[log.launch_table["launch"].isin(chosen["launch"])].reset_index(drop=True)
    if by == "core":
        return core_table(log, chosen, zone or ALL_KERNELS)
    raise InputError(f"Zones are listed by zone, launch or core, not by {by!r}.")


def traffic_of(
    subject: Subject, trace: str | None, epoch: int | None, device: int | None, arch: str | None
) -> NocTraffic:
    report = report_of(subject, arch=arch) if arch else report_of(subject)
    if (traces := report.part(NocTraces)) is None:
        if report.part(ZoneFile) is not None:
            raise InputError(
                "There is a device log here, which `tilescope zones` reads, but no NoC trace. Run with "
                "TT_METAL_DEVICE_PROFILER_NOC_EVENTS=1, and open the noc_trace files beside the log."
            )
        if trace is not None or arch is not None:
            raise InputError("There is no NoC trace here, so neither a trace nor its chip can be chosen.")
        return epoch_traffic(report, epoch, device, only_that_chip=True)
    if epoch is not None:
        raise InputError("A NoC trace has no epochs, which only a netlist has. Leave the epoch out.")
    if device is not None:
        traces = traces.of_chip(device)
    if trace is None and len(traces.paths) > 1:
        names = ", ".join(path.name for path in traces.paths[:4])
        raise InputError(
            f"There are {len(traces.paths):,} traces, such as {names}. Choose one with Trace (trace=)."
        )
    return traces.read(traces.named(trace or ""), device)


def traffic_rows(traffic: NocTraffic, by: str) -> pd.DataFrame:
    tables = {"link": "links", "tile": "tiles", "transfer": "listing", "floor": "floors"}
    if by not in tables:
        raise InputError(f"Traffic is listed by link, tile, transfer or floor, not by {by!r}.")
    table: pd.DataFrame = getattr(traffic, tables[by])
    return table.copy()
