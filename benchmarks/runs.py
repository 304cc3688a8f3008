"""How the cost of listing runs grows with their number. Run: python benchmarks/runs.py

Each store holds copies of one real compile's record, and every tenth run is named. Times are CPU time. The
small store is listed ten times for each listing of the large one, in turns, so that both meet like noise.
"""

import contextlib
import io
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tilescope.cli import runs
from tilescope.runs import Request, Store, launch

FEW, MANY, TARGET = 200, 2000, 12


def filled(root, record, count):
    store = Store(root)
    for number in range(1, count + 1):
        (folder := root / "runs" / str(number)).mkdir(parents=True)
        shutil.copy(record, folder)
        if number % 10 == 0:
            store.label(number, name=f"try {number}")
    return store


def command(store):
    os.environ["TILESCOPE_HOME"] = str(store.root)
    with contextlib.redirect_stdout(io.StringIO()):
        runs.command()


def cost_s(work, store, times):
    began = time.process_time()
    for _ in range(times):
        work(store)
    return (time.process_time() - began) / times


def main():
    ways = {
        "summaries(), new Store": lambda store: Store(store.root).summaries(),
        "summaries(), again": Store.summaries,
        "tilescope runs": command,
    }
    with tempfile.TemporaryDirectory() as scratch:
        run = launch(Request(model="example:mlp"), Store(Path(scratch, "real"))).result()
        few, many = [
            filled(Path(scratch, str(count)), run.folder / "run.json", count) for count in (FEW, MANY)
        ]
        print(f"{'':24}{FEW:>6} runs{MANY:>6} runs  ratio (target for a new Store: {TARGET})")
        for name, work in ways.items():
            tries = [(cost_s(work, few, MANY // FEW), cost_s(work, many, 1)) for _ in range(5)]
            few_s, many_s = map(statistics.median, zip(*tries, strict=True))
            print(f"{name:24}{1000 * few_s:8.1f} ms{1000 * many_s:8.1f} ms  {many_s / few_s:5.1f}")


if __name__ == "__main__":
    main()
