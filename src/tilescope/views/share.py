"""The Share tab: take what is on show away as a file."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.errors import InputError
from tilescope.views import markup
from tilescope.views.base import View
from tilescope.views.html import Html
from tilescope.views.markup import h
from tilescope.views.report import report_html

_WITH_MODEL = "Include my model and inputs"
_MAX_DOWNLOAD_BYTES = 200 * 2**20
_CSS = """
.ways { display: grid; grid-template-columns: repeat(auto-fill, minmax(280px, 1fr)); gap: 12px; }
"""


class Share(View):
    watches = ("report", "baseline", "op")

    def build(self) -> Viewable:
        self._said: Any = None
        handlers = {"report": self._save_report, "bundle": self._save_bundle}
        self.pane = Html(self.bench, handlers, css=_CSS, sizing_mode="stretch_both", css_classes=["share"])
        return self.pane

    def update(self) -> None:
        bench = self.bench
        if bench.current is None and not bench.paths and not bench.report.parts:
            self.pane.set(markup.empty("Nothing to share yet", "Press Run, or open a file."))
            return
        what = f"Run {bench.current.id}" if bench.current else "The opened files"
        against = f", against run {bench.baseline.id}" if bench.has_baseline else ""
        ways = (
            _way(
                "Report",
                "One HTML file to attach to a bug: the findings, a grid that can be clicked, and the tables. "
                "It needs no Python and no network.",
                markup.button("Save report", "report", kind="primary"),
            ),
            _way(
                "Bundle",
                "The runs with their knobs, files and your selection. A colleague opens it with Upload or "
                "`tilescope import`, and nothing in it runs unless they agree.",
                [markup.button("Save bundle", "bundle", kind="primary"), markup.checkbox(_WITH_MODEL, False)],
            ),
        )
        self.pane.set(
            h(
                "div.stack.scroll",
                h(
                    "p",
                    h("b", what),
                    against,
                    bench.op and f", with {bench.op} selected",
                    ". Home paths are removed.",
                ),
                h("div.ways", ways),
                self._said,
                style="gap: 12px; padding-top: 6px",
            )
        )

    def failed(self, error: Exception) -> None:
        self._said = None
        super().failed(error)
        self.update()

    def _save_report(self, _: str) -> None:
        self._download("html", lambda: (report_html(self.bench), []))

    def _save_bundle(self, _: str) -> None:
        def pack() -> tuple[bytes, list[str]]:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "bundle.zip")
                warnings = self.bench.export(path, with_model=bool(self.pane.fields.get(_WITH_MODEL)))
                if (size := path.stat().st_size) > _MAX_DOWNLOAD_BYTES:
                    raise InputError(
                        f"At {wording.size(size)} this is too large to download. Use `tilescope export`."
                    )
                return path.read_bytes(), warnings

        self._download("zip", pack)

    def _download(self, suffix: str, make: Callable[[], tuple[bytes, list[str]]]) -> None:
        run = self.bench.current
        name = f"tilescope-{f'run-{run.id}' if run else 'files'}.{suffix}"

        def done(made: tuple[bytes, list[str]]) -> None:
            content, warnings = made
            self.pane.download(name, content)
            saved = markup.banner("good", f"Saved {name} ({wording.size(len(content))}).")
            self._said = [saved, [markup.banner("warn", warning) for warning in warnings]]
            self.update()

        self._said = markup.meter(None)
        self.update()
        self.background(make, done)


def _way(title: str, text: str, controls: Any) -> Markup:
    return h(
        "div.card.stack",
        h("h2", title),
        h("p.muted.grow", markup.prose(text), style="flex: 1 0 auto"),
        h("div.row.wrap", controls),
    )
