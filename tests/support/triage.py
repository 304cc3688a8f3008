"""Small outputs of tt-triage written to order, in each of its forms."""

import csv
import io
import sqlite3

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

API = "./tt_metal/hw/inc/api/dataflow/dataflow_api.h"
LLK = "./tt_metal/hw/ckernels/blackhole/metal/llk_io/llk_io.h"
BOXES = {"heavy": box.HEAVY_HEAD, "ascii": box.ASCII, "rounded": box.ROUNDED, "markdown": box.MARKDOWN}


def stack(x, y, processor, kernel, call, line, *, device=0, more=None):
    """A row of a Blackhole worker. With no `call`, it is in firmware."""
    frames = [
        f"#0 0x0000A6CC in {call} () at {LLK if 'trisc' in processor else API} 423:64",
        f"#1 kernel_main () at ./ops/{kernel}.cpp {line}:45",
    ]
    if call is None:
        frames = ["#0 0x00005A34 in main () at ./tt_metal/hw/firmware/src/tt-1xx/trisc.cc 137:17"]
    return {
        "Dev": str(device),
        "Loc": f"{x + 1}-{y + 2} ({x},{y})",
        "RiscV": processor,
        "Kernel ID": "7",
        "Kernel Name": kernel,
        "Go Message": "GO",
        "Waypoint": "X",
        **(more or {}),
        "PC": "0xa6cc",
        "Kernel Callstack": "\n" + "\n".join(frames),
    }


def core(x, y, reader, call, line, **options):
    """A core whose compute kernel and writer starve behind its reader."""
    return [
        stack(x, y, "brisc", "writer", "cb_wait_front", 20, **options),
        stack(x, y, "trisc0", "compute", "llk_wait_tiles", 30, **options),
        stack(x, y, "trisc1", "compute", "llk_math_matmul<(Fidelity)0, 4>", 35, **options),
        stack(x, y, "trisc2", "compute", "llk_pack", 40, **options),
        stack(x, y, "ncrisc", reader, call, line, **options),
    ]


def op(number, cores, name="MatmulDeviceOperation", devices="0"):
    return {
        "Op Id": str(number),
        "Op Name": name,
        "Op Params": "Tensor[0]\n  logical_shape: [1, 64, 32]\n  dtype: BFLOAT16\n  buffer_type: L1",
        "Prev Op Id": str(number - 1),
        "Prev Op Name": "TilizeDeviceOperation",
        "Core Cnt": str(cores),
        "Devices": devices,
        "Cores": "",
    }


def multicast_hang(**options):
    """The sender on (2,1) waits for a semaphore, and three receivers for the sender."""
    rows = [row for x in (0, 1, 3) for row in core(x, 1, "in0_receiver", "noc_semaphore_wait", 88, **options)]
    rows += core(2, 1, "in0_sender", "noc_semaphore_wait_min", 267, **options)
    return {"dump_callstacks": rows, "dump_running_operations": [op(5, 4)]}


def printed(sections, form="csv", width=2000):
    """`sections` maps a script to its rows, or to the lines that it prints in place of a table."""
    out = io.StringIO()
    for script, rows in sections.items():
        out.write(f"\n{script}.py:\n")
        if isinstance(rows, str):
            out.write(rows + "\n")
        elif form == "csv":
            cells = ([cell.replace("\n", "\\n") for cell in row.values()] for row in rows)
            csv.writer(out, lineterminator="\n").writerows([rows[0], *cells])
        else:
            table = Table(*rows[0], box=BOXES[form])
            for row in rows:
                table.add_row(*map(Text, row.values()))
            Console(file=out, width=width).print(table)
    return out.getvalue()


def write_database(path, sections, diagnostics=()):
    connection = sqlite3.connect(path)
    connection.execute("CREATE TABLE diagnostics (Script, Type, Device, Location, RISC, Message)")
    connection.executemany("INSERT INTO diagnostics VALUES (?, ?, ?, ?, ?, ?)", diagnostics)
    for script, rows in sections.items():
        connection.execute(f"CREATE TABLE {script} ({', '.join(map(repr, rows[0]))})")
        marks = ", ".join("?" * len(rows[0]))
        connection.executemany(f"INSERT INTO {script} VALUES ({marks})", [tuple(r.values()) for r in rows])
    connection.commit()
    connection.close()
    return path
