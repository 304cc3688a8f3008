"""A user's own tt-metal or TT-NN install."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilescope.knobs import ttmetal
from tilescope.runs.adapter import Toolchain
from tilescope.toolchains.shared import evidence
from tilescope.toolchains.shared.stacks import StackAdapter

if TYPE_CHECKING:
    from tilescope.model.report import Reader


def _readers() -> Sequence[Reader]:
    from tilescope.readers import profiler, watcher

    return profiler.READER, watcher.READER


# No preset: the watcher changes timing and cannot run with the profiler, so it is the user's to choose.
TOOLCHAIN = Toolchain(
    name="tt-metal",
    title="tt-metal or TT-NN",
    catalogues=lambda python: [ttmetal.catalogue()],
    readers=_readers,
    adapter=StackAdapter,
    claims=lambda request: evidence.points_to(
        request, knobs="TT_METAL_|TTNN_|TT_MM_", words=r"\b(ttnn|tt_metal|tracy)\b|TT_METAL_"
    ),
)
