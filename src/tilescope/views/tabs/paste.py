"""The box into which anything is pasted. What it holds decides which tab opens."""

from __future__ import annotations

from typing import Any

from markupsafe import Markup

from tilescope.explaining.reading import keep_paste
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.views.view import View

FIELD = "Text to explain"
_HINT = (
    "An error, a whole console log, a bug report, watcher lines or tt-triage's output. "
    "Prefixes, colour codes and wrapping do no harm."
)


def box(*buttons: Any, rows: int = 9, can_add: bool = False) -> Markup:
    """Its buttons' action is `paste`, whose handler calls `open_pasted`. It is then emptied."""
    area = h(
        "textarea",
        name=FIELD,
        aria_label=FIELD,
        rows=rows,
        placeholder=_HINT,
        spellcheck="false",
        data_emptied_by="paste",
    )
    add = can_add and markup.button("Add to what is open", "paste", "add")
    explain = markup.button("Explain it", "paste", kind="primary")
    return h("div.stack", area, h("div.row.wrap", explain, add, buttons))


def open_pasted(view: View, fields: dict[str, str], how: str) -> None:
    """`how` is `add` to read the text together with what is on show."""
    bench, text = view.bench, fields.get(FIELD, "")
    on_show = bench.paths if bench.current is None else bench.report.sources
    beside = list(on_show) if how == "add" else []
    view.background(
        lambda: keep_paste(text, bench.new_upload_folder),
        lambda path: bench.start_opening(*beside, path),
        key="paste",
    )
