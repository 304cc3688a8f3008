"""Any command, run in place with no preset. Whatever it leaves of either stack's files is still gathered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilescope.knobs import pybuda, ttmetal
from tilescope.runs.adapter import Toolchain
from tilescope.toolchains.shared.stacks import StackAdapter

if TYPE_CHECKING:
    from tilescope.model.report import Reader


def _readers() -> Sequence[Reader]:
    from tilescope.readers import own_figures

    return [own_figures.READER]


TOOLCHAIN = Toolchain(
    name="plain",
    title="Any command",
    catalogues=lambda python: [pybuda.catalogue(), ttmetal.catalogue()],
    readers=_readers,
    adapter=StackAdapter,
)
