"""Any command, run in place with no preset. Whatever it leaves of either stack's files is still gathered."""

from __future__ import annotations

from tilescope.knobs import pybuda, ttmetal
from tilescope.runs.adapter import Toolchain
from tilescope.toolchains.pybuda.remedies import remedies as for_pybuda
from tilescope.toolchains.shared.stacks import StackAdapter
from tilescope.toolchains.ttmetal.toolchain import remedies as for_ttmetal

TOOLCHAIN = Toolchain(
    name="plain",
    title="Any command",
    catalogues=lambda python: [pybuda.catalogue(), ttmetal.catalogue()],
    adapter=StackAdapter,
    remedies=lambda run, problem: [*for_pybuda(run, problem), *for_ttmetal(run, problem)],
)
