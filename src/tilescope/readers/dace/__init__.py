"""What DaCe leaves: timing reports, generated code, and the errors in its output."""

from tilescope.readers.dace.reader import READER

__all__ = ["READER"]
