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
from tilescope.sharing.folder import Shared
from tilescope.views import markup
from tilescope.views.base import View
from tilescope.views.html import Html
from tilescope.views.markup import h
from tilescope.views.report import report_html

_WITH_MODEL = "Include my model and inputs"
_FOLDER, _FORCE = "Folder to write", "Replace my files"
_MAX_DOWNLOAD_BYTES = 200 * 2**20
_CSS = """
.ways { display: grid; grid-template-columns: repeat(auto-fill, minmax(280px, 1fr)); gap: 12px; }
"""


class Share(View):
    watches = ("report", "baseline", "op")

    def build(self) -> Viewable:
        self._said: Any = None
        handlers = {"report": self._save_report, "bundle": self._save_bundle, "folder": self._write_folder}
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
                markup.button("Save bundle", "bundle", kind="primary"),
            ),
            _way(
                "Binder",
                "A folder to push, with the bundle and a notebook that reopens this view. Its link then "
                "opens the app for anyone with a browser.",
                [
                    markup.text_input(
                        _FOLDER, self._folder(), data_enter="folder", style="flex: 1 1 120px; min-width: 0"
                    ),
                    markup.button("Write folder", "folder", kind="primary"),
                    markup.checkbox(_FORCE, bool(self.pane.fields.get(_FORCE))),
                ],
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
                markup.checkbox(_WITH_MODEL, self._with_model()),
                self._said,
                style="gap: 12px; padding-top: 6px",
            )
        )

    def failed(self, error: Exception) -> None:
        self._said = None
        super().failed(error)
        self.update()

    def _with_model(self) -> bool:
        return bool(self.pane.fields.get(_WITH_MODEL))

    def _folder(self) -> str:
        return str(self.pane.fields.get(_FOLDER, "")).strip() or "tilescope-view"

    def _write_folder(self, _: str) -> None:
        def done(shared: Shared) -> None:
            link = shared.link and h(
                "div.card.stack",
                h("p", "Commit and push it. If the repository is public, this opens it:"),
                h("code", shared.link, style="overflow-wrap: anywhere"),
                h("div.row", markup.copy_button("Copy link", shared.link)),
            )
            self._tell(f"Wrote {shared.folder}.", shared.warnings, link)

        self._wait()
        self.background(
            lambda: self.bench.share(
                self._folder(), with_model=self._with_model(), force=bool(self.pane.fields.get(_FORCE))
            ),
            done,
        )

    def _save_report(self, _: str) -> None:
        self._download("html", lambda: (report_html(self.bench), []))

    def _save_bundle(self, _: str) -> None:
        def pack() -> tuple[bytes, list[str]]:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "bundle.zip")
                warnings = self.bench.export(path, with_model=self._with_model())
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
            self._tell(f"Saved {name} ({wording.size(len(content))}).", warnings)

        self._wait()
        self.background(make, done)

    def _wait(self) -> None:
        self._said = markup.meter(None)
        self.update()

    def _tell(self, news: str, warnings: list[str], more: Any = None) -> None:
        cautions = [markup.banner("warn", markup.prose(warning)) for warning in warnings]
        self._said = [markup.banner("good", news), cautions, more]
        self.update()


def _way(title: str, text: str, controls: Any) -> Markup:
    return h(
        "div.card.stack",
        h("h2", title),
        h("p.muted.grow", markup.prose(text), style="flex: 1 0 auto"),
        h("div.row.wrap", controls),
    )
