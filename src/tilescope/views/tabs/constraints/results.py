"""The lists beside the choice: an exploration's legal and illegal candidates, or a chain's steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd
from markupsafe import Markup

from tilescope import wording
from tilescope.constraints import Answer, ChainPlan, Exploration
from tilescope.constraints.exploration import answer_table
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.workbench import Workbench

_ACTION_TONES = {"sharded": "good", "refused": "bad"}
_COLUMNS = (
    Column("step", "Step"),
    Column("action", "Plan", tone=lambda row: _ACTION_TONES.get(row["action"], "warn")),
    Column("l1_bytes", "L1", wording.size, tip="Inputs, circular buffers and output on one core", bar=True),
    Column("cores", "Cores"),
    Column("input", "Input", tip="Sharding, shard height × width, and the grid of cores"),
    Column("output", "Output"),
    Column(
        "program",
        "Program config",
        lambda text: text.replace("MKN ", ""),
        tip="For a matmul: its style, its grid, and per_core_M × in0_block_w × per_core_N in tiles",
    ),
)
_MAX_LISTED = 60


class Results:
    def __init__(self, bench: Workbench, on_pick: Callable[[Answer], object]) -> None:
        self.answers: list[Answer] = []
        self._exploration: Exploration | None = None
        self._on_pick, self._side = on_pick, "legal"
        self.table = Table(
            bench, "candidates", key="position", on_pick=lambda row: self.pick(row["position"])
        )
        self.header = Html(bench, {"side": self._set_side})
        handlers = {"pick": lambda position: self.pick(int(position))}
        self.text = Html(
            bench,
            handlers,
            css="constraints_results.css",
            sizing_mode="stretch_both",
            css_classes=["reasons"],
        )
        self.root = column(self.header, self.table.root, self.text, fill=True, gap=6, min_width="0")

    def pick(self, position: int) -> None:
        self.table.select(position)
        self._on_pick(self.answers[position])

    def show_text(self, *children: Any) -> None:
        self._exploration = None
        self.header.visible = self.table.root.visible = False
        self.text.visible = True
        self.text.set(children)

    def show_exploration(self, exploration: Exploration) -> None:
        self._exploration, self.answers = exploration, exploration.answers
        legal, illegal = exploration.legal(), exploration.illegal()
        labels = {"legal": f"Legal ({len(legal)})", "illegal": f"Illegal ({illegal['count'].sum():.0f})"}
        sides = (
            markup.button(label, "side", side, aria_pressed=str(side == self._side).lower())
            for side, label in labels.items()
        )
        self.header.set(h("span.segments", sides, role="group"))
        self.header.visible = True
        self.table.root.visible, self.text.visible = self._side == "legal", self._side != "legal"
        if self._side == "legal":
            self._fill(legal)
        else:
            groups = [self._group(*group) for group in illegal[["count", "example", "positions"]].to_numpy()]
            self.text.set(h("div.scroll.stack", groups) if groups else markup.empty("ttnn refused none"))

    def show_chain(self, plan: ChainPlan) -> None:
        self._exploration, self.answers = None, [step.answer for step in plan.steps]
        sharded = sum(step.action == "sharded" for step in plan.steps)
        summary = f"✓ ttnn ran all {len(plan.steps)} steps in sequence; {sharded} stay sharded in L1."
        reasons = (h("p.small", h("b", f"{step.name}: "), step.why) for step in plan.steps if step.why)
        self.header.set(
            h(
                "div.row",
                h("span.grow.good", summary)
                if plan.confirmed
                else h("span.grow.bad", "✕ No layouts were found that run."),
                markup.copy_button("Copy chain snippet", plan.snippet()),
            ),
            h("div.stack.tight", reasons, style="max-height: 110px; overflow: auto"),
        )
        self.header.visible = self.table.root.visible = True
        self.text.visible = False
        self._fill(plan.table().drop(columns="input"))

    def _fill(self, table: pd.DataFrame) -> None:
        self.table.show(table.assign(position=table.index), _COLUMNS)

    def _group(self, count: int, example: str, positions: list[int]) -> Markup:
        listed = positions[:_MAX_LISTED]
        table = answer_table([self.answers[position] for position in listed], None)
        links = (
            h(
                "div.small",
                markup.button(f"{each.input} → {each.output}; {each.program}", "pick", at, kind="link"),
            )
            for at, each in zip(listed, table.itertuples(), strict=True)
        )
        more = count > len(listed) and h("div.small.muted", f"and {count - len(listed)} more")
        return h("details.card", h("summary", h("b", f"{count} like this: "), example), h("div", links, more))

    def _set_side(self, side: str) -> None:
        self._side = side
        if self._exploration is not None:
            self.show_exploration(self._exploration)
