"""Beside a stage's graph: what that stage changed, op by op."""

from __future__ import annotations

from collections.abc import Collection

from markupsafe import Markup

from tilescope.analysis.graph.changes import REMOVED, OpChange
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.views.tabs.graph.scene import SIGNS, GraphScene

_PAGE_ROWS = 100


def change_list(scene: GraphScene, marked: Collection[str], start: int) -> Markup:
    """Its actions are `find`, with an op's key, and `page`. `marked` has the keys of the selected ops."""
    start = start if start < len(scene.changes) else 0
    own = [row for row in scene.changes if row.op.key in marked]
    return h(
        "div.card.scroll.stack",
        h("h2", scene.stage),
        h("p", f"{scene.summary}."),
        own and [h("h3", "The selection"), map(_row, own[:_PAGE_ROWS])],
        scene.changes and h("h3", "All changes"),
        map(_row, scene.changes[start : start + _PAGE_ROWS]),
        markup.pager(start, _PAGE_ROWS, len(scene.changes), "page"),
        style="gap: 5px",
        data_top=f"{scene.stage} {start}",
    )


def _row(row: OpChange) -> Markup:
    """A removed op leads to the one that it went into."""
    target = next(iter(row.related), None) if row.change == REMOVED else row.op.key
    name = markup.button(row.op.name, "find", target, kind="link") if target else h("span", row.op.name)
    return h(
        "div.change",
        h("b", SIGNS[row.change], title=row.change),
        name,
        h("div.muted", row.sentence),
    )
