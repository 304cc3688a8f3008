"""An earlier path of `tilescope.readers.profiler`."""

from tilescope.readers.profiler import *  # noqa: F403
