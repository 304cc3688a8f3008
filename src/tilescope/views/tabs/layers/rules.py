"""Beside the map: the overrides of the next run as rules, a form that adds one, and the export to TT-NN."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.analysis.overrides import FIELDS, other_meaning, reached_by, write
from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.errors import InputError
from tilescope.runs.sensitivity import FORMATS
from tilescope.runs.ttnn_config import ttnn_config
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.shell import overrides
from tilescope.views.view import View

_CHOICES = {
    "weight_format": ("Float32", *FORMATS),
    "out_format": ("Float32", *FORMATS),
    "fidelity": tuple(FIDELITY_PHASES),
}
_MOST_RULES = 30


class RuleEditor(View):
    watches = ("report", "job", *overrides.WATCHES)
    remembers = ("pattern", "chosen")

    pattern = param.String("")
    chosen = param.Dict({}, doc="The fields of the rule that is being written.")

    def build(self) -> Viewable:
        handlers: dict[str, Any] = {
            "pattern": lambda text: self.param.update(pattern=text),
            "choose": lambda value, field: self.param.update(chosen={**self.chosen, field: value}),
            "add": self._add,
            "remove": lambda pattern: overrides.remove_rule(self.bench, pattern),
            "run": self._run,
            "export": self._export,
        }
        self.pane = Html(
            self.bench, handlers, css="layers.css", sizing_mode="stretch_both", css_classes=["rules"]
        )
        self.param.watch(self.refresh, ["pattern", "chosen"])
        return self.pane

    def update(self) -> None:
        bench = self.bench
        if not overrides.can_edit(bench):
            self.pane.set()
            return
        entries = list(overrides.in_force(bench).entries.items())
        more = len(entries) - _MOST_RULES
        self.pane.set(
            h(
                "div.card.scroll.stack",
                h("h3", "Rules for the next run"),
                [self._rule(pattern, fields) for pattern, fields in entries[:_MOST_RULES]],
                more > 0 and h("p.muted", f"And {more:,} more, in the knob TILESCOPE_OP_OVERRIDES."),
                not entries
                and h("p.muted", markup.prose("None yet. `*` is the rest: a narrower rule wins.")),
                self._form(),
                h("h3", "This run, for TT-NN"),
                h("p.muted", "Each module's dtypes and compute kernel config, as Python."),
                h(
                    "div",
                    markup.button("Export for TT-NN", "export", disabled=not bench.report.fills("module")),
                ),
            )
        )

    def _rule(self, pattern: str, fields: Mapping[str, Any]) -> Markup:
        settings = (f"{FIELDS[field]} {write(field, value) or 'no'}" for field, value in fields.items())
        return h(
            "div.row.rule",
            h("div.grow", h("code", pattern), " ", self._reach(pattern), h("div", ", ".join(settings))),
            markup.button("✕", "remove", pattern, kind="link", aria_label=f"Remove {pattern}"),
        )

    def _reach(self, pattern: str) -> Markup:
        names = reached_by(pattern, self.bench.ops)
        if not names:
            return h("span.warn", "! matches no op")
        matches = f"matches {wording.count(len(names), 'op')}"
        if caution := other_meaning(pattern, self.bench.ops):
            return h("span.warn", f"! {matches}. {caution}")
        return h("span.muted", matches, title=wording.some_of(names, 12))

    def _form(self) -> Markup:
        selects = (
            markup.field(
                FIELDS[field],
                markup.select(
                    f"{FIELDS[field]} of the rule",
                    {"": "as is", **{name: name for name in names}},
                    self.chosen.get(field, ""),
                    f"choose:{field}",
                ),
                above=True,
            )
            for field, names in _CHOICES.items()
        )
        box = markup.text_input(
            "Pattern", self.pattern, "pattern", data_live=True, data_enter="add", placeholder="*.mlp.*"
        )
        return h(
            "div.stack.tight.form",
            markup.field("Modules or ops", box, above=True),
            h("div.reach", self._reach(self.pattern.strip()) if self.pattern.strip() else ""),
            h("div.choices", selects),
            h(
                "div.row",
                markup.button("Add rule", "add"),
                markup.button("Run with these", "run", kind="primary", disabled=self.bench.job is not None),
                style="margin-top: 4px",
            ),
        )

    def _written(self) -> tuple[str, dict[str, str]]:
        pattern = self.pane.fields.get("Pattern", self.pattern).strip()
        return pattern, {field: value for field, value in self.chosen.items() if value}

    def _add(self, _: str) -> None:
        pattern, fields = self._written()
        if not (pattern and fields):
            raise InputError("A rule needs a pattern, such as `*.mlp.*`, and a format or a fidelity.")
        if not reached_by(pattern, self.bench.ops):
            raise InputError(f"{pattern} matches no op of this run. The Precision tab lists ops and modules.")
        overrides.set_rule(self.bench, pattern, fields)
        self.chosen = {}

    def _run(self, _: str) -> None:
        """A rule that is written out counts, although it was not added."""
        if all(self._written()):
            with self.bench.without_running():
                self._add("")
        if not overrides.is_taken_up(self.bench):
            self.bench.adopt_with_undo(self.bench.current)
        self.bench.start()

    def _export(self, _: str) -> None:
        run = self.bench.current
        self.background(
            lambda: ttnn_config(run).text,
            lambda text: self.pane.download(f"ttnn_precision_run_{run.id}.py", text),
            key="export",
        )
