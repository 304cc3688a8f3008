"""Any command, run in place with no preset. Whatever it leaves of either stack's files is still gathered."""

from __future__ import annotations

from tilescope.knobs import pybuda, ttmetal
from tilescope.runs.adapter import Toolchain
from tilescope.toolchains.shared.stacks import StackAdapter

TOOLCHAIN = Toolchain(
    name="plain",
    title="Any command",
    catalogues=lambda python: [pybuda.catalogue(), ttmetal.catalogue()],
    adapter=StackAdapter,
)
