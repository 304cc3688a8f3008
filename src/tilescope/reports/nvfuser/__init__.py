"""What nvFuser prints: propagation steps and profiler tables. Written from its source and public logs."""

from tilescope.reports.nvfuser.propagation import Propagation
from tilescope.reports.nvfuser.reader import READER

__all__ = ["READER", "Propagation"]
