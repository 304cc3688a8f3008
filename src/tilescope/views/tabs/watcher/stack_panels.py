"""What tt-triage and DPRINT say of one core, and of the whole capture."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.watcher.diagnose.stack_groups import rank_of
from tilescope.watcher.diagnose.triage import DOING
from tilescope.watcher.parse.prints import Printed
from tilescope.watcher.triage.capture import Row, TriageCapture
from tilescope.watcher.triage.stacks import CallStack, WaitKind
from tilescope.wording import count

_PLACE_COLUMNS = ("Dev", "Loc")
_MOST_MESSAGES = 20


def call_stacks(stacks: Sequence[CallStack]) -> list[Markup]:
    """The processor that waits for no other comes first, and is unfolded."""
    ordered = sorted(stacks, key=lambda stack: rank_of(stack, stacks))
    return [_stack(stack, unfolded=stack is ordered[0]) for stack in ordered]


def _stack(stack: CallStack, *, unfolded: bool) -> Markup:
    """The line of the user's kernel leads, and each call that it makes follows."""
    frames = list(reversed(stack.frames))
    start = frames.index(stack.kernel_frame) if stack.kernel_frame else 0
    lines = [
        h(
            "li" + (".muted" if frame.is_library else ""),
            h("b" if frame is stack.kernel_frame else "span", _breakable(frame.place)),
            " ",
            h("span.mono", _breakable(frame.short_function)),
            title=f"{frame.function}\n{frame.path}",
        )
        for frame in [*frames[start:], *reversed(frames[:start])]
    ]
    calls, callers = lines[: len(frames) - start], lines[len(frames) - start :]
    is_live = stack.wait is not WaitKind.FINISHED
    return h(
        "details.calls",
        h(
            "summary",
            h("b" if is_live else "span", (stack.processor or "").upper()),
            f" {DOING[stack.wait]}",
            h("div.small", _breakable(stack.kernel_line or stack.kernel or "")),
        ),
        stack.message and h("pre", stack.message),
        h("ol.small", calls),
        (callers and [h("div.muted.small", "Called from"), h("ul.small", callers)]) or None,
        stack.variables and h("pre", stack.variables),
        open=unfolded,
    )


def _breakable(name: str) -> list[Any]:
    return [[word, h("wbr")] for word in re.split("(?<=[_:])(?![:\\d])", name)]


def prints(processors: Mapping[str, Printed]) -> list[Markup]:
    """Each processor's last line, which unfolds to those before it."""
    return [
        h(
            "details.calls",
            h(
                "summary",
                h("b", name.upper()),
                f" {count(each.count, 'line')}, ending in",
                h("pre", each.last),
            ),
            each.count > len(each.lines) and h("div.muted.small", f"The last {len(each.lines)}:"),
            h("pre", "\n".join(each.lines)),
        )
        for name, each in sorted(processors.items())
    ]


def rows_table(rows: Sequence[Row]) -> Markup:
    """Rows of another script, as tt-triage printed them."""
    columns = [name for name in rows[0] if name not in _PLACE_COLUMNS]
    lines = (h("tr", (h("td.nowrap", row.get(name)) for name in columns)) for row in rows)
    table = h("table.small", h("tr", (h("td.muted", name) for name in columns)), lines)
    return h("div", table, style="overflow-x: auto")


def scripts(capture: TriageCapture) -> list[Any]:
    """What each script came to. A `pass` that skipped reads is not shown as one."""
    shown = []
    for section in capture.sections:
        skipped = len(capture.failed_reads(section.script))
        outcome = count(len(section.rows), "row") if section.rows else section.status or "no rows"
        if skipped:
            outcome = f"{outcome if section.rows else 'no evidence'}, {count(skipped, 'read')} failed"
        said = "\n".join(message[:400] for message in section.messages[:_MOST_MESSAGES])
        name = h("code", section.script or "messages")
        shown.append(
            h("details", h("summary", name, f" {outcome}"), h("pre", said))
            if said
            else h("div", name, f" {outcome}")
        )
    return [markup.facts([("Board", capture.board)]), shown]
