"""tt-mlir's `ttmlir-opt`: the knobs become its pipeline argument, and the MLIR it writes is read."""

from __future__ import annotations

import dataclasses
import re
import shutil
import time
from pathlib import Path

from tilescope.errors import InputError
from tilescope.io.processes import Command
from tilescope.runs.adapter import Adapter, Toolchain
from tilescope.toolchains.ttmlir import knobs as ttmlir

_PIPELINE = re.compile(r"--?ttir-to-ttnn-\w+-pipeline(=|$)")
_OUTPUT = "ttnn.mlir"
_CLOCK_SLACK_S = 2.0
"""File systems may stamp a file earlier than the clock read just before it was written."""


class TtmlirAdapter(Adapter):
    _output: Path | None = None
    _began = 0.0

    def command(self) -> Command:
        command = super().command()
        argv = list(command.argv)
        at = next((index for index, word in enumerate(argv) if _PIPELINE.match(word)), None)
        try:
            if at is not None:
                argv[at] = ttmlir.argument(self.request.knobs, argv[at])
            elif ttmlir.argument(self.request.knobs) != ttmlir.PIPELINE or len(argv) == 2:
                argv.insert(1, ttmlir.argument(self.request.knobs))
        except ValueError as error:
            raise InputError(f"The command's pipeline options cannot be read: {error}.") from None
        named = [
            word[3:] or following
            for word, following in zip(argv, [*argv[1:], ""], strict=True)
            if word == "-o" or word.startswith("-o=")
        ]
        if named:
            self._output, self._began = Path(self.request.cwd or ".", named[-1]).absolute(), time.time()
        else:
            argv += ["-o", str((self.files / _OUTPUT).absolute())]
        return dataclasses.replace(command, argv=argv)

    def collect(self) -> None:
        output = self._output
        if output and output.is_file() and output.stat().st_mtime >= self._began - _CLOCK_SLACK_S:
            shutil.copyfile(output, self.files / _OUTPUT)


TOOLCHAIN = Toolchain(
    name="ttmlir",
    title="tt-mlir",
    catalogues=lambda python: [ttmlir.catalogue()],
    adapter=TtmlirAdapter,
    claims=lambda request: any(Path(word).name == "ttmlir-opt" for word in request.command[:1]),
)
