"""`tilescope ops` against tt-perf-report from PyPI, each as a whole process that writes the per-op CSV.

The input is the corpus's largest capture, as it is and repeated to 100,000 rows. The peer gets a virtual
environment of its own under $TILESCOPE_HOME, unless TT_PERF_REPORT names its executable.
"""

import gzip
import itertools
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tilescope.runs import Store

CORPUS = Path(os.environ.get("TILESCOPE_CORPUS", Path(__file__).parents[2] / "shared"))
PEER = "tt-perf-report==1.4.1"
CASES = [(None, 3, 1, None), (100_000, 1, 15, 0.5)]  # Rows, repeats, least speed-up, most memory.


def peer_program():
    if given := os.environ.get("TT_PERF_REPORT"):
        return Path(given)
    folder = Store().root / "peers" / "tt-perf-report"
    if not (folder / "bin/tt-perf-report").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", PEER], check=True)
    return folder / "bin/tt-perf-report"


def measure(command, folder):
    """CPU seconds and peak resident MiB."""
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    with gzip.open(CORPUS / "ttnn-perf/data/wh_clip_encoder_2.csv.gz") as largest:
        header, *rows = largest
    ours = [sys.executable, "-m", "tilescope", "ops", "capture.csv", "--csv", "ours.csv"]
    theirs = [peer_program().absolute(), "capture.csv", "--no-color", "--csv", "theirs.csv"]
    print("    rows  peer s  ours s  speed-up  peer MiB  ours MiB  memory")
    with tempfile.TemporaryDirectory() as folder:
        for count, repeats, least_speed_up, most_memory in CASES:
            count = count or len(rows)
            with Path(folder, "capture.csv").open("wb") as capture:
                capture.writelines([header, *itertools.islice(itertools.cycle(rows), count)])
            peer_s, peer_mib = min(measure(theirs, folder) for _ in range(repeats))
            our_s, our_mib = min(measure(ours, folder) for _ in range(3))
            met = peer_s / our_s >= least_speed_up and our_mib / peer_mib <= (most_memory or float("inf"))
            print(
                f"{count:8,} {peer_s:7.2f} {our_s:7.2f} {peer_s / our_s:8.1f}x {peer_mib:9,.0f} "
                f"{our_mib:9,.0f} {our_mib / peer_mib:6.2f}x  "
                f"{'met' if met else 'MISSED'}: {least_speed_up}x faster"
                + (f", {most_memory}x the memory" if most_memory else "")
            )


if __name__ == "__main__":
    main()
