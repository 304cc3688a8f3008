"""Any command, under any variables, with nothing gathered but its output."""

from tilescope.runs.adapter import Toolchain

TOOLCHAIN = Toolchain(name="plain", title="Any command")
