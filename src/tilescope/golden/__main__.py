"""The golden device's process.

`python -m tilescope.golden FOLDER` compiles the request in a run folder. With `--serve` it stays warm,
takes one JSON line for each job on stdin, and abandons a job on SIGUSR1 without losing its caches.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from tilescope.errors import TilescopeError

_DONE = "\x1edone"
_ABANDONED = 130


class _Abandoned(BaseException):
    """Like KeyboardInterrupt, it must pass every `except Exception` on its way out."""


def _serve() -> int:
    asked_to_stop = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: asked_to_stop.set())

    def checkpoint() -> None:
        if asked_to_stop.is_set():
            raise _Abandoned

    # Late, so that a signal during the slow imports finds the handler in place.
    from tilescope.golden.driver import GoldenDevice

    device = GoldenDevice(checkpoint)
    for line in sys.stdin:
        asked_to_stop.clear()
        try:
            job = json.loads(line)
            if "compile" in job:
                code = device.compile(Path(job["compile"]))
            elif "tensors" in job:
                code = device.save_tensors(Path(job["tensors"]), job["op"], Path(job["out"]))
            elif "sensitivity" in job:
                code = device.map_sensitivity(Path(job["sensitivity"]), job["format"], job["of"])
            else:
                code = 0  # Only asked whether this process still lives.
        except _Abandoned:
            code = _ABANDONED
        except TilescopeError as error:
            print(f"Error: {error}")
            code = 2
        except Exception:
            traceback.print_exc(file=sys.stdout)
            code = 1
        print(_DONE, code, flush=True)
    return 0


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        print("Usage: python -m tilescope.golden (FOLDER | --serve). Users want `tilescope compile`.")
        return 2
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    # BLAS's idle threads spin, and take the processors that device arithmetic needs. Set before NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A compile keeps most of what it builds. At the usual pace, a large graph is searched over and over.
    gc.set_threshold(20_000)
    if arguments == ["--serve"]:
        return _serve()
    from tilescope.golden.driver import GoldenDevice

    try:
        return GoldenDevice().compile(Path(arguments[0]))
    except TilescopeError as error:
        print(f"Error: {error}")
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
