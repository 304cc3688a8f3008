"""A program that uses nvFuser. That needs a GPU, so this is tested with a stand-in that prints its logs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tilescope.knobs import Catalogue
from tilescope.runs.adapter import Adapter, Toolchain
from tilescope.runs.run import Run
from tilescope.toolchains.nvfuser import knobs as nvfuser
from tilescope.toolchains.shared import evidence
from tilescope.toolchains.shared.gathering import Gatherer, Place


class NvfuserAdapter(Adapter):
    """Dumps are printed, but for those that go to files in the working folder."""

    def __init__(self, run: Run, catalogues: Sequence[Catalogue]) -> None:
        super().__init__(run, catalogues)
        self._gatherer = Gatherer(self.files)
        self._gatherer.watch(Place(Path(self.request.cwd or "."), ["__tmp_*"], "dumps"))

    def collect(self) -> None:
        self._gatherer.gather(final=True)


TOOLCHAIN = Toolchain(
    name="nvfuser",
    title="nvFuser",
    catalogues=lambda python: [nvfuser.catalogue()],
    adapter=NvfuserAdapter,
    claims=lambda request: evidence.points_to(
        request, knobs="NVFUSER_", words=r"\b(import|from) nvfuser|NVFUSER_"
    ),
)
