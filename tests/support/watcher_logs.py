"""Small watcher logs written to order, in each format that tt-metal has used."""

import gzip
from pathlib import Path

import tilescope

EXAMPLE = gzip.decompress(
    (Path(tilescope.__file__).parent / "examples/wormhole-hang/watcher.log.gz").read_bytes()
).decode()
IDLE = "GW,W,W,W,W"
KERNELS = {1: "ops/writer.cpp", 2: "ops/reader.cpp", 3: "ops/compute.cpp"}
DISPATCH = {
    8: "tt_metal/impl/dispatch/kernels/cq_prefetch.cpp",
    9: "tt_metal/impl/dispatch/kernels/cq_dispatch.cpp",
}


def record(
    x, y, waypoints=IDLE, *, device=0, op=5, rmsg=None, smsg=None, ids=(1, 2, 3), generation=8, more=""
):
    """A Wormhole worker: running unless its waypoints are the idle ones."""
    codes = waypoints.split(",")
    rmsg = rmsg or ("D0D|BNT" if waypoints == IDLE else "D0G|BNT")
    smsg = smsg or "".join("D" if code == "W" else "G" for code in codes[1:])
    px, py = x + 1 + (x > 3), y + 1 + (y > 4)
    if generation <= 2:
        prefix = f"{f'Device {device}, ' if generation == 2 else ''}Core (x={px},y={py}):   "
    elif generation == 3:
        prefix = f"Device {device}, Worker Core (x={x},y={y})[physical (x={px},y={py})]:  "
    else:
        pair = f"phys(x={px:2},y={py:2})" if generation == 4 else f"virtual(x={18 + x},y={18 + y})"
        prefix = f"Device {device} worker core(x={x:2},y={y:2}) {pair}:"
    width = 3 if generation >= 6 else 0
    text = ",".join(code.rjust(4 if generation >= 3 else 0) for code in codes)
    numbers = "|".join(str(n).rjust(width) for n in (*ids, *(ids[2:] * 2 if generation >= 7 else ())))
    op_id = f" h_id:{str(op).rjust(width)}" if generation >= 5 else ""
    kernels = ("\n" if generation == 8 else "") + f"k_ids:{numbers}" if generation else ""
    return f"{prefix} {text}  rmsg:{rmsg}{op_id} smsg:{smsg} {more}{kernels}\n"


def dispatcher(x, y, waypoint, kernel, **options):
    return record(x, y, f"NTW,{waypoint},W,W,W", op=0, rmsg="H1G|bNt", ids=(0, kernel, 0), **options)


def chip(busy=None, *, rows=8, kernels=None, **options):
    """A whole chip and its kernel table. `busy` maps (x, y) to waypoints or to a whole record."""
    lines = []
    for y in range(rows):
        for x in range(8):
            given = (busy or {}).get((x, y), IDLE)
            lines.append(given if given.endswith("\n") else record(x, y, given, **options))
    table = {0: "blank", **KERNELS, **DISPATCH, **(kernels or {})}
    return "".join(lines) + "".join(f"k_id[{number:3}]: {path}\n" for number, path in table.items())


def dump(number, body, *, every_s=5):
    at = number * every_s
    return f"-----\nDump #{number} at {at:.3f}s\n{body}Dump #{number} completed at {at + 0.01:.3f}s\n"


def log(*bodies, every_s=5):
    dumps = (dump(number, body, every_s=every_s) for number, body in enumerate(bodies, start=1))
    return "At 0.100s starting\nAt 0.200s attach device 0\n" + "".join(dumps)
