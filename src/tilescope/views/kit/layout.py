"""Boxes that lay out their children by CSS."""

from __future__ import annotations

from typing import Any

import panel as pn


def column(*children: Any, fill: bool = False, gap: int = 8, **styles: str) -> pn.Column:
    """Children top to bottom. With `fill` it takes all the height that is left. Keywords are CSS."""
    # Panel gives each column an invisible scroll button, which would take a gap of its own.
    return pn.Column(*children, stylesheets=[".scroll-button { display: none; }"], **_box(fill, gap, styles))


def row(*children: Any, fill: bool = False, gap: int = 12, **styles: str) -> pn.Row:
    return pn.Row(*children, **_box(fill, gap, styles))


def beside_or_above(main: pn.Column, side: pn.Column) -> pn.Column:
    """Side by side, but one above the other where `main` would be too narrow, as in a notebook's cell."""
    side.styles = {**side.styles, "min-height": "0"}
    both = row(main, side, fill=True, gap=8, min_height="0")
    both.stylesheets = ["@container (width < 600px) { :host { flex-direction: column !important; } }"]
    return column(both, fill=True, gap=0, min_height="0", container_type="inline-size")


def figure_pane(figure: Any, **params: Any) -> pn.pane.Bokeh:
    """Give a `height` for a fixed one; otherwise the figure fills its container."""
    sizing_mode = "stretch_width" if "height" in params else "stretch_both"
    return pn.pane.Bokeh(figure, **{"sizing_mode": sizing_mode, "margin": 0, **params})


def _box(fill: bool, gap: int, styles: dict[str, str]) -> dict[str, Any]:
    css = {"gap": f"{gap}px", **{name.replace("_", "-"): value for name, value in styles.items()}}
    return {"sizing_mode": "stretch_both" if fill else "stretch_width", "margin": 0, "styles": css}
