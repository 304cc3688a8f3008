"""Peak memory of each notebook's process tree, with JupyterLab's server, against Binder's 2 GB.

Resident sizes are added up, so a library that several processes share counts each time: an upper bound.
Name notebooks to measure only those.
"""

import contextlib
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support import lab  # noqa: E402
from support.notebooks import NOTEBOOKS, run_notebook  # noqa: E402

BINDER_BYTES = 2 * 10**9


def children_bytes():
    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += child.memory_info().rss
    return total


def measure(path, folder):
    # A store of its own, so that no search finds its trials already done.
    os.environ["TILESCOPE_HOME"] = str(folder / "stores" / path.stem)
    peak_bytes, began = 0, time.monotonic()
    with ThreadPoolExecutor() as pool:
        work = pool.submit(run_notebook, path, folder)
        while not work.done():
            peak_bytes = max(peak_bytes, children_bytes())
            time.sleep(0.05)
        work.result()
    return peak_bytes, time.monotonic() - began


def main():
    with tempfile.TemporaryDirectory() as scratch, lab.jupyterlab(Path(scratch)):
        print(f"{'JupyterLab alone':18} {children_bytes() / 1e6:6,.0f} MB")
        for path in NOTEBOOKS:
            if path.stem in sys.argv[1:] or not sys.argv[1:]:
                peak_bytes, seconds = measure(path, Path(scratch))
                share = peak_bytes / BINDER_BYTES
                print(
                    f"{path.stem:18} {peak_bytes / 1e6:6,.0f} MB {share:5.0%} of the limit {seconds:5.0f} s"
                )


if __name__ == "__main__":
    main()
