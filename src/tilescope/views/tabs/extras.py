"""The More tab: the further tables and texts of a report, whichever toolchain they came from."""

from __future__ import annotations

import param
from panel.viewable import Viewable

from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.view import View

_MAX_TEXT = 500_000


class Extras(View):
    remembers = ("choice",)

    choice = param.String()

    def build(self) -> Viewable:
        self.picker = Html(self.bench, {"pick": lambda title: self.param.update(choice=title)})
        self.text = Html(self.bench, sizing_mode="stretch_both", css="scrolling.css")
        self.table = Table(self.bench, "table")
        self.param.watch(self.refresh, "choice")
        return column(self.picker, self.text, self.table.root, fill=True)

    def update(self) -> None:
        report = self.bench.report
        lists = {"Events": report.events, "Problems": report.problems, "Edges": report.edges}
        tables = report.tables | {title: table for title, table in lists.items() if len(table)}
        titles = list(dict.fromkeys([*report.tables, *report.texts, *tables]))
        title = self.choice if self.choice in titles else next(iter(titles), "")
        sources = ", ".join(path.name for path in report.sources)
        self.picker.set(
            h(
                "div.row",
                titles and markup.select("Table or text", titles, title, "pick", style="flex: none"),
                sources and h("span.muted.small.clip", f"Read from {sources}", title=sources),
            )
        )
        is_table = title in tables
        self.table.root.visible, self.text.visible = is_table, not is_table
        if is_table:
            self.table.show(tables[title])
        elif title:
            text = report.texts[title]
            cut = len(text) > _MAX_TEXT and f"\n… and {len(text) - _MAX_TEXT:,} more characters."
            self.text.set(h("pre.scroll", text[:_MAX_TEXT], cut))
        else:
            self.text.set(markup.empty("Nothing further", "Other tables and generated code appear here."))
