"""What DaCe leaves: timing reports, generated code, and the errors in its output."""

from tilescope.reports.dace.reader import READER

__all__ = ["READER"]
