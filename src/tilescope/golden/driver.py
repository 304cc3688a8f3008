"""The golden device: it walks the stages of a compile, and keeps what later compiles can use again."""

from __future__ import annotations

import errno
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tilescope.errors import InputError, SetupError, TilescopeError
from tilescope.golden.balancer import choose_target, place
from tilescope.golden.execution.cache import Caches
from tilescope.golden.frontend import Models
from tilescope.golden.ir.graph import OpGraph
from tilescope.golden.knob_use import unmarked_knobs, unread_knobs
from tilescope.golden.stages import FUSED, IMPORTED, LOWERED, STAGES, Compile, CompileStage
from tilescope.io.files import replacing
from tilescope.knobs import KnobValues
from tilescope.model.status import Status

MAP_LINE = "Sensitivity: "


class GoldenDevice:
    def __init__(self, checkpoint: Callable[[], None] = lambda: None) -> None:
        """`checkpoint` is called often, and may raise to abandon a compile."""
        self.models, self.caches, self.checkpoint = Models(), Caches(), checkpoint

    def compile(self, folder: Path) -> int:
        """The exit status: 0 for a pass, 1 for a finding, 2 for bad input."""
        job = Compile(folder, self.models, self.caches, self.checkpoint)
        try:
            job.files.mkdir(exist_ok=True)
            _conclude(job)
            job.stage_log.write(job.files)
            job.summary.write(job.files)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            remedy = "Free some space, or point TILESCOPE_HOME at another disk."
            raise InputError(
                f"could not be written ({error.strerror}). {remedy}", path=error.filename
            ) from None
        return 2 if job.summary.bad_input else int(job.summary.status != Status.PASSED)

    def save_tensors(self, folder: Path, op: str, out: Path) -> int:
        job = Compile(folder, self.models, self.caches, lambda: None)
        job.open_as_compiled()
        job.placed = place(job.frontend.formatted(job.knobs, choose_target(job.knobs).arch), job.knobs)
        device, reference = job.execution().tensors(job.placed.carried_by(op))
        with replacing(out) as draft, draft.open("wb") as stream:
            np.savez(stream, device=device, reference=reference)
        return 0

    def map_sensitivity(self, folder: Path, data_format: str, tensors: str) -> int:
        """Print a line of JSON with every cell, and then one for each as it is worked out."""
        from tilescope.golden.execution.sensitivity import costs, plan

        job = Compile(folder, self.models, self.caches, self.checkpoint)
        job.open_as_compiled()
        job.frontend.require_weights()
        graph = job.frontend.merged(job.knobs)
        cells = plan(graph, data_format, tensors)
        print(MAP_LINE + json.dumps([cell.described for cell in cells]))
        inputs = job.frontend.lowered(job.knobs).feed(job.sample.arrays)
        padding, examiner = job.padding(job.sample), job.examiner(job.sample, graph)
        for number, figures in costs(graph, inputs, cells, self.checkpoint, padding, examiner):
            print(MAP_LINE + json.dumps({"cell": number, **figures}))
        return 0


def _conclude(job: Compile) -> None:
    """Run the stages, and leave the outcome in the summary."""
    summary = job.summary
    job.ignore(unmarked_knobs(job.settings))
    try:
        _run_stages(job)
    except TilescopeError as error:
        summary.error, summary.bad_input = str(error), isinstance(error, InputError | SetupError)
    except MemoryError:
        summary.error = "The machine ran out of memory. Try smaller Shapes (shapes=), or fewer layers."
    else:
        job.ignore(unread_knobs(job.settings, job.knobs.read))
    if summary.error is not None:
        print(f"Error: {summary.error}")
        summary.status = Status.FAILED
    elif summary.status == Status.RUNNING:
        summary.status = Status.MISMATCH if summary.findings else Status.PASSED


def _run_stages(job: Compile) -> None:
    for stage in STAGES:
        job.checkpoint()
        print(f"Running compile stage {stage.name}")
        graph = stage.run(job)
        _log_stage(job, stage.name, graph)
        if job.summary.status == Status.HUNG or (graph and _stops_on_mismatch(job, stage, graph)):
            return
        if stage is not STAGES[-1] and stage.name == _depth(job.knobs):
            print(f"Early stopping compilation at stage {stage.name}")
            job.summary.warnings.append(
                f"PYBUDA_COMPILE_DEPTH stopped the compile after {stage.name}, so accuracy was not checked."
            )
            return


def _log_stage(job: Compile, stage: str, graph: OpGraph | None) -> None:
    """The placed graph is not logged, since the netlist holds it."""
    if stage == IMPORTED:
        job.stage_log.add(stage, job.frontend.model)
    elif graph and not hasattr(job, "placed"):
        job.stage_log.add(stage, graph, has_formats=stage == FUSED)
    if stage == FUSED:
        job.stage_log.write(job.files)


def _depth(knobs: KnobValues) -> str:
    """The stage to stop after, or an empty string."""
    if knobs.flag("PYBUDA_FORCE_FULL_COMPILE_DEPTH"):
        return ""
    depth = (knobs.text("PYBUDA_COMPILE_DEPTH") or "").lower()
    # There is no pattern matcher here, so PyBuda's stage for it would leave the lowered graph.
    return LOWERED if depth == "post_pattern_matcher" else depth


def _stops_on_mismatch(job: Compile, stage: CompileStage, graph: OpGraph) -> bool:
    knobs = job.knobs
    if job.frontend.model.why_no_weights:
        return False
    if not (knobs.flag("PYBUDA_FORCE_VERIFY_ALL") or (stage.check_knob and knobs.flag(stage.check_knob))):
        return False
    print(f"Verifying stage {stage.name}")
    if job.check(stage.name, graph) or knobs.flag("PYBUDA_CONTINUE_ON_MISMATCH"):
        return False
    job.summary.warnings.append(
        f"The compile stopped at {stage.name}. To go on, set PYBUDA_CONTINUE_ON_MISMATCH=1."
    )
    return True
