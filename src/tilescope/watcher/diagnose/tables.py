"""A log as DataFrames."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tilescope.errors import InputError
from tilescope.watcher.diagnose.classify import Classifier
from tilescope.watcher.diagnose.diagnosis import diagnose, unread_lines
from tilescope.watcher.diagnose.finding import fault_row
from tilescope.watcher.parse.log import LoggedRun, ParsedLog
from tilescope.watcher.parse.status import Core
from tilescope.watcher.triage.capture import captures_of

_WHERE = ["run", "dump", "time_s", "device", "core_type", "x", "y", "noc_x", "noc_y"]
_STATE = ["status", "waypoints", "mode", "noc", "state", "enables", "op_id", "smsg", "kernel_ids", "kernels"]
_STATE += ["buffers", "ring"]


def table(log: ParsedLog, name: str) -> pd.DataFrame:
    if name not in _TABLES:
        raise InputError(f"A watcher log has no table {name!r}. It has: {', '.join(_TABLES)}.")
    return _TABLES[name](log)


def _runs(log: ParsedLog) -> Iterator[tuple[int, LoggedRun]]:
    return enumerate((run for run in log.runs if run.dumps), start=1)


def _records(log: ParsedLog) -> pd.DataFrame:
    """A row for each core in each dump. Each distinct pair of core and state is decoded once."""
    frames = []
    for number, run in _runs(log):
        classifier = Classifier(log, run)
        cores = np.concatenate([np.array(dump.cores, dtype=np.int64) for dump in run.dumps])
        states = np.concatenate([np.array(dump.states, dtype=np.int64) for dump in run.dumps])
        pairs, rows = np.unique(cores << 32 | states, return_inverse=True)
        described = [_record(classifier, pair >> 32, pair & 0xFFFFFFFF) for pair in pairs.tolist()]
        frame = pd.DataFrame(described, columns=_WHERE[3:] + _STATE).take(rows)
        sizes = [len(dump.cores) for dump in run.dumps]
        frame["run"] = number
        frame["dump"] = np.repeat(np.array([dump.number for dump in run.dumps], dtype=float), sizes)
        frame["time_s"] = np.repeat(np.array([dump.time_s for dump in run.dumps], dtype=float), sizes)
        frames.append(frame[_WHERE + _STATE])
    whole = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_WHERE + _STATE)
    return whole.astype(
        dict.fromkeys(["dump", "device", "x", "y", "noc_x", "noc_y", "noc", "op_id"], "Int64")
    )


def _record(classifier: Classifier, core_number: int, state_number: int) -> tuple[Any, ...]:
    core, state = classifier.log.cores[core_number], classifier.log.states[state_number]
    processors, status = classifier.judge(core, state_number)
    launch = state.mode, state.noc, state.run, state.enables, state.op_id, "".join(state.others)
    kernels = tuple(processor.kernel for processor in processors)
    return (
        *_place(core),
        status,
        state.waypoints,
        *launch,
        state.kernel_ids,
        kernels,
        state.buffers,
        state.ring,
    )


def _rings(log: ParsedLog) -> pd.DataFrame:
    records = _records(log)
    return records.loc[records["ring"].map(bool).astype(bool), [*_WHERE, "ring"]].reset_index(drop=True)


def _buffers(log: ParsedLog) -> pd.DataFrame:
    records = _records(log)
    rows = [
        (*where, number, pushed, popped, (pushed - popped) % 65536)
        for *where, buffers in records[[*_WHERE, "buffers"]].itertuples(index=False)
        for number, pushed, popped in buffers
    ]
    return pd.DataFrame(rows, columns=[*_WHERE, "buffer", "pushed", "popped", "pages"])


def _dumps(log: ParsedLog) -> pd.DataFrame:
    rows = [(n, d.number, d.time_s, d.completed, len(d.cores)) for n, run in _runs(log) for d in run.dumps]
    return pd.DataFrame(rows, columns=["run", "dump", "time_s", "completed", "records"])


def _kernels(log: ParsedLog) -> pd.DataFrame:
    rows = []
    for number, run in _runs(log):
        latest = run in log.latest_runs()
        for key in sorted({*run.kernels, *(log.kernel_names if latest else ())} - {0}):
            rows.append((number, key, log.kernel(run, key), log.kernel_binaries.get(key) if latest else None))
    return pd.DataFrame(rows, columns=["run", "kernel_id", "path", "binaries"])


def _stacks(log: ParsedLog) -> pd.DataFrame:
    rows = [
        (n, device, use.processor, use.noc, use.free_bytes, use.size_bytes, use.remark, use.kernel)
        for n, run in _runs(log)
        for (device, _), use in run.stacks.items()
    ]
    columns = ["run", "device", "processor", "noc", "free_bytes", "size_bytes", "remark", "kernel"]
    return pd.DataFrame(rows, columns=columns)


def _pauses(log: ParsedLog) -> pd.DataFrame:
    rows = [(n, d.number, *paused) for n, run in _runs(log) for d in run.dumps for paused in d.paused]
    return pd.DataFrame(rows, columns=["run", "dump", "device", "noc", "processor"])


def _links(log: ParsedLog) -> pd.DataFrame:
    counts = {where: events for run in log.runs for where, events in run.retrainings.items()}
    down = set()
    for fault in diagnose(log).faults:
        if fault.kind in ("link_down", "retraining") and (at := fault.core.virtual or fault.core.physical):
            where = fault.core.device or 0, at
            counts.setdefault(where, int(str(fault.details.get("events", 0))))
            down |= {where} if fault.kind == "link_down" else set()
    rows = [(*where, events, where in down) for where, events in counts.items()]
    return pd.DataFrame(rows, columns=["device", "noc", "retrainings", "went_down"])


def _callstacks(log: ParsedLog) -> pd.DataFrame:
    rows = [
        (number, *_place(s.core), s.processor, s.op_id, s.kernel, s.kernel_line, s.wait.name.lower(), s.call)
        for number, capture in enumerate(captures_of(log.sections), start=1)
        for s in capture.stacks
    ]
    columns = ["capture", *_WHERE[3:], "processor", "op_id", "kernel", "kernel_line", "wait", "waits_in"]
    return pd.DataFrame(rows, columns=columns)


def _prints(log: ParsedLog) -> pd.DataFrame:
    """The lines that are kept of each processor, numbered from its first."""
    rows = [
        (*_place(core)[:4], name, number, text)
        for core, processors in log.prints.by_core.items()
        for name, printed in processors.items()
        for number, text in enumerate(printed.lines, start=printed.count - len(printed.lines) + 1)
    ]
    return pd.DataFrame(rows, columns=[*_WHERE[3:7], "processor", "number", "text"])


def _place(core: Core) -> tuple[Any, ...]:
    return core.device, core.kind, *(core.logical or (None, None)), *(core.noc or (None, None))


_TABLES: dict[str, Callable[[ParsedLog], pd.DataFrame]] = {
    "records": _records,
    "dumps": _dumps,
    "kernels": _kernels,
    "faults": lambda log: pd.DataFrame([fault_row(fault) for fault in diagnose(log).faults]),
    "stacks": _stacks,
    "rings": _rings,
    "buffers": _buffers,
    "pauses": _pauses,
    "links": _links,
    "callstacks": _callstacks,
    "prints": _prints,
    "unread": lambda log: pd.DataFrame(map(vars, unread_lines(log)), columns=["source", "line", "text"]),
}
