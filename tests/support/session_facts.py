"""What a page ought to show of a session. It runs in the server or kernel, and the walk asks it.

As a script, it is `tilescope serve` with a socket on which each line is answered with the facts.
"""

import gc
import json
import socket
import sys
import threading

from tilescope import cli
from tilescope.model.figures import figure_text
from tilescope.terminal import with_controls
from tilescope.workbench import Workbench


def facts(bench):
    with bench.lock:
        run = bench.current if bench.current and bench.current.exists else None
        figures = bench.report.figures
        return {
            "shown": run.id if run else bench.subject and getattr(bench.subject, "title", None),
            "status": run.status_word if run else bench.report.verdict,
            "figures": {key: figure_text(key, each.value, each.unit) for key, each in figures.items()},
            "tab": bench.tab,
            "toolchain": bench.toolchain,
            "target": bench.target,
            "knobs": dict(bench.knobs),
            "running": bench.job is not None,
            "searching": bench.search is not None and not bench.search.done,
            "reading": bench.reading is not None,
            "error": with_controls(bench.error).replace("`", ""),
            "op": bench.op,
            "rows": len(bench.ops),
            "placed": _placed(bench) if bench.epoch is not None else None,
        }


def _placed(bench):
    cores = bench.report.cores
    is_one_chip = bench.drafts.get("Placement", {}).get("one_chip")
    return sorted(set((bench.cores_on_show() if is_one_chip else cores[cores["epoch"] == bench.epoch])["op"]))


def _answer(connection):
    bench = None
    with connection.makefile("rw") as stream:
        for _ in stream:
            bench = bench or next(each for each in gc.get_objects() if type(each) is Workbench)
            print(json.dumps(facts(bench)), file=stream, flush=True)


if __name__ == "__main__":
    threading.Thread(target=_answer, args=(socket.socket(fileno=int(sys.argv.pop(1))),), daemon=True).start()
    cli.main()
