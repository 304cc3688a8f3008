"""The TT-NN op profiler's CSV: device time, gaps, utilisation and advice for each op."""

from __future__ import annotations

from tilescope.io.tables import find_header
from tilescope.model.report import Reader
from tilescope.readers.profiler.capture import REQUIRED
from tilescope.readers.profiler.peaks import PEAKS
from tilescope.readers.profiler.profile import GROUPINGS, Profile, ProfileOptions
from tilescope.readers.profiler.report import read_profile

__all__ = ["GROUPINGS", "PEAKS", "READER", "Profile", "ProfileOptions"]

READER = Reader("TT-NN profiler CSV", lambda head, _: find_header(head, REQUIRED) is not None, read_profile)
