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
from tilescope.analysis.extremes import extremes
from tilescope.analysis.modules import module_of
from tilescope.analysis.neighbours import neighbours
from tilescope.analysis.overrides import AUTOMATIC, FIELDS, ops_like, options
from tilescope.analysis.source_lines import has_calls
from tilescope.model.schema import OPS
from tilescope.readers.l1 import holdings
from tilescope.views.kit import markup
from tilescope.views.kit.columns import known
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.shell import overrides, source
from tilescope.views.shell.epoch_map import core_title
from tilescope.views.shell.l1_colours import role_colours
from tilescope.views.view import View

_MOST_EQUALS = 3

_SPEED_FORMS = {
    "duration_us": "{}",
    "share_pct": "{} of the total",
    "gap_us": "after a gap of {}",
    "bound": "bound by {}",
    "flops_pct": "math {}",
    "dram_pct": "DRAM {}",
}

# A profile's bounds keep tt-perf-report's names in the table.
_BOUNDS = {
    "SLOW": "near neither the math nor the DRAM peak",
    "FLOP": "bound by math",
    "BOTH": "bound by math and DRAM",
    "HOST": "bound by the host",
}


class Details(View):
    watches = ("report", "op", "core", "device", *overrides.WATCHES)

    def build(self) -> Viewable:
        self._for_all_like: str | None = None
        """The op whose choices go to all ops like it."""
        handlers: dict[str, Callable[[str], object]] = {
            "select": lambda name: self.bench.select(name or None),
            "advise": lambda _: self.bench.param.update(tab="Search", search_page="Advice"),
            "constraints": lambda _: self.bench.param.update(tab="Constraints", filling=""),
            "alike": self._set_for_all,
            **{field: functools.partial(self._override, field) for field in FIELDS},
        }
        self.pane = Html(
            self.bench, handlers, css="details.css", sizing_mode="stretch_both", css_classes=["details"]
        )
        return self.pane

    def update(self) -> None:
        bench = self.bench
        rows = bench.ops[bench.ops["name"] == bench.op]
        place = bench.core and core_title(bench.report.chip, *bench.core)
        if place and bench.report.cores["device"].nunique() > 1:
            place = f"Chip {bench.device} · {place}"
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
        for title, column, value, names in extremes(report).itertuples(index=False):
            links = h("div.row.wrap.grow", self._some_links(names), style="gap: 0 10px")
            text = OPS[column].write(value) + (" cycles" if column == "limiter_cycles" else "")
            module = len(names) == 1 and module_of(report.ops, names[0])
            line = h("div.row.extreme", links, h("span.muted.nowrap", text))
            found.append((title, [line, module and h("div.muted.small", "in ", h("span.mono", module))]))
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
        report = self.bench.report

        def written(name: str, form: str = "{}") -> str | None:
            return form.format(OPS[name].write(op[name])) if name in op else None

        beside = neighbours(report, op["name"])
        problems = report.problems.loc[report.problems["op"] == op["name"], "message"]
        summary = (
            written("type"),
            _extent(op),
            "transposed" if op.get("transposed") else None,
            written("out_shape"),
            written("out_format"),
            written("out_memory"),
            written("fidelity"),
        )
        figures = [self._accuracy(op), markup.facts([("Speed", self._speed(op)), ("L1", self._memory(op))])]
        body = [figures, self._overrides(op)]
        if has_calls(report):
            body = [source.lines_around(report, op["name"]), self._overrides(op), _of_call(op), figures]
        return [
            "module" in op
            and h("div.mono", op["module"], title=OPS["module"].help, style="margin-top: -4px"),
            h("div.muted", markup.join(summary, " · "), style="margin-top: -4px"),
            body,
            markup.facts(
                [
                    ("Problems", [h("div", markup.prose(text)) for text in problems]),
                    ("Advice", written("advice")),
                    ("Reads", self._links(beside.loc[beside["role"] == "producer", "name"])),
                    ("Feeds", self._links(beside.loc[beside["role"] == "consumer", "name"])),
                    ("Fused", written("fused_parts")),
                    ("Inputs", _inputs(op)),
                    ("ONNX", written("origin")),
                ]
            ),
            _candidates(op.get("candidates", {})),
        ]

    def _speed(self, op: Mapping[str, Any]) -> list[Markup]:
        """A line for each basis: a profile's times are measured, and what is worked out from them is not."""
        cycles = "limiter_cycles" if "limiter_cycles" in op else "cycles"
        forms = {cycles: "{} cycles", **_SPEED_FORMS}
        forms["bound"] = _BOUNDS.get(op.get("bound", ""), forms["bound"])
        lines: dict[str | None, list[str]] = {}
        for name, form in forms.items():
            if name in op:
                text = form.format(OPS[name].write(op[name]))
                lines.setdefault(self.bench.report.basis_of(name, op), []).append(text)
        if op.get("bottleneck") and lines:
            next(iter(lines.values())).append("▲ slowest of its epoch")
        return [h("div", markup.join(texts, " · "), _basis(basis)) for basis, texts in lines.items()]

    def _accuracy(self, op: Mapping[str, Any]) -> Markup | None:
        has_overflowed = op.get("non_finite") or op.get("non_finite_alone")
        names = ["pcc", "rel_rms", "gain", *(["non_finite"] if has_overflowed else [])]
        metrics = [OPS[name] for name in names if name in op]
        if not metrics:
            return None
        scopes = {
            "Accumulated": [op[each.name] for each in metrics],
            "Op alone": [op.get(f"{each.name}_alone") for each in metrics],
            "This core": [self._error_of_core(op) if each.name == "rel_rms" else None for each in metrics],
        }
        basis = self.bench.report.basis_of("pcc", op) or "as logged"
        rows = [h("tr", h("th.small", f"({basis})"), (h("th", each.title) for each in metrics))]
        for scope, values in scopes.items():
            texts = [each.write(v) if known(v) else "" for each, v in zip(metrics, values, strict=True)]
            if any(texts):
                rows.append(h("tr", h("th", scope), (h("td", text) for text in texts)))
        return h("table", rows)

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
        return h(
            "div.stack.tight",
            h("div", total, _basis(self.bench.report.basis_of("l1_bytes", op))),
            markup.stacked_bar(zip(colours, shares, colours.values(), strict=True)),
            markup.legend(colours),
        )

    def _overrides(self, op: Mapping[str, Any]) -> Markup | None:
        if not overrides.can_edit(self.bench):
            return None
        in_force, controls = overrides.in_force(self.bench), []
        for field, title in FIELDS.items():
            labels, made = options(in_force, op, field)
            if labels:
                is_set = labels[made] != AUTOMATIC
                marks = {"class": "set" if is_set else None, "aria_label": title, "title": labels[made]}
                controls.append(
                    markup.field(title, markup.select(field, labels, made, field, **marks), above=True)
                )
        if not controls:
            return None
        alike = [each["name"] for each in ops_like(self.bench.ops, op)]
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

    def _links(self, names: pd.Series) -> Markup | None:
        return h("div.row.wrap", map(self._link, names), style="gap: 1px 12px") if len(names) else None

    def _some_links(self, names: tuple[str, ...]) -> list[Any]:
        rest = names[_MOST_EQUALS:]
        more = bool(rest) and h("span.muted", f"and {len(rest):,} more", title=wording.some_of(rest, 30))
        return [*map(self._link, names[:_MOST_EQUALS]), more]

    def _link(self, name: str) -> Markup:
        is_op = (self.bench.ops["name"] == name).any()
        return markup.button(name, "select", name, kind="link") if is_op else h("span.muted", name)


def _of_call(op: Mapping[str, Any]) -> Markup:
    """What only a call of a program has."""
    asking = bool(op.get("in_shapes")) and markup.button("Open in Constraints", "constraints", kind="link")
    return markup.facts(
        [
            ("Precision", op.get("why")),
            ("Arithmetic", markup.join([op.get("arithmetic"), op.get("note")], " · ")),
            ("Called from", markup.join(op.get("callers", ()), ", ")),
            ("Shards", op.get("shards")),
            ("Try layouts", asking),
        ]
    )


def _basis(basis: str | None) -> Markup | None:
    return h("span.muted.small", f" ({basis})") if basis else None


def _extent(op: Mapping[str, Any]) -> str | None:
    if op.get("host"):
        return "runs on the host"
    if op.get("grid_shape", (1, 1)) != (1, 1):
        return f"{op['grid']} cores"
    return wording.count(int(op["cores"]), "core") if op.get("cores") else None


def _candidates(verdicts: Mapping[str, list[str]]) -> list[Markup]:
    """Each verdict opens to list the op models that it was passed on."""
    groups = [
        h(
            "details",
            h("summary", f"{len(labels):,} {verdict}"),
            (h("div.muted.candidate", label) for label in labels),
            open=len(labels) == 1,
        )
        for verdict, labels in verdicts.items()
    ]
    return [h("h3", "Candidates"), h("div", groups)] if groups else []


def _inputs(op: Mapping[str, Any]) -> list[Markup]:
    """A line for each input, or for each kind of fact where they are not known of every input."""
    shapes = op.get("in_shapes", ())
    written = [shapes] if isinstance(shapes, str) else [wording.shape(each) for each in shapes]
    facts = [written, op.get("in_dtypes", ()), op.get("in_memory", ())]
    facts = [each for each in facts if len(each)]
    lines = zip(*facts, strict=True) if len(set(map(len, facts))) == 1 else facts
    return [h("div", markup.join(line, " · ")) for line in lines]
