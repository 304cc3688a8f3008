"""`explain` on a 100 MB console log, beside one Python regex over each line, and its memory at two sizes."""

import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tilescope as ts

MEGABYTES = 100
ANY_ERROR = r"TT_FATAL|TT_THROW|Out of Memory|clash with L1|beyond max L1|Timeout|failed to legalize|PCC"
ONE_WORD = "TT_FATAL"
ERROR = (
    "2026-03-01 10:00:00.000 | critical |          Always | TT_FATAL: Out of Memory: Not enough space to "
    "allocate 33554432 B L1 buffer across 64 banks, where each bank needs to store 524288 B, but bank size "
    "is 1393312 B (allocated: 1048576 B, free: 344736 B, largest free block: 344736 B). (assert.hpp:104)\n"
)
ORDINARY = (
    "2026-03-01 10:00:00.{n:03} | info     |           Metal | Watcher checking device 0 (watcher.cpp:373)\n",
    "[1,{rank}]<stdout>: 2026-03-01 10:00:00.{n:03} | INFO     | models.demo:run:627 - Prefilling user {n}\n",
    "\x1b[32m2026-03-01 10:00:00.{n:03}\x1b[0m | \x1b[1mDEBUG   \x1b[0m | ttnn:call:12 - Layer {n} done\n",
    "(EngineCore_DP0 pid=288) INFO 04-24 09:02:54 [loggers.py:127] Avg throughput: {n} tokens/s\n",
    "tests/ttnn/unit_tests/operations/test_matmul.py::test_matmul[m={n}-k=1024-n=4096] PASSED\n",
)
OTHER_ENDS = {
    "ending in a time-out": "TT_THROW: TIMEOUT: device timeout, potential hang detected\n",
    "with a PyBuda compile": "2026-03-01 10:00:00.000 | INFO     | pybuda - Running compile stage autograd\n",
}
REGEX_PROGRAM = (
    "import re, sys; search = re.compile(sys.argv[2]).search; sum(1 for x in open(sys.argv[1]) if search(x))"
)


def write_log(path, megabytes, errors_per_megabyte):
    """It ends in the error, however few others it has."""
    chance = random.Random(0)
    lines = [chance.choice(ORDINARY).format(n=n % 1000, rank=n % 4) for n in range(10_000)]
    for at in chance.sample(range(len(lines)), errors_per_megabyte):
        lines[at] = ERROR
    piece = "".join(lines)
    with path.open("w") as log:
        log.writelines(piece for _ in range(-(-megabytes * 10**6 // len(piece))))
        log.write(ERROR)


def cpu_s(work, path):
    """The best of three. The file is touched each time, so that no earlier result is used again."""
    times = []
    for _ in range(3):
        path.touch()
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def regex_over_lines(path, pattern):
    search = re.compile(pattern).search
    with path.open() as lines:
        return sum(1 for line in lines if search(line))


def whole_process(*arguments):
    """CPU seconds, and the most memory that it held, in MiB."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    words = [sys.executable, "-c", measure, sys.executable, *map(str, arguments)]
    seconds, kibibytes = subprocess.run(words, capture_output=True, check=True).stdout.split()
    return float(seconds), int(kibibytes) / 1024


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "console.log")
        for errors_per_megabyte in (10, 0):
            write_log(path, MEGABYTES, errors_per_megabyte)
            (printed,) = ts.explain(path).problems["count"]
            assert printed == regex_over_lines(path, ONE_WORD)
            ours_s = cpu_s(lambda: ts.explain(path), path)
            print(f"ts.explain, error printed {printed:,} times: {ours_s:.2f} s")
            for title, pattern in (("eight phrases", ANY_ERROR), ("one fixed word", ONE_WORD)):
                theirs_s = cpu_s(lambda pattern=pattern: regex_over_lines(path, pattern), path)
                print(f"  regex of {title:15} {theirs_s:.2f} s   ours is {ours_s / theirs_s:.2f}x")

        for title, last_line in OTHER_ENDS.items():
            write_log(path, MEGABYTES, 0)
            with path.open("a") as log:
                log.write(last_line)
            ours_s = cpu_s(lambda: ts.explain(path), path)
            ratio = ours_s / cpu_s(lambda: regex_over_lines(path, ANY_ERROR), path)
            print(f"ts.explain, {title}: {ours_s:.2f} s, {ratio:.2f}x the regex of eight phrases")

        theirs_s, _ = whole_process("-c", REGEX_PROGRAM, path, ANY_ERROR)
        for megabytes in (MEGABYTES, 10, 4 * MEGABYTES):
            write_log(path, megabytes, 0)
            ours_s, peak = whole_process("-m", "tilescope", "explain", path)
            ratio = f", {ours_s / theirs_s:.2f}x the regex's process" if megabytes == MEGABYTES else ""
            print(f"tilescope explain, {megabytes} MB: {ours_s:.2f} s{ratio}, peak {peak:.0f} MiB")


if __name__ == "__main__":
    main()
