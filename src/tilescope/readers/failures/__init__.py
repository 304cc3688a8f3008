"""Errors in console output: found through any prefixes, folded, worked out, and given remedies.

`scanning` finds the lines, `matching` reads them by the `catalogue`, and `folding` counts them. Once all
readers' reports are joined, `settling` has `telling` put each into words, and orders them.
"""

from tilescope.readers.failures.reader import READER, PrintedFailures, has_failures
from tilescope.readers.failures.settling import settled

__all__ = ["READER", "PrintedFailures", "has_failures", "settled"]
