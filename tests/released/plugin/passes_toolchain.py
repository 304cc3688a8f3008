import dataclasses
import json

import pandas as pd

from tilescope.knobs import RULES, Catalogue, Knob
from tilescope.reports.model import Figure, Reader, Report
from tilescope.runs.adapter import Adapter, Toolchain

LEVEL = Knob("PASSES_LEVEL", "passes", "Optimiser", "enum", "0", ("0", "1", "2"), RULES["py_int"], "As -O.")
CATALOGUE = Catalogue("passes", [LEVEL], prefixes=["PASSES_"])


class PassesAdapter(Adapter):
    def command(self):
        command = super().command()  # The user's command, with the knobs in its environment.
        output = {"PASSES_REPORT": str(self.files / "passes.json")}  # All in self.files is read.
        return dataclasses.replace(command, environment={**command.environment, **output})


def read(paths, options):
    written = json.loads(paths[-1].read_text())
    return Report(
        ops=pd.DataFrame(written["pass_times"].items(), columns=["name", "duration_us"]),
        basis={"duration_us": "measured"},
        figures={"code_bytes": Figure("Bytecode", written["code_bytes"], "measured", "B", "lower")},
        texts={"bytecode": written["listing"]},
    )


READER = Reader("pass timings", lambda head, path: head.startswith('{"pass_times"'), read)

TOOLCHAIN = Toolchain(
    name="passes",
    title="Python's compiler",
    catalogues=lambda python: [CATALOGUE],
    adapter=PassesAdapter,
    readers=lambda: [READER],
    claims=lambda request: "passes.py" in request.command,
)
