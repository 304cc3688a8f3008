"""A user's own tt-metal or TT-NN install."""

from __future__ import annotations

from collections.abc import Iterator

from tilescope.knobs import ttmetal
from tilescope.runs import Run
from tilescope.runs.adapter import Toolchain
from tilescope.runs.remedies import MainProblem, Remedy, setting
from tilescope.toolchains.shared import evidence
from tilescope.toolchains.shared.stacks import StackAdapter


class MetalAdapter(StackAdapter):
    timeout_hint = "There is no watcher log. To see where the cores wait, set TT_METAL_WATCHER=1."


def remedies(run: Run, problem: MainProblem) -> Iterator[Remedy]:
    if problem.kind == "hang":
        yield setting("Rule out fast dispatch", "TT_METAL_SLOW_DISPATCH_MODE")
        yield setting("Rule out stale L1 contents", "TT_METAL_CLEAR_L1")


# No preset: the watcher changes timing and cannot run with the profiler, so it is the user's to choose.
TOOLCHAIN = Toolchain(
    name="tt-metal",
    title="tt-metal or TT-NN",
    catalogues=lambda python: [ttmetal.catalogue()],
    adapter=MetalAdapter,
    remedies=remedies,
    claims=lambda request: evidence.points_to(
        request, knobs="TT_METAL_|TTNN_|TT_MM_", words=r"\b(ttnn|tt_metal|tracy)\b|TT_METAL_"
    ),
)
