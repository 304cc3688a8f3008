"""The sensitivity map as a table of coloured cells. Classes are those of assets/layers.css."""

from __future__ import annotations

import glob
import math
from typing import Any

import pandas as pd
from markupsafe import Markup

from tilescope import wording
from tilescope.analysis.sensitivity import arranged, pattern_of_kind
from tilescope.views.kit import markup, theme
from tilescope.views.kit.columns import known
from tilescope.views.kit.markup import h

_COSTLIEST = 3
_WIDEST_RANGE = 1000
_LONGEST_LINE = 10


def heat_map(table: pd.DataFrame, selected_module: str | None) -> list[Any]:
    """Its actions are `cell`, with a row of the table, and `pattern`."""
    layout, errors = arranged(table), table["rel_rms"]
    finite = errors[(errors > 0) & (errors < math.inf)]
    high = float(finite.max()) if len(finite) else 1.0
    low = max(min(float(finite.min()), high / 2), high / _WIDEST_RANGE) if len(finite) else high / 2
    costliest = errors[errors > 0].nlargest(_COSTLIEST).index

    records = table.to_dict("index")
    worst = next(iter(costliest), None)

    def name_of(row: int) -> str:
        return str(next(filter(known, (records[row]["module"], records[row]["op"]))))

    def cell(row: int) -> Markup:
        error, name = records[row]["rel_rms"], name_of(row)
        if not known(error):
            return h("span.cell.muted", "·", title=f"{name} is not done")
        fill = theme.shade(
            theme.ERROR_RAMP, math.log(min(max(error, low), high) / low) / math.log(high / low)
        )
        pcc, agreement, kl = (records[row][column] for column in ("pcc", "agreement", "kl"))
        tip = [
            name,
            f"Error at the output {wording.percent(error)}"
            + (f", PCC {wording.pcc(pcc)}" if known(pcc) else ""),
            f"{agreement:.1%} of the answers agree, KL {kl:.2g} nats" if known(kl) else "",
            f"Saves {wording.size(records[row]['saved_bytes'])} against Float16_b",
        ]
        return markup.button(
            ["▲ " if row == worst else "", wording.percent(error)],
            "cell",
            row,
            kind="cell",
            title="\n".join(line for line in tip if line),
            aria_label=name,
            aria_pressed=str(name == selected_module).lower(),
            style=f"--fill: {fill}; --ink: {theme.ink_on(fill)}",
        )

    def kind_heading(kind: str) -> Markup:
        outer, _, last = kind.rpartition(".")
        # A long name would widen its whole column.
        lines = last.split("_") if len(last) > _LONGEST_LINE else [last]
        label = [outer and h("small", outer), (h("div", line) for line in lines)]
        return h("th.kind", _heading(label, pattern_of_kind(table, kind)))

    def line(layer: str) -> Markup:
        rows = [layout.rows.get((layer, kind)) for kind in layout.kinds]
        cells = (h("td", row is not None and cell(row)) for row in rows)
        return h("tr", h("th.layer", _heading(layer, glob.escape(layer))), cells)

    def listed(title: str, rows: Any) -> Any:
        items = (h("span.row", cell(row), name_of(row), style="gap: 5px") for row in rows)
        return len(rows) > 0 and h("div.row.wrap.listed", h("h3", title), items)

    ramp = markup.ramp(theme.ERROR_RAMP, wording.percent(low), wording.percent(high))
    return [
        listed("Costliest", costliest),
        h("table.map", h("tr", h("th"), map(kind_heading, layout.kinds)), map(line, layout.layers)),
        listed("Outside the layers", layout.others),
        len(finite) > 0 and markup.legend({}, ramp, h("span", "on a logarithmic scale")),
    ]


def _heading(label: Any, pattern: str | None) -> Any:
    tip = f"Use {pattern} as the pattern of a rule"
    return markup.button(label, "pattern", pattern, kind="link", title=tip) if pattern else label
