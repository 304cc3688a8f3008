"""An earlier path of `tilescope.model.report`."""

from tilescope.model.report import CORE_COLUMNS, OP_COLUMNS, Chip, Figure, Reader, ReadOptions, Report
from tilescope.model.status import Basis

__all__ = ["CORE_COLUMNS", "OP_COLUMNS", "Basis", "Chip", "Figure", "ReadOptions", "Reader", "Report"]
