"""Beside the grid: the selected core and op, or where to look first when nothing is selected."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.readers.l1 import holdings
from tilescope.views.kit import markup
from tilescope.views.kit.columns import known
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.shell import overrides
from tilescope.views.shell.epoch_map import core_title
from tilescope.views.shell.placement import neighbours
from tilescope.views.tabs.memory import role_colours
from tilescope.views.view import View

_CSS = """
:host { min-height: 0; container-type: inline-size; }
.card { font-size: 12px; line-height: 1.35; padding-top: 7px; overflow-wrap: anywhere; }
.card > h3:not(:first-child) { margin-top: 6px; }
.title { align-items: baseline; gap: 0 10px; justify-content: space-between; }
.card > .title { padding-right: 18px; }
h2 { font-size: 14px; }
@container (width < 330px) {
  table { font-size: 11px; }
  dl.facts:has(.extreme) { grid-template-columns: minmax(0, 1fr); row-gap: 0; }
  .overrides.overrides { grid-template-columns: repeat(2, minmax(0, 1fr)); }
}
.extreme { justify-content: space-between; align-items: baseline; }
.extreme button.link { overflow: hidden; text-overflow: ellipsis; white-space: nowrap !important; }
th, td { padding: 0 6px 0 0; white-space: nowrap; }
.overrides { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); gap: 4px 6px; }
.overrides select { height: 24px; font-size: 12px !important; }
.overrides select.set { border-color: var(--ts-accent); background: var(--ts-selected); }
"""

# Where to look first: a title, the column whose largest value it names, and how that is written.
_EXTREMES: tuple[tuple[str, str, Callable[[float], str]], ...] = (
    ("Largest error", "rel_rms", wording.percent),
    ("Largest own error", "rel_rms_alone", wording.percent),
    ("Slowest", "limiter_cycles", lambda value: f"{wording.number(value)} cycles"),
    ("Longest", "duration_us", wording.duration),
    ("Longest gap", "gap_us", wording.duration),
    ("Fullest L1", "l1_bytes", wording.size),
)

_MOST_EQUALS = 3

# A profile's bounds keep tt-perf-report's names in the table.
_BOUNDS = {
    "SLOW": "near neither the math nor the DRAM peak",
    "FLOP": "bound by math",
    "BOTH": "bound by math and DRAM",
    "HOST": "bound by the host",
}

_ACCURACY: dict[str, tuple[str, Callable[[float], str]]] = {
    "PCC": ("pcc", wording.pcc),
    "Error": ("rel_rms", wording.percent),
    "Gain": ("gain", "{:.3f}".format),
    "Inf, NaN": ("non_finite", wording.number),
}


class Details(View):
    watches = ("report", "op", "core", *overrides.WATCHES)

    def build(self) -> Viewable:
        self._for_all_like: str | None = None
        """The op whose choices go to all ops like it."""
        handlers: dict[str, Callable[[str], object]] = {
            "select": lambda name: self.bench.select(name or None),
            "advise": lambda _: self.bench.param.update(tab="Search", search_page="Advice"),
            "alike": self._set_for_all,
            **{field: functools.partial(self._override, field) for field in overrides.FIELDS},
        }
        self.pane = Html(self.bench, handlers, css=_CSS, sizing_mode="stretch_both", css_classes=["details"])
        return self.pane

    def update(self) -> None:
        bench = self.bench
        rows = bench.ops[bench.ops["name"] == bench.op]
        place = bench.core and core_title(bench.report.chip, *bench.core)
        if len(rows):
            op = {name: value for name, value in rows.astype(object).iloc[0].items() if known(value)}
            body = [self._heading(op["name"], place), self._describe(op)]
        elif place:
            body = [self._heading(place), h("p.muted", "No op runs on this core in this epoch.")]
        else:
            body = self._overview()
        self.pane.set(h("div.card.scroll.stack", body, style="gap: 5px"))

    def _heading(self, title: str, place: str | None = None) -> Markup:
        close = markup.button("✕", "select", "", kind="link", aria_label="Clear the selection")
        return h(
            "div.row.title",
            h("div.row.wrap.grow.title", h("h2", title), place and h("span.muted.small", place)),
            close,
        )

    def _overview(self) -> list[Any]:
        report = self.bench.report
        found = []
        for title, name, write in _EXTREMES:
            values = pd.to_numeric(report.ops.get(name, pd.Series()), errors="coerce")
            if (values > 0).any():
                names = list(report.ops.loc[values == values.max(), "name"])
                links = h("div.row.wrap.grow", self._some_links(names), style="gap: 0 10px")
                found.append(
                    (title, h("div.row.extreme", links, h("span.muted.nowrap", write(values.max()))))
                )
        return [
            h("h3", "Where to look"),
            markup.facts(found),
            h(
                "p.muted",
                "Click a core or a row to see its op. ",
                self.bench.current and markup.button("Get advice and try it", "advise", kind="link"),
            ),
            report.notes and h("h3", "About these numbers"),
            [h("p.muted.small", markup.prose(note)) for note in report.notes],
        ]

    def _describe(self, op: Mapping[str, Any]) -> list[Any]:
        def written(name: str, write: Callable[[Any], str] = wording.plain, form: str = "{}") -> str | None:
            return form.format(write(op[name])) if name in op else None

        def line(column: str, *parts: str | None) -> Any:
            basis = self.bench.report.basis.get(column)
            text = markup.join(parts, " · ")
            return text and [text, basis and h("span.muted.small", f" ({basis})")]

        producers, consumers = neighbours(self.bench.ops, op["name"])
        timed = "cycles" if "cycles" in op else "duration_us"
        times = (
            written("limiter_cycles", form="{} cycles") or written("cycles", form="{} cycles"),
            written("duration_us", wording.duration),
            written("share_pct", wording.percent_points, "{} of the total"),
            written("gap_us", wording.duration, "after a gap of {}"),
        )
        causes = (
            _BOUNDS.get(op.get("bound", "")) or written("bound", form="bound by {}"),
            written("flops_pct", wording.percent_points, "math {}"),
            written("dram_pct", wording.percent_points, "DRAM {}"),
            "▲ slowest of its epoch" if op.get("bottleneck") else None,
        )
        # A profile's times are measured, and what is worked out from them is not.
        bases = self.bench.report.basis
        if bases.get("bound", bases.get(timed)) == bases.get(timed):
            speed = line(timed, *times, *causes)
        else:
            speed = [h("div", part) for part in (line(timed, *times), line("bound", *causes)) if part]
        summary = (
            written("type", wording.op_type),
            _extent(op),
            "transposed" if op.get("transposed") else None,
            written("out_shape", wording.shape),
            written("out_format"),
            written("out_memory"),
            written("fidelity"),
        )
        return [
            h("div.muted", markup.join(summary, " · "), style="margin-top: -4px"),
            self._accuracy(op),
            markup.facts([("Speed", speed), ("L1", self._memory(op))]),
            self._overrides(op),
            markup.facts(
                [
                    ("Advice", written("advice")),
                    ("Reads", self._links(producers)),
                    ("Feeds", self._links(consumers)),
                    ("Fused", written("fused_parts")),
                    ("Inputs", _inputs(op)),
                    ("ONNX", written("origin")),
                ]
            ),
        ]

    def _accuracy(self, op: Mapping[str, Any]) -> Markup | None:
        suffixes = {"Accumulated": "", "Op alone": "_alone"}
        metrics = {title: each for title, each in _ACCURACY.items() if each[0] in op}
        if not (op.get("non_finite") or op.get("non_finite_alone")):
            metrics.pop("Inf, NaN", None)
        if not metrics:
            return None
        rows = (
            h(
                "tr",
                h("th", scope),
                (
                    h("td", write(op[name + end]) if name + end in op else "")
                    for name, write in metrics.values()
                ),
            )
            for scope, end in suffixes.items()
            if any(name + end in op for name, _ in metrics.values())
        )
        heading = h(
            "tr",
            h("th.small", f"({self.bench.report.basis.get('pcc', 'as logged')})"),
            (h("th", title) for title in metrics),
        )
        own = self._error_of_core(op)
        here = (
            h("td", wording.percent(own) if own is not None and title == "Error" else "") for title in metrics
        )
        return h("table", heading, rows, own is not None and h("tr", h("th", "This core"), here))

    def _error_of_core(self, op: Mapping[str, Any]) -> float | None:
        """The grid is coloured by it, and where an op has several cores it is not the op's."""
        if not self.bench.core or op.get("cores", 1) < 2 or "rel_rms" not in self.bench.report.cores:
            return None
        (x, y), cores = self.bench.core, self.bench.cores_on_show()
        return next(iter(cores.loc[(cores["x"] == x) & (cores["y"] == y), "rel_rms"].dropna()), None)

    def _memory(self, op: Mapping[str, Any]) -> Markup | None:
        if "l1_bytes" not in op:
            return None
        chip, used = self.bench.report.chip, op["l1_bytes"]
        room = chip.usable_l1_bytes if chip else None
        held = holdings(replace(self.bench.report, ops=self.bench.ops[self.bench.ops["name"] == op["name"]]))
        sizes = held.groupby("role", sort=False)["bytes_per_core"].sum()
        palette = role_colours(sizes.index)
        colours = {f"{role} {wording.size(size)}": palette[role] for role, size in sizes.items()}
        shares = sizes / max(room or 0, used, 1)
        total = wording.size(used) + (f" of {wording.size(room)}" if room else "")
        basis = self.bench.report.basis.get("l1_bytes")
        return h(
            "div.stack.tight",
            h("div", total, basis and h("span.muted.small", f" ({basis})")),
            markup.stacked_bar(zip(colours, shares, colours.values(), strict=True)),
            markup.legend(colours),
        )

    def _overrides(self, op: Mapping[str, Any]) -> Markup | None:
        if not overrides.can_edit(self.bench):
            return None
        in_force, controls = overrides.in_force(self.bench), []
        for field, title in overrides.FIELDS.items():
            labels, made = overrides.options(in_force, op, field)
            if labels:
                is_set = labels[made] != overrides.AUTOMATIC
                marks = {"class": "set" if is_set else None, "aria_label": title, "title": labels[made]}
                controls.append(
                    markup.field(title, markup.select(field, labels, made, field, **marks), above=True)
                )
        if not controls:
            return None
        alike = [each["name"] for each in overrides.ops_like(self.bench, op["name"])]
        for_all = len(alike) > 1 and markup.checkbox(
            f"All {len(alike)} ops like this",
            self._for_all_like == op["name"],
            "alike",
            title=f"Each gets the choices that are legal for it: {wording.some_of(alike)}",
        )
        takes_up = not overrides.is_taken_up(self.bench) and h(
            "p.muted.small", "A choice first puts this run's model and knobs in the sidebar."
        )
        return h(
            "div.stack.tight",
            h("div.overrides", controls, title="Overrides for the next run"),
            for_all,
            takes_up,
        )

    def _override(self, field: str, choice: str) -> None:
        op = self.bench.op
        overrides.choose(self.bench, op, field, choice, for_all_like_it=self._for_all_like == op)
        self.refresh()

    def _set_for_all(self, ticked: str) -> None:
        self._for_all_like = self.bench.op if ticked else None
        if ticked:
            overrides.spread(self.bench, self.bench.op)
        self.refresh()

    def _links(self, names: list[str]) -> Markup | None:
        return h("div.row.wrap", map(self._link, names), style="gap: 1px 12px") if names else None

    def _some_links(self, names: list[str]) -> list[Any]:
        rest = names[_MOST_EQUALS:]
        more = rest and h("span.muted", f"and {len(rest):,} more", title=wording.some_of(rest, 30))
        return [*map(self._link, names[:_MOST_EQUALS]), more]

    def _link(self, name: str) -> Markup:
        is_op = (self.bench.ops["name"] == name).any()
        return markup.button(name, "select", name, kind="link") if is_op else h("span.muted", name)


def _extent(op: Mapping[str, Any]) -> str | None:
    if op.get("host"):
        return "runs on the host"
    if op.get("grid", "1x1") != "1x1":
        return f"{op['grid']} cores"
    return wording.count(int(op["cores"]), "core") if op.get("cores") else None


def _inputs(op: Mapping[str, Any]) -> list[Markup]:
    """A line for each input, or for each kind of fact where they are not known of every input."""
    shapes, formats = op.get("in_shapes", ()), op.get("in_formats", "")
    facts = [
        [shapes] if isinstance(shapes, str) else [shape(each) for each in shapes],
        formats.split(", ") if formats else [],
        op.get("in_memory", ()),
    ]
    facts = [each for each in facts if len(each)]
    lines = zip(*facts, strict=True) if len(set(map(len, facts))) == 1 else facts
    return [h("div", markup.join(line, " · ")) for line in lines]
