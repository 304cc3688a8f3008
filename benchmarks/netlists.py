"""Opening the 961-op netlist, against a bare load of the same file by PyYAML's C loader. CPU time."""

import os
import sys
import time
from pathlib import Path

import yaml

from tilescope.netlist import find_deadlock, netlist_text, read_netlist, simulate
from tilescope.readers.opening import read_paths
from tilescope.runs import toolchains

CORPUS = Path(os.environ.get("TILESCOPE_CORPUS", Path(__file__).parents[2] / "shared"))
PATH = CORPUS / "pybuda/data/netlists/bert_large_24enc_wh.yaml"
ROUNDS = 3


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    netlist, readers = read_netlist(PATH), toolchains.readers()
    tasks = {
        "PyYAML's C loader": lambda: yaml.load(PATH.read_text(), yaml.CSafeLoader),
        "open (target: under 2)": lambda: read_paths([PATH], readers),
        "write": lambda: netlist_text(netlist),
        "deadlock check": lambda: find_deadlock(netlist),
        "simulate": lambda: simulate(netlist),
    }
    rounds = [[seconds(work) for work in tasks.values()] for _ in range(ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    print(f"{PATH.name:28}{'seconds':>8}{'ratio':>8}")
    for name, taken in zip(tasks, best, strict=True):
        print(f"{name:28}{taken:8.3f}{taken / best[0]:8.2f}")


if __name__ == "__main__":
    if not PATH.is_file():
        sys.exit("The corpus of real files was not found. Point TILESCOPE_CORPUS at it.")
    main()
