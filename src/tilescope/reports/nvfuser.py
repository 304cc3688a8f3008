"""An earlier path of `tilescope.readers.nvfuser`."""

from tilescope.readers.nvfuser import *  # noqa: F403
