"""One answer: its verdict and figures, and each core's L1 against its capacity."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from tilescope import wording
from tilescope.constraints import Answer, snippet
from tilescope.model.report import Chip
from tilescope.readers.l1 import Holder
from tilescope.views.kit import markup, theme
from tilescope.views.kit.grid import Box, CoreGrid
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.shell.l1_colours import ROLE_COLOURS
from tilescope.workbench import Workbench

_WORKING = "rgba(128, 138, 152, 0.36)"
_VERDICTS = {True: ("good", "✓ LEGAL"), False: ("bad", "✕ ILLEGAL"), None: ("warn", "! NO VERDICT")}
_INSET = 0.07
_THINNEST = 0.03
"""Of a cell's width, so that a small buffer is still seen."""


def _size(holder: Holder) -> str:
    return wording.size(holder.bytes_per_core)


class Choice:
    def __init__(self, bench: Workbench, handlers: Mapping[str, Callable[[str], object]]) -> None:
        self.answer: Answer | None = None
        self._is_stale = False
        self._extra: Sequence[Any] = ()
        self.header, self.footer = Html(bench, handlers, css_classes=["verdict"]), Html(bench)
        self.grid = CoreGrid(self._pick_core, name="choice", min_height=120)
        parts = self.header, self.grid.root, self.footer
        self.root = column(*parts, fill=True, gap=4, flex="0 0 max(33%, 330px)", min_width="0")
        self.root.visible = False

    def show(self, answer: Answer, chip: Chip, *extra: Any) -> None:
        """`extra` is markup for below the verdict."""
        self.answer, self._chip, self._extra = answer, chip, extra
        self.root.visible = True
        self._draw_header()
        cells, bars, overfull = [], [], []
        for y in range(chip.rows):
            for x in range(chip.cols):
                holders = answer.l1.on_core(x, y)
                tip = "\n".join([self._usage(x, y), *(f"{each.label}: {_size(each)}" for each in holders)])
                cells.append(Box(x, y, colour=_WORKING if (x, y) in answer.cores else theme.VACANT, tip=tip))
                bars += self._bars(x, y, holders)
                if sum(holder.bytes_per_core for holder in holders) > (chip.usable_l1_bytes or 0):
                    overfull.append(Box(x, y, colour=theme.ORANGE, label="✕"))
        self.grid.draw(range(chip.cols), range(chip.rows), cells, details=bars, labels=overfull)
        self._pick_core(*min(answer.cores, default=(0, 0)))

    def clear(self) -> None:
        self.answer, self.root.visible = None, False

    def mark(self, *, stale: bool) -> None:
        self._is_stale = stale
        self._draw_header()

    def _draw_header(self) -> None:
        if self.answer is not None:
            self.header.set(
                h("div.stack.tight", self._verdict(self.answer), not self._is_stale and self._extra)
            )

    def _verdict(self, answer: Answer) -> list[Any]:
        assert answer.query is not None
        tone, word = ("warn", "! STALE") if self._is_stale else _VERDICTS[answer.legal]
        figures = {
            "Circular buffers": answer.cb_peak,
            "Tensor peak": answer.l1_peak,
            "Output": answer.output_bytes,
        }
        sizes = (
            h("div", h("div.muted.small.nowrap", label), h("b", f"{size:,} B"))
            for label, size in figures.items()
        )
        return [
            h(
                "div.row.wrap",
                h(f"span.badge.{tone}", word, role="status"),
                h("span.grow"),
                markup.button("Edit", "load", kind="link", title="Put this query in the form"),
                markup.copy_button("Copy JSON", json.dumps(answer.query.to_json())),
                markup.copy_button("Copy snippet", snippet(answer.query)),
                style="gap: 5px",
            ),
            answer.reason and h("p.small.break", answer.reason, title=answer.error),
            answer.cb_peak is not None and h("div.row", sizes, style="justify-content: space-between"),
        ]

    def _bars(self, x: int, y: int, holders: Sequence[Holder]) -> list[Box]:
        """A cell is its core's L1. As on the chip, buffers grow from the start and tensors from the end."""
        room = 1 - 2 * _INSET
        widths = [
            max(_THINNEST, room * h.bytes_per_core / (self._chip.usable_l1_bytes or 1)) for h in holders
        ]
        squeeze = min(1.0, room / (sum(widths) or 1))
        start, end, boxes = x + _INSET, x + 1 - _INSET, []
        for holder, wanted in zip(holders, widths, strict=True):
            width = wanted * squeeze
            if holder.role == "circular buffers":
                left, start = start, start + width
            else:
                left = end = end - width
            boxes.append(Box(left, y + 0.16, width, 0.68, ROLE_COLOURS[holder.role]))
        return boxes

    def _usage(self, x: int, y: int) -> str:
        assert self.answer is not None
        used = sum(holder.bytes_per_core for holder in self.answer.l1.on_core(x, y))
        capacity = self._chip.usable_l1_bytes or 1
        least = "" if self.answer.cb_peak is not None else "at least "
        share = f"{wording.size(used)} of {wording.size(capacity)} ({wording.percent(used / capacity)})"
        return f"Core (x {x}, y {y}): {least}{share}"

    def _pick_core(self, x: int, y: int) -> None:
        if self.answer is None:
            return
        self.grid.highlight([Box(x, y, colour=theme.HIGHLIGHT)])
        self.footer.set(self._core_map(x, y, self.answer.l1.on_core(x, y)))

    def _core_map(self, x: int, y: int, holders: Sequence[Holder]) -> Markup:
        whole = max(self._chip.usable_l1_bytes or 1, sum(holder.bytes_per_core for holder in holders))
        parts = [
            (f"{each.label} {_size(each)}", each.bytes_per_core / whole, ROLE_COLOURS[each.role])
            for each in holders
        ]
        colours = {label: colour for label, _, colour in parts}
        if self.answer and self.answer.cores:
            colours["runs the op"] = _WORKING
        return h(
            "div.stack.tight",
            h("div.small", self._usage(x, y)),
            markup.stacked_bar(parts),
            markup.legend(colours),
        )
