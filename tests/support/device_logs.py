"""Made-up device logs and NoC traces in the newest layout."""

import json

HEADER = (
    "ARCH: wormhole_b0, CHIP_FREQ[MHz]: 1000, Max Compute Cores: 64\n"
    "PCIe slot, core_x, core_y, RISC processor type, timer_id, time[cycles since reset], data, run host ID, "
    "trace id, trace id counter, zone name, type, source line, source file, meta data\n"
)
EPOCH = 15_310_221_879_943
"""Real clocks are far beyond 32 bits."""


def mark(zone, kind, cycle, core=(1, 1), processor="BRISC", *, run=0, chip=0, trace=",", data=0):
    place = f"{chip},{core[0]},{core[1]},{processor}"
    return f"{place},7,{EPOCH + cycle},{data},{run},{trace},{zone},{kind},77,kernel.cc,\n"


def zone(name, start, end, *place, **ids):
    return mark(name, "ZONE_START", start, *place, **ids) + mark(name, "ZONE_END", end, *place, **ids)


def kernel(start, end, core=(1, 1), processor="BRISC", **ids):
    """With the firmware's zone around it."""
    family = processor.split("_")[0]
    return zone(f"{family}-FW", start - 20, end + 10, core, processor, **ids) + zone(
        f"{family}-KERNEL", start, end, core, processor, **ids
    )


def write_log(path, *rows):
    path.write_text(HEADER + "".join(rows))
    return path


def three_launches(path, runs=(0, 0, 0), late=3000):
    """On four cores the math kernel takes 5,000 cycles, and the reader 2,000. Core 2-2 is `late`."""
    rows = []
    for number, run in enumerate(runs):
        start = 1_000_000 * (number + 1)
        for core in ((1, 1), (2, 1), (1, 2), (2, 2)):
            rows.append(kernel(start, start + 2000, core, "NCRISC", run=run))
            end = start + 5000 + 100 * number + late * (core == (2, 2))
            rows.append(kernel(start, end, core, "TRISC_1", run=run))
            rows.append(zone("pack", start + 1000, start + 1500, core, "TRISC_1", run=run))
    return write_log(path, *rows)


def call(kind, cycle, core=(1, 1), far=None, size=0, noc=0, processor="BRISC", **more):
    event = {"proc": processor, "sx": core[0], "sy": core[1], "type": kind, "noc": f"NOC_{noc}"}
    ends = {"dx": far[0], "dy": far[1]} if far else {}
    return event | ends | {"num_bytes": size, "timestamp": EPOCH + cycle} | more


def write_trace(path, *calls):
    path.write_text(json.dumps(calls, indent=1))
    return path


def dram_reads(path):
    """Two cores read DRAM at 0-1, early and late."""
    return write_trace(
        path,
        call("READ", 0, (1, 1), (0, 1), 3000),
        call("READ_BARRIER_START", 10, (1, 1)),
        call("READ_BARRIER_END", 260, (1, 1)),
        call("READ", 1999, (3, 2), (0, 1), 6000),
        call("WRITE_", 1000, (3, 2), (5, 2), 64),
    )
