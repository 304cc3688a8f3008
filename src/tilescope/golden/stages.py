"""The stages of a compile, under PyBuda's names, and the state that they share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from tilescope.accuracy.file import worst
from tilescope.accuracy.task import Judged, judge
from tilescope.errors import InputError
from tilescope.golden.agreement import measured_agreement
from tilescope.golden.balancer import Placed, choose_target, place, write_placement
from tilescope.golden.batches import batch_notes
from tilescope.golden.departures import Departure
from tilescope.golden.execution.cache import Caches
from tilescope.golden.frontend import Frontend, Models
from tilescope.golden.importer.samples import InputFiles, Sample, Samples
from tilescope.golden.importer.sources import safe_name
from tilescope.golden.ir.graph import Array, OpGraph, digest
from tilescope.golden.knob_use import idle_knobs
from tilescope.golden.op_rows import add_placement, amp_tags, host_notes, modules_of_added_ops, op_rows
from tilescope.golden.passes.formats import FormatOptions, override_warnings
from tilescope.golden.stage_log import StageLog
from tilescope.golden.throughput import cut_warnings, decode_rate
from tilescope.io.files import write_atomic
from tilescope.io.stored import StoredFormat
from tilescope.knobs import KnobValues, Settings, pybuda
from tilescope.model.status import Status
from tilescope.netlist.concurrency import concurrency
from tilescope.readers.golden_file import FILE_NAME, FORMAT, GoldenSummary
from tilescope.readers.pybuda.writers import amp_settings_text
from tilescope.wording import count

if TYPE_CHECKING:
    from tilescope.golden.execution.accuracy import Examiner, Execution
    from tilescope.golden.execution.padding import Padding

IMPORTED, LOWERED, FUSED = "generate_initial_graph", "post_initial_graph_pass", "buda_graph_pre_placer"


class CompileRequest(msgspec.Struct):
    model: str
    knobs: dict[str, Any] = {}
    shapes: dict[str, list[int]] | None = None
    inputs: str | None = None
    min_pcc: float = 0.99
    text: str | None = None
    images: str | None = None


class _RunRecord(msgspec.Struct):
    request: CompileRequest


_RECORD = StoredFormat(_RunRecord, "the record of a model's run", "Start one with `tilescope compile MODEL`.")


class Compile:
    """One compile of a run folder's request. Each stage sets what the later ones need."""

    arch: str
    formats: FormatOptions
    frontend: Frontend
    samples: Samples
    sample: Sample
    """The first of them."""
    graph: OpGraph
    placed: Placed

    def __init__(self, folder: Path, models: Models, caches: Caches, checkpoint: Callable[[], None]) -> None:
        self.models, self.caches, self.checkpoint = models, caches, checkpoint
        self.request, self.files = _RECORD.read(folder / "run.json").request, folder / "files"
        self.settings = Settings(self.request.knobs)
        self.knobs = KnobValues(self.settings, pybuda.catalogue())
        self.placement_knobs = KnobValues(self.settings, pybuda.catalogue())
        """The same values, kept apart to learn which of them the balancer reads."""
        self.summary, self.stage_log = GoldenSummary(), StageLog()
        self.departs_from_pybuda = False

    def open_model(self, *, is_seeded: bool = False) -> None:
        request = self.request
        files = InputFiles(request.inputs, request.text, request.images, is_seeded)
        opened = self.models.open_with_samples(request.model, request.shapes or {}, files, self.knobs)
        self.frontend, self.samples = opened
        self.sample = self.samples.first

    def open_as_compiled(self) -> None:
        """Open the model on the inputs that a finished run had, from the run's own copy of them."""
        summary = FORMAT.read(self.files / FILE_NAME)
        for field in ("inputs", "text", "images"):
            named = getattr(self.request, field)
            if named and (copy := self.files.with_name("inputs") / Path(named).name).exists():
                setattr(self.request, field, str(copy))
        self.open_model()
        if summary.inputs_token != self.sample.token:
            # Release 0.1.0 gave text models random ids, and took an array's samples for a batch.
            self.request.shapes = summary.input_shapes or self.request.shapes
            self.open_model(is_seeded=True)
        if summary.inputs_token != self.sample.token:
            raise InputError("The inputs are no longer those of this run. Run it again.")

    def executions(self) -> Iterator[Execution]:
        """One for each sample, made when it is asked for."""
        if len(self.samples) == 1:
            yield self.execution()
            return
        self.caches.start_run()
        for sample in self.samples:
            yield self.execution(sample, self.caches.for_one_of_several())

    def execution(self, sample: Sample | None = None, caches: Caches | None = None) -> Execution:
        """By default, of the first sample."""
        # It loads LLVM, which placement should not wait for.
        from tilescope.golden.execution.accuracy import Execution

        self.frontend.require_weights()
        sample, feed = sample or self.sample, self.frontend.lowered(self.knobs).feed
        return Execution(
            caches or self.caches,
            self.placed.graph,
            feed(sample.arrays),
            sample.token,
            self.placed.target.arch,
            self.knobs,
            self.checkpoint,
            padding=self.padding(sample),
            examiner=self.examiner(sample, self.placed.graph),
        )

    def padding(self, sample: Sample) -> Padding | None:
        from tilescope.golden.execution.padding import Padding

        feed, real_places = self.frontend.lowered(self.knobs).feed, list(sample.real_places().values())
        return Padding(feed(sample.repadded()), real_places) if real_places else None

    def examiner(self, sample: Sample, graph: OpGraph) -> Examiner | None:
        from tilescope.golden.execution.accuracy import Examiner

        task, question = self.samples.task, sample.question
        if task is None or task.output not in graph.outputs:
            return None
        in_own_shape = self.frontend.lowered(self.knobs).tensors[task.output].layout.apply

        def judged(device: Array, reference: Array) -> Judged:
            return judge(task, sample.number, question, in_own_shape(device), in_own_shape(reference))

        token = digest(task.kind, task.token, sample.number, question.title, question.pieces)
        return Examiner(task.kind, graph.outputs[task.output], judged, token)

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
    job.summary.warnings += job.samples.warnings


def _lower(job: Compile) -> OpGraph:
    return job.frontend.lowered(job.knobs).graph


def _merge_epilogues(job: Compile) -> OpGraph:
    job.graph = job.frontend.merged(job.knobs)
    job.summary.graph_token = digest(job.frontend.model.token, list(job.graph.nodes))
    job.note(*host_notes(job.graph), *job.frontend.lowered(job.knobs).notes)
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
    from tilescope.golden.execution.accuracy import score_samples

    summary = job.summary
    for stage, graph in ((LOWERED, _lower(job)), (FUSED, job.frontend.fused(job.knobs))):
        if stage not in summary.checks:
            job.check(stage, graph)
    if not (check := summary.checks[LOWERED]).mismatch:
        job.note(
            f"In float32 the lowered graph matches onnxruntime at {count(check.tensors, 'tensor')} "
            f"(measured: relative RMS error at most {check.worst_rel_rms:.1e})."
        )
    accuracy = score_samples(
        job.executions(), len(job.samples), job.files, job.request.min_pcc, job.placed.footprints
    )
    summary.accuracy = accuracy.headline()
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
    CompileStage(IMPORTED, _import),
    # Inference has no autograd, so PyBuda's check after that stage is one of the lowered graph.
    CompileStage(LOWERED, _lower, "PYBUDA_VERIFY_POST_AUTOGRAD_PASSES"),
    CompileStage("pre_lowering_pass", _merge_epilogues),
    CompileStage(FUSED, _fuse_and_choose_formats),
    CompileStage("balancer_pass", _balance, "PYBUDA_VERIFY_POST_PLACER"),
    CompileStage("generate_netlist", _write_netlist),
    CompileStage("backend_golden_verify", _check_results),
)
