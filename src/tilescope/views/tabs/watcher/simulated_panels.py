"""The words and controls around the simulated heatmap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from tilescope import wording
from tilescope.netlist import Deadlock, Simulation, Wait
from tilescope.netlist.simulation import EpochRun, OpTime
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.views.tabs.watcher.colours import STATES

PALETTE = {
    "busy": STATES["running"],
    "starved": STATES["victim"],
    "blocked": STATES["suspect"],
    "done": STATES["finished"],
}
GLYPHS = {"busy": "▶", "starved": "○", "blocked": "■", "done": "✓"}


def offer(*, working: bool) -> Markup:
    label = "Simulating…" if working else "Simulate"
    text = (
        "Run this netlist's pipelines to see which cores are busy, starved or blocked, and whether it hangs."
    )
    return h(
        "div.card.row", markup.button(label, "simulate", kind="primary", disabled=working), h("span", text)
    )


def above(epochs: Sequence[int], epoch: int, chips: Sequence[int], chip: int, hidden_rows: int) -> Markup:
    return h(
        "div.row",
        h(
            "span.badge.warn",
            "SIMULATED",
            title="From Tilescope's pipeline simulator. No device was involved.",
        ),
        len(epochs) > 1 and markup.field("Epoch", markup.select("Simulated epoch", epochs, epoch, "epoch")),
        len(chips) > 1 and markup.field("Chip", markup.select("Simulated chip", chips, chip, "chip")),
        h(
            "span.muted.small.clip.grow",
            hidden_rows > 0 and f"{wording.count(hidden_rows, 'unused row')} hidden",
        ),
        markup.legend({f"{GLYPHS[state]} {state}": colour for state, colour in PALETTE.items()}),
        style="height: 27px",
    )


def below(run: EpochRun, moment: int, lanes: int) -> Markup:
    return h(
        "div.row",
        h(
            "span.muted.small.nowrap",
            f"Timeline of {lanes} of {len(run.ops)} ops" if lanes < len(run.ops) else "",
        ),
        markup.slider("Moment", moment, 0, len(run.snapshot_cycles) - 1, "moment"),
        h(
            "span.nowrap",
            f"Cycle {run.snapshot_cycles[moment]:,}",
            style="min-width: 116px; text-align: right",
        ),
    )


def short_cycles(cycles: int) -> str:
    scale, suffix = next(
        pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if max(cycles, 1) >= pair[0]
    )
    return f"{float(f'{cycles / scale:.3g}'):g}{suffix}"


def shares(op: OpTime) -> str:
    return f"{op.busy_pct:.0f}% busy, {op.starved_pct:.0f}% starved, {op.blocked_pct:.0f}% blocked"


def side(simulation: Simulation, run: EpochRun, deadlock: Deadlock | None, selected: str | None) -> Markup:
    return h(
        "div.stack.scroll",
        selected is not None and selected in run.ops and _selected(selected, run.ops[selected], deadlock),
        _deadlock(deadlock, selected) if deadlock else _speed(run),
        _times(run, selected),
        bool(simulation.notes) and [h("h3", "Notes"), h("ul.muted", (h("li", n) for n in simulation.notes))],
        h("p", markup.button("Open a device's watcher log instead", "put away", kind="link")),
    )


def _selected(name: str, op: OpTime, deadlock: Deadlock | None) -> Markup:
    waits = (*deadlock.cycle, *deadlock.others) if deadlock else ()
    wait = next((wait for wait in waits if wait.op == name), None)
    return h(
        "div.card.selected",
        h("div.break", h("b", name), wait and h("span.bad", f" is stuck, {wait.state} by {wait.peer}")),
        h("div.muted", f"{wording.count(len(op.cores), 'core')}: {shares(op)}"),
        wait is not None and deadlock is not None and wait in deadlock.others and h("p.break", wait.reason),
        style="padding: 6px 10px",
    )


def _deadlock(deadlock: Deadlock, selected: str | None) -> list[Any]:
    def item(wait: Wait) -> Markup:
        name = markup.button(wait.op, "op", wait.op, kind="link")
        return h("li.chosen" if wait.op == selected else "li", name, wait.reason.removeprefix(wait.op))

    held = len(deadlock.others)
    return [
        h("h3", "The cycle of waits"),
        h("ol", map(item, deadlock.cycle)),
        h(
            "p.muted",
            "Each arrow points at the op that is waited for.",
            held > 0 and f" The cycle holds up {wording.count(held, 'more op')}.",
        ),
        h("h3", "What would help"),
        h("p.break", deadlock.remedy),
    ]


def _speed(run: EpochRun) -> list[Any]:
    return [
        h("h2", f"Epoch {run.epoch} finishes"),
        h(
            "p",
            f"{run.cycles / run.inputs:,.0f} cycles per input over {wording.count(run.inputs, 'input')}",
            f", or {run.steady_cycles:,} once the pipeline is full." if run.inputs > 1 else ".",
        ),
    ]


def _times(run: EpochRun, selected: str | None) -> Markup:
    def line(name: str, op: OpTime) -> Markup:
        parts = {"busy": op.busy_pct, "starved": op.starved_pct, "blocked": op.blocked_pct}
        bar = markup.stacked_bar((shares(op), share / 100, PALETTE[state]) for state, share in parts.items())
        link = markup.button(name, "op", name, kind="link", title=name, style="white-space: nowrap")
        cells = h("td.clip", link), h("td", bar), h("td", f"{op.busy_pct:.0f}%")
        return h("tr.chosen" if name == selected else "tr", cells)

    head = h(
        "tr",
        h("th", "Op"),
        h("th", "Time of each core", style="width: 36%"),
        h("th", "Busy", style="width: 44px"),
    )
    return h(
        "table", head, (line(*item) for item in sorted(run.ops.items(), key=lambda item: -item[1].busy_pct))
    )
