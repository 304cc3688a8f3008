"""The built-in golden device, as one more compiler."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager

from tilescope.errors import InputError
from tilescope.knobs import pybuda
from tilescope.model.status import Status
from tilescope.readers.golden_file import FILE_NAME, FORMAT, GoldenSummary
from tilescope.runs import Run
from tilescope.runs.adapter import FIRST_TIME_STAGES, Adapter, Outcome, Progress, Toolchain, describe_exit
from tilescope.runs.target import ModelTarget
from tilescope.runs.worker import Task, Worker
from tilescope.toolchains.golden.tuning import TUNABLE
from tilescope.toolchains.golden.worker import MODULE, sensitivity, tensors
from tilescope.toolchains.pybuda.remedies import remedies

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
_FIGURES = (
    "pcc",
    "inputs_per_s",
    "epochs",
    "gain",
    "rel_rms",
    "peak_l1_pct",
    "microbatch",
    "dram_used_pct",
    "tokens_per_s",
)


class GoldenAdapter(Adapter):
    packages = ("numpy", "llvmlite", "onnx", "onnxruntime")
    _fraction = 0.0
    _error: str | None = None
    """As logged. On a full disk it cannot reach golden.json."""

    def start_process(self, worker: Worker, given_up: Callable[[], bool]) -> AbstractContextManager[Task]:
        return worker.task(MODULE, {"compile": str(self.run.folder)}, given_up)

    def has_results(self) -> bool:
        """Once there is a placement. Its netlist is written last."""
        return any(self.files.glob("[!.]*_netlist.yaml"))

    def progress(self, line: str) -> Progress | None:
        if line.startswith("Error: "):
            self._error = line.removeprefix("Error: ")
        if stage := re.match(r"Running compile stage (\w+)", line):
            self._fraction = _STAGES.get(stage[1], self._fraction)
            return Progress(stage[1], self._fraction)
        if line.startswith(FIRST_TIME_STAGES):
            return Progress(line, self._fraction)
        if count := re.match(r"Verified (\d+) of (\d+) ops", line):
            done = int(count[1]) / max(int(count[2]), 1)
            return Progress(line, self._fraction + (1 - self._fraction) * done)
        return None

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        if ended := self.ended_from_outside(exit_code, stopped):
            return ended
        path = self.files / FILE_NAME
        summary = FORMAT.read(path) if path.exists() else GoldenSummary()
        if summary.status == Status.RUNNING:
            if exit_code == _BAD_INPUT and self._error:
                return Outcome(Status.FAILED, self._error, bad_input=True)
            return Outcome(Status.FAILED, f"The golden device {describe_exit(exit_code)}. Its log says more.")
        figures = {name: value for name in _FIGURES if (value := getattr(summary, name)) is not None}
        # Lists and tables show the first few, so those of the task go right after PCC and throughput.
        first = {name: figures[name] for name in _FIGURES[:2] if name in figures}
        further = {name: value for name, value in summary.accuracy.items() if name not in figures}
        return Outcome(
            status=summary.status,
            message=summary.error or next(iter(summary.findings), None),
            figures=first | further | figures,
            ignored_knobs=summary.ignored_knobs,
            bad_input=summary.bad_input,
        )


def _fused_nodes(run: Run) -> dict[int, str]:
    """By index, the ops that were fused in a golden run."""
    summary = run.report.part(GoldenSummary) or GoldenSummary()
    parts = {part for op in summary.ops for part in op.get("fused_parts", ())}
    if not parts:
        raise InputError(f"No op is fused in the failing run, so fusing is not the cause. See {run.folder}.")
    return dict(sorted((index, name) for name, index in summary.fusing_index.items() if name in parts))


TOOLCHAIN = Toolchain(
    name="golden",
    title="Golden device",
    catalogues=lambda python: [pybuda.catalogue()],
    adapter=GoldenAdapter,
    preset=pybuda.GOLDEN_PRESET,
    takes=ModelTarget,
    needs_card=False,
    checks_accuracy=True,
    takes_overrides=True,
    only_marked_knobs=True,
    tensors=tensors,
    sensitivity=sensitivity,
    fused_nodes=_fused_nodes,
    tunable=TUNABLE,
    remedies=remedies,
    example_target="example:encoder",
    example_sweep=[("PYBUDA_AMP_LIGHT", "unset,1,2,3"), ("TILESCOPE_FP32_DEST", "off,on")],
)
