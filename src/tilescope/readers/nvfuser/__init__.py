"""What nvFuser prints: propagation steps and profiler tables. Written from its source and public logs."""

from tilescope.readers.nvfuser.propagation import Propagation
from tilescope.readers.nvfuser.reader import READER

__all__ = ["READER", "Propagation"]
