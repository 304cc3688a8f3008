"""The text beside the heatmap: the finding, one core, and the rest of the log."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from tilescope.views.kit import markup
from tilescope.views.kit.markup import h, prose
from tilescope.views.tabs.watcher import floor, stack_panels
from tilescope.views.tabs.watcher.colours import STATES
from tilescope.watcher import Finding, explain
from tilescope.watcher.diagnose.classify import JudgedCore, Processor, file_name
from tilescope.watcher.diagnose.diagnosis import unread_lines
from tilescope.watcher.diagnose.picture import GLYPHS, Picture
from tilescope.watcher.diagnose.progress import changes
from tilescope.watcher.diagnose.words import duration
from tilescope.watcher.parse.console import Fault
from tilescope.watcher.parse.status import TENSIX, Core, State
from tilescope.wording import count

_MOST_ROWS = 200
_RUN_STATES = {
    "I": "init",
    "G": "go",
    "D": "done",
    "R": "reset read pointer",
    "H": "reset by the host",
    "T": "replay trace",
}
_OTHER_STATES = {"L": "load", "W": "waiting for reset", "S": "initialising sync registers"}
_ROLES = {"trisc0": "unpack", "trisc1": "math", "trisc2": "pack"}


def section(heading: str, *body: Any) -> Markup | None:
    return h("section.stack.tight", h("h3", heading), body) if markup.join(body) else None


def finding_panel(finding: Finding, notes: Sequence[str], *, with_headline: bool) -> list[Any]:
    told = []
    for at, paragraph in enumerate(finding.shown_paragraphs):
        state = "victim" if paragraph.role == "warning" else paragraph.role
        tone = {"victim": "warn", "printed": "muted"}.get(state, "bad")
        role = h(f"span.role.{tone}", f"{GLYPHS[state]} {paragraph.role}")
        where = markup.button(paragraph.where, "paragraph", at, kind="link", disabled=not paragraph.cores)
        told.append(
            h("div.told", role, where, h("p", prose(paragraph.text)), style=f"--tone: {STATES[state]}")
        )
    return [
        with_headline and h("h2", prose(finding.headline)),
        [h("p.muted.small", note) for note in notes],
        told,
        section("Evidence", (finding.notes and h("p", prose(" ".join(finding.notes)))) or None),
        section("How sure", finding.confidence and h("p", prose(finding.confidence))),
        section(
            "What to try",
            (finding.next_steps and h("ol", (h("li", prose(s)) for s in finding.next_steps))) or None,
        ),
    ]


def core_panel(
    picture: Picture, core: Core, at: int, state: str, reading: JudgedCore | None, op_names: Mapping[int, str]
) -> list[Any]:
    chip = "" if core.device is None else f"chip {core.device} · "
    swatch = h("i.swatch", style=f"background: {STATES[state]}")
    parts: list[Any] = [h("div", h("h2", floor.title(core)), h("span.muted", chip), swatch, state)]
    fault = picture.faulted.get(core) if state == "fault" else None
    if fault:
        parts += _fault(fault, picture)
    if reading is None:
        missing = "This dump has no line for it" if picture.dumps else "No row shows it"
        parts.append(not fault and h("p.muted", f"{missing}, so its state is unknown."))
    elif reading.stacks:
        capture = picture.finding.capture
        ops = {op.id: op.name for op in capture.ops} if capture else {}
        op_id = next((stack.op_id for stack in reading.stacks if stack.op_id), 0)
        parts += [
            section("Call stacks", stack_panels.call_stacks(reading.stacks)),
            not reading.text and markup.facts(_fields(reading.state, ops.get(op_id))),
        ]
    parts.append(section("Printed", stack_panels.prints(picture.log.prints.of(core))))
    for script, rows in picture.details(core).items():
        heading = script.removeprefix("dump_").replace("_", " ").capitalize()
        parts.append(section(heading, stack_panels.rows_table(rows)))
    if reading and reading.text:
        generation = picture.classifier.generation if picture.classifier else None
        parts += [
            _table(
                _processor(p, reading.state, slot, generation) for slot, p in enumerate(reading.processors)
            ),
            markup.facts(_fields(reading.state, op_names.get(reading.op))),
            section(
                "Ring buffer, newest first", reading.state.ring and h("pre", " ".join(reading.state.ring))
            ),
        ]
    parts.append(section("History, newest first", _history(picture, core, at)))
    if reading and reading.text:
        parts.append(section("Raw lines", h("pre", (core.prefix + reading.text).rstrip())))
    return parts


def _fault(fault: Fault, picture: Picture) -> list[Any]:
    generation = picture.classifier.generation if picture.classifier else None
    names = TENSIX if fault.core.kind == "worker" and len(fault.waypoints) <= 5 else [fault.processor or ""]
    rows = (
        (name.upper(), h("code", code), [prose(explain(code, generation)), _kernel(fault.kernels.get(name))])
        for name, code in zip(names, fault.waypoints, strict=False)
    )
    return [
        section("At the fault", _table(rows)),
        section("Ring buffer at the fault", fault.ring and h("pre", " ".join(fault.ring))),
        section("Console", fault.message and h("pre", fault.message)),
    ]


def _kernel(path: str | None, kernel_id: int = 0) -> Markup | None:
    text = " · ".join(filter(None, [path and file_name(path), f"kernel {kernel_id}" if kernel_id else None]))
    words = ([word, h("wbr")] for word in re.split("(?<=_)", text))  # A long name breaks between its words.
    return h("div.muted.small", words, title=path) if text else None


def _processor(processor: Processor, state: State, slot: int, generation: int | None) -> tuple[Any, ...]:
    letter = state.run if slot == 0 else next(iter(state.others[slot - 1 :]), None)
    word = (_RUN_STATES | _OTHER_STATES).get(letter or "", letter)
    doing = explain(processor.waypoint, generation) if processor.waypoint else "has no waypoint in this log"
    about = " · ".join(filter(None, [_ROLES.get(processor.name), word if processor.enabled else "no kernel"]))
    return (
        [h("b" if processor.live else "span", processor.name.upper()), h("div.muted.small", about)],
        processor.waypoint and h("code.nowrap", processor.waypoint),
        [
            h("span" if processor.live else "span.muted", prose(doing)),
            _kernel(processor.kernel, processor.kernel_id),
        ],
    )


def _fields(state: State, name: str | None) -> list[tuple[str, Any]]:
    launch = [
        {"D": "by the dispatcher", "H": "by the host"}.get(state.mode or ""),
        None if state.noc is None else f"first processor on NoC {state.noc}",
    ]
    buffers = [
        h(
            "div",
            f"cb {number}: {count((pushed - popped) % 65536, 'page')} ({pushed} pushed, {popped} popped)",
        )
        for number, pushed, popped in state.buffers
    ]
    return [
        ("Op", (state.op_id and [f"id {state.op_id}", name and [" · ", h("b", name)]]) or None),
        ("Launched", ", ".join(filter(None, launch))),
        ("Buffers", buffers),
        ("Tile counters", [h("div", line) for line in state.remapper]),
        ("Loaded at", " ".join(state.text_start)),
    ]


def _history(picture: Picture, core: Core, at: int) -> Markup | None:
    if core not in picture.log.cores or len(picture.dumps) < 2:
        return None
    rows = []
    for first, last, number in changes(picture.dumps, picture.log.cores.index(core), at):
        start, end, state = picture.dumps[first], picture.dumps[last], picture.log.states[number]
        span = (end.time_s or 0) - (start.time_s or 0)
        rows.append(
            (
                markup.button(start.label, "dump", first, kind="link", style="white-space: nowrap"),
                h("span.mono", ",".join(state.waypoints) or state.run),
                h(
                    "span.muted.nowrap",
                    [(state.op_id and f"op {state.op_id} ") or None, span > 0 and f"for {duration(span)}"],
                ),
            )
        )
    return _table(rows)


def log_panel(picture: Picture) -> list[Any]:
    log, run = picture.log, picture.run
    generation = picture.classifier.generation if picture.classifier else None
    facts = [
        ("Files", ", ".join(path.name for path in log.paths)),
        (
            "Holds",
            f"{count(log.dump_count, 'dump')}, {count(log.record_count, 'record')}, "
            f"{count(len(picture.chips), 'chip')}",
        ),
        ("Printed", (log.prints.count and count(log.prints.count, "line")) or None),
        ("Format", generation is not None and f"generation {generation}, {_ERAS[generation]}"),
    ]
    unread = unread_lines(log)[:_MOST_ROWS]
    kernels = sorted({**log.kernel_names, **run.kernels}.keys() - {0}) if run else []
    stacks = [
        (
            "" if device is None else f"chip {device}",
            use.processor.upper(),
            [f"{use.free_bytes:,} B free ", h("b.bad", use.remark), _kernel(use.kernel)],
        )
        for (device, _), use in sorted(
            run.stacks.items() if run else (), key=lambda item: item[1].free_bytes
        )[:10]
    ]
    links = [
        (f"chip {chip}", f"{x}-{y}", count(n, "retraining"))
        for (chip, (x, y)), n in (run.retrainings.items() if run else ())
        if n
    ]
    return [
        markup.facts(facts),
        section("tt-triage", (capture := picture.finding.capture) and stack_panels.scripts(capture)),
        section(
            "Lines not understood", unread and h("pre", "\n".join(f"{u.line}: {u.text}" for u in unread))
        ),
        section("Least stack left (a high-water mark, perhaps of an earlier kernel)", _table(stacks)),
        section("Ethernet links that retrained", _table(links)),
        section(
            "Kernels" if len(kernels) <= _MOST_ROWS else f"The last {_MOST_ROWS} of {len(kernels):,} kernels",
            _table((key, h("span.small", run and log.kernel(run, key))) for key in kernels[-_MOST_ROWS:]),
        ),
    ]


_ERAS = (
    "August to October 2023",
    "October 2023 to January 2024",
    "January to April 2024",
    "April 2024",
    "May to December 2024",
    "December 2024 to May 2025",
    "May to September 2025",
    "September 2025 to early 2026",
    "from 2026",
)


def _table(rows: Iterable[Sequence[Any]]) -> Markup | None:
    lines = [h("tr", (h("td", cell) for cell in row)) for row in rows]
    return h("table", lines) if lines else None
