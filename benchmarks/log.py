"""The Log tab's work on a million lines, beside one pass of a plain Python search over the same file."""

import tempfile
import time
from pathlib import Path

from tilescope.model.report import ReadOptions
from tilescope.readers.log_pages import LogQuery, Pager
from tilescope.readers.pybuda_log import READER

LINES = 1_000_000
SOURCES = ("Balancer", "Placer", "GraphSolver", "pybuda.compile:run:120")


def line(number):
    level = "ERROR" if number % 100_000 == 99_999 else ("INFO", "DEBUG")[number % 2]
    head = f"\x1b[32m2024-07-01 10:00:00.{number % 1000:03}\x1b[0m | \x1b[1m{level:8}\x1b[0m"
    return (
        f"{head} | {SOURCES[number % 4]:15} - Placing matmul_{number} on a 2x4 grid in epoch {number // 90}\n"
    )


def cpu_s(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "compile.log")
        with path.open("w") as log:
            log.writelines(map(line, range(LINES)))
        pager = Pager(path)

        def follow():
            with path.open("a") as log:
                log.writelines(map(line, range(1000)))
            pager.page(LogQuery("MATMUL_77"))

        baseline_s = cpu_s(lambda: [text for text in path.open() if "matmul_77" in text.lower()])
        print(f"{'plain Python search':28} {baseline_s * 1000:7,.0f} ms")
        for title, work in {
            "read the verdict": lambda: READER.read([path], ReadOptions()),
            "index, first page": lambda: pager.page(LogQuery()),
            "jump to an error": lambda: pager.page(LogQuery(around=500_000)),
            "filter by level and source": lambda: pager.page(LogQuery(level="info", source="Balancer")),
            "search": lambda: pager.page(LogQuery("MATMUL_77")),
            "next page": lambda: pager.page(LogQuery("MATMUL_77", first=200)),
            "follow 1,000 new lines": follow,
        }.items():
            seconds = cpu_s(work)
            print(f"{title:28} {seconds * 1000:7,.0f} ms {seconds / baseline_s:6.2f}x")


if __name__ == "__main__":
    main()
