"""Parsing and diagnosis of a large watcher log, against a loop that applies one regex to each line.

    python benchmarks/watcher.py [--gigabyte]

Each figure is taken in a fresh process: CPU time, and the growth of the peak resident size.
"""

from __future__ import annotations

import argparse
import functools
import gzip
import itertools
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from tilescope import watcher

EXAMPLE = Path(watcher.__file__).parents[1] / "examples/wormhole-hang/watcher.log.gz"
PREFIX = re.compile(
    r"(?:D?evice (?P<dev>\d+),? )?"
    r"(?:(?P<kind>worker|(?:active |idle )?ethnet|acteth|idleth|dram|dispatch|Worker|Ethnet) )?"
    r"[Cc]ore ?\(x= *(?P<x>\d+),y= *(?P<y>\d+)\)(?: virtual\(x= *(?P<vx>\d+),y= *(?P<vy>\d+)\))?"
    r"(?:(?: phys|\[physical )\(x= *(?P<px>\d+),y= *(?P<py>\d+)\)\]?)?:(?P<rest>.*)"
)
WAITS = ("CWFW", "CRBW", " NSW", "NARW", "NWBW")
LOGS = (
    ("hung", 8),
    ("one long op", 8),
    ("new op every dump", 8),
    ("CI prefix", 8),
    ("hung", 1),
    ("one long op", 1),
    ("one long op", 4),
    ("new op every dump", 5),
    ("whole model", 4),
    ("whole model", 5),
    ("whole model", 8),
    ("32 chips", 8),
    ("32 chips, no tables", 8),
)
"""What the chip does, and the generation of the log's format."""


def bodies(kind: str, hung: str) -> Iterator[str]:
    """The text of each dump. `hung` is the last dump of the bundled example."""
    chance = random.Random(0)
    if kind == "whole model":
        yield from model_bodies(chance)
    if kind.startswith("32 chips"):
        # With no kernel table, nothing but its number tells where one chip ends and the next begins.
        hung = re.sub(r"(?m)^(?:k_id\[|Stack usage|\t).*\n", "", hung) if "no tables" in kind else hung
        hung = "".join(hung.replace("Device 0", f"Device {device}") for device in range(32))
    for op in itertools.count(1):
        if kind == "hung":
            yield hung
        elif kind == "one long op":
            yield re.sub(" NSW|CRBW", lambda _: chance.choice(WAITS), hung)
        elif kind == "CI prefix":
            yield re.sub(r"(?m)^(?=.)", lambda _: f"2026-01-01T10:00:00.{chance.randrange(10**7):07}Z ", hung)
        else:
            busy = hung.replace("H0D|bnt h_id:  0 smsg", "D0D|BNT h_id:  1 smsg").replace(
                "h_id:  1", f"h_id:{op:3}"
            )
            yield re.sub(" NSW|CRBW", lambda _: chance.choice(WAITS), busy)


def model_bodies(chance: random.Random) -> Iterator[str]:
    """The hardest case, in which few lines repeat: each dump meets another of 200 programs at work."""
    ran = {(x, y): (0, (0, 0, 0)) for y in range(8) for x in range(8)}
    for op in itertools.count(1):
        first = 1 + 3 * chance.randrange(200)
        columns, rows = chance.choice([(8, 8), (8, 8), (8, 7), (8, 4), (4, 4), (1, 1)])
        lines = []
        for x, y in ran:
            codes, letter = "  GW,   W,   W,   W,   W", "D"
            if x < columns and y < rows:
                ran[x, y] = op, (first, first + 1, first + 2)
                codes, letter = f"{chance.choice(WAITS)},{chance.choice(WAITS)},UPMD,MWDD,   K", "G"
            op_id, ids = ran[x, y]
            lines.append(
                f"Device 0 worker core(x={x:2},y={y:2}) virtual(x={18 + x},y={18 + y}): {codes}  "
                f"rmsg:D0{letter}|BNT h_id:{op_id:3} smsg:{letter * 4} \n"
                f"k_ids:{'|'.join(f'{n:3}' for n in (*ids, ids[2], ids[2]))}\n"
            )
        seen = sorted({n for _, ids in ran.values() for n in ids})
        lines += [f"k_id[{n:3}]: ttnn/cpp/ttnn/operations/device/kernels/kernel_{n}.cpp\n" for n in seen]
        yield "".join(lines)


def in_format(body: str, generation: int) -> str:
    """A dump in today's format as generation 5 (unpadded ids), 4 (no op id) or 1 (no padding) prints it."""
    if generation == 8:
        return body
    body = re.sub(r"\nk_ids: *(\d+)\| *(\d+)\| *(\d+).*", r"k_ids:\1|\2|\3", body)
    body = re.sub(r"k_id\[ +", "k_id[", body.replace("idleth", "ethnet").replace("\nk_ids:  ", "k_id:"))
    body = re.sub(r"h_id: *(\d+) ", r"h_id:\1 " if generation == 5 else "", body)
    if generation == 1:
        body = re.sub(r"(?m)^(?:Device 0 ethnet|Stack usage|\t).*\n", "", body)
        return re.sub(
            r"Device.*virtual(\S+) (.*) rmsg", lambda m: f"Core {m[1]}  {m[2].replace(' ', '')} rmsg", body
        )
    return body if generation == 5 else body.replace("virtual", "phys")


def write_log(path: Path, kind: str, size_bytes: float, generation: int = 8) -> None:
    text = gzip.decompress(EXAMPLE.read_bytes()).decode()
    hung = text.rpartition("-----\n")[2].split("\n", 1)[1].rpartition("Dump #")[0]
    converted = functools.lru_cache(maxsize=1)(in_format)
    with path.open("w") as stream:
        written = stream.write(text.partition("-----\n")[0])
        for n, body in enumerate(bodies(kind, hung), start=1):
            end = f"Dump #{n} completed at {n}.004s\n" if generation > 1 else ""
            written += stream.write(f"-----\nDump #{n} at {n}.000s\n{converted(body, generation)}{end}")
            if written >= size_bytes:
                return


def measure(what: str, path: Path) -> None:
    before_bytes, began = psutil.Process().memory_info().rss, time.process_time()
    if what == "regex":
        with path.open() as stream:
            records = sum(1 for line in stream if PREFIX.search(line))
    else:
        records = watcher.diagnose(watcher.read(path)).log.record_count
    seconds = time.process_time() - began
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(json.dumps([seconds, (peak_bytes - before_bytes) / 1e6, records]))


def measured(what: str, path: Path) -> list[float]:
    command = [sys.executable, __file__, "--measure", what, str(path)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def around(slow: Callable[[], list[float]], path: Path, repeats: int) -> tuple[list[float], list[float]]:
    """Our mean figures on `path` just before and after a slow measurement, and that measurement's.

    The best of a few short runs would catch a quiet moment of the machine, which a long run cannot.
    """
    before = [measured("ours", path) for _ in range(repeats)]
    other = slow()
    after = [measured("ours", path) for _ in range(repeats)]
    return [statistics.fmean(column) for column in zip(*before, *after, strict=True)], other


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabyte", action="store_true", help="also read 1 GB, which needs that much disk")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure[0], Path(options.measure[1]))
    print("Logs of 100 MB. The targets: 5x where most lines repeat, in under 100 MB.")
    print("Logs of 32 chips have 127 MB and a new op in every dump. The target: 3x.")
    print(f"{'':<20}{'format':>7}{'regex s':>9}{'ours s':>9}{'faster':>9}{'extra MB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "watcher.log")
        for kind, generation in LOGS:
            write_log(path, kind, 127e6 if kind.startswith("32 chips") else 1e8, generation)
            ours, (peer_s, _, expected) = around(lambda: measured("regex", path), path, repeats=2)
            seconds, extra_mb, records = ours
            assert records == expected, (records, expected)
            times = f"{peer_s:>9.2f}{seconds:>9.2f}{peer_s / seconds:>8.1f}x"
            print(f"{kind:<20}{generation:>7}{times}{extra_mb:>10.0f}")
        if options.gigabyte:
            large = path.with_name("large.log")
            write_log(path, "one long op", 1e8)
            write_log(large, "one long op", 1e9)
            (small_s, *_), (seconds, extra_mb, _) = around(lambda: measured("ours", large), path, repeats=5)
            growth = f"{seconds / small_s:.1f}x the time for 10x the size"
            print(f"1 GB, one long op: {seconds:.1f} s, {growth}, {extra_mb:.0f} MB")


if __name__ == "__main__":
    main()
