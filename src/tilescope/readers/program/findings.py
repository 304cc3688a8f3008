"""How a program's run ended, and what went wrong in it, in words."""

from __future__ import annotations

import re

import pandas as pd

from tilescope import wording
from tilescope.model.report import Report
from tilescope.model.status import ProblemKind, Verdict
from tilescope.readers.program.blame import Blame, scores
from tilescope.readers.program.calls import ProgramCall, ProgramRun
from tilescope.readers.program.memory import address_map
from tilescope.readers.program.records import ProblemRecord
from tilescope.readers.program.summary import ProgramSummary

_KINDS = {
    "l1_clash": ProblemKind.CB_CLASH,
    "out_of_memory": ProblemKind.OUT_OF_MEMORY,
    "circular_buffers_too_large": ProblemKind.CB_TOO_LARGE,
}
_LINE_KEY = re.compile(r"(?:.*@)?(?P<file>.+):(?P<line>[0-9]{1,9})")
_MOST_TOLD = 20
_MOST_NAMED = 4
_GO_ON = "To go on, with all that follows from it marked unknown, set TILESCOPE_UNMODELLED=continue."


def unmodelled_ops(program: ProgramRun) -> list[str]:
    return list(
        dict.fromkeys(p.op for p, _ in program.problems if p.cause in ("unmodelled", "model") and p.op)
    )


def idle_rules(program: ProgramRun, summary: ProgramSummary) -> list[str]:
    """The knobs and the keys of overrides that reached no call. Only a program that ran on can tell."""
    if summary.exit_code is None or fatal_problems(program, summary):
        return []
    used = {rule for call in program.calls for rule in call.form.rules}
    return [name for number, name in enumerate(summary.rules) if number not in used]


def fatal_problems(
    program: ProgramRun, summary: ProgramSummary
) -> list[tuple[ProblemRecord, ProgramCall | None]]:
    """A program may expect ttnn to refuse a call. It cannot expect to be stopped by Tilescope."""

    def ended_its_test(call: ProgramCall | None) -> bool:
        following = program.calls[call.position + 1 : call.position + 2] if call else []
        return not any(call and (each.process, each.test) == (call.process, call.test) for each in following)

    return [
        (problem, call)
        for problem, call in program.problems
        if problem.stopped and (problem.cause != "ttnn" or (summary.exit_code != 0 and ended_its_test(call)))
    ]


def judge(report: Report, program: ProgramRun, summary: ProgramSummary, result: ProgramCall | None) -> None:
    """Give the report its verdict, problems and warnings."""
    fatal = fatal_problems(program, summary)
    for problem, call in fatal[:_MOST_TOLD]:
        kind = _KINDS.get(problem.memory or "", ProblemKind.VALIDATION if problem.cause == "ttnn" else None)
        message, remedies = _describe(program, problem, call)
        report.add_problem(
            kind or ProblemKind.OTHER,
            message,
            op=call and call.name,
            remedies=remedies,
            quote=problem.message,
        )
    fatal_ids = {id(problem) for problem, _ in fatal[:_MOST_TOLD]}
    others = [(problem, call) for problem, call in program.problems if id(problem) not in fatal_ids]
    told = list(dict.fromkeys(_passing(program, problem) for problem, _ in others))
    report.warnings += told[:_MOST_TOLD] + [f"And {len(told) - _MOST_TOLD:,} more."] * (
        len(told) > _MOST_TOLD
    )

    report.warnings += [
        f"The override {name} did nothing: {_why_idle(program, name)}"
        for name in idle_rules(program, summary)
    ]

    unknown = [call for call in program.calls if call.is_result and call.is_unknown]
    if fatal:
        report.verdict = Verdict.FAILED
    elif unknown and summary.exit_code:
        report.verdict = Verdict.FAILED
        message = f"The program failed, but the result read at {unknown[0].source} is unknown"
        if ops := unmodelled_ops(program):
            message += f": it follows from {wording.some_of(ops)}, for which there is no model."
        else:
            message += ". The warnings say why."
        report.add_problem(ProblemKind.OTHER, message, op=unknown[0].name)
    elif summary.exit_code is not None and result is not None:
        _judge_accuracy(report, summary, result)
    if report.verdict is None and summary.exit_code is not None:
        report.verdict = Verdict.FAILED if summary.exit_code else Verdict.PASSED


def _why_idle(program: ProgramRun, key: str) -> str:
    if named := _LINE_KEY.fullmatch(key):
        file, line = named["file"], int(named["line"])
        for call in program.calls:
            form = call.form
            if f"/{form.file}".endswith(f"/{file}") and (form.line or 0) < line <= (form.end_line or 0):
                return f"a call is named by its first line, and that of {form.op} is {call.source}."
    return "it names no call that takes its fields. See the op table."


def _judge_accuracy(report: Report, summary: ProgramSummary, result: ProgramCall) -> None:
    error, blame = scores(result), report.part(Blame)
    miss = None
    if error.non_finite:
        miss = f"The result read at {result.source} has {error.non_finite:,} values that are not finite."
    elif error.judged_pcc is not None and summary.floor is not None and error.judged_pcc < summary.floor:
        size = (
            "an infinite error" if error.rel_rms is None else f"an error of {wording.percent(error.rel_rms)}"
        )
        miss = (
            f"The result read at {result.source} has {size}, too much for a floor of {summary.floor:g}. "
            "Its PCC is not informative, so it is judged by error."
        )
    elif error.pcc is not None and summary.floor is not None and error.standing < summary.floor:
        miss = (
            f"The result read at {result.source} has PCC {wording.pcc(error.pcc)}, below {summary.floor:g}."
        )
    if summary.exit_code and summary.failed_check:
        miss = f"The program's own check failed ({summary.failed_check})."
    elif miss and (summary.exit_code or not summary.holds_floor):
        report.warnings.append(f"{miss} To fail a run for that, set TILESCOPE_HOLD_FLOOR=1.")
        return
    if miss:
        report.verdict = Verdict.MISMATCH
        report.add_problem(ProblemKind.PCC, f"{miss} {blame or ''}".strip(), op=blame and blame.op)


def _where(program: ProgramRun, problem: ProblemRecord) -> str:
    return " at ".join(filter(None, [problem.op, program.place(problem.file, problem.line)]))


def _said(program: ProgramRun, problem: ProblemRecord) -> str:
    """The problem's message, with its op and line unless it names them itself."""
    message = " ".join(problem.message.split()).rstrip(".") + "."
    if place := program.place(problem.file, problem.line):
        message = message.replace(f"{problem.file}:{problem.line}", place)
    where = _where(program, problem)
    if problem.cause == "ttnn":
        message = message.replace(f"{where} was given", "It was given") if where else message
        return f"ttnn refused {where or 'a call'}: {message}"
    return message if not where or f":{problem.line}" in message else f"{where}: {message}"


def _passing(program: ProgramRun, problem: ProblemRecord) -> str:
    went_on = " The program went on." if problem.stopped else ""
    return _said(program, problem) + went_on


def _describe(
    program: ProgramRun, problem: ProblemRecord, call: ProgramCall | None
) -> tuple[str, tuple[str, ...]]:
    """The message and its remedies."""
    said = _said(program, problem)
    if problem.cause in ("unmodelled", "model"):
        return (said if "TILESCOPE_UNMODELLED" in said else f"{said} {_GO_ON}"), (_GO_ON,)
    if call is not None and problem.cause == "ttnn" and call.form.overridden:
        changes = [
            f"{name} {each.get('from')} → {each.get('to')}" for name, each in call.form.overridden.items()
        ]
        said += f" An override changed this call ({', '.join(changes)}), so it may be legal as written."
    if call is None or not problem.live:
        return said, ()
    live = address_map(program, call, dram=problem.buffer_type == "DRAM")
    in_the_way = live[live["in_the_way"]].sort_values("bytes", ascending=False)
    if in_the_way.empty:
        return said, ()
    idle = live[live["used_again"] == "no"].sort_values(["in_the_way", "bytes"], ascending=False)
    said += f" In the way: {_tensors(in_the_way)}."
    if idle.empty:
        return said, ()
    them = "them" if len(idle) > 1 else "it"
    remedy = f"No later line reads {_tensors(idle)}. Free {them} with ttnn.deallocate."
    return f"{said} {remedy}", (remedy,)


def _tensors(rows: pd.DataFrame) -> str:
    texts = [
        f"{f'`{row.variables[0]}`' if row.variables else row.holder} "
        f"({wording.size(row.bytes)}{f', made at {row.source}' if row.source else ''})"
        for row in rows.itertuples()
    ]
    return wording.some_of(texts, _MOST_NAMED)
