"""DaCe's instrumentation reports, as one row for each timed element."""

from __future__ import annotations

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tilescope import wording
from tilescope.io.text import read_text
from tilescope.model.report import Report
from tilescope.model.status import Basis

MAX_BYTES = 256 * 2**20
PYTHON_CALL = "Python call to "
_WHOLE = "whole call"
_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[')
_NEXT = re.compile(r"[\s,]*")
_DEPTHS = {_WHOLE: 0, "state": 1}
_NOTE = (
    "Time is the median of an element's calls, and spread their interquartile range. An element that holds "
    "others has no share: that goes to them and to its row for the rest, so no time counts twice."
)


class Element(NamedTuple):
    """Labels repeat, so the place in the graph is part of the identity."""

    program: str
    place: tuple[int, int, int]
    kind: str
    label: str


@dataclass
class ElementTimes:
    whole_us: list[float] = field(default_factory=list)
    own_us: list[float] = field(default_factory=list)
    """The time outside the elements that it holds. It is empty for an element of another thread."""
    holds_others: bool = False


class Timings:
    def __init__(self) -> None:
        self.elements: dict[Element, ElementTimes] = defaultdict(ElementTimes)
        self.counters: list[tuple[str, str, float]] = []
        self.warnings: list[str] = []

    def add_call(self, program: str, duration_us: float) -> None:
        """A whole call, as timed from Python."""
        times = self.elements[Element(program, (-1, -1, -1), "call from Python", program)]
        times.whole_us.append(duration_us)
        times.own_us.append(duration_us)

    def add_report(self, path: Path) -> None:
        text = read_text(path, max_bytes=MAX_BYTES)
        spans, unread = [], 0
        for event in _events(text):
            try:
                if event["ph"] == "C":
                    counts = (item for item in event["args"].items() if not re.search("(^|_)id$", item[0]))
                    self.counters += [(str(event["name"]), name, float(value)) for name, value in counts]
                elif event["ph"] != "M":
                    spans.append(_Span.of(event))
            except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
                unread += 1
        if unread:
            lost = wording.count(unread, "event")
            self.warnings.append(f"{path.name} is cut off or damaged: {lost} could not be read.")
        for span in spans:
            if span.name.startswith(PYTHON_CALL):
                self.add_call(span.name.removeprefix(PYTHON_CALL), span.duration_us)
        self._add_spans([span for span in spans if not span.name.startswith(PYTHON_CALL)], path)

    def _add_spans(self, spans: Sequence[_Span], path: Path) -> None:
        """DaCe writes an event when it ends, so whatever an element holds comes just before it."""
        whole = next(
            (span.name.removeprefix("SDFG ") for span in reversed(spans) if span.is_whole_call), None
        )
        program = whole or (path.parent.parent.name if path.parent.name == "perf" else "")
        ended: list[tuple[_Span, Element]] = []
        for span in spans:
            kind, _, label = span.name.partition(" ")
            kind = _WHOLE if span.is_whole_call else "nested SDFG" if kind == "SDFG" else kind.lower()
            element = Element(program, span.place, kind, label or span.name)
            times = self.elements[element]
            times.whole_us.append(span.duration_us)
            if span.thread != spans[-1].thread:
                continue
            own_us = span.duration_us
            while ended and _holds(span, element, *ended[-1]):
                own_us -= ended.pop()[0].duration_us
                times.holds_others = True
            times.own_us.append(max(own_us, 0))
            ended.append((span, element))

    def report(self) -> Report:
        report = Report(warnings=self.warnings)
        if self.counters:
            counters = pd.DataFrame(self.counters, columns=["element", "counter", "value"])
            grouped = counters.groupby(["element", "counter"], sort=False)["value"]
            report.tables["DaCe counters"] = grouped.agg(["count", "median", "sum"]).reset_index()
        if not self.elements:
            return report
        ops = pd.DataFrame(self._rows())
        total_us = float(ops["total_us"].sum())
        report.ops = ops.assign(share_pct=100 * ops["total_us"] / (total_us or math.nan))
        report.basis = dict.fromkeys(("duration_us", "spread_us", "total_us", "share_pct"), Basis.MEASURED)
        report.notes.append(_NOTE)
        for kind in (_WHOLE, "call from Python"):
            if len(calls := ops[ops["type"] == kind]):
                main = calls.loc[(calls["duration_us"] * calls["calls"]).idxmax()]
                label = f"Median call of {main['program']}"
                report.add_figure("call_time_us", float(main["duration_us"]), Basis.MEASURED, label)
                break
        report.add_figure("total_time_us", total_us, Basis.MEASURED)
        return report

    def _rows(self) -> Iterator[dict[str, Any]]:
        timed_within = {element.program for element in self.elements if element.place[0] >= 0}
        seen: Counter[str] = Counter()
        for element, times in sorted(self.elements.items(), key=lambda item: item[0]):
            from_python = element.place[0] < 0
            name = ": ".join(filter(None, dict.fromkeys([element.program, element.label])))
            name += " (from Python)" if from_python else ""
            seen[name] += 1
            name += f" #{seen[name]}" if seen[name] > 1 else ""
            counted = not (times.holds_others or (from_python and element.program in timed_within))
            total_us = sum(times.own_us) if counted and times.own_us else math.nan
            yield _row(name, element.kind, element, times.whole_us, total_us)
            if times.holds_others:
                yield _row(
                    f"{name}, the rest", "not in a timed part", element, times.own_us, sum(times.own_us)
                )


class _Span(NamedTuple):
    name: str
    start_us: float
    duration_us: float
    thread: tuple[str, str]
    place: tuple[int, int, int]

    @classmethod
    def of(cls, event: Any) -> _Span:
        args, duration_us = event["args"], float(event["dur"])
        if not 0 <= duration_us < math.inf:
            raise ValueError
        graph = args["cfg_id"] if "cfg_id" in args else args["sdfg_id"]
        place = int(graph), int(args.get("state_id", -1)), int(args.get("id", -1))
        thread = str(event.get("pid")), str(event.get("tid"))
        return cls(str(event["name"]), float(event["ts"]), duration_us, thread, place)

    @property
    def is_whole_call(self) -> bool:
        return self.place == (0, -1, -1) and self.name.startswith("SDFG ")


def _holds(outer: _Span, outer_element: Element, inner: _Span, inner_element: Element) -> bool:
    if inner.start_us < outer.start_us or inner_element == outer_element:
        return False
    # The clock counts whole microseconds, so a neighbour that took none may start at the same count.
    is_certain = inner.start_us > outer.start_us or inner.duration_us > 0
    return is_certain or _DEPTHS.get(outer_element.kind, 2) < _DEPTHS.get(inner_element.kind, 2)


def _events(text: str) -> Iterator[Any]:
    """Decode events one at a time, so that a damaged report keeps its good ones. A bad one gives None."""
    start = _EVENTS.search(text)
    position, decoder = start.end() if start else len(text), json.JSONDecoder()
    while gap := _NEXT.match(text, position):
        if text.startswith("]", gap.end()):
            return
        try:
            event, position = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            event, position = None, text.find('{"name"', gap.end() + 1)
        yield event
        if position < 0:
            return


def _row(
    name: str, kind: str, element: Element, times_us: Sequence[float], total_us: float
) -> dict[str, Any]:
    # Quartiles, since one cold first call would swamp a standard deviation.
    low, median, high = np.percentile(times_us, [25, 50, 75])
    return {
        "name": name,
        "op_key": "/".join(map(str, (element.program, *element.place, kind, element.label))),
        "type": kind,
        "program": element.program,
        "duration_us": float(median),
        "spread_us": float(high - low) if len(times_us) > 1 else math.nan,
        "calls": len(times_us),
        "total_us": total_us,
    }
