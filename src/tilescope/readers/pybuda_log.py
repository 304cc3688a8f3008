"""What a PyBuda log says: how far the compile got, how it ended, and how its tensors compared."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from tilescope import wording
from tilescope.io.text import without_colours
from tilescope.model.report import Figure, Reader, ReadOptions, Report
from tilescope.model.status import Basis, ProblemKind, Verdict
from tilescope.readers.log import RECORD, LogFile
from tilescope.readers.log_search import is_log_with, is_run_output, matching_lines
from tilescope.readers.tracebacks import last_raised

STRETCH = "log_stretch"
"""Among a reader's choices, the `CompileLines` of a log to which it keeps."""

STAGES = (
    "init_compile",
    "generate_initial_graph",
    "post_initial_graph_pass",
    "consteval_graph",
    "post_pattern_matcher",
    "optimized_graph",
    "autograd",
    "post_autograd_pass",
    "pre_lowering_pass",
    "buda_graph_pre_placer",
    "balancer_pass",
    "pre_netlist_pass",
    "generate_netlist",
    "backend_golden_verify",
    "full",
)

_POLICIES = ("MaximizeTMinimizeGrid", "MinimizeGrid", "Random", "NLP", "CNN", "Ribbon", "SingleOpPerEpoch")
"""In the order of PyBuda's enumeration, since some builds log the number."""
_BUILD_FOLDER = "build directory for compiled artifacts: "
_NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|nan|inf)"
_MESSAGES = {
    "stage": r"Running compile stage (\w+)",
    "build": _BUILD_FOLDER + r".*/([^/]+?)/?\s*$",
    "netlist": r"Symlink created from .*/([^/]+_netlist\.yaml) to ",
    "card": r"Running tt_runtime on host",
    "stopped": r"Early stopping compilation at stage (\w+)",
    "chip": r"Device architecture: (\S+)",
    "grid": r"Device grid size: r = (\d+), c = (\d+)",
    "chips": r"Using chips: (\[.*\])",
    "amp": r"Automatic Mixed Precision Level = (\d+)",
    "policy": r"Running Balancer with Policy: (?:PolicyType::)?(\w+)",
    "target": r"target cycle count is set to (\d+)",
    "score": rf"Balancer perf score : ({_NUMBER})",
    "expected": rf"Expected perf: ({_NUMBER}) samples/s",
    "retry": r"Compile failed, retrying compilation.*Retry count: (\d+)",
    "setting": r"Setting ([A-Z][A-Z0-9]*_[A-Z0-9_]+) to (\S+)",
    "error": r"(Compile error: .*|Found unsupported HW ops.*|\d+ Nodes have no valid grids.*"
    r"|Could not satisfy all constraints.*)",
    "verifying": r"(Verifying stage \w+|Running golden backend verify)",
    "match": r"(?:Tensors match|PCC is correct but allclose failed) on (.+)",
    "mismatch": r"Tensor (shape )?mismatch on (.+)",
    "pcc": rf"PCC (\(correct\) )?got ?= ?({_NUMBER}), required ?= ?({_NUMBER})",
    "verdict": r"((?:Stage \w+|Verify Golden): Data mismatch detected)",
    "crash": r"^(?:E +)?([\w.]+(?:Error|Exception): .*)|\| FATAL +\|[^-]*- (.*)",
}
_ANY_MESSAGE = "|".join(_MESSAGES.values())
_PATTERNS = {kind: re.compile(pattern, re.ASCII) for kind, pattern in _MESSAGES.items()}
# Python's traceback and pytest's report quote source lines, which hold the same words as messages.
_QUOTED_SOURCE = re.compile(r"logger\.\w+\(|\bassert |\braise |print\(")
_FACTS = {
    "chip": "Chip: {}",
    "grid": "grid: {}x{}",
    "chips": "chips: {}",
    "amp": "AMP level: {}",
    "policy": "balancer policy: {}",
    "target": "target cycles: {}",
}
_SPEEDS = {"score": "balancer_score", "expected": "expected_inputs_per_s"}
_EVENT_KINDS = ("stage", "stopped", "retry", "error", "crash", "verifying", "mismatch", "verdict")
_NO_LEGAL_PLACEMENT = re.compile("no valid grids|satisfy all constraints|unsupported HW ops")
_WARNING_LEVEL = re.compile(r"\| WARNING *\|")
# What `verify_module` calls the tensors that it reads back from a device, once the compile is over.
_READ_FROM_DEVICE = re.compile(r"Iteration \d+ - |Acc step \d+, |(Final|Optimizer step \d+) parameter ")
_ON_DEVICE = "run on the device"
_MAX_FINDINGS = 10


@dataclass
class LoggedCheck:
    """One tensor compared with the framework's."""

    line: int
    stage: str | None
    name: str
    passed: bool
    pcc: float = math.nan
    required: float = math.nan
    waived: bool = False
    """A mismatch that the test told PyBuda only to warn of."""

    @property
    def fails(self) -> bool:
        return not (self.passed or self.waived)


@dataclass
class CompileLog:
    """Told lines in order, by `take`."""

    stage: str | None = None
    stopped_early: bool = False
    build_folder: str | None = None
    netlist_name: str | None = None
    on_card: bool = False
    """The back end's runtime started, which its golden device does without."""
    retries: int = 0
    retry_settings: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    speeds: dict[str, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)
    checks: list[LoggedCheck] = field(default_factory=list)
    events: list[tuple[int, str, str]] = field(default_factory=list, compare=False)
    """Line, kind and text."""
    _crash: str | None = None
    """The last exception or fatal message since the stage began."""
    _attempt_errors: int = 0
    _verifying: str | None = None
    _unclaimed_pcc: tuple[float, float] | None = None

    @property
    def fraction(self) -> float | None:
        """A retry goes back to an earlier stage, so this can fall."""
        return STAGES.index(self.stage) / (len(STAGES) - 1) if self.stage in STAGES else None

    @property
    def unfinished(self) -> bool:
        return self.stage in STAGES[:-2] and not self.stopped_early

    @property
    def wrote_netlist(self) -> bool:
        return self.netlist_name is not None or self.stage in STAGES[-3:]

    @property
    def was_balanced(self) -> bool:
        return "score" in self.speeds or self.stage in STAGES[-4:]

    @property
    def failures(self) -> list[str]:
        """An exception may have been caught, so it counts only if the compile got no further."""
        return self.errors or ([self._crash] if self._crash and self.unfinished else [])

    @property
    def verdict(self) -> str | None:
        """None if the log does not say; a passing compile prints no last word."""
        if self.mismatches or any(check.fails for check in self.checks):
            return Verdict.MISMATCH
        if self.failures:
            return Verdict.FAILED
        return Verdict.PASSED if self.checks and self.stage in (None, *STAGES[-2:]) else None

    def take(self, line: str, number: int = 0) -> None:
        line = line[:2000]
        for kind, pattern in _PATTERNS.items():
            if (found := pattern.search(line)) and not _QUOTED_SOURCE.search(line, 0, found.start()):
                self._note(kind, found, number)
                if kind in _EVENT_KINDS:
                    self.events.append((number, kind, found[0].strip("| ")))
                return

    def _note(self, kind: str, found: re.Match[str], number: int) -> None:
        if kind == "stage":
            self.stage, self._crash = found[1].lower(), None
            if self.stage == STAGES[0]:
                self._attempt_errors, self._verifying = len(self.errors), None
        elif kind == "stopped":
            self.stopped_early = True
        elif kind == "build":
            self.build_folder = found[1]
        elif kind == "netlist":
            self.netlist_name = found[1]
        elif kind == "card":
            self.on_card = True
        elif kind == "policy":
            names = {str(number): name for number, name in enumerate(_POLICIES)}
            self.facts[kind] = _FACTS[kind].format(names.get(found[1], found[1]))
        elif kind in _FACTS:
            self.facts[kind] = _FACTS[kind].format(*found.groups())
        elif kind in _SPEEDS:
            self.speeds[kind] = float(found[1])
        elif kind == "retry":
            # What failed in this attempt is forgiven, but not what failed in an earlier module's compile.
            self.retries += 1
            del self.errors[self._attempt_errors :]
        elif kind == "setting" and self.retries:
            self.retry_settings[found[1]] = found[2]
        elif kind == "error":
            self.errors.append(f"{found[1].strip().rstrip(':')[:500]} (log line {number})")
        elif kind == "crash" and self.stage:
            self._crash = f"{(found[1] or found[2]).strip()[:500]} (log line {number})"
        elif kind == "verifying":
            self._verifying = found[1].removeprefix("Verifying stage ").removeprefix("Running ")
        elif kind == "verdict":
            self.mismatches.append(f"{found[1]} (log line {number})")
        elif kind in ("match", "mismatch"):
            name = found.groups()[-1].strip()
            stage = _ON_DEVICE if _READ_FROM_DEVICE.match(name) else self._verifying
            waived = kind == "mismatch" and _WARNING_LEVEL.search(found.string, 0, found.start()) is not None
            self._check(LoggedCheck(number, stage, name, kind == "match", waived=waived))
        elif kind == "pcc":
            # PyBuda computes no PCC for a single value, and then prints a whole 0.
            pcc = math.nan if found[2] == "0" else float(found[2])
            self._pcc(pcc, float(found[3]), correct=bool(found[1]))

    def _check(self, check: LoggedCheck) -> None:
        last = self.checks[-1] if self.checks else None
        if not (
            last and (last.stage, last.name, last.passed) == (check.stage, check.name, True) and check.passed
        ):
            self.checks.append(check)
        if self._unclaimed_pcc and check.passed:
            self.checks[-1].pcc, self.checks[-1].required = self._unclaimed_pcc
        self._unclaimed_pcc = None

    def _pcc(self, pcc: float, required: float, *, correct: bool) -> None:
        """A PCC line names no tensor. It comes before a match, and after a mismatch."""
        last = self.checks[-1] if self.checks else None
        if correct:
            self._unclaimed_pcc = pcc, required
        elif last and math.isnan(last.required) and not last.passed:
            last.pcc, last.required = pcc, required


@dataclass
class CompileLines:
    """The lines of a log from the start of one compile to the start of the next."""

    path: Path
    lines: range
    told: CompileLog


def stretches(path: Path, head: str) -> list[CompileLines]:
    """One for each compile. A retry belongs to the compile that it repeats."""
    if not (_recognises(head, path) and is_log_with(head, path, _BUILD_FOLDER)):
        return []
    starts, logs, retries = [1], [CompileLog()], 0
    for number, line in matching_lines(path, _ANY_MESSAGE, []):
        if (stage := _PATTERNS["stage"].search(line)) and not _QUOTED_SOURCE.search(line):
            if stage[1].lower() == STAGES[0] and logs[-1].stage and logs[-1].retries == retries:
                starts.append(number)
                logs.append(CompileLog())
            retries = logs[-1].retries
        logs[-1].take(line, number)
    ends = [*starts[1:], sys.maxsize]
    return [
        CompileLines(path, range(start, end), log) for start, end, log in zip(starts, ends, logs, strict=True)
    ]


def _recognises(head: str, path: Path) -> bool:
    # A run's output is a log whatever it starts with.
    if is_run_output(path):
        return True
    plain = without_colours(head)
    # CI services and test runners put a time or a name before each line.
    shapes = rf"^.{{0,80}}?{RECORD}|^(?:Running compile stage \w+|=+ test session starts =+)$"
    return "\0" not in head and re.search(shapes, plain, re.MULTILINE) is not None


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    report = Report(parts=[LogFile(path) for path in paths])
    logs, stretch = {}, options.choices.get(STRETCH)
    for path in paths:
        log = CompileLog()
        for number, line in matching_lines(path, _ANY_MESSAGE, report.warnings):
            if stretch is None or stretch.path != path or number in stretch.lines:
                log.take(line, number)
        if log != CompileLog():
            logs[path] = log
    if logs:
        # Of several compiles' logs, the one that went wrong is the one to tell of.
        path = max(
            logs,
            key=lambda path: (logs[path].verdict in (Verdict.FAILED, Verdict.MISMATCH), path.stat().st_mtime),
        )
        if len(logs) > 1:
            report.warnings.append(f"{len(logs)} logs tell of a compile. The figures are those of {path}.")
        _describe(logs[path], report, path.name)
        events = pd.DataFrame(logs[path].events, columns=["line", "kind", "message"])
        report.events = events.assign(source=path.name)
    # A run has an exit status to go by. A saved log cannot say whether its exception was caught.
    if not report.findings:
        raised = ((path, last_raised(path)) for path in paths if not is_run_output(path))
        report.notes += [f"The last exception in {path.name}: {found}" for path, found in raised if found]
    return report


def _describe(log: CompileLog, report: Report, source: str) -> None:
    report.verdict = log.verdict
    report.parts.append(log)
    for check in [check for check in log.checks if check.fails][:_MAX_FINDINGS]:
        message = f"Tensor mismatch on {_mismatch_text(check)}"
        report.add_problem(ProblemKind.PCC, message, op=check.name, source=source, line=check.line)
    if waived := [_mismatch_text(check) for check in log.checks if check.waived]:
        report.warnings.append(
            f"PyBuda only warns of these mismatches, which fail no test: {wording.some_of(waived)}."
        )
    for message in log.mismatches[:_MAX_FINDINGS]:
        report.add_problem(ProblemKind.PCC, message, source=source, line=_line_in(message))
    for message in log.failures[:_MAX_FINDINGS]:
        kind = ProblemKind.LEGALIZE if _NO_LEGAL_PLACEMENT.search(message) else ProblemKind.OTHER
        report.add_problem(kind, message, source=source, line=_line_in(message))
    if log.facts:
        report.notes.append(f"From the log: {', '.join(log.facts.values())}.")
    if log.retries:
        settings = " ".join(f"{name}={value}" for name, value in log.retry_settings.items())
        report.warnings.append(
            f"The compile failed and was retried (retries: {log.retries})"
            + (f", with knobs that PyBuda set itself: {settings}." if settings else ".")
        )
    if log.stopped_early or (log.failures and log.stage):
        report.notes.append(f"The compile stopped at stage {log.stage}.")
    elif log.unfinished:
        report.notes.append(f"The log goes only as far as stage {log.stage}.")
    for label, speed in log.speeds.items():
        figure = Figure.declared(_SPEEDS[label], speed, Basis.ESTIMATED)
        report.figures[_SPEEDS[label]] = replace(figure, unit="inputs/s")
    if log.checks:
        _describe_checks(pd.DataFrame(map(vars, log.checks)), report, on_card=log.on_card)


def _line_in(message: str) -> int:
    """Each of a `CompileLog`'s errors and mismatches ends in `(log line N)`."""
    return int(message.rpartition(" ")[2].removesuffix(")"))


def _mismatch_text(check: LoggedCheck) -> str:
    pcc = "" if math.isnan(check.pcc) else f": PCC {check.pcc:.6g}, required {check.required:g}"
    return f"{check.name}{pcc} (log line {check.line})"


def _describe_checks(checks: pd.DataFrame, report: Report, *, on_card: bool) -> None:
    report.tables["Tensor checks"] = checks
    scored = checks[checks.required.notna() & ~checks.waived]
    if scored.empty:
        return
    if scored.pcc.notna().any():
        lowest = scored.loc[scored.pcc.idxmin()]
        # Within a compile, tensors come from PyBuda's own evaluation or its golden back end.
        is_measured = on_card and lowest.stage == _ON_DEVICE
        report.add_figure(
            "pcc", float(lowest.pcc), Basis.MEASURED if is_measured else Basis.SIMULATED, "Lowest PCC"
        )
        if not on_card:
            report.notes.append(
                "The log shows no card in use, so its PCCs are from PyBuda's software golden device."
            )
    # Names change as the graph is lowered, and the model's outputs are not ops.
    ops = scored[~scored["name"].str.contains(r"\s|(?:^|\.)output", case=False)]
    if len(ops):
        last = ops[ops.stage.fillna("") == ops.stage.fillna("").iloc[-1]].drop_duplicates("name", keep="last")
        report.ops = last[["name", "pcc"]].reset_index(drop=True)
        report.basis["pcc"] = Basis.SIMULATED


READER = Reader("PyBuda or tt-metal console log", _recognises, _read)
