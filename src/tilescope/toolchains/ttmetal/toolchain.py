"""A user's own tt-metal or TT-NN install."""

from __future__ import annotations

from tilescope.knobs import ttmetal
from tilescope.runs.adapter import Toolchain
from tilescope.toolchains.shared import evidence
from tilescope.toolchains.shared.stacks import StackAdapter

# No preset: the watcher changes timing and cannot run with the profiler, so it is the user's to choose.
TOOLCHAIN = Toolchain(
    name="tt-metal",
    title="tt-metal or TT-NN",
    catalogues=lambda python: [ttmetal.catalogue()],
    adapter=StackAdapter,
    claims=lambda request: evidence.points_to(
        request, knobs="TT_METAL_|TTNN_|TT_MM_", words=r"\b(ttnn|tt_metal|tracy)\b|TT_METAL_"
    ),
)
