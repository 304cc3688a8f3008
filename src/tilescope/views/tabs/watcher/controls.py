"""The rows of controls around the heatmap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.views.tabs.watcher.colours import PIPS, STATES
from tilescope.watcher import Thresholds
from tilescope.watcher.diagnose.layout import ChipLayout
from tilescope.watcher.parse.log import Dump


def above(modes: Sequence[str], mode: str, coordinates: str, layout: ChipLayout, arch: str) -> Markup:
    return h(
        "div.row.wrap",
        h("span", markup.segments(modes, mode, "mode"), title="Colour by", style="margin-right: auto"),
        h("span", markup.segments(("logical", "NoC"), coordinates, "coordinates"), title="Coordinates"),
        h(
            "details",
            h("summary", f"{layout.plan.title if layout.plan else 'Which chip?'} ▾"),
            _plan(layout, arch),
        ),
        style="row-gap: 3px; justify-content: flex-end",
    )


def _plan(layout: ChipLayout, arch: str) -> Markup:
    chips = {"": "as the log suggests", **{plan.arch: plan.title for plan in FLOOR_PLANS.values()}}
    body: list[Any] = [
        h("p", f"{layout.title}."),
        markup.field("Floor plan", markup.select("Floor plan", chips, arch, "arch")),
    ]
    if plan := layout.plan:
        lines = plan.worker_xs if plan.harvests_columns else plan.worker_ys
        toggles = (
            markup.button(n, "harvest", n, aria_pressed=str(n in layout.harvested).lower()) for n in lines
        )
        body += [
            h(
                "span.muted",
                f"Harvested {'columns' if plan.harvests_columns else 'rows'} of this chip, in "
                "NoC coordinates",
            ),
            h("div.row.wrap.lines", toggles, style="gap: 3px"),
        ]
    return h("div.card.stack", body)


def pip_legend() -> Markup:
    """The bars are shown on a core's colour, since a page is itself nearly black or white."""
    keys = (
        h(
            "span",
            h("i.swatch.pip", style=f"background: linear-gradient({colour}, {colour}), var(--ground)"),
            word,
        )
        for word, colour in PIPS.items()
    )
    return h(
        "div.legend",
        h("span", "Bars are BRISC, NCRISC, unpack, math, pack:"),
        keys,
        style=f"--ground: {STATES['victim']}",
    )


def player(
    dumps: Sequence[Dump], at: int, *, playing: bool, following: bool | None, live: bool, otherwise: str
) -> Markup | None:
    """`following` is None where the log cannot grow. `otherwise` is shown if there are no dumps."""
    follow = following is not None and markup.checkbox(
        "Follow", following, "follow", title="Read the log as it grows"
    )
    status = live and h("span.badge.good", "● live")
    if len(dumps) < 2:
        return h(
            "div.row",
            h("span.muted.grow", dumps[0].label.capitalize() if dumps else otherwise),
            status,
            follow,
        )
    return h(
        "div.row.wrap",
        markup.button(
            "❚❚" if playing else "▶",
            "play",
            aria_label="Pause" if playing else "Play",
            style="width: 32px; padding: 0",
        ),
        markup.button("‹", "dump", at - 1, disabled=at == 0, aria_label="Previous dump"),
        markup.button("›", "dump", at + 1, disabled=at == len(dumps) - 1, aria_label="Next dump"),
        markup.slider("Dump", at, 0, len(dumps) - 1, "dump"),
        h(
            "span.nowrap",
            dumps[at].label.capitalize(),
            style="min-width: 128px; font-variant-numeric: tabular-nums",
        ),
        status,
        follow,
        style="gap: 2px 6px",
    )


def judging(thresholds: Thresholds, run: int, runs: int) -> Markup:
    def number(name: str, value: float, low: int) -> Markup:
        return markup.text_input(name, f"{value:g}", "limits", type="number", min=low, style="width: 58px")

    return h(
        "div.stack.tight",
        runs > 1 and markup.field("Run to judge", markup.select("Run", range(1, runs + 1), run, "run")),
        h(
            "div.row",
            "Probably hung from",
            number("probable_dumps", thresholds.probable_dumps, 2),
            "equal dumps",
        ),
        h(
            "div.row",
            "Hung from",
            number("hung_dumps", thresholds.hung_dumps, 2),
            "equal dumps and",
            number("hung_seconds", thresholds.hung_seconds, 0),
            "s",
        ),
    )
