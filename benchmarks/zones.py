"""Opening a device log of 2 million rows, against a bare Arrow read of it; and what the timeline sends."""

import json
import tempfile
import time
from pathlib import Path

import pyarrow.csv as arrow_csv

import tilescope as ts
from tilescope.inside_ops.zones import cores, timeline
from tilescope.inside_ops.zones.log import ZoneFile
from tilescope.views.tabs.inside.zone_timeline import bar_columns

HEADER = (
    "ARCH: wormhole_b0, CHIP_FREQ[MHz]: 1000, Max Compute Cores: 64\n"
    "PCIe slot, core_x, core_y, RISC processor type, timer_id, time[cycles since reset], data, run host ID, "
    "trace id, trace id counter, zone name, type, source line, source file, meta data\n"
)
SOURCE = "/home/user/tt-metal/tt_metal/hw/firmware/src/tt-1xx/brisc.cc"
PROCESSORS = ("BRISC", "NCRISC", "TRISC_0", "TRISC_1", "TRISC_2")
CORES = [(x, y) for x in (1, 2, 3, 4, 6, 7, 8, 9) for y in (1, 2, 3, 4, 5, 7, 8, 9)]
LAUNCHES = 1563
MARKS = (("FW", "START", 0), ("KERNEL", "START", 900), ("KERNEL", "END", 30_000), ("FW", "END", 30_100))


def write_log(path, has_ids):
    """As the profiler writes it: core by core, and within a core processor by processor."""
    with path.open("w") as stream:
        stream.write(HEADER)
        for x, y in CORES:
            for processor in PROCESSORS:
                family = processor.split("_")[0]
                stream.writelines(
                    f"0,{x},{y},{processor},55711,{15 * 10**12 + 10**6 * launch + offset + 7 * x * y},0,"
                    f"{1024 * (launch + 1) * has_ids},,,{family}-{zone},ZONE_{kind},433,{SOURCE},\n"
                    for launch in range(LAUNCHES)
                    for zone, kind, offset in MARKS
                )


def timed(work):
    began = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - began[0], time.process_time() - began[1]


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "profile_log_device.csv")
    works = (lambda: ts.open(path), lambda: arrow_csv.read_csv(path, arrow_csv.ReadOptions(skip_rows=1)))
    for has_ids in (False, True):
        write_log(path, has_ids)
        ours, bare = (
            min(times) for times in zip(*([timed(work) for work in works] for _ in range(3)), strict=True)
        )
        print(
            f"{'With' if has_ids else 'Without'} run ids: {ours[0]:.2f} s against {bare[0]:.2f} s, "
            f"{ours[0] / bare[0]:.1f}x by the clock and {ours[1] / bare[1]:.1f}x in CPU time (at most 3x)"
        )
    log = ts.open(path).part(ZoneFile).read()
    lanes = timeline.lanes(
        log, cores.chosen(log.zones, cores.ALL_KERNELS), ["x", "y", "processor"], log.zones
    )
    sent = bar_columns(log, lanes, lanes.extent)
    print(
        f"Of {len(lanes.bars):,} kernels the browser gets {len(sent['left']):,} bars, "
        f"{len(json.dumps(sent)) / 1e6:.1f} MB."
    )
