"""The Compare tab: what is on show against the baseline run, or against a file."""

from __future__ import annotations

import functools
import math
from typing import Any

import pandas as pd
import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.analysis.comparing import Comparison
from tilescope.model.schema import COMPARED, UNITS, Field
from tilescope.readers.pybuda.compiles import Compiles
from tilescope.runs.comparing import Side, compare
from tilescope.views.kit import markup, theme
from tilescope.views.kit.columns import Column, known
from tilescope.views.kit.grid import Box, CoreGrid
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.shell.chip_layout import ChipTiling
from tilescope.views.shell.colouring import BY_OP, Colouring
from tilescope.views.shell.epoch_map import chip_of, draw_epoch
from tilescope.views.tabs.inside.columns import columns_of
from tilescope.views.tabs.op_table import op_columns
from tilescope.views.view import View
from tilescope.workbench import Workbench

_OPS, _ZONES = "Ops", "Zones"
_ERROR = "rel_rms"
_UNITS = {f"{name}_{end}": unit for name, unit in UNITS.items() for end in ("before", "after", "change")}
_LONGEST_VALUE = 80
_STATE_TONES = {"added": "warn", "removed": "warn", "same": "muted"}
_DIFF_TONES = {"+": "good", "-": "bad", "@": "muted"}


class _Half:
    """One side's grid, at the epoch of the selected op or the one chosen by hand."""

    def __init__(self, bench: Workbench, name: str, view: Compare) -> None:
        self.colouring: Colouring | None = None
        self.place: tuple[Any, Any] | None = None
        self.row_names: dict[str, str] = {}
        """What the table calls this side's ops, where that differs."""
        self._view = view
        self._cores = pd.DataFrame()
        self.title = Html(bench, {"place": self._go})
        self.grid = CoreGrid(self._click, name=name)
        self.root = column(self.title, self.grid.root, fill=True, gap=0)

    def draw(self, title: str, mode: str, op: str | None, *, follow: bool) -> None:
        assert self.colouring is not None
        cores = self.colouring.report.cores
        places = sorted(
            set(cores[["epoch", "device"]].dropna().astype(int).itertuples(index=False, name=None))
        )
        of_op = cores[cores["op"] == op]
        if follow and places and len(of_op):
            self.place = int(of_op["epoch"].iloc[0]), int(of_op["device"].iloc[0])
        elif self.place not in places:
            self.place = next(iter(places), None)
        if self.place is None:  # Ops take turns on the chip, so only one is drawn.
            title += f" · {op}{'' if len(of_op) else ', cores not stated'}" if op else " · no op to draw"
        else:
            of_op = cores[(cores["epoch"] == self.place[0]) & (cores["device"] == self.place[1])]
        self._cores = of_op
        mode = mode if mode in self.colouring.modes else BY_OP
        one_chip = ChipTiling(chip_of(self.colouring.report), [None])
        span = draw_epoch(self.grid, self.colouring, of_op, mode, one_chip).get((None, op or ""))
        self.grid.highlight([Box(span.x, span.y, span.width, span.height, theme.HIGHLIGHT)] if span else [])
        several = len({chip for _, chip in places}) > 1
        labels = {f"{epoch} {chip}": f"Epoch {epoch}" + f", chip {chip}" * several for epoch, chip in places}
        picker = self.place and markup.select("Epoch", labels, "{} {}".format(*self.place), "place")
        self.title.set(h("div.row", h("b.grow.clip", title), picker, style="height: 27px"))

    def _go(self, text: str) -> None:
        epoch, chip = map(int, text.split())
        self.place = epoch, chip
        self._view.refresh()

    def _click(self, x: int, y: int) -> None:
        for op in self._cores.loc[(self._cores["x"] == x) & (self._cores["y"] == y), "op"][:1]:
            self._view.pick(self.row_names.get(op, op))


class Compare(View):
    watches = ("report", "baseline", "op")
    remembers = ("mode", "part", "other", "replaced")

    mode = param.String(BY_OP)
    part = param.String(_OPS, doc="The op table, or the title of a text whose diff is shown.")
    other = param.Parameter(None, doc="A Side opened here, which stands in for the baseline.")
    replaced = param.Parameter(None, doc="The baseline that it stands in for. A new baseline ends that.")

    def build(self) -> Viewable:
        bench = self.bench
        self.comparison: Comparison | None = None
        self._asked: tuple[object, ...] = ()
        self._picked: str | None = None
        self._followed: object = None
        handlers = {name: functools.partial(self._set, name) for name in ("mode", "part")}
        self.summary = Html(
            bench,
            {
                **handlers,
                "open": self._open,
                "upload": lambda paths: self._open(str(paths[0])),
                "compile": self._choose_compile,
            },
            css_classes=["comparison"],
        )
        self.halves = [_Half(bench, name, self) for name in ("before", "after")]
        self.table = Table(bench, "changes", on_pick=lambda op: self.pick(op["name"]))
        self.zones = Table(bench, "zone-changes", key="zone")
        self.diff = Html(bench, sizing_mode="stretch_both", css="scrolling.css")
        self._grids = row(*(half.root for half in self.halves), fill=True, min_height="190px")
        self.param.watch(self.refresh, ["mode", "part", "other"])
        return column(
            self.summary, self._grids, self.table.root, self.zones.root, self.diff, fill=True, gap=6
        )

    def update(self) -> None:
        bench = self.bench
        if self.other is not None and self.replaced != bench.baseline:
            self.other = None
        asked = (id(bench.report), bench.baseline, id(self.other))
        if asked != self._asked:
            self._asked, self._report = asked, bench.report
            before = self.other or (bench.baseline if bench.baseline != bench.current else None)
            after = (
                Side(f"run {bench.current.id}", bench.report, bench.current)
                if bench.current
                else bench.report
            )
            self.comparison = None
            self.mark_stale(True)
            self.background(lambda: _prepare(before, after) if before else None, self._show)
        elif self.comparison is not None:
            self._draw(self.comparison)

    def pick(self, op: str) -> None:
        """An op that only the earlier side has is selected here alone."""
        is_on_show = (self.bench.ops["name"] == op).any()
        self._picked = None if is_on_show else op
        self.bench.select(op if is_on_show else None)
        self.refresh()

    def _set(self, name: str, value: str) -> None:
        self.param.update({name: value})

    def _open(self, text: str) -> None:
        self.background(
            lambda: Side.of(text.strip(), self.bench.store),
            lambda side: self.param.update(other=side, replaced=self.bench.baseline),
            key="open",
        )

    def _choose_compile(self, number: str) -> None:
        side = self.comparison and self.comparison.before
        if isinstance(side, Side):
            self.background(
                lambda: side.of_compile(number),
                lambda chosen: self.param.update(other=chosen, replaced=self.bench.baseline),
                key="open",
            )

    def _show(self, prepared: tuple[Comparison, pd.DataFrame, list[Colouring]] | None) -> None:
        self.mark_stale(False)
        self.comparison, self._picked = prepared[0] if prepared else None, None
        if prepared is None:
            self._grids.visible = self.table.root.visible = self.diff.visible = False
            self.zones.root.visible = False
            advice = (
                "Run again with a knob changed, choose a run under “against” at the top, or name one here."
            )
            self.summary.set(
                markup.empty("Nothing to compare with yet", advice, h("div.row", self._opener()))
            )
            return
        found, rows, colourings = prepared
        for half, colouring in zip(self.halves, colourings, strict=True):
            half.colouring = colouring
        self.halves[0].row_names = dict(rows[["name_before", "name"]].dropna().to_numpy())
        self.table.show(rows, _columns(found), caption=found.tally(), units=_UNITS)
        self._followed = None
        self._draw(found)

    def _draw(self, found: Comparison) -> None:
        op, rows = self.bench.op or self._picked or _opening_op(found), self.table.frame
        follow, self._followed = op != self._followed, op
        earlier = next(iter(rows.loc[rows["name"] == op, "name_before"].dropna()), None)
        later = None if self._picked and not self.bench.op else op
        parts = [_OPS, *found.texts]
        if found.zones is not None:
            parts = [_ZONES, *found.texts] if found.ops.empty else [*parts, _ZONES]
        part = self.part if self.part in parts else parts[0]
        self.zones.root.visible = part == _ZONES
        with_grids = part == _OPS and not (found.before.report.cores.empty or found.after.report.cores.empty)
        self._grids.visible, self.table.root.visible, self.diff.visible = (
            with_grids,
            part == _OPS,
            part in found.texts,
        )
        if with_grids:
            self.halves[0].draw(f"Before: {found.before.title}", self.mode, earlier, follow=follow)
            self.halves[1].draw(f"After: {found.after.title}", self.mode, later, follow=follow)
        if part == _ZONES and found.zones is not None:
            self.zones.show(found.zones, columns_of(found.zones), caption="In cycles, measured")
        elif part != _OPS:
            lines = found.texts[part].splitlines()
            self.diff.set(
                h("pre.scroll", (h(f"div.{_DIFF_TONES.get(line[:1], '')}", line) for line in lines))
            )
        elif follow:
            self.table.select(self.bench.op or self._picked)
        self.summary.set(
            h(
                "div.stack.tight",
                h("div.row.wrap", _knob_chips(found), style="max-height: 64px; overflow: auto; gap: 3px 8px"),
                self.other
                and h(
                    "div.row.wrap.small", (h("span", line) for line in found.outcomes()), style="gap: 0 16px"
                ),
                [markup.banner("warn", warning) for warning in found.warnings],
                h(
                    "div.row",
                    len(parts) > 1 and markup.select("Show", parts, part, "part"),
                    with_grids and self._colours(),
                    h("span.grow"),
                    _compile_picker(found.before.report.part(Compiles)),
                    self._opener(),
                ),
            )
        )

    def _colours(self) -> list[Any]:
        before, after = (half.colouring for half in self.halves)
        assert before is not None and after is not None
        modes = [mode for mode in after.modes if mode in before.modes]
        controls = [h("span.muted.nowrap", "Colour by"), markup.segments(modes, self.mode, "mode")]
        if self.mode == BY_OP or self.mode not in modes:
            return controls
        return [*controls, after.legend(self.mode, after.report.cores)]

    def _opener(self) -> list[Markup]:
        box = markup.text_input("Compare against", data_enter="open", placeholder="Against a run or path…")
        return [h("span", box, style="display: grid; width: 210px"), markup.upload_button("Upload", "upload")]


def _compile_picker(several: Compiles | None) -> Markup | None:
    if several is None:
        return None
    return markup.select("Compile before", several.labels, several.shown, "compile", style="max-width: 220px")


def _prepare(before: Any, after: Any) -> tuple[Comparison, pd.DataFrame, list[Colouring]]:
    found = compare(before, after)
    old, new = (Colouring(side.report) for side in (found.before, found.after))
    new.share_scales(old)
    return found, _rows(found.ops), [old, new]


def _opening_op(found: Comparison) -> str | None:
    """With no epochs a grid draws one op, so start at the largest change that both can draw."""
    before, after, ops = found.before.report.cores, found.after.report.cores, found.ops
    if after["epoch"].notna().any():
        return None
    drawn = ops["name_before"].isin(before["op"].unique()) & ops["name"].isin(after["op"].unique())
    return next(iter(ops.loc[drawn & (ops["state"] != "removed"), "name"]), None)


def _rows(ops: pd.DataFrame) -> pd.DataFrame:
    """For the table: a name for each row that no other has, and what an added or removed op costs."""
    added, removed = ops["state"] == "added", ops["state"] == "removed"
    # Fused ops and those of a trace are numbered, so the name of one that is gone may now be another's.
    reused = removed & ops["name"].isin(ops.loc[~removed, "name"])
    rows = ops.assign(
        name=ops["name"].mask(reused, ops["name"] + " (before)"),
        what_else=[
            "; ".join(filter(known, texts)) or None
            for texts in zip(ops["note"], ops["settings"], strict=True)
        ],
    )
    for key in (each.name for each in COMPARED if each.name != _ERROR and f"{each.name}_after" in ops):
        change = ops[f"{key}_change"].mask(added, ops[f"{key}_after"])
        rows[f"{key}_change"] = change.mask(removed, -ops[f"{key}_before"])
    return rows


def _knob_chips(found: Comparison) -> list[Markup]:
    def written(tag: str, value: object) -> Markup:
        text = str(value) if known(value) else "unset"
        return h(tag, text[:_LONGEST_VALUE], "…", title=text) if text[_LONGEST_VALUE:] else h(tag, text)

    chips = [
        h("span", h("code", knob), " ", written("span", before), " → ", written("b", after))
        for knob, before, after in [*found.setup, *found.knobs.itertuples(index=False)]
    ]
    recorded = found.before.knobs is not None and found.after.knobs is not None
    return chips or [h("span.muted", "The knobs are the same." if recorded else "")]


def _columns(found: Comparison) -> list[Column]:
    def moved(field: Field) -> list[Column]:
        key, title, write = field.name, field.heading, field.write_cell

        def tone(op: pd.Series) -> str:
            change = op[f"{key}_change"]
            is_better = (change > 0) == (field.better == "higher")
            return "muted" if change == 0 or math.isnan(change) else "good" if is_better else "bad"

        def signed(change: float) -> str:
            size = write(abs(change)).replace("%", " points")
            return f"{'+' if change > 0 else '−'}{size}" if change else ""

        return [
            Column(f"{key}_after", title, write),
            Column(f"{key}_change", "Δ", signed, f"Change in {title}", tone=tone),
        ]

    return [
        *op_columns("name"),
        Column("state", "State", tone=lambda op: _STATE_TONES.get(op["state"], "")),
        *(each for field in found.numbers for each in moved(field)),
        *(op_columns("module") if "module" in found.ops else ()),
        Column("what_else", "Formats, grid and fusing", max_width=520),
    ]
