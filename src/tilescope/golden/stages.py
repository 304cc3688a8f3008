"""The stages of a compile, under PyBuda's names, and the state that they share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from tilescope.accuracy.file import worst
from tilescope.golden.agreement import measured_agreement
from tilescope.golden.balancer import Placed, choose_target, place, write_placement
from tilescope.golden.batches import batch_notes
from tilescope.golden.departures import Departure
from tilescope.golden.execution.cache import Caches
from tilescope.golden.frontend import Frontend, Models, Sample
from tilescope.golden.importer.sources import safe_name
from tilescope.golden.ir.graph import OpGraph
from tilescope.golden.knob_use import idle_knobs
from tilescope.golden.op_rows import add_placement, amp_tags, host_notes, modules_of_added_ops, op_rows
from tilescope.golden.passes.formats import FormatOptions, override_warnings
from tilescope.golden.throughput import cut_warnings, decode_rate
from tilescope.io.files import write_atomic
from tilescope.io.stored import StoredFormat
from tilescope.knobs import KnobValues, Settings, pybuda
from tilescope.model.status import Status
from tilescope.netlist.concurrency import concurrency
from tilescope.readers.golden_file import GoldenSummary
from tilescope.readers.pybuda.writers import amp_settings_text
from tilescope.wording import count

if TYPE_CHECKING:
    from tilescope.golden.execution.accuracy import Execution

LOWERED, FUSED = "post_initial_graph_pass", "buda_graph_pre_placer"


class CompileRequest(msgspec.Struct):
    model: str
    knobs: dict[str, Any] = {}
    shapes: dict[str, list[int]] | None = None
    inputs: str | None = None
    min_pcc: float = 0.99


class _RunRecord(msgspec.Struct):
    request: CompileRequest


_RECORD = StoredFormat(_RunRecord, "the record of a model's run", "Start one with `tilescope compile MODEL`.")


class Compile:
    """One compile of a run folder's request. Each stage sets what the later ones need."""

    arch: str
    formats: FormatOptions
    frontend: Frontend
    sample: Sample
    graph: OpGraph
    placed: Placed

    def __init__(self, folder: Path, models: Models, caches: Caches, checkpoint: Callable[[], None]) -> None:
        self.models, self.caches, self.checkpoint = models, caches, checkpoint
        self.request, self.files = _RECORD.read(folder / "run.json").request, folder / "files"
        self.settings = Settings(self.request.knobs)
        self.knobs = KnobValues(self.settings, pybuda.catalogue())
        self.placement_knobs = KnobValues(self.settings, pybuda.catalogue())
        """The same values, kept apart to learn which of them the balancer reads."""
        self.summary = GoldenSummary()
        self.departs_from_pybuda = False

    def open_model(self) -> None:
        request = self.request
        opened = self.models.open(request.model, request.shapes or {}, request.inputs, self.knobs)
        self.frontend, self.sample = opened

    def execution(self) -> Execution:
        # It loads LLVM, which placement should not wait for.
        from tilescope.golden.execution.accuracy import Execution

        self.frontend.require_weights()
        graph, arch = self.placed.graph, self.placed.target.arch
        inputs = self.frontend.lowered(self.knobs).feed(self.sample.arrays)
        return Execution(self.caches, graph, inputs, self.sample.token, arch, self.knobs, self.checkpoint)

    def note(self, *notes: str) -> None:
        self.summary.notes += map(str, notes)
        self.departs_from_pybuda |= any(isinstance(note, Departure) for note in notes)
        for note in notes:
            print(note)

    def ignore(self, reasons_by_knob: Mapping[str, str]) -> None:
        self.summary.ignored_because |= reasons_by_knob
        self.summary.ignored_knobs = list(self.summary.ignored_because)

    def check(self, stage: str, graph: OpGraph) -> bool:
        """Whether the graph matches onnxruntime in float32. Only the first mismatch is a finding."""
        check = self.frontend.check(graph, self.frontend.lowered(self.knobs), self.sample, self.checkpoint)
        if check.mismatch:
            print(f"Stage {stage}: Data mismatch detected. {check.mismatch}")
            if not any(earlier.mismatch for earlier in self.summary.checks.values()):
                self.summary.findings.append(f"Stage {stage}: {check.mismatch}")
        self.summary.checks[stage] = check
        return not check.mismatch


def _choose_chip(job: Compile) -> None:
    device = choose_target(job.knobs).device
    print(f"Device architecture: {device.arch}\nDevice grid size: r = {device.rows}, c = {device.cols}")
    job.arch, job.formats = device.arch, FormatOptions(job.knobs, device.arch)


def _import(job: Compile) -> None:
    job.open_model()
    job.summary.inputs_token = job.sample.token
    job.summary.input_shapes = {name: list(array.shape) for name, array in job.sample.arrays.items()}
    job.note(*job.sample.notes, *batch_notes(job.frontend.model))


def _lower(job: Compile) -> OpGraph:
    return job.frontend.lowered(job.knobs).graph


def _merge_epilogues(job: Compile) -> OpGraph:
    job.graph = job.frontend.merged(job.knobs)
    job.note(*host_notes(job.graph))
    if job.knobs.flag("PYBUDA_SHOW_FLOPS_ESTIMATE"):
        products = [op for op in job.graph.ops if op.op_kind.is_product]
        flops = 2 * sum(math.prod(op.shape) * op.inputs[1].shape[1] for op in products)
        job.note(f"The model's matmuls take {flops:,} FLOPs for one input.")
    return job.graph


def _fuse_and_choose_formats(job: Compile) -> OpGraph:
    summary, unfused = job.summary, job.graph.nodes.values()
    job.graph = job.frontend.formatted(job.knobs, job.arch)
    if prefix := job.knobs.text("PYBUDA_GRAPH_NAME_SUFFIX"):  # A prefix in PyBuda too, despite its name.
        job.graph = replace(job.graph, name=safe_name(f"{prefix}_{job.graph.name}"))
    summary.warnings += override_warnings(job.graph, job.formats)
    summary.fusing_nodes = len(unfused)
    summary.fusing_index = {node.name: index for index, node in enumerate(unfused) if node.kind == "op"}
    summary.ops = op_rows(job.graph, job.formats)
    return job.graph


def _balance(job: Compile) -> OpGraph:
    summary = job.summary
    job.placed = placed = place(job.graph, job.placement_knobs)
    job.knobs.read |= job.placement_knobs.read
    print(*placed.log, *summary.warnings, *placed.findings, sep="\n")
    job.note(*placed.notes)
    summary.findings += placed.findings
    summary.epochs, summary.microbatch = placed.epochs, placed.target.microbatch * placed.target.copies
    summary.inputs_per_s = None if placed.hung else placed.inputs_per_s
    if summary.inputs_per_s:
        summary.warnings += cut_warnings(placed.graph)
        if decode := decode_rate(job.frontend.model, summary.inputs_per_s, summary.microbatch):
            summary.tokens_per_s = decode[0]
            job.note(decode[1])
    summary.dram_used_pct = 100 * placed.dram_share
    chips = concurrency(placed.netlist)
    if chips.copies > 1 or chips.stages:
        job.note("PyBuda's estimate counts neither copies nor a pipeline, so no recording checks this one.")
    elif not (placed.hung or job.departs_from_pybuda):
        summary.throughput_agreement = measured_agreement().phrase
        job.note(measured_agreement().sentence)
    fullest_bytes = max(sum(each.l1_buffers.values()) for each in placed.estimates.values())
    summary.peak_l1_pct = 100 * fullest_bytes / placed.target.device.usable_l1_bytes
    add_placement(summary.ops, placed)
    summary.modules_of_added_ops = modules_of_added_ops(placed)
    return placed.graph


def _write_netlist(job: Compile) -> None:
    write_atomic(job.files / "amp_settings.json", amp_settings_text(job.placed.netlist, amp_tags(job.graph)))
    job.summary.write(job.files)
    write_placement(job.placed, job.files)
    if job.placed.hung:
        job.summary.status = Status.HUNG


def _check_results(job: Compile) -> None:
    """Score the placed graph, and then find the knobs that made no difference."""
    if why_not := job.frontend.model.why_no_weights:
        job.summary.warnings.append(
            f"{why_not}, so it was placed without weights and accuracy was not checked."
        )
    elif job.knobs.flag("PYBUDA_FORCE_VERIFY_ALL") or not job.knobs.flag(
        "PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT"
    ):
        _score(job)
    else:
        job.summary.warnings.append(
            "PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT is on, so accuracy was not checked."
        )
    job.summary.idle_knobs = idle_knobs(
        job.frontend, job.settings, job.placed, job.placement_knobs.read, job.checkpoint
    )


def _score(job: Compile) -> None:
    summary = job.summary
    for stage, graph in ((LOWERED, _lower(job)), (FUSED, job.frontend.fused(job.knobs))):
        if stage not in summary.checks:
            job.check(stage, graph)
    if not (check := summary.checks[LOWERED]).mismatch:
        job.note(
            f"In float32 the lowered graph matches onnxruntime at {count(check.tensors, 'tensor')} "
            f"(measured: relative RMS error at most {check.worst_rel_rms:.1e})."
        )
    accuracy = job.execution().score(job.files, job.request.min_pcc, job.placed.footprints)
    output = worst(accuracy.outputs.values())
    summary.pcc, summary.rel_rms, summary.gain = output.pcc, output.rel_rms, output.gain
    if accuracy.findings and (tensor := job.frontend.first_nan(job.sample)):
        summary.findings.append(
            f"The model itself makes NaN of these inputs, first in {tensor}, even in onnxruntime. "
            "Give Inputs (inputs=) within the range that it expects."
        )
    summary.findings += accuracy.findings


class CompileStage(NamedTuple):
    name: str
    run: Callable[[Compile], OpGraph | None]
    """It returns the graph that it made, if any, so that this can be checked against onnxruntime."""
    check_knob: str = ""
    """Besides PYBUDA_FORCE_VERIFY_ALL, the knob that asks for that check."""


STAGES = (
    CompileStage("init_compile", _choose_chip),
    CompileStage("generate_initial_graph", _import),
    # Inference has no autograd, so PyBuda's check after that stage is one of the lowered graph.
    CompileStage(LOWERED, _lower, "PYBUDA_VERIFY_POST_AUTOGRAD_PASSES"),
    CompileStage("pre_lowering_pass", _merge_epilogues),
    CompileStage(FUSED, _fuse_and_choose_formats),
    CompileStage("balancer_pass", _balance, "PYBUDA_VERIFY_POST_PLACER"),
    CompileStage("generate_netlist", _write_netlist),
    CompileStage("backend_golden_verify", _check_results),
)
