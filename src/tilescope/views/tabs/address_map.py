"""In the Memory tab of a TT-NN program: DRAM over its calls, and the addresses in use during one of them."""

from __future__ import annotations

from typing import Any

import pandas as pd
from bokeh.models import ColumnDataSource, CustomJSTickFormatter, HoverTool, Range
from markupsafe import Markup

from tilescope import wording
from tilescope.readers.program.calls import ProgramCall, ProgramRun
from tilescope.readers.program.memory import CIRCULAR_BUFFERS, address_map
from tilescope.views.kit import markup, theme
from tilescope.views.kit.grid import fill
from tilescope.views.kit.layout import figure_pane
from tilescope.views.kit.markup import h
from tilescope.views.shell.l1_colours import ROLE_COLOURS

SPACES = L1, DRAM = "L1", "DRAM"
AXIS_WIDTH = 62
"""In pixels, so that the two charts' calls line up."""
_HEIGHT = 60
_MOST_ROWS = 50
_TIP = "Click a core of the grid to see its own map"
_BYTES_TICK = """
const power = tick >= 1 ? Math.min(Math.floor(Math.log2(tick) / 10), 3) : 0;
return `${+(tick / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
"""


class DramChart:
    def __init__(self, x_range: Range) -> None:
        self.source = ColumnDataSource({name: [] for name in ("left", "right", "top", "tip")})
        plot = self.figure = theme.plot(name="dram", x_range=x_range, min_border_left=AXIS_WIDTH)
        plot.update(sizing_mode="stretch_width", height=_HEIGHT)
        plot.xaxis.visible = plot.xgrid.visible = False
        plot.y_range.start = 0
        plot.yaxis.ticker.update(base=2, mantissas=[1], desired_num_ticks=2)
        plot.yaxis.formatter = CustomJSTickFormatter(code=_BYTES_TICK)
        steps = plot.quad("left", "right", "top", 0, source=self.source, color=theme.UNKNOWN, line_color=None)
        plot.add_tools(HoverTool(renderers=[steps], tooltips=theme.TIP, point_policy="follow_mouse"))
        self.root = figure_pane(plot, height=_HEIGHT)

    def show(self, ops: pd.DataFrame) -> None:
        sizes = ops.get("dram_bytes", pd.Series()).astype(float).ffill().fillna(0)
        self.root.visible = bool(sizes.any())
        tips = [f"{name}\nDRAM {wording.size(size)}" for name, size in zip(ops["name"], sizes, strict=False)]
        fill(
            self.source,
            {"left": range(len(tips)), "right": range(1, len(tips) + 1), "top": sizes, "tip": tips},
        )


def card(program: ProgramRun, call: ProgramCall, core: tuple[int, int] | None, space: str) -> Markup:
    """Its actions are `select`, `space` and `export`."""
    table = address_map(program, call, core, dram=space == DRAM)
    whose = "each bank" if space == DRAM else f"core ({core[0]}, {core[1]})" if core else "any core"
    first = table.assign(idle=table["used_again"] == "no")
    first = first.sort_values(["in_the_way", "idle", "bytes"] if call.refusal else ["bytes"], ascending=False)
    listed = first.head(_MOST_ROWS) if call.refusal else first.head(_MOST_ROWS).sort_values("address")
    needed = call.refusal and call.refusal.needed_bytes
    return h(
        "div.card.scroll.stack.addresses",
        h(
            "div.row",
            markup.segments(SPACES, space, "space"),
            h("span.grow"),
            markup.button("Export CSV", "export", kind="link"),
        ),
        h(
            "div.break",
            h("span.muted", f"Addresses of {whose} during ", title=_TIP),
            h("b", call.name),
            needed and h("span.bad", f" needs {wording.size(needed)} more"),
        ),
        _bar(program, table, space),
        h("table", map(_row, listed.itertuples())) if len(table) else h("p.muted", f"Nothing is in {space}."),
        len(table) > _MOST_ROWS
        and h("p.muted", f"{len(table) - _MOST_ROWS:,} smaller ones are in the export."),
        style="gap: 4px",
    )


def _bar(program: ProgramRun, table: pd.DataFrame, space: str) -> Markup | None:
    """Circular buffers have a lane of their own, so that a clash shows as an overlap."""
    if table.empty or not program.devices:
        return None
    device, highest = program.devices[0], int((table["address"] + table["bytes"]).max())
    end = max(highest, device.l1_bytes if space == L1 else 1)
    blocks = [
        h(
            "i",
            title=f"{row.holder}, {wording.size(row.bytes)} at {row.address:#x}",
            data_lane="upper" if row.role == CIRCULAR_BUFFERS else "lower",
            style=f"left: {100 * row.address / end:.2f}%; width: {100 * row.bytes / end:.2f}%; "
            f"background: {ROLE_COLOURS[row.role]}; opacity: {1 if row.on_core else 0.35}",
        )
        for row in table.nlargest(10 * _MOST_ROWS, "bytes").itertuples()
    ]
    reserved = space == L1 and h(
        "u", title="Firmware and kernels", style=f"width: {100 * device.l1_base / end:.2f}%"
    )
    ends = h("div.row.small.muted", h("span.grow", "0"), f"{end:#x}")
    return h("div", h("div.lanes", reserved, blocks), ends)


def _row(row: Any) -> Markup:
    tags = [
        row.in_the_way and h("b.bad", "✕ in the way"),
        row.used_again == "no" and h("b.warn", "! never used again"),
        not row.on_core and "no data on this core",
    ]
    made = (
        row.role != CIRCULAR_BUFFERS
        and row.op
        and markup.button(row.source or row.op, "select", row.op, kind="link")
    )
    return h(
        "tr",
        h(
            "td",
            h("i.swatch", style=f"background: {ROLE_COLOURS[row.role]}"),
            [[h("code", name), " "] for name in row.variables],
            row.holder,
            h("div.muted.small", markup.join([made, *tags], " · "), style="padding-left: 14px"),
        ),
        h(
            "td",
            wording.size(row.bytes),
            h("div.muted.small", f"{row.address:#x}"),
            title=f"{row.bytes:,} bytes",
        ),
    )
