"""One compile, stage by stage, from a run folder's request to its files."""

from __future__ import annotations

import contextlib
import errno
import gc
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tilescope.accuracy import file as accuracy_file
from tilescope.errors import InputError, SetupError, TilescopeError
from tilescope.golden.balancer import Placed, choose_target, place, write_placement
from tilescope.golden.footprints import footprints
from tilescope.golden.frontend import Frontend, Models, Sample
from tilescope.golden.importer.sources import safe_name
from tilescope.golden.ir.graph import OpGraph
from tilescope.golden.knob_use import idle_knobs, unmarked_knobs, unread_knobs
from tilescope.golden.op_rows import amp_tags, drop_choices, host_notes, op_rows
from tilescope.golden.passes.formats import FormatOptions, override_warnings
from tilescope.io.files import replacing, write_atomic
from tilescope.io.structured import load_json
from tilescope.io.text import read_text
from tilescope.knobs import KnobValues, Settings, pybuda
from tilescope.readers.golden_file import FILE_NAME, GoldenSummary, summary_text
from tilescope.readers.pybuda.writers import amp_settings_text
from tilescope.wording import count

if TYPE_CHECKING:
    from tilescope.golden.execution.accuracy import Verifier

_LOWERED, _FUSED, _BALANCED, _LAST = (
    "post_initial_graph_pass",
    "buda_graph_pre_placer",
    "balancer_pass",
    "backend_golden_verify",
)
# There is no pattern matcher here, and no autograd in inference, so those stages leave the lowered graph.
_STOPS_AT = {"post_pattern_matcher": _LOWERED}
_VERIFIED_BY = {_LOWERED: "PYBUDA_VERIFY_POST_AUTOGRAD_PASSES", _BALANCED: "PYBUDA_VERIFY_POST_PLACER"}


def _stored(path: Path) -> Any:
    return load_json(read_text(path, max_bytes=2**28), path)


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A compile keeps most of what it builds. At the usual pace, a large graph is searched over and over."""
    usual = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@dataclass(frozen=True)
class CompileRequest:
    model: str
    knobs: Settings = field(default_factory=Settings)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    inputs: str | None = None
    min_pcc: float = 0.99

    @classmethod
    def read(cls, folder: Path) -> CompileRequest:
        path = folder / "run.json"
        record = _stored(path)
        asked = record.get("request") if isinstance(record, dict) else None
        if not isinstance(asked, dict) or not isinstance(asked.get("model"), str):
            raise InputError("names no model. Start a run with `tilescope compile MODEL`.", path=path)
        given = {name: asked[name] for name in ("shapes", "inputs", "min_pcc") if asked.get(name) is not None}
        return cls(asked["model"], Settings(asked.get("knobs")), **given)


class GoldenDevice:
    """Whatever outlives a compile: the imported model, pass results, tensors and prepared weights."""

    def __init__(self, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.models = Models()
        self.checkpoint = checkpoint

    @cached_property
    def verifier(self) -> Verifier:
        # It loads numba, which placement should not wait for.
        from tilescope.golden.execution.accuracy import Verifier

        return Verifier()

    def compile(self, folder: Path) -> int:
        """The exit status: 0 for a pass, 1 for a finding, 2 for bad input."""
        try:
            with _collecting_seldom():
                summary = _Compile(self, CompileRequest.read(folder), folder / "files").run()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            remedy = "Free some space, or point TILESCOPE_HOME at another disk."
            raise InputError(
                f"could not be written ({error.strerror}). {remedy}", path=error.filename
            ) from None
        return 2 if summary.bad_input else int(summary.status != "passed")

    def save_tensors(self, folder: Path, op: str, out: Path) -> int:
        request = CompileRequest.read(folder)
        knobs = KnobValues(request.knobs, pybuda.catalogue())
        frontend, sample = self.models.open(request.model, request.shapes, request.inputs, knobs)
        if _stored(folder / "files" / FILE_NAME).get("inputs_token") != sample.token:
            raise InputError("The inputs are no longer those of this run. Run it again to get its tensors.")
        target = choose_target(knobs)
        graph = place(frontend.formatted(knobs, target.arch), target, knobs).graph
        inputs = frontend.lowered(knobs).feed(sample.arrays)
        device, reference = self.verifier.tensors(graph, inputs, sample.token, target.arch, knobs, op)
        with replacing(out) as draft, draft.open("wb") as stream:
            np.savez(stream, device=device, reference=reference)
        return 0


class _Stop(Exception):
    """The compile ends early, as it was asked to."""


class _Compile:
    frontend: Frontend
    sample: Sample

    def __init__(self, device: GoldenDevice, request: CompileRequest, files: Path) -> None:
        self.device, self.request, self.files = device, request, files
        self.knobs = KnobValues(request.knobs, pybuda.catalogue())
        self.summary = GoldenSummary()
        self.stage = ""

    def run(self) -> GoldenSummary:
        summary = self.summary
        self.files.mkdir(exist_ok=True)
        summary.ignore(unmarked_knobs(self.request.knobs))
        try:
            with contextlib.suppress(_Stop):
                self._stages()
            summary.ignore(unread_knobs(self.request.knobs, self.knobs.read))
            if summary.status == "running":
                summary.status = "mismatch" if summary.findings else "passed"
        except TilescopeError as error:
            self._fail(str(error), bad_input=isinstance(error, InputError | SetupError))
        except MemoryError:
            self._fail("The machine ran out of memory. Try smaller Shapes (shapes=), or fewer layers.")
        self._publish()
        return summary

    def _fail(self, message: str, *, bad_input: bool = False) -> None:
        print(f"Error: {message}")
        self.summary.status, self.summary.error, self.summary.bad_input = "failed", message, bad_input

    def _publish(self) -> None:
        write_atomic(self.files / FILE_NAME, summary_text(self.summary))

    def _begin(self, stage: str) -> None:
        self.device.checkpoint()
        if self.stage and self.stage == self._last_stage:
            print(f"Early stopping compilation at stage {self.stage}")
            self.summary.warnings.append(
                f"PYBUDA_COMPILE_DEPTH stopped the compile after {self.stage}, so accuracy was not checked."
            )
            raise _Stop
        self.stage = stage
        print(f"Running compile stage {stage}")

    @cached_property
    def _last_stage(self) -> str:
        if self.knobs.flag("PYBUDA_FORCE_FULL_COMPILE_DEPTH"):
            return _LAST
        depth = (self.knobs.text("PYBUDA_COMPILE_DEPTH") or _LAST).lower()
        return _STOPS_AT.get(depth, depth)

    def _stages(self) -> None:
        request, knobs, summary = self.request, self.knobs, self.summary
        self._begin("init_compile")
        target = choose_target(knobs)
        print(f"Device architecture: {target.arch}\nDevice grid size: r = {target.rows}, c = {target.cols}")
        formats = FormatOptions.read(knobs, target.arch)

        self._begin("generate_initial_graph")
        self.frontend, self.sample = self.device.models.open(
            request.model, request.shapes, request.inputs, knobs
        )
        summary.inputs_token = self.sample.token
        summary.input_shapes = {name: list(array.shape) for name, array in self.sample.arrays.items()}
        self._note(*self.sample.notes)

        self._begin(_LOWERED)
        self._verify_if_asked(self.frontend.lowered(knobs).graph)

        self._begin("pre_lowering_pass")
        unfused = self.frontend.merged(knobs)
        self._verify_if_asked(unfused)
        self._note(*host_notes(unfused))
        if knobs.flag("PYBUDA_SHOW_FLOPS_ESTIMATE"):
            products = (
                math.prod(op.shape) * op.inputs[0].shape[2] for op in unfused.ops if op.type == "matmul"
            )
            self._note(f"The model's matmuls take {2 * sum(products):,} FLOPs for one input.")

        self._begin(_FUSED)
        graph = self.frontend.formatted(knobs, target.arch)
        if prefix := knobs.text("PYBUDA_GRAPH_NAME_SUFFIX"):  # A prefix in PyBuda too, despite its name.
            graph = replace(graph, name=safe_name(f"{prefix}_{graph.name}"))
        summary.warnings += override_warnings(graph, formats)
        summary.fusing_nodes = len(unfused.nodes)
        summary.fusing_index = {
            name: at for at, (name, node) in enumerate(unfused.nodes.items()) if node.kind == "op"
        }
        summary.ops = op_rows(graph, formats)
        self._verify_if_asked(graph)

        self._begin(_BALANCED)
        placement_knobs = KnobValues(request.knobs, pybuda.catalogue())
        placed = place(graph, choose_target(placement_knobs), placement_knobs)
        knobs.read |= placement_knobs.read
        self._record(placed)
        self._verify_if_asked(placed.graph)

        self._begin("generate_netlist")
        write_atomic(self.files / "amp_settings.json", amp_settings_text(placed.netlist, amp_tags(graph)))
        self._publish()
        write_placement(placed, self.files)
        if placed.hung:
            summary.status = "hung"
            raise _Stop

        self._begin(_LAST)
        self._verify_results(placed)
        summary.idle_knobs = idle_knobs(
            self.frontend, request.knobs, placed, placement_knobs.read, self.device.checkpoint
        )

    def _note(self, *notes: str) -> None:
        self.summary.notes += notes
        for note in notes:
            print(note)

    def _record(self, placed: Placed) -> None:
        summary = self.summary
        print(*placed.log, *summary.warnings, *placed.findings, sep="\n")
        self._note(*placed.notes)
        summary.findings += placed.findings
        summary.epochs, summary.microbatch = placed.epochs, placed.microbatch
        summary.inputs_per_s = None if placed.hung else placed.inputs_per_s
        fullest = max(sum(each.l1_buffers.values()) for each in placed.estimates.values())
        summary.peak_l1_pct = 100 * fullest / placed.target.usable_l1_bytes
        for row in summary.ops:
            row.update(placed.op_facts.get(row["name"], {}))
            drop_choices(row, placed.overflows.get(row["name"], frozenset()))

    def _verify_if_asked(self, graph: OpGraph) -> None:
        own_knob = _VERIFIED_BY.get(self.stage)
        if self.knobs.flag("PYBUDA_FORCE_VERIFY_ALL") or (own_knob and self.knobs.flag(own_knob)):
            print(f"Verifying stage {self.stage}")
            if not self._check(self.stage, graph) and not self.knobs.flag("PYBUDA_CONTINUE_ON_MISMATCH"):
                self.summary.warnings.append(
                    f"The compile stopped at {self.stage}. To go on, set PYBUDA_CONTINUE_ON_MISMATCH=1."
                )
                raise _Stop

    def _check(self, stage: str, graph: OpGraph) -> bool:
        check = self.frontend.check(
            graph, self.frontend.lowered(self.knobs), self.sample, self.device.checkpoint
        )
        self.summary.checks[stage] = asdict(check)
        if check.mismatch:
            print(f"Stage {stage}: Data mismatch detected. {check.mismatch}")
            if sum(bool(each["mismatch"]) for each in self.summary.checks.values()) == 1:
                self.summary.findings.append(f"Stage {stage}: {check.mismatch}")
        return not check.mismatch

    def _verify_results(self, placed: Placed) -> None:
        knobs, summary = self.knobs, self.summary
        if not knobs.flag("PYBUDA_FORCE_VERIFY_ALL") and knobs.flag("PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT"):
            summary.warnings.append(
                "PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT is on, so accuracy was not checked."
            )
            return
        lowered = self.frontend.lowered(knobs)
        for stage, graph in ((_LOWERED, lowered.graph), (_FUSED, self.frontend.fused(knobs))):
            if stage not in summary.checks:
                self._check(stage, graph)
        if not (check := summary.checks[_LOWERED])["mismatch"]:
            self._note(
                f"In float32 the lowered graph matches onnxruntime at {count(check['tensors'], 'tensor')} "
                f"(measured: relative RMS error at most {check['worst_rel_rms']:.1e})."
            )
        verdict = self.device.verifier.verify(
            placed.graph,
            lowered.feed(self.sample.arrays),
            self.sample.token,
            placed.target.arch,
            knobs,
            self.files,
            min_pcc=self.request.min_pcc,
            checkpoint=self.device.checkpoint,
            footprints=footprints(placed),
        )
        worst = _stored(self.files / accuracy_file.FILE_NAME)["output"]
        summary.pcc, summary.rel_rms, summary.gain = verdict.pcc, worst.get("rel_rms"), worst.get("gain")
        if not verdict.passed and (tensor := self.frontend.first_nan(self.sample)):
            summary.findings.append(
                f"The model itself makes NaN of these inputs, first in {tensor}, even in onnxruntime. "
                "Give Inputs (inputs=) within the range that it expects."
            )
        summary.findings += verdict.findings
        summary.status = (
            "passed"
            if verdict.passed and not any(c["mismatch"] for c in summary.checks.values())
            else "mismatch"
        )
