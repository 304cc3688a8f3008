"""The built-in golden device, as one more compiler."""

from __future__ import annotations

import json
import re

from tilescope.knobs import pybuda
from tilescope.model.status import Status
from tilescope.runs.adapter import Adapter, Outcome, Progress, Toolchain, describe_exit
from tilescope.runs.request import GOLDEN

# Where each stage starts on the progress bar, by its rough share of a cold compile.
_STAGES = {
    "init_compile": 0.02,
    "generate_initial_graph": 0.1,
    "post_initial_graph_pass": 0.25,
    "pre_lowering_pass": 0.3,
    "buda_graph_pre_placer": 0.33,
    "balancer_pass": 0.38,
    "generate_netlist": 0.45,
    "backend_golden_verify": 0.5,
}
_BAD_INPUT = 2
_FIGURES = ("pcc", "inputs_per_s", "epochs", "gain", "rel_rms", "peak_l1_pct", "microbatch")


class GoldenAdapter(Adapter):
    _fraction = 0.0
    _error: str | None = None
    """As logged. On a full disk it cannot reach golden.json."""

    def progress(self, line: str) -> Progress | None:
        if line.startswith("Error: "):
            self._error = line.removeprefix("Error: ")
        if stage := re.match(r"Running compile stage (\w+)", line):
            self._fraction = _STAGES.get(stage[1], self._fraction)
            return Progress(stage[1], self._fraction)
        if count := re.match(r"Verified (\d+) of (\d+) ops", line):
            done = int(count[1]) / max(int(count[2]), 1)
            return Progress(line, self._fraction + (1 - self._fraction) * done)
        return None

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        if ended := self.ended_from_outside(exit_code, stopped):
            return ended
        path = self.files / "golden.json"
        summary = json.loads(path.read_text()) if path.exists() else {}
        if summary.get("status", Status.RUNNING) == Status.RUNNING:
            if exit_code == _BAD_INPUT and self._error:
                return Outcome(Status.FAILED, self._error, bad_input=True)
            return Outcome(Status.FAILED, f"The golden device {describe_exit(exit_code)}. Its log says more.")
        return Outcome(
            status=summary["status"],
            message=summary.get("error") or next(iter(summary.get("findings", [])), None),
            figures={name: summary[name] for name in _FIGURES if summary.get(name) is not None},
            ignored_knobs=list(summary.get("ignored_knobs", [])),
            bad_input=bool(summary.get("bad_input")),
        )


TOOLCHAIN = Toolchain(
    name=GOLDEN,
    title="Golden device",
    catalogues=lambda python: [pybuda.catalogue()],
    adapter=GoldenAdapter,
    preset=pybuda.GOLDEN_PRESET,
)
