"""The Share tab: see exactly what would go out, and take it away as a file."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.errors import InputError, TilescopeError
from tilescope.runs import Run
from tilescope.runs.bundle import Bundle, export_bundle
from tilescope.sharing.folder import write_folder
from tilescope.sharing.outgoing import (
    Outgoing,
    Part,
    facts,
    heading,
    review,
    secret_warnings,
    secrets_in_report,
)
from tilescope.sharing.secrets import Secret
from tilescope.views.export.report import report_html
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.view import View

_WITH_MODEL = "Include my model and inputs"
_FOLDER, _FORCE = "Folder to write", "Replace my files"
_MAX_DOWNLOAD_BYTES = 200 * 2**20
_LISTED_FILES = 500


@dataclass(frozen=True)
class _Saved:
    news: str
    warnings: Sequence[str] = ()
    download: tuple[str, bytes] | None = None
    link: str | None = None


_Prepared = tuple[Sequence[Secret], Callable[[], _Saved]]
"""What looks like a secret in something that is ready to be written, and how to write it."""


class Share(View):
    watches = ("report", "current", "baseline", "pinned", "op", "job", "unticked")

    def build(self) -> Viewable:
        self._with_model = False
        self._reviewed: object = None
        """What `_outgoing`, `_said` and `_held` are about."""
        self._outgoing: Outgoing | str | None = None
        """Or why it cannot be listed; None while it is being looked over."""
        self._said: Any = None
        self._held: Callable[[], None] | None = None
        """Saves what was held back for its secrets."""
        handlers: dict[str, Callable[[str], object]] = {
            "report": lambda _: self._save(self._prepare_report()),
            "bundle": lambda _: self._save(self._prepare_bundle()),
            "folder": lambda _: self._save(self._prepare_folder()),
            "tick": self._tick,
            "answer": self._answer,
        }
        self.pane = Html(
            self.bench, handlers, css="share.css", sizing_mode="stretch_both", css_classes=["share"]
        )
        return self.pane

    def update(self) -> None:
        bench = self.bench
        if bench.current is None and not (bench.paths or bench.report.sources or bench.report.parts):
            self.pane.set(markup.empty("Nothing to share yet", "Press Run, or open a file."))
            return
        self._review_if_changed()
        self.pane.set(
            h(
                "div.stack.scroll",
                h("div", self._said, data_reveal=id(self._said) if self._said else None),
                h("div.ways", self._ways()),
                h(
                    "div.row.wrap",
                    h("h2", "What goes out"),
                    h(
                        "span.muted.grow",
                        bench.op and f"With {bench.op} selected. ",
                        "Home paths are removed.",
                    ),
                    markup.checkbox(_WITH_MODEL, self._with_model, "tick"),
                ),
                self._cautions(),
                [self._card(run) for run in reversed(bench.runs_on_show)],
                bench.current is None and self._card(None),
                style="gap: 12px; padding-top: 6px",
            )
        )

    def failed(self, error: Exception) -> None:
        was_waiting, self._said = self._said is not None, None
        super().failed(error)
        if was_waiting:
            self.update()

    # What goes out

    def _ticked(self) -> list[Run]:
        return [run for run in self.bench.runs_on_show if run not in self.bench.unticked]

    def _bundle(self) -> Bundle:
        return replace(self.bench.bundle_on_show(), runs=self._ticked())

    def _tick(self, _: str) -> None:
        bench, fields = self.bench, self.pane.fields
        boxes = {run: fields[_box_name(run)] for run in bench.runs_on_show if _box_name(run) in fields}
        self._with_model = bool(fields.get(_WITH_MODEL))
        bench.unticked = bench.unticked.difference(boxes) | {run for run in boxes if not boxes[run]}
        self.update()

    def _review_if_changed(self) -> None:
        bench, with_model = self.bench, self._with_model
        runs = [(run, run.exists, run.is_running, run.name) for run in self._ticked()]
        subject = runs, bench.paths, None if bench.current else bench.report.sources, with_model
        if subject == self._reviewed:
            return
        self._reviewed, self._outgoing, self._said, self._held = subject, None, None, None

        def look_over() -> Outgoing | str:
            try:
                return review(self._bundle(), with_model=with_model)
            except TilescopeError as error:
                return str(error)

        def show(outgoing: Outgoing | str) -> None:
            self._outgoing = outgoing
            self.update()

        self.background(look_over, show, key="review")

    def _cautions(self) -> Markup:
        outgoing = self._outgoing
        if outgoing is None:
            return h("div", markup.meter(None))
        if isinstance(outgoing, str):
            return h("div", markup.banner("warn", markup.prose(outgoing)))
        return h(
            "div.stack",
            [markup.banner("warn", markup.prose(warning)) for warning in outgoing.warnings],
            markup.banner("warn", _secret_list(outgoing.secrets))
            if outgoing.secrets
            else h(
                "p.muted", "Nothing in it looks like a secret. No search finds every one, so read it over."
            ),
        )

    def _card(self, run: Run | None) -> Markup:
        parts = self._outgoing.parts if isinstance(self._outgoing, Outgoing) else ()
        part = next((part for part in parts if part.run == run), None)
        if run is None:
            return h("div.card.stack.sent", h("b", heading(None)), part and _file_list(part, is_open=True))
        box = h(
            "input",
            type="checkbox",
            name=_box_name(run),
            checked=run not in self.bench.unticked,
            data_action="tick",
        )
        role = "on show" if run == self.bench.current else "the baseline"
        return h(
            "div.card.stack.sent",
            h("label.field", box, h("b", heading(run)), h("span.muted", role)),
            markup.facts(facts(run)) if run.exists else h("p.muted", "It has been deleted."),
            part and _file_list(part, is_open=False),
        )

    def _ways(self) -> list[Markup]:
        bench, fields = self.bench, self.pane.fields
        is_empty = bench.current is not None and not self._ticked()
        return [
            _way(
                "Report",
                "One HTML file to attach to a bug: the findings, a grid that can be clicked, the tables, the "
                "knobs and the end of the log. It needs no Python and no network.",
                markup.button(
                    "Save report", "report", kind="primary", disabled=bench.current in bench.unticked
                ),
            ),
            _way(
                "Bundle",
                "All that is ticked below, with your selection. A colleague opens it with Upload or "
                "`tilescope import`, and nothing in it runs unless they agree.",
                markup.button("Save bundle", "bundle", kind="primary", disabled=is_empty),
            ),
            _way(
                "Binder",
                "A folder for a public repository: the bundle, a README and a notebook that quote its runs, "
                "and Tilescope itself. Its link opens this view for anyone.",
                [
                    markup.text_input(
                        _FOLDER, self._folder(), data_enter="folder", style="flex: 1 1 120px; min-width: 0"
                    ),
                    markup.button("Write folder", "folder", kind="primary", disabled=is_empty),
                    markup.checkbox(_FORCE, bool(fields.get(_FORCE))),
                ],
            ),
        ]

    # Saving. What to save is fixed when the button is pressed, and the slow part is done on a thread.

    def _folder(self) -> str:
        return str(self.pane.fields.get(_FOLDER, "")).strip() or "tilescope-view"

    def _prepare_report(self) -> Callable[[], _Prepared]:
        bench, runs = self.bench, self._ticked()
        name = _file_name([bench.current] if bench.current else [], "html")

        def prepare() -> _Prepared:
            for run in runs:
                run.require_folder()
            page = report_html(bench, with_baseline=bench.baseline in runs)
            return secrets_in_report(page, runs), lambda: _to_download(name, page)

        return prepare

    def _prepare_bundle(self) -> Callable[[], _Prepared]:
        bundle, with_model = self._bundle(), self._with_model

        def write() -> _Saved:
            with tempfile.TemporaryDirectory() as folder:
                warnings = export_bundle(bundle, path := Path(folder, "bundle.zip"), with_model=with_model)
                if (size := path.stat().st_size) > _MAX_DOWNLOAD_BYTES:
                    raise InputError(
                        f"At {wording.size(size)} this is too large to download. Use `tilescope export`."
                    )
                name = _file_name([] if bundle.paths else bundle.runs, "zip")
                return _to_download(name, path.read_bytes(), warnings)

        return lambda: (review(bundle, with_model=with_model).secrets, write)

    def _prepare_folder(self) -> Callable[[], _Prepared]:
        bundle, with_model, folder = self._bundle(), self._with_model, self._folder()
        force = bool(self.pane.fields.get(_FORCE))

        def write() -> _Saved:
            shared = write_folder(bundle, folder, with_model=with_model, force=force)
            return _Saved(f"Wrote {shared.folder}.", shared.warnings, link=shared.link)

        return lambda: (review(bundle, with_model=with_model, for_binder=True).secrets, write)

    def _save(self, prepare: Callable[[], _Prepared], accepted: Sequence[Secret] = ()) -> None:
        """It is looked over again now, since a log may have grown since it was listed."""
        subject = self._reviewed

        def attempt() -> _Saved | Sequence[Secret]:
            found, write = prepare()
            return write() if set(found) <= set(accepted) else found

        def done(outcome: _Saved | Sequence[Secret]) -> None:
            if isinstance(outcome, _Saved):
                if outcome.download:
                    self.pane.download(*outcome.download)
                self._said = _news(outcome)
            elif subject == self._reviewed:
                self._held, self._said = functools.partial(self._save, prepare, outcome), _question(outcome)
            else:
                self._said = markup.banner("warn", "Nothing was saved: what goes out changed meanwhile.")
            self.update()

        self._held, self._said = None, markup.meter(None)
        self.update()
        self.background(attempt, done, key="save")

    def _answer(self, agreed: str) -> None:
        held, self._held, self._said = self._held, None, None
        if agreed and held:
            held()
        self.update()


def _box_name(run: Run) -> str:
    return f"Send {run.folder}"


def _file_name(runs: Sequence[Run], suffix: str) -> str:
    return f"tilescope-{f'run-{runs[-1].id}' if runs else 'files'}.{suffix}"


def _to_download(name: str, content: bytes, warnings: Sequence[str] = ()) -> _Saved:
    return _Saved(f"Saved {name} ({wording.size(len(content))}).", warnings, download=(name, content))


def _news(saved: _Saved) -> Markup:
    link = saved.link and h(
        "div.card.stack",
        h("p", "Commit and push it. If the repository is public, this opens it:"),
        h("code", saved.link, style="overflow-wrap: anywhere"),
        h("div.row", markup.copy_button("Copy link", saved.link)),
    )
    cautions = [markup.banner("warn", markup.prose(warning)) for warning in saved.warnings]
    return h("div.stack", markup.banner("good", saved.news), cautions, link)


def _question(found: Sequence[Secret]) -> Markup:
    return markup.banner(
        "warn",
        h("b", "Nothing has been written yet."),
        _secret_list(found),
        h(
            "div.row",
            markup.button("Do not save", "answer", ""),
            markup.button("Save anyway", "answer", "yes"),
            style="margin-top: 6px",
        ),
    )


def _secret_list(found: Sequence[Secret]) -> Markup:
    return h("ul", (h("li", line) for line in secret_warnings(found)))


def _file_list(part: Part, *, is_open: bool) -> Markup:
    files = list(part.files.items())
    rows = [h("tr", h("td", wording.size(size)), h("td", name)) for name, size in files[:_LISTED_FILES]]
    more = len(files) - _LISTED_FILES
    rest = more > 0 and h(
        "p.muted", f"And {more:,} more. ", markup.prose("`tilescope export` lists them all.")
    )
    return h("details", h("summary", part.amount), h("table.small", rows), rest, open=is_open)


def _way(title: str, text: str, controls: Any) -> Markup:
    return h(
        "div.card.stack",
        h("h2", title),
        h("p.muted.grow", markup.prose(text), style="flex: 1 0 auto"),
        h("div.row.wrap", controls),
    )
