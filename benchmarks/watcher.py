"""Parsing and diagnosis of a large watcher log, against a loop that applies one regex to each line.

    python benchmarks/watcher.py [--gigabyte]

Each figure is taken in a fresh process: CPU time, and the growth of the peak resident size.
"""

from __future__ import annotations

import argparse
import gzip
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


def bodies(kind: str, hung: str) -> Iterator[str]:
    """The text of each dump. `hung` is the last dump of the bundled example."""
    chance = random.Random(0)
    for op in range(1, 10**9):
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


def write_log(path: Path, kind: str, size_bytes: float) -> None:
    text = gzip.decompress(EXAMPLE.read_bytes()).decode()
    hung = text.rpartition("-----\n")[2].split("\n", 1)[1].rpartition("Dump #")[0]
    with path.open("w") as stream:
        written = stream.write(text.partition("-----\n")[0])
        for n, body in enumerate(bodies(kind, hung), start=1):
            written += stream.write(f"-----\nDump #{n} at {n}.000s\n{body}Dump #{n} completed at {n}.004s\n")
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
    print(
        f"{'100 MB log':<20}{'regex s':>9}{'ours s':>9}{'faster':>9}{'extra MB':>10}   (targets: "
        "5x, under 100)"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "watcher.log")
        for kind in ("hung", "one long op", "new op every dump", "CI prefix"):
            write_log(path, kind, 1e8)
            ours, (peer_s, _, expected) = around(lambda: measured("regex", path), path, repeats=2)
            seconds, extra_mb, records = ours
            assert records == expected, (records, expected)
            print(f"{kind:<20}{peer_s:>9.2f}{seconds:>9.2f}{peer_s / seconds:>8.1f}x{extra_mb:>10.0f}")
        if options.gigabyte:
            large = path.with_name("large.log")
            write_log(path, "one long op", 1e8)
            write_log(large, "one long op", 1e9)
            (small_s, *_), (seconds, extra_mb, _) = around(lambda: measured("ours", large), path, repeats=5)
            growth = f"{seconds / small_s:.1f}x the time for 10x the size"
            print(f"1 GB, one long op: {seconds:.1f} s, {growth}, {extra_mb:.0f} MB")


if __name__ == "__main__":
    main()
