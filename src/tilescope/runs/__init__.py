"""Launch, follow, store and open runs."""

from tilescope.runs.adapter import Adapter, Outcome, Progress, Toolchain
from tilescope.runs.job import Job, launch
from tilescope.runs.opening import open_paths
from tilescope.runs.request import Request
from tilescope.runs.run import Run
from tilescope.runs.store import Store
from tilescope.runs.summary import Summary
from tilescope.runs.worker import Worker

__all__ = [
    "Adapter",
    "Job",
    "Outcome",
    "Progress",
    "Request",
    "Run",
    "Store",
    "Summary",
    "Toolchain",
    "Worker",
    "launch",
    "open_paths",
]
