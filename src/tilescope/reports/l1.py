"""An earlier path of `tilescope.readers.l1`."""

from tilescope.readers.l1 import *  # noqa: F403
